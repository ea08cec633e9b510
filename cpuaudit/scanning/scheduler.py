"""Runs many tasks at once. It knows nothing of what they read."""

from __future__ import annotations

import logging
import os
import queue
import signal
import threading
from collections.abc import Iterator, Sequence
from concurrent.futures import Future
from contextlib import AbstractContextManager, contextmanager, nullcontext, suppress
from functools import partial
from typing import Any, Protocol, TypeVar

from cpuaudit.errors import UsageError

T = TypeVar("T")
_FEWEST_TO_FORK = 4
_GRACE_SECONDS = 1  # after Ctrl-C, for connections to close


class Progress:
    """Hears how a run is going. This one says nothing."""

    def update(self, done: int, total: int) -> None: ...

    def say(self, message: str) -> None: ...

    def hidden(self) -> AbstractContextManager[object]:
        return nullcontext()


class Task(Protocol[T]):
    """A piece of a run that gives an outcome for each of some hosts."""

    @property
    def is_cpu_bound(self) -> bool:
        """Whether it only reads files, and so gains from a process of its own."""

    def run(self) -> list[T]:
        """Do the work. Any failure but wrong usage becomes a failed host."""

    def failed(self, cause: str) -> T:
        """Make the outcome to report if this task could not be done."""


_Finished = queue.SimpleQueue[tuple[int, Any]]  # a task's index, and its outcomes or its UsageError


def cores() -> int:
    """Return how many processes can work side by side. Forking is safe only on Linux."""
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else 1


def run_tasks(tasks: Sequence[Task[T]], at_once: int, progress: Progress, interrupted: threading.Event) -> list[T]:
    """Run tasks side by side, and give their outcomes in order. Ctrl-C keeps those that are done."""
    finished: _Finished = queue.SimpleQueue()
    done: dict[int, list[T]] = {}

    def take_one(timeout: float | None) -> None:
        index, result = finished.get(timeout=timeout)
        if isinstance(result, UsageError):
            interrupted.set()
            raise result
        done[index] = result

    try:
        with _in_processes(tasks, at_once, finished) as left:
            _in_threads(left, at_once, finished, interrupted)
            while len(done) < len(tasks):
                progress.update(len(done), len(tasks))
                take_one(None)
    except KeyboardInterrupt:
        interrupted.set()
        with suppress(queue.Empty):
            while len(done) < len(tasks):
                take_one(_GRACE_SECONDS)
    finally:
        progress.update(len(tasks), len(tasks))
    stopped = "interrupted before it was scanned"
    return [
        outcome
        for index, task in enumerate(tasks)
        for outcome in done.get(index) or ([] if index in done and not interrupted.is_set() else [task.failed(stopped)])
    ]


def _in_threads(tasks: dict[int, Task[T]], at_once: int, finished: _Finished, interrupted: threading.Event) -> None:
    waiting = iter(list(tasks.items()))

    def worker() -> None:
        for index, task in waiting:
            outcomes = [] if interrupted.is_set() else _result_of(task)
            finished.put((index, [] if interrupted.is_set() else outcomes))

    for _ in range(min(at_once, len(tasks))):
        # A daemon, so that Ctrl-C never waits for one that is stuck in a read.
        threading.Thread(target=worker, daemon=True).start()


def _result_of(task: Task[T]) -> list[T] | UsageError:
    try:
        return task.run()
    except UsageError as error:
        return error
    except Exception as error:  # a bug that one target sets off must not cost the others their results
        logging.getLogger(__name__).debug("internal error", exc_info=True)
        return [task.failed(f"internal error, please report it: {error!r}")]


@contextmanager
def _in_processes(tasks: Sequence[Task[T]], at_once: int, finished: _Finished) -> Iterator[dict[int, Task[T]]]:
    """Start the tasks that only read files on every core, if there are enough of them. Yields the others."""
    workers = min(cores(), at_once)
    forked = [index for index, task in enumerate(tasks) if task.is_cpu_bound]
    if workers == 1 or len(forked) < _FEWEST_TO_FORK:
        yield dict(enumerate(tasks))
        return
    import multiprocessing
    from concurrent.futures import ProcessPoolExecutor

    def report(index: int, future: Future[list[Any] | UsageError]) -> None:
        if future.cancelled():
            finished.put((index, []))
        elif future.exception():
            finished.put((index, [tasks[index].failed("the process that read it was stopped before it was done")]))
        else:
            finished.put((index, future.result()))

    others = set(multiprocessing.active_children())
    pool = ProcessPoolExecutor(workers, multiprocessing.get_context("fork"), _start_worker, (tasks,))
    try:
        for index in forked:
            pool.submit(_run_forked, index).add_done_callback(partial(report, index))
        yield {index: task for index, task in enumerate(tasks) if not task.is_cpu_bound}
    except BaseException:
        for worker in set(multiprocessing.active_children()) - others:
            worker.kill()
        raise
    finally:
        pool.shutdown(cancel_futures=True)


_forked_tasks: Sequence[Task[Any]] = ()  # a forked worker inherits them, so they need not be picklable


def _start_worker(tasks: Sequence[Task[Any]]) -> None:
    global _forked_tasks
    _forked_tasks = tasks
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # the parent decides what Ctrl-C keeps
    threading.Thread(target=_exit_with_parent, daemon=True).start()


def _exit_with_parent() -> None:
    """End this worker once its parent is gone. A parent that is killed cannot stop its workers."""
    import multiprocessing

    if parent := multiprocessing.parent_process():
        parent.join()
        os._exit(1)


def _run_forked(index: int) -> list[Any] | UsageError:
    return _result_of(_forked_tasks[index])
