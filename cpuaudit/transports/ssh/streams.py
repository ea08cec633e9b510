"""The byte streams that reach a host's sshd without a jump host: a TCP connection, or a ProxyCommand."""

from __future__ import annotations

import socket
import subprocess
import threading
from contextlib import ExitStack, suppress

from cpuaudit.errors import Unreachable
from cpuaudit.transports.deadline import Deadline
from cpuaudit.transports.ssh.config import HostConfig

# A ProxyCommand often logs in to a bastion, whose sshd by default drops some logins once 10 are under way.
_starting_proxies = threading.Semaphore(8)
_LONGEST_TURN_SECONDS = 5  # so that hosts that are down do not hold up the rest


def over_tcp(config: HostConfig, deadline: Deadline) -> socket.socket:
    where = f"{config.hostname} port {config.port}"
    try:
        connection = socket.create_connection((config.hostname, config.port), deadline.remaining)
    except (socket.gaierror, UnicodeError):
        raise Unreachable(
            f"cannot resolve the name {config.hostname}; check it, or for a file write ./{config.alias}"
        ) from None
    except OSError as error:
        cause = error.strerror or f"timed out after {deadline.seconds:g} s"
        raise Unreachable(f"cannot connect to {where}: {cause}; check that the host is up and runs sshd") from None
    connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    return connection


def over_proxy(command: str, deadline: Deadline, cleanup: ExitStack) -> socket.socket:
    """Start a ProxyCommand. Only a few start at once, and each keeps its turn until the host has greeted it."""
    with deadline.paused():
        _starting_proxies.acquire()
    try:
        if deadline.expired:
            raise EOFError
        ours, theirs = socket.socketpair()
        with theirs:
            proxy = subprocess.Popen(
                ["sh", "-c", f"exec {command}"],
                stdin=theirs.fileno(),
                stdout=theirs.fileno(),
                stderr=subprocess.DEVNULL,
            )
        cleanup.callback(proxy.wait)
        cleanup.callback(proxy.kill)
        ours.settimeout(min(_LONGEST_TURN_SECONDS, deadline.remaining / 2))
        with suppress(OSError):
            ours.recv(1, socket.MSG_PEEK)
        return ours
    finally:
        _starting_proxies.release()
