"""Clients that go quiet. Each wait is for an outcome; the server's limits are made short."""

import json
import socket
import ssl
import subprocess
import time
from contextlib import ExitStack, suppress

import httpx
import pytest

from tests.histories import calls
from tests.servers import certified, ok, serving

FEW_FILES = "import resource; resource.setrlimit(resource.RLIMIT_NOFILE, (256, 256))"
IMPATIENT = """import ledger_app.web.connections as c
c.HEADERS_SECONDS, c.BODY_PAUSE_SECONDS, c.IDLE_SECONDS = 2, 2, 2"""
HEALTH = b"GET /healthz HTTP/1.1\r\nHost: x\r\n\r\n"


@pytest.fixture
def dial():
    with ExitStack() as lines:

        def connect(server, sent):
            port = int(server.url.rpartition(":")[2])
            line = lines.enter_context(socket.create_connection(("127.0.0.1", port), timeout=25))
            line.sendall(sent)
            return line

        yield connect


def post(token, size):
    head = f"POST /v1/events HTTP/1.1\r\nAuthorization: Bearer {token}\r\nContent-Length: {size}"
    return f"{head}\r\n\r\n".encode()


def unfinished(server):
    half_a_body = post(server.tokens["writer"], 100) + b"{"
    return [b"", HEALTH[:20], HEALTH + HEALTH[:20], half_a_body, post("wrong", 100) + b"{"]


def until_closed(line):
    said = b""
    with suppress(ConnectionResetError):
        while part := line.recv(4096):
            said += part
    return said


def test_more_quiet_connections_than_descriptors_lock_nobody_out(ledger, dial):
    with serving(ledger, first=FEW_FILES) as server:
        for sent in unfinished(server) * 60:
            dial(server, sent)
        ok(server.writer.post("/v1/events", json=calls(1)))
        assert len(ok(server.auditor.get("/v1/events"))) == ledger.size() - 1


def test_quiet_and_trickling_clients_are_dropped_and_a_slow_upload_is_not(ledger, dial):
    with serving(ledger, first=IMPATIENT) as server:
        ok(server.stranger.get("/healthz"))
        quiet = [dial(server, sent) for sent in unfinished(server)]
        listener = f"Authorization: Bearer {server.tokens['auditor']}\r\n\r\n".encode()
        stream = dial(server, b"GET /v1/events/stream HTTP/1.1\r\n" + listener)
        trickling = {
            dial(server, HEALTH[:-2] + b"X: "): b"x",
            dial(server, HEALTH): b"\r\n",
            dial(server, post(server.tokens["writer"], 10**6)): b" ",
        }
        body = json.dumps(calls(1)).encode().ljust(5000)
        upload = dial(server, post(server.tokens["writer"], len(body)))
        for at in range(0, len(body), 200):
            time.sleep(0.2)
            upload.sendall(body[at : at + 200])
            for line, drop in list(trickling.items()):
                try:
                    line.sendall(drop)
                except ConnectionError:
                    del trickling[line]
        assert upload.recv(12) == b"HTTP/1.1 200"
        assert not trickling
        answers = [until_closed(line)[9:12] for line in quiet]
        assert answers == [b"", b"", b"200", b"", b"401"]
        # It has been silent for as long, but it is the server that has nothing to say.
        assert any(b"call.decided" in line for line in stream.makefile("rb"))


def test_a_client_that_hangs_up_on_pipelined_requests_causes_no_error(ledger, dial, tmp_path):
    """`serving` fails on a traceback."""
    cert, key = certified(tmp_path)
    trust = ssl.create_default_context(cafile=cert)
    with serving(ledger, "--tls-cert", cert, "--tls-key", key) as server:
        size = ledger.size()
        bodies = [json.dumps(one).encode() for one in calls(3)]
        first, *rest = [post(server.tokens["writer"], len(one)) + one for one in bodies]
        with trust.wrap_socket(dial(server, b""), server_hostname="127.0.0.1") as line:
            line.sendall(first)
            assert line.recv(4096).endswith(b'"ok": true}')
            # So that no answer is ready before the server sees that the client has gone.
            with ledger._log.transaction():
                line.sendall(b"".join([HEALTH, *rest]))
                line.shutdown(socket.SHUT_WR)
                until_closed(line)
        while ledger.size() < size + 2:
            time.sleep(0.01)


def test_an_offer_to_upgrade_is_declined_and_loses_no_body(server, dial):
    offer = b"Connection: Upgrade, HTTP2-Settings%b\r\nUpgrade: h2c\r\nHTTP2-Settings: AA\r\n"

    def request(event, closing=b"", expecting=b""):
        body = json.dumps(event).encode()
        head = post(server.tokens["writer"], len(body))[:-2] + offer % closing + expecting
        return head + b"\r\n", body

    size, (one, two, three) = server.ledger.size(), calls(3)
    together = dial(server, b"".join(request(one) + request(two, b", close")))
    assert until_closed(together).count(b"HTTP/1.1 200") == 2
    head, body = request(three, b", close", b"Expect: 100-continue\r\n")
    apart = dial(server, head)
    assert apart.recv(4096).startswith(b"HTTP/1.1 100")
    apart.sendall(body)
    assert until_closed(apart).startswith(b"HTTP/1.1 200")
    assert server.ledger.size() == size + 3
    assert dial(server, b"CONNECT /healthz HTTP/1.1\r\n\r\n").recv(10) == b"HTTP/1.1 4"


def test_handshakes_that_never_end_lock_nobody_out(ledger, dial, tmp_path):
    cert, key = tmp_path / "cert.pem", tmp_path / "key.pem"
    make = "openssl req -x509 -newkey ed25519 -nodes -subj /CN=t"
    make += " -addext subjectAltName=IP:127.0.0.1"
    subprocess.run([*make.split(), "-out", cert, "-keyout", key], check=True, capture_output=True)
    options, trusting = (
        ("--tls-cert", cert, "--tls-key", key),
        ssl.create_default_context(cafile=cert),
    )
    with serving(ledger, *options, first=f"{FEW_FILES}\n{IMPATIENT}") as server:
        quiet = [dial(server, sent) for sent in (b"", b"\x16\x03") * 150]
        ok(httpx.get(f"{server.url}/healthz", verify=trusting, trust_env=False, timeout=60))
        assert set(map(until_closed, quiet)) == {b""}
