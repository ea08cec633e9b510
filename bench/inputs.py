"""Generates the benchmarks' inputs: healthy hosts, and logs of ordinary noise."""

import gzip
import random
import subprocess
import sys
from contextlib import contextmanager

from tests.support import bundles, kernel, manifests
from tests.support.hosts import Container, Host

MB = 10**6
PLATFORM = "62-63"  # not among the CPUs that real threads have on a small machine
_THREADS = """if True:
    import threading
    for _ in range(19):
        threading.Thread(target=threading.Event().wait, daemon=True).start()
    print(flush=True)
    input()
"""


def host(name, containers, threads=1, **settings):
    """A third are platform containers, four are pinned, and the rest share the pool."""
    made = []
    for n in range(containers):
        entry = f"{4 + 2 * n}-{5 + 2 * n}" if n < 4 else PLATFORM if n % 3 == 0 else None
        namespace = "kube-system" if entry == PLATFORM else f"tenant-{n % 12}"
        made.append(
            Container(f"{namespace}/service-{n}-7c78c4ffc5-x2x9z", "server", entry, limit="2" if n < 4 else None)
        )
    described = Host(made, name, online="0-63", platform=PLATFORM, **settings)
    for container in made:
        container.threads = [described.allowed(container)] * threads
    return described


def chart():
    """Ten Deployments of two pods each. Two of the Deployments are pinned."""
    return [manifests.workload(f"part-{n}", manifests.container("4" if n < 2 else None), replicas=2) for n in range(10)]


def with_limits(described):
    """Gives each container and pod the files for its quota and throttling, and each container its memory nodes."""
    memory_nodes = "cpuset.effective_mems" if described.cgroup_version == 1 else "cpuset.mems.effective"
    for container in described.containers:
        for of_pod in (True, False):
            described.files |= kernel.throttling(described, container, 0, 1000, of_pod=of_pod)
        described.files |= kernel.cgroup_file(described, container, memory_nodes, "0-1")
        if described.cgroup_version == 2:  # one file has the time and the throttling
            counters = "usage_usec 81234567\nuser_usec 80000000\nsystem_usec 1234567\nnr_periods 1000\nnr_throttled 0"
            described.files |= kernel.cgroup_file(described, container, "cpu.stat", counters)
    return described


def without_processes(described):
    described.files |= dict.fromkeys(path for path in described.contents() if path.startswith("proc/"))
    return described


@contextmanager
def real_processes(containers):
    """For each container, start a pause process and one of 20 threads. Yields their PIDs."""
    commands = [["sh", "-c", "echo; read x"], [sys.executable, "-S", "-c", _THREADS]] * containers
    children = [subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) for command in commands]
    try:
        yield [child.pid for child in children if child.stdout.readline()]
    finally:
        for child in children:
            child.kill()
            child.communicate()


def log(described, megabytes, seed=0):
    """One line in a thousand is the CPU manager's."""
    draw = random.Random(seed)
    own = described.contents()["var/log/daemon.log"].splitlines(keepends=True)[:-1]
    lines, size = [], 0
    while size < megabytes * MB:
        message = (
            f'"SyncLoop (PLEG): event for pod" pod="tenant/service-{draw.randrange(250)}" id="{draw.getrandbits(96):x}"'
        )
        is_own = len(lines) % 1000 == 0
        lines.append(draw.choice(own) if is_own else described.log_line(message, len(lines), "kubelet.go"))
        size += len(lines[-1])
    return "".join(lines).encode()


def with_logs(described, megabytes, rotations):
    text = log(described, megabytes)
    rotated = gzip.compress(text, 6)
    described.files |= {
        "var/log/daemon.log": text,
        **{f"var/log/daemon.log.{n}.gz": rotated for n in range(1, rotations + 1)},
    }
    return described


def big_log(path, megabytes):
    block = log(host("controller-0", 250), 20)
    with path.open("wb") as file:
        for _ in range(megabytes // 20):
            file.write(block)
    return path


def bundle(folder, hosts, megabytes_each):
    """As in a real one, most of the bulk is logs that do not matter here, some of them already compressed."""
    inner = folder / f"ALL_NODES_{bundles.STAMP}"
    inner.mkdir(parents=True)
    described = with_logs(host("worker-0", 250, 20), 10, 20)
    other = log(host("worker-0", 250), 20, seed=1)
    packed = gzip.compress(other, 6)
    files = {**bundles.collected(described), **{f"var/log/other-{n}.log": other for n in range(10)}}
    already = 10 * len(packed) + 21 * len(described.files["var/log/daemon.log.1.gz"])
    files.update(
        {f"var/log/other.log.{n}.gz": packed for n in range((megabytes_each * MB - already) // len(packed) + 1)}
    )
    archive = gzip.compress(bundles.tar({f"host/{path}": content for path, content in files.items()}), 6)
    for n in range(hosts):
        (inner / f"worker-{n}_{bundles.STAMP}.tgz").write_bytes(archive)
    subprocess.run(["tar", "-cf", "bundle.tar", "--remove-files", inner.name], cwd=folder, check=True)
    return folder / "bundle.tar"
