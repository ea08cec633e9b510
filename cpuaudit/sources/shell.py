"""Running POSIX shell on a host, near or far."""

from __future__ import annotations

import os
import signal
import subprocess
import tempfile
from typing import NamedTuple, Protocol


class Output(NamedTuple):
    status: int
    stdout: bytes
    stderr: bytes

    @property
    def complaint(self) -> str:
        """The last thing that a failed command said."""
        lines = (self.stderr.strip() or self.stdout.strip()).decode(errors="replace").splitlines()
        return lines[-1][:300] if lines else f"exit status {self.status}"


# Platform cores are scarce. Not nice 19, at which a scan of a saturated host would never end.
LOW_PRIORITY = ("nice", "-n", "10")


class Shell(Protocol):
    def run(self, script: str, *, timeout: float | None = None, gently: bool = False) -> Output: ...


class LocalShell:
    def run(self, script: str, *, timeout: float | None = None, gently: bool = False) -> Output:
        """Output goes to files, since a daemon that the script starts would hold a pipe open."""
        environment = {name: value for name, value in os.environ.items() if name != "CPUAUDIT_PASSWORD"}
        with tempfile.TemporaryFile() as stdout, tempfile.TemporaryFile() as stderr:
            child = subprocess.Popen(
                [*(LOW_PRIORITY if gently else ()), "sh", "-c", script],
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
                    return Output(124, b"", f"it did not end within {timeout:g} s".encode())
                raise
            stdout.seek(0)
            stderr.seek(0)
            return Output(status, stdout.read(), stderr.read())
