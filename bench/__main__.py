"""`make bench`, or `python -m bench CASE...`. docs/performance.md has the method and the figures."""

import dataclasses
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from playwright.sync_api import sync_playwright

import cpuaudit
from bench import growth, history, inputs, plugin, scale, ssh
from bench.timing import CPUAUDIT, SCAN, in_turn, show, show_ratio
from cpuaudit.render import render
from tests.support.tools import FIXTURES, need


def start_up(folder):
    helped, founding = in_turn(
        [CPUAUDIT, "--help"], [*SCAN, FIXTURES / "founding-bug/paste.txt"], statuses=(0, 1), runs=11
    )
    show("--help", helped.seconds, 0.15, " s")
    show("the founding bug", founding.seconds, 0.3, " s")


def bundle(folder):
    path = inputs.bundle(folder, 10, 100)
    ours, unpacking = in_turn([*SCAN, path], f"tar -xf {path} --to-command='tar -xzOf - >/dev/null'", runs=3)
    show_ratio(f"a {path.stat().st_size / 10**9:.1f} GB bundle of 10 hosts", ours, unpacking, 0.4)
    show("  its memory", ours.megabytes, 150, " MB")


def big_log(folder):
    path, tenth = inputs.big_log(folder / "daemon.log", 2000), inputs.big_log(folder / "tenth.log", 200)
    # GNU grep stops at the first match if its output is /dev/null.
    grep = f"grep -cE 'cpumanager|policy_static.go|state_mem.go|cpu_manager.go' {path} | cat"
    ours, theirs, smaller = in_turn([*SCAN, path], grep, [*SCAN, tenth], statuses=(3, 0, 3), runs=3)
    show_ratio("a 2 GB log", ours, theirs, 0.8)
    show("  its memory", ours.megabytes, 100, " MB")
    show_ratio("ten times the log (2 GB against 200 MB)", ours, smaller, 11)


def html(folder):
    report = cpuaudit.scan(inputs.host("worker", 250).write(folder / "host"))
    report = dataclasses.replace(
        report, hosts=[dataclasses.replace(report.hosts[0], name=f"worker-{n}") for n in range(100)]
    )
    saved, page = folder / "saved.json", folder / "page.html"
    saved.write_text(render(report, "json"))
    (rendering,) = in_turn([CPUAUDIT, "report", saved, "-o", page], runs=3)
    show("HTML, 100 hosts of 250 containers", page.stat().st_size / 10**6, 10, " MB")
    show("  rendered from saved JSON in", rendering.seconds, 5, " s")
    with sync_playwright() as playwright:
        tab = playwright.chromium.launch(executable_path=need("chromium")).new_page()
        started = time.perf_counter()
        tab.goto(page.as_uri())
        tab.evaluate(
            "location.hash = 'host-worker-50'; new Promise(done => setTimeout(done)).then(() => { "
            "document.querySelector('.cpu').click(); return new Promise(done => requestAnimationFrame(done)) })"
        )
        show("  opened, and a click answered, in", time.perf_counter() - started, 2, " s")


CASES = {
    case.__name__: case
    for case in (
        *(start_up, ssh.one_node, ssh.fleet, ssh.distant_hosts, ssh.distant_subclouds, ssh.host_cost),
        *(bundle, big_log, scale.many_findings, scale.many_subclouds, scale.plan, history.history, growth.growth),
        *(html, plugin.read_cost, plugin.churn),
    )
}

if len(sys.argv) == 2:
    with tempfile.TemporaryDirectory(prefix="cpuaudit-bench-") as scratch:
        CASES[sys.argv[1]](Path(scratch))
else:
    # A process and a mount namespace for each, so that no case inherits another's heap or mounts.
    sys.exit(
        max(subprocess.call(["unshare", "-m", sys.executable, "-m", "bench", name]) for name in sys.argv[1:] or CASES)
    )
