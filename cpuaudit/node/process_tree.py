"""Picks out the processes whose masks say nothing about a workload: the runtime's helpers, and idle wrappers."""

from __future__ import annotations

import re

from cpuaudit.model.containers import Process
from cpuaudit.parsers.processes import SHIMS

_OCI_RUNTIMES = ("runc", "crun")
_SLEEPERS = ("sleep", "tail", "pause", "tee", "cat", "logger")
# The kernel cuts a name at 15 characters, as in docker-entrypoi.
_WRAPPER = re.compile(
    r"(?:a|ba|da|k|z)?sh|busybox|.*\.sh|.*entrypoi.*|tini(?:-.*)?|(?:dumb-|docker-)?init|catatonit|s6-.*|"
    r"runsv(?:dir)?|supervisord|su|sudo|runuser|timeout|" + "|".join(_SLEEPERS)
)


def without_runtime_helpers(processes: list[Process]) -> list[Process]:
    """Leave out runc and its children, which are on their way into a container at each start and exec probe.

    For a moment, such a process has the host's cgroup and the container's mask, or the other way round.
    """
    on_host = {each.pid: each.name for each in processes if "kubepods" not in each.cgroup}

    def is_helper(process: Process) -> bool:
        parent = on_host.get(process.parent, "")
        if process.name.startswith("runc:[") or on_host.get(process.pid) in _OCI_RUNTIMES or parent in _OCI_RUNTIMES:
            return True
        # Runc runs a copy of itself under this name, and may have ended by the time that the copy is read.
        return on_host.get(process.pid) == "exe" and parent.startswith(SHIMS)

    return [each for each in processes if not is_helper(each)]


def without_idle_wrappers(processes: list[Process]) -> list[Process]:
    """Leave out those of a container's processes that only wait for the application, as `sh -c` and tini do."""
    parents = {each.parent for each in processes}
    single_threaded = [each for each in processes if _thread_count(each) == 1]
    wrappers = {each.pid for each in single_threaded if each.pid in parents and _WRAPPER.fullmatch(each.name)}
    sleepers = {each.pid for each in single_threaded if each.parent in wrappers and each.name in _SLEEPERS}
    wrapped = [each for each in processes if each.pid not in wrappers] or processes
    # An entry script often ends in `app & sleep infinity`. If nothing else runs, the sleep is the application.
    return [each for each in wrapped if each.pid not in sleepers] or wrapped


def _thread_count(process: Process) -> int:
    return sum(map(len, process.masks.values()))
