"""When a finding began and ended, by the history."""

import random
from dataclasses import replace

import pytest

import cpuaudit
from tests.support.hosts import Container, healthy, misplaced, replica
from tests.support.nights import OFFLINE, UNREACHABLE, blind, mended, night_of, time_of, unread

A = "a/controller-0"
WAIVER = "waivers: [{rule: workload-on-platform, namespace: monitor, reason: ticket 7, expires: 2999-01-01}]"


def test_a_finding_keeps_its_first_night_through_a_rollout(nights):
    nights.record(1, a=healthy())
    nights.record(2, a=misplaced())
    report = nights.record(3, a=misplaced(suffix="x2x9z"))
    assert [each.first_seen for each in (*report.findings, *report.faults)] == [time_of(2)] * 2
    assert nights.stories() == [(A, "new", 2, 3, None, None)]


def test_a_finding_that_returns_is_shown_as_having_returned(nights):
    for night, host in enumerate((misplaced(), mended(), mended()), 1):
        nights.record(night, a=host)
    (finding,) = nights.record(4, a=misplaced()).findings
    assert (finding.first_seen, finding.returned_after) == (time_of(4), time_of(2))
    assert nights.stories() == [(A, "found", 1, 1, 2, "fixed"), (A, "returned", 4, 4, None, None)]


def stopped():
    return healthy("controller-0", Container("monitor/mon-filebeat-x2x9z", "filebeat", state="pending"))


@pytest.mark.parametrize(
    "unseen", [UNREACHABLE, OFFLINE, blind(misplaced()), stopped()], ids=lambda each: str(each)[:12]
)
def test_a_finding_is_not_fixed_by_a_night_that_would_not_have_shown_it(nights, unseen):
    nights.record(1, a=misplaced(), api=True)
    nights.record(2, a=unseen, api=True)
    assert nights.stories() == [(A, "found", 1, 1, None, None)]
    assert [day.faults for day in nights.summary().trend] == [1, 1]
    report = nights.check(3, a=misplaced(), api=True)
    assert (report.verdict, report.findings[0].first_seen) == ("pass", time_of(1))


def test_a_finding_whose_rule_needs_the_api_outlasts_a_night_without_it(nights):
    host = healthy("controller-0", replica("ran/du-0", "du", limit="2"))
    assert [each.rule for each in nights.record(1, a=host, api=True).findings] == ["not-pinned"]
    assert [each.change for each in nights.check(2, a=host).findings] == ["unchecked"]
    assert [each.change for each in nights.check(3, a=host, api=True).findings] == ["unchanged"]


def test_a_finding_that_only_a_partial_reading_had_is_not_new_the_next_night(nights):
    nights.record(1, a=healthy())
    partial = nights.result(2, a=misplaced())
    hosts = [replace(partial.hosts[0], status="partial", evidence_lost=True)]
    cpuaudit.record(replace(partial, hosts=hosts), nights.history)
    assert nights.rows("SELECT taken_at FROM last_good_readings") == [(time_of(1),)]
    assert [each.change for each in nights.check(3, a=misplaced()).findings if each.is_open] == ["unchanged"]


def test_a_finding_whose_workload_is_deleted_is_removed_and_not_fixed(nights):
    nights.record(1, a=misplaced())
    nights.record(2, a=healthy())
    assert nights.stories() == [(A, "found", 1, 1, 2, "removed")]


def test_a_workload_takes_its_age_to_another_host_of_its_system_and_to_no_other_system(nights):
    nights.record(1, a=[misplaced("worker-0"), healthy("worker-1")], b=healthy())
    nights.record(2, a=[healthy("worker-0"), misplaced("worker-1")], b=misplaced())
    nights.record(3, a=[misplaced("worker-0", suffix="x2x9z"), misplaced("worker-1")], b=misplaced())
    assert nights.stories() == [
        ("a/worker-0", "found", 1, 1, 2, "moved"),
        ("a/worker-1", "moved", 1, 3, None, None),
        ("b/controller-0", "new", 2, 3, None, None),
        ("a/worker-0", "spread", 1, 3, None, None),
    ]


def test_a_node_that_the_api_no_longer_lists_takes_its_findings_with_it(nights):
    nights.record(1, a=[healthy(), misplaced("worker-0")], api=True)
    nights.record(2, a=healthy())  # nothing says where the worker is
    nights.record(3, a=healthy())
    assert [host.status for host in nights.check(4, a=healthy(), api=True).hosts] == ["audited", "gone"]
    assert nights.stories() == [("a/worker-0", "found", 1, 1, 4, "removed")]
    assert [(day.hosts, day.faults) for day in nights.summary().trend] == [(2, 1), (2, 1), (2, 1), (1, 0)]


@pytest.mark.parametrize("other", [UNREACHABLE, "blind"])
def test_a_pod_that_may_have_moved_to_a_host_that_was_not_read_is_not_fixed(nights, other):
    nights.record(1, a=[misplaced("worker-0"), healthy("worker-1"), mended("worker-2")])
    result = nights.result(2, a=[healthy("worker-0"), blind(misplaced("worker-1")), mended("worker-2")])
    if other == UNREACHABLE:
        result.hosts[1] = replace(unread("a", other, time_of(2)), name="worker-1")
    assert [each.change for each in cpuaudit.compare(None, result, history=nights.history).findings] == ["unchecked"]
    report = nights.check(3, a=[healthy("worker-0"), misplaced("worker-1"), mended("worker-2")])
    assert [(each.change, each.first_seen) for each in report.findings if each.is_open] == [("unchanged", time_of(1))]
    assert [day.faults for day in nights.summary().trend] == [1, 1, 1]


def test_a_container_between_two_restarts_has_not_lost_its_finding(nights):
    nights.record(1, a=misplaced())
    crashing = healthy("controller-0", Container("monitor/mon-filebeat-j8kxj", "filebeat", entry="0-1", state="exited"))
    assert [each.change for each in nights.check(2, a=crashing).findings] == ["unchecked"]
    assert nights.check(3, a=misplaced()).verdict == "pass"


@pytest.mark.parametrize("order", [1, -1])
def test_the_same_evidence_under_another_policy_is_no_fix(nights, order):
    for policy in (None, "platform_namespaces: [monitor]")[::order]:
        nights.record(1, a=misplaced(), policy=policy)
    assert [(each.first_seen, each.hosts) for each in nights.summary().faults] == [(time_of(1), [A])]


def test_a_waiver_is_no_fix(nights):
    nights.record(1, a=misplaced())
    nights.record(2, a=misplaced(), policy=WAIVER)
    history = nights.summary()
    assert [(each.waived, each.first_seen) for each in history.faults] == [(True, time_of(1))]
    assert [(day.findings, day.waived) for day in history.trend] == [(1, 0), (0, 1)]
    assert history.changes[0].kind == "waived" and nights.check(3, a=misplaced()).verdict == "fail"


def test_an_old_result_is_recorded_with_the_waivers_of_its_own_day(nights):
    saved = nights.saved(1, a=misplaced(), policy=WAIVER)
    saved.write_text(saved.read_text().replace("2999-01-01", "2026-03-05"))
    assert cpuaudit.record(cpuaudit.load(saved), nights.history).verdict == "fail"
    assert nights.rows("SELECT verdict, errors, waived FROM runs") == [("pass", 0, 1)]


def test_a_setting_that_changed_while_it_was_unknown_is_still_noticed(nights):
    nights.record(1, a=healthy())
    nights.record(2, a=blind(healthy()))
    nights.record(3, a=healthy(kubernetes="1.25.3"))
    changes = nights.rows("SELECT taken_at, what, before, after FROM changes WHERE before IS NOT NULL")
    assert [(night_of(time), *rest) for time, *rest in changes] == [(3, "kubelet", "v1.24.4", "v1.25.3")]


def test_a_night_like_the_last_stores_no_outline(nights):
    nights.record(1, a=misplaced())
    before = nights.rows("SELECT count(*) FROM outlines")
    nights.record(2, a=misplaced(suffix="x2x9z"))
    assert nights.rows("SELECT count(*) FROM outlines") == before


@pytest.fixture(scope="module")
def kinds_of_night(tmp_path_factory):
    """What one system of two hosts can look like."""
    from tests.support.nights import Nights

    scanner, shop = Nights(tmp_path_factory.mktemp("kinds")), Container("shop/cart-0", entry="0-1")
    workers = [
        *([healthy("worker-0")], [misplaced("worker-0", "t4k9z")], [mended("worker-0")], []),
        [healthy("worker-0", shop, release="24.09")],
    ]
    systems = [[first, *rest] for first in (healthy(), misplaced(), mended(), blind(misplaced())) for rest in workers]
    results = [scanner.result(1, a=hosts, api=api) for hosts in systems for api in (False, True)]
    return [*results, scanner.result(1, a=misplaced(), policy=WAIVER), *[scanner.result(1, a=UNREACHABLE)] * 8]


@pytest.mark.parametrize("seed", range(25))
def test_the_order_of_recording_makes_no_difference(kinds_of_night, tmp_path, seed):
    draw = random.Random(seed)
    results = [  # each host at a time of its own, so that some runs overlap
        replace(each, hosts=[replace(host, taken_at=time_of(night + draw.uniform(0, seed % 3))) for host in each.hosts])
        for night, each in enumerate(draw.choices(kinds_of_night, k=10), 1)
    ]
    shuffled = draw.sample(results * 2, 20)
    for name, order in {"forwards": results, "backwards": results[::-1], "shuffled": shuffled}.items():
        for result in order:
            cpuaudit.record(result, tmp_path / name)
    forwards, *others = (cpuaudit.load_history(tmp_path / name) for name in ("forwards", "backwards", "shuffled"))
    assert others == [forwards] * 2 and forwards.runs == 10


@pytest.mark.parametrize("seed", range(25))
def test_the_gate_and_the_history_agree_on_what_is_new(kinds_of_night, tmp_path, seed):
    for night, each in enumerate(random.Random(seed).choices(kinds_of_night, k=10), 1):
        result = replace(each, hosts=[replace(host, taken_at=time_of(night)) for host in each.hosts])
        report = cpuaudit.compare(None, result, history=tmp_path / "fleet.db")
        for finding in report.findings:
            if finding.is_open and finding.pod and finding.change == "unchanged":
                assert finding.first_seen < time_of(night)
        still_open = {(each.host, each.id) for each in cpuaudit.load_history(tmp_path / "fleet.db").findings}
        ended = {
            (host.label, each.id) for host, each in report.located_findings() if each.change in ("fixed", "removed")
        }
        assert still_open.isdisjoint(ended)


def vendor(release):
    """A pod on the platform CPUs: `workload-on-platform` in 22.12, and `platform-by-label` in 24.09."""
    return healthy("controller-0", Container("vendor/app-0", entry="0-1"), release=release)


@pytest.mark.parametrize("order", [(1, 2, 3), (3, 1, 2)])
def test_a_fault_keeps_its_age_when_another_rule_takes_it_over(nights, order):
    releases = {1: "22.12", 2: "24.09", 3: "22.12"}
    rules = {night: nights.record(night, a=vendor(releases[night])).findings[0].rule for night in order}
    assert rules == {1: "workload-on-platform", 2: "platform-by-label", 3: "workload-on-platform"}
    assert nights.stories() == [
        (A, "found", 1, 1, 2, "changed"),
        (A, "milder", 1, 2, 3, "changed"),
        (A, "worse", 1, 3, None, None),
    ]
    (fault,) = nights.summary().faults
    assert (fault.first_seen, fault.returned_after, fault.began_with) == (time_of(1), None, [])
