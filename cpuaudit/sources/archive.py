"""Reads tar archives of hosts' files in one pass: `collect` bundles, sosreports and saved captures.

Nothing is extracted, and only the wanted members are ever held.
"""

from __future__ import annotations

import io
import re
import tarfile
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from typing import IO, Any

from cpuaudit.capture import Capture, Item, Kind, Missing
from cpuaudit.errors import AuditError
from cpuaudit.sources import limits, saved, streams, wanted
from cpuaudit.sources.collector import Collector
from cpuaudit.sources.wanted import Want

TOP_FOLDERS = ("etc", "var", "proc", "sys", "run", "opt", "usr", "sos_commands")
_WANTS = (*wanted.SAMPLE, wanted.LOGS, *wanted.COLLECTED, wanted.ROTATED_LOGS)
_TOP_FOLDER = re.compile(f"(?=/(?:{'|'.join(TOP_FOLDERS)})/)")
_STAMPED = re.compile(r"([^/]+)_(\d{8}\.\d{6})(?=[/.]|$)")
_SUFFIX = r"\.(?:tar|tgz|tar\.gz|tar\.xz|txz)$"
_NESTED = re.compile(rf"(?:^|/)(?!report_)[^/]+{_SUFFIX}")
_MOST_DEFERRED = 48 * limits.MIB
_EXTENSION_HEADERS = (tarfile.GNUTYPE_LONGNAME, tarfile.GNUTYPE_LONGLINK, tarfile.XHDTYPE, tarfile.XGLTYPE)


def is_nested_archive(name: str) -> bool:
    return bool(_NESTED.search(name)) and "/var/" not in name and "/etc/" not in name


def unpacked_name(name: str) -> str:
    return re.sub(_SUFFIX, "", name)


def collected_host(name: str) -> str | None:
    """The host whose folder or archive this is, if `collect` named it."""
    match = _STAMPED.fullmatch(unpacked_name(name))
    return match[1] if match else None


def blank_capture(source: str, trail: str, method: str) -> Capture:
    """`trail` is the path from the bundle's own folder to the host's, which names its subcloud and its time."""
    stamped = _STAMPED.findall(trail)
    names = list(dict.fromkeys(name for name, _ in stamped))
    systems = [name for name in names[:-1] if name not in ("ALL_NODES", "SELECT_NODES")]
    capture = Capture(source, method, system=systems[-1] if systems else None)
    if stamped:
        digits = stamped[-1][1]
        capture.taken_at = "{}{}-{}-{}T{}:{}:{}".format(*re.findall(r"\d\d", digits))
    return capture


class _StrictHeader(tarfile.TarInfo):
    """tarfile takes a missing or damaged header for the end of the archive, and loads a long name of any size."""

    @classmethod
    def fromtarfile(cls, archive: tarfile.TarFile) -> Any:
        try:
            return super().fromtarfile(archive)
        except tarfile.HeaderError as error:
            if type(error).__name__ == "EOFHeaderError":
                raise
            raise EOFError from None

    def _proc_member(self, archive: tarfile.TarFile) -> Any:
        if self.type in _EXTENSION_HEADERS and self.size > limits.MIB:
            raise AuditError("an archive header is over the limit of 1 MiB")
        return super()._proc_member(archive)  # type: ignore[misc]


@dataclass
class _Host:
    collector: Collector = field(default_factory=lambda: Collector(_WANTS))
    rotated: dict[str, bytes] = field(default_factory=dict)


class ArchiveReader:
    def __init__(self, source: str, wants_rotated_logs: Callable[[Capture], bool]) -> None:
        self._source, self._wants_rotated_logs = source, wants_rotated_logs
        self._members = self._bytes = self._deferred = 0

    def read(self, stream: Any, trail: str = "", depth: int = 1) -> list[Capture]:
        if depth > limits.ARCHIVE_DEPTH:
            raise AuditError(f"{self._source} nests archives more than {limits.ARCHIVE_DEPTH} deep; unpack it first")
        captures: list[Capture] = []
        hosts: dict[str, _Host] = {}
        whole = True
        try:
            for name, member in self._members_of(streams.uncompressed(stream)):
                if member and name.endswith("/" + saved.MEMBER):
                    captures += saved.load(self._source, member.read(limits.HOST_BYTES + 1))
                elif member and is_nested_archive(name):
                    captures += self.read(member, trail + name, depth + 1)
                else:
                    self._route(hosts, name, member)
        except (tarfile.TarError, *streams.DAMAGE):
            whole = False
        own = [self._finish(trail + prefix, hosts[prefix]) for prefix in _outermost(hosts)]
        if not own and not captures and depth > 1 and (not whole or _STAMPED.search(trail.rpartition("/")[2])):
            own = [self._finish(trail, _Host())]  # a host that was lost must not go unmentioned
        if not whole:
            reason = f"{trail.rpartition('/')[2] or self._source} is damaged or cut short; copy it again"
            if not own and not captures:
                raise AuditError(reason)
            for capture in own or captures[-1:]:
                capture.missing.append(Missing(None, reason))
        return captures + own

    def _members_of(self, stream: Any) -> Iterator[tuple[str, IO[bytes] | None]]:
        with tarfile.open(fileobj=stream, mode="r|", bufsize=2**16, tarinfo=_StrictHeader) as archive:
            while member := archive.next():
                archive.members.clear()  # type: ignore[attr-defined]
                self._count(member)
                name = "/" + member.name.removeprefix("./").strip("/")
                yield name, archive.extractfile(member) if member.isreg() else None
        while stream.read(limits.MIB):  # gzip's checksum comes last
            self._count(tarfile.TarInfo(), limits.MIB)

    def _count(self, member: tarfile.TarInfo, padding: int = 0) -> None:
        self._members += 1
        self._bytes += member.size + padding
        if self._members > limits.ARCHIVE_MEMBERS:
            raise AuditError(
                f"{self._source} is over the limit of {limits.ARCHIVE_MEMBERS:,} members; scan its hosts one by one"
            )
        if member.size > limits.MEMBER_BYTES or self._bytes > limits.ARCHIVE_BYTES:
            sizes = (
                f"{limits.MEMBER_BYTES // limits.GIB} GiB a member and {limits.ARCHIVE_BYTES // limits.GIB} GiB in all"
            )
            raise AuditError(f"{self._source} is over the size limit of {sizes}; scan its hosts one by one")

    def _locate(self, name: str) -> tuple[str, str, Want] | None:
        for top in _TOP_FOLDER.finditer(name):
            prefix, path = name[: top.start()], name[top.start() :]
            if want := wanted.owner_of(_WANTS, path):
                return prefix, path, want
        return None

    def _route(self, hosts: dict[str, _Host], name: str, member: IO[bytes] | None) -> None:
        # An archive need not have entries for folders, and only the folders of pods' logs matter.
        if folder := re.match(r"(.*/var/log/pods/[^/]+)/[^/]+(?=/)", name):
            self._route(hosts, folder[1], None)
            name, member = folder[0], None
        located = self._locate(name)
        if located is None:
            return
        prefix, path, want = located
        if prefix not in hosts and len(hosts) >= limits.ARCHIVE_HOSTS:
            raise AuditError(f"{self._source} is over the limit of {limits.ARCHIVE_HOSTS:,} hosts; scan it in parts")
        host = hosts.get(prefix) or hosts.setdefault(prefix, _Host())
        if want.how == "listing":
            host.collector.add_kept(want, path, "")
        elif member and want is wanted.ROTATED_LOGS:
            self._defer(host, path, member)
        elif member:
            host.collector.add_stream(want, path, member)

    def _defer(self, host: _Host, path: str, member: IO[bytes]) -> None:
        """Rotated logs wait, still compressed, until the rest shows whether they are wanted."""
        room = _MOST_DEFERRED - self._deferred
        data = member.read(min(room, limits.ROTATION_BYTES) + 1)
        if len(data) <= min(room, limits.ROTATION_BYTES):
            host.rotated[path] = data
            self._deferred += len(data)
        else:
            rest: Any = streams.Replay(data, member)
            host.collector.add_stream(wanted.ROTATED_LOGS, path, rest)

    def _finish(self, trail: str, host: _Host) -> Capture:
        def filled() -> Capture:
            method = "bundle" if host.collector.is_from_collect else "archive"
            capture = host.collector.fill(blank_capture(self._source, trail, method))
            for name, _ in _STAMPED.findall(trail)[-1:]:
                capture.add(Kind.HOSTNAME, Item(trail, name))
            return capture

        self._deferred -= sum(map(len, host.rotated.values()))
        capture = filled()
        if not host.rotated or not self._wants_rotated_logs(capture):
            return capture
        for path, data in host.rotated.items():
            host.collector.add_stream(wanted.ROTATED_LOGS, path, io.BytesIO(data))
        return filled()


def _outermost(hosts: dict[str, _Host]) -> list[str]:
    """A container's own /etc, somewhere under a host's /var, is not another host."""
    return [
        prefix
        for prefix in hosts
        if not any(prefix[: top.start()] in hosts for top in _TOP_FOLDER.finditer(prefix + "/"))
    ]
