"""Questions for the person at the terminal, one at a time, and the password that they may give."""

from __future__ import annotations

import getpass
import os
import sys
import termios
import threading
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext

from cpuaudit.sources.deadline import Deadline
from cpuaudit.text import printable


class Terminal:
    def __init__(self) -> None:
        self.is_present = bool(sys.stdin and sys.stdin.isatty())
        self.hush: Callable[[], AbstractContextManager[object]] = nullcontext  # hides a progress bar
        self._lock = threading.RLock()
        self._settings = termios.tcgetattr(sys.stdin) if self.is_present else None

    def restore(self) -> None:
        """Ctrl-C can abandon a thread that has turned the echo off."""
        if self._settings and termios.tcgetattr(sys.stdin) != self._settings:
            termios.tcsetattr(sys.stdin, termios.TCSANOW, self._settings)

    @contextmanager
    def turn(self, deadline: Deadline) -> Iterator[None]:
        with deadline.paused(), self._lock:
            yield

    def ask(self, question: str, *, secret: bool) -> str | None:
        if not self.is_present:
            return None
        with self._lock, self.hush():
            try:
                if secret:
                    return getpass.getpass(printable(question)) or None
                print(printable(question), end="", file=sys.stderr, flush=True)
                return sys.stdin.readline().strip() or None
            except EOFError:
                return None


class Password:
    """One password for the run. StarlingX locks an account after a few failures, so it is tried on one
    host at a time until it has worked, and never again once it has been rejected."""

    def __init__(self, terminal: Terminal) -> None:
        self.rejected_by: str | None = None
        self._terminal = terminal
        self._secret = os.environ.get("CPUAUDIT_PASSWORD") or None
        self._asked = False
        self._proven: set[str] = set()
        self._trial = threading.Lock()

    def use(self, purpose: str, who: str, deadline: Deadline, attempt: Callable[[str], bool]) -> bool | None:
        """Whether it was accepted, or None if there was none to send."""
        with deadline.paused():
            self._trial.acquire()
        try:
            if self._secret is None and not self._asked:
                with self._terminal.turn(deadline):
                    self._secret = self._terminal.ask(f"{purpose} password for {who}: ", secret=True)
                self._asked = True
            if purpose not in self._proven:
                return self._send(purpose, who, attempt)
        finally:
            self._trial.release()
        return self._send(purpose, who, attempt)

    def _send(self, purpose: str, who: str, attempt: Callable[[str], bool]) -> bool | None:
        if self._secret is None or self.rejected_by:
            return None
        if attempt(self._secret):
            self._proven.add(purpose)
            return True
        self.rejected_by = who
        return False

    @property
    def why_not_sent(self) -> str:
        if self.rejected_by:
            return f"the password was not sent, since {self.rejected_by} rejected it"
        return "no password was given; set CPUAUDIT_PASSWORD, or run at a terminal"
