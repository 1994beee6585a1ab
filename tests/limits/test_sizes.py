"""The table of sizes in the manual: each works at its limit, and is refused by name past it."""

import json

import pytest

from ledger import BadInput
from tests.limits.capped import capped, decision, filled, recorded, started, write_lines


def nested(levels):
    return json.loads("[" * levels + "]" * levels)


@pytest.mark.parametrize(
    ("field", "at", "past", "limit"),
    [
        ("args", nested(127), nested(128), "limit of 128 levels"),
        ("args", [10**4000 - 1, 1 - 10**4000], [-(10**4000)], "limit of 4000 digits"),
        ("call_id", "😀" * 512, "x" * 513, "at most 512 characters"),
    ],
    ids=["nesting", "integer", "id"],
)
def test_append_takes_a_value_at_its_limit_and_no_file_with_more(
    ledger, tmp_path, field, at, past, limit
):
    fits, too_large = (started("c") | {field: value} for value in (at, past))
    path = write_lines(tmp_path / "events.jsonl", fits, too_large)
    said = capped(tmp_path, "append", path, code=2)
    assert ("line 2" in said, limit in said, ledger.size()) == (True, True, 1), said
    capped(tmp_path, "append", write_lines(path, fits), code=0)
    assert [getattr(event, field) for event in recorded(ledger, "call.started")] == [at]


def test_import_loses_only_a_line_that_is_past_a_limit(ledger, tmp_path):
    widest = [10**4000 - 1, 1 - 10**4000]
    lines = (
        decision("deepest", nested(127)),
        decision("too deep", nested(128)),
        decision("x" * 256, widest),
        decision("x" * 257, [10**4000]),
    )
    said = capped(tmp_path, "import", write_lines(tmp_path / "opa.jsonl", *lines), code=0)
    assert "line 2: nested deeper than the limit of 128 levels" in said
    deepest, at, past = recorded(ledger, "call.decided")
    assert (deepest.args, at.args, past.args) == (nested(127), widest, [str(10**4000)])
    assert at.native_id == "x" * 256
    assert past.native_id.startswith("x" * 200 + "~")


def test_a_record_of_8_mib_can_be_proven(ledger, tmp_path):
    def causes(count):
        return started(f"c{count}", caused_by=["x" * 509] * count)

    count, path = 8 * 2**20 // 512, tmp_path / "events.jsonl"
    assert "limit of 8 MiB" in capped(tmp_path, "append", write_lines(path, causes(count)), code=2)
    capped(tmp_path, "append", write_lines(path, causes(count - 2)), code=0)
    (tmp_path / "proof").write_text(ledger.prove(2, with_record=True))
    assert "is event 2" in capped(
        tmp_path, "verify", "--proof", "proof", "--key", ledger.key, code=0
    )


def test_a_policy_of_256_kib(ledger, tmp_path):
    path, activate = tmp_path / "policy.yaml", ("policy", "activate", "policy.yaml", "--who", "a")
    text = "hard_deny_tools:\n" + "".join(f"  - tool_{n:06}\n" for n in range(16_000))
    path.write_text(text.ljust(256 * 2**10 + 1, "#"))
    assert "limit of 262,144 bytes" in capped(tmp_path, *activate, code=2)
    assert ledger.size() == 1
    path.write_text(text.ljust(256 * 2**10, "#"))
    capped(tmp_path, *activate, code=0)
    assert ledger.calls.propose(tool="tool_015999", args={}, actor="bot").action == "deny"


def test_a_query_of_1_mib(ledger, tmp_path):
    query, ask = b"SELECT 6 * 7 AS n --".ljust(2**20, b"-"), ("sql", "-", "--format", "json")
    assert json.loads(capped(tmp_path, *ask, stdin=query, code=0)) == [{"n": 42}]
    assert "limit of 1,048,576 bytes" in capped(tmp_path, *ask, stdin=query + b"-", code=2)


def test_a_trust_document_of_3_mib(ledger, tmp_path):
    value = {"service": "s", "operation": "o", "value": "FILL"}
    offer = {"projection": "p", "view": "v", "values": [value]}
    # What counts is its stored form, which has no spaces.
    size = 3 * 2**20 + json.dumps(offer).count(" ")
    past = filled(offer, size + 1).encode()
    assert "limit of 3 MiB" in capped(tmp_path, "trust", "offer", "-", stdin=past, code=2)
    assert ledger.size() == 1
    capped(tmp_path, "trust", "offer", "-", stdin=filled(offer, size).encode(), code=0)
    assert ledger.size() == 2


def test_arguments_of_many_small_values_are_bound_in_little_memory(desk, tmp_path):
    request = desk.request({"tool": "TodoWrite", "args": {"todos": ["a", True, None] * 100_000}})
    stdin = json.dumps(request).encode()
    assert "allow" in capped(tmp_path, "call", "propose", "-", stdin=stdin, code=0, megabytes=256)


def test_a_capability_of_24_hours(desk):
    def mint(seconds):
        terms = {"who": "grace", "task_id": "t", "lifetime": seconds}
        return desk.ledger.capabilities.mint("file:write", **terms)

    size = desk.ledger.size()
    with pytest.raises(BadInput, match="24"):
        mint(24 * 3600 + 1)
    assert desk.ledger.size() == size
    mint(24 * 3600)
    assert desk.ledger.size() == size + 1
