"""Running the product under a cap on memory and CPU time, with input of an exact size."""

import json
import resource
import subprocess
import sys

CPU_SECONDS = 120


def capped(folder, *args, code, megabytes=1024, stdin=b"", program=("-m", "ledger_app")):
    """All that it printed. Past a cap, the process fails or is killed, and so has another code."""

    def cap():
        resource.setrlimit(resource.RLIMIT_DATA, (megabytes * 2**20,) * 2)
        resource.setrlimit(resource.RLIMIT_CPU, (CPU_SECONDS,) * 2)

    command = [sys.executable, *program, *map(str, args)]
    done = subprocess.run(command, input=stdin, capture_output=True, cwd=folder, preexec_fn=cap)
    said = (done.stdout + done.stderr).decode()
    assert (done.returncode, "Traceback" in said) == (code, False), said[-2000:]
    return said


def started(call_id, **fields):
    usual = {"type": "call.started", "occurred_at": "2026-03-01T09:30:00Z", "actor": "bot"}
    return usual | {"call_id": call_id} | fields


def decision(decision_id, asked):
    """A record of OPA's, whose `input` is the call's arguments."""
    usual = {"timestamp": "2026-03-01T09:30:00Z", "path": "agents/allow", "result": True}
    return usual | {"decision_id": decision_id, "input": asked}


def filled(value, size):
    """As JSON of exactly `size` bytes: its one "FILL" takes up the slack."""
    text = json.dumps(value)
    return text.replace("FILL", "x" * (size - len(text) + len("FILL")))


def write_lines(path, *lines):
    texts = (line if isinstance(line, str) else json.dumps(line) for line in lines)
    path.write_text("".join(f"{text}\n" for text in texts))
    return path


def recorded(ledger, kind):
    return [record.event for record in ledger.records(types=[kind])]
