"""`ledger serve` under load, as a kind of work to kill."""

import http.client
import json
import re
import signal
import sys
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from types import SimpleNamespace

from starlette.applications import Starlette

from ledger import Refused
from tests.torture import moments, writers
from tests.torture.kinds import Kind, Run, activate_policy, gate_steps
from tests.torture.warm import command

SERVE = command("serve", "--port", "0")
_APPENDERS, _BATCHES, _SIZE, _RACERS, _CALLS = 2, 12, 5, 2, 5


def port_of(server):
    """Once it listens."""
    while not (found := re.search(r"Serving on \S+:(\d+)\n", server.written(2))):
        assert server.is_running(), server.written(2)
        time.sleep(0.005)
    return int(found[1])


class Client:
    """The gate's steps over HTTP, with no retry to hide a failure."""

    def __init__(self, port, tokens):
        self._tokens = tokens
        self._connection = http.client.HTTPConnection("127.0.0.1", port, timeout=100)

    def send(self, path, body, role="writer"):
        headers = {"Authorization": f"Bearer {self._tokens[role]}"}
        self._connection.request("POST", f"/v1/{path}", json.dumps(body).encode(), headers)
        response = self._connection.getresponse()
        return response.status, json.loads(response.read())

    def post(self, path, body, role="writer"):
        status, answer = self.send(path, body, role)
        if status == 409 and "refused" in answer:
            raise Refused(answer["error"], answer["refused"])
        assert status == 200, (path, status, answer)
        return SimpleNamespace(**answer)

    def propose(self, call):
        return self.post("calls", call)

    def grant(self, call_id, who):
        return self.post(f"approvals/{call_id}/grant", {}, "approver")

    def start(self, call_id, call):
        return self.post(f"calls/{call_id}/start", call)

    def finish(self, call_id, receipt):
        return self.post(f"calls/{call_id}/finish", receipt)

    def close(self):
        self._connection.close()


def make_tokens(ledger):
    names = {"writer": "host-1", "approver": "grace"}
    return {role: ledger.tokens.create(name, role=role) for role, name in names.items()}


class Serve(Kind):
    adds = gate_steps(_CALLS) + Counter({"call.decided": _APPENDERS * _BATCHES * _SIZE})

    def prepare(self, ledger, folder):
        activate_policy(ledger, folder)
        self._tokens = make_tokens(ledger)

    def batch_of(self, event):
        return event.session_id

    def run(self, parent, place, moment=None, timed=False):
        # Its steps are its requests, so that no kill is spent on its start-up.
        steps = {moments.OWN_STEP}
        watching = [(_audit_requests,), (moments.watch, moment, steps)] if moment or timed else []
        server, acknowledged = parent.start(*watching, SERVE, env=place.env), []
        with ThreadPoolExecutor(_APPENDERS + _RACERS) as pool:
            try:
                port = port_of(server)
                jobs = [(_append, n) for n in range(_APPENDERS)] + [(_race, 0)] * _RACERS
                clients = [pool.submit(self._load, port, *job, acknowledged) for job in jobs]
                finished = [client.result() for client in clients]
                unloaded = time.monotonic()
            finally:
                # Also when the load is over, since what was acknowledged needs no shutdown.
                server.signal(signal.SIGKILL)
        steps = [*moments.steps_of(server), moments.Step(unloaded)] if timed else None
        ended = server.wait()
        assert ended.killed, ended
        assert "Traceback" not in ended.err, ended.err
        assert moment or all(finished), ended
        return Run(not all(finished), acknowledged, steps=steps)

    def _load(self, port, job, number, acknowledged):
        """False if the server went away first."""
        try:
            with closing(Client(port, self._tokens)) as client:
                job(client, number, lambda *what: acknowledged.append(what))
        except (ConnectionError, http.client.HTTPException):
            return False
        return True


def _append(client, number, acknowledge):
    for n in range(_BATCHES):
        events = writers.batch(f"client{number}.{n}", _SIZE)
        client.post("events", events)
        for event in events:
            acknowledge(event["type"], event["call_id"])


def _race(client, _, acknowledge):
    writers.take_through_the_gate(client, client, range(_CALLS), acknowledge)


def _audit_requests():
    """In the server: each request that it reads is a step."""
    answer = Starlette.__call__

    async def audited(app, scope, receive, send):
        if scope["type"] == "http":
            sys.audit(moments.OWN_STEP)
        await answer(app, scope, receive, send)

    Starlette.__call__ = audited
