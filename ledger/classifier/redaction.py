"""Masking the secrets in an event's content, as it is to be stored under `redact: secrets`.

A mask is one word that holds the secret's kind and fingerprint. The content's `masked` lists them.
Only that list counts as evidence, since anyone can write a word that looks like a mask.

People approve and audit a call by its stored arguments, and an agent chooses what looks like a
secret. So in arguments a mask never covers what would run, or be acted on.
"""

import json
import re
from collections.abc import Callable, Iterable, Iterator, Mapping
from itertools import islice
from os.path import commonprefix
from typing import Any, NamedTuple

from ledger.classifier.calls import activities_of
from ledger.classifier.secrets import ISSUED_KINDS, Secret, find_secrets, key_lines
from ledger.util import json_write

MASKED = "masked"

_MASK = re.compile(r"(MASKED_([A-Z_]+))_([0-9a-f]{16})")
_ARGUMENTS = (("args",), ("attempted", "args"), ("details", "host", "args_as_run"))
# What the gate works out from arguments. It may repeat a secret with no label, or cut short.
_WORKED_OUT = (
    *("resources", "protected_resources", "activity_targets", "standing_scope"),
    *("reason", "steered_value"),
)
_FOLDERS = ("workdir", "real_workdir")
# Later events are tagged with the same subjects, and an erasure must find them all.
_KEPT = ("subjects", MASKED)
_RECOGNISABLE_CHARS = 12
# Each costs a parse of the command, or a search of the content.
_TRIED_ALONE_MAX = 32
_REPEATED_MAX = 256

_OPERATOR = r"[;|&`(){}<>]|\$(?=[({]|IFS)"
_COMMAND_OR_PARAMETER = re.compile(r"[a-z_-]+(?:=.*)?|[./~].*|\$?IFS.*")
# What stands before a secret that is one step of a path, in a file's name or in a URL.
_IN_A_PATH = re.compile(r"""(?:/[\w.-]*[=:]|(?i:path|file|dir|ur[il])":"[^"?]*)\Z""")
_PATH_CHARS_MAX = 300
# A way up, a whole path, or the host of an address.
_PLACE = re.compile(r"/?\.\./|^[~.]?/[\w.-]+/|@(?:[a-z0-9-]+\.)+[a-z]{2,}(?:[:/]|$)")
_NUMBER = re.compile(r"-?[\d.]+e[+-]?\d+\}*")


class _Span(NamedTuple):
    start: int
    end: int
    mask: str


def mask_of(secret: Secret) -> str:
    return f"MASKED_{secret.kind.upper()}_{secret.fingerprint}"


def kind_and_fingerprint(mask: str) -> tuple[str, str]:
    kind, _, fingerprint = mask.removeprefix("MASKED_").rpartition("_")
    return kind.lower(), fingerprint


def masks_in(value: Any) -> set[str]:
    """Whatever has the form of one."""
    return {found[0] for found in _MASK.finditer(_text(value))}


def among(masks: Iterable[str] | None, value: Any) -> tuple[str, ...] | None:
    """Those of an event's masks that are in a part of its content."""
    present = masks_in(value) if masks else ()
    return tuple(dict.fromkeys(mask for mask in masks or () if mask in present)) or None


def without_fingerprints(text: str) -> str:
    """For text that leaves the ledger: a fingerprint confirms a guess at a weak password."""
    return _MASK.sub(r"\1", text)


def with_fingerprints(text: str, others: Mapping[str, str]) -> str:
    return _MASK.sub(lambda mask: f"{mask[1]}_{others.get(mask[3], mask[3])}", text)


def in_clear(text: str, is_masked: bool) -> list[Secret]:
    """The secrets that stored content still holds."""
    found = find_secrets(text)
    return [one for one in found if not (is_masked and _MASK.search(text, one.start, one.end))]


def redacted(content: bytes) -> bytes:
    """The same object if there is nothing to mask."""
    if not (found := find_secrets(text := content.decode())):
        return content
    fields = json.loads(text)
    if (changed := redacted_fields(fields)) == fields:
        return content
    after = _text(changed)
    present, left = masks_in(changed), set(map(mask_of, in_clear(after, True)))
    listed = [mask for mask in map(mask_of, found) if mask in present or mask not in left]
    masks = list(dict.fromkeys([*changed.pop(MASKED, ()), *listed]))
    return json_write.encode({MASKED: masks} | changed)


def redacted_fields(fields: Mapping[str, Any]) -> dict[str, Any]:
    """Some fields of one event's content, with masks in place of their secrets."""
    rest = {name: value for name, value in fields.items() if name not in _KEPT}
    arguments, hidden = {}, dict[str, str]()
    for path in _ARGUMENTS:
        if (args := _at(rest, path)) is not None:
            arguments[path], values = _redacted_args(args)
            shown, rest = _text(arguments[path]), _with(rest, path, None)
            hidden |= {value: mask for value, mask in values.items() if value not in shown}
    repeated = dict(hidden)
    for name, value in rest.items():
        text = _text({name: value})
        is_shown = name in (*_WORKED_OUT, *_FOLDERS) and name != "reason"
        spans = [span for one in find_secrets(text) for span in _spans(text, one, is_shown)]
        repeated |= _values(text, spans)
        rest[name] = _read(_replaced(text, spans))[name] if spans else value
    long = [one for one in repeated.items() if len(one[0]) >= _RECOGNISABLE_CHARS]
    for name, value in rest.items():
        if hidden and name in _WORKED_OUT:
            rest[name] = _each_text(value, lambda text: _without_traces(text, hidden))
        elif long and name not in (*_WORKED_OUT, *_FOLDERS):
            rest[name] = _each_text(value, lambda text: _swapped(text, long))
    for path, args in arguments.items():
        rest = _with(rest, path, args)
    return {name: rest.get(name, value) for name, value in fields.items()}


def redacted_args(args: Any) -> Any:
    return _redacted_args(args)[0]


def is_stored_form(stored: Any, given: Any, name: str = "args") -> bool:
    """Whether the field would be stored so, with masking or without. It authorises nothing."""
    if json_write.same(stored, given):
        return True
    return bool(masks_in(stored)) and json_write.same(stored, redacted_fields({name: given})[name])


def _redacted_args(args: Any) -> tuple[Any, dict[str, str]]:
    """Also the mask of each value that was taken out."""
    text = _text(args)
    found = {one: list(_spans(text, one, True)) for one in find_secrets(text)}
    # An issuer's token is one word, and names nothing else.
    doubtful = [one for one in found if one.kind not in ISSUED_KINDS or one.kind == "ledger_key"]
    spans = [span for own in found.values() for span in own]
    if doubtful and _is_command(args):
        real = _doings(args)

        def hides_nothing(spans: list[_Span]) -> bool:
            swaps = _values(text, spans).items()
            return _doings(_read(_replaced(text, spans))) == [
                (name, _swapped(target, swaps) if is_address else target, programs, is_address)
                for name, target, programs, is_address in real
            ]

        certain = [span for one in found.keys() - doubtful for span in found[one]]
        real = _doings(_read(_replaced(text, certain))) if certain else real
        if not hides_nothing(spans):
            spans = certain
            for one in doubtful[:_TRIED_ALONE_MAX]:
                spans += found[one] if hides_nothing(spans + found[one]) else []
    if not spans:
        return args, {}
    masked, values = _read(_replaced(text, spans)), _values(text, spans)
    # It does not run, so a repeat with no label can go too.
    if _is_command(args) and isinstance(masked.get("description"), str):
        masked["description"] = _without_traces(masked["description"], values)
    return masked, values


def _is_command(args: Any) -> bool:
    return isinstance(args, dict) and ("command" in args or "cmd" in args)


def _doings(args: Any) -> list[tuple[str, str, list[str], bool]]:
    """Each activity, its target and its programs; and whether that target may hold a password."""
    return [
        (
            one.name,
            one.target or "",
            [run.command.partition(" ")[0] for run in one.runs],
            "://" in (one.target or ""),
        )
        for one in activities_of("Bash", args, "/")
    ]


def _spans(text: str, secret: Secret, is_argument: bool) -> Iterator[_Span]:
    """The parts of a secret to mask, in JSON text. None splits an escape."""
    start, end, mask = secret.start, secret.end, mask_of(secret)
    value = text[start:end]
    if secret.kind == "private_key":
        yield from (_Span(*block, mask) for block in key_lines(text, secret))
    elif secret.kind.endswith("_webhook"):
        # Its host says where a call sends.
        yield _Span(text.rindex("/", start, end) + 1, end, mask)
    elif _NUMBER.fullmatch(value) and text[start - 1] == ":":
        return
    elif secret.kind == "ledger_key":
        yield _Span(end - 44, end, mask)
    elif not is_argument or (text[start - 3 : start] == '":"' and text[end] == '"'):
        yield _Span(start, end, mask)
    else:
        # In a URL, either of the last two ends the host.
        operator = _OPERATOR + ("|[#?]" if secret.kind == "url_password" else "")
        for n, part in enumerate(re.split(f"({operator})", _before_a_place(text, secret))):
            if part and n % 2 == 0 and not (n and _COMMAND_OR_PARAMETER.fullmatch(part)):
                yield _Span(start, start + len(part), mask)
            start += len(part)


def _before_a_place(text: str, secret: Secret) -> str:
    """The secret, less any end of it that says where a call acts or sends."""
    value = text[secret.start : secret.end]
    if _IN_A_PATH.search(text, max(0, secret.start - _PATH_CHARS_MAX), secret.start):
        value = re.split("[/?]", value)[0]
    return _PLACE.split(value)[0]


def _replaced(text: str, spans: Iterable[_Span]) -> str:
    parts, done = [], 0
    for start, end, mask in sorted(spans):
        parts += [text[done:start], mask]
        done = end
    return "".join([*parts, text[done:]])


def _values(text: str, spans: Iterable[_Span]) -> dict[str, str]:
    values = {text[start:end]: mask for start, end, mask in spans if end - start >= 4}
    return dict(islice(values.items(), _REPEATED_MAX))


def _swapped(text: str, swaps: Iterable[tuple[str, str]]) -> str:
    for value, mask in swaps:
        text = text.replace(value, mask)
    return text


def _without_traces(text: str, hidden: Mapping[str, str]) -> str:
    """Without each value, or a long beginning of it, in any letter case."""
    # A password that is also the name of a file must not hide that file.
    if text.startswith("/"):
        return text
    for value, mask in hidden.items():
        start = re.escape(value[:_RECOGNISABLE_CHARS])
        pattern = re.compile(f"{_MASK.pattern}|(?P<trace>(?ai:{start}))")
        done = 0
        while found := pattern.search(text, done):
            at, done = found.span()
            if found["trace"]:
                same = commonprefix([text[at : at + len(value)].lower(), value.lower()])  # noqa: RUF071
                text, done = text[:at] + mask + text[at + len(same) :], at + len(mask)
    return text


def _each_text(value: Any, change: Callable[[str], str]) -> Any:
    if isinstance(value, dict):
        return {name: _each_text(one, change) for name, one in value.items()}
    if isinstance(value, list | tuple):
        return [_each_text(one, change) for one in value]
    return change(value) if isinstance(value, str) else value


def _at(value: Any, path: tuple[str, ...]) -> Any:
    for name in path:
        value = value.get(name) if isinstance(value, dict) else None
    return value


def _with(value: dict[str, Any], path: tuple[str, ...], new: Any) -> dict[str, Any]:
    return value | {path[0]: _with(value[path[0]], path[1:], new) if path[1:] else new}


def _text(value: Any) -> str:
    return json_write.encode(value).decode()


def _read(text: str) -> Any:
    return json.loads(text, object_pairs_hook=_every_member)


def _every_member(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    """A name that imitates a mask must not push out the member whose name became that mask."""
    members: dict[str, Any] = {}
    for name, value in pairs:
        members[f"{name} ({len(members)})" if name in members else name] = value
    return members
