"""Authentication: the agent, key files and the password, within a small MaxAuthTries."""

from __future__ import annotations

import os
import socket
from collections.abc import Callable, Iterator
from contextlib import suppress

import paramiko

from cpuaudit.errors import AuditError
from cpuaudit.transports.address import PasswordSource
from cpuaudit.transports.deadline import Deadline
from cpuaudit.transports.ssh import keys
from cpuaudit.transports.ssh.config import HostConfig
from cpuaudit.transports.ssh.password import Account, Password
from cpuaudit.transports.ssh.terminal import EXPIRED, Terminal, expired_message


class Credentials:
    """A run's keys and passwords. They are shared by its connections, so that nothing is asked twice."""

    def __init__(self, terminal: Terminal) -> None:
        self._passwords: dict[PasswordSource, Password] = {}
        self._terminal = terminal
        self._loaded: dict[tuple[str, bool], paramiko.PKey | None] = {}
        self._accepted: set[bytes] = set()

    def password(self, source: PasswordSource) -> Password:
        return self._passwords.setdefault(source, Password(self._terminal, source))

    def log_in(
        self, connect: Callable[[], paramiko.Transport], config: HostConfig, account: Account, deadline: Deadline
    ) -> paramiko.Transport:
        """Try the keys, then the password.

        `connect` gives a live transport: a new one if the server hung up after too many keys.
        """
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
                    self._accepted.add(keys.fingerprint(key))
                    return transport
                break  # the key was accepted, and the server wants a password as well
        return self._by_password(connect, config, account, deadline)

    def _by_password(
        self, connect: Callable[[], paramiko.Transport], config: HostConfig, account: Account, deadline: Deadline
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
            questions: list[str] = []

            def answer(title: str, instructions: str, prompts: list[tuple[str, bool]]) -> list[str]:
                questions.extend((instructions, *(prompt for prompt, _ in prompts)))
                if EXPIRED.search(" ".join(questions)):
                    transport.close()  # the password must not be given again, as a new one
                return [secret for _ in prompts]

            with suppress(paramiko.AuthenticationException):
                if "password" in methods:
                    transport.auth_password(config.user, secret, fallback=False)
                else:
                    transport.auth_interactive(config.user, answer)
            if EXPIRED.search(" ".join(questions)):
                raise AuditError(expired_message(who))
            if deadline.expired:
                raise EOFError  # a host that hangs has not rejected the password
            return transport.is_authenticated()

        accepted = account.password.use("login", account.system, who, deadline, attempt)
        if accepted:
            return connect()
        if accepted is None:
            raise AuditError(
                f"login as {who} was refused: no key was accepted, and {account.password.why_not_sent(account.system)}"
            )
        raise AuditError(f"login as {who} was refused: wrong password; check the user and {account.password.source}")

    def _keys(self, config: HostConfig, agent_socket: socket.socket, deadline: Deadline) -> Iterator[paramiko.PKey]:
        """Return the keys to try: first one that worked on another host, then those that the configuration names."""
        files = [path for path in config.identity_files if os.path.exists(path)]
        plain = {path: self._load(path, unlock=False) for path in files}
        public = {path: keys.public_half(path) for path in files}
        from_agent = keys.agent_keys(config.agent_socket, agent_socket)
        named = [key for key in from_agent if key.get_base64() in public.values()]
        others = [] if config.identities_only else [key for key in from_agent if key not in named]
        unlocked = (self._loaded.get((path, True)) for path in files)
        ready = {key.asbytes(): key for key in (*filter(None, (*plain.values(), *unlocked)), *named, *others)}
        certificates = dict.fromkeys((*config.certificate_files, *(f"{path}-cert.pub" for path in files)))
        offers = (offer for key in ready.values() for offer in keys.with_certificates(key, certificates))
        yield from sorted(offers, key=lambda key: keys.fingerprint(key) not in self._accepted)
        for path in files:
            if plain[path] is None and public[path] not in {key.get_base64() for key in ready.values()}:
                with self._terminal.turn(deadline):
                    key = self._load(path, unlock=True)
                if key:
                    yield from keys.with_certificates(key, certificates)

    def _load(self, path: str, *, unlock: bool) -> paramiko.PKey | None:
        if (path, unlock) not in self._loaded:
            passphrase = self._terminal.ask(f"passphrase for {path}: ", secret=True) if unlock else None
            self._loaded[path, unlock] = keys.load(path, passphrase)
        return self._loaded[path, unlock]


def _methods(connect: Callable[[], paramiko.Transport], user: str) -> list[str]:
    """The ways of logging in that the server offers.

    Asking counts as a try, so it may be the one after which the server hangs up.
    """
    for _ in range(2):
        try:
            connect().auth_none(user)
        except paramiko.BadAuthenticationType as error:
            return list(error.allowed_types)
        except (paramiko.SSHException, EOFError):
            continue
        break
    return []
