"""cpuaudit against a real kubelet, over SSH with password sudo. Each test leaves the guest healthy."""

import json

import pytest

from tests.kubelet.cluster import pod_spec
from tests.support.command import cpuaudit, problems
from tests.support.tools import eventually, need, run

pytestmark = pytest.mark.kubelet


def on_guest(guest, command, *arguments):
    return guest.audit(command, "-f", "json", *arguments)


def cgroup_of(guest, pod):
    (container,) = (each for each in on_guest(guest, "scan", "--no-api").host["containers"] if each["pod"] == pod)
    return container, guest.run(f"find /sys/fs/cgroup -type d -name '*{container['id']}*'").strip()


def test_a_healthy_node_passes_through_its_own_kubectl(guest):
    result = on_guest(guest, "scan")
    assert (result.status, result.host["status"], problems(result.host)) == (0, "audited", [])
    placed = {each["pod"]: (each["assigned"], each["cgroup"], each["affinity"]) for each in result.host["containers"]}
    assert placed == {"upf": ("2-3", "2-3", "2-3"), "web": (None, "4-7", "4-7")}
    assert result.host["skipped"] == []


def test_a_rewritten_cgroup_is_found(guest):
    container, cgroup = cgroup_of(guest, "upf")
    guest.run(f"echo 0-1 > {cgroup}/cpuset.cpus")
    result = on_guest(guest, "scan")
    guest.run(f"echo {container['assigned']} > {cgroup}/cpuset.cpus")
    assert problems(result.host) == ["error cpuset-drift telco/upf", "error workload-on-platform telco/upf"]


def test_a_process_pinned_onto_a_reserved_cpu_is_found_by_scan_and_by_the_plugin(guest, tmp_path):
    # A mask cannot leave its cgroup, so the cgroup is opened first.
    container, cgroup = cgroup_of(guest, "web")
    guest.run(f"echo 0-1,4-7 > {cgroup}/cpuset.cpus; taskset -pc 1 $(cat {cgroup}/cgroup.procs)")
    result = on_guest(guest, "scan")
    assert problems(result.host) == ["error cpuset-drift", "error workload-on-platform shop/web"]
    assert "all its threads are confined to platform CPU 1" in result.stdout

    cpuaudit("collectd-plugin", tmp_path / "cpuaudit", "--installed-at", "/opt/cpuaudit")
    run("sh", "-c", f"tar -C {tmp_path} -c cpuaudit | ssh -F {guest.config} guest-root tar -C /opt -x")
    guest.write(
        "/opt/collectd.conf",
        'Hostname "guest"\nInterval 3\nLoadPlugin csv\n<Plugin csv>\nDataDir "/opt/csv"\n</Plugin>\n'
        'Include "/opt/cpuaudit/cpuaudit.conf"\n',
    )
    guest.run("collectd -C /opt/collectd.conf </dev/null >/dev/null 2>&1")

    def latest(series):
        return float(guest.run(f"cat /opt/csv/guest/cpuaudit-{series}-2*").split()[-1].split(",")[1])

    misplaced = "findings-error/count-workload-on-platform"
    assert eventually(lambda: latest(misplaced), 200) == 1
    assert (latest("health/gauge"), latest("on_platform/count-shop"), latest("containers/count-exclusive")) == (1, 1, 1)
    assert eventually(lambda: latest("held-exclusive/total_time_in_ms-telco"), 100) > 0
    guest.run(f"echo 4-7 > {cgroup}/cpuset.cpus; taskset -pc 4-7 $(cat {cgroup}/cgroup.procs)")
    eventually(lambda: latest(misplaced) == 0, 100)
    guest.run("pkill collectd; rm -r /opt/csv")


def test_a_real_rollout_passes_the_gate_and_one_that_strays_fails_it(guest, cluster, tmp_path):
    cluster.start_controllers("deployment,replicaset")
    cluster.namespace("monitor")
    labels = {"app": "mon-kibana"}
    deployment = {
        "apiVersion": "apps/v1",
        "kind": "Deployment",
        "metadata": {"name": "mon-kibana", "namespace": "monitor"},
        "spec": {"selector": {"matchLabels": labels}, "template": {"metadata": {"labels": labels}, "spec": pod_spec()}},
    }
    (tmp_path / "app.json").write_text(json.dumps(deployment))
    kubectl = f"{need('kubectl')} --kubeconfig {cluster.kubeconfig} -n monitor"
    gate = ("--kubeconfig", cluster.kubeconfig, "--namespace", "monitor", "--wait", 400, "--run")
    passed = on_guest(guest, "check", *gate, f"{kubectl} apply -f {tmp_path}/app.json")
    assert (passed.status, passed.json["comparison"]["proved"]) == (
        0,
        "1 container in namespace monitor on 1 host, none on platform CPUs",
    )

    (pod,) = (each["pod"] for each in passed.host["containers"] if each["namespace"] == "monitor")
    stray = f"ssh -F {guest.config} guest-root 'echo 0-1 > {cgroup_of(guest, pod)[1]}/cpuset.cpus'"
    failed = on_guest(guest, "check", *gate, stray)
    found = {(each["rule"], each["workload"], each["change"]) for each in failed.host["findings"] if each["fails"]}
    assert failed.status == 1 and ("workload-on-platform", "mon-kibana", "new") in found
    cluster.kubectl("-n", "monitor", "delete", "deployment,replicaset,pod", "--all")


def test_a_changed_reservation_is_predicted_and_then_really_refused(guest):
    def message():
        findings = on_guest(guest, "scan", "--no-api").host["findings"]
        return next((each["message"] for each in findings if each["rule"] == "kubelet-will-not-restart"), None)

    guest.configure_kubelet("0-1,7")
    assert message() == "kubelet would refuse to start: strictly reserved CPUs 7 are in the shared pool"
    guest.restart_kubelet("0-1,7")
    eventually(lambda: guest.run("grep 'start cpu manager error' /var/log/daemon.log"), 200)
    assert message().startswith("kubelet's latest start was refused")
    guest.restart_kubelet("0-1")
    eventually(lambda: message() is None, 200)
