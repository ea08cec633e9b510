import csv
import json

import pytest

from tests.support import kernel
from tests.support.command import cpuaudit
from tests.support.hosts import ISOLCPUS, STATE, Container, Host, healthy
from tests.support.tools import free_port


def container(name, cpu, **more):
    return {"name": name, "image": "x", "resources": {"requests": {"cpu": cpu}}, **more}


def pinned(cpus, resource="cpu"):
    return {"containers": [{"name": "main", "image": "x", "resources": {"limits": {"memory": "1Mi", resource: cpus}}}]}


def capacity(*arguments):
    return cpuaudit("capacity", "-f", "json", *arguments).json


def test_held_stranded_and_free_by_numa_node(tmp_path):
    more = (
        Container("t/old-0", entry="8-9", state="gone"),
        Container("t/du-0", request="1", isolcpus="14", entry="14"),
    )
    root = healthy("h", *more, isolated="13-15").write(tmp_path / "h")
    found = capacity(root)
    assert [list(row.values())[1:7] for row in found["nodes"]] == [
        ["all", 2, 5, 6, 3, 5],
        ["0", 2, 2, 4, 0, 2],
        ["1", 0, 3, 2, 3, 3],
    ]
    assert [list(row.values())[2:] for row in found["pinned"][:2]] == [["exclusive", 4, 2, 5], ["isolated", 1, 0, 2]]
    rows = list(csv.DictReader(cpuaudit("capacity", root, "-f", "csv").stdout.splitlines()))
    assert (rows[0]["table"], rows[0]["largest_pinned_pod"]) == ("nodes", "5")
    assert cpuaudit("capacity", root, tmp_path / "absent").status == 3


def test_with_ssh_down_the_free_cpus_are_unknown(sshd, tmp_path):
    sshd.add("controller-0", None, free_port())
    (tmp_path / "api.json").write_text(json.dumps(healthy().objects()))
    target = ("controller-0", *sshd.options, "--kube-json", tmp_path / "api.json")
    result, found = cpuaudit("capacity", *target), capacity(*target)
    assert result.status == 3 and "unknown" in result.stdout.splitlines()[0]
    assert (found["nodes"], {row["exclusive"] for row in found["namespaces"]}) == ([], {None})


def test_a_host_without_its_state_file_is_a_gap_and_no_row(tmp_path):
    roots = [host.write(tmp_path / host.name) for host in (healthy("a"), healthy("b", files={STATE: None}))]
    result = cpuaudit("capacity", *roots, "-f", "json")
    assert (result.status, {row["node"] for row in result.json["nodes"]}) == (3, {"a"})
    assert [gap.partition(":")[0] for gap in result.json["gaps"]] == ["b"]


def test_a_waiting_pod_may_fit_on_a_host_that_was_not_read(sshd, tmp_path):
    sshd.add("controller-0", None, free_port())
    (tmp_path / "api.json").write_text(json.dumps(Host([Container("t/a-0", limit="2", state="pending")]).objects()))
    found = capacity("controller-0", *sshd.options, "--kube-json", tmp_path / "api.json")
    assert [row["fits_on"] for row in found["waiting"]] == [None]


def test_finished_pods_are_mentioned_only_if_they_make_a_difference(tmp_path):
    def notes(host):
        (tmp_path / "api.json").write_text(json.dumps(host.objects()))
        return capacity(host.write(tmp_path / "h"), "--kube-json", tmp_path / "api.json")["notes"]

    assert notes(healthy()) == []
    (note,) = notes(healthy("h", Container("batch/job-0", request="8", state="finished")))
    assert "8 CPUs requested in batch" in note


def test_full_pcpus_only_counts_as_kubelet_does(tmp_path):
    """It takes multiples of a core's threads, and leaves out the siblings of reserved CPUs, but no others."""
    containers = [Container("t/a-0", entry="4,6", limit="2")]
    host = Host(containers, platform="0,2", release=None, options=("full-pcpus-only",), kubernetes="1.34.1")
    assert capacity(host.write(tmp_path / "h"))["nodes"][0]["largest_pinned_pod"] == 10


def with_api(host, folder, *more, allocatable=None):
    objects = host.objects()
    objects["items"][0]["status"] = {"allocatable": allocatable}
    objects["items"] += more
    (folder / "api.json").write_text(json.dumps(objects))
    return host.write(folder / "root"), "--kube-json", folder / "api.json"


def waiting(name, spec):
    return {"kind": "Pod", "metadata": {"name": name, "namespace": "queue"}, "spec": spec}


def test_a_pod_must_fit_on_one_numa_node_if_kubelet_says_so(tmp_path):
    host = healthy(topology_policy="single-numa-node")  # 2 and 8 CPUs are free
    found = capacity(*with_api(host, tmp_path, waiting("eight", pinned("8")), waiting("nine", pinned("9"))))
    assert [row["largest_pinned_pod"] for row in found["nodes"]] == [8, 2, 8]
    assert {row["pod"]: row["fits_on"] for row in found["waiting"]} == {
        "queue/eight": ["controller-0"],
        "queue/nine": [],
    }


@pytest.mark.parametrize(("offered", "fits_on"), [("4", ["controller-0"]), ("0", [])])
def test_isolated_cpus_fit_only_where_the_node_offers_them(tmp_path, offered, fits_on):
    pod, allocatable = waiting("du", pinned("2", ISOLCPUS)), {"cpu": "10", ISOLCPUS: offered}
    found = capacity(*with_api(healthy(isolated="12-15"), tmp_path, pod, allocatable=allocatable))
    assert [row["fits_on"] for row in found["waiting"]] == [fits_on]


def test_an_option_that_could_refuse_a_pod_makes_the_fit_unknown(tmp_path):
    result = cpuaudit("capacity", Host(release=None, options=("vendor-option",)).write(tmp_path / "h"))
    assert (result.status, "what fits is unknown" in result.stdout.splitlines()[0]) == (3, True)
    assert "does not model the CPU manager's option vendor-option" in result.words


def test_a_kubelet_that_is_down_offers_nothing(tmp_path):
    host = healthy(files=kernel.runtime_without_kubelet())
    row = capacity(host.write(tmp_path / "h"))["nodes"][0]
    assert (row["largest_pinned_pod"], row["note"]) == (0, "kubelet is down")


def test_a_fleet_opens_with_its_sites(tmp_path):
    healthy().write(tmp_path / "north" / "controller-0")
    healthy("controller-0", Container("ran/du-0", entry="8-13", limit="6")).write(tmp_path / "south" / "controller-0")
    sites = cpuaudit("capacity", "./north", "./south", "-f", "json", cwd=tmp_path).json["sites"]
    assert [(row["system"], row["largest_pinned_pod"], row["waiting"]) for row in sites] == [
        ("south", 4, None),
        ("north", 10, None),
    ]
    assert cpuaudit("capacity", tmp_path / "north", tmp_path / "south").stdout.splitlines()[2].startswith("Systems")


def test_a_saved_result_is_told_what_has_the_evidence(tmp_path):
    cpuaudit("scan", "--demo", "-o", tmp_path / "result.json")
    result = cpuaudit("capacity", tmp_path / "result.json")
    assert (result.status, "`cpuaudit capture` has what is needed" in result.stderr) == (3, True)


SIDECAR = {"restartPolicy": "Always"}
SPECS = {
    "init": {"initContainers": [container("i", "3")], "containers": [container("a", "500m"), container("b", "1")]},
    "sidecar-first": {
        "initContainers": [container("s", "1", **SIDECAR), container("i", "2")],
        "containers": [container("a", "500m")],
    },
    "sidecar-last": {
        "initContainers": [container("i", "2"), container("s", "1", **SIDECAR)],
        "containers": [container("a", "500m")],
    },
    "overhead": {"runtimeClassName": "heavy", "containers": [container("a", "1")]},
    "pod-level": {"resources": {"requests": {"cpu": "4"}}, "containers": [container("a", "1")]},
}


def test_requests_equal_what_quota_admission_charges(api, tmp_path):
    runtime_class = {"metadata": {"name": "heavy"}, "handler": "x", "overhead": {"podFixed": {"cpu": "250m"}}}
    api.call("POST", "/apis/node.k8s.io/v1/runtimeclasses", runtime_class)
    api.add_node("controller-0")
    charged = {}
    for name, spec in SPECS.items():
        quotas, hard = f"{api.namespace(name)}/resourcequotas", {"requests.cpu": "5"}
        api.call("POST", quotas, {"metadata": {"name": "q"}, "spec": {"hard": hard}})
        api.call("PATCH", f"{quotas}/q/status", {"status": {"hard": hard, "used": {"requests.cpu": "0"}}})
        api.add_pod(name, "pod", spec)
        used = api.call("GET", f"{quotas}/q")["status"]["used"]["requests.cpu"]
        charged[name] = int(used[:-1]) / 1000 if used.endswith("m") else int(used)
    assert charged == {"init": 3, "sidecar-first": 3, "sidecar-last": 2, "overhead": 1.25, "pod-level": 4}
    rows = capacity(Host().write(tmp_path / "h"), "--kubeconfig", api.kubeconfig)["namespaces"]
    assert {row["namespace"]: (row["requested"], row["pending"], row["quota"]) for row in rows} == {
        name: (cpus, cpus, 5) for name, cpus in charged.items()
    }


def test_finished_pods_and_where_waiting_pods_fit(api, tmp_path):
    api.add_node("small", more={ISOLCPUS: "4"})
    api.add_node("large")
    api.add_node("leaving", spec={"taints": [{"key": "ToBeDeletedByClusterAutoscaler", "effect": "NoSchedule"}]})
    hosts = (healthy("small", isolated="12-15"), Host(name="large"), Host(name="leaving", online="0-63"))
    roots = [api.add_pods_of(host).write(tmp_path / host.name) for host in hosts]
    api.add_pod("batch", "done", {**pinned("8"), "nodeName": "large"}, {"phase": "Succeeded"})
    api.add_pod("queue", "four", pinned("4"))
    api.add_pod("queue", "huge", pinned("32"))
    api.add_pod("queue", "isolated", pinned("2", ISOLCPUS))
    api.add_pod("queue", "fraction", pinned("500m"))
    api.add_pod(
        "queue",
        "refused",
        {**pinned("8"), "nodeName": "small"},
        {"phase": "Failed", "reason": "UnexpectedAdmissionError"},
    )
    found = capacity(*roots, "--kubeconfig", api.kubeconfig)
    assert {row["pod"]: row["fits_on"] for row in found["waiting"]} == {
        "queue/four": ["small", "large"],
        "queue/huge": [],
        "queue/isolated": ["small"],
        "queue/refused": ["large"],
    }
    batch = next(row for row in found["namespaces"] if row["namespace"] == "batch")
    assert (batch["requested"], batch["finished"], batch["kube_state_metrics"]) == (0, 8, 8)
    assert "no node" in cpuaudit("capacity", *roots, "--kubeconfig", api.kubeconfig).stdout
