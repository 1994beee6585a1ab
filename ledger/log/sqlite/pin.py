"""Keeps a database's write-ahead log (WAL) in place, and notices when its files are not.

SQLite tells other processes that a WAL is in use by two POSIX read locks: one on a range of the
database, and one on a byte of the `-shm` file. The last process to close finds neither held, so it
folds the WAL into the database and deletes it. But a process loses its POSIX locks on a file when
it closes *any* descriptor of that file, as a tool that searches or copies the folder does. It would
then go on committing to a deleted WAL.

So we hold the same two locks again as open-file-description (OFD) locks, which only closing our
own descriptor drops. Linux and macOS have them. Elsewhere `check` takes the POSIX locks again, and
a WAL that went in the meantime is refused by the same test as a folder that was moved.

The offsets are part of SQLite's file format: https://www.sqlite.org/walformat.html.
"""

import errno
import fcntl
import os
import struct
import sys
import time
from contextlib import suppress
from io import FileIO
from pathlib import Path
from typing import NamedTuple

from ledger.errors import StoreUnavailable
from ledger.log.locks import POLL_SECONDS

BUSY_SECONDS = 5.0
# Two changes within this long can leave a folder with one time.
_TICK_NS = 50_000_000


class _Range(NamedTuple):
    start: int
    length: int


_DATABASE_IN_USE = _Range(2**30 + 2, 510)
_INDEX_IN_USE = _Range(128, 1)
# A checkpoint needs this one to itself.
_NO_CHECKPOINT = _Range(123, 1)

_IS_MACOS = sys.platform == "darwin"
# Python names it only where it was built with headers that do.
_OFD_SETLK: int | None = getattr(fcntl, "F_OFD_SETLK", 90 if _IS_MACOS else None)

Identity = tuple[int, int]


class State(NamedTuple):
    """The database's size, time and names, and how far the WAL has been written and folded."""

    size: int
    changed_at: int
    links: int
    wal: bytes


def identity(path: str | Path | int) -> Identity | None:
    try:
        found = os.stat(path)  # noqa: PTH116 (also takes a descriptor)
    except OSError:
        return None
    return found.st_dev, found.st_ino


class Pin:
    """One for each database in a process, since closing a second would drop SQLite's locks."""

    def __init__(self, path: Path) -> None:
        self._path, real = str(path), os.path.realpath(path)
        self._wal_path, self._index_path = f"{real}-wal", f"{real}-shm"
        self._folder = str(Path(real).parent)
        # The folder as it was when the side files were last found in it.
        self._settled: tuple[object, ...] | None = None
        # Kept open, so that no other file can be given its inode number.
        self._database = _open(path)
        self.identity = identity(self._database.fileno())
        self._process = os.getpid()
        self._index: FileIO | None = None
        self._side_files: tuple[Identity | None, Identity | None] | None = None
        self._seen: State | None = None
        self._is_ofd = True

    def hold_database(self) -> None:
        """Before a connection opens the WAL. Without one, SQLite may need the file to itself."""
        if self._process != os.getpid():
            # A child shares its parent's description, and with it the parent's lock.
            own = _open(self._path)
            if identity(own.fileno()) != self.identity:
                os.close(own.fileno())
                raise self._gone()
            inherited, self._database, self._process = self._database, own, os.getpid()
            if inherited.fileno() != own.fileno():
                self._close(inherited)
        if identity(self._wal_path):
            self._lock(self._database, _DATABASE_IN_USE)

    def hold_wal(self) -> None:
        """Once a connection has opened it."""
        if self._side_files is None and identity(self._index_path):
            self._lock(self._database, _DATABASE_IN_USE)
            self._index = index = self._index or FileIO(self._index_path)
            self._lock(index, _INDEX_IN_USE)
            self._side_files = identity(self._wal_path), identity(index.fileno())

    def check(self, path: Path) -> None:
        """Refuse unless the open files are those that another process would find at `path`."""
        if identity(path) != self.identity:
            raise self._gone()
        if self._index is None or self._side_files is None:
            return
        if self.was_closed_by_host():
            raise StoreUnavailable(f"this process closed the descriptors of {path}; restart it")
        if not self._is_ofd:
            self._lock(self._database, _DATABASE_IN_USE)
            self._lock(self._index, _INDEX_IN_USE)
        if not self._keeps_side_files():
            raise StoreUnavailable(
                f"{path}-wal or -shm was deleted or replaced while the ledger was open. "
                "Open it again, and run `ledger verify`"
            )

    def was_closed_by_host(self) -> bool:
        """As `os.closerange` does. SQLite's descriptors may now be those of other files."""
        return self._process == os.getpid() and identity(self._database.fileno()) != self.identity

    def wal_is_deleted(self) -> bool:
        return self._side_files is not None and identity(self._wal_path) is None

    def state(self) -> State:
        found = os.fstat(self._database.fileno())
        header = os.pread(self._index.fileno(), 132, 0) if self._index else b""
        return State(found.st_size, found.st_mtime_ns, found.st_nlink, header[:100] + header[128:])

    def was_overwritten(self, now: State) -> bool:
        """Whether the database has changed in a way that no checkpoint explains, since `note`."""
        if (seen := self._seen) is None or not (seen.wal and now.wal):
            return False
        return now.size < seen.size or (now.changed_at != seen.changed_at and now.wal == seen.wal)

    def note(self) -> None:
        self._seen = self.state()

    def stop_checkpoints(self, stop: bool) -> None:
        """A reader's own lock on its snapshot is a POSIX lock too."""
        if self._index and self._is_ofd:
            with suppress(OSError):
                _ofd(self._index, _NO_CHECKPOINT, fcntl.F_RDLCK if stop else fcntl.F_UNLCK)

    def can_close(self) -> bool:
        """Whether SQLite may close its last connection, which can fold and delete a WAL.

        Ours may be folded, and so may one that was deleted. Where another has taken its place,
        the lock stays, so that SQLite finds the database in use and leaves both alone.
        """
        if self._side_files and not self._has_side_files() and not self.wal_is_deleted():
            return self._is_ofd
        with suppress(OSError):
            if self._is_ofd and self._side_files:
                # SQLite believes that it has this one. Ours would block its own.
                _posix(self._database, _DATABASE_IN_USE)
            _ofd(self._database, _DATABASE_IN_USE, fcntl.F_UNLCK)
        return True

    def release(self) -> None:
        """After the last connection has closed."""
        self._side_files = self._seen = None
        if self._process == os.getpid():
            with suppress(OSError):
                _ofd(self._database, _DATABASE_IN_USE, fcntl.F_UNLCK)
        index, self._index = self._index, None
        if index:
            index.close()

    def __del__(self) -> None:
        with suppress(AttributeError, OSError):
            self._close(self._database)

    def _close(self, file: FileIO) -> None:
        """A daemon closes what it inherits, so the number may now be one of its own files."""
        if identity(file.fileno()) == self.identity:
            os.close(file.fileno())

    def _has_side_files(self) -> bool:
        return self._side_files == (identity(self._wal_path), identity(self._index_path))

    def _keeps_side_files(self) -> bool:
        """They are looked at only if their folder has changed.

        Once a file's time has been asked for, Linux updates its inode at the very next write. For
        the WAL, that would slow every commit.
        """
        try:
            folder = os.stat(self._folder)  # noqa: PTH116 (faster)
        except OSError:
            return False
        changed_at = folder.st_ctime_ns
        now = folder.st_dev, folder.st_ino, changed_at, self._side_files
        if now == self._settled:
            return True
        # A time in whole seconds is from a file system that keeps no finer one.
        is_settled = changed_at % 10**9 and time.time_ns() - changed_at > _TICK_NS
        is_kept = self._has_side_files()
        self._settled = now if is_settled and is_kept else None
        return is_kept

    def _lock(self, file: FileIO, part: _Range) -> None:
        deadline = time.monotonic() + BUSY_SECONDS
        while True:
            try:
                return _ofd(file, part, fcntl.F_RDLCK) if self._is_ofd else _posix(file, part)
            except OSError as error:
                if self._is_ofd and error.errno in (errno.EINVAL, errno.ENOTSUP):
                    self._is_ofd = False
                elif error.errno in (errno.EAGAIN, errno.EACCES) and time.monotonic() < deadline:
                    time.sleep(POLL_SECONDS)
                else:
                    raise

    def _gone(self) -> StoreUnavailable:
        return StoreUnavailable(
            f"{self._path} was moved, replaced or deleted while the ledger was open. "
            "Put it back, or open the ledger again"
        )


def _open(path: str | Path) -> FileIO:
    """The garbage collector does not close it."""
    return FileIO(os.open(path, os.O_RDONLY), closefd=False)


def _ofd(file: FileIO, part: _Range, kind: int) -> None:
    if _OFD_SETLK is None:
        raise OSError(errno.EINVAL, "no open-file-description locks")
    # C's `struct flock`, whose fields come in another order on each.
    if _IS_MACOS:
        fcntl.fcntl(file, _OFD_SETLK, struct.pack("qqihh", *part, 0, kind, os.SEEK_SET))
    else:
        fcntl.fcntl(file, _OFD_SETLK, struct.pack("hhqqi0q", kind, os.SEEK_SET, *part, 0))


def _posix(file: FileIO, part: _Range) -> None:
    fcntl.lockf(file, fcntl.LOCK_SH | fcntl.LOCK_NB, part.length, part.start)
