"""`who` on a running host whose counters are made up, so that every figure is known."""

import pytest

from tests.support.hosts import Container, Host, replica
from tests.support.kernel import (
    interrupt_counts,
    kernel_thread,
    process,
    service,
    service_usage,
    task_stat,
    throttling,
    usage,
)

LOGSTASH = replica("monitor/logstash-0", entry="0-1")
VETERAN = replica("monitor/veteran-0", entry="0-1")
WEB = Container("shop/web-0", cgroup="0-15")
DNS = Container("kube-system/coredns-0", entry="0-1")


def used(found):
    return [(row["name"], row["cpu_seconds"], row["estimated"]) for row in found["who"] if row["cpu_seconds"]]


@pytest.mark.parametrize("cgroup_version", [1, 2])
def test_the_rank_is_by_the_time_spent_now(watch, cgroup_version):
    host = Host([LOGSTASH, VETERAN], cgroup_version=cgroup_version)

    def counters(step):
        return {
            **usage(host, LOGSTASH, {0: 10 + 6 * step, 1: 6 * step}),
            **usage(host, VETERAN, {0: 4000 + step / 2}),
            **service(500, "sysinv", "0-1"),
            **task_stat(500, "sysinv", 100 + 2 * step),
            **kernel_thread(20, "ksoftirqd/1", "1"),
            **task_stat(20, "ksoftirqd/1", step, parent=2, last_cpu=1),
            **kernel_thread(21, "ksoftirqd/9", "9"),
            **task_stat(21, "ksoftirqd/9", 5 * step, parent=2, last_cpu=9),
        }

    found = watch(host, counters, {0: 9, 1: 7, 9: 5})
    assert found["answer"] == (
        "Platform CPUs 0-1 are 80% busy; monitor/logstash takes 75% of that. "
        "Misplaced there: monitor/logstash [workload-on-platform], monitor/veteran [workload-on-platform]"
    )
    assert used(found) == [
        ("monitor/logstash-0/main", 12, False),
        ("sysinv.service", 2, False),
        ("ksoftirqd", 1, False),
        ("monitor/veteran-0/main", 0.5, False),
        ("(not attributed)", 0.5, False),
    ]


@pytest.mark.parametrize(("cgroup_version", "expected"), [(1, (3, False)), (2, (4, True))])
def test_a_container_that_also_runs_elsewhere_is_exact_only_under_cgroup_v1(watch, cgroup_version, expected):
    host = Host([WEB], release=None, cgroup_version=cgroup_version)

    def counters(step):
        return {**usage(host, WEB, {0: 3 * step, 9: 5 * step}), **task_stat(1001, "web", 8 * step, last_cpu=9 * step)}

    found = watch(host, counters, {0: 5, 9: 5})
    assert used(found)[0] == ("shop/web-0/main", *expected)
    assert ("about" in found["answer"]) == any("estimate" in note for note in found["notes"]) == expected[1]


def test_an_estimate_gives_way_to_what_is_exact(watch):
    host = Host([LOGSTASH], cgroup_version=2)

    def counters(step):
        roamer = {**process(500, "roamer", "0-15"), **task_stat(500, "roamer", 9 * step)}
        return {**usage(host, LOGSTASH, {0: 6 * step}), **roamer}

    assert used(watch(host, counters, {0: 8})) == [("monitor/logstash-0/main", 6, False), ("roamer", 2, True)]


def test_time_that_nothing_explains_is_the_answer(watch):
    host = Host([DNS])
    found = watch(host, lambda step: usage(host, DNS, {0: step}), {0: 10})
    assert found["answer"] == "Platform CPUs 0-1 are 50% busy; 90% of that could not be attributed"


def test_idle_cpus(watch):
    found = watch(Host([DNS]), lambda step: {}, {})
    assert (found["answer"], used(found)) == ("Platform CPUs 0-1 are 0% busy", [])


def test_short_lived_children_count_for_their_service(watch):
    def counters(step):
        script = {**service(500, "audit", "0-1"), **task_stat(500, "audit", 1, children_seconds=50 + 3 * step)}
        return {**script, **(task_stat(700, "gzip", 2, parent=500) if step else {})}

    assert used(watch(Host([LOGSTASH]), counters, {0: 5})) == [("audit.service", 5, False)]


def test_what_disturbs_a_pod(watch):
    du = Container("ran/du-0", entry="4-5", limit="2")
    host = Host([du])

    def counters(step):
        status = "proc/1001/task/1001/status"
        return {
            **usage(host, du, {4: 9 * step}),
            **throttling(host, du, 900 + 25 * step, 1000 + 100 * step),
            **task_stat(1001, "l1", 9 * step, last_cpu=4, rt_priority=80),
            status: f"Cpus_allowed_list:\t4-5\nnonvoluntary_ctxt_switches:\t{7000 + 120 * step}\n",
            **interrupt_counts(host, {(201, "ice-TxRx-3"): {4: 10 + 5000 * step, 9: step}, (30, "ahci"): {5: 70}}),
        }

    found = watch(host, counters, {4: 10}, "--pod", "ran/du-0")
    row = found["who"][0]
    assert (row["rt_priority"], row["involuntary_switches_per_second"], row["throttled_percent"]) == (80, 12, 25)
    assert [(each["device"], each["per_second"], each["cpus"]) for each in found["interrupts"]] == [
        ("ice-TxRx-3", 500, "4")
    ]


def test_processes_that_share_a_name_have_a_row_each(watch):
    def counters(step):
        first = {**process(500, "python3", "0"), **task_stat(500, "python3", 3 * step)}
        return {**first, **process(501, "python3", "1"), **task_stat(501, "python3", 2 * step, last_cpu=1)}

    found = watch(Host([DNS]), counters, {0: 3, 1: 2})
    assert [(row["name"], row["pids"], row["cpu_seconds"]) for row in found["who"][:2]] == [
        ("python3", [500], 3),
        ("python3", [501], 2),
    ]
    assert found["answer"].endswith("python3 (PID 500) takes 60% of that")


def forking(name, pid, seconds):
    """A service on the platform CPUs, all of whose time goes on children that have ended."""
    return {**service(pid, name, "0-1"), **task_stat(pid, name, 1), **service_usage(name, 100 + seconds)}


@pytest.mark.parametrize(("cpus", "seconds"), [("9", 4), ("0-1", 1)])
def test_children_that_pin_themselves_count_where_the_cpus_were_busy(watch, cpus, seconds):
    host = Host([DNS], cgroup_version=2)
    found = watch(host, lambda step: forking("nightly", 500, 5 * step), {0: 1, 9: 4}, "--cpus", cpus)
    assert used(found) == [("nightly.service", seconds, True)] and found["who"][0]["short_lived_seconds"] == seconds


def test_children_that_stay_with_their_parent_are_not_blamed_for_other_cpus(watch):
    found = watch(
        Host([DNS], cgroup_version=2), lambda step: forking("audit", 500, 5 * step), {0: 5, 9: 4}, "--cpus", 9
    )
    assert used(found) == [("(not attributed)", 4, False)]


def test_of_two_services_that_fork_the_one_whose_child_was_seen_there_is_named(watch):
    def counters(step):
        child = task_stat(700 + step, "gzip", 0, parent=600, last_cpu=9)
        return {**forking("audit", 500, 5 * step), **forking("nightly", 600, 4 * step), **child}

    found = watch(Host([DNS], cgroup_version=2), counters, {0: 5, 9: 4}, "--cpus", 9)
    assert used(found) == [("nightly.service", 4, True)]


def test_a_process_that_starts_during_the_sample_has_its_own_row(watch):
    def counters(step):
        shell = {**process(500, "bash", "0-1"), **task_stat(500, "bash", 1)}
        return {**shell, **(task_stat(700, "burn", 4, parent=500) if step else {})}

    assert used(watch(Host([DNS]), counters, {0: 4})) == [("burn", 4, True)]


def test_a_service_with_no_process_left_still_has_its_time(watch):
    def counters(step):
        return {**task_stat(1, "systemd", 1), **service_usage("logrotate", 2 * step)}

    assert used(watch(Host([DNS], cgroup_version=2), counters, {0: 2})) == [("logrotate.service", 2, True)]


def test_a_child_that_was_older_than_the_sample_counts_only_for_its_part(watch):
    def counters(step):
        shell = {**process(500, "bash", "0-1"), **task_stat(500, "bash", 1, children_seconds=63 * step)}
        return {**shell, **({} if step else task_stat(700, "make", 60, parent=500))}

    assert used(watch(Host([DNS]), counters, {0: 5}))[0] == ("bash", 3, False)


def test_the_login_that_reads_the_counters_is_cpuaudits_own(watch):
    def counters(step):
        listener = {**service(400, "ssh", "0-1"), **task_stat(400, "sshd", 1)}
        login = {**process(500, "sshd", "0-1", parent=400), **task_stat(500, "sshd", step, parent=400)}
        return {**listener, **login, "proc/self/stat": "900 (grep) R 500 0\n"}

    assert used(watch(Host([DNS]), counters, {0: 1})) == [("(cpuaudit itself)", 1, True)]
