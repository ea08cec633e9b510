"""Thousands of hosts, from files."""

import json
import os
import subprocess

from bench import inputs
from bench.timing import CPUAUDIT, earlier_release, in_turn, show, show_ratio
from tests.support import bundles
from tests.support.hosts import Container, healthy


def linked_copies(original, folder, count, name):
    """A subcloud for each copy. Hard links keep the input in the page cache, and quick to make."""
    for number in range(count):
        (folder / f"subcloud{number}").mkdir(parents=True)
        if original.is_dir():
            subprocess.run(["cp", "-al", original, folder / f"subcloud{number}" / name], check=True)
        else:
            os.link(original, folder / f"subcloud{number}" / name)
    return folder


def with_50_findings(name):
    return healthy(name, *(Container(f"monitor/agent-{n}-7c78c4ffc5-x2x9z", entry="0-1") for n in range(50)))


def many_findings(folder):
    """1,000 hosts with 50 findings each: as folders, and as one bundle of `collect`."""
    folders = linked_copies(with_50_findings("controller-0").write(folder / "host"), folder / "all", 1000, "root")
    names = (f"worker-{n}" for n in range(1000))
    bundle = folder / "bundle.tar"
    bundle.write_bytes(bundles.bundle({name: bundles.collected(with_50_findings(name)) for name in names}))
    earlier = earlier_release(folder)
    for form, hosts in (("folders", folders), ("a bundle", bundle)):
        releases = ([CPUAUDIT], folder / "ours.json"), (earlier, folder / "earlier.json")
        scans = [[*program, "scan", hosts, "-o", saved] for program, saved in releases]
        checks = [[*program, "check", hosts, "--baseline", saved] for program, saved in releases]
        costs = in_turn(*scans, *checks, statuses=(1, 1, 0, 0), runs=1)
        for command, (ours, before) in (("scan", costs[:2]), ("check", costs[2:])):
            show_ratio(f"50,000 findings from {form}: {command}", ours, before, 0.5)
            show("  its memory", ours.megabytes, 300, " MB", f"against {before.megabytes:.0f} MB")


def plan(folder):
    """1,000 captures, each of a host with 100 containers and its API's objects."""
    (folder / "chart.json").write_text(json.dumps(inputs.chart()))
    for mode in ("simplex", "duplex"):
        sites = linked_copies(_capture_with_api(folder, mode), folder / mode, 1000, "controller-0.tar.gz")
        scanning, setting, applying = in_turn(
            [CPUAUDIT, "scan", sites],
            [CPUAUDIT, "plan", sites, "--set", "platform-cpus=4-5,62-63"],
            [CPUAUDIT, "plan", sites, "--apply", folder / "chart.json"],
            statuses=(0, 0, 0),
            runs=3,
        )
        show_ratio(f"plan --set against a scan, 1,000 {mode} sites", setting, scanning, 1.5)
        show_ratio("  plan --apply", applying, scanning, 1.5)
        show("  its memory", applying.megabytes, 1000, " MB")


def _capture_with_api(folder, mode):
    host, capture = inputs.host("controller-0", 100, kubernetes="1.29.2", release="24.09"), folder / f"{mode}.tar.gz"
    settings = "etc/platform/platform.conf"
    host.files[settings] = f"{host.contents()[settings]}system_mode={mode}\n"
    objects = host.objects()
    objects["items"][0]["status"] = {"allocatable": {"cpu": "62", "memory": "256Gi", "pods": "250"}}
    (folder / "api.json").write_text(json.dumps(objects))
    taking = [CPUAUDIT, "capture", host.write(folder / "host"), "--kube-json", folder / "api.json", "-o", capture]
    subprocess.run(taking, check=True, capture_output=True)
    return capture


def many_subclouds(folder):
    """5,000 captures, each of a host with 100 containers."""
    capture = folder / "capture.tar.gz"
    root = inputs.host("controller-0", 100).write(folder / "host")
    subprocess.run([CPUAUDIT, "capture", root, "-o", capture], check=True, capture_output=True)
    fewer, more = (linked_copies(capture, folder / str(count), count, "controller-0.tar.gz") for count in (1000, 5000))
    smaller, larger = in_turn([CPUAUDIT, "scan", fewer], [CPUAUDIT, "scan", more], runs=1)
    show_ratio("5,000 subclouds against 1,000", larger, smaller, 5.5)
    show("  its memory", larger.megabytes, 1000, " MB")
