"""What the API says that a pod was given, against what kubelet's state says."""

import pytest

from tests.support.hosts import Container, Host

HOST = Host([Container("ran/du-0", entry="4-5", limit="2")], release=None)


def objects_with(change):
    objects = HOST.objects()["items"]
    change(objects[-1])
    return objects


@pytest.mark.parametrize(
    ("status", "expected"),
    [
        ({"allocatedResources": {"cpu": "6"}}, ("error", "it was resized to 6 CPUs, but its entry still has 2")),
        ({"resources": {"requests": {"cpu": "1"}}}, ("warning", "it was resized to 1 CPU, but its entry still has 2")),
        pytest.param({"allocatedResources": {"cpu": "2"}}, None, id="not granted yet"),
    ],
)
def test_an_entry_that_no_longer_fits_a_resized_pod(judge, status, expected):
    def resize(pod):
        for amounts in pod["spec"]["containers"][0]["resources"].values():
            amounts["cpu"] = "6"
        pod["status"]["containerStatuses"][0].update(status)

    findings = judge(HOST, objects=objects_with(resize)).findings
    found = [(each.severity, each.message) for each in findings if each.rule == "not-pinned"]
    assert found == ([expected] if expected else [])


def test_a_pod_that_left_no_cpus_for_its_shared_containers(judge):
    words = "sum of exclusive container cpu requests equals pod budget, leaving no cpus for shared containers"

    def refuse(pod):
        pod["status"] = {"phase": "Failed", "reason": "EmptyPodSharedPoolError", "message": f"pod rejected, {words}"}

    findings = judge(Host(release=None), objects=objects_with(refuse)).findings
    (finding,) = (each for each in findings if each.rule == "admission-refused")
    assert finding.message.startswith(f"kubelet refused it: {words}.")
    assert "pod-level" in finding.remedy


@pytest.mark.parametrize(
    ("size", "now"),
    [
        ("8", "It would be admitted now"),
        ("9", "It would be refused again: container main needs 9 exclusive CPUs on one"),
    ],
)
def test_a_refusal_says_what_kubelet_would_do_now(judge, size, now):
    objects = Host([Container("ran/du-0", limit=size)]).objects()["items"]
    objects[-1]["status"] = {"phase": "Failed", "reason": "TopologyAffinityError"}
    findings = judge(Host(release=None, topology_policy="single-numa-node"), objects=objects).findings
    assert [now in each.message for each in findings if each.rule == "admission-refused"] == [True]
