"""`plan --set`: each host's pods, admitted again under other settings."""

import pytest

from tests.planning.answers import changed, placed
from tests.support.command import cpuaudit, problems
from tests.support.hosts import Container, Host, healthy
from tests.support.tools import FIXTURES

LABELS = {"release": "24.09", "kubernetes": "1.29.2"}
STOCK = {"release": None, "kubernetes": "1.34.1"}


def with_du(size=8, **settings):
    du = Container("ran/du-0", entry=f"2-{size + 1}", limit=str(size), owner="StatefulSet/du")
    return Host([du, Container("shop/web-0")], **settings)


def born(**days):
    def edit(items):
        for each in items:
            if day := days.get(each["metadata"]["name"].partition("-")[0]):
                each["metadata"]["creationTimestamp"] = f"2026-01-{day:02}T10:00:00Z"

    return edit


@pytest.mark.parametrize("api", [True, False])
def test_more_platform_cpus_move_a_pod_or_leave_it_no_room(plan, api):
    moved = plan("--set", "platform-cpus=0-3", hosts=with_du(4), api=api)
    assert (moved.status, changed(moved.host)) == (0, {"du-0": "exclusive 4-7"})
    assert (moved.host["cpus_before"]["platform"], moved.host["cpus"]["platform"]) == ("0-1", "0-3")
    refused = plan("--set", "platform-cpus=0-3,8-9", hosts=with_du(12), api=api)
    assert (refused.status, changed(refused.host)) == (1, {"du-0": "UnexpectedAdmissionError"})


@pytest.mark.parametrize(("ages", "refused"), [({"a": 1, "b": 2}, "b-0"), ({"a": 2, "b": 1}, "a-0")])
def test_the_oldest_pod_is_admitted_first(plan, ages, refused):
    host = Host([Container("ran/a-0", entry="2-7", limit="6"), Container("ran/b-0", entry="8-13", limit="6")])
    result = plan("--set", "platform-cpus=0-5", hosts=host, edit_api=born(**ages))
    assert [pod["name"] for pod in result.host["planned"] if pod["refusal"]] == [refused]


def test_reserving_more_cpus_lowers_what_is_allocatable(plan):
    def edit(items):
        items[0]["status"] = {"allocatable": {"cpu": "14"}}

    host = Host([Container("shop/big-0", request="13")])
    assert placed(plan("--set", "platform-cpus=0-3", hosts=host, edit_api=edit).host) == {"big-0": "OutOfcpu"}


@pytest.mark.parametrize(
    ("assignment", "size", "expected"),
    [
        ("topology-manager-policy=single-numa-node", 10, "TopologyAffinityError"),
        ("topology-manager-policy=restricted", 8, "exclusive 8-15"),
        ("cpu-manager-policy-options=full-pcpus-only=true", 3, "SMTAlignmentError"),
        ("cpu-manager-policy-options=distribute-cpus-across-numa", 12, "exclusive 2-13"),
        ("cpu-manager-policy-options=align-by-socket=true", 2, "unknown None"),
        ("cpu-manager-policy=none", 2, "shared 0-15"),
        ("isolated-cpus=14-15", 2, "exclusive 2-3"),
    ],
)
def test_each_of_kubelets_settings(plan, assignment, size, expected):
    assert placed(plan("--set", assignment, hosts=with_du(size, **STOCK)).host)["du-0"] == expected


@pytest.mark.parametrize(("scope", "status"), [("container", 0), ("pod", 1)])
def test_the_scope(plan, scope, status):
    pod = [Container("ran/du-0", "a", entry="2-7", limit="6"), Container("ran/du-0", "b", entry="8-13", limit="6")]
    host = Host(pod, topology_policy="single-numa-node")
    assert plan("--set", f"topology-manager-scope={scope}", hosts=host).status == status


def test_a_lost_pinning_is_a_warning(plan):
    result = plan("--set", "cpu-manager-policy=none", hosts=with_du())
    assert (result.status, problems(result.host)) == (0, ["warning lost-pinning ran/du-0"])


def test_isolated_cpus_are_reserved_and_handed_out_anew(plan):
    host = Host([Container("ran/phy-0", request="0", isolcpus="12-15", entry="12-15")], isolated="12-15")
    wider = plan("--set", "isolated-cpus=10-15", hosts=host).host
    assert (changed(wider), wider["cpus"]["reserved"]) == ({"phy-0": "isolated 10-13"}, "0-1,10-15")
    assert placed(plan("--set", "isolated-cpus=", hosts=host).host)["phy-0"] == "UnexpectedAdmissionError"


@pytest.mark.parametrize(
    ("settings", "assignment", "starts", "why"),
    [
        (STOCK, "platform-cpus=0-3", False, "reserved CPUs 2-3 are not in the shared pool"),
        (STOCK, "platform-cpus=0-1,14-15", True, None),
        (STOCK, "cpu-manager-policy-options=strict-cpu-reservation", False, "strictly reserved CPUs 0-1 are in"),
        (STOCK, "cpu-manager-policy=none", False, "its policy is none, but the state file's is static"),
        (STOCK, "topology-manager-policy=best-effort", True, None),
        (STOCK, "cpu-manager-policy-options=distribute-cpus-across-numa", True, None),
        (LABELS, "cpu-manager-policy-options=distribute-cpus-across-numa", None, "this kubelet starts with distri"),
        (LABELS, "platform-cpus=0", False, "the state file lacks online CPU 1"),
    ],
)
def test_whether_kubelet_would_start_with_its_state_file(plan, settings, assignment, starts, why):
    restart = plan("--set", assignment, hosts=with_du(**settings)).host["restart"]
    assert (restart["starts"], restart["why"] and restart["why"][: len(why)]) == (starts, why)


def test_from_24_09_the_label_decides_where_the_namespace_did(plan):
    host = Host(
        [Container("cert-manager/cm-0", entry="0-1"), Container("monitor/beat-0"), Container("vault/v-0", entry="0-1")],
        labelled_namespaces=("monitor", "vault"),
    )
    result = plan("--set", "release=24.09", hosts=host)
    assert (result.status, changed(result.host)) == (1, {"cm-0": "shared 2-15", "beat-0": "platform 0-1"})
    assert problems(result.host) == [
        "error workload-on-platform monitor/beat-0",
        "warning platform-off-platform cert-manager/cm-0",
    ]
    assert changed(plan("--set", "release=22.12", hosts=host).host) == {}
    assert plan("--set", "release=24.09", hosts=host, api=False).status == 3


def test_from_24_09_a_worker_has_the_static_policy(plan):
    pods = [Container("kube-system/dns-0"), Container("ran/du-0", limit="2")]
    result = plan("--set", "release=24.09", hosts=Host(pods, policy="none", isolated="14-15", reserved="0-1"))
    assert changed(result.host) == {"dns-0": "platform 0-1", "du-0": "exclusive 2-3"}
    assert (result.host["cpus"]["shared"], result.host["restart"]["starts"]) == ("4-13", False)


@pytest.mark.parametrize(
    ("assignment", "named"),
    [
        ("platform-cpu=0-3", "did you mean 'platform-cpus'"),
        ("platform-cpus", "platform-cpus=VALUE"),
        ("platform-cpus=", "platform-cpus is empty"),
        ("platform-cpus=3-1", "platform-cpus: the CPU range"),
        ("platform-cpus=0-3,32-35", "the host has CPUs 0-15, and not 32-35"),
        ("platform-cpus=0-13", "leaves no CPU for applications"),
        ("platform-cpus=0,14", "CPU 14 would be both platform and isolated"),
        ("cpu-manager-policy=dynamic", "unknown value 'dynamic'"),
        ("cpu-manager-policy-options=full-pcpu-only", "did you mean 'full-pcpus-only'"),
        ("cpu-manager-policy-options=full-pcpus-only=maybe", "not 'maybe'"),
        ("cpu-manager-policy-options=strict-cpu-reservation=true", "kubelet 1.24 does not have"),
        ("cpu-manager-policy-options=full-pcpus-only,distribute-cpus-across-cores", "kubelet refuses"),
        ("release=10", "unknown value '10'"),
    ],
)
def test_an_impossible_setting_is_wrong_usage(plan, assignment, named):
    result = plan("--set", assignment, hosts=healthy(isolated="14-15"))
    assert (result.status, named in result.stderr, result.stdout) == (2, True, ""), result.stderr


def test_a_setting_that_only_some_hosts_cannot_have_is_their_gap(plan):
    result = plan("--set", "platform-cpus=0-1,16", hosts=[healthy("small"), healthy("large", online="0-31")])
    assert (result.status, result.hosts["large"]["status"], result.hosts["small"]["status"]) == (3, "audited", "failed")
    assert plan("--set", "release=24.09", hosts=with_du(**STOCK)).status == 2


@pytest.mark.slow
@pytest.mark.parametrize("name", sorted(path.name[:-7] for path in FIXTURES.glob("starlingx/*.tar.xz")))
def test_a_real_starlingx_host_under_its_own_settings_keeps_its_pools(real_node, name):
    target = [FIXTURES / f"starlingx/{name}.tar.xz"]
    if not name.endswith(("-bundle", "-kube-cpusets")):
        folder = real_node(name)
        target = [folder / "root", *(f"--kube-json={folder}/{kind}.json" for kind in ("pods", "nodes", "namespaces"))]
    pods = cpuaudit("plan", *target, "-f", "json").host["planned"]
    moving = {
        pod["namespace"]
        for pod in pods
        for each in pod["containers"]
        if pod["refusal"] or each["pool_before"] not in (None, each["pool"])
    }
    # That namespace got its label while its pods ran, and they stay where they are only until they restart.
    assert (len(pods) > 10, moving) == (True, {"shop"} if name == "stx12-relabelled" else set())


@pytest.mark.slow
@pytest.mark.parametrize(
    "name", ["stx10-healthy", "stx10-founding-bug", "stx12-founding-bug-and-drift", "master-healthy"]
)
def test_and_its_exact_cpus_where_its_pods_came_in_that_order(real_node, name):
    folder = real_node(name)
    api = (f"--kube-json={folder}/{kind}.json" for kind in ("pods", "nodes", "namespaces"))
    host = cpuaudit("plan", folder / "root", *api, "-f", "json").host
    assert changed(host) == {} and {"exclusive", "isolated"} <= {each.split()[0] for each in placed(host).values()}
