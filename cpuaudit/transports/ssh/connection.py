"""One authenticated connection, and the sessions and tunnels that it carries."""

from __future__ import annotations

import threading
import time

import paramiko

from cpuaudit.transports.deadline import Deadline
from cpuaudit.transports.ssh.password import Account

LOST = (paramiko.SSHException, EOFError, OSError)
_RETRY_SECONDS = 0.05
_MOST_IDLE_RETRIES = 20


class Connection:
    """An SSH connection that has logged in."""

    def __init__(self, transport: paramiko.Transport, name: str, user: str, account: Account) -> None:
        self.name, self.user, self.account = name, user, account
        self._transport = transport
        self._sessions: list[paramiko.Channel] = []
        self._sessions_lock, self._turn = threading.Lock(), threading.Lock()
        self._has_refused = False

    @property
    def is_alive(self) -> bool:
        return self._transport.is_active()

    def session(self, command: str, deadline: Deadline) -> paramiko.Channel:
        """Run a command. Sessions are opened side by side until sshd refuses one, and from then on in turn."""
        channel = None
        if not self._has_refused:
            try:
                channel = self._open_session(deadline)
            except paramiko.SSHException:
                self._has_refused = True
        if channel is None:
            with deadline.paused():
                self._turn.acquire()
            try:
                channel = self._wait_for_session(deadline)
            finally:
                self._turn.release()
        deadline.closes(channel.close)
        channel.exec_command(command)
        return channel

    def _open_session(self, deadline: Deadline) -> paramiko.Channel:
        channel = self._transport.open_session(timeout=deadline.remaining)
        with self._sessions_lock:
            self._sessions = [each for each in self._sessions if not each.closed] + [channel]
        return channel

    def _wait_for_session(self, deadline: Deadline) -> paramiko.Channel:
        """Open a session once MaxSessions allows it: when one of ours has ended, and sshd has noticed."""
        idle_retries = 0
        while True:
            try:
                return self._open_session(deadline)
            except paramiko.SSHException:
                busy = [each for each in self._sessions if not each.closed]
                idle_retries = 0 if busy else idle_retries + 1
                if not self.is_alive or deadline.expired or idle_retries > _MOST_IDLE_RETRIES:
                    raise
            with deadline.paused():
                for _ in range(10):
                    time.sleep(_RETRY_SECONDS)
                    if not busy or any(each.closed for each in busy):
                        break

    def forward(self, host: str, port: int, deadline: Deadline) -> paramiko.Channel:
        """Ask sshd for a TCP connection to another host."""
        origin = ("127.0.0.1", 0)
        channel = self._transport.open_channel("direct-tcpip", (host, port), origin, timeout=deadline.remaining)
        deadline.closes(channel.close)
        return channel
