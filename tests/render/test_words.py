"""What the terminal, the bug text and the CSV say, and in which order."""

import csv
import re

import pytest

from cpuaudit.render import json_result, render, table
from cpuaudit.text import unknown_name
from tests.support.command import cpuaudit, is_command
from tests.support.hosts import Container, healthy


@pytest.fixture
def shown(scene):
    """A scene in some format, on one line."""
    return lambda name, format_name="table": " ".join(render(json_result.load(scene(name)), format_name).split())


def lines(path, **options):
    return table.render(json_result.load(path), **options).splitlines()


@pytest.mark.parametrize("format_name", ["table", "bug"])
def test_each_pod_of_a_workload_keeps_its_own_cpus(shown, format_name):
    text = shown("small", format_name).replace("/du: ", ": du ")
    assert "ran/du-0: du its cgroup has CPUs 0-1, but kubelet's entry says 8-9" in text
    assert "ran/du-1: du its cgroup has CPUs 12-13, but kubelet's entry says 10-11" in text


@pytest.mark.parametrize("format_name", ["table", "bug"])
def test_a_cause_that_several_rules_see_is_told_once(shown, format_name):
    text = shown("small", format_name)
    assert text.count("Cause: Something other than kubelet has written containers' cpusets") == 1
    assert "Cause: Kubelet treats the pods in namespace monitor as platform" in text
    assert text.count("which writes every cpuset again") == 1


@pytest.mark.parametrize("format_name", ["table", "bug", "html"])
def test_waivers_keep_their_own_dates_and_are_not_errors(shown, format_name):
    text = shown("small", format_name)
    assert "until 2999-01-01: vendor ticket 7" in text and "until 2998-01-01: vendor ticket 7" in text
    assert "5 errors, 1 warning, 2 waived" in text and "7 errors" not in text
    assert "its waiver expired on 2020-01-01: until the upgrade" in text
    assert "it was for rule split-core, namespace nowhere, with the reason" in text


def test_the_busiest_pod_on_the_platform_cpus_comes_first(shown):
    assert "monitor/mon-logstash-0: logstash; used 25.0 h of CPU" in shown("small").partition("-j8kxj: filebeat")[0]


def test_a_kubelet_that_will_not_start_beats_a_misplaced_pod(audit):
    host = healthy("w1", Container("shop/self-0", threads=["0-1"]), configured_policy="none")
    said = audit(host, "-f", "table")
    assert said.words.startswith("FAIL: kubelet will fail at its next restart on w1, and there is 1 more fault.")
    assert said.stdout.splitlines()[-1] == "FAIL: 2 errors; 1 host audited"


def test_a_kubelet_that_is_down_is_told_from_one_that_would_be(real_node):
    said = cpuaudit("scan", real_node("1.34-policy-changed") / "root")
    assert said.words.startswith("FAIL: kubelet is refusing to start on controller-0")


def test_a_pass_with_warnings_says_so(audit):
    host = healthy("w1", Container("telco/gone-0", entry="2-3", limit="2", state="gone"))
    assert audit(host, "-f", "table").words.startswith(
        "PASS: no application is pinned to platform CPUs on w1. 1 warning remains."
    )


def test_a_fleet_only_counts_its_clean_hosts_and_its_many_cases(scene):
    text = lines(scene("fleet"))
    assert "Of 100 hosts: 11 with errors, 1 unreachable, 88 clean." in text
    assert not any("subcloud1/" in line for line in text)
    assert "    and 62 more cases; --all lists them" in text
    assert sum("monitor/agent-" in line for line in lines(scene("fleet"), show_all=True)) == 700


def test_a_gate_says_why_it_failed_and_puts_the_failing_faults_first(scene, shown):
    text = shown("gate")
    assert "The gate failed because of 1 new error and 1 new warning." in text
    assert re.search(r"Baseline: \S+before.json, a file dated 20", text)
    assert [re.sub(r" +\w{12} +", " ", line) for line in lines(scene("gate"), width=120)[:6]] == [
        "FAIL: 2 faults fail the gate, on worker-0. 1 known error remains.",
        "",
        "error new/app is pinned to platform CPUs 0-1 [new]",
        "warning ran/cu is no longer pinned [new]",
        "error legacy/agent is pinned to platform CPUs 0-1 [known; does not fail]",
        "Fixed: mended/agent is off the platform CPUs",
    ]
    assert "2 errors, 1 warning, 1 info, 1 fixed" in text
    assert "ran/cu/main: the pool changed from exclusive to shared on worker-0" in text


def test_all_is_one_row_a_container_where_there_is_room(scene):
    rows = [line.split() for line in lines(scene("small"), show_all=True, width=200)]
    (row,) = (row for row in rows if row[:2] == ["ran", "du-1"])
    assert row[2] == "du" and row[-3:-1] == ["12-13", "error"]


def test_long_lists_of_cpus_are_named_or_wrap_at_commas(scene):
    text = lines(scene("large"), show_all=True, width=100)
    assert [line for line in text if len(line) > 100 and " " in line.strip() and not is_command(line)] == []
    assert sum("shared pool (220 CPUs)" in line for line in text) == 240


def test_the_csv_has_a_row_for_a_failed_host_and_no_cpus_for_a_finished_job(scene):
    def rows(name):
        return list(csv.DictReader(render(json_result.load(scene(name)), "csv").splitlines()))

    assert [(row["host"], row["host_gaps"]) for row in rows("fleet") if row["status"] == "failed"] == [
        ("worker-9", "no route")
    ]
    assert [row["cpus"] for row in rows("small") if row["state"] == "exited"] == [""]


def test_only_a_host_that_was_tried_is_unreachable(tmp_path):
    said = cpuaudit("scan", healthy().write(tmp_path / "good"), tmp_path / "absent/")
    assert said.stdout.splitlines()[-1] == "INCOMPLETE: nothing was proved; no findings; 1 host audited, 1 not scanned"


def test_the_bug_text_has_no_escapes(shown):
    assert "[cpumanager]" in shown("hostile", "bug")
    assert "</script><img src=x onerror=alert(1)>" in shown("hostile", "bug") and "&lt;" not in shown("hostile", "bug")


def test_a_state_file_alone_shows_its_entries_and_the_commands_that_would_complete_it():
    state = b'{"policyName":"static","defaultCpuSet":"0-3,6-7","entries":{"0b3f1c9e-1":{"app":"4-5"}},"checksum":1}'
    said = cpuaudit("scan", "-", stdin=state)
    assert said.status == 3 and "shared pool: 0-3,6-7" in said.words and "app: 4-5" in said.words
    assert "ls -d /var/log/containers/*.log" in said.stdout


def test_a_name_is_suggested_only_when_it_is_near():
    rules = ["split-core", "split-numa", "not-pinned", "stranded-cpus"]
    assert "did you mean 'split-core'" in unknown_name("rule", "split-cores", rules)
    assert "the choices are" in unknown_name("rule", "pinned-cpus", rules)
