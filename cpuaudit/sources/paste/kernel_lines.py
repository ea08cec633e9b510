"""Finds the host's own files in a paste: from `cat`, from `grep` over many, and from `taskset`."""

from __future__ import annotations

import posixpath
import re
from collections.abc import Iterator

from cpuaudit.model.cpuset import HIGHEST_CPU, CpuSet
from cpuaudit.model.facts import Item
from cpuaudit.parsers import cgroups
from cpuaudit.sources import cgroup_tree, evidence, follow_up
from cpuaudit.sources.evidence import TOP_CGROUP, How, Kind, Trait
from cpuaudit.sources.paste.session import Block, Found

SPECS = evidence.SpecList(evidence.SAMPLE[1:])  # all but the state file, which is known by its content
_NUMBERED_LINE = re.compile(r" *(/[\w./+@-]+):(\d{1,6}):(.*)")
_TOP_CPUSET = re.compile(rf"{cgroup_tree.MOUNT}/(?:cpuset/)?cpuset\.")
_CPUS = r"\d+(?:[,-]\d+)*"
_GREP_LINE = re.compile(r"\s*([\w./:,@-]*/[\w.-]+?|cpuset\.[\w.]+):(.*)")
_CPUSET_FILE = re.compile(r"cpuset\.(?:cpus(?:\.effective)?|effective_cpus)$")
_TASKSET = re.compile(r"pid (\d+)'s current affinity (list|mask): ([0-9a-f,-]+)")
_LONE_LIST = re.compile(rf'(?:Cpus_allowed_list:\s*|"(?:cpus|[cC]pusetCpus)": *")({_CPUS})')
_EXEC = re.compile(
    r"(?<![\w-])(?:exec|rsh)\b(?: +(?:-[nc] \S+|--(?:namespace|container) \S+|-\S+))* +(?:pod/)?([\w.-]+)"
)


def host_files(block: Block) -> Iterator[Found]:
    """Lines of the files on the evidence list. Each becomes an item of one line, under the file's own path."""
    if _EXEC.search(block.prompt.command):
        return  # these are a container's own /proc and /sys
    has_containers = bool(re.search("[0-9a-f]{64}", block.text))
    for number, path, text in _with_paths(block):
        spec = SPECS.spec_for(path)
        folder = path.rpartition("/")[0]
        if spec is None or spec.shown in follow_up.NUMBERED or (spec.how is How.LISTING and text):
            continue
        # A pod's own cpuset counts only beside those of its containers. Alone, it is a loose mask.
        is_placed = cgroups.place_of(folder) or cgroups.is_root(folder) or has_containers
        if spec.kind is not Kind.CGROUPS or is_placed:
            yield Found([number], spec.kind, Item(path, text, number), is_file_line=True)


def settings_files(block: Block) -> Iterator[Found]:
    """Find the parts of kubelet's files that the follow-up commands print. Each item has its line in that file."""
    for number, line in block.numbered():
        match = _NUMBERED_LINE.fullmatch(line[:4000].rstrip())
        if match is None:
            continue
        path, part = match[1], match[3]
        listed = SPECS.spec_for(path)
        for spec in [listed] if listed and listed.shown else [evidence.CONFIG, evidence.FLAGS]:
            if spec.shown in follow_up.NUMBERED and re.fullmatch(spec.shown, part):
                yield Found([number], spec.kind, Item(path, part, int(match[2])), is_file_line=True)
                break


def masks(block: Block) -> Iterator[Found]:
    """CPU lists of processes. Those whose cgroup is in the paste too are tied to their containers later."""
    pod = match[1] if (match := _EXEC.search(block.prompt.command)) else block.prompt.host or ""
    is_cpuset_file = _CPUSET_FILE.search(block.prompt.command)
    for number, line in block.numbered():
        cpus, pid = None, ""
        if taskset := _TASKSET.search(line):
            cpus, pid = taskset[3] if taskset[2] == "list" else _from_mask(taskset[3]), taskset[1]
        elif lone := _LONE_LIST.search(line):
            cpus = lone[1]
        elif is_cpuset_file or re.search(r"cpuset\.\S*cpus\S*:", line):
            cpus = line.rpartition(":")[2].strip()
        if cpus and re.fullmatch(_CPUS, cpus):
            own_pid = "" if match else pid  # inside a container, a PID is not the host's
            if not pid and _TOP_CPUSET.search(f"{block.prompt.command} {line} {block.prompt.folder}/cpuset."):
                own_pid = TOP_CGROUP
            yield Found([number], Kind.LOOSE_MASK, Item(block.source, f"{cpus} {own_pid} {pod}", number))


def _from_mask(mask: str) -> str | None:
    digits = mask.replace(",", "")
    return str(CpuSet(int(digits, 16))) if "-" not in digits and 0 < 4 * len(digits) <= HIGHEST_CPU else None


def _with_paths(block: Block) -> Iterator[tuple[int, str, str]]:
    """Each line with its file: the one that grep put before it, or else the only one that the command names."""
    words = block.prompt.command.partition("|")[0].split()
    named = [_absolute(block, word.strip("'\"")) for word in words if "/" in word or _CPUSET_FILE.match(word)]
    only = named[0] if len(named) == 1 and {"cat", "grep", "egrep"} & set(words) and "*" not in named[0] else None
    spec = SPECS.spec_for(only) if only else None
    only = only if spec and spec.kind.has(Trait.PASTED_BY_PATH) else None
    for number, line in block.numbered():
        if line.strip().startswith("/proc/irq/") and "_list:" not in line:
            yield number, line.strip(), ""  # from a listing
            continue
        if match := _GREP_LINE.fullmatch(line[:4000]):
            path = _absolute(block, match[1])
            if SPECS.spec_for(path):
                yield number, path, match[2].rstrip()
                continue
        if only and line.strip() and not line.startswith("```"):
            yield number, only, line.strip()
            if not only.startswith("/proc/") and "pinning" not in only:
                return  # a file of one line, after which a person may have gone on writing


def _absolute(block: Block, path: str) -> str:
    """A path on the host. It may have been typed in an unpacked bundle, or somewhere under the cgroups."""
    path = posixpath.normpath(posixpath.join(block.prompt.folder or "/", path))
    if SPECS.spec_for(path):
        return path
    if top := re.search(r"/(?:sys/(?:fs|devices|bus)|proc|etc)/", path):
        return path[top.start() :]
    return f"{cgroup_tree.MOUNT}/kubepods{path.lstrip('~')}" if cgroups.place_of(path) else path
