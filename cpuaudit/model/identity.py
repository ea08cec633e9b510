"""Which host is which. A host is a system and a name, since every subcloud has its own controller-0."""

from __future__ import annotations

import re
from collections.abc import Sequence

# What stands as the target of evidence that has no address.
LOCAL_TARGET, STANDARD_INPUT = "local", "standard input"
# `collect` names each bundle, subcloud and host NAME_YYYYMMDD.HHMMSS.
_COLLECT_NAME = re.compile(r"(.+)_(\d{4})(\d\d)(\d\d)\.(\d\d)(\d\d)(\d\d)")
_ARCHIVE_SUFFIX = re.compile(r"(?i)\.(?:tar(?:\.(?:gz|xz|bz2|zst))?|tgz|txz|tbz2?|tzst|zip)$")
_DATE_STAMP = re.compile(r"[-_.]?(?<!\d)20\d\d-?[01]\d-?[0-3]\d(?:[-_.T]?\d\d[-:]?\d\d(?:[-:]?\d\d)?)?(?!\d)")
_NAMES_NO_SYSTEM = (
    "",
    ".",
    "..",
    "root",
    "rootfs",
    "ALL_NODES",
    "SELECT_NODES",
    "SUBCLOUDS",
    "ALL_SUBCLOUDS",
    "SELECT_SUBCLOUDS",
)


def unpacked_name(name: str) -> str:
    """The name of the folder that an archive unpacks to."""
    return _ARCHIVE_SUFFIX.sub("", name)


def is_named_like_an_archive(name: str) -> bool:
    return unpacked_name(name) != name


def collected(name: str) -> tuple[str, str] | None:
    """Return the host's name and the time from the name of a folder or archive that `collect` made."""
    match = _COLLECT_NAME.fullmatch(unpacked_name(name))
    return (match[1], "{}-{}-{}T{}:{}:{}".format(*match.groups()[1:])) if match else None


def system_in_path(names: Sequence[str], host: str | None) -> str | None:
    """The system that the folders and archives above a host's files name, without their date stamps."""
    short_host = short_name(host or "")
    is_the_host = re.compile(rf"(?:.*[-_])?{re.escape(short_host)}(?:\..*)?|sosreport-.*")
    undated = (_DATE_STAMP.sub("", unpacked_name(name)) for name in names)
    kept = [
        name for name in undated if name not in _NAMES_NO_SYSTEM and not (host and is_the_host.fullmatch(name.lower()))
    ]
    return "/".join(dict.fromkeys(kept)) or None


def system_in_address(address: str, host: str | None) -> str | None:
    """Name a StarlingX controller's system after the address that reached it, unless that is its own name."""
    is_by_own_name = address.lower() == (host or "").lower()
    return address if host and re.fullmatch(r"controller-[01]", host) and not is_by_own_name else None


def system_in_target(target: str) -> str | None:
    """The system that a whole target names: a path without its date stamps, or an address without its user."""
    if "/" in target.removeprefix("ssh://") or is_named_like_an_archive(target) or target.endswith(".json"):
        return system_in_path(target.removesuffix(".json").split("/"), None)
    return re.sub(r"^(?:ssh://)?(?:.*@)?", "", target)


def label(system: str | None, name: str | None, target: str) -> str:
    """What a host is called in every report."""
    if system and name and system != name:
        return f"{system}/{name}"
    return name or system or target


def short_name(host: str) -> str:
    """A host's name without its domain, for telling whether two sources mean one host."""
    return host.partition(".")[0].lower()
