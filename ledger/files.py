"""The one place that turns users' files into numbered JSON values."""

import gzip
import hashlib
import os
import stat
import sys
import tempfile
import zlib
from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack, contextmanager
from itertools import chain
from pathlib import Path
from typing import IO, Any, NamedTuple, cast

from ledger import values
from ledger.errors import BadInput

LINE_BYTES_MAX = 64 * 2**20
# The end of a line that is too long is sought this far, so that a gzip bomb ends too.
SKIPPED_BYTES_MAX = 2**30

StrPath = str | os.PathLike[str]

_TOO_LONG = f"longer than the limit of {LINE_BYTES_MAX // 2**20} MiB"


class Document(NamedTuple):
    """A JSON value, and the line that it starts on."""

    line: int
    value: Any


class Unreadable(NamedTuple):
    """A line that gave no value, and why."""

    line: int
    cause: str


class InputFile:
    """An open file or standard input, unzipped if its name ends in `.gz`."""

    def __init__(self, name: str, raw: IO[bytes]) -> None:
        self.name = name
        self.size = os.fstat(raw.fileno()).st_size
        self._raw = raw

    def position(self) -> int:
        """How much of `size` has been read, for progress."""
        return self._raw.tell()

    def digest(self) -> str:
        """What `sha256sum` prints for the file."""
        self._raw.seek(0)
        return hashlib.file_digest(cast(Any, self._raw), "sha256").hexdigest()

    def lines(self) -> Iterator[tuple[int, str] | Unreadable]:
        """Each line that is not blank, with its number. Only a line feed ends a line."""
        self._raw.seek(0)
        zipped = self.name.lower().endswith(".gz")
        stream = cast(IO[bytes], gzip.GzipFile(fileobj=self._raw)) if zipped else self._raw
        number = 1
        try:
            while line := stream.readline(LINE_BYTES_MAX + 1):
                if len(line) > LINE_BYTES_MAX and not line.endswith(b"\n"):
                    yield Unreadable(number, _TOO_LONG)
                    if not _skip_line(stream):
                        yield Unreadable(number + 1, "not reached: the line before has no end")
                        return
                else:
                    try:
                        # Files joined with `cat` carry a byte-order mark on later lines too.
                        text = line.decode().removeprefix("\ufeff").strip()
                    except UnicodeDecodeError:
                        yield Unreadable(number, "not UTF-8 text; save the file as UTF-8")
                    else:
                        if text:
                            yield number, text
                number += 1
        except (OSError, EOFError, zlib.error) as error:
            yield Unreadable(number, f"the file cannot be read from here on: {error}")

    def documents(self) -> Iterator[Document | Unreadable]:
        """The values of a log that nobody can fix: one a line, or indented over many lines."""
        lines = self.lines()
        first = next(lines, None)
        if first is None:
            return
        if not isinstance(first, Unreadable) and first[1].endswith(("{", "[", ",")):
            whole = _spread_over_lines(chain([first], lines))
            if isinstance(whole, Document):
                yield whole
                return
            # It may as well be JSON Lines whose first line is torn at a bracket or a comma.
            lines = self.lines()
            next(lines)
            second = next(lines, None)
            if second is None or not _is_object(_read(second, values.salvage)):
                yield whole
                return
            lines = chain([second], lines)
        for line in chain([first], lines):
            yield _read(line, values.salvage)

    def objects(self) -> Iterator[Document]:
        """One value a line, from a producer that can fix it: the first bad line raises."""
        for line in self.lines():
            read = _read(line, values.parse)
            if isinstance(read, Unreadable):
                raise BadInput(f"{self.name}, line {read.line}: {read.cause}")
            yield read


@contextmanager
def open_input(path: StrPath) -> Iterator[InputFile]:
    """Open a path, or standard input for `-`. A pipe is set aside, to be read more than once."""
    name = os.fspath(path)
    with ExitStack() as stack:
        try:
            if name == "-":
                name, raw = "standard input", cast(IO[bytes], sys.stdin.buffer)
            else:
                raw = stack.enter_context(Path(name).open("rb"))
            if not stat.S_ISREG(os.fstat(raw.fileno()).st_mode):
                pipe, raw = raw, stack.enter_context(tempfile.TemporaryFile())
                _copy_lines(pipe, raw, name)
        except OSError as error:
            raise BadInput(f"{name}: {error.strerror}") from None
        yield InputFile(name, raw)


def read_text(path: StrPath, bytes_max: int) -> str:
    """A small text file, or standard input for `-`, without a byte-order mark or CRLF."""
    name = os.fspath(path)
    try:
        if name == "-":
            name, body = "standard input", sys.stdin.buffer.read(bytes_max + 1)
        else:
            with Path(name).open("rb") as file:
                body = file.read(bytes_max + 1)
        if len(body) > bytes_max:
            raise BadInput(f"{name}: larger than the limit of {bytes_max:,} bytes")
        return body.decode("utf-8-sig").replace("\r\n", "\n")
    except OSError as error:
        raise BadInput(f"{name}: {error.strerror}") from None
    except UnicodeDecodeError:
        raise BadInput(f"{name}: not UTF-8 text; save the file as UTF-8") from None


def require_present(paths: Iterable[StrPath]) -> None:
    """Catch a mistyped path before any work is done, or any ledger made."""
    for path in paths:
        try:
            if os.fspath(path) != "-":
                os.stat(path)  # noqa: PTH116 (Path would read "" as the current folder)
        except OSError as error:
            raise BadInput(f"{path}: {error.strerror}") from None


def walk(paths: Iterable[StrPath]) -> Iterator[Path]:
    """Each path that is not a folder, and the regular files under each one that is, by name."""
    for path in map(Path, paths):
        if not path.is_dir():
            yield path
            continue
        refused: list[OSError] = []
        for folder, folders, names in os.walk(path, onerror=refused.append):
            folders[:] = sorted(name for name in folders if name not in (".git", ".ledger"))
            files = (Path(folder, name) for name in sorted(names))
            yield from (file for file in files if file.is_file() or not file.exists())
        # Opening a folder that could not be listed fails too, so the caller reports it.
        yield from (Path(error.filename) for error in refused)


def _read(line: tuple[int, str] | Unreadable, parse: Callable[[str], Any]) -> Document | Unreadable:
    if isinstance(line, Unreadable):
        return line
    try:
        return Document(line[0], parse(line[1]))
    except BadInput as error:
        return Unreadable(line[0], str(error))


def _is_object(read: Document | Unreadable) -> bool:
    return isinstance(read, Document) and isinstance(read.value, dict)


def _spread_over_lines(lines: Iterable[tuple[int, str] | Unreadable]) -> Document | Unreadable:
    parts: list[str] = []
    start = previous = size = 0
    for line in lines:
        if isinstance(line, Unreadable):
            return line
        number, text = line
        start = start or number
        size += len(text)
        if size > LINE_BYTES_MAX:
            return Unreadable(start, f"one JSON value, {_TOO_LONG}")
        # Blank lines go back in, so that an error names the file's own line.
        parts.append("\n" * (number - (previous or 1)) + text)
        previous = number
    return _read((start, "".join(parts)), values.salvage)


def _skip_line(stream: IO[bytes]) -> bool:
    for _ in range(SKIPPED_BYTES_MAX // 2**20):
        part = stream.readline(2**20)
        if not part or part.endswith(b"\n"):
            return True
    return False


def _copy_lines(pipe: IO[bytes], copy: IO[bytes], name: str) -> None:
    unbroken = 0
    while part := pipe.read(2**20):
        unbroken = 0 if b"\n" in part else unbroken + len(part)
        if unbroken > 2 * LINE_BYTES_MAX:
            raise BadInput(f"{name}: a line is {_TOO_LONG}")
        copy.write(part)
    copy.flush()
