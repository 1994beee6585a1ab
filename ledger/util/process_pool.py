"""Running our own code in other processes, and sharing long work among them.

Not `multiprocessing`: a fork would copy open stores and locks, and a spawn would run the calling
program's main script again. A worker ends when its input does, so none outlives us.
If one cannot start, or dies, its jobs are done here, so a job must be safe to do twice.
"""

import gc
import os
import pickle
import select
import subprocess
import sys
import threading
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager, suppress
from functools import cache, cached_property, partial
from importlib import import_module
from typing import IO, Any, TypeVar, cast

from ledger.errors import LedgerError, StoreUnavailable

_Job = TypeVar("_Job")
_Result = TypeVar("_Result")
# So that it has work while we are busy.
_JOBS_A_WORKER = 3


@contextmanager
def python_process(
    module: str,
    *args: str,
    env: Mapping[str, str],
    stdout: int = subprocess.PIPE,
    stderr: int = subprocess.DEVNULL,
) -> Iterator["subprocess.Popen[bytes]"]:
    """Run a module, with pipes to and from it. It is killed when the block ends."""
    # In a frozen application, `sys.executable` would run that application again.
    if getattr(sys, "frozen", False) or not sys.executable:
        raise StoreUnavailable("cannot start a worker process: this program has no Python to run")
    try:
        process = subprocess.Popen(
            [sys.executable, "-P", "-m", module, *args],
            bufsize=2**20,
            stdin=subprocess.PIPE,
            stdout=stdout,
            stderr=stderr,
            env={**os.environ, **env},
        )
    except OSError as error:
        raise StoreUnavailable(f"cannot start a worker process: {error.strerror}") from None
    try:
        yield process
    finally:
        with suppress(BrokenPipeError), process:
            process.kill()


def spread(work: Callable[[_Job], _Result], jobs: Iterable[_Job], count: int) -> Iterator[_Result]:
    """`map`, in `count` processes, for large jobs that keep this one busy making them.

    A `LedgerError` is raised in its job's turn.
    """
    busy: deque[Worker] = deque()
    with ExitStack() as running:
        for job in jobs:
            if len(busy) < count:
                worker, done = Worker(running), []
            else:
                worker = busy.popleft()
                done = [worker.result()]
            # Before the result is used, so that the worker is not idle meanwhile.
            worker.give(work, job)
            busy.append(worker)
            yield from done
        yield from (worker.result() for worker in busy)


@contextmanager
def starting(
    module: str, count: int, first_job: Callable[[], object] | None = None
) -> Iterator[list["Worker"]]:
    """Workers for one `map_ahead`, which load `module` while the block does other things.

    The first of them also does `first_job`. If it dies, its `first_result` is None.
    """
    with ExitStack() as running:
        workers = [Worker(running) for _ in range(count)]
        for worker in workers:
            job = first_job if worker is workers[0] else None
            worker.give(_load, module, partial(_load, then=job))
        yield workers


def map_ahead(
    work: Callable[[_Job], _Result],
    jobs: Iterable[_Job],
    workers: Sequence["Worker"],
    same_elsewhere: Callable[[_Job], _Result] | None = None,
    jobs_a_worker: int = _JOBS_A_WORKER,
) -> Iterator[_Result]:
    """`map`, in this thread and those workers, for jobs that are small to send.

    It keeps a few jobs ahead of its caller, and does without a worker until that has started.
    """
    left, loading = deque(jobs), list(workers)
    # In the jobs' order: each one's result, in a list that is empty while a worker owes it.
    turns: deque[list[_Result]] = deque()
    turns_max = (jobs_a_worker + 1) * (len(workers) + 1)
    owed: dict[Worker, deque[list[_Result]]] = {}
    while left or turns:
        for worker in [one for one in loading if one.has_result()]:
            loading.remove(worker)
            _ = worker.first_result
            owed[worker] = deque()
        for worker, places in owed.items():
            while places and worker.has_result():
                places.popleft().append(worker.result())
            # Fewer near the end, so that all finish together.
            while len(places) < min(jobs_a_worker, len(left)) and len(turns) < turns_max:
                worker.give(work, left.popleft(), same_elsewhere)
                turns.append([])
                places.append(turns[-1])
        if turns and turns[0]:
            yield turns.popleft()[0]
        elif left and len(turns) < turns_max:
            turns.append([work(left.popleft())])
        else:
            worker = next(one for one, own in owed.items() if own and own[0] is turns[0])
            owed[worker].popleft().append(worker.result())


def _load(module: str, then: Callable[[], object] | None = None) -> object:
    import_module(module)
    return then and then()


@contextmanager
def meanwhile(work: Callable[[_Job], _Result], job: _Job) -> Iterator[Callable[[], _Result]]:
    """Do one job in another process. The block may wait for its result, and its end does."""
    with ExitStack() as running:
        worker = Worker(running)
        worker.give(work, job)

        @cache
        def result() -> _Result:
            with running:
                return cast(_Result, worker.result())

        yield result
        result()


class Worker:
    """Its results come in the order of its jobs."""

    def __init__(self, running: ExitStack) -> None:
        self._owed: deque[Callable[[], object]] = deque()
        self._is_lost = False
        env = {"PYTHONPATH": os.pathsep.join(filter(None, sys.path))}
        try:
            process = running.enter_context(python_process(__name__, env=env))
        except StoreUnavailable:
            self._is_lost = True
            return
        self._jobs, self._results = cast(IO[bytes], process.stdin), cast(IO[bytes], process.stdout)

    def give(
        self,
        work: Callable[[Any], object],
        job: object,
        same_elsewhere: Callable[[Any], object] | None = None,
    ) -> None:
        self._owed.append(partial(work, job))
        if self._is_lost:
            return
        # A worker that has died shows when its result is asked for.
        with suppress(BrokenPipeError):
            # Wrapped, so that the worker takes all of it before it imports anything.
            pickle.dump(pickle.dumps((same_elsewhere or work, job)), self._jobs)
            self._jobs.flush()

    def has_result(self) -> bool:
        if self._is_lost:
            return True
        (watch := select.poll()).register(self._results, select.POLLIN)
        return bool(watch.poll(0))

    @cached_property
    def first_result(self) -> Any:
        return self.result()

    def result(self) -> Any:
        do_here, result = self._owed.popleft(), None
        if not self._is_lost:
            try:
                result = pickle.load(self._results)
            except Exception:  # What is no pickle can raise anything.
                self._is_lost = True
        if isinstance(result, LedgerError):
            raise result
        return do_here() if self._is_lost else result


def _end_with_our_input() -> None:
    (watch := select.poll()).register(sys.stdin, select.POLLHUP)
    watch.poll()
    os._exit(0)


def _serve() -> None:
    gc.set_threshold(100_000)  # As for a command.
    threading.Thread(target=_end_with_our_input, daemon=True).start()
    from concurrent.futures import ThreadPoolExecutor

    with os.fdopen(sys.stdout.fileno(), "wb") as results, ThreadPoolExecutor(1) as sender:
        while True:
            work, job = pickle.loads(pickle.load(sys.stdin.buffer))
            try:
                result = work(job)
            except LedgerError as error:
                result = error
            sender.submit(_send, results, pickle.dumps(result))


def _send(pipe: IO[bytes], result: bytes) -> None:
    """From a thread, so that the next job need not wait for the result to be taken."""
    pipe.write(result)
    pipe.flush()


if __name__ == "__main__":
    _serve()
