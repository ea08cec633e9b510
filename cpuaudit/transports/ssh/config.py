"""Resolves ssh_config. OpenSSH does it where it is installed: paramiko knows neither Include nor most of Match."""

from __future__ import annotations

import getpass
import hashlib
import os
import pwd
import re
import shutil
import socket
import subprocess
from dataclasses import dataclass

from cpuaudit.errors import UsageError
from cpuaudit.transports.address import Address, SshOptions

_DEFAULTS = {
    "port": ["22"],
    "identityfile": [f"~/.ssh/id_{kind}" for kind in ("rsa", "ecdsa", "ed25519")],
    "userknownhostsfile": ["~/.ssh/known_hosts"],
    "globalknownhostsfile": ["/etc/ssh/ssh_known_hosts"],
}


@dataclass(frozen=True)
class HostConfig:
    """The ssh configuration that applies to one host."""

    alias: str
    hostname: str
    port: int
    user: str
    identity_files: tuple[str, ...]
    certificate_files: tuple[str, ...]
    identities_only: bool
    agent_socket: str | None
    known_hosts_files: tuple[str, ...]  # new keys go into the first
    known_as: str
    proxy_command: str | None
    proxy_jump: str | None
    also_known_as: str | None = None  # a name under which a key is trusted too, but never found to have changed


def of_target(address: Address, options: SshOptions) -> HostConfig:
    """Return the configuration of a host that is to be scanned. -l and -p apply to those, and not to jump hosts."""
    address = Address(address.host, address.user or options.user, address.port or options.port)
    return resolve(address, options.config, options.identities)


def resolve(address: Address, config_file: str | None, identities: tuple[str, ...]) -> HostConfig:
    settings = {**_DEFAULTS, **(_ask_openssh if shutil.which("ssh") else _ask_paramiko)(address, config_file)}

    def setting(key: str) -> str | None:
        value = settings.get(key, ["none"])[0]
        return None if value == "none" else value

    hostname, port = setting("hostname") or address.host, address.port or int(settings["port"][0])
    user = address.user or setting("user") or getpass.getuser()
    tokens = {
        "%": "%",
        "h": hostname,
        "p": str(port),
        "r": user,
        "n": address.host,
        "d": os.path.expanduser("~"),
        "u": getpass.getuser(),
        "i": str(os.getuid()),
        "l": socket.gethostname(),
        "L": socket.gethostname().partition(".")[0],
        "k": setting("hostkeyalias") or address.host,
        "j": setting("proxyjump") or "",
    }
    tokens["C"] = hashlib.sha1("".join(tokens[key] for key in "lhprj").encode()).hexdigest()

    def expand(text: str) -> str:
        return re.sub("%(.)", lambda match: tokens.get(match[1], match[0]), text)

    def path(text: str) -> str:
        # OpenSSH expands ~ from the password database. Like most programs, we follow $HOME.
        return os.path.expanduser(os.path.expandvars(expand(text)).replace(f"{_account_home()}/.ssh/", "~/.ssh/", 1))

    agent = settings.get("identityagent", ["SSH_AUTH_SOCK"])[0]
    agent_socket = None
    if agent == "SSH_AUTH_SOCK":
        agent_socket = os.environ.get(agent)
    elif agent != "none":
        agent_socket = path(agent)
    command = setting("proxycommand")
    known_hosts = (settings[key][0] for key in ("userknownhostsfile", "globalknownhostsfile"))
    return HostConfig(
        alias=address.host,
        hostname=hostname,
        port=port,
        user=user,
        identity_files=tuple(dict.fromkeys(map(path, (*identities, *settings["identityfile"])))),
        certificate_files=tuple(map(path, settings.get("certificatefile", ()))),
        identities_only=setting("identitiesonly") == "yes",
        agent_socket=agent_socket,
        known_hosts_files=tuple(
            path(name) for names in known_hosts for name in re.split(r" (?=[/~])", names) if name != "none"
        ),
        known_as=setting("hostkeyalias") or (hostname if port == 22 else f"[{hostname}]:{port}"),
        proxy_command=expand(command) if command else None,
        proxy_jump=setting("proxyjump"),
    )


def _account_home() -> str:
    try:
        return pwd.getpwuid(os.getuid()).pw_dir.rstrip("/")
    except KeyError:
        return os.path.expanduser("~")


def _own_config() -> str:
    path = os.path.expanduser("~/.ssh/config")
    return path if os.path.exists(path) else os.devnull


def _ask_openssh(address: Address, config_file: str | None) -> dict[str, list[str]]:
    if not config_file and os.path.expanduser("~").rstrip("/") != _account_home():
        config_file = _own_config()
    options = {"-F": config_file, "-l": address.user, "-p": address.port}
    arguments = [str(word) for option, value in options.items() if value for word in (option, value)]
    done = subprocess.run(
        ["ssh", "-G", *arguments, "--", address.host],
        stdin=subprocess.DEVNULL,
        capture_output=True,
        text=True,
        errors="replace",
    )
    if done.returncode:
        complaints = [line for line in done.stderr.splitlines() if "Pseudo-terminal" not in line]
        raise UsageError(f"cannot use the ssh configuration: {complaints[0] if complaints else 'ssh -G failed'}")
    settings: dict[str, list[str]] = {}
    for line in done.stdout.splitlines():
        key, _, value = line.partition(" ")
        settings.setdefault(key, []).append(value)
    return settings


def _ask_paramiko(address: Address, config_file: str | None) -> dict[str, list[str]]:
    import paramiko

    try:
        found = paramiko.SSHConfig.from_path(config_file or _own_config()).lookup(address.host)
    except (OSError, paramiko.SSHException) as error:
        raise UsageError(f"cannot use the ssh configuration: {error}") from None
    return {key: value if isinstance(value, list) else [value] for key, value in found.items() if value}
