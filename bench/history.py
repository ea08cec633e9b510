"""A year of nights of 1,000 subclouds, in one history."""

import random
import shutil
import sqlite3
import subprocess
from dataclasses import replace
from datetime import datetime, timedelta, timezone

import cpuaudit
from bench import inputs
from bench.scale import linked_copies
from bench.timing import CPUAUDIT, in_turn, show, show_ratio
from cpuaudit.rules.verdict import decide
from tests.support.hosts import Container, Host
from tests.support.nights import UNREACHABLE, unread

SITES, NIGHTS = 1000, 365
RARE_FAULTS = 20
ROUNDS = 3


def history(folder):
    capture, year, copy = folder / "capture.tar.gz", folder / "year.db", folder / "copy.db"
    taking = [CPUAUDIT, "capture", _host(True, None, "24.09").write(folder / "host"), "-o", capture]
    subprocess.run(taking, check=True, capture_output=True)
    sites = linked_copies(capture, folder / "sites", SITES, "controller-0.tar.gz")
    for report in _year(folder):
        cpuaudit.record(report, year)
    show(f"{SITES:,} sites for {NIGHTS} nights", year.stat().st_size / 10**6, 200, " MB")

    summaries = {"history": [], "  --since 30d": ["--since", "30d"]}
    summaries.update({f"  -f {name}": ["-f", name] for name in ("html", "json", "csv")})
    costs = in_turn(*([CPUAUDIT, "history", year, *words] for words in summaries.values()), statuses=[0] * 5)
    for name, cost in zip(summaries, costs):
        show(name, cost.seconds, 2, " s")

    shutil.copy(year, copy)
    saved = folder / "saved.json"
    subprocess.run([CPUAUDIT, "scan", sites, "--history", copy, "-o", saved], capture_output=True)
    scan, recording, check, nightly = in_turn(
        [CPUAUDIT, "scan", sites],
        [CPUAUDIT, "scan", sites, "--history", copy],
        [CPUAUDIT, "check", sites, "--baseline", saved],
        [CPUAUDIT, "check", sites, "--history", copy],
        statuses=(1, 1, 0, 0),
        runs=ROUNDS,
    )
    # A run that the history already has is not recorded again, and would look cheap.
    (recorded,) = sqlite3.connect(copy).execute("SELECT count(*) FROM runs").fetchone()
    assert recorded == NIGHTS + 1 + 2 * ROUNDS, f"{recorded} runs were recorded"
    show_ratio("scan --history against scan", recording, scan, 1.2)
    show_ratio("check --history against check --baseline", nightly, check, 1.2)


def _host(has_the_bug, rare_fault, release):
    """100 containers, of which 17 may be the founding bug's."""
    entry = inputs.PLATFORM if has_the_bug else None
    monitor = [Container(f"monitor/agent-{n}-7c78c4ffc5-x2x9z", entry=entry) for n in range(17)]
    rare = [Container(f"vendor-{rare_fault}/app-0", entry=inputs.PLATFORM)] * (rare_fault is not None)
    containers = [*inputs.host("controller-0", 83).containers, *monitor, *rare]
    return Host(containers, online="0-63", platform=inputs.PLATFORM, release=release)


def _year(folder):
    """Yield each night's result.

    Every site starts with the founding bug, is upgraded once, and runs a pod of a new name each night. A fifth of them
    lose the bug. Each night, one site in 50 does not answer, and one in 50 gets or loses another fault.
    """
    draw, scans = random.Random(0), {}
    upgraded, mended = ([draw.randrange(days) for _ in range(SITES)] for days in (NIGHTS, 5 * NIGHTS))
    rare = [None] * SITES
    for night in range(NIGHTS):
        time = (datetime.now(timezone.utc) - timedelta(days=NIGHTS - night)).isoformat(timespec="seconds")
        hosts = []
        for site in range(SITES):
            if draw.random() < 0.02:
                rare[site] = draw.randrange(RARE_FAULTS) if rare[site] is None else None
            kind = (night < mended[site], rare[site], "24.09" if night >= upgraded[site] else "22.12")
            if kind not in scans:
                scans[kind] = cpuaudit.scan(_host(*kind).write(folder / "host"))
            (host,) = scans[kind].hosts
            name = f"debug{draw.getrandbits(40):x}"
            one_off = replace(host.containers[0], namespace="tools", pod=name, workload=name, workload_kind="Pod")
            read = replace(host, system=f"subcloud{site}", taken_at=time, containers=[*host.containers, one_off])
            hosts.append(unread(f"subcloud{site}", UNREACHABLE, time) if draw.random() < 0.02 else read)
        yield decide(replace(scans[kind], hosts=hosts))
