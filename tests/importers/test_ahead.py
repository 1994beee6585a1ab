"""Reading ahead, in lots and in workers, records what reading each file in its turn does."""

import gzip
import json
import random
import subprocess
import sys
from itertools import repeat

import pytest

from ledger import BadInput, Ledger
from ledger.importers import ahead, layouts, pipeline
from ledger.importers.store_destination import StoreDestination
from ledger.util import json_read, process_pool
from tests.importers.test_pipeline import claude_code, codex, jsonl, otlp

OF_THE_LEDGER = {"id", "file_id", "occurred_at"}


def write_logs(folder, seed):
    """Sessions that repeat and contradict one another, among files that must wait their turn."""
    chance = random.Random(seed)
    folder.mkdir(exist_ok=True)
    for n in chance.sample(range(30), 24):
        lines = []
        for use in chance.sample(range(60), chance.randrange(1, 5)):
            lines += claude_code("ls", chance.choice("aab"), f"toolu_{use}", f"s{n}", n % 9 + 1)
        kinds = [lines, lines, [*lines, "torn"], codex("ls", str(n)), ["# Notes"], []]
        body = jsonl(chance.choice([*kinds, otlp("ls", "a")]))
        if n % 7:
            (folder / f"{n}.jsonl").write_bytes(body)
        else:
            (folder / f"{n}.jsonl.gz").write_bytes(gzip.compress(body, mtime=0)[: -n or None])


def events_of(ledger):
    return [
        event.model_dump(exclude=OF_THE_LEDGER if event.type == "import.recorded" else None)
        for event in (record.event for record in ledger.records(after=1))
    ]


@pytest.mark.parametrize("shared", [False, True])
def test_the_log_and_the_reports_are_those_of_reading_in_turn(
    ledger, tmp_path, monkeypatch, shared
):
    monkeypatch.setattr(ahead, "LOT_BYTES", 3000)
    if shared:
        monkeypatch.setattr(
            ahead, "map_ahead", lambda work, jobs, _, **__: process_pool.spread(work, jobs, 1)
        )
    logs, rewritten = tmp_path / "logs", set()
    with Ledger.init(tmp_path / "plain") as plain:
        for seed in range(2 if shared else 6):
            write_logs(logs, seed)
            with monkeypatch.context() as patch:
                patch.setattr(pipeline, "recorded_ahead", lambda *_: repeat(None))
                expected = plain.import_logs(logs)
            assert ledger.import_logs(logs) == expected
            assert events_of(ledger) == events_of(plain)
            rewritten |= {one.rewritten for one in expected}
    assert rewritten == {None, "changed", "shrank", "cut_short"}


def test_a_file_that_grows_before_its_turn_is_read_again(ledger, tmp_path, monkeypatch):
    (log := tmp_path / "a.jsonl").write_bytes(jsonl(lines := claude_code("ls", "a")))

    def screened(_, entries):
        monkeypatch.undo()
        log.write_bytes(jsonl(lines + claude_code("ls", "b", "toolu_2")))
        with Ledger(ledger.location) as other:
            other.import_logs(log)
        return entries

    monkeypatch.setattr(StoreDestination, "screened", screened)
    [report] = ledger.import_logs(log)
    assert (report.records, report.already_recorded, report.rewritten) == (4, 4, None)


def test_small_files_share_a_commit(ledger, tmp_path, monkeypatch):
    (logs := tmp_path / "logs").mkdir()
    for n in range(20):
        (logs / f"{n}.jsonl").write_bytes(jsonl(claude_code("ls", "a", f"toolu_{n}", f"s{n}")))
    with Ledger(ledger.location) as reader:
        sizes = set()
        ledger.import_logs(logs, progress=lambda *_: sizes.add(reader.size()))
    assert sizes == {1 + 20 * 3}


def test_orjson_reads_a_line_only_where_it_reads_it_the_same():
    def read(salvage, text):
        try:
            return repr(salvage(text))
        except BadInput as error:
            return str(error)

    chance = random.Random(1)
    odd = ["-0", "-0.0", "1E2", "1e999", "1e-999", "NaN", "-Infinity", "01", "1.", "9" * 5000, ""]
    odd += [str(sign * 2**bits + by) for sign in (1, -1) for bits in (63, 64) for by in (-1, 0, 1)]
    odd += [r'"\ud800"', r'"\ud83d\ude00"', r'"\\ud800\u0000"', '"\t"', '"é\u2028"', "\x0c1", "1 2"]
    odd += ['{"a": 1, "b": 2, "a": 3}', "[1,]", "\ufeff1", json.dumps([[]] * 200)]
    odd += [r'{"a": 1, "a": "\u003a"}', r'{"a": ":", "\u0061": ":"}', '{"a:": ":"}', "null"]
    odd += ["[" * depth + "]" * depth for depth in (126, 127, 128, 129, 1100)]
    odd += [f"{chance.uniform(-9, 9):.{n % 18}f}e{chance.randint(-330, 310)}" for n in range(500)]
    for value in odd:
        for text in (value, f'{{"a": [{value}, {chance.choice(odd)}]}}', f'{{"a": {value}}}'):
            assert read(layouts.salvage, text) == read(json_read.salvage, text), text[:80]
            assert read(layouts.parse, text) == read(json_read.parse, text), text[:80]


def test_a_command_starts_its_workers_once_and_loads_no_reader_for_nothing_new(tmp_path):
    (log := tmp_path / "a.jsonl").write_bytes(jsonl(claude_code("ls", "a")))
    program = """
import os, sys
from ledger.importers import workers
from ledger_app.__main__ import main
workers.SHARED_FROM_BYTES, os.cpu_count, started = 1, lambda: 2, []
sys.addaudithook(lambda name, args: name == "subprocess.Popen" and started.append(args))
try:
    main()
finally:
    print(len(started), *sorted({"pydantic", "ledger.importers.formats"} & set(sys.modules)))
"""
    command = [sys.executable, "-c", program, "import", log, "--ledger", tmp_path / "new"]
    said = [subprocess.check_output(command, text=True).splitlines()[-1] for _ in range(2)]
    assert said == ["1 ledger.importers.formats pydantic", "0"]
