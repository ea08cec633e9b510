"""The allocator against kubelet's own code, and where it must not answer."""

import json
import lzma
from dataclasses import replace

import pytest

from cpuaudit.allocator import Allocator, Demand
from cpuaudit.allocator.behaviour import MODELLED_OPTIONS, Behaviour
from cpuaudit.allocator.demand import Claim
from cpuaudit.allocator.machine import Machine
from cpuaudit.distributions.interface import Traces, version_in
from cpuaudit.distributions.stock import Distribution
from cpuaudit.model.cpuset import CpuSet
from cpuaudit.parsers import kube
from tests.planning.answers import placed
from tests.support.hosts import ISOLCPUS, Host, cpus, healthy
from tests.support.manifests import container, pod
from tests.support.tools import FIXTURES

CPU, CORE, SOCKET, NUMA = range(4)


def groups(rows, *columns):
    found = {}
    for row in rows:
        found.setdefault(tuple(row[column] for column in columns), []).append(row[CPU])
    return [CpuSet.of(members) for _, members in sorted(found.items())]


def answers_to(scenario):
    rows = scenario["cpus"]
    cores = sorted(groups(rows, SOCKET, CORE), key=min)
    allocator = Allocator(
        Machine(tuple(groups(rows, NUMA)), tuple(groups(rows, SOCKET)), tuple(cores)),
        Behaviour(
            version_in(scenario["kubelet"]),
            frozenset(scenario["options"]),
            scenario["topology_policy"],
            scenario["scope"],
        ),
        cpus(json.loads(scenario["state"])["defaultCpuSet"]),
        cpus(scenario["reserved"]),
        unrequested={"cpu": 10**9},  # so that the CPU and topology managers alone decide
    )
    for new in kube.parse(scenario["new"]).pods:
        admission = allocator.admit(Demand.of(new, Distribution(Traces(policy="static")), {}))
        allocator = admission.after
        given = {grant.name: str(grant.cpus) for grant in admission.grants if grant.cpus}
        yield admission.refusal.reason if admission.refusal else given


def test_every_scenario_gets_kubelets_own_answer():
    with lzma.open(FIXTURES / "allocations.jsonl.xz") as file:
        scenarios = [each for each in map(json.loads, file) if MODELLED_OPTIONS.issuperset(each["options"])]
    assert len(scenarios) == 381
    for scenario in scenarios:
        expected = [each["refusal"] or each["cpus"] or {} for each in scenario["outcomes"]]
        assert list(answers_to(scenario)) == expected, scenario["name"]


def two_numa_nodes(isolated, threads=2, **behaviour):
    numa = (cpus("0-7"), cpus("8-15"))
    cores = tuple(CpuSet.of(range(first, first + threads)) for first in range(0, 16, threads))
    reserved = cpus("0-1") | cpus(isolated)
    return Allocator(
        Machine(numa, numa, cores),
        Behaviour(**behaviour),
        cpus("0-15") - reserved,
        reserved,
        cpus(isolated),
        cpus(isolated),
    )


def isolated_cpus(allocator, *claims):
    admission = allocator.admit(Demand(tuple(Claim("c", kind, "isolated", 0, size) for kind, size in claims)))
    return admission.refusal.reason if admission.refusal else [str(grant.cpus) for grant in admission.grants]


@pytest.mark.parametrize(
    ("isolated", "size", "expected"),
    [("5-7,12-13", 2, "6-7"), ("5-7,12-13", 3, "5-7"), ("6-7,12-13", 1, "6"), ("5-7,9,12-13", 6, "5-7,9,12-13")],
)
def test_isolated_cpus_come_as_whole_cores_and_an_odd_request_uses_up_a_lone_thread(isolated, size, expected):
    assert isolated_cpus(two_numa_nodes(isolated), ("app", size)) == [expected]


def test_without_smt_isolated_cpus_go_in_the_order_of_their_names():
    assert isolated_cpus(two_numa_nodes("8-11", threads=1), ("app", 3)) == ["8,10-11"]


def test_an_init_containers_isolated_cpus_are_used_again():
    assert isolated_cpus(two_numa_nodes("12-15"), ("init", 4), ("app", 2), ("app", 2)) == ["12-15", "12-13", "14-15"]


@pytest.mark.parametrize(
    ("aligns", "size", "expected"),
    [(False, 4, ["6-7,12-13"]), (True, 4, ["12-15"]), (False, 6, ["6-7,12-15"]), (True, 6, "TopologyAffinityError")],
)
def test_only_a_device_plugin_that_knows_numa_nodes_steers_isolated_cpus(aligns, size, expected):
    allocator = two_numa_nodes("6-7,12-15", topology_policy="single-numa-node", aligns_isolated_cpus=aligns)
    assert isolated_cpus(allocator, ("app", size)) == expected


@pytest.mark.parametrize(("version", "refusal"), [((1, 26), None), ((1, 27), "SMTAlignmentError")])
def test_the_siblings_of_reserved_cpus_count_as_whole_cores_before_1_27(version, refusal):
    allocator = two_numa_nodes("", version=version, options=frozenset({"full-pcpus-only"}))
    admission = replace(allocator, pool=cpus("0-5"), reserved=cpus("0,2")).admit(Demand.of_sizes(4))
    assert (admission.refusal and admission.refusal.reason) == refusal


def test_sockets_are_read_and_change_the_choice(plan):
    """Two sockets in one NUMA node: a request for a socket's worth takes the empty socket."""
    base = "sys/devices/system"
    one_node = {f"{base}/node/node0/cpulist": "0-15\n", f"{base}/node/node1/cpulist": None}
    sockets = {f"{base}/cpu/cpu{n}/topology/physical_package_id": f"{n // 8}\n" for n in range(16)}
    unknown = dict.fromkeys(sockets)
    new = [pod("du", container("8"))]
    assert placed(plan(hosts=Host(files=one_node | sockets), apply=new).host) == {"du": "exclusive 8-15"}
    (assumed,) = plan(hosts=Host(files=one_node | unknown), apply=new).host["planned"]
    assert "lacks the CPUs' sockets" in assumed["uncertain"][0]


@pytest.mark.parametrize(
    ("settings", "what"),
    [
        ({"options": ("align-by-socket",)}, "the CPU manager's option align-by-socket"),
        ({"options": ("vendors-own",)}, "the CPU manager's option vendors-own"),
        ({"kubernetes": "1.21.8"}, "kubelet 1.21"),
        ({"kubernetes": "1.41.0"}, "kubelet 1.41"),
        ({"policy": "enhanced-static"}, "the CPU manager policy 'enhanced-static'"),
        ({"online": "0-14"}, "cores or sockets of different sizes"),
    ],
)
def test_what_is_not_modelled_is_unknown(plan, settings, what):
    result = plan(hosts=Host(release=None, **settings), apply=[pod("du", container("2"))])
    assert (result.status, placed(result.host)) == (3, {"du": "unknown None"})
    assert result.host["planned"][0]["why"] == f"cpuaudit does not model {what}"


def test_an_unpinned_pod_has_an_answer_even_there(plan):
    result = plan(hosts=Host(release=None, kubernetes="1.21.8"), apply=[pod("web", container())])
    assert (result.status, placed(result.host)) == (0, {"web": "shared 0-15"})


@pytest.mark.parametrize(("policy", "status", "doubts"), [("none", 0, 0), ("best-effort", 0, 1), ("restricted", 3, 1)])
def test_devices_make_the_answer_uncertain_and_a_pass_impossible_if_they_could_refuse(plan, policy, status, doubts):
    result = plan(hosts=healthy(topology_policy=policy), apply=[pod("du", container("2", **{"intel.com/vf": "1"}))])
    (planned,) = result.host["planned"]
    assert (result.status, planned["containers"][0]["cpus"], len(planned["uncertain"])) == (status, "2-3", doubts)
    assert all("intel.com/vf" in doubt for doubt in planned["uncertain"])


def test_the_memory_manager_does_the_same(plan):
    config = "kind: KubeletConfiguration\ntopologyManagerPolicy: single-numa-node\nmemoryManagerPolicy: Static\n"
    result = plan(hosts=healthy(files={"var/lib/kubelet/config.yaml": config}), apply=[pod("du", container("2"))])
    assert (result.status, "the memory manager also steers" in result.host["gaps"][0]) == (3, True)


def test_isolated_cpus_that_no_plugin_offers_cannot_be_had(plan):
    checkpoint = {"var/lib/kubelet/device-plugins/kubelet_internal_checkpoint": '{"Data": {}}'}
    new = [pod("du", container(**{ISOLCPUS: "2"}))]
    assert placed(plan(hosts=healthy(isolated="12-15"), apply=new).host) == {"du": "isolated 12-13"}
    assert placed(plan(hosts=healthy(isolated="12-15", files=checkpoint), apply=new).host) == {"du": "Unschedulable"}
