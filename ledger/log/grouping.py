"""Group commit: the threads that wait while one append syncs share the next sync."""

import time
from collections.abc import Callable
from threading import Lock

from ledger.log.recorder import Appended, LedgerRecorder
from ledger.log.rows import Entry


class _Job:
    def __init__(self, prepare: Callable[[], Entry]) -> None:
        self.prepare = prepare
        self.outcome: Appended | Exception | None = None
        # Released once: when it has an outcome, or has come to the front.
        self.asleep = Lock()
        self.asleep.acquire()


class GroupCommit:
    """The thread at the front commits for all. None returns before its entry is synced.

    It prepares their entries too. Threads that take turns at that, under one GIL, spend
    two fifths of their time on the turns.
    """

    def __init__(self, recorder: LedgerRecorder) -> None:
        self._recorder = recorder
        self._lock = Lock()
        # A job stays here until it has an outcome, so an interrupted leader strands none.
        self._waiting: list[_Job] = []
        self._expected = 1

    def append(self, prepare: Callable[[], Entry]) -> Appended:
        # An open transaction could still be rolled back, so it must take in no one else's entry.
        if not self._recorder.is_writing():
            outcome = self._outcome(_Job(prepare))
            if isinstance(outcome, Exception):
                raise outcome
            if outcome is not None and not outcome.differs:
                return outcome
        # Alone, a changed retry is refused by name.
        return self._recorder.append([prepare()])[0]

    def _outcome(self, job: _Job) -> Appended | Exception | None:
        try:
            with self._lock:
                self._waiting.append(job)
                is_first = len(self._waiting) == 1
            if not is_first:
                job.asleep.acquire()
            if job.outcome is None:
                self._commit(self._gather())
        finally:
            self._leave(job)
        return job.outcome

    def _gather(self) -> dict[_Job, Entry]:
        # Those of the last group are awake, and need only the GIL to join this one.
        seen = 0
        while seen < len(self._waiting) < self._expected:
            seen = len(self._waiting)
            time.sleep(0)
        entries = {}
        for job in self._waiting.copy():
            try:
                entries[job] = job.prepare()
            except Exception as error:
                job.outcome = error
        return entries

    def _commit(self, entries: dict[_Job, Entry]) -> None:
        try:
            results = self._recorder.append([*entries.values()], keep_first=True) if entries else []
        except Exception as error:
            # Later arrivals too, or each group would wait out a held lock in its turn.
            for job in self._waiting.copy():
                job.outcome = job.outcome or error
        else:
            for job, result in zip(entries, results, strict=True):
                job.outcome = result

    def _leave(self, job: _Job) -> None:
        with self._lock:
            if job not in self._waiting:
                return
            was_first = job is self._waiting[0]
            self._waiting.remove(job)
            if was_first:
                self._expected = len(self._waiting) + 1
                answered = [one for one in self._waiting if one.outcome is not None]
                self._waiting = [one for one in self._waiting if one.outcome is None]
                for one in (*answered, *self._waiting[:1]):
                    one.asleep.release()
