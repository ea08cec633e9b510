"""What users stored with a release opens, whole, in every later one."""

import json
import shutil

import pytest

from cpuaudit.render.json_migration import RULES_OF_RELEASE_1
from cpuaudit.scanning import inventory
from cpuaudit.sources.archive import saved
from cpuaudit.sources.evidence import Kind
from tests.support.command import cpuaudit, problems, scan
from tests.support.hosts import misplaced
from tests.support.nights import OFFLINE, Nights, mended
from tests.support.tools import FIXTURES

SAMPLES = FIXTURES / "formats"


def contains(new, old):
    """Later releases may add keys, and nothing else."""
    if isinstance(old, dict):
        return all(contains(new[key], value) for key, value in old.items())
    return len(new) == len(old) and all(map(contains, new, old)) if isinstance(old, list) else new == old


@pytest.mark.parametrize("name", ["result-1.json", "result-1-of-1.1.0.json"])
def test_result_1(name):
    path = SAMPLES / name
    assert contains(cpuaudit("report", path, "-f", "json").json, json.loads(path.read_text()))


def test_result_1_as_a_baseline_for_capture_1_under_policy_1():
    result = cpuaudit(
        "check",
        SAMPLES / "capture-1.tar.gz",
        "--baseline",
        SAMPLES / "result-1.json",
        "--policy",
        SAMPLES / "policy-1.yaml",
        "-f",
        "json",
    )
    assert (result.status, {finding["change"] for finding in result.host["findings"]}) == (0, {"unchanged"})
    assert [finding["pod"] for finding in result.host["findings"] if finding["waiver"]] == ["self-pinned"]


def test_capture_1():
    host = scan(SAMPLES / "capture-1.tar.gz").host
    assert (host["status"], len(host["containers"])) == ("audited", 18)
    skipped = {each["rule"] for each in host["skipped"]}
    assert skipped.isdisjoint(RULES_OF_RELEASE_1) and "cpu-throttled" in skipped  # it predates that rule's evidence
    assert problems(host) == [
        "error workload-on-platform monitor/self-pinned",
        "warning isolated-cpu-misuse",
        "warning workload-on-platform monitor/thread-pinned",
    ]


def test_capture_2():
    hosts = scan(SAMPLES / "capture-2.tar.gz").json["hosts"]
    assert [
        (host["name"], host["status"], len(host["containers"]), "api" in host["witnesses"], problems(host))
        for host in hosts
    ] == [
        ("controller-0", "audited", 3, True, []),
        ("worker-0", "audited", 4, True, ["error workload-on-platform monitor/mon-filebeat-j8kxj"]),
    ]


def test_a_result_of_release_1_1_as_a_baseline_for_its_own_capture():
    baseline = SAMPLES / "result-1-of-1.1.0.json"
    result = cpuaudit("check", SAMPLES / "capture-2.tar.gz", "--baseline", baseline, "-f", "json")
    changes = [finding["change"] for host in result.json["hosts"] for finding in host["findings"]]
    assert (result.status, changes) == (0, ["unchanged"])


def test_capture_3():
    hosts = scan(SAMPLES / "capture-3.tar.gz").hosts
    assert {name: problems(host) for name, host in hosts.items()} == {
        "edge-1": ["error workload-on-platform shop/web-0", "warning host-off-platform"],
        "master-0": ["error kubelet-will-not-restart"],
        "worker-0.example": ["error not-pinned telco/du-0", "warning exclusive-intruder telco/upf-871"],
    }


def test_capture_4():
    sample = SAMPLES / "capture-4.tar.gz"
    assert problems(scan(sample).host) == ["warning remote-device ran/du-0"]
    found = cpuaudit("who", sample, "--pod", "ran/du-0", "-f", "json").json
    assert [each["value"] for each in found["tuning"]] == ["no", "yes", "yes", "performance"]
    assert [line["check"] for line in found["checklist"] if line["status"] == "not ok"] == ["devices", "cache"]


def test_an_earlier_capture_does_not_clear_devices_that_it_left_out():
    hosts = scan(SAMPLES / "capture-3.tar.gz", "--no-api").hosts
    assert hosts["worker-0.example"]["rule_runs"]["remote-device"]["outcome"] == "skipped"


def test_a_new_kind_of_evidence_needs_a_new_capture_format():
    assert (saved.FORMAT, len(Kind)) == (4, 49)


def test_inventory_1():
    assert [
        (each.name, *each.controller, each.password.command or each.password.variable)
        for each in inventory.load(str(SAMPLES / "inventory-1.yaml"))
    ] == [
        ("north", "192.0.2.2", "sysadmin", None, "SITE_PASSWORD"),
        ("south", "2001:db8::2", "operator", 2222, "pass show south"),
        ("west.example", "west.example", "admin", None, "WEST_PASSWORD"),
    ]


def test_history_1(tmp_path):
    history = shutil.copy(SAMPLES / "history-1.db", tmp_path)
    stored = cpuaudit("history", history, "-f", "json").json
    assert [(each["hosts"], each["first_seen"][:10], each["began_with"]) for each in stored["faults"]] == [
        (["north/controller-0", "south/controller-0"], "2026-03-01", []),
        (["west/controller-0"], "2026-03-03", ["the kubelet changed from v1.24.4 to v1.25.3 as it began"]),
    ]
    assert [(day["hosts_read"], day["findings"]) for day in stored["trend"]] == [(3, 2), (3, 1), (3, 2), (2, 3)]
    # Its last good readings are a baseline, and its outlines place a night that is recorded late.
    nights = Nights(tmp_path)
    checked = cpuaudit(
        "check", nights.saved(5, north=mended(), south=misplaced(), west=OFFLINE), "--history", history, "-f", "json"
    )
    assert [each["change"] for host in checked.json["hosts"] for each in host["findings"]] == [
        "fixed",
        "unchanged",
        "unchecked",
    ]
    cpuaudit("report", nights.saved(0, north=misplaced(), south=misplaced()), "--history", history)
    later = cpuaudit("history", history, "-f", "json").json
    assert [(day["hosts_read"], day["findings"]) for day in later["trend"]][:3] == [(2, 2), (3, 2), (3, 1)]
