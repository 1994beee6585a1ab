import gzip
import json
from datetime import UTC, datetime

import duckdb
import pytest

from ledger.errors import BadInput
from queries.traces import SPANS, WARNINGS_PER_FILE_MAX, read_spans
from tests import shared

pytestmark = pytest.mark.filterwarnings("error")

TRACE = "0af7651916cd43dd8448eb211c80319c"


def request(number, **fields):
    span = {"traceId": TRACE, "spanId": f"{number:016x}", "name": f"span {number}", **fields}
    resource = {"attributes": [{"key": "service.name", "value": {"stringValue": "shop"}}]}
    batch = {"resource": resource, "scopeSpans": [{"spans": [span]}]}
    return json.dumps({"resourceSpans": [batch]})


def write(path, *lines):
    path.parent.mkdir(exist_ok=True)
    path.write_text("".join(f"{line}\n" for line in lines))
    return path


def names(*paths):
    return read_spans(paths)["name"].to_pylist()


def test_every_real_file_gives_its_expected_spans_and_traces():
    rows = shared.expected("otlp")
    assert rows
    for row in rows:
        spans = duckdb.from_arrow(read_spans([shared.data(f"real/{row['file']}")]))
        total, traces, errors, well_formed = spans.aggregate(
            """count(*), count(DISTINCT trace_id), count(*) FILTER (status = 'error'),
            count(*) FILTER (
                trace_id || span_id || coalesce(parent_span_id, span_id) ~ '[0-9a-f]{64}'
                AND started_at <= ended_at AND json_valid(attributes) AND json_valid(resource))"""
        ).fetchall()[0]
        assert (total, traces) == (int(row["spans"]), int(row["traces"])), row["file"]
        assert f"error_spans={errors} " in row["notes"]
        assert well_formed == total, row["file"]


def test_no_paths_give_an_empty_table():
    assert read_spans([]) == SPANS.empty_table()


def test_a_span_row_holds_plain_values(tmp_path):
    attributes = {
        "count": {"intValue": "9007199254740993"},
        "ratio": {"doubleValue": "NaN"},
        "cached": {"boolValue": False},
        "tags": {"arrayValue": {"values": [{"stringValue": "a"}, {"doubleValue": "0.5"}]}},
        "cart": {"kvlistValue": {"values": [{"key": "id", "value": {"bytesValue": "AQI="}}]}},
        "empty": {},
    }
    line = request(
        2,
        parentSpanId="AAAAAAAAAAE=",
        kind="SPAN_KIND_CLIENT",
        status={"code": 2, "message": "timed out"},
        startTimeUnixNano=1772357400999999999,
        attributes=[{"key": key, "value": value} for key, value in attributes.items()],
    )
    assert read_spans([write(tmp_path / "t.json", line)]).to_pylist() == [
        {
            "trace_id": TRACE,
            "span_id": "0000000000000002",
            "parent_span_id": "0000000000000001",
            "name": "span 2",
            "kind": "client",
            "service": "shop",
            "status": "error",
            "status_message": "timed out",
            "started_at": datetime(2026, 3, 1, 9, 30, 0, 999999, UTC),
            "ended_at": None,
            "attributes": '{"count":9007199254740993,"ratio":"NaN","cached":false,'
            '"tags":["a",0.5],"cart":{"id":"AQI="},"empty":null}',
            "resource": '{"service.name":"shop"}',
        }
    ]


@pytest.mark.parametrize("parent", [None, "", "0" * 16, "AAAAAAAAAAA="])
def test_a_root_has_no_parent(tmp_path, parent):
    path = write(tmp_path / "t.json", request(1, parentSpanId=parent))
    assert read_spans([path])["parent_span_id"].to_pylist() == [None]


def test_a_repeated_span_is_one_row_and_the_first_wins(tmp_path, monkeypatch):
    monkeypatch.setattr("queries.traces._BATCH_SPANS", 1)
    first = write(tmp_path / "a.json", request(1))
    second = write(
        tmp_path / "b.json",
        request(1, traceId=TRACE.upper(), name="again"),
        request(1, traceId="f" * 32, name="another trace"),
    )
    assert names(first, second, first) == ["span 1", "another trace"]


def test_gzip_a_byte_order_mark_and_crlf_change_nothing(tmp_path):
    clean = write(tmp_path / "t.jsonl", request(1), request(2))
    zipped = tmp_path / "t.jsonl.gz"
    zipped.write_bytes(gzip.compress(f"\ufeff{request(1)}\r\n\r\n{request(2)}\r\n".encode()))
    assert read_spans([zipped]) == read_spans([clean])


def test_a_torn_line_is_named_and_the_rest_kept(tmp_path):
    path = write(tmp_path / "t.jsonl", request(1), request(2)[:40], request(3))
    with pytest.warns(UserWarning, match=r"t\.jsonl, line 2: not valid JSON"):
        assert names(path) == ["span 1", "span 3"]


def test_warnings_past_the_limit_are_counted(tmp_path):
    path = write(tmp_path / "t.jsonl", request(1), *["junk"] * (WARNINGS_PER_FILE_MAX + 7))
    with pytest.warns(UserWarning, match=r"t\.jsonl") as caught:
        assert names(path) == ["span 1"]
    assert len(caught) == WARNINGS_PER_FILE_MAX + 1
    assert "7 more" in str(caught[-1].message)


def test_a_file_of_another_kind_in_a_folder_is_named_once(tmp_path):
    write(tmp_path / "a.json", request(1))
    write(tmp_path / "chat.jsonl", *['{"type": "user"}'] * 3)
    write(tmp_path / "deeper/b.json", request(2))
    with pytest.warns(UserWarning, match=r"chat\.jsonl, line 1: not an OTLP request") as caught:
        assert names(tmp_path) == ["span 1", "span 2"]
    assert len(caught) == 1


def test_logs_alone_are_otlp_with_no_spans(tmp_path):
    assert names(write(tmp_path / "logs.json", '{"resourceLogs": []}')) == []


@pytest.mark.parametrize("name", ["missing", "folder", "empty", "prose", "chat"])
def test_a_named_path_without_otlp_is_refused_by_name(tmp_path, name):
    (tmp_path / "folder").mkdir()
    write(tmp_path / "empty")
    write(tmp_path / "prose", "Dear reader")
    write(tmp_path / "chat", '{"type": "user"}')
    with pytest.raises(BadInput, match=f"/{name}[:,]"):
        read_spans([write(tmp_path / "good.json", request(1)), tmp_path / name])
