"""The cost of the collectd plugin's reads."""

import gc
import os
import statistics
import subprocess
import time

from bench import inputs
from bench.timing import show
from cpuaudit.monitor.monitor import Monitor
from cpuaudit.sources.host.folder import Folder
from tests.support.hosts import Container, healthy


def read_cost(folder):
    """250 containers of real processes, read through the real /proc.

    They are not in real pod cgroups, so each one's /proc/PID/cgroup is answered with the described host's.
    """
    described = inputs.with_limits(inputs.host("controller-0", 250, cgroup_version=2, driver="systemd"))
    cgroups = [text for path, text in described.contents().items() if path.endswith("/cgroup") and "kubepods" in text]
    root = inputs.without_processes(described).write(folder / "host")
    (root / "proc").mkdir()
    with inputs.real_processes(250) as pids:
        answers = {f"/proc/{pid}/cgroup": cgroup for pid, cgroup in zip(pids, cgroups)}
        read_small = Folder.read_small
        Folder.read_small = lambda self, path: answers.get(path, text) if (text := read_small(self, path)) else text
        subprocess.run(["mount", "--bind", "/proc", root / "proc"], check=True)
        try:
            first, *costs = _read_costs(Monitor(str(root), None, 3))
        finally:
            Folder.read_small = read_small
            subprocess.run(["umount", root / "proc"], check=True)
    detail = f"of CPU; the first read takes {first:.0f} ms"
    show("plugin read, 250 containers, 5,000 threads", statistics.mean(costs), 40, " ms", detail)


def _read_costs(monitor):
    costs = []
    for second in range(0, 30 * 41, 30):
        started = time.process_time()
        reading = monitor.read(second)
        gc.collect(0)  # what the read put off
        costs.append(1000 * (time.process_time() - started))
    assert not any(g.value for g in reading.gauges if ("severity", "error") in g.labels)
    assert reading.problem is None and sum(g.value for g in reading.gauges if g.name == "containers") == 250
    return costs


def _footprint():
    with open("/proc/self/statm") as statm:
        return int(statm.read().split()[1]) * os.sysconf("SC_PAGE_SIZE") / 2**20, len(os.listdir("/proc/self/fd"))


def churn(folder):
    """Before each read a pod is replaced by one in a new namespace, and the log is rotated."""
    subprocess.run(["mount", "-t", "tmpfs", "none", folder], check=True)  # on a disk, the writing takes minutes
    monitor, marks = Monitor(str(folder / "host"), None, 3), []
    try:
        for read in range(10_001):
            healthy("controller-0", Container(f"job-{read}/task-{read}", entry="0-1")).write(folder / "host")
            assert monitor.read(30 * read).problem is None
            if read in (5_000, 10_000):
                marks.append(_footprint())
    finally:
        subprocess.run(["umount", "--lazy", folder], check=True)
    (memory, files), (memory_after, files_after) = marks
    show(
        "plugin memory, reads 5,000 to 10,000",
        memory_after - memory,
        1,
        " MB",
        f"{memory:.1f} to {memory_after:.1f} MB",
    )
    show("plugin open files, reads 5,000 to 10,000", files_after - files, 0, "", f"{files} to {files_after}")
