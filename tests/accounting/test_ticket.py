"""`who --pod`: the answer, the checklist and the page."""

import csv
import gzip
import json
from dataclasses import replace

import pytest

from tests.support.command import cpuaudit, scan
from tests.support.hosts import SECRET, Container, Host, healthy, replica, without
from tests.support.kernel import (
    LOW_LATENCY,
    cgroup_file,
    cpu_times,
    devices,
    interrupt,
    interrupt_counts,
    kernel_thread,
    l3_caches,
    process,
    schedstat,
    service,
    service_usage,
    task_stat,
    usage,
)

DU = replica("ran/du-0", "l1", entry="4-5", limit="2")
WEB = Container("shop/web-0")
POD = ("--pod", "ran/du-0")
SYSFS = "sys/devices/system/cpu"


def quiet(host, step=0, *, seconds=10, waited=0, throttled=0):
    """All that the checklist reads, for a host whose first container has one busy thread."""
    files = {
        **l3_caches("0-7", "8-15"),
        **interrupt(30, "ahci", "0"),
        **interrupt_counts(host, {(30, "ahci"): {0: 70 + step}}),
        **task_stat(1001, "l1", 100 + seconds * step, last_cpu=4),
        **schedstat(1001, 100 + seconds * step, 3 + waited * step),
    }
    for each in host.containers:
        used = (100 + seconds * step) * (each is host.containers[0])
        stat = f"usage_usec {int(used * 1e6)}\nnr_periods {100 * step}\nnr_throttled {throttled * step}"
        files.update({**cgroup_file(host, each, "cpuset.mems", "0-1"), **cgroup_file(host, each, "cpu.stat", stat)})
    return files


def node(*containers, **settings):
    return Host(list(containers or (DU, WEB)), cgroup_version=2, **settings)


def lines(found, status):
    return {line["check"]: line["value"] for line in found["checklist"] if line["status"] == status}


@pytest.fixture
def ask(watch):
    """Asks about ran/du-0 on a running host that is quiet, but for `more(step)`."""

    def run(more=lambda step: {}, busy=None, host=None, **du):
        host = host or node()
        return watch(host, lambda step: {**quiet(host, step, **du), **more(step)}, busy or {4: 10}, *POD)

    return run


@pytest.fixture
def from_files(tmp_path):
    def run(host, *arguments, files=None):
        host.files = {**quiet(host), **host.files, **(files or {})}
        (tmp_path / "api.json").write_text(json.dumps(host.objects()))
        return cpuaudit("who", host.write(tmp_path / "host"), "--kube-json", tmp_path / "api.json", *arguments)

    return run


def test_a_quiet_pod(ask):
    found = ask(waited=0.002)
    assert (found["answer"], found["verdict"], found["sample_seconds"]) == ("Nothing disturbs ran/du-0", "ok", 10)
    assert list(lines(found, "ok")) == [
        *("granted", "placed", "cores", "numa", "memory", "devices", "cache", "containers", "processes"),
        *("kernel-threads", "interrupts", "unattributed", "throttling", "waiting"),
    ]
    assert lines(found, "ok")["waiting"] == "thread l1 (TID 1001) waited 2.0 ms (0.0% of the sample)"


def test_the_intruder_that_took_most_is_the_answer_and_the_first_row(ask):
    def more(step):
        poller = {**service(500, "poller", "5"), **task_stat(500, "poller", step, last_cpu=5)}
        return {**poller, **task_stat(20, "ksoftirqd/4", 3 * step, parent=2, last_cpu=4)}

    found = ask(more, {4: 10, 5: 1}, seconds=7, waited=3)
    assert found["answer"] == "ran/du-0 is disturbed: kernel thread ksoftirqd/4 (PID 20) took 3.00 s (30% of a CPU)"
    assert lines(found, "not ok") == {
        "processes": "poller.service (poller, PID 500) took 1.00 s (10% of a CPU)",
        "kernel-threads": "kernel thread ksoftirqd/4 (PID 20) took 3.00 s (30% of a CPU)",
        "waiting": "thread l1 (TID 1001) waited 3.00 s (30.0% of the sample)",
    }
    assert [(row["name"], row["intruder"], row["misplaced"]) for row in found["who"][:3]] == [
        ("ksoftirqd", True, None),
        ("poller.service", True, "exclusive-intruder"),
        ("ran/du-0/l1", False, None),
    ]


@pytest.mark.parametrize(("seconds", "status"), [(0, "ok"), (0.05, "ok"), (2, "not ok")])
def test_a_process_that_may_run_anywhere_counts_by_what_it_took(ask, seconds, status):
    def more(step):
        return {**process(500, "roamer", "0-15"), **task_stat(500, "roamer", seconds * step, last_cpu=5)}

    assert "processes" in lines(ask(more, {4: 10, 5: seconds}), status)


def test_a_pinned_intruder_is_a_risk_even_while_it_sleeps(ask):
    found = ask(lambda step: {**process(500, "poller", "5"), **task_stat(500, "poller", 9)})
    assert found["answer"] == (
        "ran/du-0 can be disturbed: process poller (PID 500) may run on CPU 5, though it took no time in the sample"
    )


def test_a_container_on_a_sibling_thread(ask):
    host = node(replace(DU, entry="4", limit="1"), replace(WEB, threads=["5"]))

    def more(step):
        return {**usage(host, WEB, {5: 6 * step}), **task_stat(1003, "web", 6 * step, last_cpu=5)}

    found = ask(more, {4: 10, 5: 6}, host)
    assert found["answer"] == "ran/du-0 is disturbed: container shop/web-0/main took 6.00 s (60% of a CPU)"
    assert list(lines(found, "not ok")) == ["cores", "containers"]


@pytest.mark.parametrize(
    ("device", "fired", "status"), [("eth0", 5000, "not ok"), ("eth0", 9, "ok"), ("nvme0q3", 5000, "ok")]
)
def test_an_interrupt_counts_by_how_often_it_fired(ask, device, fired, status):
    def more(step):
        return {
            **interrupt(201, device, "5", "4-5"),
            **interrupt_counts(node(), {(201, device): {5: 1 + fired * step}}),
        }

    found = ask(more)
    assert "interrupts" in lines(found, status)
    assert ("interrupt 201 (eth0) fired 500/s on CPU 5" in found["answer"]) == (status == "not ok")


def test_children_that_pin_themselves_are_named_by_their_service(ask):
    def more(step):
        return {**service(500, "cron", "0-1"), **task_stat(500, "cron", 1), **service_usage("cron", 4 * step)}

    assert ask(more, {4: 10, 5: 4})["answer"] == (
        "ran/du-0 is disturbed: short-lived processes of cron.service (cron, PID 500) took about 4.00 s (40% of a CPU)"
    )


def test_time_that_no_counter_explains(ask):
    answer = ask(busy={4: 10, 5: 4})["answer"]
    assert answer == "ran/du-0 is disturbed: work that no counter places took 4.00 s (40% of a CPU)"


def test_the_lag_of_a_tickless_cpus_counters_is_no_intruder(ask):
    assert ask(lambda step: {f"{SYSFS}/nohz_full": "2-15\n"}, seconds=9.1)["verdict"] == "ok"
    assert ask(seconds=9.1)["verdict"] == "not ok"


def test_time_that_a_tickless_thread_waited_for_is_no_lag(ask):
    found = ask(lambda step: {f"{SYSFS}/nohz_full": "2-15\n"}, seconds=9.1, waited=0.9)
    assert found["answer"] == "ran/du-0 is disturbed: work that no counter places took 900 ms (9% of a CPU)"


def test_leftover_time_that_may_be_noise_is_not_seen(ask):
    assert "use a longer --sample" in lines(ask(busy={4: 10, 5: 0.52}), "not seen")["unattributed"]


def test_of_two_services_that_fork_neither_is_blamed_on_a_guess(ask):
    def more(step):
        files = {}
        for pid, name, seconds in ((500, "innocent", 9), (600, "guilty", 1)):
            files.update(
                {**service(pid, name, "0-1"), **task_stat(pid, name, 1), **service_usage(name, seconds * step)}
            )
        return files

    assert ask(more, {0: 9, 4: 10, 5: 1})["answer"].endswith(
        "took 1.00 s (10% of a CPU); it may be short-lived processes of any of guilty.service, innocent.service"
    )


@pytest.mark.parametrize(
    ("column", "words"), [(7, "interrupts took 300 ms of CPU 5"), (8, "the hypervisor took 3.00 s")]
)
def test_time_in_softirqs_or_stolen_counts_however_many_cpus_the_pod_has(ask, column, words):
    host = node(replace(DU, entry="2-7", limit="6"))

    def more(step):
        rows = [row.split() for row in cpu_times(host, 100 + 10 * step, {4: 10 * step})["proc/stat"].splitlines()]
        ticks = step * {7: 30, 8: 300}[column]
        rows[6][column], rows[6][4] = str(ticks), str(int(rows[6][4]) - ticks)
        return {"proc/stat": "".join(f"{' '.join(row)}\n" for row in rows)}

    assert ask(more, host=host)["answer"].startswith(f"ran/du-0 is disturbed: {words}")


@pytest.mark.parametrize(
    ("counts", "status"),
    [
        ({(100 + queue, f"eth0-{queue}"): 90 for queue in range(40)}, "not ok"),
        ({("TLB", "TLB shootdowns"): 200_000}, "not ok"),
        ({("LOC", "Local timer interrupts"): 40_000, ("RES", "Rescheduling interrupts"): 500}, "ok"),
        ({(201, "nvme0q1"): 200_000}, "not ok"),  # a queue that other CPUs submit to as well
    ],
)
def test_many_small_interrupts_and_storms_count(ask, counts, status):
    def more(step):
        fired = {key: {4: 1 + number * step} for key, number in counts.items()}
        return {**interrupt(201, "nvme0q1", "4", "0-7"), **interrupt_counts(node(), fired)}

    assert "interrupts" in lines(ask(more), status)


def test_the_interrupt_of_its_own_device_is_called_that(ask):
    name = "vfio-msix[0](0000:18:02.1)"

    def more(step):
        counts = interrupt_counts(node(), {(201, name): {5: 1 + 500 * step}})
        return {**devices((DU, "x.io/vf", {"0": ["0000:18:02.1"]})), **counts}

    assert f"({name}) of its own device fired 50/s" in ask(more)["answer"]


@pytest.mark.parametrize(
    ("name", "seconds", "verdict"), [("kcompactd0", 0, "ok"), ("kcompactd0", 2, "not ok"), ("kswapd0", 0, "not ok")]
)
def test_on_a_low_latency_host_kcompactd_counts_by_what_it_took(ask, name, seconds, verdict):
    def more(step):
        thread = {**kernel_thread(90, name, "0-7"), **task_stat(90, name, seconds * step, parent=2, last_cpu=5)}
        return {**LOW_LATENCY, **thread}

    assert ask(more, {4: 10, 5: seconds})["verdict"] == verdict


@pytest.mark.parametrize("running", [DU, replace(DU, entry=None, limit="500m")])
def test_a_pinned_container_that_has_exited_is_the_answer(ask, running):
    host = node(running, replica("ran/du-0", "l2", entry="6-7", limit="2", state="exited"))
    assert ask(host=host)["answer"] == "ran/du-0 is not fully running: its container l2 holds CPUs, and has exited"


def test_a_finished_init_container_is_no_fault(ask):
    assert (
        ask(host=node(DU, replica("ran/du-0", "setup", entry="4-5", limit="2", state="exited", init=True)))["verdict"]
        == "ok"
    )


@pytest.mark.parametrize("state", ["pending", "exited"])
def test_a_replica_that_is_not_running_keeps_its_workload_from_being_cleared(watch, state):
    host = node(DU, replica("ran/du-1", entry="6-7", limit="2", state=state))
    found = watch(host, lambda step: quiet(host, step), {4: 10}, "--pod", "ran/du")
    assert found["verdict"] == "not seen" and "ran/du-1" in found["answer"]


def test_replicas_on_other_hosts_are_named(tmp_path):
    here, there = node(), node(replica("ran/du-1", entry="4-5", limit="2"), name="worker-9")
    (tmp_path / "api.json").write_text(
        json.dumps({"kind": "List", "items": here.objects()["items"] + there.objects()["items"]})
    )
    arguments = ("who", here.write(tmp_path / "host"), "--kube-json", tmp_path / "api.json", "-f", "json", "--pod")
    assert "du-1 on worker-9" in cpuaudit(*arguments, "ran/du").json["notes"][0]
    assert "du-1 on worker-9" in cpuaudit(*arguments, "ran/du-1").stderr


def test_unpinned_pods_of_one_workload_share_their_rows(from_files):
    found = from_files(node(*(replica(f"shop/web-{n}") for n in range(5))), "--pod", "shop/web", "-f", "json").json
    assert (len(found["answers"]), sum(row["kind"] == "container" for row in found["who"])) == (5, 5)


def test_throttling_that_began_too_lately_for_the_rule(ask):
    found = ask(seconds=9, throttled=10, waited=1, busy={4: 9})
    assert found["answer"] == "ran/du-0 is throttled: a CFS quota stopped it in 10% of the sample's periods"


def test_a_wait_with_no_intruder_points_at_the_pod_itself(ask):
    assert ask(waited=2)["answer"].endswith("waited 2.00 s (20.0% of the sample)")  # one thread has no rival
    host = node(replace(DU, threads=["4", "4"]))
    rival = ask(
        lambda step: {**task_stat(1001, "l2", 0, tid=1002), **schedstat(1001, 1, 0, tid=1002)}, None, host, waited=2
    )
    assert rival["answer"].endswith("no intruder was seen, so its own threads may be competing")
    probed = ask(lambda step: {**task_stat(1001, "l1", 8 * step), **schedstat(1001, 1 + 8 * step, 2 * step)})
    assert probed["answer"].endswith("its own short-lived processes, such as exec probes, took 2.00 s")


@pytest.mark.parametrize(
    ("prefix", "unseen"),
    [
        ("proc/1001/task/1001/schedstat", ["waiting"]),
        ("proc/irq", ["interrupts"]),
        ("proc/interrupts", ["interrupts"]),
        (f"{SYSFS}/cpu", ["cache"]),
    ],
)
def test_what_was_not_seen_is_never_ok(watch, prefix, unseen):
    def counters(step):
        return {path: text for path, text in quiet(node(), step).items() if not path.startswith(prefix)}

    found = watch(node(), counters, {4: 10}, *POD)
    assert (list(lines(found, "not seen")), found["verdict"]) == (unseen, "not seen")
    assert found["answer"] == f"No disturbance of ran/du-0 was found, but 1 check could not be made: {unseen[0]}"


def test_files_cannot_close_a_ticket(from_files):
    result = from_files(node(), *POD, "-f", "json")
    assert result.json["answer"].startswith("Nothing disturbs ran/du-0 as far as files can show")
    assert (result.status, result.json["verdict"]) == (0, "not seen")
    assert list(lines(result.json, "not seen")) == ["kernel-threads", "unattributed", "waiting"]


def test_a_host_that_lost_evidence_has_no_line_that_is_ok_by_silence(from_files):
    result = from_files(without(node(), "proc/100"), *POD, "-f", "json", files={"proc/1001/task/1001/stat": None})
    assert (result.status, lines(result.json, "ok")) == (3, {})


WIDE, HALF = replace(DU, entry="6-9", limit="4"), replace(DU, entry="4", limit="1")
FAULTS = {
    "cpuset-drift": (node(replace(DU, cgroup="8-9")), {}, "is misplaced: its cgroup has CPUs 8-9, but kubelet's"),
    "workload-on-platform": (node(replace(DU, threads=["0-1"])), {}, "is misplaced: all its threads are confined"),
    "not-pinned": (node(replace(DU, entry=None)), {}, "is not pinned as it asked: it qualifies for 2 exclusive CPUs"),
    "split-core": (node(HALF), {}, "shares a physical core: it has CPU 4, and others use the sibling CPU 5"),
    "split-numa": (node(WIDE), {}, "is spread over NUMA nodes: its CPUs 6-9 span NUMA nodes 0, 1"),
    "split-cache": (node(), l3_caches("0-4", "5-7"), "is spread over L3 caches"),
    "remote-memory": (node(), cgroup_file(node(), DU, "cpuset.mems", "1"), "is denied local memory"),
    "remote-device": (
        node(),
        devices((DU, "x.io/nic", {"1": ["a"]})),
        "has a device on another NUMA node: device x.io",
    ),
    "exclusive-overlap": (node(DU, replace(WEB, cgroup="2-15")), {}, "can be disturbed: container shop/web-0/main may"),
    "exclusive-intruder": (node(), process(500, "stress", "5"), "can be disturbed: process stress (PID 500) may run"),
    "host-off-platform": (node(), service(500, "ceph", "0-15"), "can be disturbed: ceph.service (ceph, PID 500) may"),
    "reclaim-on-exclusive": (node(), {**LOW_LATENCY, **kernel_thread(90, "kswapd0", "0-7")}, "can be disturbed: kern"),
    "cpu-throttled": (node(), cgroup_file(node(), DU, "cpu.stat", "nr_periods 90\nnr_throttled 45"), "is throttled"),
}


@pytest.mark.parametrize("rule", FAULTS)
def test_what_scan_finds_is_the_answer(from_files, tmp_path, rule):
    host, files, words = FAULTS[rule]
    found = from_files(host, *POD, "-f", "json", files=files).json
    assert found["answer"].startswith(f"ran/du-0 {words}") and found["verdict"] == "not ok"
    by_who = {name for line in found["checklist"] for name in line["rules"]}
    by_scan = {each["rule"] for each in scan(tmp_path / "host", "--kube-json", tmp_path / "api.json").host["findings"]}
    assert rule in by_who and by_who <= by_scan


def test_a_misplaced_pods_cpus_are_not_called_its_own(from_files):
    found = from_files(node(replace(DU, cgroup="0-1")), *POD, "-f", "json").json
    assert found["placement"][0].startswith("ran/du-0/l1 runs on 0-1, although kubelet gave it 4-5")
    assert "cores" in lines(found, "not seen")


def test_what_is_true_of_every_container_is_said_once(from_files):
    host = node(*(replica("monitor/beat-0", name, entry="0-1") for name in ("a", "b")))
    answer = from_files(host, "--pod", "monitor/beat-0").stdout.splitlines()[0]
    assert answer == "monitor/beat-0 is misplaced: kubelet pinned it to platform CPUs 0-1"


def test_a_pod_in_the_shared_pool_is_told_why(from_files):
    found = from_files(node(), "--pod", "shop/web-0", "-f", "json").json
    assert found["answer"].startswith("shop/web-0 is not pinned: it shares CPUs 2-3,6-15 (shared: the pod is Burstable")
    assert [line["check"] for line in found["checklist"]] == ["granted", "placed", "throttling", "waiting"]


def test_a_workload_has_an_answer_for_each_pod_and_the_worst_first(from_files, tmp_path):
    other = node(replica("ran/du-2", entry="4-5", limit="2"), name="worker-1").write(tmp_path / "worker-1")
    host = node(DU, replica("ran/du-1", entry="6-7", limit="2"))
    found = from_files(host, other, "--pod", "ran/du", "-f", "json", files=process(500, "stress", "7")).json
    assert [(each["host"], each["pod"], each["verdict"]) for each in found["answers"]] == [
        ("controller-0", "ran/du-1", "not ok"),
        ("worker-1", "ran/du-2", "not seen"),
        ("controller-0", "ran/du-0", "not seen"),
    ]
    assert found["answer"].startswith("ran/du-1 can be disturbed: process stress") and found["cpus"] == "6-7"


def test_a_host_that_was_not_read_keeps_a_workload_from_being_cleared(watch, tmp_path):
    (tmp_path / "broken.tar.gz").write_bytes(b"\x1f\x8b")
    host = node()
    found = watch(host, lambda step: quiet(host, step), {4: 10}, tmp_path / "broken.tar.gz", "--pod", "ran/du")
    assert (found["verdict"], found["answers"][0]["verdict"]) == ("not seen", "ok")
    assert found["answer"].startswith("No disturbance of ran/du was found, but not all of it could be seen: ")


def test_an_unknown_name_gets_the_namespaces_pods(from_files):
    assert "that namespace has du-0" in from_files(node(), "--pod", "ran/cu").stderr


@pytest.mark.parametrize(
    ("files", "expected"),
    [
        ({}, ["no", None, None, None]),
        ({"proc/cmdline": "ro quiet\n", f"{SYSFS}/nohz_full": "(null)\n"}, ["no", "no", "no", None]),
        (
            {"proc/cmdline": "isolcpus=managed_irq,5-N nohz_full=4-15 rcu_nocbs=2\n"},
            ["only CPU 5 (isolcpus=managed_irq,5-N)", "yes", "yes", None],
        ),
        ({"proc/cmdline": "rcu_nocbs=all nohz_full=2-15\n", f"{SYSFS}/nohz_full": "\n"}, ["no", "no", "yes", None]),
        ({"proc/cmdline": "rcu_nocbs=0-15:1/2 -- nohz_full=4\n"}, ["no", "no", "only CPU 4", None]),
        ({"proc/cmdline": "rcu_nocbs=9-2\n"}, ["no", "no", None, None]),
        (
            {f"{SYSFS}/cpu{cpu}/cpufreq/scaling_governor": f"{name}\n" for cpu, name in ((4, "a"), (5, "b"), (6, "c"))},
            ["no", None, None, "a on CPU 4; b on CPU 5"],
        ),
    ],
)
def test_the_kernels_settings_are_facts(from_files, files, expected):
    found = from_files(node(), *POD, "-f", "json", files=files).json
    assert [each["setting"] for each in found["tuning"]] == ["isolcpus", "nohz_full", "rcu_nocbs", "governor"]
    assert [each["value"] for each in found["tuning"]] == expected and not lines(found, "not ok")


def test_a_capture_keeps_the_settings_and_no_other_boot_option(tmp_path):
    host = node(files={"proc/cmdline": f"rd.iscsi.password={SECRET} nohz_full=4-5\n"})
    cpuaudit("capture", host.write(tmp_path / "host"), "-o", tmp_path / "saved.tar.gz")
    assert cpuaudit("who", tmp_path / "saved.tar.gz", *POD, "-f", "json").json["tuning"][1]["value"] == "yes"
    assert SECRET.encode() not in gzip.decompress((tmp_path / "saved.tar.gz").read_bytes())


def test_the_text_and_the_csv_have_the_checklist(from_files, tmp_path):
    result = from_files(node(), *POD, "-o", tmp_path / "who.csv", "-o", tmp_path / "who.json")
    found = json.loads((tmp_path / "who.json").read_text())
    assert result.stdout.splitlines()[0] == found["answer"]
    text = " ".join(result.stdout.split())
    assert all(f"{line['status']} {line['title']} {line['value']}" in text for line in found["checklist"])
    rows = csv.DictReader((tmp_path / "who.csv").read_text().splitlines())
    assert [row["check"] for row in rows if row["table"] == "checklist"] == [
        each["check"] for each in found["checklist"]
    ]


def test_a_page_in_the_hosts_folder_is_no_evidence(tmp_path):
    root = healthy().write(tmp_path / "case" / "host")
    for _ in range(2):
        assert cpuaudit("who", root.parent, "--pod", "telco/upf", "-o", root.parent / "ticket.html").status == 0
    assert scan(root.parent).status == 0
