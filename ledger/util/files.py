"""The one place that turns users' files into numbered JSON values."""

import gzip
import hashlib
import io
import math
import os
import stat
import sys
import tempfile
import zlib
from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from itertools import chain, islice
from pathlib import Path
from typing import IO, Any, NamedTuple, cast

from ledger.errors import BadInput
from ledger.util import json_read
from ledger.util.progress import Progress

LINE_BYTES_MAX = 64 * 2**20
# The end of a line that is too long is sought this far, so that a gzip bomb ends too.
SKIPPED_BYTES_MAX = 2**30

CUT_SHORT = "the file cannot be read from here on"

StrPath = str | os.PathLike[str]
# By path, what changes whenever a file does. It is None where there is no regular file.
Stamps = dict[str, str | None]

_TOO_LONG = f"longer than the limit of {LINE_BYTES_MAX // 2**20} MiB"
_NOT_TEXT = "not UTF-8 text; save it as UTF-8, or end its name in .gz or .zst if it is compressed"
_BARE_RETURNS = "its lines end in a carriage return alone; save it with LF or CRLF"
_ONE_A_LINE = "; write one object a line, as `jq -c` does"
_LINES_TO_TELL_THE_LAYOUT = 200
_BUFFER_BYTES = 2**16


class Document(NamedTuple):
    """A JSON value, and the line that it starts on."""

    line: int
    value: Any


class Unreadable(NamedTuple):
    """A line that gave no value, and why."""

    line: int
    cause: str


Line = tuple[int, str] | Unreadable


class InputFile:
    """An open file or standard input, unzipped if its name ends in `.gz` or `.zst`."""

    def __init__(self, name: str, raw: IO[bytes]) -> None:
        self.name = name
        self.size = os.fstat(raw.fileno()).st_size
        self.is_compressed = name.lower().endswith((".gz", ".zst"))
        self._raw = raw
        self._start, self._end, self._first_line = 0, math.inf, 1

    def part(self, start: int, end: int, first_line: int) -> "InputFile":
        """The lines between two offsets of a file that is not compressed."""
        part = InputFile(self.name, self._raw)
        part._start, part._end, part._first_line = start, end, first_line
        return part

    def bytes_at(self, offset: int, count: int) -> bytes:
        with _blaming(self.name):
            return os.pread(self._raw.fileno(), count, offset)

    def position(self) -> int:
        """How much of `size` has been read, for progress."""
        return self._raw.tell()

    def digest(self) -> str:
        """What `sha256sum` prints for the file."""
        self._raw.seek(0)
        with _blaming(self.name):
            return hashlib.file_digest(cast(Any, self._raw), "sha256").hexdigest()

    def lines(self) -> Iterator[Line]:
        """Each line that is not blank, with its number. Only a line feed ends a line."""
        self._raw.seek(self._start)
        stream, damage = _unzipped(self.name.lower(), self._raw)
        number, left = self._first_line, self._end - self._start
        try:
            while line := stream.readline(int(min(LINE_BYTES_MAX + 1, left))):
                left -= len(line)
                if len(line) > LINE_BYTES_MAX and not line.endswith(b"\n"):
                    yield Unreadable(number, _TOO_LONG)
                    if not _skip_line(stream):
                        yield Unreadable(number + 1, "not reached: the line before has no end")
                        return
                    left = max(0, self._end - self._raw.tell())
                else:
                    try:
                        # Files joined with `cat` carry a byte-order mark on later lines too.
                        text = line.decode().removeprefix("\ufeff").strip()
                    except UnicodeDecodeError:
                        yield Unreadable(number, _NOT_TEXT)
                    else:
                        if text:
                            yield number, text
                number += 1
        except (OSError, EOFError, damage) as error:
            yield Unreadable(number, f"{CUT_SHORT}: {error}")

    def documents(
        self, salvage: Callable[[str], Any] = json_read.salvage
    ) -> Iterator[Document | Unreadable]:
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
            later = islice(self.lines(), 1, _LINES_TO_TELL_THE_LAYOUT)
            if not any(_is_record(_read(line, json_read.salvage)) for line in later):
                yield whole
                return
            lines = islice(self.lines(), 1, None)
        for line in chain([first], lines):
            yield _read(line, salvage)

    def watched_lines(self, progress: Progress) -> Iterator[Line]:
        for count, line in enumerate(self.lines()):
            if count % 4096 == 0:
                progress("Checking", self.position(), self.size)
            yield line


def objects_in(name: str, lines: Iterable[Line]) -> Iterator[Document]:
    """One value a line, from a producer that can fix it: the first bad line raises."""
    for line in lines:
        read = _read(line, json_read.parse)
        if isinstance(read, Unreadable):
            hint = _ONE_A_LINE if read.cause.startswith(json_read.NOT_JSON) else ""
            raise BadInput(f"{name}, line {read.line}: {read.cause}{hint}")
        yield read


@contextmanager
def open_input(path: StrPath) -> Iterator[InputFile]:
    """Open a path, or standard input for the text "-". It can be read more than once."""
    with _opened(path) as (name, raw), ExitStack() as stack:
        with _blaming(name):
            # What an earlier command has read from standard input is not ours to rewind to.
            if not stat.S_ISREG(os.fstat(raw.fileno()).st_mode) or raw.tell():
                pipe, raw = raw, stack.enter_context(tempfile.TemporaryFile())
                _copy_lines(pipe, raw, name)
        yield InputFile(name, raw)


def read_text(path: StrPath, bytes_max: int) -> str:
    """A small text file, or standard input for "-", with no byte-order mark and LF line ends."""
    return io.StringIO(read_verbatim(path, bytes_max).removeprefix("\ufeff"), newline=None).read()


def read_verbatim(path: StrPath, bytes_max: int) -> str:
    """The same, but encoding it gives the file's very bytes."""
    name, body = read_bytes(path, bytes_max)
    try:
        return body.decode()
    except UnicodeDecodeError:
        raise BadInput(f"{name}: not UTF-8 text; save it as UTF-8") from None


def read_bytes(path: StrPath, bytes_max: int) -> tuple[str, bytes]:
    """What to call a small file in an error, and what it holds."""
    with _opened(path) as (name, raw), _blaming(name):
        body = raw.read(bytes_max + 1)
    if len(body) > bytes_max:
        raise BadInput(f"{name}: larger than the limit of {bytes_max:,} bytes")
    return name, body


def sha256_of(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def require_present(paths: Iterable[StrPath]) -> None:
    """Catch a mistyped path before any work is done, or any ledger made."""
    for path in paths:
        if path != "-":
            with _blaming(_named(path)):
                Path(path).stat()


def walk(paths: Iterable[StrPath]) -> Iterator[StrPath]:
    """Each path that is not a folder, and the regular files under each one that is, by name.

    What cannot be entered or followed is given too: opening it fails, so the caller reports it.
    """
    for path in paths:
        if path == "-" or not os.path.isdir(path):  # noqa: PTH112 (never raises)
            yield path if path == "-" else Path(path)
            continue
        refused: list[OSError] = []
        for folder, folders, names in os.walk(path, onerror=refused.append):
            folders[:] = sorted(name for name in folders if name not in (".git", ".ledger"))
            inside = (Path(folder, name) for name in sorted([*names, *folders]))
            yield from filter(_is_file_or_dead_end, inside)
        yield from (Path(error.filename) for error in refused)


def regular_size(path: StrPath) -> int:
    """A file's size. It is 0 for a pipe, which can be read only once, and for what is not there."""
    with suppress(OSError):
        if path != "-" and Path(path).is_file():
            return Path(path).stat().st_size
    return 0


def stamps_of(path: StrPath) -> Stamps:
    name = "" if path == "-" else str(Path(path).absolute())
    return {name: _stamp(name)}


def are_current(stamps: Stamps) -> bool:
    return all(_stamp(name) == stamp for name, stamp in stamps.items())


def _stamp(name: str) -> str | None:
    with suppress(OSError):
        if stat.S_ISREG((seen := os.stat(name)).st_mode):  # noqa: PTH116 (faster)
            # A program can set the time of modification back, but not that of the change.
            return f"{seen.st_ino} {seen.st_size} {seen.st_mtime_ns} {seen.st_ctime_ns}"
    return None


@contextmanager
def _opened(path: StrPath) -> Iterator[tuple[str, IO[bytes]]]:
    # A Path is always a file, since pathlib shortens "./-" to "-".
    if path == "-":
        if sys.stdin is None:
            raise BadInput("standard input is closed")
        yield "standard input", sys.stdin.buffer
        return
    name = _named(path)
    with _blaming(name):
        # Not in a `with`, since the caller's own errors are not the file's.
        file = Path(path).open("rb", _BUFFER_BYTES)  # noqa: SIM115
    with file:
        yield name, file


def _unzipped(name: str, raw: IO[bytes]) -> tuple[IO[bytes], type[Exception]]:
    """The stream, and what it raises on damaged data."""
    if name.endswith(".gz"):
        return cast(IO[bytes], gzip.GzipFile(fileobj=raw)), zlib.error
    if name.endswith(".zst"):
        if sys.version_info >= (3, 14):
            from compression import zstd
        else:
            from backports import zstd
        return cast(IO[bytes], zstd.ZstdFile(raw)), zstd.ZstdError
    return raw, OSError


def _named(path: StrPath) -> str:
    # An unset shell variable gives "", which pathlib and git take as the current folder.
    if not (name := os.fspath(path)):
        raise BadInput("a path is empty")
    return name


@contextmanager
def _blaming(name: str) -> Iterator[None]:
    try:
        yield
    except IsADirectoryError:
        raise BadInput(f"{name}: a folder or a link to one, where a file is needed") from None
    except OSError as error:
        raise BadInput(f"{name}: {error.strerror}") from None


def _is_file_or_dead_end(path: Path) -> bool:
    try:
        mode = path.stat().st_mode
    except OSError:
        return True
    return stat.S_ISREG(mode) or (stat.S_ISDIR(mode) and path.is_symlink())


def _read(line: Line, parse: Callable[[str], Any]) -> Document | Unreadable:
    if isinstance(line, Unreadable):
        return line
    try:
        return Document(line[0], parse(line[1]))
    except BadInput as error:
        return Unreadable(line[0], _BARE_RETURNS if "}\r{" in line[1] else str(error))


def _is_record(read: Document | Unreadable) -> bool:
    # Indented JSON has `{}` on a line of its own too.
    return isinstance(read, Document) and isinstance(read.value, dict) and bool(read.value)


def _spread_over_lines(lines: Iterable[Line]) -> Document | Unreadable:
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
    return _read((start, "".join(parts)), json_read.salvage)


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
