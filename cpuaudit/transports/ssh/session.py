"""A shell on a host, as root where sudo allows. It takes its scripts on standard input, one at a time."""

from __future__ import annotations

import secrets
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
        # select() would cost each session three file descriptors, and a fleet has hundreds of sessions.
        self._has_input = threading.Event()
        channel.in_buffer.set_event(self._has_input)
        channel.in_stderr_buffer.set_event(self._has_input)

    @property
    def is_closing(self) -> bool:
        return bool(self._channel.closed or self._channel.eof_received)

    def limit_to(self, deadline: Deadline) -> None:
        """Put it under a new time limit, after the last one was met."""
        self._deadline = deadline
        deadline.closes(self.close)

    def close(self) -> None:
        with suppress(*LOST):
            self._channel.close()

    def send(self, text: str) -> None:
        self._channel.sendall(text.encode())

    def read_until(self, is_done: Callable[[], object]) -> bool:
        """Read both streams, which share one window, until `is_done`. Return False if the session ends first."""
        channel = self._channel
        while not is_done():
            self._has_input.clear()
            has_ended = channel.closed or (channel.eof_received and channel.exit_status_ready())
            if channel.recv_stderr_ready():
                self.stderr += channel.recv_stderr(limits.MIB)
            elif channel.recv_ready():
                self.stdout += channel.recv(limits.MIB)
            elif has_ended:
                return False
            elif channel.eof_received:
                time.sleep(0.005)  # only the exit status is still to come
            else:
                self._has_input.wait(0.5)
            if len(self.stdout) > limits.HOST_BYTES or len(self.stderr) > _MOST_STDERR:
                raise AuditError("the host sent more output than the limit allows; look at its shell profile and files")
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
    """Open a shell as root if sudo allows, and as the user if not.

    sudo is first tried without a password, since a prompt that gets no answer counts as a failed login.
    """
    starter = _Starter(connection, deadline)
    inner = starter.shell_command
    # If sudo refuses, which is its status 1, the session goes on with the user's own shell. That saves a round trip.
    trial = f'env LC_ALL=C sudo -n {inner}; [ $? = 1 ] && echo "{starter.mark}"-refused >&2 && exec sh'
    shell = starter.start(f"exec {inner}" if connection.user == "root" else f"exec sh -c {quote(trial)}")
    refusal = f"{starter.mark}-refused\n".encode()
    shell.read_until(lambda: starter.is_ready(shell) or refusal in shell.stderr[-4096:] or _says_expired(shell))
    if refusal not in shell.stderr or _says_expired(shell):
        if starter.settle(shell):
            return Session(shell)
        return Session(plain_shell(connection, deadline), f"sudo did not work: {_complaint(shell)}")
    del shell.stderr[shell.stderr.rindex(refusal) :]
    if b"password is required" in shell.stderr or b"authentication is required" in shell.stderr:
        return _by_password(connection, deadline, starter, shell)
    shell.send(_PROLOGUE)
    return Session(shell, f"sudo did not work: {_complaint(shell)}")


def _by_password(connection: Connection, deadline: Deadline, starter: _Starter, shell: RemoteShell) -> Session:
    """Turn the user's shell into root's, by giving sudo the password."""
    prompt = f"{starter.mark}-password"

    def attempt(secret: str) -> bool:
        nonlocal shell
        command = f"exec sudo -S -p {prompt} {starter.shell_command}"
        if shell.is_closing:  # sshd may close an idle session while a person types the password
            shell = starter.start(command)
        else:
            shell.stderr.clear()
            shell.send(f"{command}\n")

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
    if accepted is None:
        reason = f"sudo needs a password, and {password.why_not_sent(system)}"
    elif accepted:
        reason = f"sudo did not work: {_complaint(shell)}"
    else:
        reason = f"sudo rejected the password for {who}; check {password.source}"
    if accepted is None and not shell.is_closing:
        shell.send(_PROLOGUE)
    else:
        shell.close()
        shell = plain_shell(connection, deadline)
    return Session(shell, reason, not accepted and password.is_refused_for(system))


def _says_expired(shell: RemoteShell) -> bool:
    return bool(EXPIRED.search(shell.stderr[-4096:].decode(errors="replace")))


def _complaint(shell: RemoteShell) -> str:
    if b"exec: " in shell.stderr and b"Permission denied" in shell.stderr:
        return "its rule for this user has NOEXEC, so a root shell can run nothing"
    return ShellOutput(1, b"", bytes(shell.stderr[-4096:])).complaint.rpartition("-password")[2]
