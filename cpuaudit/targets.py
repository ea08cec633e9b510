"""Turns what the user named into work: hosts to log in to, and files to read."""

from __future__ import annotations

import os
import sys
from collections.abc import Callable, Iterator
from contextlib import ExitStack
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

from cpuaudit.audit import Judgement
from cpuaudit.capture import Capture, Item, Kind, Missing
from cpuaudit.errors import AuditError, UsageError
from cpuaudit.request import Request
from cpuaudit.sources import archive, limits, paste, streams
from cpuaudit.sources.address import Address
from cpuaudit.sources.local import LocalReader
from cpuaudit.survey import Surveyor
from cpuaudit.text import decode

_FILE_SUFFIXES = (".txt", ".log", ".json", ".tar", ".gz", ".tgz", ".xz")
_LOOSE_FILES = ("cpu_manager_state", "daemon.log", "kubelet.log")


class Job(NamedTuple):
    source: str
    run: Callable[[Surveyor], list[Judgement]]
    name: str | None = None  # what to call the host if it says nothing
    may_be_gone: bool = False


@dataclass
class Targets:
    addresses: dict[str, Address] = field(default_factory=dict)
    paths: list[str] = field(default_factory=list)


def classify(request: Request) -> Targets:
    found = Targets()
    for word in dict.fromkeys((*request.targets, *_listed_in(request.hosts_file))):
        if word.startswith("ssh://"):
            found.addresses[word] = Address.parse(word)
        elif word in ("-", ".", "..") or "/" in word or (os.path.exists(word) and not os.path.isdir(word)):
            found.paths.append(word)
        elif os.path.isdir(word):
            raise UsageError(f"{word} could be a folder or a host; write ./{word} or ssh://{word}")
        elif word.endswith(_FILE_SUFFIXES):
            found.paths.append(word)
        else:
            found.addresses[word] = Address.parse(word)
    return found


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


def demo_job() -> Job:
    def run(surveyor: Surveyor) -> list[Judgement]:
        with (Path(__file__).parent / "data/demo.tar.gz").open("rb") as stream:
            return _read_archive("the demo capture", stream, surveyor)

    return Job("the demo capture", run)


def file_jobs(paths: list[str], cleanup: ExitStack) -> Iterator[Job]:
    """Each file is opened once, as it may be a pipe. Text files given together are one host."""
    texts: list[tuple[str, Any, str | None]] = []
    for path in paths:
        name = "standard input" if path == "-" else path
        if path != "-" and os.path.isdir(path):
            yield Job(path, partial(_read_folder, path))
            continue
        try:
            raw = sys.stdin.buffer if path == "-" else cleanup.enter_context(open(path, "rb"))  # noqa: SIM115
            stream = streams.uncompressed(raw)
        except streams.DAMAGE as error:
            yield Job(name, partial(_unreadable, name, error))
            continue
        if stream.is_tar:
            yield Job(name, partial(_read_archive, name, stream))
        else:
            texts.append((name, stream, path if os.path.isfile(path) and not stream.was_compressed else None))
    if texts:
        yield Job(", ".join(name for name, _, _ in texts), partial(_read_texts, texts))


def _unreadable(name: str, error: BaseException, _: object = None) -> Any:
    raise AuditError(
        f"cannot read {name}: {getattr(error, 'strerror', None) or 'it is damaged or cut short'}; check the file"
    )


def _read_texts(texts: list[tuple[str, Any, str | None]], surveyor: Surveyor) -> list[Judgement]:
    read = []
    for name, stream, path in texts:
        try:
            read.append(streams.read_text(name, stream, path))
        except streams.DAMAGE as error:
            _unreadable(name, error)
    return [surveyor.judge(paste.capture_of(read))]


def _read_archive(name: str, stream: Any, surveyor: Surveyor) -> list[Judgement]:
    captures = archive.ArchiveReader(name, surveyor.wants_rotated_logs).read(stream)
    if not captures:
        raise AuditError(
            f"{name} holds no host's files (such as var/lib/kubelet) and no bundle; unpack it and name the files"
        )
    return _judged(captures, surveyor)


def _read_folder(path: str, surveyor: Surveyor) -> list[Judgement]:
    try:
        captures = list(_captures_under(path, path, "/" + os.path.basename(os.path.abspath(path)), surveyor))
        loose = sorted(
            str(file) for file in Path(path).iterdir() if file.name.startswith(_LOOSE_FILES) and not file.is_symlink()
        )
    except OSError as error:
        _unreadable(error.filename or path, error)
    if captures:
        return _judged(captures, surveyor)
    if not loose:
        raise AuditError(f"{path} holds no host's files (such as var/lib/kubelet) and no bundle; check the path")
    with ExitStack() as cleanup:
        return [judgement for job in file_jobs(loose, cleanup) for judgement in job.run(surveyor)]


def _captures_under(source: str, folder: str, trail: str, surveyor: Surveyor) -> Iterator[Capture]:
    entries = sorted(Path(folder).iterdir())  # a folder comes before the archive that it was unpacked from
    if any(entry.name in ("etc", "var", "proc", "sys") and not entry.is_symlink() for entry in entries):
        yield surveyor.survey(LocalReader(folder), archive.blank_capture(source, trail, "folder")).node.capture
        return
    read: set[str] = set()
    for entry in entries:
        unpacked = archive.unpacked_name(entry.name)
        if unpacked not in read and (captures := _captures_in(source, entry, trail, surveyor)):
            read.add(unpacked)
            yield from captures
    for entry in entries:
        host = archive.collected_host(entry.name)
        if host and archive.unpacked_name(entry.name) not in read:
            lost = archive.blank_capture(source, f"{trail}/{entry.name}", "folder")
            lost.add(Kind.HOSTNAME, Item(entry.name, host))
            lost.missing.append(Missing(None, f"{entry.name} is a link, or holds no host's files; unpack it again"))
            yield lost


def _captures_in(source: str, entry: Path, trail: str, surveyor: Surveyor) -> list[Capture]:
    if entry.is_symlink():
        return []
    if entry.is_dir() and trail.count("/") <= 2 * limits.ARCHIVE_DEPTH and entry.name != "report_analysis":
        return list(_captures_under(source, str(entry), f"{trail}/{entry.name}", surveyor))
    if entry.is_file() and archive.is_nested_archive(entry.name):
        with entry.open("rb") as stream:
            return archive.ArchiveReader(source, surveyor.wants_rotated_logs).read(stream, f"{trail}/{entry.name}", 2)
    return []


def _judged(captures: list[Capture], surveyor: Surveyor) -> list[Judgement]:
    """Only a system's active controller lists the pods, so its listings serve the other hosts."""
    listings = {each.system: each.of(Kind.API) for each in captures if each.method == "bundle" and each.of(Kind.API)}
    for capture in captures:
        if capture.system in listings and not capture.of(Kind.API):
            capture.items[Kind.API] = listings[capture.system]
    return [surveyor.judge(capture) for capture in captures]
