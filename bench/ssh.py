"""Scans over SSH: near and distant hosts, subclouds behind a jump host, and what a scan costs the host."""

import ctypes
import os
import statistics
import subprocess
from pathlib import Path

from bench import inputs
from bench.relay import distant
from bench.timing import CPUAUDIT, RUNS, SCAN, earlier_release, in_turn, once, show_ratio
from tests.support.cloud import Cloud
from tests.support.hosts import STATE
from tests.support.sshd import Sshd
from tests.support.tools import eventually

BY_HAND = f"'sudo cat {STATE}; zcat -f var/log/daemon.log* | grep -F cpumanager'"
ROUND_TRIP_MS = 100
_SET_CHILD_SUBREAPER = 36


def _node(name, containers, threads, log_megabytes, rotations=0):
    return inputs.with_logs(inputs.with_limits(inputs.host(name, containers, threads)), log_megabytes, rotations)


def _by_hand(sshd, names):
    return f"printf '%s\\n' {' '.join(names)} | xargs -P 32 -I @ ssh -F {sshd.config} @ {BY_HAND}"


def one_node(folder):
    with Sshd() as sshd:
        port = sshd.start()
        sshd.add("usual", _node("usual", 250, 20, 10, rotations=20), port)
        sshd.add("tenfold", _node("tenfold", 2500, 20, 10), port)
        usual, tenfold = ([*SCAN, name, *sshd.options] for name in ("usual", "tenfold"))
        ours, by_hand, larger = in_turn(usual, f"ssh -F {sshd.config} usual {BY_HAND}", tenfold, statuses=(0, 0, 0))
        show_ratio("SSH, one node", ours, by_hand, 0.5)
        show_ratio("ten times the containers", larger, ours, 11)


def fleet(folder):
    with Sshd() as sshd:
        port, names = sshd.start("MaxStartups 200"), [f"worker-{n}" for n in range(100)]
        for name in names:
            sshd.add(name, _node(name, 20, 5, 0.1), port)
        scan_all, scan_ten = [*SCAN, *names, *sshd.options], [*SCAN, *names[:10], *sshd.options]
        recorded = [*scan_all, "--history", folder / "fleet.db"]
        ours, theirs, tenth, recording = in_turn(
            scan_all, _by_hand(sshd, names), scan_ten, recorded, statuses=(0, 0, 0, 0), runs=3
        )
        show_ratio("SSH, 100 small nodes", ours, theirs, 0.6)
        show_ratio("ten times the hosts (100 against 10)", ours, tenth, 11)
        show_ratio("the same 100 with --history", recording, ours, 1.2)


def distant_hosts(folder):
    with Sshd() as sshd:
        port, names = distant(sshd, sshd.start("MaxStartups 200"), ROUND_TRIP_MS), [f"worker-{n}" for n in range(100)]
        for name in names:
            sshd.add(name, _node(name, 50, 5, 1), port)
        ours, by_hand, with_api = in_turn(
            [*SCAN, names[0], *sshd.options],
            f"ssh -F {sshd.config} {names[0]} {BY_HAND}",
            [CPUAUDIT, "scan", names[0], *sshd.options],
            statuses=(0, 0, 0),
            runs=11,
        )
        show_ratio(f"one host at {ROUND_TRIP_MS} ms", ours, by_hand, 1)
        show_ratio("  also looking for its kubectl", with_api, by_hand, 1)
        ours, by_hand = in_turn([*SCAN, *names, *sshd.options], _by_hand(sshd, names), runs=3)
        show_ratio(f"100 hosts at {ROUND_TRIP_MS} ms", ours, by_hand, 0.6)
        show_ratio("  the client's CPU time", ours, by_hand, 0.3, figure="cpu_seconds")


def distant_subclouds(folder):
    """The system controller is near, and has sshd's default limits. Each subcloud is one host, and is distant."""
    earlier, names = earlier_release(folder), [f"subcloud{n}" for n in range(100)]
    for forwarding in ("yes", "no"):
        with Sshd() as sshd:
            cloud = Cloud(sshd)
            near = cloud.port
            cloud.port = sshd.start(f"AllowTcpForwarding {forwarding}")
            cloud.add_central("".join(f"{name} online\\n" for name in names))
            cloud.port = distant(sshd, near, ROUND_TRIP_MS)
            for name in names:
                cloud.add_system(name, _node("controller-0", 50, 5, 1))
            arguments = ["scan", "--via", "central", "--subclouds", *sshd.options]
            ours, before = in_turn([CPUAUDIT, *arguments], [*earlier, *arguments], runs=3)
            show_ratio(f"100 subclouds, AllowTcpForwarding {forwarding}", ours, before, 0.5)


def host_cost(folder):
    """The CPU time of all that sshd starts for one scan, on hosts whose processes are real."""
    ctypes.CDLL(None).prctl(_SET_CHILD_SUBREAPER, 1)  # sshd does not wait for them all
    for containers in (50, 250):
        described = inputs.with_logs(inputs.with_limits(inputs.host("controller-0", containers)), 10, 20)
        with Sshd() as sshd, inputs.real_processes(containers):
            root = sshd.add("node", inputs.without_processes(described), sshd.start())
            (root / "proc").symlink_to("/proc")
            # The processes are in no pod's cgroup, so the scan is incomplete. It must not read the host a second time.
            scan = [*SCAN, "node", *sshd.options, "--timeout", 10]
            ours = statistics.median(_cost_to(sshd, scan, 3) for _ in range(RUNS))
            by_hand = statistics.median(_cost_to(sshd, _by_hand(sshd, ["node"]), 0) for _ in range(RUNS))
            print(
                f"a scan of {containers} containers costs its host {ours:.2f} s of CPU; ssh and grep, {by_hand:.2f} s"
            )


def _cost_to(sshd, command, status):
    """Run a command, and return the CPU time of the processes that sshd started for it."""
    (listener,) = subprocess.check_output(["pgrep", "-f", f"{sshd.folder}/sshd_config"], text=True).split()

    def of_ended_children():
        user, system = Path(f"/proc/{listener}/stat").read_text().rpartition(")")[2].split()[13:15]
        return (int(user) + int(system)) / os.sysconf("SC_CLK_TCK")

    seconds = -of_ended_children()
    once(command, status)
    eventually(lambda: not sshd.leftovers() and not Path(f"/proc/{listener}/task/{listener}/children").read_text())
    while (orphan := os.wait4(-1, os.WNOHANG))[0]:
        seconds += orphan[2].ru_utime + orphan[2].ru_stime
    return seconds + of_ended_children()
