"""Each test makes a plan, then makes the change, and holds what kubelet did against the plan.

The guest has two NUMA nodes, 0-3 and 4-7, with two threads a core. It reserves 0-1, and telco/upf has 2-3.
"""

import json
from contextlib import ExitStack

import pytest

from tests.kubelet.cluster import pod_spec
from tests.kubelet.test_remedies import STATE, deployment, edit_config, restart_and_be_refused, settings_restored
from tests.support.tools import eventually

pytestmark = pytest.mark.kubelet


def spec_of(*sizes, init=(), sidecar=()):
    def containers(prefix, sizes, script="exec sleep 999999", **more):
        return [
            {**pod_spec(size, script)["containers"][0], "name": f"{prefix}{n}", **more} for n, size in enumerate(sizes)
        ]

    before = [*containers("sidecar", sidecar, restartPolicy="Always"), *containers("init", init, "exit 0")]
    return {**pod_spec(), "containers": containers("app", sizes), "initContainers": before}


def plan(guest, cluster, *arguments):
    return guest.audit("plan", "-f", "json", "--kubeconfig", cluster.kubeconfig, *arguments).host


def answers_in(host):
    return {
        pod["name"]: pod["refusal"]
        or {each["name"]: each["cpus"] for each in pod["containers"] if each["pool"] != "shared"}
        for pod in host["planned"]
    }


def kubelets_answer(guest, cluster, namespace, name):
    def settled():
        pod = cluster.call("GET", f"/api/v1/namespaces/{namespace}/pods/{name}")
        return pod["status"]["phase"] in ("Running", "Failed") and pod

    pod = eventually(settled, 500)
    entries = json.loads(guest.run(f"cat {STATE}")).get("entries", {})
    return pod["status"].get("reason") or entries.get(pod["metadata"]["uid"], {})


def planned_and_created(guest, cluster, folder, specs):
    """Plans some pods at once, creates them in turn, and returns the answers, on which the two must agree."""
    pods = [{"kind": "Pod", "metadata": {"name": name}, "spec": spec} for name, spec in specs.items()]
    (folder / "pods.json").write_text(json.dumps(pods))
    planned = answers_in(plan(guest, cluster, "--apply", folder / "pods.json", "--into", "planned"))
    real = {}
    with ExitStack() as stack:
        for name, spec in specs.items():
            cluster.add_pod("planned", name, spec)
            stack.callback(cluster.kubectl, "-n", "planned", "delete", "pod", name)
            real[name] = kubelets_answer(guest, cluster, "planned", name)
    assert planned == real
    return real


def start_afresh(guest, cluster, **settings):
    """Starts kubelet with other settings and no state file, and waits until it has admitted its pods again."""
    edit_config(guest, **settings)
    guest.run(f"systemctl stop kubelet; rm {STATE}; systemctl start kubelet")
    eventually(lambda: "entries" in guest.run(f"cat {STATE} || true"), 300)


def test_pods_get_the_planned_cpus_or_the_planned_refusal(guest, cluster, tmp_path):
    specs = {
        "odd": spec_of("1"),
        "reuses": spec_of("2", "500m", init=["2"]),
        "too-large": spec_of("4"),
        "unpinned": spec_of(None),
        "many-millicores": spec_of("3500m"),
    }
    assert planned_and_created(guest, cluster, tmp_path, specs) == {
        "odd": "SMTAlignmentError",
        "reuses": {"init0": "4-5", "app0": "4-5"},
        "too-large": "SMTAlignmentError",
        "unpinned": {},
        "many-millicores": "OutOfcpu",
    }


def test_under_the_topology_manager(guest, cluster, tmp_path):
    with settings_restored(guest, cluster):
        settings = {"topologyManagerPolicy": "single-numa-node", "topologyManagerScope": "pod"}
        start_afresh(guest, cluster, cpuManagerPolicyOptions=None, reservedSystemCPUs="0", **settings)
        specs = {"spans": spec_of("3", "2"), "with-sidecar": spec_of("2", sidecar=["1"]), "last": spec_of("1")}
        real = planned_and_created(guest, cluster, tmp_path, specs)
    assert (real["spans"], sorted(real["with-sidecar"]), list(real["last"])) == (
        "TopologyAffinityError",
        ["app0", "sidecar0"],
        ["app0"],
    )


def test_new_settings_give_the_planned_cpus_once_the_state_file_is_removed(guest, cluster):
    host = plan(guest, cluster, "--set", "platform-cpus=0-3")
    assert (answers_in(host), host["restart"]["starts"]) == ({"upf": {"main": "4-5"}, "web": {}}, True)
    host = plan(guest, cluster, "--set", "platform-cpus=0-1,4-5")
    assert (answers_in(host)["upf"], host["restart"]["starts"]) == ({"main": "2-3"}, False)
    with settings_restored(guest, cluster):
        edit_config(guest, reservedSystemCPUs="0-1,4-5")
        restart_and_be_refused(guest)
        start_afresh(guest, cluster, reservedSystemCPUs="0-3")
        assert kubelets_answer(guest, cluster, "telco", "upf") == {"main": "4-5"}


def test_a_rolling_update_gives_the_new_pod_the_cpus_beside_the_old_one(guest, cluster, tmp_path):
    with deployment(cluster, "telco", "du", pod_spec("2")):
        manifest = json.loads(cluster.kubectl("-n", "telco", "get", "deployment", "du", "-o", "json"))
        manifest["spec"]["template"]["metadata"]["annotations"] = {"version": "2"}
        (tmp_path / "du.json").write_text(json.dumps(manifest))
        planned = answers_in(plan(guest, cluster, "--apply", tmp_path / "du.json"))
        del manifest["metadata"]["resourceVersion"]
        cluster.kubectl("replace", "-f", "-", stdin=json.dumps(manifest))
        cluster.kubectl("-n", "telco", "rollout", "status", "deployment/du")
        pods = cluster.call("GET", "/api/v1/namespaces/telco/pods")["items"]
        (name,) = (each["metadata"]["name"] for each in pods if "version" in each["metadata"].get("annotations", {}))
        assert planned == {"du-#1": kubelets_answer(guest, cluster, "telco", name)} == {"du-#1": {"main": "6-7"}}
