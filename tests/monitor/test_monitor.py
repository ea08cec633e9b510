"""One read after another, with the clock in the test's hands."""

import pytest

from cpuaudit.monitor.cpu_time import CounterLabels
from cpuaudit.monitor.log_follower import LogFollower
from cpuaudit.monitor.monitor import Monitor
from cpuaudit.sources.host.folder import Folder
from tests.support import kernel
from tests.support.hosts import Container, Host, healthy, misplaced, replica


@pytest.fixture
def read(tmp_path):
    monitor, clock = Monitor(str(tmp_path / "host"), None, persist=2), iter(range(0, 10**6, 30))

    def next_read(host):
        host.write(tmp_path / "host")
        return monitor.read(next(clock))

    yield next_read
    monitor.close()


@pytest.mark.parametrize("cgroup_version", [1, 2])
def test_time_is_told_apart_by_place_and_never_steps_back(read, cgroup_version):
    def host(seconds, *more):
        containers = [
            Container("kube-system/dns-0", entry="0-1", cpu_seconds=1000 + seconds),
            Container("telco/upf-0", entry="4-7", limit="4", cpu_seconds=4 * seconds),
            Container("shop/wide-0", cgroup="0-3", cpu_seconds=seconds),
        ]
        return Host([*containers, *more], cgroup_version=cgroup_version)

    read(host(0))
    arrived = read(host(6, Container("monitor/beat-0", entry="0-1", cpu_seconds=15)))
    assert arrived.platform_share == {"platform": 10, "application": 25, "unknown": 0}
    assert read(host(9)).counters == {
        CounterLabels("used", "platform", "kube-system"): 9_000,
        CounterLabels("used", "application-on-platform", "monitor"): 15_000,
        CounterLabels("used", "mixed", "shop"): 9_000,
        CounterLabels("used", "exclusive", "telco"): 36_000,
        CounterLabels("held", "exclusive", "telco"): 240_000,
    }
    again = read(host(9, Container("monitor/beat-1", entry="0-1", cpu_seconds=1)))
    assert again.counters[CounterLabels("used", "application-on-platform", "monitor")] == 16_000


def test_a_finding_is_notified_once_it_has_lasted_and_only_once(read):
    hosts = [misplaced(), healthy(), misplaced(), misplaced(), misplaced(suffix="x2x9z"), healthy(), healthy()]
    assert [[notice.severity for notice in read(host).notices] for host in hosts] == [
        [],
        [],
        [],
        ["error"],
        [],
        ["okay"],
        [],
    ]


def test_drift_counts_once_an_earlier_read_confirms_it(read):
    def drift(host):
        return {dict(g.labels)["severity"]: g.value for g in read(host).gauges if ("rule", "cpuset-drift") in g.labels}

    astray = Host([Container("shop/web-0", cgroup="2-9")])
    assert [drift(host) for host in (Host([Container("shop/web-0")]), astray, astray)] == [
        {"error": 0},
        {"error": 0},
        {"error": 1},
    ]


def _with_files_of_pinned(make, *arguments, **settings):
    host = healthy()
    host.files = make(host, host.containers[2], *arguments, **settings)
    return host


def _with_thread_moved():
    host = healthy()
    host.containers[1].threads = ["0-1"]
    return host


FAULTS = [
    ("cpu-throttled", _with_files_of_pinned(kernel.throttling, 2100, 5000, of_pod=True)),
    ("remote-memory", _with_files_of_pinned(kernel.cgroup_file, "cpuset.effective_mems", "1")),
    ("workload-on-platform", _with_thread_moved()),
    ("workload-on-platform", misplaced()),
    ("cpuset-drift", healthy("controller-0", Container("shop/cart-0", cgroup="2-3"))),
    ("exclusive-overlap", healthy("controller-0", Container("shop/cart-0", cgroup="2-15"))),
    ("exclusive-intruder", healthy(files=kernel.service(500, "irqbalance", "5"))),
    ("kubelet-will-not-restart", healthy(configured_policy="none")),
]


def _rules_found(reading):
    return {dict(each.labels)["rule"] for each in reading.gauges if each.name == "findings" and each.value}


@pytest.mark.parametrize("quiet_reads", [2, 3, 4, 5])  # while nothing changes, reads skip more and more
@pytest.mark.parametrize(("rule", "faulty"), FAULTS)
def test_a_new_fault_is_found_within_two_reads(read, rule, faulty, quiet_reads):
    for _ in range(quiet_reads):
        assert rule not in _rules_found(read(healthy()))
    read(faulty)
    assert rule in _rules_found(read(faulty))


@pytest.mark.parametrize("quiet_reads", [4, 5])
def test_drift_is_found_within_two_reads_in_a_container_that_the_log_never_mentions(read, quiet_reads):
    no_log = {"var/log/daemon.log": ""}
    for _ in range(quiet_reads):
        read(healthy(files=no_log))
    astray = healthy("controller-0", Container("shop/cart-0", cgroup="2-3"), files=no_log)
    read(astray)
    assert "cpuset-drift" in _rules_found(read(astray))


def test_throttling_ends_within_ten_minutes_of_its_quota(read):
    for _ in range(4):
        assert "cpu-throttled" in _rules_found(read(_with_files_of_pinned(kernel.throttling, 2100, 5000)))
    lifted = _with_files_of_pinned(kernel.throttling, 2100, 5000, has_quota=False)
    readings = [read(lifted) for _ in range(20)]
    assert "cpu-throttled" not in _rules_found(readings[-1])


def test_cpu_time_is_counted_by_short_reads_too(read):
    hosts = (Host([Container("kube-system/dns-0", entry="0-1", cpu_seconds=6 * n)]) for n in range(6))
    assert [read(host).platform_share.get("platform") for host in hosts] == [None, 10, 10, 10, 10, 10]


def test_only_the_busiest_workloads_have_a_series_and_each_ends_at_zero(read):
    def host(seconds):
        return Host([replica(f"ns/w{n}-0", entry="0-1", cpu_seconds=each) for n, each in enumerate(seconds)])

    read(host([0] * 40))
    first = [0.6 * n if n <= 10 else 0 for n in range(40)]
    assert read(host(first)).busiest == pytest.approx({f"ns/w{n}": n for n in range(6, 11)})
    second = [each + 3 * (n >= 35) for n, each in enumerate(first)]
    assert read(host(second)).busiest == pytest.approx(
        {**{f"ns/w{n}": 0 for n in range(6, 11)}, **{f"ns/w{n}": 5 for n in range(35, 40)}}
    )
    assert read(host(second)).busiest == {f"ns/w{n}": 0 for n in range(35, 40)}
    assert read(host(second)).busiest == {}


def test_the_log_is_followed_through_rotation_and_truncation(tmp_path):
    log = tmp_path / "var/log/daemon.log"
    log.parent.mkdir(parents=True)

    def line(name):
        return Host().log_line(f'"Static policy: Allocate" pod="n/{name}" containerName="c"')

    def append(path, text):
        with path.open("a") as file:
            file.write(text)

    def pods():
        return "".join(text.split("n/")[1][0] for _, text in follower.read().kept_lines())

    follower = LogFollower(Folder(str(tmp_path)))
    append(log, line("a") + line("b")[:-9])
    assert pods() == "a"
    append(log, line("b")[-9:] + line("c"))
    append(log.rename(log.with_suffix(".log.1")), line("d"))
    append(log, line("e"))
    assert pods() == "abcde"
    log.write_text(line("f") + line("g"))
    assert pods() == "abcdefg"
    follower.close()
