"""Sorts what the user named into hosts to log in to, and files to read."""

from __future__ import annotations

import os
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING

from cpuaudit.errors import UsageError
from cpuaudit.scanning.request import Request
from cpuaudit.text import decode, hide_passwords
from cpuaudit.transports.address import Address

if TYPE_CHECKING:
    from cpuaudit.transports.ssh.head_start import HeadStart

_FILE_SUFFIXES = (".txt", ".log", ".json", ".tar", ".gz", ".tgz", ".xz", ".zip", ".zst", ".bz2", ".yaml")


@dataclass
class Targets:
    """The user's targets, by kind."""

    addresses: dict[str, Address] = field(default_factory=dict)
    paths: list[str] = field(default_factory=list)
    listings: list[str] = field(default_factory=list)  # kubectl's output, given beside the hosts that it describes


def classify(request: Request) -> Targets:
    found = Targets()
    for word in dict.fromkeys((*request.targets, *_listed_in(request.hosts_file))):
        has_password = hide_passwords(word) != word and not os.path.exists(word)  # a path would be quoted in full
        if word.startswith("ssh://") or has_password:
            found.addresses[word] = Address.parse(word)
        elif word in ("-", ".", "..") or "/" in word or (os.path.exists(word) and not os.path.isdir(word)):
            found.paths.append(word)
        elif os.path.isdir(word):
            raise UsageError(f"{word} could be a folder or a host; write ./{word} or ssh://{word}")
        elif word.endswith(_FILE_SUFFIXES):
            found.paths.append(word)
        else:
            found.addresses[word] = Address.parse(word)
    listings = list(filter(_is_pod_listing, found.paths))
    if found.addresses or request.names_more_than_targets or len(listings) < len(found.paths):
        found.listings, found.paths = listings, [path for path in found.paths if path not in listings]
    return found


def start_connecting(request: Request) -> HeadStart | None:
    """Start to connect, if a run is of one host that is reached directly. A fleet would hardly notice the gain."""
    is_direct = not (request.ssh.via or request.ssh.jump or request.debug_pods)
    reads_api_first = request.kube_json or request.kubeconfig or request.context  # which may fail, or take long
    if len(request.targets) != 1 or request.names_more_than_targets or reads_api_first or not is_direct:
        return None
    address = next(iter(classify(request).addresses.values()), None)
    if address is None:
        return None
    request.refuse_contradictions()
    from cpuaudit.transports.ssh.head_start import HeadStart

    return HeadStart(address, request.ssh, request.timeout)


def _is_pod_listing(path: str) -> bool:
    from cpuaudit.sources.archive import streams  # which `start_connecting` should not wait for

    with suppress(OSError):
        if os.path.isfile(path):
            with open(path, "rb") as file:
                return streams.is_pod_listing(file.read(400))
    return False


def _listed_in(hosts_file: str | None) -> list[str]:
    if hosts_file is None:
        return []
    try:
        lines = decode(Path(hosts_file).read_bytes()).splitlines()
    except OSError as error:
        raise UsageError(f"cannot read the hosts file {hosts_file}: {error.strerror}") from None
    listed = list(filter(None, (line.partition("#")[0].strip() for line in lines)))
    if not listed:
        raise UsageError(f"the hosts file {hosts_file} names no host; write one a line")
    return listed
