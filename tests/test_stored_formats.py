"""What users stored with a release opens, whole, in every later one."""

import json

from tests.support.command import cpuaudit, problems, scan
from tests.support.tools import FIXTURES

SAMPLES = FIXTURES / "formats"


def contains(new, old):
    """Later releases may add keys, and nothing else."""
    if isinstance(old, dict):
        return all(contains(new[key], value) for key, value in old.items())
    return len(new) == len(old) and all(map(contains, new, old)) if isinstance(old, list) else new == old


def test_result_1():
    path = SAMPLES / "result-1.json"
    assert contains(cpuaudit("report", path, "-f", "json").json, json.loads(path.read_text()))


def test_result_1_as_a_baseline_for_capture_1_under_policy_1():
    result = cpuaudit(
        "check",
        SAMPLES / "capture-1.tar.gz",
        "--baseline",
        SAMPLES / "result-1.json",
        "--policy",
        SAMPLES / "policy-1.yaml",
        "-f",
        "json",
    )
    assert (result.status, {finding["change"] for finding in result.host["findings"]}) == (0, {"unchanged"})
    assert [finding["pod"] for finding in result.host["findings"] if finding["waiver"]] == ["self-pinned"]


def test_capture_1():
    host = scan(SAMPLES / "capture-1.tar.gz").host
    assert (host["status"], len(host["containers"]), host["skipped"]) == ("audited", 18, [])
    assert problems(host) == [
        "error workload-on-platform monitor/self-pinned",
        "warning isolated-cpu-misuse",
        "warning workload-on-platform monitor/thread-pinned",
    ]
