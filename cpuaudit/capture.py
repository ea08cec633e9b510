"""The Capture: all that was read from one host. Nothing after it does I/O or reads a clock."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass, field
from enum import Enum
from typing import NamedTuple


class Kind(str, Enum):
    """What an item is, and so which parser reads it. Saved captures hold these values."""

    STATE = "state"
    HOSTNAME = "hostname"
    PLATFORM = "platform"
    PINNING = "pinning"
    KUBELET_FLAGS = "kubelet-flags"
    KUBELET_CONFIG = "kubelet-config"
    TOPOLOGY = "topology"
    CGROUPS = "cgroups"
    PROCESSES = "processes"
    INTERRUPTS = "interrupts"
    LOG_NAMES = "log-names"
    RUNTIME = "runtime"
    DEVICES = "devices"
    LOG = "log"
    ROTATED_LOG = "rotated-log"
    API = "api"
    KUBE_CPUSETS = "kube-cpusets"
    CONTAINER_TABLE = "container-table"
    PS_SCHED = "ps-sched"
    CGROUP_TREE = "cgroup-tree"
    LSCPU = "lscpu"


class Item(NamedTuple):
    path: str
    text: str
    line: int = 1  # where the text starts, when it is a section of a larger file

    def lines(self) -> Iterator[tuple[int, str]]:
        return enumerate(self.text.split("\n"), self.line)

    def kept_lines(self) -> Iterator[tuple[int, str]]:
        """Read an item that was cut down to some of its lines, each written `NUMBER:TEXT`."""
        for line in self.text.split("\n"):
            number, colon, text = line.partition(":")
            if colon and number.isdecimal():
                yield int(number), text


class Missing(NamedTuple):
    """Something that exists, or may exist, and could not be read."""

    kind: Kind | None  # None: any kind of evidence may have been lost
    reason: str


@dataclass
class Capture:
    source: str
    method: str  # ssh, local, folder, archive, bundle or paste
    taken_at: str | None = None
    system: str | None = None
    items: dict[Kind, list[Item]] = field(default_factory=dict)
    missing: list[Missing] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    earlier: Capture | None = None  # the same host, a reconcile period before

    def add(self, kind: Kind, item: Item) -> None:
        self.items.setdefault(kind, []).append(item)

    def of(self, kind: Kind) -> list[Item]:
        return self.items.get(kind, [])

    @property
    def pasted(self) -> bool:
        return self.method == "paste"
