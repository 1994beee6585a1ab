"""`ledger import --follow`: its loop, what it prints, and waiting out an outage."""

import signal
import time
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from typing import TypeVar

from ledger.api import Ledger, backend_of
from ledger.errors import StoreDamaged, StoreUnavailable, TokenNotAccepted
from ledger.gate.producers import checked_name
from ledger.importers.file_report import FileReport, warnings_of
from ledger.importers.follow import Follower, check_followable
from ledger.integrations.heartbeats import Heartbeats
from ledger.util.progress import Progress
from ledger_app.cli.output import progress_bar, say

_RETRY_SECONDS_MAX = 30

_T = TypeVar("_T")


def follow_logs(
    ledger: str | None, paths: list[str], source: str | None, name: str
) -> list[FileReport]:
    """Until it is stopped. Warnings and progress are printed as they come."""
    check_followable(paths, source)
    checked_name(name)
    # A service manager stops it with SIGTERM, and a shell's background job ignores SIGINT.
    for ending in (signal.SIGINT, signal.SIGTERM):
        signal.signal(ending, signal.default_int_handler)
    with Ledger(ledger, create=True) as opened:
        destination = backend_of(opened).imports()

        def run(step: Callable[[], _T]) -> _T:
            # A folder that cannot be used does not come back by itself.
            return _waiting_for_the_server(step) if "://" in opened.location else step()

        try:
            follower = run(lambda: Follower(destination, paths, source))
        except KeyboardInterrupt:
            raise StoreUnavailable("stopped before anything was imported") from None
        reports = follower.reports.values()
        warned: set[str] = set()
        calls = events = 0
        # From the loop itself, so that a follower which hangs falls silent.
        heartbeats = Heartbeats.on(opened, name, observing=True)

        def advance(progress: Progress, stage: str, done: int, total: int) -> None:
            progress(stage, done, total)
            heartbeats.tick()

        def poll() -> None:
            heartbeats.tick()
            with progress_bar() as bar:
                follower.poll(partial(advance, bar))

        with suppress(KeyboardInterrupt):
            say("Following the logs. Ctrl-C stops it.")
            while True:
                run(poll)
                for problem in warnings_of(reports):
                    if problem not in warned:
                        warned.add(problem)
                        say(f"warning: {problem}")
                if new := sum(report.new_events for report in reports) - events:
                    run(destination.sign)
                    new_calls = sum(report.new_calls for report in reports) - calls
                    say(f"{time.strftime('%X')}  new calls: {new_calls:,}, new events: {new:,}")
                    calls, events = calls + new_calls, events + new
                time.sleep(follower.pause)
        follower.finish()
        heartbeats.record_clean_stop()
        destination.sign()
    return list(reports)


def _waiting_for_the_server(step: Callable[[], _T]) -> _T:
    pause, said = 1, None
    while True:
        try:
            result = step()
        except (TokenNotAccepted, StoreDamaged):
            raise
        except StoreUnavailable as error:
            if said != (said := str(error)):
                say(f"warning: {error}. Waiting for it; the logs keep what is not sent")
            time.sleep(pause)
            pause = min(2 * pause, _RETRY_SECONDS_MAX)
        else:
            if said:
                say("The server answers again.")
            return result
