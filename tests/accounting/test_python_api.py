"""`who`, `capacity` and `plan` from Python give what the commands do."""

import json
from dataclasses import fields
from inspect import signature

import pytest

import cpuaudit
from cpuaudit import CpuSet
from cpuaudit.api.arguments import ScanOptions
from cpuaudit.model import codec
from tests.support import command
from tests.support.hosts import healthy

POD = """
kind: Pod
metadata: {name: du}
spec: {containers: [{name: l1, resources: {limits: {cpu: 2, memory: 1Gi}}}]}
"""


@pytest.fixture
def root(tmp_path):
    return healthy().write(tmp_path / "host")


def as_json(result):
    return {"schema": 1, **json.loads(codec.dumps(result))}


def test_who(root):
    result = cpuaudit.who(root, pod="telco/upf")
    assert isinstance(result, cpuaudit.WhoResult) and result.cpus == "4-7"
    assert as_json(result) == command.cpuaudit("who", root, "--pod", "telco/upf", "-f", "json").json
    assert cpuaudit.who(root, cpus="2-3") == cpuaudit.who(root, cpus=CpuSet.parse("2,3"))
    assert cpuaudit.who(root, platform_cpus="0-3").cpus == "0-3"


def test_capacity(root):
    result, printed = cpuaudit.capacity(root), command.cpuaudit("capacity", root, "-f", "json").json
    assert isinstance(result, cpuaudit.CapacityResult) and (result.free_exclusive, result.pinned[0].held) == (10, 4)
    assert all(as_json(result)[key] == printed[key] for key in ("answer", "largest_pinned_pod", "nodes", "pinned"))


def test_plan(root, tmp_path):
    (tmp_path / "du.yaml").write_text(POD)
    report = cpuaudit.plan(root, apply=tmp_path / "du.yaml", into="ran")
    (pod,) = report.hosts[0].planned
    assert (pod.namespace, pod.refusal) == ("ran", None) and pod.containers[0].cpus == "2-3"
    cpuaudit.assert_passes(report)
    assert cpuaudit.plan(root, settings={"platform-cpus": CpuSet.parse("0-3")}).hosts[0].cpus.platform == "0-3"


@pytest.mark.parametrize(
    ("function", "keywords", "complaint"),
    [
        (cpuaudit.who, {"cpus": "0", "pod": "a/b"}, "give one"),
        (cpuaudit.who, {"cpus": 4}, "cpus must be a string"),
        (cpuaudit.who, {"cpus": ""}, "cpus must be a string that is not empty"),
        (cpuaudit.who, {"sample": 0}, "sample must be"),
        (cpuaudit.who, {"pod": "ran/none"}, "no running pod"),
        (cpuaudit.capacity, {"local": "yes"}, "True or False"),
        (cpuaudit.plan, {"settings": ["release=24.09"]}, "must be a dict"),
        (cpuaudit.plan, {"settings": {"colour": "red"}}, "unknown key"),
        (cpuaudit.plan, {"into": "ran"}, "give that too"),
    ],
)
def test_a_bad_request_raises(root, function, keywords, complaint):
    with pytest.raises(cpuaudit.AuditError, match=complaint):
        function(root, **keywords)


def test_they_take_the_keywords_of_scan_with_its_defaults():
    of_scan = {name: each.default for name, each in signature(cpuaudit.scan).parameters.items()}
    del of_scan["targets"], of_scan["history"]
    assert of_scan == {each.name: each.default for each in fields(ScanOptions)}


def test_a_cpu_set_is_checked_against_text():
    cpus = CpuSet.parse("4-5")
    assert cpus == "4-5" and cpus == "5,4" and cpus != "4-6" and cpus != "four" and cpus != 48
    assert cpus <= "4-7" and cpus >= "5" and not cpus <= "5-7" and [cpus] == ["4-5"]
    assert len({cpus, CpuSet.of([4, 5]), CpuSet("4,5")}) == 1
