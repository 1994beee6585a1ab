"""One writer at a time, among threads and processes."""

import fcntl
import os
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path

from ledger.errors import StoreUnavailable

_POLL_SECONDS = 0.001


class FileLock:
    """An exclusive `flock`, which the kernel frees if its holder dies."""

    def __init__(self, path: Path, timeout: float, mode: int = 0o666) -> None:
        self._path = path
        self._mode = mode
        self._timeout = timeout
        self._threads = threading.Lock()
        self._descriptor: int | None = None

    def acquire(self) -> None:
        deadline = time.monotonic() + self._timeout
        if not self._threads.acquire(True, self._timeout):
            raise self._timed_out()
        try:
            self._lock_file(deadline)
        except BaseException:
            self._threads.release()
            raise

    def release(self) -> None:
        if self._descriptor is not None:
            fcntl.flock(self._descriptor, fcntl.LOCK_UN)
        self._threads.release()

    def close(self) -> None:
        with self._threads:
            if self._descriptor is not None:
                os.close(self._descriptor)
                self._descriptor = None

    def _lock_file(self, deadline: float) -> None:
        while True:
            try:
                if self._descriptor is None:
                    self._descriptor = os.open(self._path, os.O_RDWR | os.O_CREAT, self._mode)
                # flock has no time-out of its own, and a stopped holder must not hang us.
                return fcntl.flock(self._descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
            except BlockingIOError:
                if time.monotonic() >= deadline:
                    raise self._timed_out() from None
                time.sleep(_POLL_SECONDS)
            except OSError as error:
                raise StoreUnavailable(
                    f"cannot write to {self._path.parent}: {error.strerror}"
                ) from None

    def _timed_out(self) -> StoreUnavailable:
        return StoreUnavailable(
            f"another writer has held {self._path} for over {self._timeout:g} s; try again"
        )


@contextmanager
def locked(path: Path, timeout: float, mode: int = 0o666) -> Iterator[None]:
    lock = FileLock(path, timeout, mode)
    try:
        lock.acquire()
        try:
            yield
        finally:
            lock.release()
    finally:
        lock.close()


class FileOwner:
    def __init__(self, release: Callable[[], None]) -> None:
        self._release = release

    def holds(self) -> bool:
        """The kernel takes a file's lock from no living process."""
        return True

    def release(self) -> None:
        self._release()


def hold(path: Path) -> Callable[[], None] | None:
    """Lock a file with no waiting, until the result is called. None if someone holds it."""
    try:
        path.parent.mkdir(exist_ok=True)
        file = path.open("ab")
    except OSError as error:
        raise StoreUnavailable(f"cannot write to {path.parent}: {error.strerror}") from None
    try:
        fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except BlockingIOError:
        file.close()
        return None
    return file.close
