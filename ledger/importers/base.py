"""What an importer is: a pure function from a file's values to events."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from hashlib import sha256
from typing import Any, NamedTuple

from ledger.events import Event
from ledger.events.fields import LABEL_CHARS_MAX
from ledger.files import Document, Unreadable


class Ignored(NamedTuple):
    """A record that was understood, and holds no prompt, call or result."""

    kind: str


Finding = Event | Ignored | Unreadable


@dataclass(frozen=True)
class Importer:
    name: str
    # Whether one value from a file could only be this format's.
    recognises: Callable[[Any], bool]
    # Takes the file's values and its digest. Every value yields at least one finding.
    read: Callable[[Iterable[Document], str], Iterator[Finding]]


def label(value: object) -> str | None:
    """Whatever a log used as an id or a name, in a form that an event accepts."""
    if value is None or value == "" or isinstance(value, dict | list):
        return None
    text = str(value).replace("\0", "\\0")
    if len(text) <= LABEL_CHARS_MAX // 2:
        return text
    # Half the limit leaves room for a prefix; the digest keeps two long ids apart.
    return f"{text[:200]}~{sha256(text.encode()).hexdigest()[:32]}"
