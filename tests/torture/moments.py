"""When to kill: at one of a job's steps on the disk, or a while after one.

Chance alone would seldom hit the microseconds between a write and its rename.
"""

import os
import signal
import sys
import time
from bisect import bisect_right
from itertools import count
from typing import NamedTuple

from tests.torture.warm import note

_STEPS = frozenset(
    {"fcntl.flock", "open", "os.mkdir", "os.remove", "os.rename", "os.rmdir", "sqlite3.connect"}
)


class Moment(NamedTuple):
    step: int
    delay: float

    def __str__(self):
        return f"{self.delay * 1000:.2f} ms after step {self.step}"


def choose(times, rng):
    """`times` are those of a whole run's steps, and then of its end."""
    way = rng.choice(["at a step", "between two", "at any time"])
    if way == "at any time":
        when = rng.uniform(times[0], times[-1])
        step = bisect_right(times, when) - 1
        return Moment(step, when - times[step])
    step = rng.randrange(len(times) - 1)
    return Moment(step, 0 if way == "at a step" else rng.uniform(0, times[step + 1] - times[step]))


def watch(moment, steps=_STEPS):
    """In a child: tell the test when `moment` comes. With None, tell it the time of each step."""
    numbers, process = count(), os.getpid()

    def on(event, args):
        if event not in steps or os.getpid() != process or _is_start_up(event, args):
            return
        if moment is None:
            note(time.monotonic())
        elif next(numbers) == moment.step:
            if not moment.delay:
                os.kill(process, signal.SIGKILL)
            note("now")
            # On one core, the test could otherwise not run before the moment has passed.
            os.sched_yield()

    sys.addaudithook(on)


def _is_start_up(event, args):
    return event == "open" and str(args[0]).endswith((".py", ".pyc"))


def strike(child, moment):
    """Kill it at `moment`, if it lives so long. With None, return the times of its steps."""
    if moment is None:
        return [*sorted(map(float, child.notes)), time.monotonic()]
    if child.notes.readline():
        time.sleep(moment.delay)
        child.signal(signal.SIGKILL)
    return None
