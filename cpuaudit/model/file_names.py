"""What the names of folders and archives say about the hosts in them."""

from __future__ import annotations

import re

# `collect` names each bundle, subcloud and host NAME_YYYYMMDD.HHMMSS.
_COLLECT_NAME = re.compile(r"(.+)_(\d{4})(\d\d)(\d\d)\.(\d\d)(\d\d)(\d\d)")
_SOSREPORT_NAME = re.compile(r"sosreport-.+-(\d{4}-\d\d-\d\d)-\w+")
_HOST_NAME = re.compile(r"(?:controller|worker|compute|storage|master|node)-?\d+")
_ENCODED_ARCHIVE = re.compile(
    r"(?i)\.(?:tar|tgz|gz|zip)\.(?:gpg|pgp|age|enc|b64|base64|part\d*|crdownload|\d+|a[a-z])$"
)
# A browser puts a number before the suffix of a second download.
_ARCHIVE_SUFFIX = re.compile(r"(?i)(?: ?\(\d+\))?\.(?:tar|tgz|txz|tbz2?|tzst|zip)(?:\.(?:gz|xz|bz2|zst|tar|tgz|zip))*$")
_DATE_STAMP = re.compile(r"[-_.]?(?<!\d)20\d\d-?[01]\d-?[0-3]\d(?:[-_.T]?\d\d[-:]?\d\d(?:[-:]?\d\d)?)?(?!\d)")


def unpacked_name(name: str) -> str:
    """Return the name of the folder that an archive unpacks to."""
    return _ARCHIVE_SUFFIX.sub("", name)


def is_named_like_an_archive(name: str) -> bool:
    return unpacked_name(name) != name


def promises_evidence(name: str) -> bool:
    """Return whether a file's name says that it is an archive, perhaps encoded or split, or a state file."""
    return is_named_like_an_archive(name) or bool(_ENCODED_ARCHIVE.search(name)) or name == "cpu_manager_state"


def is_named_like_a_host(name: str) -> bool:
    """Return whether the name of a folder or an archive promises a host's files."""
    return any(pattern.fullmatch(unpacked_name(name)) for pattern in (_COLLECT_NAME, _SOSREPORT_NAME, _HOST_NAME))


def collected(name: str) -> tuple[str, str] | None:
    """Return the host's name and the time from the name of a folder or archive that `collect` made."""
    match = _COLLECT_NAME.fullmatch(unpacked_name(name))
    return (match[1], "{}-{}-{}T{}:{}:{}".format(*match.groups()[1:])) if match else None


def day_of_sosreport(name: str) -> str | None:
    match = _SOSREPORT_NAME.fullmatch(unpacked_name(name))
    return match[1] if match else None


def undated(name: str) -> str:
    """Return the name of a folder or an archive without its date stamp and its suffix."""
    return _DATE_STAMP.sub("", unpacked_name(name))
