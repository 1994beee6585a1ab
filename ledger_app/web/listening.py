"""Putting the application on a socket."""

import logging
import socket
from collections.abc import Callable
from contextlib import suppress
from ipaddress import ip_address

import uvicorn
from fastapi import FastAPI

from ledger.errors import BadInput

_SHUTDOWN_SECONDS = 3


def serve(
    app: FastAPI,
    host: str,
    port: int,
    cert: str | None,
    key: str | None,
    say: Callable[[str], None],
) -> None:
    config = uvicorn.Config(
        app,
        ssl_certfile=cert,
        ssl_keyfile=key,
        log_config=None,
        access_log=False,
        server_header=False,
        timeout_graceful_shutdown=_SHUTDOWN_SECONDS,
        # Longer than clients and proxies keep theirs, so that no request meets a closing socket.
        timeout_keep_alive=75,
    )
    try:
        config.load()
    except (OSError, AssertionError) as error:
        raise BadInput(f"--tls-cert and --tls-key cannot be used: {error or 'give both'}") from None
    try:
        family, *_, address = socket.getaddrinfo(host, port, type=socket.SOCK_STREAM)[0]
        listener = socket.create_server(address[:2], family=family, backlog=2048)
    except (OSError, UnicodeError) as error:
        raise BadInput(f"cannot listen on {host}, port {port}: {error}") from None
    # Connections inherit it. Without it, each answer would wait for the client's delayed ACK.
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    bound, port = listener.getsockname()[:2]
    if not cert and not ip_address(bound).is_loopback:
        say("warning: tokens will cross the network in the clear; use --tls-cert, or a TLS proxy")
    logging.basicConfig(format="%(asctime)s %(levelname)s %(message)s", level=logging.WARNING)
    shown = f"[{bound}]" if ":" in bound else bound
    say(f"Serving on {'https' if cert else 'http'}://{shown}:{port}")
    with listener, suppress(KeyboardInterrupt):
        uvicorn.Server(config).run([listener])
