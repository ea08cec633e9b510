"""The engine's record of how much of each rule was checked, and everything that reads it."""

from dataclasses import replace

import pytest
from junitparser import JUnitXml

from cpuaudit.monitor import metrics
from cpuaudit.monitor.alarms import Alarms
from cpuaudit.render import render
from cpuaudit.rules import HOST_RULES
from tests.support.hosts import STATE, Container, Host, without
from tests.support.kernel import interrupt, process

RULE = "exclusive-intruder"
L1 = Container("ran/l1-0", request="2", isolcpus="14-15", entry="14-15")
WHOLE = Host([L1], isolated="14-15", files=interrupt(201, "ice-TxRx-1", "0"))
FAULTY = Host([L1], isolated="14-15", files=interrupt(201, "ice-TxRx-1", "14"))
HOSTS = {
    "full": WHOLE,
    "partial": without(WHOLE, "proc/irq"),
    "inconclusive": Host([L1], isolated="14-15", files={**WHOLE.files, **interrupt(202, "acpi", "?")}),
    "skipped": without(WHOLE, "proc/irq", "proc/1/"),
    "not-applicable": Host([Container("ran/l1-0")], policy="none"),
}
each_outcome = pytest.mark.parametrize("outcome", HOSTS)


@each_outcome
def test_the_record(judge, outcome):
    (host,) = judge(HOSTS[outcome]).hosts
    assert (host.status, host.run_of(RULE).outcome) == ("audited", outcome)
    assert (host.run_of(RULE).reason is None) == (outcome == "full")
    assert list(host.rule_runs) == [rule.name for rule in HOST_RULES]
    assert (RULE in [each.rule for each in host.skipped]) == (outcome in ("skipped", "not-applicable"))


def test_nothing_is_checked_in_full_on_a_host_that_cannot_pass(judge):
    (host,) = judge(without(WHOLE, STATE)).hosts
    assert {run.outcome for run in host.rule_runs.values()} == {"inconclusive", "skipped"}
    assert host.run_of("workload-on-platform").reason == host.gaps[0]


@pytest.mark.parametrize(
    ("record", "reason"),
    [(None, "the host was not scanned: failed"), ({}, "the release that scanned the host lacked this rule")],
)
def test_a_rule_without_a_record_was_skipped(judge, record, reason):
    run = replace(judge(WHOLE).hosts[0], status="failed", rule_runs=record).run_of(RULE)
    assert (run.outcome, run.reason, run.is_blind) == ("skipped", reason, True)


def test_a_rule_that_leaves_something_unjudged_runs_in_part(judge):
    host = Host([Container("openstack/nova-0")], release="24.09", kubernetes="1.29.2")
    run = judge(host, api=False).hosts[0].run_of("platform-off-platform")
    assert (run.outcome, run.reason.partition(":")[2]) == ("partial", " openstack/nova-0/main")


@each_outcome
def test_a_waiver_is_called_unused_only_after_a_full_run(judge, outcome):
    (note,) = judge(HOSTS[outcome], policy=f"waivers: [{{rule: {RULE}, reason: known}}]").notes
    assert ("matches no finding" in note, "may still be needed" in note) == (outcome == "full", outcome != "full")


@each_outcome
def test_a_metric_is_zero_only_after_a_full_run(judge, outcome):
    values = [gauge.value for gauge in metrics.gauges(judge(HOSTS[outcome]).hosts[0]) if gauge.rule == RULE]
    assert values == ([0] if outcome == "full" else [])


@each_outcome
def test_a_junit_case_passes_only_after_a_full_run(judge, outcome):
    (suite,) = JUnitXml.fromstring(render(judge(HOSTS[outcome]), "junit").encode())
    (case,) = (each for each in suite if each.name == RULE)
    assert (case.is_passed, case.is_skipped) == (outcome == "full", outcome != "full")


@each_outcome
def test_an_alarm_clears_only_if_its_finding_would_have_been_seen_or_cannot_exist(judge, outcome):
    alarms = Alarms(persist=1)
    assert [notice.severity for notice in alarms.update(judge(FAULTY).hosts[0])] == ["warning"]
    (host,) = judge(HOSTS[outcome]).hosts
    assert [notice.severity for notice in alarms.update(host)] == ["okay"] * (outcome in ("full", "not-applicable"))
    assert (RULE in Alarms(persist=1).standing(host).undecided) == (outcome in ("inconclusive", "skipped"))


def test_an_alarm_clears_after_a_partial_run_that_has_its_evidence(judge):
    alarms = Alarms(persist=1)
    list(alarms.update(judge(Host([L1], isolated="14-15", files=process(500, "stress-ng", "14"))).hosts[0]))
    assert [notice.severity for notice in alarms.update(judge(HOSTS["partial"]).hosts[0])] == ["okay"]
