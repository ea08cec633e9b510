"""The verdict that follows from the hosts' statuses, and the threshold."""

from dataclasses import replace

import pytest

from cpuaudit.model.policy import Policy
from cpuaudit.model.report import Host, reaches
from cpuaudit.rules.verdict import conclude
from tests.support.hosts import misplaced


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
    report = conclude(map(host, statuses.split()), Policy(), "error")
    assert replace(report, allow_unreachable=allowed).decided().verdict == verdict


def test_a_problem_rules_out_a_pass_and_a_fault_outranks_it(judge):
    assert conclude([host("audited")], Policy(), "error", ["no API"]).exit_code == 3
    faulty = [*judge(misplaced()).hosts, host("failed")]
    assert [conclude(faulty, Policy(), fail_on, ["no API"]).exit_code for fail_on in ("error", "never")] == [1, 3]


@pytest.mark.parametrize(
    ("fail_on", "failing"), [("error", ["error"]), ("warning", ["error", "warning"]), ("never", [])]
)
def test_the_threshold(fail_on, failing):
    assert [severity for severity in ("error", "warning", "info") if reaches(severity, fail_on)] == failing
