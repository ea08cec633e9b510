"""A jump host, and the tunnels through it."""

from __future__ import annotations

import threading
from collections.abc import Callable
from contextlib import ExitStack, suppress
from shlex import quote

import paramiko

from cpuaudit.errors import AuditError, Unreachable
from cpuaudit.transports.deadline import Deadline
from cpuaudit.transports.ssh.connection import LOST, Connection

_CONNECT_FAILED = 2  # RFC 4254: forwarding is allowed, but the far end did not answer
_RELAYS_PER_CONNECTION = 9  # of sshd's default of 10 sessions, which leaves one for commands
_MOST_CONNECTIONS = 8


class JumpHost:
    """A host that a run's targets are reached through.

    Forwarded tunnels all share one connection. Where forwarding is refused, each takes a session, so a large fleet
    gets more connections. They are opened one at a time, which keeps within the host's MaxStartups.
    """

    def __init__(self, connection: Connection, connect_again: Callable[[], Connection]) -> None:
        self.connection, self._connect_again = connection, connect_again
        self._forwards = self._takes_more_logins = True
        self._relays = {self.connection: 0}  # how many each connection carries, or is about to
        self._counting, self._logging_in = threading.Lock(), threading.Lock()

    def tunnel(self, host: str, port: int, deadline: Deadline, cleanup: ExitStack) -> paramiko.Channel:
        forwarded = self._forward(host, port, deadline) if self._forwards else None
        return forwarded or self._relay(host, port, deadline, cleanup)

    def _forward(self, host: str, port: int, deadline: Deadline) -> paramiko.Channel | None:
        try:
            return self.connection.forward(host, port, deadline)
        except paramiko.ChannelException as error:
            if error.code == _CONNECT_FAILED:
                raise Unreachable(
                    f"{self.connection.name} cannot connect to {host} port {port}; check that the host is up"
                ) from None
            self._forwards = False
        except paramiko.SSHException:
            # paramiko keeps one refusal for all threads, so another may have taken ours.
            if not self.connection.is_alive or deadline.remaining < 1:
                raise
        return None

    def _relay(self, host: str, port: int, deadline: Deadline, cleanup: ExitStack) -> paramiko.Channel:
        """Make a tunnel with nc, since StarlingX has AllowTcpForwarding no."""
        with deadline.paused(), self._logging_in:
            connection = self._least_busy()
            self._count(connection, 1)
        cleanup.callback(self._count, connection, -1)
        # nc outlives its input, so whichever side ends takes the other along.
        relay = f"{{ cat; kill 0; }} | {{ nc -v {quote(host)} {port}; kill 0; }}"
        mark = "cpuaudit-relay"
        channel = connection.session(f"sh -c {quote(f'echo {mark}; {relay}')}", deadline)
        greeting = b""
        with suppress(OSError):  # skip what a chatty profile prints, which is not SSH
            while not greeting.endswith(f"{mark}\n".encode()) and (byte := channel.recv(1)):
                greeting = greeting[-len(mark) :] + byte
        return channel

    def _count(self, connection: Connection, change: int) -> None:
        with self._counting:
            self._relays[connection] += change

    def _least_busy(self) -> Connection:
        """Return the connection with the fewest relays, or a new one if all are full and a login is safe."""
        alive = (each for each in self._relays if each.is_alive)
        best = min(alive, key=self._relays.__getitem__, default=self.connection)
        password, system = self.connection.account
        may_log_in = self._takes_more_logins and not password.may_be_one_time(system)
        if self._relays[best] < _RELAYS_PER_CONNECTION or len(self._relays) >= _MOST_CONNECTIONS or not may_log_in:
            return best
        try:
            another = self._connect_again()
        except (AuditError, *LOST):
            self._takes_more_logins = False  # the relays will wait for their turns instead
            return best
        self._relays[another] = 0
        return another
