"""A host's time limit. Paramiko has waits with no timeout, so the limit is enforced by closing what they wait on."""

from __future__ import annotations

import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress

from cpuaudit.errors import AuditError

_TICK = 0.25


class Deadline:
    """A time limit that closes whatever is registered with it when it expires."""

    def __init__(self, seconds: float, interrupted: threading.Event) -> None:
        self.seconds, self.expired = seconds, False
        self._interrupted, self._done = interrupted, threading.Event()
        self._end = time.monotonic() + seconds
        self._pauses = 0
        self._closers: list[Callable[[], object]] = []

    def __enter__(self) -> Deadline:
        threading.Thread(target=self._watch, daemon=True).start()
        return self

    def __exit__(self, *_: object) -> None:
        self._done.set()

    @property
    def remaining(self) -> float:
        return max(self._end - time.monotonic(), 0.01)

    def sleep(self, seconds: float) -> None:
        if self._interrupted.wait(seconds):
            raise AuditError("the scan was interrupted")

    def closes(self, closer: Callable[[], object]) -> None:
        self._closers.append(closer)
        if self.expired:
            closer()

    @contextmanager
    def paused(self) -> Iterator[None]:
        """Stop the clock. Waiting for a person, or for another host's turn to end, is not this host's time."""
        started = time.monotonic()
        self._pauses += 1
        try:
            yield
        finally:
            self._end += time.monotonic() - started
            self._pauses -= 1

    def _watch(self) -> None:
        while not self._done.wait(_TICK):
            if self._interrupted.is_set() or (not self._pauses and time.monotonic() > self._end):
                self.expired = True
                for closer in self._closers:
                    with suppress(Exception):
                        closer()
                return
