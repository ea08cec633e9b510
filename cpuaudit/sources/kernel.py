"""Reduces the thousands of small files under /proc to one item for each process."""

from __future__ import annotations

import re
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field

from cpuaudit.distributions import every_distribution, rancher
from cpuaudit.errors import ParseError
from cpuaudit.model.facts import Item
from cpuaudit.parsers import cgroups, kubelet_config, processes

MASK_KEY = "Cpus_allowed_list"
STATUS_KEYS = f"^(Name|PPid|{MASK_KEY}):"
KUBELET_NAMES = "|".join(every_distribution("processes").split())
KUBELET_NAME = re.compile(KUBELET_NAMES)
_STATUS_LINE = re.compile(STATUS_KEYS + r"[ \t]*(.*)", re.MULTILINE)


@dataclass
class _Process:
    """What has been read of one process so far."""

    status: dict[str, str] = field(default_factory=dict)  # by key
    cgroup: str = ""
    unit: str | None = None
    command_line: str = ""
    mask_line: int = 1  # where its status files give the mask
    masks: dict[str, list[int]] = field(default_factory=dict)

    @property
    def name(self) -> str:
        return self.status.get("Name", "")

    @property
    def parent(self) -> int:
        parent = self.status.get("PPid", "")
        return int(parent) if parent.isdecimal() else 0


class ProcessTable:
    """Gathers the processes' files, in any order."""

    def __init__(self) -> None:
        self._processes: dict[int, _Process] = defaultdict(_Process)
        self._summaries: list[Item] = []
        self._summarized_containers: set[str] = set()

    def add_file(self, path: str, text: str, first_line: int = 1) -> None:
        """Add one of a process's files, or some of its lines."""
        _, _, pid, *rest = path.split("/")
        if not pid.isdecimal():
            return
        process = self._processes[int(pid)]
        if rest == ["cpuset"]:  # an older sos copies this in place of the cgroup file
            process.cgroup = process.cgroup or text.strip()
        elif rest == ["cgroup"]:
            process.unit = process.unit or processes.unit_in(text)
            # On a hybrid host the version 1 line decides, whichever comes first.
            if process.cgroup in ("", "/") or not text.startswith("0::"):
                process.cgroup = processes.cpuset_cgroup(text) or process.cgroup
        elif rest == ["cmdline"]:
            process.command_line += f"{text}\0"  # busybox's grep ends a line at each NUL
        elif rest[-1] == "status":
            for match in _STATUS_LINE.finditer(text):
                key, value = match[1], match[2].strip()
                if key == MASK_KEY:
                    process.mask_line = first_line + text.count("\n", 0, match.start())
                if rest == ["status"]:
                    process.status[key] = value
                elif key == MASK_KEY and value and rest[1].isdecimal():
                    self.add_thread(int(pid), int(rest[1]), value)
        else:
            raise ParseError(f"no parser knows {path}")

    def add_thread(self, pid: int, tid: int, cpus: str) -> None:
        self._processes[pid].masks.setdefault(cpus, []).append(tid)

    def container_ids(self) -> set[str]:
        places = (cgroups.place_of(process.cgroup) for process in self._processes.values())
        return {place.container_id for place in places if place} | self._summarized_containers

    def add_summary(self, item: Item, container_id: str | None) -> None:
        """Add a process that is an item already."""
        self._summaries.append(item)
        if container_id:
            self._summarized_containers.add(container_id)

    def in_container(self, pid: int) -> bool:
        return "kubepods" in self._cgroup_of(self._processes[pid])

    def _cgroup_of(self, process: _Process) -> str:
        return processes.outside_namespace(process.cgroup, self._processes[1].cgroup if 1 in self._processes else "")

    def is_kubelet(self, pid: int) -> bool:
        """Whether a process is the host's kubelet.

        A kubelet inside a pod, as kind and vcluster run, is not the host's.
        """
        return bool(KUBELET_NAME.fullmatch(self._processes[pid].name)) and not self.in_container(pid)

    def items(self) -> Iterator[Item]:
        yield from self._summaries
        for pid, process in sorted(self._processes.items()):
            if item := self._item_of(pid, process):
                yield item

    def _item_of(self, pid: int, process: _Process) -> Item | None:
        # The process's own status file is another reading of its main thread.
        masks, main_mask = process.masks, process.status.get(MASK_KEY)
        if main_mask and not any(pid in tids for tids in masks.values()):
            masks = {**masks, main_mask: [pid, *masks.get(main_mask, ())]}
        is_kernel = processes.is_kernel_thread(pid, process.parent)
        if not masks or (is_kernel and processes.is_per_cpu_thread(process.name, masks)):
            return None
        item = processes.summarize(
            pid, process.name, self._cgroup_of(process), masks, process.mask_line, process.unit, process.parent
        )
        if main_mask and pid not in masks.get(main_mask, ()):
            return processes.with_other_main_mask(item, main_mask)
        return item

    def kubelet_flags(self) -> Iterator[Item]:
        for pid, process in sorted(self._processes.items()):
            if "--" in process.command_line and self.is_kubelet(pid):
                is_embedded = re.fullmatch(rancher.EMBEDDING_PROCESS, process.name)
                keep = kubelet_config.redact_kubelet_args if is_embedded else kubelet_config.redact_flags
                yield Item(f"/proc/{pid}/cmdline", keep(process.command_line))
