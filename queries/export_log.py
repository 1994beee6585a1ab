"""Exports and samples read the ledger, and then record that they did.

Each is recorded before it is put in place or shown, so that none exists unrecorded.
"""

import os
from contextlib import AbstractContextManager, nullcontext
from typing import Any

from ledger.api import Ledger, Location
from ledger.errors import Refused
from ledger.log.application import Log
from ledger.log.erased import Erased
from ledger.rules.calls.identity import person
from ledger.util.files import StrPath
from queries.sql_files import Moment


def recording(ledger: Location) -> AbstractContextManager[Ledger]:
    """A `Ledger` that the caller opened is used as it is, and stays open."""
    return nullcontext(ledger) if isinstance(ledger, Ledger) else Ledger(ledger)


def checked_name(who: str | None) -> str | None:
    """For a caller to refuse a bad name before its long work, and not after."""
    return None if who is None else person(who)


def refuse_if_erased_since(log: Log, cutoff_seq: int) -> None:
    """An export that is recorded after an erasure must not hold what was erased."""
    if max(Erased(log).requests, default=0) > cutoff_seq:
        raise Refused("content was erased while the export ran; run it again", "erased_since")


def of_period(start: Moment, end: Moment) -> dict[str, Any]:
    return {"period_from": start, "period_to": end}


def path_text(path: StrPath | None) -> str | None:
    """A file's name may hold bytes that are no text."""
    return os.fsencode(path).decode(errors="backslashreplace") if path else None
