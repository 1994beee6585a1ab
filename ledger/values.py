"""JSON values, kept exact.

orjson alone would turn NaN into null and a long integer into a float, so two different calls
could be recorded as one. Everything that reads or writes a producer's JSON comes through here.
"""

import json
import math
import re
from collections.abc import Callable, Mapping
from enum import Enum
from typing import Any
from uuid import UUID

import orjson

from ledger.errors import BadInput

LABEL_CHARS_MAX = 512
NESTING_MAX = 128
INTEGER_DIGITS_MAX = 4000
NOT_JSON = "not valid JSON"

_INTEGER_BOUND = 10**INTEGER_DIGITS_MAX
_TOO_DEEP = f"nested deeper than the limit of {NESTING_MAX} levels"
_SURROGATE_ESCAPE = re.compile(r"\\u[dD][89a-fA-F]")
_PLAIN_TYPES_ONLY = (
    orjson.OPT_PASSTHROUGH_DATACLASS
    | orjson.OPT_PASSTHROUGH_DATETIME
    | orjson.OPT_PASSTHROUGH_SUBCLASS
)


def parse(text: str) -> Any:
    """Read JSON from a producer that can fix it: what is ambiguous is refused."""
    return _decode(_STRICT, text)


def salvage(text: str) -> Any:
    """Read JSON from a log that nobody can fix. The result can always be encoded.

    NaN, Infinity, numbers out of range and lone surrogates become the text that spelled them.
    Of two equal keys the last wins, as it did for the program that wrote the log.
    """
    value = _decode(_FORGIVING, text)
    return _spell_surrogates(value) if _SURROGATE_ESCAPE.search(text) else value


def encode(value: Any) -> bytes:
    """The stored form of a value. What would not read back the same is refused by its path."""
    try:
        body = orjson.dumps(value, option=_PLAIN_TYPES_ONLY)
        # Only a null can hide a NaN, and only this many brackets can be too deep.
        if b"null" not in body and body.count(b"[") + body.count(b"{") <= NESTING_MAX:
            return body
    except TypeError:
        pass
    return orjson.dumps(_checked(value, "", 0, _verbatim_if_wide))


def decode(body: bytes) -> Any:
    """Read back what `encode` wrote."""
    return json.loads(body)


def exact(value: Any, path: str = "") -> Any:
    """A private copy in plain JSON types, which later changes to `value` cannot reach."""
    return _checked(value, path, 0, int)


def canonical(value: Any) -> bytes:
    """RFC 8785's form of plain JSON, but for integers from 2**53, which keep every digit."""
    # Each result of orjson's keeps a buffer of kilobytes, and a long list holds them all at once.
    if type(value) is str:
        return json.encoder.encode_basestring(value).encode()
    if value is None or type(value) is bool:
        return b"null" if value is None else b"true" if value else b"false"
    if isinstance(value, dict):
        keys = sorted(value, key=lambda key: key.encode("utf-16-be"))
        return b"{%b}" % b",".join(canonical(k) + b":" + canonical(value[k]) for k in keys)
    if isinstance(value, list | tuple):
        return b"[%b]" % b",".join(map(canonical, value))
    if isinstance(value, float):
        import rfc8785

        return rfc8785.dumps(value)
    return b"%d" % value if type(value) is int else orjson.dumps(value)


def same(one: Any, other: Any) -> bool:
    """Equal as RFC 8785 has it: key order is free, 1 is 1.0, and true is not 1."""
    if type(one) is type(other) and not isinstance(one, dict | list | tuple):
        return bool(one == other)
    return canonical(one) == canonical(other)


def _checked(value: Any, path: str, depth: int, integer: Callable[[int], Any]) -> Any:
    if value is None or isinstance(value, bool):
        return value
    if isinstance(value, str):
        try:
            return value.encode().decode()
        except UnicodeEncodeError:
            raise _refusal(path, "holds a lone surrogate, which is not Unicode text") from None
    if isinstance(value, int):
        if abs(value) >= _INTEGER_BOUND:
            raise _refusal(path, f"has more than the limit of {INTEGER_DIGITS_MAX} digits")
        return integer(int(value))
    if isinstance(value, float):
        if not math.isfinite(value):
            raise _refusal(path, f"{value} is not a JSON number; write it as text")
        return float(value)
    # orjson always takes these two, so they must not be refused only when a null is near.
    if isinstance(value, Enum):
        return _checked(value.value, path, depth, integer)
    if isinstance(value, UUID):
        return str(value)
    if depth > NESTING_MAX:
        raise _refusal(path[:40], _TOO_DEEP)
    if isinstance(value, list | tuple):
        return [_checked(v, f"{path}[{i}]", depth + 1, integer) for i, v in enumerate(value)]
    if not isinstance(value, Mapping):
        raise _refusal(path, f"a {type(value).__name__} is not a JSON value")
    copy = {}
    for key, member in value.items():
        if not isinstance(key, str):
            raise _refusal(path, f"the key {key!r:.40} is not text")
        name = _checked(key, path, depth, integer)
        copy[name] = _checked(member, f"{path}.{name}" if path else name, depth + 1, integer)
    return copy


def _refusal(path: str, cause: str) -> BadInput:
    return BadInput(f"{path:.200}: {cause}" if path else cause)


def _verbatim_if_wide(number: int) -> int | orjson.Fragment:
    return number if -(2**63) <= number < 2**64 else orjson.Fragment(str(number))


def _decode(decoder: json.JSONDecoder, text: str) -> Any:
    try:
        value = decoder.decode(text)
    except json.JSONDecodeError as error:
        place = f"column {error.colno}"
        if error.lineno > 1:
            place = f"line {error.lineno}, {place}"
        cause = error.msg.removesuffix(" at") if text.strip() else "it is empty, and ends"
        raise BadInput(f"{NOT_JSON} ({cause} at {place})") from None
    except RecursionError:
        raise BadInput(_TOO_DEEP) from None
    except ValueError:
        raise BadInput(f"a number has more than the limit of {INTEGER_DIGITS_MAX} digits") from None
    if text.count("[") + text.count("{") > NESTING_MAX and _too_deep(value):
        raise BadInput(_TOO_DEEP)
    return value


def _too_deep(value: Any) -> bool:
    level = [value] if isinstance(value, dict | list) else []
    for _ in range(NESTING_MAX):
        if not level:
            return False
        level = [
            member
            for holder in level
            for member in (holder.values() if isinstance(holder, dict) else holder)
            if isinstance(member, dict | list)
        ]
    return bool(level)


def _without_repeats(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    members = dict(pairs)
    if len(members) < len(pairs):
        seen: set[str] = set()
        for key, _ in pairs:
            if key in seen:
                raise BadInput(
                    f"the key {key!r:.60} is given twice, and readers differ on which wins"
                )
            seen.add(key)
    return members


def _float_or_text(text: str) -> float | str:
    number = float(text)
    return number if math.isfinite(number) else text


def _integer_or_text(text: str) -> int | str:
    return int(text) if len(text.lstrip("-")) <= INTEGER_DIGITS_MAX else text


def _spell_surrogates(value: Any) -> Any:
    if isinstance(value, str):
        return value.encode(errors="backslashreplace").decode()
    if isinstance(value, list):
        return [_spell_surrogates(member) for member in value]
    if isinstance(value, dict):
        return {_spell_surrogates(k): _spell_surrogates(v) for k, v in value.items()}
    return value


_STRICT = json.JSONDecoder(object_pairs_hook=_without_repeats)
_FORGIVING = json.JSONDecoder(
    parse_constant=str, parse_float=_float_or_text, parse_int=_integer_or_text, strict=False
)
