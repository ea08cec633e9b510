"""A folder, on disk or in an archive, with its files sorted by what they may hold."""

from __future__ import annotations

import logging
import re
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

from cpuaudit.errors import AuditError, ParseError
from cpuaudit.model import file_names, limits
from cpuaudit.model.facts import Item
from cpuaudit.parsers import gather_ppc
from cpuaudit.sources import paste
from cpuaudit.sources.archive import streams
from cpuaudit.sources.capture import Capture
from cpuaudit.sources.evidence import Kind
from cpuaudit.sources.source import HostEvidence
from cpuaudit.text import decode

log = logging.getLogger(__name__)

# A folder that has one of these is a host's root. What is under them is that host's, and no other's.
ROOT_FOLDERS = ("etc", "var", "proc", "sys", "sos_commands")
SYSTEM_FOLDERS = (*ROOT_FOLDERS, "run", "opt", "usr", "boot", "dev", "lib", "sos_logs", "sos_reports", "sos_strings")
# Left by `collect`, by file managers and by file systems.
_NEVER_HOSTS = ("report_analysis", "report_tool", "__MACOSX", "lost+found", ".git")
NAMESPACES = "namespaces"  # of a must-gather. A folder in it may be named dev or etc, and is still no system folder
# A must-gather has gigabytes of the pods' own logs, and objects of every kind.
_UNWANTED = re.compile(
    r"(?:must-gather|sha256).*/(?:namespaces/[^/]+/(?!core/pods\.yaml|pods/[^/]+/[^/]+\.yaml)[^/]+/"
    r"|cluster-scoped-resources/(?!core/nodes)|host_service_logs/[^/]+/(?!kubelet)|audit_logs/|monitoring/|network_logs/"
    r"|nodes/[^/]+/(?!.*(?:kubelet|lscpu|cpu_manager_state|_affinities|podresources)))"
)


def is_unwanted(path: str) -> bool:
    """Whether a text file is a part of a must-gather that says nothing about CPUs."""
    return bool(_UNWANTED.search(path))


def _read_gathered(name: str, shown_as: str, stream: Any) -> list[paste.Text]:
    """Read a file if it is one of those that a must-gather's `gather_ppc` writes."""
    if name not in ("cpu_affinities.json", "irq_affinities.json", "podresources.json"):
        return []
    text = decode(stream.read(limits.FILE_BYTES))
    try:
        if name == "cpu_affinities.json":
            items = {Kind.THREAD_MASKS: [Item(shown_as, gather_ppc.redact_threads(text))]}
        elif name == "podresources.json":
            items = {Kind.POD_RESOURCES: [Item(shown_as, gather_ppc.redact_pod_resources(text))]}
        else:
            items = dict(zip((Kind.INTERRUPTS, Kind.INTERRUPT_NAMES), gather_ppc.interrupt_files(text)))
    except (ValueError, KeyError, TypeError, AttributeError, RecursionError, ParseError):
        raise AuditError(f"{shown_as} is cut short, or is not as gather_ppc writes it") from None
    return [paste.Text(shown_as, items)]


@dataclass
class Tree:
    """A folder, on disk or in an archive, sorted into the things that may hold a host."""

    host: Callable[[], HostEvidence] | None = None  # reads the host whose root this is
    saved: list[Capture] = field(default_factory=list)  # by `cpuaudit capture`
    folders: dict[str, Tree] = field(default_factory=dict)
    archives: dict[str, Callable[[], Tree]] = field(default_factory=dict)  # not read yet
    opened: dict[str, Tree] = field(default_factory=dict)  # archives whose members are known
    texts: list[paste.Text] = field(default_factory=list)
    unreadable: dict[str, str] = field(default_factory=dict)  # the reason, by name
    unreadable_archives: set[str] = field(default_factory=set)  # those among them that may hold any host
    damage: str | None = None  # why more may follow than was read
    is_archive: bool = False

    def at(self, path: str) -> Tree:
        """The folder at a relative path, which is added if it is new."""
        tree = self
        for name in filter(None, path.split("/")):
            tree = tree.folders.setdefault(name, Tree())
        return tree

    def add_unreadable(self, name: str, reason: str, *, is_archive: bool = False) -> None:
        """Record why a file cannot be read. It counts as an archive if its content or its name says so."""
        self.unreadable[name] = reason
        if is_archive or file_names.is_named_like_an_archive(name):
            self.unreadable_archives.add(name)

    def add_text(self, name: str, shown_as: str, stream: Any, path: str | None = None) -> None:
        """Read a loose file, and keep whatever evidence it has."""
        if is_unwanted(shown_as):
            return
        try:
            texts = _read_gathered(name, shown_as, stream) or streams.read_text(shown_as, stream, path)
            self.texts += [text for text in texts if not text.is_empty]
        except (streams.NotText, paste.NoEvidence) as error:
            if not file_names.is_named_like_an_archive(name):
                log.info("passed over: %s", error)
            else:
                self.add_unreadable(
                    name, f"{shown_as} is named like an archive, but is damaged or empty; copy it again"
                )
        except AuditError as error:
            self.add_unreadable(name, str(error), is_archive=True)  # in a format that is not supported

    @property
    def may_hold_a_host(self) -> bool:
        has_its_own = (
            self.host
            or self.saved
            or self.archives
            or self.opened
            or self.unreadable
            or self.damage
            or self.has_loose_host
            or self.is_must_gather
        )
        return bool(has_its_own) or any(folder.may_hold_a_host for folder in self.folders.values())

    @property
    def is_must_gather(self) -> bool:
        nodes = self.folders["nodes"].folders.values() if "nodes" in self.folders else ()
        has_node_files = any(
            "sysinfo.tgz" in (*node.archives, *node.opened) or any("_logs_kubelet" in text.name for text in node.texts)
            for node in nodes
        )
        return has_node_files or bool({"cluster-scoped-resources", "host_service_logs"} & self.folders.keys())

    @property
    def has_loose_host(self) -> bool:
        return any(text.is_about_a_host for text in self.texts)


def is_passed_over(name: str) -> bool:
    """Whether a name is that of something which never holds a host."""
    return file_names.unpacked_name(name) in _NEVER_HOSTS or name.startswith("._")
