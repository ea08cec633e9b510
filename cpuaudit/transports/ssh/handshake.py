"""The start of an SSH connection: the greetings and the exchange of keys. Nothing is trusted or revealed yet."""

from __future__ import annotations

import logging
import socket
from contextlib import suppress
from functools import partial
from typing import Any

import paramiko
from paramiko.ssh_exception import IncompatiblePeer

from cpuaudit.errors import AuditError, Unreachable
from cpuaudit.transports.deadline import Deadline
from cpuaudit.transports.ssh import host_keys
from cpuaudit.transports.ssh.config import HostConfig
from cpuaudit.transports.ssh.connection import LOST

logging.getLogger("paramiko").addHandler(logging.NullHandler())  # it would print tracebacks
logging.getLogger("paramiko").propagate = False


def exchange_keys(config: HostConfig, stream: Any, deadline: Deadline) -> paramiko.Transport:
    """Start SSH on a stream. The caller must still verify the host's key, and close the transport."""
    transport = paramiko.Transport(stream)
    # The deadline is the only limit.
    transport.banner_timeout = transport.handshake_timeout = transport.auth_timeout = 86400
    stream.settimeout(1)  # paramiko's thread would wake ten times a second, for each host of a fleet
    deadline.closes(partial(close, transport))
    host_keys.prefer_known_kinds(transport, config)
    # A new TCP connection needs a round trip for each doubling of what it sends, and the evidence packs tenfold.
    transport.use_compression()
    # With any other cipher, paramiko compares each packet's MAC byte by byte in Python.
    security = transport.get_security_options()
    security.ciphers = sorted(security.ciphers, key=lambda cipher: "gcm" not in cipher)
    try:
        transport.start_client()
    except IncompatiblePeer as error:
        close(transport)
        raise AuditError(
            f"{error}, so its sshd is too old; scan a bundle, or run `cpuaudit scan --local` there"
        ) from None
    except LOST:
        cause = f"timed out after {deadline.seconds:g} s" if deadline.expired else _last_words(stream)
        close(transport)
        raise Unreachable(
            f"no SSH greeting from {config.hostname} port {config.port}: {cause}; try `ssh {config.alias}`"
        ) from None
    return transport


def close(transport: paramiko.Transport) -> None:
    stream: Any = transport.sock
    # Shutting the socket first wakes paramiko's thread, which close() would otherwise wait for.
    with suppress(*LOST):
        stream.shutdown(socket.SHUT_RDWR)
    with suppress(*LOST):
        stream.close()
        transport.close()


def _last_words(stream: Any) -> str:
    """What `nc` on a jump host had to say."""
    if isinstance(stream, paramiko.Channel) and stream.recv_stderr_ready():
        lines = stream.recv_stderr(4096).decode(errors="replace").splitlines()
        return next(
            (line for line in reversed(lines) if "nc:" in line.lower() or "ncat:" in line.lower()),
            "the connection closed",
        )
    return "the connection closed"
