"""What the gate takes from a baseline: each system's own workloads, and no more than its release could see."""

from dataclasses import replace

import pytest

import cpuaudit
from cpuaudit.render.json_migration import migrated
from tests.gate.test_decisions import BEAT, DNS, DU, WEB, C, outcome
from tests.support.hosts import Container, Host
from tests.support.kernel import process

ON_PLATFORM = "workload-on-platform"


@pytest.fixture
def sites(judge):
    """Scans one host for each system that is named."""

    def scan(**hosts):
        reports = {system: judge(host) for system, host in hosts.items()}
        named = [replace(report.hosts[0], system=system) for system, report in reports.items()]
        return replace(next(iter(reports.values())), hosts=named)

    return scan


@pytest.mark.parametrize(
    ("north", "south", "expected"),
    [
        ([C("monitor/beat-0")], [], (0, "fixed")),
        ([C("monitor/beat-0", state="pending")], [], (3, "unchecked")),
        ([], [C("monitor/beat-0")], (0, "removed")),
        ([], [C("monitor/beat-0", state="pending")], (0, "removed")),
    ],
)
def test_a_workload_is_looked_for_in_its_own_system(sites, north, south, expected):
    before = sites(north=Host([WEB, BEAT]), south=Host([DNS, *south]))
    report = cpuaudit.compare(before, sites(north=Host([WEB, *north]), south=Host([DNS, *south])))
    assert outcome(report) == (expected[0], [f"{ON_PLATFORM} {expected[1]}"])


@pytest.mark.parametrize(("owner", "change"), [(None, "fixed"), ("Job/beat", "removed")])
def test_only_a_pod_without_an_owner_is_known_by_the_shape_of_its_name(sites, owner, change):
    before = sites(north=Host([Container("monitor/beat-j8kxj", entry="0-1", owner=owner)]))
    after = sites(north=Host([Container("monitor/beat-x2x9z", owner="DaemonSet/beat")]))
    assert outcome(cpuaudit.compare(before, after)) == (0, [f"{ON_PLATFORM} {change}"])


def test_a_host_that_got_its_name_keeps_its_findings(judge):
    after = judge(Host([WEB], configured_policy="none"))
    before = replace(after, hosts=[replace(after.hosts[0], name=None)])
    assert outcome(cpuaudit.compare(before, after)) == (0, ["kubelet-will-not-restart unchanged"])


def test_the_result_of_a_check_counts_as_its_scan(judge):
    now = judge(Host([C("ran/du-0"), C("monitor/beat-0")]))
    checked = cpuaudit.compare(judge(Host([DU, BEAT])), now)
    assert outcome(checked) == (1, ["lost-pinning new!", f"{ON_PLATFORM} fixed"])
    assert outcome(cpuaudit.compare(checked, now)) == outcome(cpuaudit.compare(now, checked)) == (0, [])


def test_a_deleted_workloads_warning_needs_proof_too(judge):
    before = judge(Host([DU], files=process(500, "stress-ng", "5")))
    report = cpuaudit.compare(before, judge(Host([C("ran/cu-0")])), namespaces=["ran"])
    assert outcome(report) == (3, ["exclusive-intruder removed"])


def test_the_stale_entry_of_a_container_that_is_gone_is_fixed_while_its_pod_runs(judge):
    stale = C("ran/du-0", "old", entry="8-9", limit="2", init=True, state="exited")
    report = cpuaudit.compare(judge(Host([DU, stale])), judge(Host([DU])))
    assert [(each.rule, each.change) for each in report.findings] == [("stranded-cpus", "fixed")]


def test_a_change_is_a_finding_like_any_other(judge, tmp_path):
    before = judge(Host([DU, C("ran/cu-0", entry="8-9", limit="2")]))
    after = judge(Host([C("ran/du-0"), C("ran/cu-0")]))
    policy = tmp_path / "gate.yaml"
    policy.write_text(
        "severity: {lost-pinning: error}\n"
        "waivers: [{rule: lost-pinning, namespace: ran, workload: cu, container: main, reason: meant}]"
    )
    report = cpuaudit.compare(before, after, fail_on="error", policy=policy)
    assert {(each.pod, each.standing, str(each.cpus)) for each in report.findings} == {
        ("du-0", "error", "2-15"),
        ("cu-0", "waived", "2-15"),
    }
    assert (report.exit_code, len({each.id for each in report.findings})) == (1, 2)


def test_a_system_that_the_baseline_lacks_is_not_checked_for_changes(sites):
    report = cpuaudit.compare(sites(north=Host([DNS])), sites(north=Host([DNS]), south=Host([DNS, WEB])))
    assert [host.run_of("lost-pinning").outcome for host in report.hosts] == ["full", "skipped"]
    assert report.findings == []


def as_release_1(report, *, with_findings=True):
    """It kept no list of rules, and no members. Without findings, it stands for a rule that saw less then."""
    hosts = [
        replace(host, findings=[replace(each, members=()) for each in host.findings if with_findings])
        for host in report.hosts
    ]
    return migrated(replace(report, rules=None, hosts=hosts))


def test_only_a_baseline_of_release_1_is_called_old(judge):
    new = judge(Host([WEB]))
    old = as_release_1(new)
    notes = [cpuaudit.compare(*pair).notes for pair in ((old, new), (new, new), (old, old), (new, old))]
    assert [len(each) for each in notes] == [1, 0, 0, 0] and "read less than this release does" in notes[0][0]


@pytest.mark.parametrize(("pods_before", "expected"), [(["a/x-0", "b/y-0"], 0), (["a/x-0"], 1)])
def test_release_1_vouches_for_the_members_whose_workloads_it_had(sites, pods_before, expected):
    def overlapping(pods):
        others = [C(pod, cgroup="2-15") for pod in pods]
        return sites(north=Host([DU, *others]))

    report = cpuaudit.compare(as_release_1(overlapping(pods_before)), overlapping(["a/x-0", "b/y-0"]))
    assert [each.fails for each in report.findings if each.rule == "exclusive-overlap"] == [bool(expected)]


@pytest.mark.parametrize(("pool_before", "change"), [("0-15", "unchanged"), ("2-15", "new")])
def test_a_widened_rule_fails_only_a_pool_that_has_moved(judge, pool_before, change):
    before = as_release_1(judge(Host([DNS], pool=pool_before)), with_findings=False)
    report = cpuaudit.compare(before, judge(Host([DNS], pool="0-15")))
    (finding,) = (each for each in report.findings if each.rule == "shared-pool-on-platform")
    assert (finding.change, finding.fails) == (change, change == "new")


@pytest.mark.parametrize(("was_reported", "exit_code"), [(True, 1), (False, 0)])
def test_a_widened_rule_fails_in_scope_if_release_1_reported_it_too(judge, was_reported, exit_code):
    def with_neighbour(name):
        return judge(Host([C("ran/du-0", entry="14-15"), C(f"shop/{name}-0")], isolated="14-15"))

    before = as_release_1(with_neighbour("old"), with_findings=was_reported)
    report = cpuaudit.compare(before, with_neighbour("new"), namespaces=["ran"])
    assert outcome(report) == (exit_code, [f"isolated-cpu-misuse unchanged{'!' * exit_code}"])


def test_a_rule_that_release_1_lacked_spares_a_known_workload_of_its_system(sites):
    before = as_release_1(sites(north=Host([DU])))
    report = cpuaudit.compare(before, sites(north=Host([DU], files=process(500, "stress-ng", "5"))))
    assert outcome(report) == (0, ["exclusive-intruder unchanged"])


def test_a_rule_that_release_1_had_in_full_fails_on_a_pod_that_has_not_moved(judge):
    now = judge(Host([BEAT]))
    assert outcome(cpuaudit.compare(as_release_1(now, with_findings=False), now)) == (1, [f"{ON_PLATFORM} new!"])


def test_an_owner_is_found_by_the_name_that_was_guessed_for_it(judge):
    before = judge(Host([Container("monitor/beat-j8kxj", entry="0-1")]), api=False)
    assert outcome(cpuaudit.compare(before, judge(Host([BEAT])))) == (0, [f"{ON_PLATFORM} unchanged"])


def test_a_pod_that_has_finished_has_lost_nothing(judge):
    after = judge(Host([WEB, C("ran/du-0", state="finished")]))
    assert outcome(cpuaudit.compare(judge(Host([WEB, DU])), after)) == (0, [])
