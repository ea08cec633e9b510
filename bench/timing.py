"""Times commands in turn with their baselines, and prints each figure beside its target."""

import compileall
import statistics
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import NamedTuple

CPUAUDIT = Path(sys.executable).with_name("cpuaudit")
SCAN = [CPUAUDIT, "scan", "--no-api"]
RUNS = 5
EARLIER = "6004ce9"  # the release that some targets are measured against
# A child's peak memory starts from its parent's, so a small process does the forking.
_LAUNCHER = """if True:
    import os, sys, time
    started = time.perf_counter()
    _, status, usage = os.wait4(os.posix_spawnp(sys.argv[2], sys.argv[2:], os.environ), 0)
    cost = time.perf_counter() - started, usage.ru_utime + usage.ru_stime, usage.ru_maxrss / 1024
    with open(sys.argv[1], "w") as figures:
        print(*cost, os.waitstatus_to_exitcode(status), file=figures)
"""


class Cost(NamedTuple):
    seconds: float
    cpu_seconds: float  # with its children's
    megabytes: float


def earlier_release(folder):
    """Unpack that release from git, and return its `cpuaudit` command."""
    (folder / EARLIER).mkdir()
    subprocess.run(f"git archive {EARLIER} cpuaudit | tar -x -C {folder / EARLIER}", shell=True, check=True)
    compileall.compile_dir(folder / EARLIER, quiet=1)
    return ["env", f"PYTHONPATH={folder / EARLIER}", CPUAUDIT]


def once(command, status):
    words = ["sh", "-c", command] if isinstance(command, str) else list(map(str, command))
    with tempfile.NamedTemporaryFile("r") as figures:
        done = subprocess.run(
            [sys.executable, "-S", "-c", _LAUNCHER, figures.name, *words],
            stdout=subprocess.DEVNULL,
            stderr=subprocess.PIPE,
        )
        *cost, exited = figures.read().split()
    assert int(exited) == status, f"{command} exited {exited}: {done.stderr.decode()[-500:]}"
    return Cost(*map(float, cost))


def in_turn(*commands, statuses=(0, 0), runs=RUNS):
    """Medians. The commands alternate, so that a slow spell hits them alike."""
    rounds = [[once(command, status) for command, status in zip(commands, statuses)] for _ in range(runs)]
    return [Cost(*map(statistics.median, zip(*costs))) for costs in zip(*rounds)]


def show(case, value, limit, unit, detail=""):
    print(
        f"{case:44} {value:8.2f}{unit:3} target {limit:g}{unit:3} {'ok  ' if value <= limit else 'MISS'} {detail}",
        flush=True,
    )


def show_ratio(case, ours, baseline, limit, figure="seconds"):
    ours, baseline = getattr(ours, figure), getattr(baseline, figure)
    show(case, ours / baseline, limit, "x", f"{ours:.2f} s against {baseline:.2f} s")
