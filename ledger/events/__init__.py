"""Every event type: its fields, and the stable name that the log stores. No rule and no I/O.

A module holds the events of one subject, and `registry.py` lists them. They are pydantic's models,
and slow to import, so they load when one is first named. Code that opens a log to read it says
`events.Name` where it needs one, and so often needs none.
"""

from functools import cache
from importlib import import_module
from typing import TYPE_CHECKING

# The types that an import makes are found without defining all the others.
_FIRST = ("base", "lifecycle", "calls", "messages", "sessions", "imports")

if TYPE_CHECKING:
    from ledger.events.base import Event as Event
    from ledger.events.registry import *  # noqa: F403
else:

    def __getattr__(name: str) -> object:
        if not name[0].isupper():
            raise AttributeError(f"module 'ledger.events' has no attribute {name!r}")
        for module in (*_FIRST, "registry"):
            if hasattr(holder := import_module(f"ledger.events.{module}"), name):
                break
        found = globals()[name] = getattr(holder, name)
        return found


@cache
def type_named(name: str) -> "type[Event]":
    """From `EVENT_TYPES`, loading no more of them than it must."""
    for module in _FIRST:
        for kind in vars(import_module(f"ledger.events.{module}")).values():
            if isinstance(kind, type) and vars(kind).get("type") == name:
                return kind
    from ledger.events.registry import EVENT_TYPES

    return EVENT_TYPES[name]
