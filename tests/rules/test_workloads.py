"""Single workloads in the policy file, `scan -n`, and findings in the order of the CPU used."""

import pytest

from tests.support.command import problems
from tests.support.hosts import Container, Host, healthy, misplaced, replica
from tests.support.kernel import process

C = replica
DNS = Container("kube-system/coredns-6d4b75cb6d-x2x9z", entry="0-1")


@pytest.fixture
def under(audit, tmp_path):
    def run(policy, host, **options):
        (tmp_path / "policy.yaml").write_text(f"version: 1\n{policy}\n")
        return audit(host, "--policy", tmp_path / "policy.yaml", **options)

    return run


def test_one_workload_of_kube_system_is_an_application(under):
    host = Host([DNS, Container("kube-system/falco-j8kxj", entry="0-1", owner="DaemonSet/falco")])
    assert problems(under("application_workloads: [kube-system/fal*]", host).host) == [
        "error workload-on-platform kube-system/falco-j8kxj"
    ]


def test_a_workload_beats_its_namespace(under):
    host = Host([DNS, C("monitor/agent-0", entry="0-1"), C("monitor/kibana-0", entry="0-1")])
    for policy in (
        "application_namespaces: [monitor]\nplatform_workloads: [monitor/agent]",
        "platform_namespaces: [monitor]\napplication_workloads: ['*/kibana']",
    ):
        assert problems(under(policy, host).host) == ["error workload-on-platform monitor/kibana-0"]


PINNED = {
    "a sidecar made it Burstable": (Host([C("ran/du-0", "log"), C("ran/du-0", "du", limit="4")]), True),
    "policy none": (Host([C("ran/du-0", limit="4")], policy="none"), True),
    "it qualifies too, and is told once": (Host([C("ran/du-0", limit="4")]), True),
    "exclusive, with a shared sidecar": (
        Host([C("ran/du-0", "log", limit="100m"), C("ran/du-0", entry="4-7", limit="4")]),
        False,
    ),
    "isolated": (Host([C("ran/du-0", request="1", isolcpus="14", entry="14")], isolated="14-15"), False),
    "another workload": (Host([C("ran/cu-0"), C("lab/du-0")]), False),
    "finished": (Host([DNS, C("ran/du-0", state="finished")]), False),
}


@pytest.mark.parametrize("api", [True, False])
@pytest.mark.parametrize(("host", "is_faulty"), PINNED.values(), ids=PINNED)
def test_a_workload_that_must_be_pinned(under, host, is_faulty, api):
    result = under("pinned_workloads: [ran/du]", host, api=api)
    assert (result.status, problems(result.host)) == ((1, ["error not-pinned ran/du-0"]) if is_faulty else (0, []))


@pytest.mark.parametrize("key", ["application_workloads", "platform_workloads", "pinned_workloads"])
def test_a_workload_needs_its_namespace(under, key):
    result = under(f"{key}: [du]", healthy())
    assert result.status == 2 and "line 2" in result.stderr and "NAMESPACE/WORKLOAD" in result.stderr


def test_a_namespace_narrows_the_report_and_the_verdict(audit):
    shop, both = audit(misplaced(), "-n", "shop"), audit(misplaced(), "-n", "shop", "-n", "monitor")
    assert (shop.status, shop.json["namespaces"], shop.host["findings"]) == (0, ["shop"], [])
    assert [each["namespace"] for each in shop.host["containers"]] == ["shop"]
    assert shop.host["findings_left_out"] == 1
    assert (both.status, problems(both.host)) == (1, ["error workload-on-platform monitor/mon-filebeat-j8kxj"])


def test_a_misspelt_namespace_does_not_pass(audit):
    result = audit(healthy(), "-n", "shop", "-n", "moniter")
    assert result.status == 3 and "moniter" in result.stderr


def test_a_namespace_keeps_what_disturbs_it(audit):
    host = healthy("h", C("b/y-0", cgroup="2-15"), files=process(500, "stress-ng", "5"))
    rules = {each["rule"] for each in audit(host, "-n", "telco").host["findings"]}
    assert {"exclusive-intruder", "exclusive-overlap"} <= rules


@pytest.mark.parametrize("cgroup_version", [1, 2])
def test_the_busiest_offender_comes_first(audit, cgroup_version):
    used = {"a-idle-0": 0.5, "logstash-0": 9000, "z-beat-0": 40}
    containers = [C(f"monitor/{pod}", entry="0-1", cpu_seconds=seconds) for pod, seconds in used.items()]
    findings = audit(Host(containers, cgroup_version=cgroup_version)).host["findings"]
    assert [(each["pod"], each["cpu_seconds"]) for each in findings] == sorted(used.items(), key=lambda pair: -pair[1])
