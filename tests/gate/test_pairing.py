"""Which host of the baseline is which host now, and what becomes of one that is not scanned."""

from dataclasses import replace
from types import SimpleNamespace

import pytest

import cpuaudit
from cpuaudit.gate.pairing import pair_hosts
from cpuaudit.model.report import SCHEMA, Host, Report
from tests.support.hosts import healthy


def host(label, *pods, source=None, status="audited", kind="Deployment"):
    """A host from its `system/name`, with the UIDs of its pods."""
    system, _, name = label.rpartition("/")
    containers = [SimpleNamespace(pod_uid=uid, id=None, workload_kind=kind) for uid in pods]
    return Host(name or None, system or None, source or label, status, containers=containers)


def pairs(before, after, rules=()):
    """Each old host's label under its system's present name, and its successor's."""
    reports = Report(SCHEMA, "pass", before, rules=rules), Report(SCHEMA, "pass", after, rules=())
    return [(old.label, now and now.label) for old, now in pair_hosts(*reports)]


CASES = {
    "namesakes keep to their systems": (
        [host("north/c0"), host("south/c0")],
        [host("south/c0"), host("north/c0")],
        [("north/c0", "north/c0"), ("south/c0", "south/c0")],
    ),
    "the only system has another name, which its absent host gets too": (
        [host("old/c0"), host("old/c1")],
        [host("new/c0")],
        [("new/c0", "new/c0"), ("new/c1", None)],
    ),
    "a name alone proves nothing among several systems": (
        [host("north/c0"), host("south/c0")],
        [host("north/c0"), host("west/c0")],
        [("north/c0", "north/c0"), ("south/c0", None)],
    ),
    "a pod in common does": (
        [host("north/c0", "a"), host("south/c0", "b"), host("south/c1")],
        [host("y/c0", "b"), host("x/c0", "a")],
        [("x/c0", "x/c0"), ("y/c0", "y/c0"), ("y/c1", None)],
    ),
    "a static pod in common does not": (
        [host("north/c0", "a", kind="StaticPod"), host("south/c1")],
        [host("west/c0", "a", kind="StaticPod")],
        [("north/c0", None), ("south/c1", None)],
    ),
    "a pod does not take a host from its own predecessor": (
        [host("north/c0", "a"), host("south/c0", "b")],
        [host("north/c0", "b"), host("west/c0", "a")],
        [("north/c0", "north/c0"), ("south/c0", None)],
    ),
    "a pod pairs the host that is left": (
        [host("north/c0"), host("south/c0", "b")],
        [host("north/c0"), host("west/c0", "b")],
        [("north/c0", "north/c0"), ("west/c0", "west/c0")],
    ),
    "a pod that two hosts had pairs neither": (
        [host("north/c0", "a"), host("south/c0", "a")],
        [host("west/c0", "a")],
        [("north/c0", None), ("south/c0", None)],
    ),
    "a system that was split keeps its name": (
        [host("old/c0", "a"), host("old/c1", "b"), host("old/c2")],
        [host("x/c0", "a"), host("y/c1", "b")],
        [("x/c0", "x/c0"), ("y/c1", "y/c1"), ("old/c2", None)],
    ),
    "a host that does not answer is known by its target": (
        [host("north/c0", source="192.0.2.1"), host("north/c1", source="192.0.2.2")],
        [host("", source="192.0.2.2", status="failed")],
        [("north/c0", None), ("north/c1", "192.0.2.2")],
    ),
    "a host that is paired is not paired again by its target": (
        [host("c0", source="floating"), host("c1", source="other")],
        [host("c0", source="direct"), host("", source="floating", status="failed")],
        [("c0", "c0"), ("c1", None)],
    ),
    "a target that gave several hosts names none of them": (
        [host("c0", source="bundle"), host("c1", source="bundle")],
        [host("", source="bundle", status="failed")],
        [("c0", None), ("c1", None)],
    ),
    "a target that answers as another host is another host": (
        [host("c0", source="floating")],
        [host("c1", source="floating")],
        [("c0", None)],
    ),
    "the only host has no name now": ([host("c0")], [host("", source="paste")], [("c0", "paste")]),
    "the only host had no name": ([host("", source="paste")], [host("c0")], [("paste", "c0")]),
    "a nameless host among several": ([host("c0"), host("c1")], [host("", source="x")], [("c0", None), ("c1", None)]),
    "a host that the baseline did not read": ([host("c0"), host("c1", status="failed")], [host("c1")], [("c0", None)]),
}


@pytest.mark.parametrize(("before", "after", "expected"), CASES.values(), ids=CASES)
def test_pairs(before, after, expected):
    assert pairs(before, after) == expected


def test_release_1_is_paired_by_target_and_then_by_name():
    before = [host("c0", source="x"), host("c0", source="y"), host("w0", source="z")]
    after = [host("south/c0", source="y"), host("north/c0", source="x"), host("west/w0", source="other")]
    assert [now for _, now in pairs(before, after, rules=None)] == ["north/c0", "south/c0", "west/w0"]


def test_release_1_does_not_pair_a_host_twice():
    before, after = [host("north/c0"), host("south/c0")], [host("north/c0")]
    assert pairs(before, after, rules=None) == [("north/c0", "north/c0"), ("south/c0", None)]


def test_every_absent_host_is_shown(judge):
    a, b, c, d = (healthy(name) for name in "abcd")
    after = judge(a, objects=[*a.objects()["items"], *b.objects()["items"], *c.objects()["items"]])
    report = cpuaudit.compare(judge(a, b, c, d), after)
    assert [(each.label, each.status, each.was_read) for each in report.hosts] == [
        ("a", "audited", True),
        ("b", "failed", False),
        ("c", "failed", False),
        ("d", "gone", False),
    ]
    assert (report.exit_code, report.fail_on) == (3, "warning")
    assert report.hosts[3].gaps == ["in the baseline, but the API no longer lists it"]


@pytest.fixture
def sites(judge):
    """Compares two systems with a scan in which `instead` stands for the southern one."""
    report = judge(healthy("c0"), api=False)
    north = replace(report.hosts[0], system="north", source="north")
    south = replace(north, system="south", source="south", containers=[])

    def compare(*instead, **settings):
        before, after = replace(report, hosts=[north, south]), replace(report, hosts=[north, *instead], **settings)
        return cpuaudit.compare(before, after)

    return compare


def silent(system="south", status="failed", **settings):
    return Host(None, system, "192.0.2.1", status, gaps=["no answer"], **settings)


@pytest.mark.parametrize(
    ("row", "exit_code"),
    [(silent(unreachable=True), (0, 3)), (silent(status="offline"), (0, 0)), (silent(), (3, 3))],
    ids=["unreachable", "offline", "failed for another reason"],
)
def test_the_hosts_of_a_silent_system_stand_for_it(sites, row, exit_code):
    report = sites(row, allow_unreachable=1)
    assert [each.label for each in report.hosts] == ["north/c0", "south/c0"]
    assert report.hosts[1].gaps == ["in the baseline, but not scanned now: no answer"]
    assert (report.exit_code, sites(row).exit_code) == exit_code


@pytest.mark.parametrize(
    "row",
    [silent("west", unreachable=True), replace(silent(unreachable=True), name="c1")],
    ids=["another system", "another host"],
)
def test_the_silence_of_others_does_not_excuse_a_host(sites, row):
    report = sites(row, allow_unreachable=5)
    assert [each.label for each in report.hosts] == ["north/c0", row.label, "south/c0"]
    assert (report.exit_code, report.hosts[2].gaps) == (3, ["in the baseline, but not scanned now"])
