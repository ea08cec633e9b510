"""The gate's decisions, one at a time: what is fixed, what is new, and what is in scope."""

import pytest

import cpuaudit
from tests.support.hosts import Host, replica, without
from tests.support.kernel import process, service, throttling

C = replica
DNS = C("kube-system/dns-0", entry="0-1")
DU = C("ran/du-0", entry="4-7", limit="4")
WEB = C("shop/web-0")
BEAT = C("monitor/beat-0", entry="0-1")


def outcome(report):
    """The exit status, and each error or warning with its change. A failing one is marked with `!`."""
    findings = (each for each in report.findings if each.severity != "info")
    return report.exit_code, sorted(f"{each.rule} {each.change}{'!' * each.fails}" for each in findings)


def throttled(periods):
    host = Host([DU])
    host.files = throttling(host, DU, periods, 5000)
    return host


def test_a_finding_is_not_fixed_if_its_evidence_is_missing(judge):
    before, after = judge(Host([DNS, C("shop/web-0", threads=["1"])])), Host([DNS, WEB])
    assert outcome(cpuaudit.compare(before, judge(after))) == (0, ["workload-on-platform fixed"])
    books_only = judge(without(after, "proc/", "sys/fs/", "run/"))
    assert books_only.verdict == "pass"
    assert outcome(cpuaudit.compare(before, books_only)) == (3, ["workload-on-platform unchecked"])


def test_a_finding_is_not_fixed_if_its_rule_was_skipped(judge):
    before = judge(throttled(2100))
    assert outcome(cpuaudit.compare(before, judge(throttled(0)))) == (0, ["cpu-throttled fixed"])
    no_counters = judge(without(Host([DU]), "sys/fs/cgroup/cpuacct"))
    assert no_counters.verdict == "pass"
    assert outcome(cpuaudit.compare(before, no_counters)) == (3, ["cpu-throttled unchecked"])


def test_a_finding_is_not_fixed_on_a_partial_host(judge):
    after = judge(without(Host([DNS, C("monitor/beat-0")]), "proc/1001/"))
    assert after.hosts[0].status == "partial"
    assert outcome(cpuaudit.compare(judge(Host([DNS, BEAT])), after)) == (3, ["workload-on-platform unchecked"])


WAIVER = "waivers: [{rule: workload-on-platform, reason: known}]"


@pytest.mark.parametrize(
    ("was", "now", "expected"),
    [
        (WAIVER, None, (1, ["workload-on-platform new!"])),
        (WAIVER, WAIVER, (0, ["workload-on-platform unchanged"])),
        (None, WAIVER, (0, ["workload-on-platform unchanged"])),
    ],
    ids=["lost", "kept", "gained"],
)
def test_a_finding_that_lost_its_waiver_is_new(judge, was, now, expected):
    host = Host([DNS, BEAT])
    assert outcome(cpuaudit.compare(judge(host, policy=was), judge(host, policy=now))) == expected


def test_an_error_on_a_new_node_is_new_although_another_node_has_it(judge):
    old, added = (Host([C(f"shop/{name}-0")], name, configured_policy="none") for name in ("old", "added"))
    assert outcome(cpuaudit.compare(judge(old), judge(old, added))) == (
        1,
        ["kubelet-will-not-restart new!", "kubelet-will-not-restart unchanged"],
    )


def test_a_warning_on_a_new_node_is_new_if_no_other_node_has_it(judge):
    old, added = Host([WEB], "old"), Host([C("shop/web-1")], "added", files=service(500, "sshd", "0-15"))
    assert outcome(cpuaudit.compare(judge(old), judge(old, added))) == (1, ["host-off-platform new!"])


def test_a_warning_that_spreads_to_a_known_node_is_new(judge):
    def stock(name, isolated):
        return Host([C(f"shop/{name}-0")], name, release=None, isolated=isolated)

    report = cpuaudit.compare(judge(stock("a", "15"), stock("b", "")), judge(stock("a", "15"), stock("b", "15")))
    assert outcome(report) == (1, ["isolated-cpu-misuse new!", "isolated-cpu-misuse unchanged"])


@pytest.mark.parametrize(
    ("namespace", "expected"),
    [
        ("lab", (1, ["cpuset-drift unchanged!", "exclusive-overlap unchanged!"])),
        ("ran", (1, ["cpuset-drift unchanged", "exclusive-overlap unchanged!"])),
        ("shop", (0, ["cpuset-drift unchanged", "exclusive-overlap unchanged"])),
    ],
    ids=["a member", "a victim", "neither"],
)
def test_a_namespace_covers_a_findings_members_and_victims(judge, namespace, expected):
    report = judge(Host([DU, WEB, C("lab/stray-0", cgroup="2-15")]))
    assert outcome(cpuaudit.compare(report, report, namespaces=[namespace])) == expected


@pytest.mark.parametrize(("fail_on", "fails"), [("error", False), ("warning", True), ("never", False)])
def test_a_new_warning_fails_at_its_threshold(judge, fail_on, fails):
    before, after = judge(Host([DU])), judge(Host([DU], files=process(500, "stress-ng", "5")))
    assert outcome(cpuaudit.compare(before, after, fail_on=fail_on)) == (
        int(fails),
        [f"exclusive-intruder new{'!' * fails}"],
    )
