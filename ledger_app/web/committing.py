"""Group commit: the commands that wait while one commit syncs share the next."""

import threading
from collections.abc import Callable
from concurrent.futures import Future
from contextlib import suppress
from queue import Empty, SimpleQueue
from typing import Any, NamedTuple, TypeVar

from ledger.errors import Refused, StoreUnavailable
from ledger.log.application import Log

GROUP_MAX = 64
BACKLOG_MAX = 2000

_T = TypeVar("_T")


class _Job(NamedTuple):
    command: Callable[[], Any]
    future: Future[Any]


class Committer:
    """One thread runs every command. None is answered before its group is on disk."""

    def __init__(self, log: Log) -> None:
        self._log = log
        self._waiting: SimpleQueue[_Job | None] = SimpleQueue()
        self._thread = threading.Thread(target=self._run, name="committer", daemon=True)
        self._thread.start()

    def submit(self, command: Callable[[], _T]) -> Future[_T]:
        if self._waiting.qsize() >= BACKLOG_MAX:
            raise StoreUnavailable("too many writes are waiting; try again")
        self._waiting.put(job := _Job(command, Future()))
        return job.future

    def close(self) -> None:
        self._waiting.put(None)
        self._thread.join()

    def _run(self) -> None:
        while True:
            taken = [self._waiting.get()]
            with suppress(Empty):
                while len(taken) < GROUP_MAX:
                    taken.append(self._waiting.get_nowait())
            self._commit([j for j in taken if j and j.future.set_running_or_notify_cancel()])
            if None in taken:
                return

    def _commit(self, group: list[_Job]) -> None:
        if not group:
            return
        try:
            with self._log.transaction():
                answers = [self._answer(job.command) for job in group]
        except Exception as error:
            answers = [(None, error)] * len(group)
        for job, (result, failure) in zip(group, answers, strict=True):
            job.future.set_exception(failure) if failure else job.future.set_result(result)

    def _answer(self, command: Callable[[], Any]) -> tuple[Any, Exception | None]:
        try:
            with self._log.recorder.savepoint():
                try:
                    return command(), None
                except Refused as refusal:
                    # A refusal is recorded, so its writes stay.
                    return None, refusal
        except StoreUnavailable:
            raise
        except Exception as error:
            return None, error
