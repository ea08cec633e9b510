"""A folder, on disk or in an archive, with its files sorted by what they may hold."""

from __future__ import annotations

import re
from collections.abc import Callable, Iterator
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

# Left by `collect`, by file managers and by file systems.
_NEVER_EVIDENCE = ("report_analysis", "report_tool", "__MACOSX", "lost+found", ".git")
_IN_EVERY_BUNDLE = ("collect.log", "collect_cmd_timing.log")  # so not worth a note
NO_EVIDENCE = "skipped, because they hold no evidence"
# A must-gather has gigabytes of the pods' own logs, and objects of every kind.
_UNWANTED = re.compile(
    r"(?:must-gather|sha256).*/(?:namespaces/[^/]+/(?!core/pods\.yaml|pods/[^/]+/[^/]+\.yaml)[^/]+/"
    r"|cluster-scoped-resources/(?!core/nodes)|host_service_logs/[^/]+/(?!kubelet)|audit_logs/|monitoring/|network_logs/"
    r"|nodes/[^/]+/(?!.*(?:kubelet|lscpu|cpu_manager_state|_affinities|podresources)))"
)


def _read_gathered(name: str, shown_as: str, stream: Any) -> list[paste.Text]:
    """Read a file if it is one of those that a must-gather's `gather_ppc` writes."""
    if name not in ("cpu_affinities.json", "irq_affinities.json", "podresources.json"):
        return []
    data = stream.read(limits.FILE_BYTES + 1)
    if len(data) > limits.FILE_BYTES:
        raise AuditError(f"{shown_as} is {limits.over(limits.FILE_BYTES, 'one file')}")
    text = decode(data)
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
    """A folder, on disk or in an archive. Each file in it is evidence, or unused, or unreadable."""

    host: Callable[[], HostEvidence] | None = None  # reads the host whose root this is
    saved: list[Capture] = field(default_factory=list)  # by `cpuaudit capture`
    texts: list[paste.Text] = field(default_factory=list)
    folders: dict[str, Tree] = field(default_factory=dict)
    archives: list[tuple[str, Tree | Callable[[], Tree]]] = field(default_factory=list)  # each sorted, or its reader
    unused: list[str] = field(default_factory=list)  # the names of those that were read whole, and hold no evidence
    unreadable: dict[str, str] = field(default_factory=dict)  # not read, or not all of it: the reason, by name
    damage: str | None = None  # why more may follow than was read
    is_archive: bool = False

    def at(self, path: str) -> Tree:
        """Return the folder at a relative path, which is added if it is new."""
        tree = self
        for name in filter(None, path.split("/")):
            if name not in tree.folders:
                tree.folders[name] = Tree()
            tree = tree.folders[name]
        return tree

    def has_folder(self, path: str) -> bool:
        name, _, rest = path.lstrip("/").partition("/")
        return not name or (name in self.folders and self.folders[name].has_folder(rest))

    def add_text(self, name: str, shown_as: str, stream: Any, path: str | None = None) -> None:
        """Read a loose file, and keep whatever evidence it has."""
        if _UNWANTED.search(shown_as):
            return
        try:
            texts = _read_gathered(name, shown_as, stream) or streams.read_text(shown_as, stream, path)
        except paste.NoEvidence:
            texts = []
        except AuditError as error:
            self.unreadable[name] = str(error)
            return
        if found := [text for text in texts if not text.is_empty]:
            self.texts += found
        elif file_names.promises_evidence(name):
            self.unreadable[name] = (
                f"{shown_as} cannot be opened: it is empty, damaged, encoded or a part; unpack it, or copy it again"
            )
        elif name not in _IN_EVERY_BUNDLE:
            self.unused.append(name)

    def subtrees(self) -> Iterator[Tree]:
        """Yield the folders and the archives in it. Any archive that is still unread is read now."""
        yield from self.folders.values()
        yield from (each if isinstance(each, Tree) else each() for _, each in self.archives)

    @property
    def is_bare(self) -> bool:
        """Whether all of it was read, and none of it is evidence."""
        has_its_own = self.host or self.saved or self.texts or self.unreadable or self.damage or self.is_must_gather
        parts = (*self.folders.values(), *(each for _, each in self.archives))
        return not has_its_own and all(isinstance(part, Tree) and part.is_bare for part in parts)

    @property
    def is_must_gather(self) -> bool:
        nodes = self.folders["nodes"].folders.values() if "nodes" in self.folders else ()
        has_node_files = any(
            "sysinfo.tgz" in dict(node.archives) or any("_logs_kubelet" in text.name for text in node.texts)
            for node in nodes
        )
        return has_node_files or bool({"cluster-scoped-resources", "host_service_logs"} & self.folders.keys())

    @property
    def has_loose_host(self) -> bool:
        return any(text.is_about_a_host for text in self.texts)


def is_too_deep(path: str) -> bool:
    return path.count("/") > limits.FOLDER_DEPTH


def is_never_evidence(name: str) -> bool:
    return name.startswith("._") or (
        name.startswith(_NEVER_EVIDENCE) and file_names.unpacked_name(name) in _NEVER_EVIDENCE
    )
