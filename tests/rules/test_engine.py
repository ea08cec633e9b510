"""When the engine asks for more evidence, and which faults it holds back."""

import gzip
from dataclasses import replace

import pytest

from cpuaudit.model.method import Method
from cpuaudit.model.policy import Policy
from cpuaudit.parsers import kube
from cpuaudit.rules.engine import judge
from cpuaudit.sources import evidence
from cpuaudit.sources.capture import Capture
from cpuaudit.sources.host.local import LocalReader
from tests.support.hosts import STATE, Container, Host, without

SPECS = (*evidence.SAMPLE, evidence.LOGS, evidence.ROTATED_LOGS)
LOG = "var/log/daemon.log"
WEB = Container("shop/web-0")
WEB_CGROUP = "sys/fs/cgroup/cpuset" + Host([WEB]).cgroup_of(WEB, WEB.id)[1]
BEAT = Container("monitor/beat-0", entry="0-1")


@pytest.fixture
def read(tmp_path):
    def capture(host):
        collector = LocalReader(str(host.write(tmp_path / "host"))).collect(SPECS)
        return collector.fill(Capture("host", Method.FOLDER))

    return capture


def drifting(pod="ran/du-0", name="main"):
    return Container(pod, name, entry="4-7", limit="4", cgroup="4-5")


def rules_of(faults):
    return [rule.name for rule, _ in faults]


SECOND_SAMPLE = {
    "a healthy host": (Host([WEB]), False),
    "a fault that kubelet will not correct": (Host([BEAT]), False),
    "one that it may": (Host([drifting()]), True),
    "a container without threads yet": (without(Host([WEB]), "proc/1001/"), True),
    "one without a cgroup yet": (without(Host([WEB]), WEB_CGROUP), True),
    "a copy without processes": (without(Host([WEB]), "proc/"), False),
}


@pytest.mark.parametrize(("host", "is_wanted"), SECOND_SAMPLE.values(), ids=SECOND_SAMPLE)
def test_a_second_sample_is_wanted_only_if_it_could_differ(read, host, is_wanted):
    assert judge(read(host), Policy()).wants_second_sample is is_wanted


@pytest.mark.parametrize(
    ("first", "counts"),
    [(drifting(), True), (WEB, False), (drifting("ran/cu-0"), False), (drifting(name="other"), False)],
    ids=["the same container", "none", "another pod", "another container of the pod"],
)
def test_a_transient_fault_counts_only_if_both_samples_have_it(read, first, counts):
    earlier, later = read(Host([first])), read(Host([drifting(), BEAT]))
    live = judge(later, Policy(), earlier=judge(earlier, Policy()))
    saved = judge(replace(later, earlier=earlier), Policy())
    for judgement in (live, saved):
        assert rules_of(judgement.symptoms) == ["workload-on-platform", *["cpuset-drift"] * counts]
        assert rules_of(judgement.unconfirmed) == ["cpuset-drift"] * (not counts)


@pytest.mark.parametrize(("is_missing_in_both", "gaps"), [(True, 1), (False, 0)])
def test_missing_threads_are_a_gap_only_if_both_samples_lack_them(read, is_missing_in_both, gaps):
    threadless = without(Host([WEB]), "proc/1001/")
    earlier = read(threadless if is_missing_in_both else Host([]))
    assert len(judge(replace(read(threadless), earlier=earlier), Policy()).gaps) == gaps


def test_a_restarted_container_is_the_same_in_both_samples(read):
    restarted = drifting()
    restarted.id = "a" * 64
    judgement = judge(replace(read(Host([restarted])), earlier=read(Host([drifting()]))), Policy())
    assert rules_of(judgement.symptoms) == ["cpuset-drift"]


def test_a_transient_fault_of_the_host_counts_if_both_samples_have_it(read):
    capture = read(Host([Container("shop/web-0", cgroup="0-15")]))
    assert "cpuset-drift" in rules_of(judge(replace(capture, earlier=capture), Policy()).symptoms)


def test_both_samples_and_the_rotated_logs_are_judged_with_the_api(read):
    host = without(Host([replace(BEAT, limit="2")]), "proc", "sys/fs")
    cluster = kube.parse(host.objects()["items"])
    capture = read(replace(host, files={**host.files, LOG: "", f"{LOG}.1": host.contents()[LOG]}))
    node = judge(replace(capture, earlier=capture), Policy(), cluster).node
    assert [each.qos for sample in (node, node.earlier) for each in sample.containers] == ["Guaranteed"] * 2


def test_a_third_sample_confirms_what_the_second_held_back(read):
    judgement = None
    for container in (WEB, drifting(), drifting()):
        judgement = judge(read(Host([container])), Policy(), earlier=judgement)
    assert rules_of(judgement.symptoms) == ["cpuset-drift"]


NAMES = ("run/", "var/log/")
ROTATED_LOGS = {
    "a healthy host": (Host([WEB]), False),
    "a fault with its log line": (Host([BEAT]), False),
    "a fault without it": (without(Host([BEAT]), LOG), True),
    "a container without a name": (without(Host([WEB]), *NAMES), True),
    "a state file alone": (without(Host([WEB]), "proc", "sys/fs"), False),
    "cgroups alone": (without(Host([WEB]), STATE), False),
    "the log alone": (without(Host([WEB]), STATE, "proc", "sys/fs"), True),
    "unknown platform CPUs": (without(Host([WEB], release=None), "var/lib/kubelet/config.yaml"), True),
}


@pytest.mark.parametrize(("host", "is_wanted"), ROTATED_LOGS.values(), ids=ROTATED_LOGS)
def test_rotated_logs_are_wanted_only_if_something_is_missing(read, host, is_wanted):
    assert judge(read(host), Policy()).wants_rotated_logs is is_wanted


def test_rotated_logs_are_judged_with_the_earlier_sample(read):
    host = Host([BEAT, drifting()])
    rotated = replace(host, files={LOG: "", f"{LOG}.2.gz": gzip.compress(host.contents()[LOG].encode())})
    judgement = judge(replace(read(rotated), earlier=read(Host([BEAT]))), Policy())
    assert [(rule.name, each.lacks_log_line) for rule, each in judgement.symptoms] == [("workload-on-platform", False)]
    assert rules_of(judgement.unconfirmed) == ["cpuset-drift"] and judgement.node.earlier is not None


@pytest.mark.parametrize(("ending", "is_a_fault"), [("\n", True), ("", False)])
def test_a_fault_in_a_settings_file_that_may_be_cut_is_a_gap(read, ending, is_a_fault):
    flags = f"KUBELET_EXTRA_ARGS=--cpu-manager-policy=static --reserved-cpus=0{ending}"
    judgement = judge(read(Host([BEAT], files={"etc/default/kubelet": flags})), Policy())
    assert "workload-on-platform" in rules_of(judgement.symptoms)
    assert ("platform-config-mismatch" in rules_of(judgement.symptoms)) is is_a_fault
    doubts = [gap for gap in judgement.gaps if gap.text.startswith("/etc/default/kubelet may be cut short, but if")]
    assert bool(doubts) is not is_a_fault
