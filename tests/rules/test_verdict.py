"""The verdict that follows from the hosts' statuses, the threshold, and which containers a pass vouches for."""

from dataclasses import replace

import pytest

from cpuaudit.model.cpuset import CpuSet
from cpuaudit.model.policy import Policy
from cpuaudit.model.report import Cpus, Host
from cpuaudit.rules.verdict import conclude
from tests.support.hosts import healthy, misplaced


def host(status):
    """`silent` is a host that failed because it did not answer."""
    return Host("a", None, "a", status.replace("silent", "failed"), unreachable=status == "silent")


@pytest.mark.parametrize(
    ("statuses", "allowed", "verdict"),
    [
        ("", 0, "incomplete"),
        ("audited not-applicable gone offline", 0, "pass"),
        ("not-applicable", 0, "incomplete"),
        ("audited partial", 1, "incomplete"),
        ("audited failed", 1, "incomplete"),
        ("audited silent", 0, "incomplete"),
        ("audited silent", 1, "pass"),
        ("audited silent silent", 1, "incomplete"),
        ("silent", 1, "incomplete"),
    ],
)
def test_a_pass_needs_an_audited_host_and_no_unproved_one(statuses, allowed, verdict):
    report = conclude(list(map(host, statuses.split())), Policy(), "error")
    assert replace(report, allow_unreachable=allowed).decided().verdict == verdict


def test_a_problem_rules_out_a_pass_and_a_fault_outranks_it(judge):
    assert conclude([host("audited")], Policy(), "error", problems=["no API"]).exit_code == 3
    faulty = [*judge(misplaced()).hosts, host("failed")]
    assert [conclude(faulty, Policy(), fail_on, problems=["no API"]).exit_code for fail_on in ("error", "never")] == [
        1,
        3,
    ]


@pytest.mark.parametrize(
    ("fail_on", "failing"), [("error", ["error"]), ("warning", ["error", "warning"]), ("never", [])]
)
def test_the_threshold(judge, fail_on, failing):
    def fails(severity):
        policy = Policy(severity={"workload-on-platform": severity})
        return conclude(judge(misplaced()).hosts, policy, fail_on).verdict == "fail"

    assert list(filter(fails, ("error", "warning", "info"))) == failing


@pytest.mark.parametrize(
    ("changes", "is_judged", "is_on_platform"),
    [
        ({}, True, False),
        ({"cpus": CpuSet.parse("1")}, True, True),
        ({"assigned": CpuSet.parse("1-2")}, True, True),
        ({"cpus": CpuSet.parse("0-15")}, True, False),
        ({"cpus": None}, False, False),
        ({"state": "exited"}, False, False),
        ({"namespace": None}, True, False),
        ({"namespace": None, "cpus": CpuSet.parse("1")}, False, True),
    ],
)
def test_which_containers_count_as_judged(judge, changes, is_judged, is_on_platform):
    (whole,) = judge(healthy()).hosts
    container = replace(next(each for each in whole.containers if each.pool == "shared"), **changes)
    found = replace(whole, containers=[container])
    assert (bool(found.judged), found.is_on_platform(container)) == (is_judged, is_on_platform)


@pytest.mark.parametrize("changes", [{"status": "not-applicable"}, {"cpus": Cpus()}])
def test_nothing_is_judged_on_a_host_without_a_platform_split(judge, changes):
    assert replace(judge(healthy()).hosts[0], **changes).judged == []
