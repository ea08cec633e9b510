"""Reaches a host over SSH, and becomes root with sudo."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager

from cpuaudit.errors import AuditError
from cpuaudit.model.method import Method
from cpuaudit.transports.address import Address
from cpuaudit.transports.deadline import Deadline
from cpuaudit.transports.shell import Session
from cpuaudit.transports.ssh.client import SshClient
from cpuaudit.transports.ssh.connection import LOST
from cpuaudit.transports.ssh.session import root_shell


class SshTransport:
    """One host, at the first of its addresses that answers."""

    method = Method.SSH

    def __init__(self, client: SshClient, addresses: list[Address], system: str | None = None) -> None:
        self._client, self._addresses = client, addresses
        self._system = system  # hosts of one system share a password

    @contextmanager
    def open(self, deadline: Deadline) -> Iterator[Session]:
        with self._client.connect(self._addresses, deadline, self._system) as connection:
            yield root_shell(connection, deadline)


class ControllerTransport:
    """A system's active controller, over the connection that is open to it already."""

    method = Method.SSH

    def __init__(self, client: SshClient) -> None:
        self._client = client

    @contextmanager
    def open(self, deadline: Deadline) -> Iterator[Session]:
        try:
            yield root_shell(self._client.controller(), deadline)
        except LOST:
            raise AuditError("the connection was lost after login; try again") from None
