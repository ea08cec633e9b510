"""Every format leads with the faults, and says what else a reader of a fleet's report needs."""

import csv
import json
from dataclasses import replace
from datetime import date
from functools import partial

import pytest
from junitparser import JUnitXml

import cpuaudit as library
from cpuaudit.model.cpuset import CpuSet
from cpuaudit.render import FORMATS, json_result, render, table
from cpuaudit.render.view import faults, gaps
from cpuaudit.rules import RULES, outliers
from cpuaudit.rules.describe import failed_host
from cpuaudit.rules.verdict import decide
from cpuaudit.sources.own_reports import without_quotations
from tests.support import kernel
from tests.support.command import cpuaudit
from tests.support.hosts import Container, healthy, misplaced, replica
from tests.support.tools import FIXTURES

RARE = {
    "kubelet will fail at its next restart": "on subcloud291/controller-0",
    "ran/du is not on the CPUs that kubelet assigned": "on subcloud137/controller-0",
    "ran/du is throttled by a CFS quota": "on subcloud64/controller-0",
    "shop/cart is pinned to platform CPUs 0-1": "on 10 hosts: subcloud2/controller-0, subcloud3/controller-0",
}


@pytest.fixture
def judge(judge):
    """Without the API, a pod's workload comes from its name, so that the pods need no owner."""
    return partial(judge, api=False)


@pytest.fixture(scope="module")
def fleet(scene):
    return json_result.load(scene("hundreds"))


def words(report, format_name="table"):
    return " ".join(render(report, format_name).split())


def summaries(report):
    return [each.line for each in faults.listed(report) if each.standing != "info"]


def test_every_fault_is_on_the_first_screen_with_its_hosts(fleet):
    screen = table.render(fleet).splitlines()[:24]
    assert screen[0] == "FAIL: 5 faults on 390 of 400 hosts. 7 hosts could not be read."
    assert max(map(len, screen)) <= 80
    text = " ".join(" ".join(screen).split())
    assert [what for what, where in RARE.items() if f"{what} {where}" not in text] == []
    assert "monitor/mon-filebeat is pinned to platform CPUs 0-1 on 379 hosts: subcloud1/controller-0" in text
    assert all(fault.id in text for fault in fleet.faults)


def test_a_wide_terminal_has_one_line_for_each_fault(fleet):
    lines = table.render(fleet, width=200).split("\n\n")[1].splitlines()
    assert [line.split()[0] for line in lines] == ["error"] * 4 + ["warning", "Waived:"]


def test_many_faults_fit_on_the_first_screen_too(judge):
    report = judge(*(healthy(f"w{n}", Container(f"team{n % 18}/app-0", entry="0-1")) for n in range(72)))
    screen = table.render(report).splitlines()[:24]
    assert sum(line.endswith("is pinned to platform CPUs 0-1 on 4 hosts") for line in screen) == 18


def test_each_faults_cause_and_steps_are_given_once(fleet):
    text = words(fleet)
    assert [text.count(f"Cause: {fault.title}") for fault in fleet.faults] == [1] * 5
    assert text.count("Remedy") == 5
    assert "For subcloud291/controller-0: 1. Check which CPUs" in text  # its steps name only controller-0


def test_the_counts_add_up(fleet):
    assert (
        "Of 400 hosts: 390 with errors, 5 unreachable, 2 not scanned, 1 with waived faults, 2 clean. "
        "Findings: 391 errors, 1 warning, 1 waived. 1571 of 1571 containers judged."
    ) in words(fleet)


@pytest.mark.parametrize("format_name", ["table", "bug", "markdown", "html"])
def test_people_are_told_when_hosts_were_read_and_what_needs_attention(fleet, format_name):
    text = words(fleet, format_name).replace("&#34;", '"')
    assert "Read between 2026-03-11 02:00 UTC and 2026-03-11 02:13 UTC." in text
    assert f'The waiver "vendor ticket 7" expires on {fleet.expiring_waivers[0].expires}' in text
    assert "391 all-in-one controllers have platform CPUs 0-1; these 2 have 0-3: subcloud20/controller-0, sub" in text
    assert "subcloud30, subcloud40, subcloud200 and 2 more" in text


@pytest.mark.parametrize("format_name", FORMATS)
def test_every_format_has_every_fault_and_the_waivers_date(fleet, format_name):
    text = render(fleet, format_name)
    assert all(fault.id in text for fault in fleet.faults) and fleet.expiring_waivers[0].expires in text


def test_the_formats_for_programs_begin_with_the_faults(fleet):
    assert list(json.loads(render(fleet, "json")))[:4] == ["schema", "verdict", "faults", "hosts"]
    assert render(fleet, "prometheus").startswith("# HELP cpuaudit_fault_findings")
    first, second, third, *_ = JUnitXml.fromstring(render(fleet, "junit").encode())
    assert (first.name, first.failures, first.skipped) == ("faults", 4, 1)
    assert (second.name, third.name) == ("subcloud1/controller-0", "subcloud2/controller-0")
    rows = csv.DictReader(render(fleet, "csv").splitlines())
    (row,) = (row for row in rows if row["system"] == "subcloud137" and row["faults"])
    assert (row["workload"], row["taken_at"]) == ("du", "2026-03-11T02:04:00+00:00")


def test_a_fleets_table_in_a_paste_is_no_evidence(fleet):
    lines = ["Here is the scan:", *table.render(fleet).splitlines(), "Any idea?"]
    assert list(filter(None, without_quotations(lines))) == ["Here is the scan:", "Any idea?"]


def test_hosts_that_could_not_be_read_are_grouped_whatever_their_names_addresses_and_keys():
    causes = {
        "east": "cannot resolve the name east.example.net; check it, or for a file write ./east",
        "west": "cannot resolve the name west.example.net; check it, or for a file write ./west",
        "n10": "cannot connect to fd00::a port 22: Connection refused; check that the host is up",
        "n2": "cannot connect to 10.0.0.2 port 2222: Connection refused; check that the host is up",
        "n3": "cannot connect to n3 port 22: Connection refused; check that the host is up",
        "n4": "cannot connect to n4 port 22: No route to host; check that the host is up",
        "north": "login as sysadmin@north was refused: wrong password; try `ssh north`",
        "south": "login as root@south was refused: wrong password; try `ssh south`",
    }
    found = gaps.of_unread(failed_host(name, name, cause) for name, cause in causes.items())
    assert [gap.labels for gap in found] == [["n2", "n3", "n10"], ["east", "west"], ["north", "south"], ["n4"]]


def test_two_gaps_of_one_host_are_both_told(judge):
    (host,) = judge(healthy()).hosts
    texts = ["no cpuset was read for a/b-1", "no cpuset was read for c/d-2"]
    assert [gap.example for gap in gaps.of_read([replace(host, gaps=texts)])] == texts


def test_a_rare_effect_of_a_common_cause_has_its_own_hosts(judge):
    def rewritten(name, pod, cgroup):
        return healthy(name, replica(pod, entry="8-9", limit="2", cgroup=cgroup))

    common = (rewritten(f"w{n}", "ran/du-0", "0-1") for n in range(5))
    report = judge(*common, rewritten("w7", "pay/api-0", "0-1"), rewritten("w8", "shop/db-0", "12-13"))
    assert words(report).startswith(
        "FAIL: 1 fault on 7 hosts. error 8107efcfed13 ran/du is pinned to platform CPUs 0-1 on 5 hosts: w0, w1, w2 and "
        "2 more also: pay/api is pinned to platform CPUs 0-1 on w7 "
        "also: shop/db is not on the CPUs that kubelet assigned on w8 Of 7 hosts"
    )


def test_a_gate_names_what_is_new_within_a_known_fault(judge):
    others = [misplaced(f"w{n}") for n in range(5)]
    worse = healthy("w9", Container("monitor/logstash-0", entry="0-1"))
    text = words(library.compare(judge(*others, healthy("w9")), judge(*others, worse)))
    assert text.startswith("FAIL: monitor/logstash is pinned to platform CPUs 0-1 on w9. 5 known errors remain.")
    assert "on 6 hosts: w9, w0" in text and "1 new, 5 known" in text


def test_waived_hosts_hide_no_spread(judge):
    policy = "waivers: [{rule: workload-on-platform, host: 'lab*', reason: lab}]"
    waived = [misplaced(f"lab{n}") for n in range(3)]
    before = judge(*waived, misplaced("w1"), healthy("w2"), policy=policy)
    after = judge(*waived, misplaced("w1"), misplaced("w2"), policy=policy)
    assert "was on 1 host, now on 2" in words(library.compare(before, after))


def test_faults_that_look_alike_are_told_apart_by_their_cause(judge):
    du = replica("ran/du-0", entry="8-9", limit="2")
    hosts = (healthy(name, du, files=kernel.service(500, name, "8")) for name in ("ptp4l", "chronyd"))
    assert [line.partition(": ")[2] for line in summaries(judge(*hosts))] == [
        f"ran/du is sharing pinned CPUs with host work on {name} (something has pinned {name} ({name}.service) to "
        "CPUs that are meant for pods)"
        for name in ("chronyd", "ptp4l")
    ]


def test_each_rules_words_can_follow_a_workloads_name():
    for rule in RULES.values():
        if rule.shown.wrong:
            assert rule.shown.wrong.startswith("is ") and (rule.shown.mended or "is ").startswith("is "), rule.name


def test_the_gate_says_that_a_known_fault_has_spread(scene):
    said = cpuaudit(
        "check", scene("hundreds"), "--baseline", scene("hundreds_before"), "-o", scene("gate").parent / "spread.json"
    )
    assert said.status == 1 and "[was on 1 host, now on 10]" in said.words and "1 known fault has spread" in said.words
    assert said.words.startswith(
        "FAIL: shop/cart is pinned to platform CPUs 0-1, which fails the gate on 9 of its 10 hosts."
    )
    assert said.words.count("[known; does not fail]") == 4
    assert "[was on 1 host, now on 10]" in cpuaudit("report", scene("gate").parent / "spread.json").words


def test_a_fault_that_spreads_within_a_cluster_is_told_though_it_passes(judge):
    before = judge(misplaced("w1"), healthy("w2"))
    after = judge(misplaced("w1"), misplaced("w2", "x2x9z"), misplaced("w3", "b4c5d"))
    compared = library.compare(before, after)
    assert compared.faults[0].hosts_before == ("w1",)
    text = words(compared)
    assert text.startswith("PASS: nothing new. 3 known errors remain. 1 known fault has spread.")
    assert "was on 1 host, now on 3, of which 1 was not read for the baseline; does not fail" in text


def test_a_baseline_that_names_no_causes_still_shows_a_spread(judge):
    before = judge(misplaced("w1"), healthy("w2"))
    hosts = [replace(host, findings=[replace(each, fault=None) for each in host.findings]) for host in before.hosts]
    compared = library.compare(replace(before, hosts=hosts), judge(misplaced("w1"), misplaced("w2", "x2x9z")))
    assert "was on 1 host, now on 2;" in words(compared)


def test_a_fixed_fault_says_what_is_true_now(judge):
    mended = healthy("controller-0", Container("monitor/mon-filebeat-x2x9z", "filebeat"))
    assert "Fixed: monitor/mon-filebeat is off the platform CPUs" in words(
        library.compare(judge(misplaced()), judge(mended))
    )
    allowed = judge(misplaced(), policy="platform_namespaces: [monitor]")
    text = words(library.compare(judge(misplaced()), allowed))
    assert "is off the platform" not in text and "Fixed: monitor/mon-filebeat has fewer findings" in text


@pytest.mark.parametrize(
    ("today", "is_told"), [("2027-02-14", False), ("2027-02-15", True), ("2027-03-01", True), ("2027-03-02", False)]
)
def test_a_waiver_is_announced_for_its_last_two_weeks_even_if_it_is_unused(judge, today, is_told):
    report = judge(healthy(), policy="waivers: [{rule: split-core, reason: soon, expires: 2027-03-01}]")
    saved = json_result.parse("saved", render(report, "json"))
    text = words(decide(saved, today=date.fromisoformat(today)))
    assert ('The waiver "soon" expires on 2027-03-01. It covers no finding' in text) is is_told


def test_settings_are_compared_only_among_like_hosts(judge):
    (host,) = judge(healthy()).hosts

    def some(number, name, platform="0-1", online="0-15", role="worker", **fields):
        cpus = replace(
            host.cpus, platform=platform and CpuSet.parse(platform), online=CpuSet.parse(online), reserved=None
        )
        return [
            replace(host, name=f"{name}{n}", cpus=cpus, release={"nodetype": role}, **fields) for n in range(number)
        ]

    fleet = [*some(9, "usual"), *some(2, "large", "0-3", "0-63"), *some(2, "aio", "0-3", role="controller")]
    assert outliers.of([*fleet, *some(1, "unknown", None)]) == ()
    assert outliers.of([*some(5, "these"), *some(4, "those", "0-3")]) == ()
    found = outliers.of([*fleet, *some(1, "odd", "0-3"), *some(1, "unpinned", cpu_manager_policy="none")])
    assert [(each.kind, each.setting, each.usual_hosts, each.value, each.hosts) for each in found] == [
        ("workers with 16 CPUs", "platform CPUs", 10, "0-3", ("odd0",)),
        ("workers", "CPU manager policy", 12, "none", ("unpinned0",)),
    ]


def test_a_pass_says_what_was_proved_and_what_remains(judge):
    assert words(judge(healthy())).startswith("PASS: no application is pinned to platform CPUs on controller-0. Find")
    waived = judge(misplaced(), policy="waivers: [{rule: workload-on-platform, reason: known}]")
    assert words(waived).startswith(
        "PASS: no errors on controller-0, apart from waived ones. 1 waived finding remains."
    )
    excused = decide(replace(judge(misplaced()), fail_on="never"))
    assert words(excused).startswith("PASS: nothing fails, because --fail-on is never. 1 error remains.")


def test_an_incomplete_result_says_what_is_missing_and_the_next_step(judge, fleet):
    no_faults = decide(replace(fleet, hosts=[host for host in fleet.hosts if not host.findings]))
    assert words(no_faults).startswith(
        "INCOMPLETE: 7 of 9 hosts could not be read. Next, for subcloud30 and 4 more "
        "(cannot connect to 10.0.30.2 port 22: No route to host): check that the host is up."
    )
    state = b'{"policyName":"static","defaultCpuSet":"0-3,6-7","entries":{"0b3f1c9e-1":{"app":"4-5"}},"checksum":1}'
    assert (
        "the platform CPUs are unknown. 1 warning remains. Next: give them with --platform-cpus."
        in cpuaudit("scan", "-", stdin=state).words
    )
    paste = cpuaudit("scan", FIXTURES / "founding-bug/paste.txt", "--fail-on", "never").words
    assert "have no name. 17 errors remain. Next: on the host, run the read-only commands" in paste


def test_the_manuals_report_is_what_the_fleet_gives(fleet, pytestconfig):
    manual = (pytestconfig.rootpath / "docs/reports.md").read_text()
    shown = manual.partition("$ cpuaudit report tonight.json\n")[2].partition("```")[0].split("…\n")
    assert len(shown) > 2 and [part for part in shown if part not in table.render(fleet)] == []
