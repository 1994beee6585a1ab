"""Slow commands, run one at a time in a process of their own, with the last answer kept."""

import asyncio
import logging
import os
from contextlib import suppress
from dataclasses import dataclass
from datetime import datetime
from subprocess import PIPE
from typing import Any

from starlette.concurrency import run_in_threadpool

from ledger.api import Ledger, local_backend
from ledger.errors import LedgerError
from ledger.events import streams
from ledger.log.application import Log
from ledger.log.caching import Mark
from ledger.util import json_read
from ledger.util.process_pool import python_process

# A small ledger is done by then, and its page need not come twice.
_PATIENCE_SECONDS = 3

_logger = logging.getLogger("ledger.server")


@dataclass(frozen=True)
class JobResult:
    at: datetime
    end: Mark
    """The log's last event when the command began."""
    answer: Any
    """None if it could not be run."""
    reads: int = 0
    """How many of the events by then were reads."""

    @property
    def size(self) -> int:
        return self.end.seq

    def events_since(self, log: Log) -> int:
        """Less reads, since looking at a result does not make it stale."""
        return log.size() - self.size - (_reads_in(log) - self.reads)


class Job:
    def __init__(self, ledger: Ledger, *words: str, turn: asyncio.Lock | None = None) -> None:
        """Jobs that share a `turn` wait for one another."""
        self._backend, self._words = local_backend(ledger), words
        self._turn = turn or asyncio.Lock()
        self._task: asyncio.Task[None] | None = None
        self._is_wanted = False
        self.last: JobResult | None = None

    @property
    def is_running(self) -> bool:
        return self._task is not None and not self._task.done()

    def start(self) -> None:
        """A run that has begun may have missed what the caller knows of, so another follows it."""
        self._is_wanted = True
        if not self.is_running:
            self._task = asyncio.create_task(self._run_while_wanted())

    async def stop(self) -> None:
        if self._task and self._task.cancel():
            await asyncio.wait([self._task])

    async def latest(self, patience: float = _PATIENCE_SECONDS) -> JobResult | None:
        """It starts the command only if there is no answer about this history."""
        if await self._current() is None and not self.is_running:
            self.start()
        if self._task:
            await asyncio.wait([self._task], timeout=patience)
        return await self._current()

    async def _current(self) -> JobResult | None:
        if (last := self.last) is None:
            return None
        is_current = await run_in_threadpool(last.end.is_in, self._backend.log)
        return last if is_current else None

    async def _run_while_wanted(self) -> None:
        while self._is_wanted:
            async with self._turn:
                self._is_wanted = False
                await self._run()

    async def _run(self) -> None:
        log = self._backend.log
        try:
            at, end, reads = await run_in_threadpool(
                lambda: (log.now(), Mark.at(log, log.size()), _reads_in(log))
            )
            self.last = JobResult(at, end, await self._ask(), reads)
        except (LedgerError, OSError) as error:
            _logger.error("`ledger %s` was not run: %s", self._words[0], error)

    async def _ask(self) -> Any:
        # Not an argument, since it may hold a password.
        env = {"LEDGER_URL": self._backend.store.address}
        words = (*self._words, "--format", "json")
        with python_process("ledger_app", *words, env=env, stderr=PIPE) as process:
            # Writers come first, as they do before the index.
            with suppress(OSError):
                os.setpriority(os.PRIO_PROCESS, process.pid, os.nice(0) + 5)
            printed, said = await asyncio.to_thread(process.communicate)
        if process.returncode in (0, 1) and printed:
            return await run_in_threadpool(json_read.salvage, printed.decode())
        _logger.error("`ledger %s` failed: %s", self._words[0], said.decode(errors="replace"))
        return None


def _reads_in(log: Log) -> int:
    rows = log.recorder.select_events(streams.READS(), desc=True, limit=1)
    return rows[0].originator_version if rows else 0
