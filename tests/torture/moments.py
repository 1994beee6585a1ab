"""When to kill: at one of a job's steps on the disk, or a while after one.

Chance alone would seldom hit a commit, or the microseconds between a write and its rename.
"""

import ctypes
import fcntl
import os
import signal
import struct
import sys
import time
from bisect import bisect_right
from itertools import count
from typing import NamedTuple

from tests.torture.warm import note

OWN_STEP = "torture.step"
"""An audit event by which a job marks a step that Python's own events do not show."""
_STEPS = frozenset(
    {"fcntl.flock", "open", "os.mkdir", "os.remove", "os.rename", "os.rmdir", "sqlite3.connect"}
    | {OWN_STEP}
)
_SIGEV_SIGNAL = 0


class Step(NamedTuple):
    time: float
    takes_a_lock: bool = False


class Moment(NamedTuple):
    step: int
    delay: float

    def __str__(self):
        return f"{self.delay * 1000:.2f} ms after step {self.step}"


def choose(steps, rng):
    """`steps` are those of a whole run, and then its end."""
    times = [step.time for step in steps]
    locks = [n for n, step in enumerate(steps) if step.takes_a_lock]
    way = rng.choice(["at a step", "after a step", "under a lock", "at any time"])
    if way == "at a step":
        return Moment(rng.randrange(len(steps) - 1), 0)
    if way == "after a step" or (way == "under a lock" and locks):
        step = rng.choice(locks) if way == "under a lock" else rng.randrange(len(steps) - 1)
        return Moment(step, rng.uniform(0, times[step + 1] - times[step]))
    when = rng.uniform(times[0], times[-1])
    step = bisect_right(times, when) - 1
    return Moment(step, when - times[step])


def watch(moment, steps=_STEPS):
    """A job after which the process is killed at `moment`. With None, it notes each step."""
    numbers, process, kill_in = count(), os.getpid(), _killer()

    def on(event, args):
        if event not in steps or os.getpid() != process or _is_an_import(event, args):
            return
        if moment is None:
            note(f"{time.monotonic()} {event == 'fcntl.flock' and args[1] != fcntl.LOCK_UN}")
        elif next(numbers) == moment.step:
            kill_in(moment.delay)

    sys.addaudithook(on)


def steps_of(child):
    """What `watch(None)` noted, once the child has ended."""
    noted = (line.split() for line in child.notes)
    return sorted(Step(float(when), locks == b"True") for when, locks in noted)


def _is_an_import(event, args):
    return event == "open" and str(args[0]).endswith((".py", ".pyc"))


def _killer():
    """The kernel's timer sends the signal. On a busy machine, another process would be late."""
    library, timer = ctypes.CDLL("librt.so.1"), ctypes.c_void_p()
    sigevent = struct.pack("Pii", 0, signal.SIGKILL, _SIGEV_SIGNAL).ljust(64, b"\0")
    assert library.timer_create(time.CLOCK_MONOTONIC, sigevent, ctypes.byref(timer)) == 0

    def kill_in(seconds):
        if nanoseconds := int(seconds * 10**9):
            once = struct.pack("llll", 0, 0, *divmod(nanoseconds, 10**9))
            assert library.timer_settime(timer, 0, once, None) == 0
        else:
            os.kill(os.getpid(), signal.SIGKILL)

    return kill_in
