"""Taking connections, and hanging up on those that keep the server waiting.

uvicorn times out only a connection that is idle after an answer, and accepts until the process
has no descriptor left for the store.
"""

import asyncio
import logging
import math
import resource
import socket
from contextlib import suppress
from functools import partial
from time import monotonic
from typing import TYPE_CHECKING, Any, cast

import uvicorn
from httptools import HttpParserError, HttpParserUpgrade, HttpRequestParser
from starlette.datastructures import State
from uvicorn.protocols.http.httptools_impl import HttpToolsProtocol, RequestResponseCycle

if TYPE_CHECKING:
    from ledger.gate.tokens import Token
    from ledger_app.web.shortcut import Shortcut

HEADERS_SECONDS = 10.0
# A body may take any time, while it keeps up this rate with no longer pause than this.
BODY_PAUSE_SECONDS = 30.0
BODY_BYTES_A_SECOND = 100
# Longer than clients and proxies keep theirs, so that no request meets a closing socket.
IDLE_SECONDS = 75
# Longer than a query may take by default, and shorter than service managers wait.
SHUTDOWN_SECONDS = 20

# When the server is full, a connection is dropped for a new one after this long.
_GRACE_SECONDS, _BODY_GRACE_SECONDS = 1.0, 5.0
_SPARE_DESCRIPTORS = 256
_LOOK_SECONDS = 0.25
_OK = b"HTTP/1.1 200 OK\r\n%bcontent-length: %d\r\ncontent-type: application/json\r\n\r\n%b"

_logger = logging.getLogger("ledger.server")


class _OneWrite:
    """A transport that sends an answer's head with its body, where uvicorn would send twice."""

    def __init__(self, transport: asyncio.Transport) -> None:
        self._transport, self._is_first, self._head = transport, True, b""

    def write(self, data: bytes) -> None:
        # With a length it is no stream, and no `100 Continue`, so its body comes at once.
        if self._is_first and b"\r\ncontent-length: " in data:
            self._head = data
        else:
            self._transport.write(self._head + data)
            self._head = b""
        self._is_first = False

    def __getattr__(self, name: str) -> Any:
        return getattr(self._transport, name)


class _Connection(HttpToolsProtocol):
    """Both of its times are infinite while the client waits for us, and not we for it."""

    due: float
    droppable: float
    """From when a full server may drop it for another."""

    def __init__(self, line: socket.socket, shortcut: "Shortcut | None", **uvicorns: Any) -> None:
        super().__init__(**uvicorns)
        self._line, self.lost = line, asyncio.Event()
        self._shortcut, self._in_body = shortcut, False
        # Whose request is kept from the application, until its body has come.
        self._writer: Token | None = None
        # With pipelining, `cycle` is the last request that came, and this the one in hand.
        self._answering: RequestResponseCycle | None = None
        self._expect(HEADERS_SECONDS, _GRACE_SECONDS)

    def hang_up(self) -> None:
        # On the socket, since a TLS handshake has no transport yet, and a close waits to flush.
        with suppress(OSError):
            self._line.shutdown(socket.SHUT_RDWR)
        self._expect(math.inf, math.inf)

    def wind_down(self) -> None:
        """No further request, and no long wait for the client. An answer still goes out whole."""
        if self.transport and not self.transport.is_closing():
            self.shutdown()
        is_ours_to_read = self.flow and self.flow.read_paused and self._in_body
        if self.droppable <= monotonic() and not is_ours_to_read:
            with suppress(OSError):
                self._line.shutdown(socket.SHUT_RD)

    def time_out(self) -> None:
        if self.flow and self.flow.read_paused and self._in_body:
            self._expect(BODY_PAUSE_SECONDS, _BODY_GRACE_SECONDS)  # It is we who are not reading.
        else:
            self.hang_up()

    def connection_lost(self, exc: Exception | None) -> None:
        self.lost.set()
        super().connection_lost(exc)
        # uvicorn tells only the last, and an earlier one would write to a closed transport.
        if self._answering and not self._answering.response_complete:
            self._answering.disconnected = True
            self._answering.message_event.set()
        if self._writer:
            self._to_application(self.cycle)

    def data_received(self, data: bytes) -> None:
        """As uvicorn's, which loses the body of a request that offers to upgrade to HTTP/2."""
        self._unset_keepalive_if_required()
        while data:
            try:
                self.parser.feed_data(data)
                return
            except HttpParserError:
                self.send_400_response("Invalid HTTP request received.")
                return
            except HttpParserUpgrade as stop:
                # The parser stops after the headers, so a new one reads them without the offer.
                data = self._plain_head() + data[stop.args[0] :] if self._offers_upgrade() else b""
                self.parser = HttpRequestParser(self)

    def on_message_begin(self) -> None:
        super().on_message_begin()
        if self.cycle and self.cycle.response_complete:
            self._expect(HEADERS_SECONDS, _GRACE_SECONDS)

    def on_headers_complete(self) -> None:
        if self._offers_upgrade():
            return
        super().on_headers_complete()
        # Older versions of uvicorn notice `Connection: close` only as they answer.
        self.cycle.keep_alive &= self.parser.should_keep_alive()
        self._in_body = True
        self._expect(BODY_PAUSE_SECONDS, _BODY_GRACE_SECONDS)

    def on_body(self, body: bytes) -> None:
        super().on_body(body)
        # The rest of a body that has been refused earns no time.
        if not self.cycle.response_complete:
            earned = len(body) / BODY_BYTES_A_SECOND
            self.due = min(self.due + earned, monotonic() + BODY_PAUSE_SECONDS)
            self.droppable = min(self.droppable + earned, monotonic() + _BODY_GRACE_SECONDS)

    def on_message_complete(self) -> None:
        if self._offers_upgrade():
            return
        super().on_message_complete()
        self._in_body = False
        if not self.cycle.response_complete:
            self._expect(math.inf, math.inf)
        if self._writer:
            self._submit(self.cycle)

    def on_response_complete(self) -> None:
        super().on_response_complete()
        if self.cycle.response_complete:
            self._expect(IDLE_SECONDS, _GRACE_SECONDS)

    def is_flushed(self) -> bool:
        # A TLS transport that is closing has let go of its buffer.
        if self.transport is None or (self.scheme == "https" and self.transport.is_closing()):
            return True
        return not self.transport.get_write_buffer_size()

    def _start_asgi_task(self, cycle: RequestResponseCycle, app: Any) -> None:
        """uvicorn calls it once a request has its headers, and all before it are answered."""
        self._answering = cycle
        if self._shortcut and not cycle.waiting_for_100_continue:
            self._writer = self._shortcut.writer_of(cycle.scope)
        if not self._writer:
            self._to_application(cycle)
        elif not cycle.more_body:
            self._submit(cycle)

    def _submit(self, cycle: RequestResponseCycle) -> None:
        shortcut, writer, self._writer = self._shortcut, self._writer, None
        assert shortcut
        assert writer
        if appended := shortcut.submit(cast(Any, cycle.scope), writer, bytes(cycle.body)):
            appended.add_done_callback(partial(self._answer, shortcut, cycle))
        else:
            self._to_application(cycle)

    def _answer(self, shortcut: "Shortcut", cycle: RequestResponseCycle, _: object) -> None:
        is_plain = cycle.keep_alive and not (self.flow.write_paused or self.transport.is_closing())
        if not (report := is_plain and shortcut.report(cast(Any, cycle.scope))):
            self._to_application(cycle)
            return
        dated = b"".join([b"%b: %b\r\n" % one for one in cycle.default_headers])
        self.transport.write(_OK % (dated, len(report), report))
        cycle.response_started = cycle.response_complete = True
        if self.pipeline or self.flow.read_paused:
            self.on_response_complete()
        else:
            # uvicorn would only set a timer, for the same limit.
            self._expect(IDLE_SECONDS, _GRACE_SECONDS)

    def _to_application(self, cycle: RequestResponseCycle) -> None:
        if cycle.scope["method"] == "POST":
            cycle.transport = cast(asyncio.Transport, _OneWrite(self.transport))
        super()._start_asgi_task(cycle, self.app)

    def _offers_upgrade(self) -> bool:
        return self.parser.should_upgrade() and self.parser.get_method() != b"CONNECT"

    def _plain_head(self) -> bytes:
        version = self.parser.get_http_version().encode()
        kept = b"".join(b"%b: %b\r\n" % one for one in self.headers if one[0].strip() != b"upgrade")
        return b"%b %b HTTP/%b\r\n%b\r\n" % (self.parser.get_method(), self.url, version, kept)

    def _expect(self, within: float, grace: float) -> None:
        self.due, self.droppable = monotonic() + within, monotonic() + grace


class Server(uvicorn.Server):
    def __init__(self, config: uvicorn.Config, listener: socket.socket, state: State) -> None:
        super().__init__(config)
        self._listener, self._state, self._stop_by = listener, state, math.inf
        self._open: dict[_Connection, asyncio.Task[None]] = {}
        self._one_closed = asyncio.Event()

    async def startup(self, sockets: list[socket.socket] | None = None) -> None:
        await super().startup([])
        self._listener.setblocking(False)
        self._tasks = [asyncio.create_task(one) for one in (self._accept(), self._time_out())]

    async def shutdown(self, sockets: list[socket.socket] | None = None) -> None:
        for task in self._tasks:
            task.cancel()
        await asyncio.wait(self._tasks)
        self._listener.close()
        while self._open and monotonic() < self._stop_by:
            for connection in self._open:
                connection.wind_down()
            await asyncio.sleep(_LOOK_SECONDS / 5)
        for connection in self._open:
            connection.hang_up()
        await super().shutdown([])

    def handle_exit(self, sig: int, frame: object) -> None:
        """uvicorn's own would die of the signal, and at a second one skip the last checkpoint."""
        self._stop_by = monotonic() + (0 if self.should_exit else SHUTDOWN_SECONDS)
        self.should_exit = self._state.is_stopping = True

    async def _accept(self) -> None:
        most, complaint = _connections_max(), None
        while True:
            try:
                line = await accepted(self._listener)
            except OSError as error:
                if not isinstance(error, ConnectionError) and str(error) != complaint:
                    _logger.error("cannot accept a connection: %s", complaint := str(error))
                await asyncio.sleep(_LOOK_SECONDS)
                continue
            while len(self._open) >= most:
                await self._make_room()
            shared = {"server_state": self.server_state, "app_state": self.lifespan.state}
            shortcut = getattr(self._state, "shortcut", None)
            connection = _Connection(line, shortcut, config=self.config, **shared)
            self._open[connection] = asyncio.create_task(self._attend(connection, line))
            # A queue of new connections must not keep the loop from the others.
            await asyncio.sleep(0)

    async def _attend(self, connection: _Connection, line: socket.socket) -> None:
        loop = asyncio.get_running_loop()
        try:
            await loop.connect_accepted_socket(lambda: connection, line, ssl=self.config.ssl)
            await connection.lost.wait()
        except OSError:
            line.close()  # Such as a TLS handshake that failed, or never came.
        finally:
            del self._open[connection]
            self._one_closed.set()

    async def _make_room(self) -> None:
        now = monotonic()
        waited_for = (one for one in self._open if one.droppable <= now and one.is_flushed())
        if longest := min(waited_for, key=lambda one: one.droppable, default=None):
            longest.hang_up()
        self._one_closed.clear()
        with suppress(TimeoutError):
            async with asyncio.timeout(_LOOK_SECONDS):
                await self._one_closed.wait()

    async def _time_out(self) -> None:
        while True:
            await asyncio.sleep(_LOOK_SECONDS)
            for connection in self._open:
                # An answer that is still on its way is left to the system's own limit.
                if connection.due <= monotonic() and connection.is_flushed():
                    connection.time_out()


async def accepted(listener: socket.socket) -> socket.socket:
    """Not `sock_accept`, which logs a traceback if a client comes just as it is cancelled."""
    loop = asyncio.get_running_loop()
    while True:
        with suppress(BlockingIOError):
            (line := listener.accept()[0]).setblocking(False)
            return line
        loop.add_reader(listener, (ready := asyncio.Event()).set)
        try:
            await ready.wait()
        finally:
            loop.remove_reader(listener)


def _connections_max() -> int:
    limit = resource.getrlimit(resource.RLIMIT_NOFILE)[0]
    limit = 2**20 if limit == resource.RLIM_INFINITY else limit
    return max(limit // 2, limit - _SPARE_DESCRIPTORS)
