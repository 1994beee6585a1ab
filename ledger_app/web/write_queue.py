"""The server's group commit: the commands that wait while one commit syncs share the next.

`ledger.log.group_commit` starts no thread, so that it survives an interrupt or a fork, and a
waiting caller commits for the rest. Here the callers are coroutines. A thread for each, only to
wait in that queue, takes more CPU time than one thread that runs them all.
"""

import threading
from asyncio import Future, get_running_loop
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from itertools import chain, islice
from queue import SimpleQueue
from typing import Any, NamedTuple

from ledger.errors import Conflict, Refused, StoreUnavailable
from ledger.gate.tokens import Bearers, Token
from ledger.log.application import Log
from ledger.log.rows import Entry
from ledger.rules.tokens import Issued
from ledger_app.web.errors import NO_LONGER_GOOD, Unauthenticated

GROUP_MAX = 64
BACKLOG_MAX = 2000

_Answer = tuple[Any, Exception | None]


class Unchecked(NamedTuple):
    """Small events that have steps to go before they are entries.

    Each step is taken for a whole group, while its code is in the processor's cache. That takes
    half as long as checking each event between the reads of a socket.
    """

    step: "Callable[[], Unchecked | list[Entry]]"


# A command, or observed events, which only have to be appended.
_Work = Callable[[], Any] | list[Entry] | Unchecked


class _Job(NamedTuple):
    token: Token
    work: _Work
    future: Future[Any]


class Committer:
    """One thread runs every command. None is answered before its group is on disk."""

    def __init__(self, log: Log, bearers: Bearers) -> None:
        self._log, self._bearers = log, bearers
        self._waiting: SimpleQueue[_Job | None] = SimpleQueue()
        # The end of the log and its tokens, after the last group that only appended.
        self._left: tuple[tuple[int, bytes], Issued] | None = None
        self._thread = threading.Thread(target=self._run, name="committer", daemon=True)
        self._thread.start()

    def submit(self, token: Token, work: _Work) -> Future[Any]:
        if self._waiting.qsize() >= BACKLOG_MAX:
            raise StoreUnavailable("too many writes are waiting; try again")
        self._waiting.put(job := _Job(token, work, get_running_loop().create_future()))
        return job.future

    def close(self) -> None:
        self._waiting.put(None)
        self._thread.join()

    def _run(self) -> None:
        while first := self._waiting.get():
            if group := _checked([first]):
                _send(self._commit(group))

    def _commit(self, group: list[_Job]) -> dict[Future[Any], _Answer]:
        is_begun = False
        try:
            with self._log.transaction():
                is_begun = True
                # Only now, so that what came while the lock was being taken shares this commit.
                self._fill(group)
                # Under the lock, so that nothing is recorded after a token's revocation.
                issued = self._issued()
                good = set(self._bearers.good({job.token.token_id for job in group}, issued))
                wanted = [job for job in group if job.token in good and not job.future.cancelled()]
                answers = self._answers(wanted)
                if all(isinstance(job.work, list) for job in group):
                    self._left = self._log.recorder.last(), issued
        except Exception as error:
            if not is_begun:
                # Or each in turn would wait out a lock that is held.
                self._fill(group)
            return {job.future: (None, error) for job in group}
        return {
            job.future: answers.get(job.future) or (None, Unauthenticated(NO_LONGER_GOOD))
            for job in group
        }

    def _fill(self, group: list[_Job]) -> None:
        weight = sum(map(_weight, group))
        while True:
            more = []
            while weight < GROUP_MAX and not self._waiting.empty():
                if (job := self._waiting.get()) is None:
                    self._waiting.put(None)
                    break
                more.append(job)
                weight += _weight(job)
            if not more:
                return
            # Others come meanwhile.
            group += _checked(more)

    def _issued(self) -> Issued:
        """No token has changed while the log ends where our own observed events left it."""
        if self._left and self._left[0] == self._log.recorder.last():
            return self._left[1]
        return self._bearers.issued.state()

    def _answers(self, jobs: list[_Job]) -> dict[Future[Any], _Answer]:
        append = self._log.recorder.append
        lots = {job.future: job.work for job in jobs if isinstance(job.work, list)}
        answers: dict[Future[Any], _Answer] = {}
        # Together they take the round trips of one. A conflict is raised before any is written.
        with suppress(Conflict):
            results = iter(append([*chain.from_iterable(lots.values())]) if lots else ())
            answers = {key: (list(islice(results, len(lot))), None) for key, lot in lots.items()}
        for _, work, future in (job for job in jobs if job.future not in answers):
            assert not isinstance(work, Unchecked)
            answers[future] = self._answer(
                partial(append, work) if isinstance(work, list) else work
            )
        return answers

    def _answer(self, command: Callable[[], Any]) -> _Answer:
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


def _checked(jobs: list[_Job]) -> list[_Job]:
    """Those at fault are told at once, and left out."""
    while any(isinstance(job.work, Unchecked) for job in jobs):
        given, jobs = jobs, []
        for token, work, future in given:
            try:
                stepped = work.step() if isinstance(work, Unchecked) else work
                jobs.append(_Job(token, stepped, future))
            except Exception as error:
                _send({future: (None, error)})
    return jobs


def _send(answers: dict[Future[Any], _Answer]) -> None:
    # One wake-up for them all. At the very end there may be no loop to wake.
    with suppress(RuntimeError):
        next(iter(answers)).get_loop().call_soon_threadsafe(_tell, answers)


def _tell(answers: dict[Future[Any], _Answer]) -> None:
    for future, (result, failure) in answers.items():
        if not future.cancelled():
            future.set_exception(failure) if failure else future.set_result(result)


def _weight(job: _Job) -> int:
    """Large requests go in groups of their own, so that the lock is held briefly."""
    return 1 + len(job.work) // 100 if isinstance(job.work, list) else 1
