"""Group commit: the threads that wait while one append syncs share the next sync."""

from collections.abc import Sequence
from dataclasses import dataclass
from threading import Condition, Lock

from ledger.log.recorder import Appended, LedgerRecorder
from ledger.log.rows import Entry


@dataclass(slots=True)
class _Job:
    entry: Entry
    outcome: Appended | Exception | None = None


class GroupCommit:
    """One of the waiting threads commits for all. None returns before its entry is synced."""

    def __init__(self, recorder: LedgerRecorder) -> None:
        self._recorder = recorder
        self._changed = Condition(Lock())
        # A job stays here until it has an outcome, so an interrupted leader strands none.
        self._waiting: list[_Job] = []
        self._leader: _Job | None = None

    def append(self, entry: Entry) -> Appended:
        # An open transaction could still be rolled back, so it must take in no one else's entry.
        if not self._recorder.is_writing():
            outcome = self._outcome(_Job(entry))
            if isinstance(outcome, Exception):
                raise outcome
            if outcome is not None and not outcome.differs:
                return outcome
        # Alone, a changed retry is refused by name.
        return self._recorder.append([entry])[0]

    def _outcome(self, job: _Job) -> Appended | Exception | None:
        try:
            with self._changed:
                self._waiting.append(job)
                while self._leader and job.outcome is None:
                    self._changed.wait()
                if job.outcome is None:
                    self._leader = job
            if self._leader is job:
                self._commit()
        finally:
            if self._leader is job or job.outcome is None:
                self._leave(job)
        return job.outcome

    def _commit(self) -> None:
        group: list[_Job] = []
        outcomes: Sequence[Appended | Exception]
        try:
            with self._recorder.writing():
                # As late as can be, to take in those that came while we waited for the lock.
                group = self._waiting.copy()
                outcomes = self._recorder.append([job.entry for job in group], keep_first=True)
        except Exception as error:
            group = group or self._waiting.copy()
            outcomes = [error] * len(group)
        for number, job in enumerate(group):
            job.outcome = outcomes[number]

    def _leave(self, job: _Job) -> None:
        with self._changed:
            self._waiting = [one for one in self._waiting if one.outcome is None and one is not job]
            if self._leader is job:
                self._leader = None
                self._changed.notify_all()
