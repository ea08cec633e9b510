"""Compares `who` with the kernel's own counters, which are read here without any of cpuaudit's code."""

import time
from concurrent.futures import ThreadPoolExecutor

import pytest

SAMPLE_SECONDS = 15
TOLERANCE = 10  # percentage points


def read_counters(guest, cpus, cgroups):
    """Seconds since the start: of the CPUs as `busy` and `total`, and of each cgroup under its name."""
    files = " ".join(f"{cgroup}/cpu.stat" for cgroup in cgroups.values())
    rows = [line.split() for line in guest.run(f"cat /proc/stat {files}").splitlines()]
    ticks = [[int(field) for field in row[1:9]] for row in rows if row[0] in {f"cpu{cpu}" for cpu in cpus}]
    user, nice, system, idle, iowait, irq, softirq, steal = (sum(column) / 100 for column in zip(*ticks))
    busy = user + nice + system + irq + softirq
    used = [int(row[1]) / 1e6 for row in rows if row[0] == "usage_usec"]
    return {"busy": busy, "total": busy + idle + iowait + steal, **dict(zip(cgroups, used))}


def _watched(through, read, arguments):
    """The result of `who`, by how much each counter went up meanwhile, and in how many seconds.

    The kernel's period is the last part of the command, as `who` scans before it samples.
    """
    readings = []
    with ThreadPoolExecutor() as pool:
        command = pool.submit(through.audit, "who", "-f", "json", "--sample", SAMPLE_SECONDS, *arguments)
        while not command.done():
            readings.append((time.monotonic(), read()))
            time.sleep(2)
    result = command.result()
    assert result.status == 0, result.stderr
    end, last = readings[-1]
    start, first = next((when, counters) for when, counters in reversed(readings) if end - when >= SAMPLE_SECONDS)
    return result, {key: last[key] - first[key] for key in last}, end - start


def who_and_rates(guest, commands, *arguments):
    """The answer of `who`, and the rise a second of the number that each command prints in the guest."""

    def read():
        return dict(zip(commands, map(float, guest.run("; ".join(commands.values()) or "true").split())))

    result, risen, seconds = _watched(guest, read, arguments)
    return result.json, {name: risen[name] / seconds for name in commands}


def who_and_kernel(guest, cpus, cgroups, *arguments, through=None):
    """The answer of `who`, and by the kernel how busy the CPUs were and each cgroup's share of that.

    Each cgroup must run only on those CPUs.
    """
    result, spent, _ = _watched(through or guest, lambda: read_counters(guest, cpus, cgroups), arguments)
    # /proc/stat counts timer ticks, and a guest that waits for a real CPU loses some. The cgroups lose no time.
    busy = max(spent["busy"], sum(spent[name] for name in cgroups))
    return result.json, 100 * spent["busy"] / spent["total"], {name: 100 * spent[name] / busy for name in cgroups}


def assert_agrees(answer, busy_percent, shares):
    rows = answer["who"]
    told = {row["name"]: row["share_percent"] for row in rows[: len(shares)]}
    print(f"\nbusy: who {answer['busy_percent']}%, kernel {busy_percent:.1f}%")
    for name, share in shares.items():
        print(f"{name}: who {told.get(name)}%, kernel {share:.1f}%")
    assert (answer["sampled"], answer["gaps"]) == (True, [])
    assert list(told) == sorted(shares, key=shares.get, reverse=True) == list(shares)
    assert told == pytest.approx(shares, abs=TOLERANCE)
    assert answer["busy_percent"] == pytest.approx(busy_percent, abs=TOLERANCE)
    assert sum(row["cpu_seconds"] or 0 for row in rows) == pytest.approx(answer["busy_seconds"], rel=0.01)
