"""Boils the thousands of small files under /proc and the cgroups down to what the audit uses."""

from __future__ import annotations

import re
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field

from cpuaudit.capture import Item
from cpuaudit.parsers import cgroups, kubelet_config, processes

STATUS_KEYS = "^(Name|PPid|Cpus_allowed_list):"
KUBELET_NAMES = "kubelet|hyperkube|k3s.*"
_STATUS_LINE = re.compile(STATUS_KEYS + r"[ \t]*(.*)", re.MULTILINE)


@dataclass
class _Process:
    name: str = ""
    parent: int = 0
    cgroup: str = ""
    command_line: str = ""
    main_mask: str | None = None
    masks: dict[str, list[int]] = field(default_factory=dict)


class ProcessTable:
    def __init__(self) -> None:
        self._processes: dict[int, _Process] = defaultdict(_Process)
        self._mask_line = 1

    def add_file(self, path: str, text: str, first_line: int = 1) -> None:
        """Takes a whole file, or any run of its lines."""
        _, _, pid, *rest = path.split("/")
        if not pid.isdecimal():
            return
        process = self._processes[int(pid)]
        if rest == ["cgroup"]:
            # On a hybrid host the version 1 line decides, whichever comes first.
            if not process.cgroup or not text.startswith("0::"):
                process.cgroup = processes.cpuset_cgroup(text) or process.cgroup
        elif rest == ["cmdline"]:
            process.command_line = text if "--" in text else ""
        else:
            for match in _STATUS_LINE.finditer(text):
                if match[1] == "Cpus_allowed_list":
                    self._mask_line = first_line + text.count("\n", 0, match.start())
                self._add_status(int(pid), rest, match[1], match[2].strip())

    def _add_status(self, pid: int, path: list[str], key: str, value: str) -> None:
        process = self._processes[pid]
        if path[0] == "task":
            if key == "Cpus_allowed_list" and value and path[1].isdecimal():
                self.add_thread(pid, int(path[1]), value)
        elif key == "Name":
            process.name = value
        elif key == "PPid":
            process.parent = int(value) if value.isdecimal() else 0
        else:
            process.main_mask = value

    def add_thread(self, pid: int, tid: int, cpus: str) -> None:
        self._processes[pid].masks.setdefault(cpus, []).append(tid)

    def container_ids(self) -> set[str]:
        places = (cgroups.place_of(process.cgroup) for process in self._processes.values())
        return {place.container_id for place in places if place}

    def add_live(self, pid: int, name: str, cgroup: str, masks: dict[str, list[int]], mask_line: int) -> None:
        self._processes[pid] = _Process(name=name, cgroup=cgroup, masks=masks)
        self._mask_line = mask_line

    def in_container(self, pid: int) -> bool:
        return "kubepods" in self._processes[pid].cgroup

    def is_kubelet(self, pid: int) -> bool:
        """A kubelet inside a pod, as kind and vcluster run, is not the host's."""
        return not self.in_container(pid) and bool(re.fullmatch(KUBELET_NAMES, self._processes[pid].name))

    def items(self) -> Iterator[Item]:
        for pid, process in sorted(self._processes.items()):
            masks = process.masks
            if process.main_mask and not (masks and self.in_container(pid)):
                masks = {process.main_mask: [pid]}
            if masks and not processes.is_kernel_thread(pid, process.parent):
                yield processes.summarize(pid, process.name, process.cgroup, masks, self._mask_line)

    def kubelet_flags(self) -> Iterator[Item]:
        for pid, process in sorted(self._processes.items()):
            if process.command_line and self.is_kubelet(pid):
                is_k3s = process.name.startswith("k3s")
                keep = kubelet_config.keep_kubelet_args if is_k3s else kubelet_config.keep_flags
                yield Item(f"/proc/{pid}/cmdline", keep(process.command_line))


def cgroup_items(files: dict[str, str]) -> Iterator[Item]:
    """The cpusets of containers and of the pods' roots, and whether each container has members."""
    is_version_1 = any(path.startswith("/sys/fs/cgroup/cpuset/") for path in files)
    for path, text in sorted(files.items()):
        folder, _, name = path.rpartition("/")
        if is_version_1 and not path.startswith("/sys/fs/cgroup/cpuset/"):
            continue
        if name == cgroups.MEMBERS_FILE:
            if cgroups.place_of(folder):
                yield Item(path, "populated" if text else "")
        elif name in cgroups.CPUSET_FILES and text and (cgroups.place_of(folder) or cgroups.is_root(folder)):
            is_outranked = name == "cpuset.cpus" and any(
                files.get(f"{folder}/{best}") for best in cgroups.CPUSET_FILES[:2]
            )
            if not is_outranked:
                yield Item(path, text)
