"""Appending many batches, each numbered and hashed while the one before it is being synced.

A batch is placed on the guess that nobody else writes in between. Under the lock, the log's last
hash shows whether anybody did, and then the batch is appended in the usual way.
"""

import time
from collections.abc import Generator, Iterator
from concurrent.futures import ThreadPoolExecutor

from ledger.log.application import Batch
from ledger.log.locks import POLL_SECONDS
from ledger.log.recorder import Appended, LedgerRecorder
from ledger.log.retries import naming_conflicts


def append_batches(
    recorder: LedgerRecorder, batches: Iterator[Batch], place: str
) -> Generator[list[Appended], None, None]:
    """Each batch's results, once it is committed. Another thread may advance `batches`."""
    batch, following, ahead = next(batches, None), next(batches, None), None
    with ThreadPoolExecutor(1) as thread:
        while batch:
            with naming_conflicts(place, batch[0]), recorder.writing():
                results = recorder.append_placed(ahead) if ahead else None
                results = results or recorder.append(batch[1])
                if following:
                    # Last, since only the commit leaves the GIL free for long.
                    placing = thread.submit(recorder.placing(following[1]))
                    reading = thread.submit(next, batches, None)
            yield results
            if not following:
                return
            # Writers that wait for the lock get their turn.
            time.sleep(2 * POLL_SECONDS)
            batch, following, ahead = following, reading.result(), placing.result()
