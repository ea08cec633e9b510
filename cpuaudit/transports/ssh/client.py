"""Opens connections: directly, through ProxyCommand, or through jump hosts that a run's targets share."""

from __future__ import annotations

import copy
import getpass
import threading
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import replace
from functools import partial
from typing import Any

import paramiko

from cpuaudit.errors import AuditError, Unreachable
from cpuaudit.transports.address import Address, PasswordSource, SshOptions
from cpuaudit.transports.deadline import Deadline
from cpuaudit.transports.ssh import handshake, host_keys, streams
from cpuaudit.transports.ssh.config import HostConfig, of_target, resolve
from cpuaudit.transports.ssh.connection import LOST, Connection
from cpuaudit.transports.ssh.head_start import HeadStart
from cpuaudit.transports.ssh.jump import JumpHost
from cpuaudit.transports.ssh.login import Credentials
from cpuaudit.transports.ssh.password import Account
from cpuaudit.transports.ssh.session import plain_shell
from cpuaudit.transports.ssh.terminal import Terminal

_MOST_HOPS = 8
_KEEPALIVE_SECONDS = 30


class SshClient:
    """Makes all of one run's SSH connections."""

    def __init__(
        self, options: SshOptions, timeout: float, interrupted: threading.Event, head_start: HeadStart | None = None
    ) -> None:
        self.terminal = Terminal()
        self._credentials = Credentials(self.terminal)
        self._options, self._timeout, self._interrupted = options, timeout, interrupted
        self._password = self._credentials.password(PasswordSource())
        self._head_start = head_start
        self._system: str | None = None
        self._parent: SshClient | None = None
        self._jumps: dict[tuple[str, ...], JumpHost | AuditError] = {}
        self._jump_locks: dict[tuple[str, ...], threading.RLock] = {}
        self._jump_cleanup = ExitStack()

    def for_system(self, name: str, controller: Address, password: PasswordSource) -> SshClient:
        """A client for the hosts behind one more controller. It shares this one's keys, terminal and jump hosts."""
        client = copy.copy(self)
        user = controller.user or self._options.user or (self._options.via and Address.parse(self._options.via).user)
        via = str(controller._replace(user=user or None, port=controller.port or self._options.port))
        client._options = replace(self._options, jump=",".join(self._route) or self._options.jump, via=via, user=None)
        client._password, client._system, client._parent = self._credentials.password(password), name, self
        client._jumps, client._jump_locks, client._jump_cleanup = {}, {}, ExitStack()
        return client

    def close(self) -> None:
        self._jump_cleanup.close()
        if self._parent is None:
            self.terminal.restore()

    def forget_failed_jumps(self) -> None:
        self._jumps = {route: jump for route, jump in self._jumps.items() if isinstance(jump, JumpHost)}

    @property
    def _route(self) -> tuple[str, ...]:
        jumps = [hop for hop in (self._options.jump or "none").split(",") if hop != "none"]
        return (*jumps, *([self._options.via] if self._options.via else []))

    def controller(self) -> Connection:
        return self._jump(self._route, 0).connection

    @contextmanager
    def connect(self, addresses: list[Address], deadline: Deadline, system: str | None = None) -> Iterator[Connection]:
        """Connect to the first of a host's addresses that answers."""
        with ExitStack() as cleanup:
            for address in addresses:
                try:
                    connection = self._open(self._config(address), self._route, deadline, cleanup, 0, system)
                    break
                except Unreachable:
                    if address is addresses[-1] or deadline.remaining < 1:
                        raise
            try:
                yield connection
            except LOST:
                cause = f"timed out after {deadline.seconds:g} s" if deadline.expired else "the connection was lost"
                raise AuditError(f"{cause} after login; try `ssh {connection.name} true`") from None

    def _config(self, address: Address) -> HostConfig:
        options, head_start = self._options, self._head_start
        config = head_start.config if head_start and head_start.address == address else of_target(address, options)
        if options.via and not (address.user or options.user) and config.user == getpass.getuser():
            config = replace(config, user=Address.parse(options.via).user or config.user)
        if self._system and config.hostname == config.alias:
            # Every system has a controller-0, each with a key of its own.
            config = replace(config, known_as=f"{self._system}/{config.known_as}", also_known_as=config.known_as)
        return replace(config, proxy_jump=None) if options.jump == "none" else config

    def _jump(self, route: tuple[str, ...], depth: int) -> JumpHost:
        """Return the last jump host of a route, which all targets share."""
        if self._parent and route != self._route:
            return self._parent._jump(route, depth)
        if depth > _MOST_HOPS:
            raise AuditError("ProxyJump leads round in a circle; check the ssh configuration")
        with self._jump_locks.setdefault(route, threading.RLock()):
            known = self._jumps.get(route)
            if known is None or (isinstance(known, JumpHost) and not known.connection.is_alive):
                known = self._jumps[route] = self._open_jump(route, depth)
        if isinstance(known, AuditError):
            raise type(known)(str(known))
        return known

    def _open_jump(self, route: tuple[str, ...], depth: int) -> JumpHost | AuditError:
        try:
            return JumpHost(self._log_in_to_jump(route, depth), partial(self._connect_again, route, depth))
        except AuditError as error:
            return error if self._system else type(error)(f"jump host {route[-1]}: {error}")

    def _connect_again(self, route: tuple[str, ...], depth: int) -> Connection:
        """Log in to a jump host once more. A limit on logins may show only when a command is run, so try one."""
        connection = self._log_in_to_jump(route, depth)
        with Deadline(self._timeout, self._interrupted) as deadline:
            plain_shell(connection, deadline).close()
        return connection

    def _log_in_to_jump(self, route: tuple[str, ...], depth: int) -> Connection:
        address = Address.parse(route[-1])
        if route[-1] == self._options.via:
            address = address._replace(user=address.user or self._options.user)
        config = resolve(address, self._options.config, self._options.identities)
        if config.proxy_jump and tuple(config.proxy_jump.split(",")) == route:
            config = replace(config, proxy_jump=None)  # `Host *` matches the jump host too
        with Deadline(self._timeout, self._interrupted) as deadline:
            return self._open(config, route[:-1], deadline, self._jump_cleanup, depth + 1, None)

    def _open(
        self,
        config: HostConfig,
        route: tuple[str, ...],
        deadline: Deadline,
        cleanup: ExitStack,
        depth: int,
        system: str | None,
    ) -> Connection:
        # A host that is in no known system may have a password of its own.
        is_behind_via = self._options.via and (depth == 0 or config.alias == Address.parse(self._options.via).host)
        account = Account(
            self._password, self._system or (is_behind_via and self._options.via) or system or config.alias
        )
        route = route or (tuple(config.proxy_jump.split(",")) if config.proxy_jump else ())
        transports: list[paramiko.Transport] = []

        def connect() -> paramiko.Transport:
            if deadline.expired:
                raise EOFError
            if not transports or not transports[-1].is_active():
                transports.append(self._handshake(config, route, deadline, cleanup, depth))
            return transports[-1]

        try:
            transport = self._credentials.log_in(connect, config, account, deadline)
        except LOST:
            cause = f"timed out after {deadline.seconds:g} s" if deadline.expired else "the connection closed"
            raise AuditError(f"{cause} while logging in; try `ssh {config.alias}`") from None
        transport.set_keepalive(_KEEPALIVE_SECONDS)
        return Connection(transport, config.alias, config.user, account)

    def _handshake(
        self, config: HostConfig, route: tuple[str, ...], deadline: Deadline, cleanup: ExitStack, depth: int
    ) -> paramiko.Transport:
        """Connect to a host, and verify its key."""
        transport = self._head_start.take() if self._head_start and self._head_start.config == config else None
        if transport:
            deadline.closes(partial(handshake.close, transport))
        else:
            transport = handshake.exchange_keys(config, self._stream(config, route, deadline, cleanup, depth), deadline)
        cleanup.callback(handshake.close, transport)
        key = transport.get_remote_server_key()
        host_keys.verify(key, config, self._options.accept_new_host_keys, self.terminal, deadline)
        return transport

    def _stream(
        self, config: HostConfig, route: tuple[str, ...], deadline: Deadline, cleanup: ExitStack, depth: int
    ) -> Any:
        if route:
            with deadline.paused():
                jump = self._jump(route, depth)
            return jump.tunnel(config.hostname, config.port, deadline, cleanup)
        if config.proxy_command:
            return streams.over_proxy(config.proxy_command, deadline, cleanup)
        return streams.over_tcp(config, deadline)
