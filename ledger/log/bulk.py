"""Appending many batches, each numbered and hashed while the one before it is being synced.

A batch is placed on the guess that nobody else writes in between. Under the lock, the log's last
hash shows whether anybody did, and then the batch is appended in the usual way.
"""

import time
from collections.abc import Callable, Generator, Iterator
from concurrent.futures import Future
from contextlib import ExitStack
from functools import partial
from threading import Thread
from typing import TypeVar

from ledger.log.application import Batch
from ledger.log.locks import POLL_SECONDS
from ledger.log.recorder import Appended, LedgerRecorder, Placed
from ledger.log.retries import naming_conflicts

_T = TypeVar("_T")


def append_batches(
    recorder: LedgerRecorder, batches: Iterator[Batch], place: str
) -> Generator[list[Appended], None, None]:
    """Each batch's results, once it is committed. Another thread may advance `batches`."""
    batch, following, ahead = next(batches, None), next(batches, None), None
    while batch:
        with ExitStack() as running:
            with naming_conflicts(place, batch[0]), recorder.writing():
                results = recorder.append_placed(ahead) if ahead else None
                results = results or recorder.append(batch[1])
                if following:
                    # Last, since only the commit leaves the GIL free for long.
                    work = partial(_prepare, recorder.placing(following[1]), batches)
                    prepared = _start(work, running)
            yield results
            if not following:
                return
            # Writers that wait for the lock get their turn.
            time.sleep(2 * POLL_SECONDS)
            batch, (ahead, following) = following, prepared()


def _prepare(
    placed: Callable[[], Placed | None], batches: Iterator[Batch]
) -> tuple[Placed | None, Batch | None]:
    return placed(), next(batches, None)


def _start(work: Callable[[], _T], running: ExitStack) -> Callable[[], _T]:
    """What gives its result. Not in a pool, which takes no work once the main thread has ended."""
    future: Future[_T] = Future()

    def run() -> None:
        try:
            future.set_result(work())
        except BaseException as error:
            future.set_exception(error)

    try:
        (thread := Thread(target=run)).start()
    except RuntimeError:
        # Some versions of Python start none while they exit.
        return work
    running.callback(thread.join)
    return future.result
