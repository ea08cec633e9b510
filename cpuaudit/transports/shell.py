"""The interface of a transport: it opens a POSIX shell on a host."""

from __future__ import annotations

from contextlib import AbstractContextManager
from typing import NamedTuple, Protocol

from cpuaudit.model.method import Method
from cpuaudit.transports.deadline import Deadline


class ShellOutput(NamedTuple):
    """What a script left behind."""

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
    """A POSIX shell on some host."""

    def run(self, script: str, *, timeout: float | None = None, low_priority: bool = False) -> ShellOutput:
        """Run a script, and wait for it."""


class Session(NamedTuple):
    """An open shell on a host, as root if that could be had."""

    shell: Shell
    why_not_root: str | None = None
    password_was_rejected: bool = False
    own_pod_uid: str | None = None  # of the pod that the shell is in


class Transport(Protocol):
    """A way to reach one host."""

    method: Method

    def open(self, deadline: Deadline) -> AbstractContextManager[Session]:
        """Reach the host, or raise an AuditError that says why not. The session ends when the deadline does."""
