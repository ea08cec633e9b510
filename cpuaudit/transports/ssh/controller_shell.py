"""Runs commands as the user on a system's controller."""

from __future__ import annotations

import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from cpuaudit.errors import AuditError
from cpuaudit.transports.deadline import Deadline
from cpuaudit.transports.shell import ShellOutput
from cpuaudit.transports.ssh.connection import LOST, Connection
from cpuaudit.transports.ssh.session import RemoteShell, plain_shell


class ControllerShell:
    """A controller's shell. Each command has a time limit and, outside `one_session`, a session of its own."""

    def __init__(self, connect: Callable[[], Connection], default_timeout: float, interrupted: threading.Event) -> None:
        self._connect, self._default_timeout, self._interrupted = connect, default_timeout, interrupted
        self._keeps_session = False
        self._idle: RemoteShell | None = None

    @contextmanager
    def one_session(self) -> Iterator[None]:
        """Run several commands in one session, which saves two round trips for each."""
        self._keeps_session = True
        try:
            yield
        finally:
            self._keeps_session = False
            if self._idle:
                self._idle.close()
            self._idle = None

    def run(self, script: str, *, timeout: float | None = None, low_priority: bool = False) -> ShellOutput:
        connection = self._connect()
        shell, self._idle = self._idle, None
        with Deadline(timeout or self._default_timeout, self._interrupted) as deadline:
            try:
                shell = shell or plain_shell(connection, deadline)
                shell.limit_to(deadline)
                output = shell.run(script, low_priority=low_priority)
                if self._keeps_session:
                    self._idle = shell
                return output
            except (AuditError, *LOST) as error:
                cause = str(error) or "the connection was lost"
                if deadline.expired:
                    cause = f"it did not end within {deadline.seconds:g} s"
                return ShellOutput(255, b"", cause.encode())
            finally:
                if shell and shell is not self._idle:
                    shell.close()
