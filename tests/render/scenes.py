"""Saved results that the formats' tests share: two faulty pods, a large host, fleets and a gate."""

import json
from dataclasses import replace
from datetime import date, timedelta

import cpuaudit as library
from cpuaudit.model.report import Host as HostResult
from cpuaudit.render import render
from tests.support import kernel
from tests.support.command import cpuaudit, scan
from tests.support.hosts import Container, Host, digest, healthy, misplaced, replica
from tests.support.tools import FIXTURES

BUG = FIXTURES / "founding-bug/paste.txt"
HOSTILE = ["</script><img src=x onerror=alert(1)>", "=1+1", "\x1b[2J[link](x) *a*"]
POLICY = """version: 1
waivers:
  - {rule: workload-on-platform, namespace: legacy, reason: vendor ticket 7, expires: 2999-01-01}
  - {rule: workload-on-platform, namespace: older, reason: vendor ticket 7, expires: 2998-01-01}
  - {rule: workload-on-platform, namespace: monitor, reason: until the upgrade, expires: 2020-01-01}
  - {rule: split-core, namespace: nowhere, reason: left over}
"""


def hostile(folder):
    """The founding bug's result, with each kind of hostile text in each kind of name."""
    text = scan(BUG).stdout
    for name, planted in zip(("mon-logstash", "monitor", "controller-1"), HOSTILE):
        text = text.replace(name, json.dumps(planted)[1:-1])
    (folder / "hostile.json").write_text(text)
    return folder / "hostile.json"


def _saved(folder, name, *arguments):
    cpuaudit(*arguments, "-o", folder / f"{name}.json")
    return folder / f"{name}.json"


def drifted_pods():
    return [
        replica("ran/du-0", "du", entry="8-9", cgroup="0-1", limit="2", cpu_seconds=7200),
        replica("ran/du-1", "du", entry="10-11", cgroup="12-13", limit="2"),
    ]


def small(folder):
    """Two pods of a workload that drifted apart, waivers of each kind, a finished Job and a stranded entry."""
    host = misplaced()
    more = [
        *drifted_pods(),
        Container("legacy/agent-0", entry="0-1"),
        Container("older/agent-0", entry="0-1"),
        Container("monitor/mon-logstash-0", "logstash", entry="0-1", cpu_seconds=90000),
        Container("batch/report-x7k2p", state="finished"),
        Container("telco/gone-0", entry="2-3", limit="2", state="gone"),
    ]
    stat = "".join(f"cpu{n} {94 if n < 2 else 5} 0 0 {6 if n < 2 else 95} 0 0 0 0 0 0\n" for n in range(16))
    root = Host([*host.containers, *more], files={"proc/stat": stat}).write(folder / "small")
    (folder / "policy.yaml").write_text(POLICY)
    return _saved(folder, "small", "scan", root, "--policy", folder / "policy.yaml")


def large(folder):
    """384 CPUs, with the even ones on one NUMA node and the odd ones on the other."""
    evens, odds = (",".join(map(str, range(first, 384, 2))) for first in (0, 1))
    base = "sys/devices/system"
    files = {f"{base}/node/node0/cpulist": evens, f"{base}/node/node1/cpulist": odds}
    files.update({f"{base}/cpu/cpu{n}/topology/thread_siblings_list": f"{n % 192},{n % 192 + 192}" for n in range(384)})

    def cores(first, number):
        return ",".join(str(n + sibling) for sibling in (0, 192) for n in range(first, first + 2 * number, 2))

    containers = [
        Container("monitor/mon-filebeat-j8kxj", "filebeat", entry=cores(0, 2)),
        *(replica(f"ran/du-{n}", "du", entry=cores(4 + 40 * n, 20), limit="40") for n in range(3)),
        replica("ran/du-3", "du", entry=cores(124, 20), cgroup=cores(1, 60), limit="40"),
        *(Container(f"tenant-{n % 9}/service-{n}-7c78c4ffc5-x2x9z", "server") for n in range(240)),
    ]
    root = Host(containers, "worker-0", online="0-383", platform=cores(0, 2), files=files).write(folder / "large")
    return _saved(folder, "large", "scan", root)


def fleet(folder, size=100):
    """Subclouds of two hosts. Every tenth host has 70 misplaced pods; one has drifted pods; one is unreachable."""
    many = [Container(f"monitor/agent-{n}-7c78c4ffc5-x2x9z", "agent", entry="0-1") for n in range(70)]
    described = {
        "good": healthy(),
        "bad": healthy("controller-0", *many),
        "drift": healthy("controller-0", *drifted_pods()),
    }
    report = library.scan(healthy().write(folder / "good"))
    kinds = {name: library.scan(host.write(folder / name)).hosts[0] for name, host in described.items()}
    hosts = [
        replace(
            kinds["bad" if n % 10 == 0 else "drift" if n == 7 else "good"],
            system=f"subcloud{n // 2}",
            name=f"controller-{n % 2}",
        )
        for n in range(size - 1)
    ]
    silent = HostResult("worker-9", "subcloud3", "worker-9", "failed", gaps=["no route"], unreachable=True)
    (folder / "fleet.json").write_text(render(replace(report, hosts=[*hosts, silent]).decided(), "json"))
    return folder / "fleet.json"


def _kinds_of_host(tonight):
    """The hosts of the large fleet that have a rare fault or setting, by their subcloud's number."""
    du = replica("ran/du-0", "du", entry="8-9", limit="2")
    throttled = misplaced(suffix="t4k9z")
    throttled = Host([*throttled.containers, du])
    throttled.files = kernel.throttling(throttled, du, 400, 1000)
    wider = healthy(platform="0-3")
    wider.containers[0].entry = "0-3"
    return {
        137: healthy("controller-0", replica("ran/du-0", "du", entry="8-9", limit="2", cgroup="12-13")),
        291: misplaced(configured_policy="none"),
        64: throttled,
        350: healthy("controller-0", Container("legacy/agent-0", entry="0-1")),
        **dict.fromkeys((20, 100), wider),
        **dict.fromkeys(
            range(2, 12) if tonight else [2], healthy("controller-0", Container("shop/cart-0", entry="0-1"))
        ),
    }


def _unread(number):
    name, is_silent = f"subcloud{number}", number % 2 == 0
    cause = f"cannot connect to 10.0.{number % 199}.2 port 22: No route to host; check that the host is up"
    if not is_silent:
        cause = f"unknown host key SHA256:{digest(name)[:43]} for {name}; check it, then use --accept-new-host-keys"
    return HostResult(None, name, name, "failed", gaps=[cause], unreachable=is_silent)


def hundreds(folder, tonight=True):
    """400 subclouds. Nearly all have the founding bug, a few have rare faults, and seven cannot be read."""
    night = "tonight" if tonight else "yesterday"
    described = {None: misplaced(suffix="j8kxj" if tonight else "x2x9z"), **_kinds_of_host(tonight)}
    scanned = {id(host): library.scan(host.write(folder / night / str(number))) for number, host in described.items()}
    hosts = []
    for number in sorted(range(1, 401), key=str):  # as a shell's glob gives them
        (host,) = scanned[id(described.get(number, described[None]))].hosts
        taken_at = f"2026-03-{10 + tonight}T02:{number // 30:02}:00+00:00"
        read = replace(host, system=f"subcloud{number}", source=f"subcloud{number}", taken_at=taken_at)
        hosts.append(_unread(number) if number in (30, 33, 40, 41, 200, 202, 398) else read)
    path = folder / f"{night}.json"
    path.write_text(render(replace(scanned[id(described[None])], hosts=hosts).decided(), "json"))
    soon = date.today() + timedelta(days=5)
    waiver = f"{{rule: workload-on-platform, namespace: legacy, reason: vendor ticket 7, expires: {soon}}}"
    (folder / "soon.yaml").write_text(f"waivers: [{waiver}]")
    return _saved(
        folder, "hundreds" if tonight else "hundreds_before", "report", path, "--policy", folder / "soon.yaml"
    )


def hundreds_before(folder):
    """The night before: the founding bug's pods have other names, and one fault is on one host, not ten."""
    return hundreds(folder, tonight=False)


def gate(folder):
    """Since the baseline, one fault is fixed, one is unchanged, one is new, and a pod has lost its pinning."""
    old = Container("legacy/agent-0", entry="0-1")
    before = healthy(
        "worker-0", old, Container("mended/agent-0", entry="0-1"), replica("ran/cu-0", entry="8-9", limit="2")
    )
    after = healthy(
        "worker-0", old, Container("mended/agent-0"), replica("ran/cu-0"), Container("new/app-0", entry="0-1")
    )
    baseline = _saved(folder, "before", "scan", before.write(folder / "gate"))
    return _saved(folder, "gate", "check", after.write(folder / "gate"), "--baseline", baseline)
