"""Where a password comes from, and how it is tried without locking accounts."""

from __future__ import annotations

import os
import subprocess
import threading
from collections.abc import Callable
from contextlib import ExitStack
from typing import NamedTuple

from cpuaudit.errors import AuditError
from cpuaudit.transports.address import PasswordSource
from cpuaudit.transports.deadline import Deadline
from cpuaudit.transports.shell import ShellOutput
from cpuaudit.transports.ssh.terminal import Terminal

_MOST_REJECTIONS = 3  # by different systems, while none has accepted it
_COMMAND_SECONDS = 120


class Password:
    """One password, which many systems may share.

    StarlingX locks an account after a few failures. So a password goes to one host at a time until it has worked,
    in the run and then in each system, and never again to a system that has rejected it.
    """

    def __init__(self, terminal: Terminal, source: PasswordSource) -> None:
        self.source = source
        self._terminal = terminal
        self._secret: str | None = None
        self._was_fetched = False
        self._problem: str | None = None
        self._rejected_by: dict[str, str] = {}  # the account, by system
        self._accepted: set[tuple[str, str]] = set()  # by system and purpose
        self._times_accepted = 0
        self._first_trial = threading.Lock()
        self._trials: dict[str, threading.Lock] = {}

    def use(
        self, purpose: str, system: str, who: str, deadline: Deadline, attempt: Callable[[str], bool]
    ) -> bool | None:
        """Try it with `attempt`. Whether it was accepted, or None if it was not sent."""
        with ExitStack() as turns:

            def take_turn(lock: threading.Lock, is_proven: Callable[[], bool]) -> None:
                """Wait for a trial that is under way. If it proved nothing, this one is the next."""
                with deadline.paused():
                    lock.acquire()
                if is_proven():
                    lock.release()
                else:
                    turns.callback(lock.release)

            take_turn(self._trials.setdefault(system, threading.Lock()), lambda: (system, purpose) in self._accepted)
            take_turn(self._first_trial, lambda: bool(self._accepted))
            if not self._was_fetched:
                with self._terminal.turn(deadline):
                    self._fetch(f"{purpose} password for {who}: ")
            if self._secret is None or self.is_refused_for(system):
                return None
            if attempt(self._secret):
                self._times_accepted += 1
                self._accepted.add((system, purpose))
                return True
            self._rejected_by[system] = who
            return False

    def is_refused_for(self, system: str) -> bool:
        """Return whether the password seems to be wrong for a system, and so is no longer sent there."""
        return system in self._rejected_by or (not self._accepted and len(self._rejected_by) >= _MOST_REJECTIONS)

    def may_be_one_time(self, system: str) -> bool:
        """Return whether a system's login took this password, and nothing has shown that it works a second time."""
        return (system, "login") in self._accepted and self._times_accepted == 1

    def why_not_sent(self, system: str) -> str:
        if system in self._rejected_by:
            return f"the password was not sent, since {self._rejected_by[system]} rejected it"
        if self.is_refused_for(system):
            return f"the password was not sent, since {len(self._rejected_by)} systems rejected it and none accepted it"
        return self._problem or f"no password was given; set {self.source.variable}, or run at a terminal"

    def _fetch(self, question: str) -> None:
        self._was_fetched = True
        if self.source.command:
            try:
                self._secret = _output_of(self.source.command)
            except AuditError as error:
                self._problem = str(error)
        else:
            self._secret = os.environ.get(self.source.variable) or self._terminal.ask(question, secret=True)


def _output_of(command: str) -> str:
    try:
        done = subprocess.run(
            ["sh", "-c", command], stdin=subprocess.DEVNULL, capture_output=True, timeout=_COMMAND_SECONDS
        )
    except subprocess.TimeoutExpired:
        raise AuditError(f"the password command did not end within {_COMMAND_SECONDS} s") from None
    lines = done.stdout.decode(errors="replace").splitlines()
    if done.returncode or not lines or not lines[0]:
        # Only its standard error is shown, since its output may be the password.
        raise AuditError(
            f"the password command gave no password: {ShellOutput(done.returncode, b'', done.stderr).complaint}"
        )
    return lines[0]


class Account(NamedTuple):
    """A password, and the system that would lock its account if it were wrong."""

    password: Password
    system: str
