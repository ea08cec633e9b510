"""Runs commands on this machine."""

from __future__ import annotations

import os
import signal
import subprocess
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager

from cpuaudit.model.method import Method
from cpuaudit.transports.address import PasswordSource
from cpuaudit.transports.deadline import Deadline
from cpuaudit.transports.shell import LOW_PRIORITY, Session, ShellOutput


class LocalTransport:
    """This machine, as the user who runs cpuaudit."""

    method = Method.LOCAL

    @contextmanager
    def open(self, deadline: Deadline) -> Iterator[Session]:
        yield Session(LocalShell())


class LocalShell:
    """This machine's shell."""

    def run(self, script: str, *, timeout: float | None = None, low_priority: bool = False) -> ShellOutput:
        """Run a script. Output goes to files, since a daemon that the script starts would hold a pipe open."""
        environment = {name: value for name, value in os.environ.items() if name != PasswordSource().variable}
        with tempfile.TemporaryFile() as stdout, tempfile.TemporaryFile() as stderr:
            child = subprocess.Popen(
                [*(LOW_PRIORITY if low_priority else ()), "sh", "-c", script],
                stdin=subprocess.DEVNULL,
                stdout=stdout,
                stderr=stderr,
                env=environment,
                start_new_session=True,
            )
            try:
                status = child.wait(timeout)
            except BaseException as error:
                os.killpg(child.pid, signal.SIGKILL)
                child.wait()
                if isinstance(error, subprocess.TimeoutExpired):
                    return ShellOutput(124, b"", f"it did not end within {timeout:g} s".encode())
                raise
            stdout.seek(0)
            stderr.seek(0)
            return ShellOutput(status, stdout.read(), stderr.read())
