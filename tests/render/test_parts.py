"""`report --fault`, `--system` and `-n`."""

import re

import pytest
from junitparser import JUnitXml

from cpuaudit.errors import UsageError
from cpuaudit.render import FORMATS, json_result, render
from cpuaudit.scanning import parts
from tests.support.command import cpuaudit
from tests.support.tools import FIXTURES

DRIFT, FOUNDING_BUG = "8107efcfed13", "9fc702625c3b"


@pytest.fixture(scope="module")
def part(scene):
    whole = json_result.load(scene("hundreds"))
    return lambda systems=(), namespaces=(), faults=(): parts.chosen(whole, systems, namespaces, faults)


@pytest.mark.parametrize("format_name", FORMATS)
def test_each_format_has_only_the_part_and_says_so(part, format_name):
    text = render(part(systems=["subcloud64"], namespaces=["ran"]), format_name)
    said = {"json": '"systems": ["subcloud64"]', "prometheus": 'only_namespaces="ran",only_systems="subcloud64"'}
    assert said.get(format_name, "system subcloud64 and namespace ran") in text
    assert "0191cd8acb7a" in text and "filebeat" not in text
    assert set(re.findall(r"subcloud\d+", text)) == {"subcloud64"}


def test_one_fault_is_one_bug(scene):
    said = cpuaudit("report", scene("hundreds"), "--fault", DRIFT, "-f", "bug")
    assert said.status == 1 and said.stdout.startswith(
        "Brief Description\n-----------------\n"
        "ran/du is not on the CPUs that kubelet assigned on subcloud137/controller-0.\n\n"
        f"This is part of a result: only fault {DRIFT}.\n"
    )
    assert said.stdout.count("Cause:") == 1 and set(re.findall(r"subcloud\d+", said.stdout)) == {"subcloud137"}
    assert "7 other hosts could not be audited in full, and may be affected too" in said.stdout


def test_a_part_has_its_own_verdict(part):
    verdicts = {name: part(systems=[name]).verdict for name in ("subcloud1", "subcloud20", "subcloud30")}
    assert verdicts == {"subcloud1": "fail", "subcloud20": "pass", "subcloud30": "incomplete"}
    text = " ".join(render(part(systems=["subcloud20"]), "table").split())
    assert "391 all-in-one controllers have platform CPUs 0-1; this one has 0-3" in text


def test_a_warning_alone_does_not_vouch_for_the_rest_of_its_host(part):
    warning = part(faults=["0191cd8acb7a"])  # its host has the founding bug too
    assert warning.verdict == "incomplete"  # the hosts that were not read may have it as an error
    alone = " ".join(render(part(systems=["subcloud64/controller-0"], faults=["0191cd8acb7a"]), "table").split())
    assert alone.startswith("PASS: nothing in this part fails. 1 warning remains.")
    assert "This host has 1 more error or warning outside it." in alone
    suite, *_ = JUnitXml.fromstring(render(warning, "junit").encode())
    assert [case.name for case in suite] == ["cpu-throttled"]
    assert "cpuaudit_findings" not in render(warning, "prometheus")


@pytest.mark.parametrize(
    ("choice", "listed"),
    [
        ({"systems": ["subcloud401"]}, "choices are subcloud1, subcloud2, subcloud3"),
        ({"namespaces": ["moniter"]}, "did you mean 'monitor'\\? The choices are kube-system, legacy, monitor, ran"),
        ({"faults": ["cpuset-drift"]}, f"the result has .*{DRIFT} \\(Something other than kubelet"),
        ({"faults": [DRIFT], "systems": ["subcloud1"]}, "is on subcloud137/controller-0, but not in that system"),
    ],
)
def test_a_name_that_matches_nothing_is_an_error_that_lists_what_there_is(part, choice, listed):
    with pytest.raises(UsageError, match=listed):
        part(**choice)


def test_a_saved_part_stays_one_and_cannot_pass_for_the_whole(scene, tmp_path):
    cpuaudit("report", scene("hundreds"), "--fault", DRIFT, "-o", tmp_path / "part.json")
    assert f"only fault {DRIFT}" in cpuaudit("report", tmp_path / "part.json").stdout.splitlines()[-1]
    for command in (("check", "--baseline", scene("hundreds")), ("report", scene("hundreds"))):
        refused = cpuaudit(*command, tmp_path / "part.json")
        assert refused.status == 2 and "different namespaces or faults" in refused.stderr


def test_a_host_with_faults_outside_the_part_is_not_called_clean(part):
    text = " ".join(render(part(namespaces=["telco"]), "table").split())
    assert "390 with faults outside this part, 3 clean" in text and "392 more errors or warnings outside it" in text


def test_a_kubelet_that_is_down_is_part_of_each_of_its_namespaces(real_node):
    said = cpuaudit("scan", real_node("1.34-policy-changed") / "root", "-n", "telco")
    assert said.status == 1 and said.words.startswith("FAIL: kubelet is refusing to start")


def test_an_unreachable_system_has_a_report_too(scene):
    said = cpuaudit("report", scene("hundreds"), "--system", "subcloud30")
    assert said.status == 3 and said.stdout.startswith("INCOMPLETE: subcloud30: cannot connect")


def test_one_saved_system_is_compared_with_its_own_baseline_and_no_waiver_is_called_unused(scene, tmp_path):
    cpuaudit("report", scene("hundreds"), "--system", "subcloud20", "-o", tmp_path / "part.json")
    policy = ("--policy", scene("hundreds").parent / "soon.yaml")
    said = cpuaudit("check", tmp_path / "part.json", "--baseline", scene("hundreds_before"), *policy)
    assert said.status == 0 and "is unused" not in said.words


def test_a_part_does_not_say_that_a_waiver_covers_nothing_elsewhere(scene):
    assert "In this part, it covers no finding." in cpuaudit("report", scene("hundreds"), "-n", "ran").words


def test_a_gates_part_has_only_its_own_changes(scene):
    whole = json_result.load(scene("gate"))
    assert [each.subject for each in parts.chosen(whole, (), ["ran"], ()).comparison.differences] == ["ran/cu/main"]


@pytest.mark.parametrize("name", ["result-1.json", "result-1-of-1.1.0.json"])
def test_each_fault_of_an_earlier_releases_result_can_be_had_alone(name):
    whole = json_result.load(FIXTURES / "formats" / name)
    assert whole.faults
    for fault in whole.faults:
        assert [each.findings for each in parts.chosen(whole, (), (), [fault.id]).faults] == [fault.findings]
