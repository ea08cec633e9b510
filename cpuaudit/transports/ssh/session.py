"""A shell on a host, as root where sudo allows. It takes its scripts on standard input, one at a time."""

from __future__ import annotations

import secrets
import selectors
import threading
import time
from collections.abc import Callable
from contextlib import suppress
from shlex import quote

import paramiko

from cpuaudit.errors import AuditError
from cpuaudit.model import limits
from cpuaudit.transports.deadline import Deadline
from cpuaudit.transports.shell import LOW_PRIORITY, Session, ShellOutput
from cpuaudit.transports.ssh.connection import LOST, Connection
from cpuaudit.transports.ssh.terminal import EXPIRED, expired_message

_MOST_STDERR = 16 * limits.MIB
# Without a terminal, nothing signals a command when its connection drops. So each script runs in a
# process group of its own while the shell waits on its input; when that ends, the shell kills the group.
_PROLOGUE = """
job=; group=; ! command -v setsid >/dev/null || group=setsid
trap '[ -z "$job" ] || kill -s KILL -- "-$job" "$job" 2>/dev/null' EXIT
"""


class RemoteShell:
    """A shell at the far end of an SSH session."""

    def __init__(self, channel: paramiko.Channel, deadline: Deadline, mark: str) -> None:
        self._channel, self._deadline, self._mark = channel, deadline, mark
        self.stdout, self.stderr = bytearray(), bytearray()

    def close(self) -> None:
        with suppress(*LOST):
            self._channel.close()

    def send(self, text: str) -> None:
        self._channel.sendall(text.encode())

    def read_until(self, is_done: Callable[[], object]) -> bool:
        """Read both streams, which share one window, until `is_done`. Return False if the session ends first."""
        channel = self._channel
        with selectors.DefaultSelector() as selector:
            selector.register(channel, selectors.EVENT_READ)
            while not is_done():
                has_ended = channel.closed or (channel.eof_received and channel.exit_status_ready())
                if channel.recv_stderr_ready():
                    self.stderr += channel.recv_stderr(limits.MIB)
                elif channel.recv_ready():
                    self.stdout += channel.recv(limits.MIB)
                elif has_ended:
                    return False
                elif channel.eof_received:
                    time.sleep(0.005)  # the selector would spin
                else:
                    selector.select(0.5)
                if len(self.stdout) > limits.HOST_BYTES or len(self.stderr) > _MOST_STDERR:
                    raise AuditError(
                        "the host sent more output than the limit allows; look at its shell profile and files"
                    )
        return True

    def run(self, script: str, *, timeout: float | None = None, low_priority: bool = False) -> ShellOutput:
        end = f"\n{self._mark}".encode()
        job = f"(eval {quote(script)}); printf '\\n%s %3d' {self._mark} $?; printf '\\n%s' {self._mark} >&2"
        self.stdout, self.stderr = bytearray(), bytearray()
        with suppress(OSError):  # a session that has ended is reported below
            self.send(
                f"$group {' '.join(LOW_PRIORITY) if low_priority else ''} sh -c {quote(job)} </dev/null & job=$!\n"
            )
        # A daemon that the script left behind may write after the mark, so look a little way back.
        if not self.read_until(lambda: end in self.stdout[-4096:-4] and end in self.stderr[-4096:]):
            if self._deadline.expired:
                raise AuditError(
                    f"timed out after {self._deadline.seconds:g} s while reading; raise --timeout, or check the host"
                )
            raise AuditError("the connection was lost in the middle of the scan; try again")
        self.send("job=\n")
        stdout, _, status = bytes(self.stdout).rpartition(end)
        return ShellOutput(int(status[:4]), stdout, bytes(self.stderr).rpartition(end)[0])


class _Starter:
    """Starts shells on one connection, and sees when each is ready."""

    def __init__(self, connection: Connection, deadline: Deadline) -> None:
        self._connection, self._deadline = connection, deadline
        self.mark = secrets.token_hex(8)
        # Split, so that an error message that quotes the command does not hold the mark.
        ready = "sh -c " + quote(f'echo "{self.mark}"-ready; exec sh')
        # A shell that may start nothing, under a NOEXEC rule of sudo, must not get as far as the mark.
        self.shell_command = "sh -c " + quote(f"exec {ready}")

    def start(self, command: str) -> RemoteShell:
        return RemoteShell(self._connection.session(command, self._deadline), self._deadline, self.mark)

    def is_ready(self, shell: RemoteShell) -> bool:
        return f"{self.mark}-ready\n".encode() in shell.stdout[-4096:]

    def settle(self, shell: RemoteShell) -> bool:
        shell.read_until(lambda: self.is_ready(shell) or _says_expired(shell))
        if self.is_ready(shell):
            shell.send(_PROLOGUE)
            return True
        shell.close()
        if _says_expired(shell):
            raise AuditError(expired_message(f"{self._connection.user}@{self._connection.name}"))
        if self._deadline.expired:
            raise AuditError(
                f"timed out after {self._deadline.seconds:g} s waiting for a shell; check the profile and sudo"
            )
        return False


def plain_shell(connection: Connection, deadline: Deadline) -> RemoteShell:
    starter = _Starter(connection, deadline)
    shell = starter.start(starter.shell_command)
    if not starter.settle(shell):
        said = ShellOutput(1, bytes(shell.stdout[-4096:]), bytes(shell.stderr[-4096:])).complaint
        raise AuditError(f"the session ended before a shell started ({said}); try `ssh {connection.name} true`")
    return shell


def root_shell(connection: Connection, deadline: Deadline) -> Session:
    """Open a shell as root if sudo allows, and as the user if not."""
    starter = _Starter(connection, deadline)
    inner = starter.shell_command
    shell = starter.start(f"exec {inner}" if connection.user == "root" else f"exec env LC_ALL=C sudo -n {inner}")
    if starter.settle(shell):
        return Session(shell)
    if b"password is required" not in shell.stderr and b"authentication is required" not in shell.stderr:
        return Session(plain_shell(connection, deadline), f"sudo did not work: {_complaint(shell)}")

    prompt = f"{starter.mark}-password"

    def attempt(secret: str) -> bool:
        nonlocal shell
        shell = starter.start(f"sudo -S -p {prompt} {inner}")

        def prompts() -> int:
            return shell.stderr.count(prompt.encode())

        # The password is sent only in answer to sudo's own prompt, so that no shell can ever read it.
        if shell.read_until(lambda: prompts() or starter.is_ready(shell) or _says_expired(shell)) and prompts():
            shell.send(secret + "\n")
            shell.read_until(lambda: prompts() > 1 or starter.is_ready(shell) or _says_expired(shell))
        if deadline.expired:
            raise EOFError  # a host that hangs proves nothing about the password
        return _says_expired(shell) or (prompts() < 2 and b"incorrect password" not in shell.stderr)

    password, system = connection.account
    who = f"{connection.user}@{connection.name}"
    accepted = password.use("sudo", system, who, deadline, attempt)
    if accepted and starter.settle(shell):
        return Session(shell)
    shell.close()
    if accepted is None:
        reason = f"sudo needs a password, and {password.why_not_sent(system)}"
    elif accepted:
        reason = f"sudo did not work: {_complaint(shell)}"
    else:
        reason = f"sudo rejected the password for {who}; check {password.source}"
    return Session(plain_shell(connection, deadline), reason, not accepted and password.is_refused_for(system))


def _says_expired(shell: RemoteShell) -> bool:
    return bool(EXPIRED.search(shell.stderr[-4096:].decode(errors="replace")))


def _complaint(shell: RemoteShell) -> str:
    if b"exec: " in shell.stderr and b"Permission denied" in shell.stderr:
        return "its rule for this user has NOEXEC, so a root shell can run nothing"
    return ShellOutput(1, b"", bytes(shell.stderr[-4096:])).complaint.rpartition("-password")[2]


class ControllerShell:
    """Runs commands on the `--via` controller as the user, each in a session of its own."""

    def __init__(self, connect: Callable[[], Connection], default_timeout: float, interrupted: threading.Event) -> None:
        self._connect, self._default_timeout, self._interrupted = connect, default_timeout, interrupted

    def run(self, script: str, *, timeout: float | None = None, low_priority: bool = False) -> ShellOutput:
        connection = self._connect()
        with Deadline(timeout or self._default_timeout, self._interrupted) as deadline:
            try:
                shell = plain_shell(connection, deadline)
                try:
                    return shell.run(script, low_priority=low_priority)
                finally:
                    shell.close()
            except (AuditError, *LOST) as error:
                cause = (
                    f"it did not end within {deadline.seconds:g} s"
                    if deadline.expired
                    else str(error) or "the connection was lost"
                )
                return ShellOutput(255, b"", cause.encode())
