"""Paths that could be quadratic, each at two sizes, and input that is only there to be refused."""

import json

import yaml

from bench.timing import CPUAUDIT, SCAN, in_turn, show, show_ratio
from tests.support import bundles
from tests.support.hosts import STATE, Container, Host, healthy, misplaced


def overlap(folder, entries):
    """A state file in which the exclusive entries overlap in pairs."""
    containers = [Container(f"tenant/du-{n}", entry=str(2 + n // 2), limit="1") for n in range(entries)]
    path = folder / f"state-{entries}.txt"
    path.write_text(Host(containers, online=f"0-{entries // 2 + 3}").contents()[STATE])
    return [*SCAN, path, "--platform-cpus", "0-1"]


def shims(folder, pods):
    """A bundle without systemd-cgls, so that only its shim ties a process to a container."""
    host = Host([Container(f"tenant/web-{n}") for n in range(pods)])
    path = folder / f"bundle-{pods}.tar"
    path.write_bytes(bundles.bundle({host.name: bundles.collected(host, without=("cgls",))}))
    return [*SCAN, path]


def capture(folder, count):
    hosts = [healthy(f"worker-{n}") for n in range(count)]
    for host in hosts:
        host.write(folder / f"hosts-{count}" / host.name)
    objects = {json.dumps(each): each for host in hosts for each in host.objects()["items"]}
    api = folder / f"api-{count}.json"
    api.write_text(json.dumps({"kind": "List", "items": list(objects.values())}))
    return [CPUAUDIT, "capture", folder / f"hosts-{count}", "--kube-json", api, "-o", folder / "saved.tar.gz"]


def paste(folder, count):
    """One terminal session in which the same commands were run on many hosts."""
    lines = []
    for host in map(misplaced, (f"worker-{n}" for n in range(count))):
        for path in ("etc/platform/worker_reserved.conf", STATE, "var/log/daemon.log"):
            lines += (f"{host.name}:~$ sudo cat /{path}", host.contents()[path].rstrip())
    (folder / f"paste-{count}.txt").write_text("\n".join(lines) + "\n")
    return [*SCAN, folder / f"paste-{count}.txt"]


def waivers(folder, count):
    """A waiver for each host's finding, and as many that match nothing."""
    entries = [
        {"rule": "workload-on-platform", "host": f"worker-{n}", "namespace": namespace, "reason": f"ticket {n}"}
        for n in range(count // 2)
        for namespace in ("monitor", "gone-*")
    ]
    (folder / f"policy-{count}.yaml").write_text(yaml.safe_dump({"waivers": entries}))
    return [*paste(folder, count // 2), "--policy", folder / f"policy-{count}.yaml", "--fail-on", "never"]


def growth(folder):
    for case, command, size, status in (
        ("overlapping entries", overlap, 400, 1),
        ("shims", shims, 400, 0),
        ("hosts captured", capture, 100, 0),
        ("hosts in a paste", paste, 200, 1),
        ("waivers and their hosts", waivers, 400, 0),
    ):
        usual, tenfold = in_turn(command(folder, size), command(folder, 10 * size), statuses=(status, status), runs=3)
        show_ratio(f"ten times the {case} ({10 * size:,})", tenfold, usual, 11)
    (folder / "bare.txt").write_text("cpumanager\n" * 300_000)
    (refusal,) = in_turn([*SCAN, folder / "bare.txt"], statuses=(3,), runs=3)
    show("300,000 bare `cpumanager` lines refused in", refusal.seconds, 2, " s")
