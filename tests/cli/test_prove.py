import csv
import io
import shutil

import pytest

from ledger import Ledger
from tests.histories import calls
from tests.tampering import edit, tamper


@pytest.fixture(autouse=True)
def _history(ledger, tmp_path):
    """Four events with a saved checkpoint and key, then two more."""
    ledger.append(calls(3))
    (tmp_path / "old.checkpoint").write_text(ledger.checkpoint(), "utf-8")
    (tmp_path / "ledger.vkey").write_text(f"{ledger.key}\n")
    ledger.append(calls(2, first=3))


def test_the_key_and_a_checkpoint_are_printed_exactly_in_any_locale(cli, ledger):
    assert cli("key").out == f"{ledger.key}\n"
    note = cli("checkpoint", env={"LC_ALL": "C", "PYTHONIOENCODING": "ascii"}).out
    assert note == ledger.checkpoint()
    origin, size, root = note.split("\n")[:3]
    fields = {"origin": origin, "size": 6, "root": root, "checkpoint": note}
    assert (size, cli("checkpoint", "--format", "json").json) == ("6", fields)
    [row] = csv.DictReader(io.StringIO(cli("checkpoint", "--format", "csv").out))
    assert row["checkpoint"] == note


def test_verify_says_what_it_can_vouch_for(cli):
    alone = cli("verify").out
    assert alone.startswith("OK: 6 events are as recorded, 4 of them signed.\n")
    assert "as the ledger itself states it" in alone
    assert "Note: " in alone
    given = ("--checkpoint", "old.checkpoint", "--key", "ledger.vkey")
    answer = cli("verify", *given, "--format", "json").json
    assert [answer[name] for name in ("ok", "events", "signed", "anchored")] == [True, 6, 4, 4]


def test_a_checkpoint_and_key_saved_on_windows_still_verify(cli, tmp_path):
    for path in (tmp_path / "old.checkpoint", tmp_path / "ledger.vkey"):
        path.write_bytes(b"\xef\xbb\xbf" + path.read_bytes().replace(b"\n", b" \r\n") + b"\r\n")
    ran = cli("verify", "--checkpoint", "old.checkpoint", "--key", "ledger.vkey")
    assert "4 anchored outside" in ran.out


def test_an_event_is_proven_to_someone_with_no_ledger(cli, ledger, tmp_path):
    record = cli("log", "--raw", "--after", 2, "--limit", 1).out
    (tmp_path / "3.record").write_text(record)
    (tmp_path / "forged.record").write_text(record.replace("allow", "audit"))
    bare, carrying = cli("prove", 3).out, cli("prove", 3, "--with-record").out
    check = ("verify", "--ledger", "nowhere", "--proof", "-", "--key", ledger.key)
    assert cli(*check, stdin=carrying).out == f"OK: this is event 3 of a signed log of 6:\n{record}"
    assert cli(*check, "--record", "3.record", "--format", "json", stdin=bare).json["seq"] == 3
    assert cli(*check, "--record", "forged.record", stdin=bare, code=1).out.startswith("FAILED")


def test_growth_since_a_checkpoint_is_proven(cli):
    proof = cli("prove", "--since", "old.checkpoint").out
    given = ("--checkpoint", "old.checkpoint", "--key", "ledger.vkey")
    assert "6 events extends" in cli("verify", "--proof", "-", *given, stdin=proof).out


def test_a_changed_event_is_exit_1_with_its_seq(cli, ledger):
    tamper(ledger.location, f"UPDATE events SET {edit('record', 'allow', 'audit')} WHERE seq = 3")
    answer = cli("verify", "--format", "json", code=1).json
    assert (answer["ok"], answer["first_bad_seq"]) == (False, 3)
    assert cli("verify", code=1).out.startswith("FAILED")
    # What would be saved as a proof stays empty.
    assert cli("prove", 3, code=1).out == ""


def test_a_log_that_is_no_database_fails_verify_and_cannot_be_used(cli, tmp_path):
    shutil.copytree(tmp_path / ".ledger/keys", tmp_path / "wreck/keys")
    (tmp_path / "wreck/log.db").write_bytes(b"garbage" * 1000)
    assert cli("verify", "--ledger", "wreck", "--format", "json", code=1).json["ok"] is False
    assert cli("checkpoint", "--ledger", "wreck", code=3).out == ""


def test_another_ledgers_key_or_checkpoint_is_exit_1(cli, tmp_path):
    with Ledger.init(tmp_path / "other", origin="example.com/tests") as other:
        assert cli("verify", "--key", other.key, code=1).out.startswith("FAILED")
        ran = cli("verify", "--checkpoint", "-", stdin=other.checkpoint(), code=1)
        assert "not signed by" in ran.out


@pytest.mark.parametrize(
    ("args", "cause"),
    [
        (["prove"], "either an event's seq or --since"),
        (["prove", 7], "the log runs from 1 to 6"),
        (["verify", "--checkpoint", "ledger.vkey"], "ledger.vkey: it is not a signed note"),
        (["verify", "--key", "typo.vkey"], "--key names no file"),
        (["verify", "--key", "old.checkpoint"], "--key old.checkpoint: a verifier key has"),
        (["verify", "--proof", "old.checkpoint"], "--proof needs --key"),
        (["verify", "--record", "3.record"], "--record goes with --proof"),
    ],
)
def test_a_slip_is_exit_2_and_no_verdict(cli, args, cause):
    ran = cli(*args, code=2)
    assert (cause in ran.err, ran.out) == (True, ""), ran


@pytest.mark.parametrize(
    "args", [["key"], ["checkpoint"], ["prove", 1], ["verify"], ["log"], ["rebuild"], ["sql", "1"]]
)
def test_a_missing_ledger_is_named_and_not_made(cli, tmp_path, args):
    assert f"no ledger at {tmp_path}/typo" in cli(*args, "--ledger", "typo", code=3).err
    assert not (tmp_path / "typo").exists()
