"""`who` on a running host whose counters are made up, so that every figure is known."""

import json

import pytest
from click.testing import CliRunner

from cpuaudit.cli import who
from cpuaudit.transports.deadline import Deadline
from tests.support.hosts import Container, Host
from tests.support.kernel import (
    cgroup_file,
    cpu_times,
    interrupt_counts,
    kernel_thread,
    process,
    service,
    task_stat,
    throttling,
)

LOGSTASH = Container("monitor/logstash-0", entry="0-1")
VETERAN = Container("monitor/veteran-0", entry="0-1")
WEB = Container("shop/web-0", cgroup="0-15")
DNS = Container("kube-system/coredns-0", entry="0-1")
PERIOD = 10


@pytest.fixture
def watch(tmp_path, monkeypatch):
    """`counters(0)` gives the files before the sample, and `counters(1)` those after it."""

    def run(host, counters, busy, *arguments):
        def write(step):
            times = cpu_times(host, 10000 + step * PERIOD, {cpu: 5000 + step * used for cpu, used in busy.items()})
            host.files = {**times, **counters(step)}
            for path, text in host.contents().items():
                (tmp_path / path).parent.mkdir(parents=True, exist_ok=True)
                (tmp_path / path).write_text(text)

        write(0)
        monkeypatch.setattr(Deadline, "sleep", lambda _, seconds: write(int(seconds == PERIOD)))
        options = ["--local", "--root", str(tmp_path), "--no-api", "--sample", str(PERIOD), "-f", "json", *arguments]
        found = json.loads(CliRunner().invoke(who.command, options, catch_exceptions=False).stdout)
        assert sum(row["cpu_seconds"] or 0 for row in found["who"]) == pytest.approx(found["busy_seconds"], abs=0.01)
        return found

    return run


def used(found):
    return [(row["name"], row["cpu_seconds"], row["estimated"]) for row in found["who"] if row["cpu_seconds"]]


def usage(host, container, by_cpu):
    if host.cgroup_version == 2:
        return cgroup_file(host, container, "cpu.stat", f"usage_usec {int(sum(by_cpu.values()) * 1e6)}")
    numbers = " ".join(str(int(by_cpu.get(cpu, 0) * 1e9)) for cpu in range(16))
    return cgroup_file(host, container, "cpuacct.usage_percpu", numbers)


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
