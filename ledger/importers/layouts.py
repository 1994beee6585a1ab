"""The ways in which any format's JSON records may be laid out in a file."""

import re
from collections.abc import Iterator
from itertools import islice
from typing import Any

import orjson

from ledger.errors import BadInput
from ledger.util import json_read
from ledger.util.files import Document, InputFile, Unreadable

_SSE_DATA = re.compile(r"data: ?\{")
_SSE_FRAMING = re.compile(r"(?:id|event|retry)?:|data:$")
_LINES_TO_RECOGNISE_SSE = 200
# Every digit becomes 0, and every opening bracket a square one.
_OUTLINE = bytes.maketrans(b"123456789{", b"000000000[")
_TOO_LONG_FOR_ORJSON = b"0" * 19


def json_documents(file: InputFile) -> Iterator[Document | Unreadable]:
    """A list, as exports and `jq -s` write, stands for its members."""
    for read in _event_stream(file) if _is_event_stream(file) else file.documents(salvage):
        if isinstance(read, Document) and isinstance(read.value, list) and read.value:
            yield from (Document(read.line, member) for member in read.value)
        else:
            yield read


def salvage(text: str) -> Any:
    """As `json_read.salvage`, but by orjson wherever the two cannot differ."""
    value = _by_orjson(text.encode())
    return json_read.salvage(text) if value is None else value


def parse(text: str) -> Any:
    """The same for `json_read.parse`."""
    value = _by_orjson(body := text.encode())
    # A repeated key is dropped with its colon, which only an escaped one could make up for.
    if value is None or b"\\u003" in body or orjson.dumps(value).count(b":") != body.count(b":"):
        return json_read.parse(text)
    return value


def _by_orjson(body: bytes) -> Any:
    outline = body.translate(_OUTLINE)
    if _TOO_LONG_FOR_ORJSON in outline:
        return None
    try:
        value = orjson.loads(body)
    except orjson.JSONDecodeError:
        return None
    is_deep = outline.count(b"[") > json_read.NESTING_MAX and json_read.is_too_deep(value)
    return None if is_deep else value


def _is_event_stream(file: InputFile) -> bool:
    """Whether it holds server-sent events, as curl saves them."""
    for line in islice(file.lines(), _LINES_TO_RECOGNISE_SSE):
        if isinstance(line, Unreadable) or line[1].startswith(("{", "[")):
            return False
        if _SSE_DATA.match(line[1]):
            return True
    return False


def _event_stream(file: InputFile) -> Iterator[Document | Unreadable]:
    """Each record is on one `data` line, and the other lines only frame it."""
    for line in file.lines():
        if isinstance(line, Unreadable):
            yield line
        elif not _SSE_FRAMING.match(line[1]):
            try:
                yield Document(line[0], json_read.salvage(line[1].removeprefix("data:")))
            except BadInput as error:
                yield Unreadable(line[0], str(error))
