"""The values that a distribution is given, and those that it answers with."""

from __future__ import annotations

import re
from collections.abc import Mapping
from dataclasses import dataclass, field
from enum import Enum, auto
from typing import NamedTuple

from cpuaudit.model.containers import Pool
from cpuaudit.model.cpuset import CpuSet

Version = tuple[int, ...]


def version_in(text: str | None) -> Version | None:
    """Return the first two numbers of a version, such as (1, 29) for v1.29.2."""
    match = re.search(r"(\d{1,4})\.(\d{1,4})", text or "")
    return (int(match[1]), int(match[2])) if match else None


class Paths(NamedTuple):
    """Where a distribution keeps kubelet's files. Each field is a list of shell globs, separated by spaces."""

    state: str = ""
    units: str = ""  # systemd's, with their drop-ins
    flags: str = ""  # files of flags that override the unit's
    kubelet_args: str = ""  # files that give flags as `kubelet-arg`
    config: str = ""  # KubeletConfiguration files and drop-ins
    logs: str = ""
    rotated_logs: str = ""
    containerd: str = ""  # containerd's state folder
    kubeconfig: str = ""  # kubelet's own
    kubectl: str = ""  # the folder that has it
    services: str = ""  # the units whose journal has kubelet's log
    processes: str = ""  # regular expressions for the names of the processes that are, or contain, kubelet


@dataclass(frozen=True)
class Traces:
    """What a host's evidence shows of its distribution. None is unknown."""

    paths: frozenset[str] = frozenset()  # kubelet's files, and the folders that hold the pods' cgroups
    kinds: frozenset[str] = frozenset()  # of evidence, by their saved names
    settings: Mapping[str, str] = field(default_factory=dict)  # the distribution's own, such as nodetype
    has_patched_output: bool = False  # a log line or a table row that only StarlingX's kubelet gives
    # The rest is known only once kubelet's settings have been worked out, and that needs the distribution.
    kubernetes: Version | None = None
    policy: str | None = None  # the CPU manager's
    is_strict: bool = False  # strict-cpu-reservation is on
    has_all_settings: bool = False
    node_labels: Mapping[str, str] | None = None
    pool: CpuSet | None = None
    platform: CpuSet | None = None
    platform_entries: tuple[CpuSet, ...] = ()  # entries on reserved CPUs that several pods hold alike
    # Only for a plan: those whose pods kubelet treats as platform now, where neither its list nor a label says why.
    platform_namespaces: frozenset[str] = frozenset()


class PlatformPods(Enum):
    """How platform pods get onto the platform CPUs."""

    NOT_PINNED = auto()
    BY_ENTRY = auto()  # kubelet gives each container an entry in its state file
    BY_RUNTIME = auto()  # the runtime pins annotated pods, and kubelet leaves them alone
    UNKNOWN = auto()


class ReservedCpus(Enum):
    """Where kubelet wants its reserved CPUs in the state file when it starts, unless the reservation is strict."""

    IN_POOL = auto()
    NOWHERE = auto()
    ANYWHERE = auto()


class Entitlement(NamedTuple):
    """What a kubelet would give a container if it admitted its pod now."""

    pool: Pool
    cpus: int  # how many of its own
    reason: str


class PlatformMark(Enum):
    """What makes a kubelet treat a pod as platform, or would."""

    FIXED_LIST = auto()  # only its namespace's name counts
    NAMESPACE_LABEL = auto()  # its pods may have the label too
    POD_LABEL = auto()
    NO_LABEL = auto()  # kubelet goes by the label, and neither the pod nor its namespace has it
    UNKNOWN = auto()
