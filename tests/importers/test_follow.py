import gzip
import hashlib
import json
import os
import random
import signal
from itertools import pairwise

import pytest

from ledger import Ledger
from ledger.api import local_backend
from ledger.importers import follow
from ledger.importers.follow import Follower
from ledger.util.files import InputFile
from tests import commands, shared
from tests.histories import ask, imported
from tests.importers.telemetry import claude_events, logs
from tests.importers.test_pipeline import claude_code, codex, jsonl


@pytest.fixture
def folder(tmp_path):
    (made := tmp_path / "logs").mkdir()
    return made


@pytest.fixture
def follower(ledger, folder, monkeypatch):
    monkeypatch.setattr(follow, "REST", 0)
    backend = local_backend(ledger)
    return Follower(backend.imports(), [folder], None)


def grow(path, more):
    with path.open("ab") as file:
        file.write(more)


def call(n):
    return jsonl(claude_code("ls", "a", f"toolu_{n}"))


def uses(ledger):
    return [event.native_id for event in imported(ledger) if event.type == "call.requested"]


def problems(follower):
    return [problem for report in follower.reports.values() for problem in report.problems]


@pytest.mark.parametrize(
    "name",
    [
        "claude-code/entire-cli-progress-copies.jsonl",
        "claude-code/entire-cli-growing-2.jsonl",
        "codex/entire-gitsync-fork.jsonl",
    ],
)
def test_a_log_written_in_any_pieces_ends_as_if_imported_once(ledger, follower, folder, name):
    whole = shared.data(f"real/{name}").read_bytes()
    cuts = [0, 9, *sorted(random.Random(name).sample(range(10, len(whole)), 25)), len(whole)]
    for start, end in pairwise(cuts):
        grow(folder / "live.jsonl", whole[start:end])
        follower.poll()
    with Ledger.init(folder.parent / "once") as once:
        assert list(follower.reports.values()) == once.import_logs(folder)
        expected = imported(once)
    unplaced = {"source_digest": None}
    assert [event.model_copy(update=unplaced) for event in imported(ledger)] == [
        event.model_copy(update=unplaced) for event in expected
    ]


def test_only_new_lines_are_read_and_an_idle_file_is_not(ledger, follower, folder, monkeypatch):
    grow(log := folder / "live.jsonl", b"".join(map(call, range(50))))
    follower.poll()
    numbers, lines = set(), InputFile.lines
    monkeypatch.setattr(
        InputFile, "lines", lambda file: (numbers.add(one[0]) or one for one in lines(file))
    )
    follower.poll()
    assert not numbers
    grow(log, call(50))
    follower.poll()
    assert numbers == {101, 102}
    assert imported(ledger)[-1].source_digest == hashlib.sha256(log.read_bytes()).hexdigest()


def test_a_last_line_is_taken_when_whole_with_or_without_its_line_feed(ledger, follower, folder):
    first = call(1).splitlines()[0]
    for piece, expected in ((b"", []), (first[:-1], []), (first[-1:], ["toolu_1"])):
        grow(folder / "live.jsonl", piece)
        follower.poll()
        assert uses(ledger) == expected
    grow(folder / "live.jsonl", b"\r\ntorn\n" + call(2))
    follower.poll()
    assert [event.source_line for event in imported(ledger)] == [1, 3, 4]
    [problem] = problems(follower)
    assert "live.jsonl, line 2: not valid JSON" in problem


@pytest.mark.parametrize("calls", [1, 2, 3])
@pytest.mark.parametrize("rotated", [False, True])
def test_a_replaced_file_is_read_from_its_start(ledger, follower, folder, calls, rotated):
    grow(log := folder / "live.jsonl", call(1) + call(2))
    follower.poll()
    if rotated:
        log.rename(folder / "live.jsonl.1")
    log.write_bytes(b"".join(map(call, range(3, 3 + calls))))
    follower.poll()
    assert uses(ledger) == [f"toolu_{n}" for n in range(1, 3 + calls)]
    assert problems(follower) == []


def test_files_of_every_layout_may_come_and_go(ledger, follower, folder):
    follower.poll()
    (folder / "deep").mkdir()
    (folder / "deep/a.jsonl.gz").write_bytes(gzip.compress(call(1)))
    (folder / "b.json").write_text(json.dumps(codex("ls", "a"), indent=1))
    decided, ran = claude_events("toolu_otlp", "ls")
    grow(folder / "c.jsonl", jsonl([logs(decided)]))
    follower.poll()
    grow(folder / "deep/a.jsonl.gz", gzip.compress(call(2)))
    grow(folder / "c.jsonl", jsonl([logs(ran)]))
    follower.poll()
    (folder / "c.jsonl").unlink()
    follower.poll()
    assert ask(ledger, "SELECT count(*), min(outcome), max(outcome) FROM tool_calls") == [
        (4, "ok", "ok")
    ]
    assert sum(report.new_calls for report in follower.reports.values()) == 4
    assert problems(follower) == []


def test_a_saved_output_that_comes_after_its_line_is_taken(ledger, follower, folder):
    preview = "<persisted-output>\nFull output saved to: /elsewhere/s1/tool-results/out.txt\n"
    grow(folder / "s1.jsonl", jsonl(claude_code("make", preview)))
    follower.poll()
    (folder / "s1/tool-results").mkdir(parents=True)
    (folder / "s1/tool-results/out.txt").write_text("all of it")
    follower.poll()
    assert ask(ledger, "SELECT result ->> '$' FROM tool_calls") == [("all of it",)]


def test_a_gemini_chat_keeps_its_header_from_poll_to_poll(ledger, follower, folder):
    used = {"id": "ls-1790000000000-a", "name": "list_directory", "args": {}}
    for line in (
        {"sessionId": "g1", "projectHash": "p"},
        {"id": "m1", "type": "gemini", "toolCalls": [used | {"status": "executing"}]},
        {"id": "m1", "type": "gemini", "toolCalls": [used | {"status": "success"}]},
    ):
        grow(folder / "chat.jsonl", jsonl([line]))
        follower.poll()
    assert ask(ledger, "SELECT session_id, outcome FROM tool_calls") == [("g1", "ok")]
    assert problems(follower) == []


def test_a_quiet_file_is_read_whole_and_then_known(ledger, follower, folder):
    grow(log := folder / "live.jsonl", call(1) + b'{"torn')
    follower.poll()
    assert problems(follower) == []
    os.utime(log, (0, 0))
    follower.poll()
    [report] = follower.reports.values()
    assert (report.new_events, report.already_recorded, report.unreadable) == (2, 0, 1)
    assert ledger.import_logs(folder)[0].unchanged


@pytest.mark.parametrize("ending", [signal.SIGINT, signal.SIGTERM])
def test_the_command_keeps_up_and_ends_with_its_report(ledger, folder, ending):
    grow(log := folder / "live.jsonl", call(1))
    args = ("import", "logs", "--follow", "--format", "json")
    with commands.start(*args, cwd=folder.parent) as process:
        try:
            assert b"Following" in process.stderr.readline()
            assert b"new calls: 1, new events: 2" in process.stderr.readline()
            grow(log, call(2))
            assert b"new calls: 1, new events: 2" in process.stderr.readline()
        finally:
            os.kill(process.pid, ending)
        out, err = process.communicate()
    assert (process.returncode, json.loads(out)["new_calls"]) == (0, 2), err
    assert ledger.verify().signed == 7


def test_the_command_waits_for_postgresql_and_loses_nothing(postgres, folder, tmp_path):
    url, log = postgres.new_database(), folder / "live.jsonl"
    grow(log, call(1))
    args = ("import", "logs", "--follow", "--ledger", url, "--format", "json")
    with commands.start(*args, cwd=tmp_path) as process:
        try:
            assert any(b"new calls: 1" in line for line in process.stderr)
            postgres.stop("immediate")
            grow(log, call(2))
            assert b"Waiting for it" in process.stderr.readline()
            postgres.start()
            assert any(b"new calls: 1" in line for line in process.stderr)
        finally:
            postgres.start()
            process.terminate()
        out, err = process.communicate()
    assert (process.returncode, json.loads(out)["new_calls"]) == (0, 2), err
    with Ledger(url) as ledger:
        assert ledger.verify().signed == 7


def test_a_pipe_cannot_be_followed(cli):
    assert "only files and folders" in cli("import", "-", "--follow", code=2).err
