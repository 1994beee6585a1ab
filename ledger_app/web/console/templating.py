"""The templates, and the words and links that they share."""

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime
from typing import Annotated, Any, Generic, TypeVar
from urllib.parse import urlencode

from fastapi import Query
from jinja2 import Environment, PackageLoader, StrictUndefined
from markupsafe import Markup

from ledger.release import VERSION
from ledger.util import times
from ledger.util.escape import as_text, counted, visible
from ledger_app.web.console import escape
from ledger_app.web.console.arguments import arguments_of
from ledger_app.web.console.reading import results

# Raise the number when `dossier.html`, or anything that it draws with, changes.
RENDERER = f"console-9/{VERSION}"
PAGE_ROWS = 50

PageNumber = Annotated[int, Query(alias="page", ge=1, le=10**9)]

_T = TypeVar("_T")
_UNITS = (("day", 86400), ("hour", 3600), ("minute", 60), ("second", 1))


@dataclass(frozen=True)
class Paged(Generic[_T]):
    rows: Sequence[_T]
    number: int
    total: int
    size: int = PAGE_ROWS

    @property
    def last(self) -> int:
        return max(1, -(-self.total // self.size))


def paged(every: Sequence[_T], number: int) -> Paged[_T]:
    return Paged(every[(number - 1) * PAGE_ROWS :][:PAGE_ROWS], number, len(every))


def draw(template: str, /, **shown: Any) -> Markup:
    return Markup(_TEMPLATES.get_template(f"{template}.html").render(shown))


def link(path: str, /, **query: object) -> str:
    """Recorded text goes only in the query, where it can name no other place."""
    given = urlencode({name: value for name, value in query.items() if value})
    return f"{path}?{given}" if given else path


def _when(moment: datetime | str | None) -> Markup:
    if moment is None:
        return Markup("unknown")
    exact = times.format_time(times.as_utc(moment))
    return Markup('<time datetime="{}">{} {}</time>').format(exact, exact[:10], exact[11:19])


def _from_now(moment: datetime) -> str:
    seconds = (moment - times.now()).total_seconds()
    for unit, length in _UNITS:
        if count := int(abs(seconds) // length):
            span = counted(count, unit)
            return f"in {span}" if seconds > 0 else f"{span} ago"
    return "just now"


def _plain(value: object) -> object:
    """Every value passes here, so a template that forgets `marked` still hides nothing."""
    return value if isinstance(value, Markup) else visible(as_text(value))


_TEMPLATES = Environment(
    loader=PackageLoader(__package__),
    autoescape=True,
    undefined=StrictUndefined,
    finalize=_plain,
    trim_blocks=True,
    lstrip_blocks=True,
    auto_reload=False,
)
_TEMPLATES.globals |= {"link": link, "sides": escape.sides}
_TEMPLATES.globals |= {"readable": results.readable, "shortened": results.shortened}
_TEMPLATES.filters |= {
    "headline": results.headline,
    "with_masks": results.with_masks,
    "marked": escape.marked,
    "whole": escape.whole,
    "diffed": escape.diffed,
    "arguments_of": arguments_of,
    "kind": escape.kind,
    "one_line": escape.one_line,
    "run_on": escape.run_on,
    "as_typed": Markup.escape,
    "when": _when,
    "from_now": _from_now,
    "counted": counted,
    "number": "{:,}".format,
    "words": lambda name: str(name).replace("_", " "),
    "sentence": lambda text: f"{text[:1].upper()}{text[1:].rstrip('.')}.",
}
