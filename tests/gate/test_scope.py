"""Which workloads a rollout is about, and what a pass says of them."""

from dataclasses import replace
from types import SimpleNamespace

import pytest

from cpuaudit.gate import baseline
from cpuaudit.gate.scope import Scope
from cpuaudit.model.containers import Workload
from cpuaudit.model.policy import Policy
from tests.support.hosts import Host, replica

C = replica
WEB = C("shop/web-0")


def pod(namespace, workload, node="a", finished=False):
    return SimpleNamespace(namespace=namespace, workload=Workload(workload, "Deployment"), node=node, finished=finished)


def sharing_kube_system():
    scope = Scope([], "storage")
    scope.add_charts("storage", {"ks-rbd": ["kube-system"], "ceph": ["ceph"]})
    return scope


def test_an_application_has_its_namespaces_and_only_its_part_of_kube_system():
    scope = sharing_kube_system()
    names = {("kube-system", "labelled"): {"rbd"}, ("kube-system", "dns"): {"dns"}, ("lab", "elsewhere"): {"rbd"}}
    scope.add_labelled(SimpleNamespace(helm_names=names))
    scope.adopt([pod("kube-system", "new"), pod("lab", "bystander")])
    ours, others = ["storage", "ks-rbd", "rbd", "labelled", "new"], ["dns", "ceph", "elsewhere", "bystander"]
    assert [name for name in ours + others if scope.covers("kube-system", name)] == ours
    assert (scope.has_shared_namespace, scope.covers("ceph", "any"), scope.covers("lab", "rbd")) == (True, True, False)


def test_charts_that_are_listed_again_keep_what_was_adopted():
    scope = sharing_kube_system()
    scope.adopt([pod("kube-system", "new")])
    scope.add_charts("storage", {"ceph": ["ceph"]})
    assert scope.covers("kube-system", "new")


def test_an_application_without_a_chart_in_kube_system_adopts_nothing_there():
    scope = Scope([], "shop")
    scope.add_charts("shop", {"web": ["shop"]})
    scope.adopt([pod("kube-system", "new")])
    assert (scope.has_shared_namespace, scope.covers("kube-system", "new")) == (False, False)


@pytest.mark.parametrize(("workload", "unchanged", "removed"), [("rbd", 1, 3), ("dns", 0, 0)])
def test_in_kube_system_only_the_applications_old_faults_count(judge, workload, unchanged, removed):
    faulty = judge(Host([WEB, C(f"kube-system/{workload}-0", entry="0-1", cgroup="2-15")]))

    def exit_code(after):
        return baseline.compare(
            faulty, after, baseline.Criteria("warning", sharing_kube_system().covers, Policy())
        ).exit_code

    assert (exit_code(faulty), exit_code(judge(Host([WEB])))) == (unchanged, removed)


def test_a_scope_without_containers_proves_nothing(judge):
    report = judge(Host([WEB, C("kube-system/dns-0", entry="0-1")]))
    assert list(sharing_kube_system().shortfalls(report, [])) == [
        "no container of storage was judged on the scanned hosts; check the name and the targets"
    ]
    report = judge(Host([C("kube-system/rbd-0", entry="0-1"), C("kube-system/rbd-1", state="pending")]))
    assert list(sharing_kube_system().shortfalls(report, [])) == [
        "nothing shows where these Pending pods will run: kube-system/rbd-1; check again once they run"
    ]


@pytest.mark.parametrize(
    ("other", "allowed", "is_missed"),
    [
        ({}, 0, False),
        ({"name": "b.example", "node_name": "b"}, 0, False),
        ({"name": "c", "node_name": "c"}, 0, True),
        ({"status": "gone"}, 0, False),
        ({"status": "failed"}, 1, True),
        ({"status": "failed", "unreachable": True}, 0, True),
        ({"status": "failed", "unreachable": True}, 1, False),
    ],
)
def test_every_node_that_the_scope_runs_on_must_be_scanned(judge, other, allowed, is_missed):
    report = judge(Host([C("ceph/osd-0")], "a"), Host([WEB], "b"))
    report = replace(report, hosts=[report.hosts[0], replace(report.hosts[1], **other)], allow_unreachable=allowed)
    irrelevant = [pod("ceph", "job", "x", finished=True), pod("ceph", "osd", None), pod("kube-system", "dns", "y")]
    found = sharing_kube_system().shortfalls(report, [pod("kube-system", "rbd", "b"), *irrelevant])
    assert list(found) == ["storage also runs on b, which was not scanned; add it, or use --cluster"] * is_missed


def test_the_proof_counts_what_is_on_the_platform_cpus(judge):
    waived = "waivers: [{rule: workload-on-platform, reason: known}]"
    thread, beside = C("lab/one-0", threads=["2-15", "1"]), C("lab/two-0", cgroup="2-7")
    hosts = Host([C("kube-system/dns-0", entry="0-1"), thread, beside], "a"), Host([WEB], "b")
    report = judge(*hosts, policy=waived)
    assert Scope([]).proof(report) == "4 containers on 2 hosts, 2 on platform CPUs, and nothing fails"
    assert Scope(["shop"]).proof(report) == "1 container in namespace shop on 1 host, none on platform CPUs"
