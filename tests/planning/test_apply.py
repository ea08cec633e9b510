"""`plan --apply`: where a manifest's pods go, and what is wrong with that."""

import pytest

from tests.planning.answers import placed, steps
from tests.support import kernel
from tests.support.command import cpuaudit, problems
from tests.support.hosts import ISOLCPUS, PLATFORM_LABEL, Container, Host, healthy, misplaced
from tests.support.manifests import container, namespace, pod, workload

LABELS = {"release": "24.09", "kubernetes": "1.29.2"}
APPLICATION = {"app.starlingx.io/component": "application"}
FILEBEAT = workload("filebeat", container(), kind="DaemonSet", namespace="monitor")


def node_named(name, **fields):
    def edit(items):
        node = next(each for each in items if (each["kind"], each["metadata"]["name"]) == ("Node", name))
        node.update(fields)

    return edit


def running_du(entry="8-13"):
    return Container("ran/du-7c78c4ffc5-x2x9z", entry=entry, limit="6", owner="ReplicaSet/du-7c78c4ffc5")


def test_the_founding_bug_in_a_namespace_among_the_manifests(plan):
    result = plan(hosts=healthy(**LABELS), apply=[namespace("monitor", PLATFORM_LABEL), FILEBEAT])
    assert (result.status, placed(result.host)) == (1, {"filebeat-#1": "platform 0-1"})
    assert problems(result.host) == ["error workload-on-platform monitor/filebeat-#1"]
    assert steps(result).startswith("In Namespace monitor (new.yaml:1), set the label app.starlingx.io/component to")
    assert plan(hosts=healthy(**LABELS), apply=[namespace("monitor", APPLICATION), FILEBEAT]).status == 0


def test_the_founding_bug_in_a_pod_template(plan):
    labelled = workload("kibana", container("2"), namespace="monitor", labels=PLATFORM_LABEL)
    result = plan(hosts=healthy(**LABELS), apply=[labelled])
    assert (result.status, "in spec.template.metadata.labels" in steps(result)) == (1, True)
    assert placed(plan(hosts=healthy(), apply=[labelled]).host) == {"kibana-#1": "exclusive 2-3"}  # 22.12 ignores it


def test_the_founding_bug_in_the_clusters_own_namespace(plan):
    host = healthy("h", Container("monitor/old-0", entry="0-1"), labelled_namespaces=("monitor",), **LABELS)
    result = plan(hosts=host, apply=[namespace("monitor"), FILEBEAT])
    assert problems(result.host) == ["error workload-on-platform monitor/filebeat-#1"]  # and not the old pod


@pytest.mark.parametrize("api", [True, False])
def test_a_kubelet_that_is_seen_to_pin_a_namespace_will_pin_its_next_pod(plan, api):
    result = plan(hosts=misplaced(), apply=[FILEBEAT], api=api)
    assert (result.status, "in another namespace than monitor" in steps(result)) == (1, True)


def test_the_founding_paste_is_a_target(tmp_path):
    manifest = b"kind: Pod\nmetadata: {name: new}\nspec: {containers: [{name: a}]}"
    result = cpuaudit("plan", "--demo", "--apply", "-", "--into", "monitor", stdin=manifest)
    assert result.status == 1 and "monitor/new is pinned to platform CPUs" in result.words


def test_a_namespace_whose_labels_are_unknown_cannot_pass(plan):
    result = plan(hosts=healthy(**LABELS), apply=[FILEBEAT], api=False)
    assert (result.status, "treats the namespace monitor as platform" in result.host["gaps"][0]) == (3, True)
    assert plan(hosts=healthy(**LABELS), apply=[namespace("monitor"), FILEBEAT], api=False).status == 0


def test_a_new_label_moves_the_namespaces_running_pods(plan):
    host = healthy("h", Container("monitor/old-0"), **LABELS)
    result = plan(hosts=host, apply=[namespace("monitor", PLATFORM_LABEL)])
    assert (result.status, placed(result.host)) == (1, {"old-0": "platform 0-1"})


def test_a_fault_that_the_host_has_already_does_not_fail(plan):
    result = plan(hosts=misplaced(), apply=[pod("du", container("2"))])
    assert (result.status, result.host["findings"]) == (0, [])


def test_a_kubelet_that_is_down_admits_nothing(plan):
    host = healthy(files=kernel.runtime_without_kubelet())
    result = plan(hosts=host, apply=[pod("du", container("2"))])
    assert (result.status, result.host["gaps"][0][:15]) == (3, "kubelet is down")


def test_pods_arrive_in_order_and_a_refused_one_holds_nothing(plan):
    sizes = {"a": "6", "b": "4", "c": "2", "d": "500m"}
    new = [pod(name, container(size)) for name, size in sizes.items()]
    result = plan(hosts=healthy(topology_policy="single-numa-node"), apply=new)
    assert placed(result.host) == {
        "a": "exclusive 8-13",
        "b": "TopologyAffinityError",
        "c": "exclusive 2-3",
        "d": "shared 14-15",
    }
    assert (result.status, problems(result.host)) == (1, ["error admission-refused ran/b"])
    assert "spec.containers[main].resources" in steps(result) and "room for a pod of 2 exclusive CPUs" in steps(result)


def test_init_containers_are_listed_and_sidecars_keep_their_cpus(plan):
    init = [container("2", "proxy", restartPolicy="Always"), container("2", "setup")]
    result = plan(hosts=Host(**LABELS), apply=[pod("du", container("2"), initContainers=init)])
    assert placed(result.host) == {"du": "exclusive 2-3; exclusive 4-5; exclusive 4-5"}


def test_pods_that_take_the_whole_pool_fail(plan):
    result = plan(hosts=healthy(), apply=[pod("du", container("10"))])
    assert (result.status, "left to share" in steps(result)) == (1, True)


def test_the_policy_judges_a_plan(plan, tmp_path):
    (tmp_path / "policy.yaml").write_text("pinned_workloads: [ran/du]\nseverity: {admission-refused: warning}\n")
    with_policy = ("--policy", tmp_path / "policy.yaml")
    result = plan(*with_policy, hosts=healthy(), apply=[workload("du", container("1500m"))])
    assert (result.status, problems(result.host)) == (1, ["error not-pinned ran/du-#1"])
    assert plan(*with_policy, hosts=healthy(), apply=[workload("du", container("12"))]).status == 1


def test_a_request_that_forfeits_its_isolated_cpus_is_found(plan):
    new = [pod("du", container("2", **{ISOLCPUS: "2"}))]
    result = plan(hosts=healthy(isolated="12-15", **LABELS), apply=new)
    assert problems(result.host) == ["warning isolated-cpu-misuse ran/du"]


@pytest.mark.parametrize("api", [True, False])
def test_a_running_workload_is_replaced(plan, api):
    recreated = workload("du", container("8"), strategy={"type": "Recreate"})
    result = plan(hosts=healthy("h", running_du()), apply=[recreated], api=api)
    assert (result.status, placed(result.host), problems(result.host)) == (0, {"du-#1": "exclusive 8-15"}, [])
    assert result.host["planned"][0]["containers"][0]["cpus_before"] == "8-13"


@pytest.mark.parametrize(
    ("size", "update", "cpus", "found"),
    [
        ("2", {}, "2-3", []),
        ("8", {}, "8-15", ["warning admission-refused ran/du-#1"]),
        ("8", {"maxUnavailable": 1}, "8-15", []),
        ("8", {"maxSurge": "0%", "maxUnavailable": "100%"}, "8-15", []),
    ],
)
def test_a_rolling_update_needs_room_for_both_pods(plan, size, update, cpus, found):
    rolling = workload("du", container(size), strategy={"rollingUpdate": update})
    result = plan(hosts=healthy("h", running_du()), apply=[rolling])
    assert (result.status, placed(result.host), problems(result.host)) == (0, {"du-#1": f"exclusive {cpus}"}, found)
    assert ("{type: Recreate}" in steps(result)) == bool(found)
    assert ("Recreate avoids those failed pods" in " ".join(result.host["notes"])) == bool(update)


@pytest.mark.parametrize(("running", "replicas", "stalls"), [(1, 2, True), (2, 1, False)])
def test_a_workload_is_scaled_before_it_is_rolled(plan, running, replicas, stalls):
    old = [
        Container(f"ran/du-7c78c4ffc5-x2x9{n}", entry=entry, limit="6", owner="ReplicaSet/du-7c78c4ffc5")
        for n, entry in enumerate(("2-7", "8-13")[:running])
    ]
    result = plan("--fail-on", "warning", hosts=Host(old), apply=[workload("du", container("6"), replicas=replicas)])
    assert (result.status, [pod["refusal"] for pod in result.host["planned"]]) == (int(stalls), [None] * replicas)


def test_one_container_of_a_pod_can_lose_its_pinning(plan):
    old = [Container("ran/du-0", name, entry, limit="2") for name, entry in (("a", "2-3"), ("b", "4-5"))]
    result = plan(hosts=Host(old), apply=[pod("du-0", container("2", "a"), container("1500m", "b"))])
    assert [(each["rule"], each["container"]) for each in result.host["findings"]] == [("lost-pinning", "b")]


def test_the_remedy_names_the_container_that_was_refused(plan):
    result = plan(hosts=healthy(), apply=[pod("du", container("2"), initContainers=[container("12", "setup")])])
    assert "spec.initContainers[setup].resources" in steps(result)


def test_without_the_nodes_object_only_a_request_beyond_the_whole_host_is_refused(plan):
    new = [pod(name, container(resources={"requests": {"cpu": name}})) for name in ("16", "17")]
    result = plan(hosts=healthy(), apply=new, api=False)
    assert placed(result.host) == {"16": "shared 2-3,8-15", "17": "Unschedulable"}
    assert "requests were not checked" in " ".join(result.host["notes"])


def test_a_new_version_that_loses_its_pinning_is_found(plan):
    result = plan(hosts=healthy("h", running_du()), apply=[workload("du", container())])
    assert problems(result.host) == ["warning lost-pinning ran/du-#1"]


def test_replicas_go_where_they_fit(plan):
    result = plan(hosts=[healthy("a"), Host(name="b")], apply=[workload("du", container("6"), replicas=4)])
    where = {name: sorted(placed(host).values()) for name, host in result.hosts.items()}
    assert where == {"a": ["UnexpectedAdmissionError", "exclusive 2-3,8-11"], "b": ["exclusive 2-7", "exclusive 8-13"]}


def test_another_choice_of_node_is_mentioned_if_it_changes_the_answer(plan):
    result = plan(hosts=[healthy("a"), Host(name="b")], apply=[pod("du", container("12"))])
    assert (result.status, result.hosts["b"]["planned"][0]["uncertain"]) == (
        0,
        ["the scheduler may instead choose a, where kubelet would refuse it (UnexpectedAdmissionError)"],
    )


def test_a_node_that_pins_nothing_does_not_hide_a_refusal(plan):
    result = plan(hosts=[healthy("a"), Host(name="b", policy="none")], apply=[pod("du", container("12"))])
    assert (result.status, placed(result.hosts["a"])) == (1, {"du": "UnexpectedAdmissionError"})


@pytest.mark.parametrize(
    ("limits", "spec", "expected"),
    [
        ({"cpus": "4"}, {}, "exclusive 2-3,8-9"),
        ({"cpus": "6"}, {}, "Unschedulable"),
        ({"cpus": "6"}, {"nodeName": "a"}, "OutOfcpu"),
        ({"memory": "2Gi"}, {}, "Unschedulable"),
        ({"intel.com/vf": "1"}, {}, "Unschedulable"),
    ],
)
def test_requests_must_fit_what_the_node_has_left(plan, limits, spec, expected):
    edit = node_named("a", status={"allocatable": {"cpu": "9", "memory": "2Gi", "pods": "110"}})
    result = plan(hosts=healthy("a"), apply=[pod("du", container(**limits), **spec)], edit_api=edit)
    assert placed(result.host) == {"du": expected}


def required(key, operator, *values, field="matchExpressions"):
    terms = [{field: [{"key": key, "operator": operator, "values": list(values)}]}]
    return {
        "affinity": {"nodeAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": {"nodeSelectorTerms": terms}}}
    }


@pytest.mark.parametrize(
    ("spec", "nodes"),
    [
        ({}, ["plain", "radio"]),
        ({"nodeSelector": {"example.com/radios": "4"}}, ["radio"]),
        ({"tolerations": [{"operator": "Exists"}]}, ["plain", "radio", "tainted"]),
        ({"tolerations": [{"key": "only", "value": "core", "effect": "NoSchedule"}]}, ["plain", "radio", "tainted"]),
        ({"tolerations": [{"key": "only", "value": "ran"}]}, ["plain", "radio"]),
        (required("example.com/radios", "DoesNotExist"), ["plain"]),
        (required("example.com/radios", "NotIn", "4"), ["plain"]),
        (required("example.com/radios", "Gt", "3"), ["radio"]),
        (required("metadata.name", "In", "plain", field="matchFields"), ["plain"]),
    ],
)
def test_a_daemon_set_goes_to_each_node_that_it_may(plan, spec, nodes):
    def edit(items):
        node_named("tainted", spec={"taints": [{"key": "only", "value": "core", "effect": "NoSchedule"}]})(items)
        node_named("plain", spec={"unschedulable": True})(items)

    hosts = [Host(name="plain"), Host(name="radio", node_labels={"example.com/radios": "4"}), Host(name="tainted")]
    result = plan(hosts=hosts, apply=[workload("agent", container(), kind="DaemonSet", pod_spec=spec)], edit_api=edit)
    assert [name for name, host in result.hosts.items() if host["planned"]] == nodes


def test_a_pod_that_no_node_allows_is_unschedulable(plan):
    result = plan(hosts=healthy(), apply=[pod("du", container(), nodeSelector={"role": "du"})])
    assert (result.status, placed(result.host)) == (1, {"du": "Unschedulable"})
    assert "wants the label role=du" in result.host["planned"][0]["why"]


def test_a_pod_for_a_node_that_was_not_scanned_is_unknown(plan):
    def edit(items):
        items.append({"kind": "Node", "metadata": {"name": "far", "labels": {"role": "du"}}})

    result = plan(hosts=healthy(), apply=[pod("du", container(), nodeSelector={"role": "du"})], edit_api=edit)
    assert (result.status, "not scanned, such as far" in result.host["planned"][0]["why"]) == (3, True)


def test_what_was_not_considered_is_named(plan):
    anti = {"affinity": {"podAntiAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": [{"topologyKey": "a"}]}}}
    notes = plan(hosts=healthy(), apply=[workload("du", container(), pod_spec=anti)]).json["notes"]
    assert "not considered for ran/du: pod anti-affinity" in notes


def test_with_both_options_the_manifests_meet_the_new_settings(plan):
    result = plan("--set", "platform-cpus=0-3", hosts=healthy(), apply=[pod("du", container("2"))])
    assert placed(result.host)["du"] == "exclusive 8-9"


@pytest.mark.parametrize(("platform", "cpus_before"), [("0-3", "8-13"), ("0-3,8-9,14", None)])
def test_a_pod_that_the_manifests_replace_is_planned_once_whatever_the_settings_do_to_it(plan, platform, cpus_before):
    smaller = workload("du", container("2"), strategy={"type": "Recreate"})
    result = plan("--set", f"platform-cpus={platform}", hosts=healthy("h", running_du()), apply=[smaller])
    (new,) = (pod for pod in result.host["planned"] if pod["workload"] == "du")
    assert (result.status, new["name"], new["containers"][0]["cpus_before"]) == (0, "du-#1", cpus_before)
