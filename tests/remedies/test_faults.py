"""How findings are grouped into faults, and the scan that ends each fault's steps."""

import json
import shlex

import pytest

from tests.support import kernel
from tests.support.command import cpuaudit, scan
from tests.support.hosts import Container, Host, healthy, misplaced
from tests.support.tools import FIXTURES

MISPLACED = "Kubelet treats the pods in namespace monitor as platform"


def serious(faults):
    return [each for each in faults if each["severity"] != "info"]


def test_twenty_hosts_with_one_misplaced_daemonset_are_one_fault(judge):
    report = judge(*(misplaced(f"worker-{n}", f"x{n:04}") for n in range(20)))
    (fault,) = report.faults
    assert (fault.title, fault.severity, len(fault.hosts)) == (MISPLACED, "error", 20)
    assert set(fault.findings) == {each.id for each in report.findings}
    assert len({step.hosts for step in fault.steps}) == 1  # so the steps are given once


def test_forty_containers_under_one_narrow_root_cgroup_are_one_fault(judge):
    pods = [Container(f"team{n}/app-0", cgroup="0-1") for n in range(40)]
    host = Host(pods, release=None, cgroup_version=2, root_cpus="0-1", options=("strict-cpu-reservation",))
    report = judge(host)
    (fault,) = report.faults
    assert fault.title == "The pods' root cgroup lacks CPUs that they need"
    assert len(fault.findings) > 40 and {each.fault for each in report.findings} == {fault.id}


def test_two_causes_of_one_rule_are_two_faults(judge):
    pods = Container("monitor/beat-0", entry="0-1"), Container("ran/du-0", entry="8-9", limit="2", cgroup="0-1")
    report = judge(healthy("controller-0", *pods))
    by_namespace = {each.namespace: each.fault for each in report.findings if each.rule == "workload-on-platform"}
    assert sorted(by_namespace.values()) == sorted(fault.id for fault in report.faults) and len(report.faults) == 2


def test_one_pinned_service_is_one_fault_although_two_rules_see_it(judge):
    report = judge(healthy(files=kernel.service(500, "ptp4l", "5")))
    (fault,) = (each for each in report.faults if each.severity != "info")
    assert "ptp4l.service" in fault.title and len(fault.findings) == 2


def test_a_faults_id_depends_on_neither_the_host_nor_the_pod_nor_the_api(judge):
    reports = judge(misplaced("a", "j8kxj")), judge(misplaced("b", "x2x9z"), api=False)
    assert [[fault.id for fault in each.faults] for each in reports] == [["9fc702625c3b"]] * 2


def test_a_waived_finding_is_no_fault(judge):
    policy = "waivers: [{rule: workload-on-platform, namespace: monitor, reason: known}]"
    assert judge(misplaced(), policy=policy).faults == ()


def test_merged_results_share_a_fault(tmp_path):
    for name in ("a", "b"):
        cpuaudit("scan", misplaced(name).write(tmp_path / name), "-o", tmp_path / f"{name}.json")
    (fault,) = cpuaudit("report", tmp_path / "a.json", tmp_path / "b.json", "-f", "json").json["faults"]
    assert (fault["hosts"], fault["steps"][-1]["command"]) == (["a", "b"], "cpuaudit scan a b")


@pytest.mark.parametrize("name", ["result-1.json", "result-1-of-1.1.0.json"])
def test_a_result_from_before_faults_gets_them(name):
    result = cpuaudit("report", FIXTURES / "formats" / name, "-f", "json").json
    found = {each["id"] for host in result["hosts"] for each in host["findings"] if not each["waiver"]}
    assert found and found == {each for fault in result["faults"] for each in fault["findings"]}


def test_the_last_step_scans_in_the_same_way_and_finds_the_fault_until_it_is_mended(sshd, tmp_path):
    policy = tmp_path / "my policy.yaml"
    policy.write_text("platform_namespaces: [vendor]\n")
    vendor, beat = Container("vendor/agent-0", entry="0-1"), Container("monitor/beat-0", entry="0-1")
    root = sshd.add("site", healthy("controller-0", vendor, beat), sshd.start())
    (fault,) = serious(scan("site", *sshd.options, "--policy", policy, "--no-api").json["faults"])
    program, *arguments = shlex.split(fault["steps"][-1]["command"])
    assert program == "cpuaudit" and cpuaudit(*arguments).status == 1
    healthy("controller-0", vendor).write(root)
    assert cpuaudit(*arguments).status == 0


def test_the_proof_of_a_warning_fails_on_warnings(audit):
    host = healthy("controller-0", Container("telco/du-0", entry="8-9", limit="2", state="gone"))
    (fault,) = audit(host).json["faults"]
    assert fault["steps"][-1]["command"] == "cpuaudit scan controller-0 --fail-on warning"


def test_saving_and_loading_changes_no_fault(audit, tmp_path):
    result = audit(misplaced()).json
    (tmp_path / "saved.json").write_text(json.dumps(result))
    assert cpuaudit("report", tmp_path / "saved.json", "-f", "json").json["faults"] == result["faults"] != []
