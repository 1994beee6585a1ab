import csv
import json
import re
from codecs import BOM_UTF8
from hashlib import sha256
from pathlib import Path
from random import Random

import duckdb
import pyarrow.parquet as pq
import pytest

import queries
from ledger import BadInput, Refused, StoreUnavailable
from queries import memory
from queries.bundle import check_results, export, populations
from queries.bundle.frameworks import REQUIREMENTS
from queries.bundle.tables import Tables
from queries.check_runner import BUILT_IN
from tests.findings import Auditor
from tests.histories import ask, at, calls, observed
from tests.queries.bundle.forging import contents, lines
from tests.queries.bundle.pages import Page


@pytest.fixture
def out(tmp_path):
    # Both mean something to DuckDB in a path.
    return tmp_path / "q=1 [draft]'"


@pytest.fixture
def one_check(only_checks):
    only_checks("denial_workaround")


def rows(path):
    with path.open(newline="", encoding="utf-8") as file:
        return list(csv.DictReader(file))


def exports(ledger):
    return [record.event for record in ledger.records(types=["export.created"])]


def own_check(tmp_path, name, sql):
    (tmp_path / "mine").mkdir()
    (tmp_path / "mine" / f"{name}.sql").write_text(sql)
    return tmp_path / "mine"


@pytest.mark.usefixtures("one_check")
def test_the_range_is_whole_and_the_populations_are_the_periods(ledger, out):
    for name, minute in {"before": 0, "first": 10, "late": 1, "last": 19, "after": 20}.items():
        ledger.append(observed(call_id=name, minute=minute, args={"of": f"about-{name}"}))
    ledger.append(observed("call.finished", "last", 30))
    made = queries.export_bundle(ledger, out, start=at(10), end=at(20), who="grace")

    leaves = [ledger._log.recorder.row(seq).record + b"\n" for seq in (3, 4, 5)]
    assert (out / "records.jsonl").read_bytes() == b"".join(leaves)
    assert [record["seq"] for record in lines(out / "context.jsonl")] == [1, 7]
    assert [line["content"]["args"]["of"] for line in lines(out / "content.jsonl")] == [
        *("about-first", "about-late", "about-last")
    ]
    found = [(row["call_id"], row["outcome"]) for row in rows(out / "populations/tool_calls.csv")]
    assert found == [("first", "unknown"), ("last", "ok")]

    dictionary = rows(out / "dictionary.csv")
    for one in json.loads((out / "populations/counts.json").read_text()):
        table = pq.ParquetFile(out / f"populations/{one['name']}.parquet").read()
        assert len(table) == len(rows(out / f"populations/{one['name']}.csv")) == one["rows"]
        explained = [row["column"] for row in dictionary if row["population"] == one["name"]]
        assert explained == table.column_names
    [event] = exports(ledger)
    assert (event.actor, event.form, event.cutoff_seq, made.seq) == ("grace", "bundle", 7, 8)
    assert event.sha256 == made.sha256 == sha256((out / "manifest").read_bytes()).hexdigest()


@pytest.mark.usefixtures("one_check")
def test_calls_gathered_in_slices_are_all_there(ledger, out, monkeypatch):
    monkeypatch.setattr(populations, "_SLICE_EVENTS", 7)
    ledger.append(calls(30))
    queries.export_bundle(ledger, out)
    found = [row["call_id"] for row in rows(out / "populations/tool_calls.csv")]
    assert found == [f"c{n}" for n in range(30)]


@pytest.mark.usefixtures("one_check")
def test_in_shares_and_out_of_memory_the_tables_are_the_same(ledger, tmp_path, monkeypatch):
    def full_at_first(db, step):
        tries = []

        def attempt():
            tries.append(step())
            if len(tries) == 1:
                raise duckdb.OutOfMemoryException
            return tries[-1]

        return with_room(db, attempt)

    def tables(name):
        queries.export_bundle(ledger, out := tmp_path / name, start=at(5), end=at(25))
        paths = [*out.glob("checks/*.csv"), *out.glob("populations/*.csv")]
        return {path.relative_to(out): path.read_bytes() for path in paths}

    ledger.append(calls(30))
    plain, with_room = tables("plain"), memory.with_room
    monkeypatch.setattr(memory, "EVENTS_PER_SHARE", 7)
    for module in (memory, export, check_results):
        monkeypatch.setattr(module, "with_room", full_at_first)
    assert tables("tight") == plain


@pytest.mark.parametrize("seed", range(3))
def test_rows_that_only_may_be_in_order_are_put_in_order(tmp_path, seed):
    seqs = Random(seed).sample(range(100), 100) if seed else list(range(100))
    with duckdb.connect() as db, Tables(tmp_path) as tables:
        tables.write(db.sql(f"SELECT unnest({seqs}) AS seq, 'x' AS x"), tmp_path / "t", True)
        tables.wait()
    assert [int(row["seq"]) for row in rows(tmp_path / "t.csv")] == list(range(100))


def test_a_period_with_no_event_verifies(ledger, out):
    ledger.append(calls(3))
    made = queries.export_bundle(ledger, out, start=at(60), end=at(61))
    assert set(made.results.values()) == {"no_population"}
    assert queries.verify_bundle(out, ledger.key).text().startswith("OK: the bundle holds no event")


def test_withheld_content_is_nowhere_and_hides_no_failure(ledger, out, tmp_path):
    secret = {"args": {"to": "hush-hush"}, "resources": ["/hush-hush"]}
    Auditor(ledger).plant("c", "ask grant start finish", ask=secret, finish={"result": "hush-hush"})
    Auditor(ledger).plant("d", "allow start", allow=secret)
    mine = own_check(
        tmp_path,
        "leaky",
        "SELECT args::VARCHAR AS exception, args ->> 'to' AS untestable FROM tool_calls",
    )

    def holding(folder):
        return {
            path.name
            for path, held in contents(folder).items()
            if b"hush-hush" in held
            or (
                path.suffix == ".parquet"
                and "hush-hush" in str(pq.ParquetFile(path).read().to_pylist())
            )
        }

    queries.export_bundle(ledger, tmp_path / "whole", folders=mine)
    assert holding(tmp_path / "whole") >= {"report.html", "events.parquet", "leaky.csv"}
    made = queries.export_bundle(ledger, out, folders=mine, with_content=False)
    assert holding(out) == set()
    assert {"approved_equals_executed", "leaky"} <= set(made.differing)
    stated = {one["name"]: one for one in json.loads((out / "checks/results.json").read_text())}
    assert stated["approved_equals_executed"]["on_ledger"]["result"] == "fail"
    assert "From the bundle alone" in (out / "report.html").read_text()
    with queries.connect(out) as db, pytest.warns(UserWarning, match="withheld"):
        again = queries.check(db, folders=out / "own_checks")
    assert {one.name: one.result for one in again} == {k: v["result"] for k, v in stated.items()}


def test_recorded_text_stays_text_and_the_report_stands_alone(desk, out):
    hostile = '=1+"><script src=x onload=y>\u202e'
    desk.ledger.freezes.declare("<img src=x>", who="grace")
    Auditor(desk.ledger).plant("c", "deny start", shared={"actor": hostile})
    queries.export_bundle(desk.ledger, out)
    spelled = hostile.replace("\u202e", "\\u202e")
    assert rows(out / "populations/tool_calls.csv")[0]["actor"] == f"'{spelled}"
    table = pq.ParquetFile(out / "populations/tool_calls.parquet").read()
    assert table["actor"].to_pylist() == [hostile]

    page = Page(out / "report.html")
    assert all(text in page.text for text in (spelled, "<img src=x>", "SOC 2", "Article 12"))
    assert page.tags & {"svg", "script", "img", "link"} == {"svg"}
    assert not [name for name, _ in page.attributes if name == "src" or name.startswith("on")]
    assert page.broken_links() == []
    assert not any(re.search(rb"(?i)compliant", held) for held in contents(out).values())


@pytest.mark.usefixtures("one_check")
def test_excel_gets_marked_copies_and_programs_the_plain_files(ledger, out, cli, tmp_path):
    ledger.append(observed(call_id="007", actor="Zoë 王"))
    queries.export_bundle(ledger, out)
    plain = {path for path in out.rglob("*.csv") if out / "excel" not in path.parents}
    assert contents(out / "excel") == {
        out / "excel" / path.relative_to(out): BOM_UTF8 + path.read_bytes() for path in plain
    }
    assert rows(out / "populations/events.csv")[1]["actor"] == "Zoë 王"
    assert not any(path.read_bytes().startswith(BOM_UTF8) for path in plain)

    for form in ("csv", "excel-csv"):
        cli("export", "events", "--as", form, "--out", form, "--type", "call.decided")
    assert (tmp_path / "excel-csv").read_bytes() == BOM_UTF8 + (tmp_path / "csv").read_bytes()
    query = ("sql", "SELECT call_id, actor FROM tool_calls", "--format")
    assert cli(*query, "csv").out == "call_id,actor\n007,Zoë 王\n"
    assert cli(*query, "excel-csv").out == "\ufeffcall_id,actor\n'007,Zoë 王\n"
    check = ("check", "outcome_accounted", "--format")
    assert cli(*check, "excel-csv").out == "\ufeff" + cli(*check, "csv").out
    assert cli("sample", "--seed", 1, "--format", "excel-csv").out.count("\n") == 2


def test_every_check_is_mapped_to_a_requirement():
    assert {name for one in REQUIREMENTS for name in one.checks} == set(BUILT_IN)


def test_the_first_and_last_possible_times_are_charted(ledger, out):
    for name, time in {"a": "0001-01-01T00:00:00Z", "z": "9999-12-31T23:59:59Z"}.items():
        ledger.append(observed(call_id=name, occurred_at=time))
    queries.export_bundle(ledger, out)
    assert "0001-01-01" in Page(out / "report.html").text


def test_only_a_bundle_is_replaced_and_only_when_asked(ledger, tmp_path, cli):
    export = ("export", "bundle", "--out")
    assert cli(*export, "b", "--format", "json").json["seq"] == 2
    assert "--force" in cli(*export, "b", code=2).err
    assert "Recorded as event 3" in cli(*export, "b", "--force").out
    (tmp_path / "site").mkdir()
    (tmp_path / "site/bundle.json").write_text("{}")
    assert "something else" in cli(*export, "site", "--force", code=2).err
    assert len(exports(ledger)) == 2


@pytest.mark.parametrize(
    ("name", "sql", "terms"),
    [
        ("broken", "SELECT nothing AS exception", {}),
        ("line\nbreak", "SELECT NULL AS exception", {}),
        ("fine", "SELECT NULL AS exception", {"parameters": {"receipt_witin": "1h"}}),
        ("fine", "SELECT NULL AS exception", {"start": at(0)}),
        (
            "fine",
            "SELECT NULL AS exception WHERE in_period(now())",
            {"end": at(5), "parameters": {"workaround_within": "soon"}},
        ),
    ],
)
@pytest.mark.usefixtures("one_check")
def test_a_failed_export_leaves_and_records_nothing(ledger, out, tmp_path, name, sql, terms):
    Auditor(ledger).plant("c", "deny start")
    with pytest.raises(BadInput):
        queries.export_bundle(ledger, out, folders=own_check(tmp_path, name, sql), **terms)
    assert ({path.name for path in tmp_path.iterdir()}, exports(ledger)) == (
        {".ledger", "mine"},
        [],
    )


@pytest.mark.parametrize("stage", ["Copying records", "Writing populations"])
@pytest.mark.parametrize("act", ["erase", "rotate"])
@pytest.mark.usefixtures("one_check")
def test_an_export_that_is_overtaken_is_refused(ledger, out, stage, act):
    ledger.append(calls(3))
    acts = {
        "erase": lambda: ledger.erasure.erase(seq=2, who="grace", reason="asked"),
        "rotate": lambda: ledger.rotate_key(who="grace"),
    }
    waiting = [acts[act]]

    def progress(reached, *_):
        if reached == stage and waiting:
            waiting.pop()()

    with pytest.raises(Refused, match="run it again"):
        queries.export_bundle(ledger, out, progress=progress)
    assert not out.exists()


def test_it_takes_the_signing_key(ledger, out):
    Path(ledger.location, "keys/signing.key").unlink()
    with pytest.raises(StoreUnavailable, match="a bundle is signed"):
        queries.export_bundle(ledger, out)
    assert ask(ledger, "SELECT count(*) FROM events") == [(1,)]
