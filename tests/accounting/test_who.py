"""`who`, from files and from running hosts."""

import csv
import os
import shutil
import subprocess

import pytest

from tests.support.bundles import bundle, collected, info, running
from tests.support.command import COMMAND, Run, cpuaudit
from tests.support.hosts import SECRET, Container, Host, healthy, without
from tests.support.kernel import cgroup_file, cpu_times, interrupt, interrupt_counts, kernel_thread, service, task_stat
from tests.support.tools import eventually, free_port, need, serving

IDLE = Container("monitor/a-idle-0", entry="0-1", cpu_seconds=2)
LOGSTASH = Container("monitor/logstash-0", entry="0-1", cpu_seconds=900)
DU = Container("ran/du-0", "l1", entry="5-6", limit="2", cpu_seconds=5000)
NIC = {(201, "ice-TxRx-3"): {5: 8812}, (30, "ahci"): {0: 70, 9: 1000}}


def who(*arguments):
    return cpuaudit("who", "-f", "json", *arguments)


def seconds(result):
    return {row["name"]: row["cpu_seconds"] for row in result.json["who"]}


@pytest.fixture
def host():
    made = Host([IDLE, LOGSTASH, DU, Container("ran/du-0", "log", limit="100m")], cgroup_version=2)
    made.files = {
        **service(500, "sysinv", "0-1"),
        **task_stat(500, "sysinv", 300),
        **kernel_thread(600, "ice-ptp", "5"),
        **task_stat(600, "ice-ptp", 7, parent=2, last_cpu=5, rt_priority=50),
        **interrupt(201, "ice-TxRx-3", "5"),
        **interrupt_counts(made, NIC),
        **cpu_times(made, 10000, {0: 700, 1: 600}),
    }
    return made


@pytest.fixture
def root(host, tmp_path):
    return host.write(tmp_path / "host")


def test_a_folder_gives_the_platforms_totals_busiest_first(root):
    result = who(root)
    assert (result.status, result.json["cpus"], result.json["sampled"]) == (0, "0-1", False)
    assert [(row["kind"], row["name"], row["cpu_seconds"]) for row in result.json["who"][:3]] == [
        ("container", "monitor/logstash-0/main", 900),
        ("service", "sysinv.service", 300),
        ("container", "monitor/a-idle-0/main", 2),
    ]
    assert "monitor/logstash " in result.json["answer"] and "ran/du-0/l1" not in seconds(result)
    assert [(row["device"], row["count"], row["per_second"]) for row in result.json["interrupts"]] == [
        ("ahci", 70, None)
    ]


def test_one_cpu_has_a_container_a_kernel_thread_and_an_interrupt(root):
    found = who(root, "--cpus", "5").json
    assert [(row["name"], row["cpu_seconds"], row["estimated"], row["rt_priority"]) for row in found["who"][:2]] == [
        ("ran/du-0/l1", 2500, True, None),
        ("ice-ptp", 7, False, 50),
    ]
    assert [(row["irq"], row["device"], row["count"]) for row in found["interrupts"]] == [("201", "ice-TxRx-3", 8812)]


def test_cgroup_v1_knows_each_cpus_time(tmp_path):
    host = Host([DU])
    host.files = cgroup_file(host, DU, "cpuacct.usage_percpu", f"0 0 0 0 0 {4900 * 10**9} {100 * 10**9}" + " 0" * 9)
    first = who(host.write(tmp_path), "--cpus", "5").json["who"][0]
    assert (first["cpu_seconds"], first["estimated"]) == (4900, False)


def test_a_pod_means_its_own_cpus_and_their_siblings(root):
    found = who(root, "--pod", "ran/du-0").json
    assert found["cpus"] == "4-7"
    assert [("exclusive" in line, "shared" in line) for line in found["placement"]] == [(True, False), (False, True)]


def test_a_pod_is_found_among_hosts(root, tmp_path):
    result = who(healthy("other").write(tmp_path / "other"), root, "--pod", "ran/du-0")
    assert (result.status, {row["host"] for row in result.json["who"]}) == (0, {"controller-0"})


def test_a_capture_keeps_the_totals(root, tmp_path):
    assert cpuaudit("capture", root, "-o", tmp_path / "saved.tar.gz").status == 0
    assert who(tmp_path / "saved.tar.gz", "--cpus", "0-5").json == who(root, "--cpus", "0-5").json


def test_an_archive_gives_what_its_folder_does(root, tmp_path):
    archive = shutil.make_archive(str(tmp_path / "controller-0"), "gztar", root)
    assert who(archive, "--cpus", "0-5").json == who(root, "--cpus", "0-5").json


def test_a_bundle_gives_collects_listings(host, tmp_path):
    times = ("00:00:02", "1-01:00:05", "00:10:00", "00:00:00")
    rows = (f"root {pid} {pid} - {time} app --key={SECRET}\n" for (pid, _), time in zip(running(host), times))
    files = collected(host, [host])
    files["var/extra/process.info"] += info(
        host, {"ps -e -H -o ruser,tid,pid,rtprio,time,cmd": "RUSER TID PID RTPRIO TIME CMD\n" + "".join(rows)}
    )
    files["var/extra/interrupt.info"] = info(host, {"cat /proc/interrupts": host.files["proc/interrupts"]})
    (tmp_path / "bundle.tar").write_bytes(bundle({host.name: files}))
    result = who(tmp_path / "bundle.tar")
    assert list(seconds(result).items())[:2] == [("monitor/logstash-0/main", 90005), ("monitor/a-idle-0/main", 2)]
    assert [row["device"] for row in result.json["interrupts"]] == ["ahci"] and SECRET not in result.stdout


def test_without_counters_the_time_is_unknown_and_not_zero():
    result = who("--demo")
    assert set(seconds(result).values()) == {None} and result.json["busy_percent"] is None


def test_the_formats_agree(root, tmp_path):
    found = who(root, "-o", tmp_path / "who.csv").json
    rows = list(csv.DictReader((tmp_path / "who.csv").read_text().splitlines()))
    assert [row["name"] for row in rows if row["table"] == "who"] == [row["name"] for row in found["who"]]
    assert [row["device"] for row in rows if row["table"] == "interrupts"] == ["ahci"]
    table = cpuaudit("who", root).stdout
    assert table.splitlines()[0] == found["answer"] and "sysinv.service" in table and "ahci" in table


@pytest.mark.parametrize(
    ("arguments", "status", "complaint"),
    [
        ("--cpus 0 --pod ran/du-0", 2, "give one"),
        ("--pod du-0", 2, "NAMESPACE/NAME"),
        ("--cpus 3-1", 2, "--cpus"),
        ("--sample 0", 2, "--sample"),
        ("--sample nan", 2, "--sample"),
        ("--pod ran/du-9", 3, "no running pod ran/du-9"),
        ("--cpus 15-16", 3, "no online CPU 16"),
    ],
)
def test_a_question_with_no_answer(root, arguments, status, complaint):
    result = who(root, *arguments.split())
    assert (result.status, result.stdout) == (status, "") and complaint in result.stderr


@pytest.mark.parametrize("cgroup_version", [1, 2])
def test_over_ssh_a_node_with_pods_gives_what_it_does_locally(sshd, host, cgroup_version):
    host.cgroup_version = cgroup_version
    root = sshd.add(host.name, host, sshd.start())
    question = ("--no-api", "--cpus", "0-5", "--sample", 0.1)
    remote, local = who(host.name, *sshd.options, *question), who("--local", "--root", root, *question)
    assert (remote.status, remote.json["sampled"]) == (0, True) and seconds(remote)["monitor/logstash-0/main"] == 0
    assert (seconds(remote), remote.json["interrupts"]) == (seconds(local), local.json["interrupts"])


def test_a_host_that_does_not_answer_is_a_gap(sshd, root):
    sshd.add("down", None, free_port())
    result = who(root, "down", "-F", sshd.config)
    assert result.status == 3 and "down" in result.json["gaps"][0] and result.json["who"]


@pytest.fixture
def spinner(tmp_path):
    """A real process that keeps one CPU busy. Yields its name and that CPU."""
    cpu, name = max(os.sched_getaffinity(0)), f"spin{os.getpid()}"
    (tmp_path / name).symlink_to(need("sh"))
    command = [need("taskset"), "-c", cpu, tmp_path / name, "-c", ": >spinning; while :; do :; done"]
    with serving(command, tmp_path / "log", cwd=tmp_path):
        eventually((tmp_path / "spinning").exists)
        yield name, cpu


def row_of(name, rows):
    """Where the tests run as a service, their processes are in its row."""
    with open("/proc/self/cgroup") as file:
        own_cgroups = file.read()
    return next(row for row in rows if row["name"] in (name, f"{name}, in pods") or f"/{row['name']}" in own_cgroups)


@pytest.mark.parametrize("method", ["local", "ssh"])
def test_a_real_load_is_named_and_the_rows_add_up(sshd, spinner, method):
    """This machine has no kubelet."""
    name, cpu = spinner
    command = [*COMMAND, "who", "-f", "json", "--no-api", "--cpus", cpu, "--sample", 1]
    if method == "ssh":
        sshd.add("host", None, sshd.start())
        command += ["host", "-F", sshd.config]
    else:
        command += ["--local"]
    done = subprocess.run(list(map(str, command)), capture_output=True, text=True)
    found = Run(done.returncode, done.stdout, done.stderr).json
    rows = found["who"]
    assert found["sampled"] and found["answer"].startswith(f"CPU {cpu} is ")
    spinning = row_of(name, rows)
    assert spinning["pids"] and spinning["cpu_seconds"] > 0 and spinning["involuntary_switches_per_second"] is not None
    assert sum(row["cpu_seconds"] or 0 for row in rows) == pytest.approx(found["busy_seconds"], abs=0.02)
    assert sum(row["share_percent"] or 0 for row in rows) == pytest.approx(100, abs=1.5)
    assert [row["kind"] for row in rows if row["name"].startswith("(")] == ["unattributed", "cpuaudit"]


def test_what_is_misplaced_is_marked_and_in_the_first_line(root):
    found = who(root, "--cpus", "0-5").json
    assert {row["name"]: row["misplaced"] for row in found["who"] if row["misplaced"]} == {
        "monitor/logstash-0/main": "workload-on-platform",
        "monitor/a-idle-0/main": "workload-on-platform",
        "ice-ptp": "exclusive-intruder",
    }
    assert "Misplaced there: monitor/logstash [workload-on-platform], ice-ptp (PID 600)" in found["answer"]
    assert "Misplaced" not in who(root, "--cpus", "8-9").json["answer"]


def test_the_first_line_of_a_fleet_says_where_else_something_is_misplaced(root, tmp_path):
    busy = healthy("busy")
    busy.files = cpu_times(busy, 100, {0: 90, 1: 90})
    answer = who(busy.write(tmp_path / "busy"), root).json["answer"]
    assert answer.startswith("busy: ") and answer.endswith("Something is misplaced on 1 other host: controller-0")


def test_a_folder_with_no_kubelet(host, tmp_path):
    root = without(host, "var", "run", "sys/fs", "etc/default", "etc/platform", "proc/100").write(tmp_path / "plain")
    result = who(root, "--cpus", "5")
    assert (result.status, seconds(result)) == (0, {"ice-ptp": 7}) and "no sign of a kubelet" in result.json["notes"][0]
    assert "give --cpus" in who(root).stderr and "no sign of a kubelet" in who(root, "--pod", "ran/du-0").stderr
