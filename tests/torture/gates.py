"""Every way in to one governed ledger, tried as real processes while the machine misbehaves."""

import signal
import time
from contextlib import closing, contextmanager

from ledger import Ledger
from tests.desks import READ, SEND, Desk
from tests.histories import calls, observed
from tests.integrations.hook_events import event
from tests.messages import admit
from tests.torture.serving import SERVE, Client, make_tokens, port_of
from tests.torture.warm import command

COUNT = ("sql", "SELECT count(*) AS n FROM tool_calls WHERE capture = 'observed'")
OBSERVED = 600


class Gates:
    def __init__(self, parent, folder):
        self.parent, self.home, self.faults = parent, folder / "ledger", []
        with Ledger.init(self.home) as ledger:
            self.desk = Desk(ledger, folder / "work")
            self.desk.activate(approval={"expires_after": "1h"})
            self.granted, self.pending = self.desk.granted(), self.desk.propose(SEND).call_id
            self.tokens = make_tokens(ledger)
            admit(ledger, id="m1")
            ledger.append([one | {"session_id": "old"} for one in calls(OBSERVED)])

    def activate(self, **changes):
        with Ledger(self.home) as ledger:
            Desk(ledger, self.desk.work).activate(**changes)

    def start(self, *jobs, **options):
        """`faults` are jobs that each process does first."""
        env = {"LEDGER_URL": str(self.home)} | options.pop("env", {})
        return self.parent.start(*self.faults, *jobs, env=env, **options)

    def cli(self, *args, code=0, **options):
        """`code=None` accepts any exit code."""
        as_json = () if args[0] in ("hook", "checkpoint") else ("--format", "json")
        ended = self.start(command(*args, *as_json), **options).wait()
        assert "Traceback" not in ended.err, ended.err
        assert "LEDGER_DEBUG" not in ended.err, ended.err
        assert code in (None, ended.code), ended
        return ended

    def hook(self, code):
        return self.cli("hook", "claude-code", stdin=event(self.desk), code=code)

    def writes(self):
        """Each command that lets something happen, with its input."""
        yield ("call", "propose", "-"), self.desk.request(READ)
        yield ("call", "start", self.granted, "-"), SEND
        yield ("approvals", "grant", self.pending, "--who", "grace"), ""
        yield ("queue", "claim", "bot"), ""
        yield ("append", "-"), observed(call_id="late")

    def assert_shut(self, cause):
        for args, stdin in self.writes():
            ended = self.cli(*args, stdin=stdin, code=3)
            assert (ended.out, cause in ended.err) == ("", True), ended
        blocked = self.hook(code=2)
        assert (blocked.out, cause in blocked.err) == ("", True), blocked

    def assert_open(self):
        """Nothing was spent while they were shut, and the approval is good for one start."""
        for args, stdin in self.writes():
            self.cli(*args, stdin=stdin)
        self.hook(code=0)
        again = self.cli("call", "start", self.granted, "-", stdin=SEND, code=1)
        assert again.json["refused"] == "already_started"
        self.cli("verify")

    def assert_answers(self, **options):
        assert self.cli(*COUNT, **options).json == [{"n": OBSERVED}]
        listed = self.cli("approvals", "list", **options).json
        assert self.pending in [row["approval_id"] for row in listed]
        assert [row["message_id"] for row in self.cli("queue", "list", **options).json] == ["m1"]

    @contextmanager
    def served(self):
        server = self.start(SERVE)
        try:
            with closing(Client(port_of(server), self.tokens)) as client:
                client.pid = server.pid
                yield client
        finally:
            server.signal(signal.SIGKILL)
            ended = server.wait()
        assert "Traceback" not in ended.err, ended.err

    def requests(self):
        yield "calls", self.desk.request(READ), "writer"
        yield f"calls/{self.granted}/start", SEND, "writer"
        yield f"approvals/{self.pending}/grant", {}, "approver"
        yield "events", observed(call_id="late"), "writer"

    def assert_server_shut(self, client):
        assert [client.send(*request)[0] for request in self.requests()] == [503] * 4

    def assert_server_open(self, client):
        assert [client.send(*request)[0] for request in self.requests()] == [200] * 4
        status, again = client.send(f"calls/{self.granted}/start", SEND)
        assert (status, again["refused"]) == (409, "already_started")
        self.cli("verify")


def hurry():
    """A job after which a process's waits for a lock run out a hundred times sooner."""
    real = time.monotonic
    time.monotonic = lambda: real() * 100
