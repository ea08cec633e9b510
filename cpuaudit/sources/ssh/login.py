"""Authentication: the agent, key files and the password, within a small MaxAuthTries."""

from __future__ import annotations

import os
import socket
from collections.abc import Callable, Iterator
from contextlib import suppress
from pathlib import Path

import paramiko
from cryptography.exceptions import UnsupportedAlgorithm
from paramiko.agent import AgentSSH
from paramiko.pkey import UnknownKeyType

from cpuaudit.errors import AuditError
from cpuaudit.sources.deadline import Deadline
from cpuaudit.sources.ssh.config import HostConfig
from cpuaudit.sources.ssh.terminal import Password, Terminal

_UNLOADABLE = (OSError, TypeError, ValueError, UnsupportedAlgorithm, paramiko.SSHException, UnknownKeyType)


class Credentials:
    """Shared by a run's connections, so that nothing is asked twice."""

    def __init__(self, terminal: Terminal) -> None:
        self.password = Password(terminal)
        self._terminal = terminal
        self._loaded: dict[tuple[str, bool], paramiko.PKey | None] = {}
        self._accepted: set[bytes] = set()

    def log_in(
        self, connect: Callable[[], paramiko.Transport], config: HostConfig, deadline: Deadline
    ) -> paramiko.Transport:
        """`connect` gives a live transport: a new one if the server hung up after too many keys."""
        with socket.socket(socket.AF_UNIX) as agent_socket:
            deadline.closes(agent_socket.close)
            agent_socket.settimeout(deadline.remaining)
            for key in self._keys(config, agent_socket, deadline):
                transport = connect()
                try:
                    transport.auth_publickey(config.user, key)
                except paramiko.BadAuthenticationType:
                    break
                except (paramiko.SSHException, EOFError):
                    continue
                if transport.is_authenticated():
                    self._accepted.add(key.asbytes())
                    return transport
                break  # the key was accepted, and the server wants a password as well
        return self._by_password(connect, config, deadline)

    def _by_password(
        self, connect: Callable[[], paramiko.Transport], config: HostConfig, deadline: Deadline
    ) -> paramiko.Transport:
        who = f"{config.user}@{config.alias}"
        methods = _methods(connect, config.user)
        if connect().is_authenticated():
            return connect()
        if not {"password", "keyboard-interactive"} & set(methods):
            locked = [
                path
                for (path, unlock), key in self._loaded.items()
                if unlock and key is None and path in config.identity_files
            ]
            advice = (
                f"{locked[0]} needs its passphrase: add it to ssh-agent"
                if locked
                else "give one with -i, or another user with -l"
            )
            raise AuditError(f"login as {who} was refused: no key was accepted; {advice}")

        def attempt(secret: str) -> bool:
            transport = connect()
            with suppress(paramiko.AuthenticationException):
                transport.auth_password(config.user, secret)
            if deadline.expired:
                raise EOFError  # a host that hangs has not rejected the password
            return transport.is_authenticated()

        accepted = self.password.use("login", who, deadline, attempt)
        if accepted:
            return connect()
        if accepted is None:
            raise AuditError(f"login as {who} was refused: no key was accepted, and {self.password.why_not_sent}")
        raise AuditError(f"login as {who} was refused: wrong password; check the user and CPUAUDIT_PASSWORD")

    def _keys(self, config: HostConfig, agent_socket: socket.socket, deadline: Deadline) -> Iterator[paramiko.PKey]:
        """The likeliest first: one that worked on another host, then those that the configuration names."""
        files = [path for path in config.identity_files if os.path.exists(path)]
        plain = {path: self._load(path, unlock=False) for path in files}
        public = {path: _public_half(path) for path in files}
        from_agent = _agent_keys(config.agent_socket, agent_socket)
        named = [key for key in from_agent if key.get_base64() in public.values()]
        others = [] if config.identities_only else [key for key in from_agent if key not in named]
        unlocked = (self._loaded.get((path, True)) for path in files)
        ready = {key.asbytes(): key for key in (*filter(None, (*plain.values(), *unlocked)), *named, *others)}
        yield from sorted(ready.values(), key=lambda key: key.asbytes() not in self._accepted)
        for path in files:
            if plain[path] is None and public[path] not in {key.get_base64() for key in ready.values()}:
                with self._terminal.turn(deadline):
                    key = self._load(path, unlock=True)
                if key:
                    yield key

    def _load(self, path: str, *, unlock: bool) -> paramiko.PKey | None:
        if (path, unlock) not in self._loaded:
            passphrase = self._terminal.ask(f"passphrase for {path}: ", secret=True) if unlock else None
            try:
                key = paramiko.PKey.from_path(path, passphrase.encode() if passphrase else None)  # type: ignore[arg-type]
            except _UNLOADABLE:
                key = None
            self._loaded[path, unlock] = key
        return self._loaded[path, unlock]


def _methods(connect: Callable[[], paramiko.Transport], user: str) -> list[str]:
    """Asking counts as a try, so it may be the one after which the server hangs up."""
    for _ in range(2):
        try:
            connect().auth_none(user)
        except paramiko.BadAuthenticationType as error:
            return list(error.allowed_types)
        except (paramiko.SSHException, EOFError):
            continue
        break
    return []


def _public_half(path: str) -> str | None:
    with suppress(OSError, IndexError, ValueError):
        return Path(path if path.endswith(".pub") else path + ".pub").read_text().split()[1]
    return None


def _agent_keys(path: str | None, connection: socket.socket) -> list[paramiko.PKey]:
    """paramiko's own Agent class ignores IdentityAgent."""
    agent = AgentSSH()
    with suppress(OSError, paramiko.SSHException):
        if path:
            connection.connect(path)
            agent._connect(connection)  # type: ignore[attr-defined]
    return list(agent.get_keys())
