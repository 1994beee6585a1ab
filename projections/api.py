"""Reading and rebuilding the read models."""

import os
from collections.abc import Callable
from contextlib import nullcontext
from datetime import datetime
from functools import partial
from typing import TYPE_CHECKING, NamedTuple

from ledger.api import Location, folder_of
from ledger.errors import StoreDamaged, StoreUnavailable, VerificationFailed
from ledger.events import streams
from ledger.log.location import locate
from ledger.log.store import Store
from ledger.rules.calls.approvals import Approval
from ledger.util.process_pool import meanwhile
from ledger.util.progress import Progress, unwatched
from ledger.util.times import as_utc, format_time
from projections import approval_state, presentation_state, projection, queue_state
from projections.approval_state import APPROVALS, ENFORCED

if TYPE_CHECKING:
    from ledger.rules.messages.queue import QueueEntry

MODELS = (APPROVALS, queue_state.QUEUE, presentation_state.PRESENTATION)
# Below this, starting a second process takes longer than it saves.
SHARED_FROM_EVENTS = 100_000


def approvals(ledger: Location = None, *, now: datetime | str | None = None) -> list[Approval]:
    """Every approval in the log, oldest first, with expiry judged at `now`."""
    return _approvals(ledger, now, approval_state.EVERY)


def open_approvals(ledger: Location = None) -> list[Approval]:
    """This ledger's own that are pending, or granted and unused. Ended ones cost it nothing."""
    return _approvals(ledger, None, approval_state.OPEN)


class Listed(NamedTuple):
    """Enough of a request to count, filter and order it, and quick to read by the thousand."""

    approval_id: str
    seq: int
    status: str
    answered_by: str
    """Their names, one to a line."""


def open_requests(ledger: Location) -> list[Listed]:
    """As `open_approvals`."""
    return _listed(ledger, "open_until > '{now}' ORDER BY +opened_seq")


def answered_requests(
    ledger: Location, start: datetime | None = None, end: datetime | None = None
) -> list[Listed]:
    """This ledger's own that were answered or expired in [start, end), the latest first."""
    which = f"{ENFORCED} AND answered_at <= '{{now}}'"
    which += f" AND answered_at >= '{format_time(start)}'" if start else ""
    which += f" AND answered_at < '{format_time(end)}'" if end else ""
    return _listed(ledger, f"{which} ORDER BY answered_at DESC")


def _listed(ledger: Location, which: str) -> list[Listed]:
    status = "iif(open_until <= '{now}', 'expired', status)"
    columns = f"substr(stream, {len(streams.CALL('')) + 1}), opened_seq, {status}, answered_by"
    folder = folder_of(ledger)
    with folder.open(read_only=True) as log:
        query = f"SELECT {columns} FROM approvals WHERE {which}".format(now=format_time(log.now()))
        return [Listed(*row) for row in projection.select(APPROVALS, log, folder.cache, query)]


def _approvals(ledger: Location, now: datetime | str | None, which: str) -> list[Approval]:
    folder = folder_of(ledger)
    with folder.open(read_only=True) as log:
        moment = log.now() if now is None else as_utc(now)
        found = approval_state.select(log, folder.cache, which, moment)
    return [Approval(**fields) for fields in found.values()]


def queue(
    ledger: Location = None,
    *,
    agent_id: str | None = None,
    finished: bool = False,
    now: datetime | str | None = None,
) -> "list[QueueEntry]":
    """Each agent's entries in the order of claiming, with leases judged at `now`."""
    folder = folder_of(ledger)
    with folder.open(read_only=True) as log:
        which = "" if finished else "WHERE NOT finished"
        query = f"SELECT agent_id, state FROM queue {which} ORDER BY agent_id, lane, seq"
        rows = projection.select(queue_state.QUEUE, log, folder.cache, query)
        moment = log.now() if now is None else as_utc(now)
    try:
        states = (state for agent, state in rows if agent_id in (None, agent))
        return [queue_state.restore(state).at(moment) for state in states]
    except (KeyError, TypeError, ValueError):
        raise StoreDamaged("the queue in the cache is damaged; run `ledger rebuild`") from None


def presentation(ledger: Location = None) -> list[presentation_state.Fact]:
    """The latest facts of every view, approved or not."""
    folder = folder_of(ledger)
    with folder.open(read_only=True) as log:
        query = "SELECT record FROM presentation ORDER BY key"
        rows = projection.select(presentation_state.PRESENTATION, log, folder.cache, query)
    try:
        return [fact for (record,) in rows for fact in presentation_state.facts_in(record)]
    except (KeyError, TypeError, ValueError):
        raise StoreDamaged("the facts in the cache are damaged; run `ledger rebuild`") from None


def rebuild(ledger: Location = None, *, progress: Progress = unwatched) -> int:
    """Discard `cache/` and replay the log. Returns the number of events."""
    from projections.mirror import Mirror

    folder = folder_of(ledger)
    with folder.open(read_only=True) as log:
        _ = log.creation
        try:
            if folder.cache.is_symlink() or folder.cache.is_file():
                folder.cache.unlink()
            folder.discard(folder.cache)
            folder.cache.mkdir(exist_ok=True)
        except OSError as error:
            raise StoreUnavailable(f"cannot rebuild {folder.cache}: {error.strerror}") from None
        size = log.size()
        is_long = size >= SHARED_FROM_EVENTS
        with meanwhile(_replay, folder.address) if is_long else nullcontext():
            for file in Mirror(log, folder.cache).open(size, progress, must_keep=True):
                file.close()
        _replay(folder, progress)
        return size


def _replay(location: Store | str, progress: Progress = unwatched) -> None:
    folder = locate(location)
    with folder.open(read_only=True) as log:
        for model in MODELS:
            projection.select(model, log, folder.cache, "SELECT 1", progress, must_keep=True)


def replayed(folder: Store, progress: Progress) -> dict[str, VerificationFailed | None]:
    """The mirror and each projection in the cache, with how it differs from a replay."""
    from projections.mirror import Mirror

    found: dict[str, VerificationFailed | None] = {}
    with folder.open(read_only=True) as log:
        comparisons: dict[str, Callable[[], object]] = {
            model.name: partial(projection.verify, model, log, folder.cache)
            for model in MODELS
            if os.access(model.path(folder.cache), os.R_OK)
        }
        comparisons["mirror"] = partial(Mirror(log, folder.cache).verify, progress)
        for name, compare in comparisons.items():
            try:
                compare()
                found[name] = None
            except VerificationFailed as failure:
                found[name] = failure
    return found
