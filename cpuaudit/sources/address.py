"""Where to log in: `[user@]host[:port]`, or the same after `ssh://`."""

from __future__ import annotations

import re
from dataclasses import dataclass
from typing import NamedTuple

from cpuaudit.errors import UsageError

# These go into ProxyCommand's shell, so nothing that a shell would obey is allowed.
_ADDRESS = re.compile(
    r"(?:(?P<user>\w[\w.@+-]*)@)?"
    r"(?:(?:\[(?P<bracketed>[\w:][\w:.%]*)\]|(?P<name>\w[\w.-]*))(?::(?P<port>[0-9]{1,5}))?|(?P<bare>[0-9a-fA-F.]*:[0-9a-fA-F]*:[\w:.%]*))"
)


class Address(NamedTuple):
    host: str
    user: str | None = None
    port: int | None = None

    @staticmethod
    def parse(text: str) -> Address:
        match = _ADDRESS.fullmatch(text[6:].removesuffix("/") if text.startswith("ssh://") else text)
        if not match or not 0 < int(match["port"] or 22) < 65536:
            raise UsageError(f"{text[:80]!r} is neither a file nor [user@]host[:port]")
        port = int(match["port"]) if match["port"] else None
        return Address(match["bracketed"] or match["name"] or match["bare"], match["user"], port)


@dataclass(frozen=True)
class SshOptions:
    config: str | None = None
    identities: tuple[str, ...] = ()
    user: str | None = None
    port: int | None = None
    jump: str | None = None
    via: str | None = None
    accept_new_host_keys: bool = False
