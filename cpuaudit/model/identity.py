"""Which host is which. A host is a system and a name, since every subcloud has its own controller-0."""

from __future__ import annotations

import re
from collections.abc import Iterable
from datetime import datetime, timedelta
from enum import Enum, auto
from typing import NamedTuple

from cpuaudit.model import file_names

# What stands as the target of evidence that has no address.
LOCAL_TARGET, STANDARD_INPUT = "local", "standard input"
_NAMES_NO_SYSTEM = re.compile(r"\.{0,2}|root(?:fs)?|(?:ALL|SELECT)_NODES|(?:ALL_|SELECT_)?SUBCLOUDS|tar \d+")
_SHORT_ID = 12  # digits of a container's ID, as the shortest listing has them
_STATIC_POD_HASH = 32
# A bundle's time is in the host's own zone, and a sosreport gives only the day.
_MOST_CLOCKS_DIFFER = timedelta(hours=38)


class Sameness(Enum):
    """Whether two readings are of one host."""

    SAME = auto()
    DIFFERENT = auto()
    CANNOT_TELL = auto()


class Reading(NamedTuple):
    """What was recorded of a host when it was read, or when that was tried."""

    name: str | None = None
    system: str | None = None
    pods: frozenset[str] = frozenset()  # from `pod_keys`
    address: str | None = None  # the target that led to it
    via: str | None = None  # the controller on the way
    was_read: bool = True


def name_of_path(path: str) -> str:
    """Return what messages call a path that the user gave. `-` is standard input."""
    return STANDARD_INPUT if path == "-" else path


def site_of(system: str | None) -> str | None:
    """Return a system's own name, without the folders that it was found in."""
    return system and system.rpartition("/")[2]


def compare(one: Reading, other: Reading) -> Sameness:
    """Say whether two readings are of one host. A name alone never shows that they are."""
    if not one.was_read:
        return _compare_attempt(one, other)
    if not other.was_read:
        return _compare_attempt(other, one)
    if are_different_names(one.name, other.name):
        return Sameness.DIFFERENT
    has_one_site = site_of(one.system) == site_of(other.system)
    if not one.pods.isdisjoint(other.pods):
        # Hosts that were cloned from one image have pods in common too.
        return Sameness.SAME if has_one_site else Sameness.CANNOT_TELL
    has_one_address = one.address is not None and one.address == other.address
    if one.system and other.system and not has_one_site and not has_one_address:
        return Sameness.DIFFERENT
    return Sameness.CANNOT_TELL


def _compare_attempt(attempt: Reading, other: Reading) -> Sameness:
    """Compare an attempt that read nothing, so that only its target is known."""
    if _is_target_of(attempt, other):
        is_by_another_way = attempt.via and other.via and attempt.via != other.via
        return Sameness.CANNOT_TELL if is_by_another_way else Sameness.SAME
    may_be_its_system = attempt.address == other.address or None in (attempt.system, other.system)
    if may_be_its_system and not are_different_names(attempt.name, other.name):
        return Sameness.CANNOT_TELL
    return Sameness.DIFFERENT


def _is_target_of(attempt: Reading, host: Reading) -> bool:
    """Return whether an attempt was aimed at a host, or at its whole system."""
    address = _without_user(attempt.address)
    has_only_an_address = attempt.name is None or address.lstrip("[").startswith(attempt.name)
    if attempt.system != host.system:
        # A controller's system is named after its address, but only once it has answered.
        return has_only_an_address and host.system is not None and host.system in (address, attempt.name)
    if attempt.system and attempt.name in (None, host.name):
        return True
    return (
        bool(address) and address == _without_user(host.address) and (has_only_an_address or attempt.name == host.name)
    )


def may_be_listed_as(host: Reading, node: Reading) -> bool:
    """Return whether a host can be a node of a listing of the API, which names no system and may name no pod."""
    sameness = compare(host._replace(system=None), node._replace(system=None))
    return sameness is Sameness.SAME or (sameness is Sameness.CANNOT_TELL and host.name is not None and not node.pods)


def are_different_names(one: str | None, other: str | None) -> bool:
    """Return whether two names show that their hosts are different. Either may be unknown, or lack its domain."""
    if not one or not other:
        return False
    if "." in one and "." in other:
        return one.lower() != other.lower()
    return short_name(one) != short_name(other)


def pod_keys(uids: Iterable[str | None], container_ids: Iterable[str | None]) -> frozenset[str]:
    """Return the pods' UIDs and the containers' IDs that only one host can have."""
    own_uids = (uid for uid in uids if uid and len(uid) != _STATIC_POD_HASH)
    return frozenset((*own_uids, *(each[:_SHORT_ID] for each in container_ids if each)))


def is_newer(time: str | None, other: str | None) -> bool:
    """Return whether one ISO time is sure to be later than another."""
    if not time or not other:
        return False
    if len(time) == len(other):  # both are in UTC, or both in the host's own zone, or both are days
        return time > other
    try:
        first, second = (datetime.fromisoformat(each[:19]) for each in (time, other))
    except ValueError:
        return False
    return first - second > _MOST_CLOCKS_DIFFER


def system_at(address: str, host: str | None, via: str | None) -> str | None:
    """Name the system of a host that answered at an address, perhaps through the controller `via`.

    Every StarlingX system has a controller-0, so one that answers under another name is named after that. Behind a
    controller such a name is a subcloud's, unless it is an IP address or one of that controller's own names.
    """
    if not re.fullmatch(r"controller-[01]", host or "") or address.lower() == host:
        return via
    if via and re.fullmatch(r"[\d.]+|.*:.*|localhost|(?:oam|pxe)?controller(?:[-.].*)?", address.lower()):
        return via
    return address


def system_in_target(target: str) -> str | None:
    """Return the system that a whole target names: a path without its date stamps, or an address without its user."""
    is_path = "/" in target.removeprefix("ssh://") or file_names.is_named_like_an_archive(target)
    if is_path or target.endswith(".json"):
        return system_in_path(target.removesuffix(".json").split("/"), None)
    return _without_user(target)


def system_in_path(names: Iterable[str], host: str | None) -> str | None:
    """Return the system that the folders and archives above a host's files name, without their date stamps."""
    is_the_host = re.compile(rf"(?:.*[-_])?{re.escape(short_name(host or ''))}(?:\..*)?|sosreport-.*")
    kept = [
        name
        for name in map(file_names.undated, names)
        if not _NAMES_NO_SYSTEM.fullmatch(name) and not (host and is_the_host.fullmatch(name.lower()))
    ]
    return "/".join(dict.fromkeys(kept)) or None


def _without_user(target: str | None) -> str:
    return re.sub(r"^(?:ssh://)?(?:[^/]*@)?", "", target or "")


def label(system: str | None, name: str | None, target: str) -> str:
    """What a host is called in every report."""
    if system and name and system != name:
        return f"{system}/{name}"
    return name or system or target


def short_name(host: str) -> str:
    """Return a host's name without its domain."""
    return host.partition(".")[0].lower()
