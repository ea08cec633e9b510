"""Which findings a waiver covers."""

from fnmatch import fnmatchcase

import pytest
from hypothesis import given
from hypothesis import strategies as st

from cpuaudit.model.report import WaiverResult
from cpuaudit.model.waivers import WAIVER_KEYS, Waiver, WaiverIndex
from tests.support.hosts import STATE, Container, Host, without

HOST = Host(
    [
        Container("monitor/beat-0", "agent", entry="0-1", owner="StatefulSet/beat"),
        Container("monitor/beat-0", "proxy", entry="0-1"),
        Container("shop/web-0", "nginx", entry="0-1", owner="StatefulSet/web"),
    ],
    "worker-0",
)


def waiver(keys, rule="workload-on-platform"):
    return f"waivers: [{{rule: {rule}, reason: known, {keys}}}]"


@pytest.mark.parametrize(
    ("keys", "waived"),
    [
        ("container: proxy", ["proxy"]),
        ("namespace: monitor", ["agent", "proxy"]),
        ("workload: w*", ["nginx"]),
        ("namespace: shop, container: proxy", []),
        ("host: worker-*", ["agent", "proxy", "nginx"]),
        ("host: controller-*", []),
        ("system: subcloud1", []),
        ("expires: 2020-01-01", []),
    ],
)
def test_every_key_of_a_waiver_must_match(judge, keys, waived):
    report = judge(HOST, policy=waiver(keys))
    assert [each.container for each in report.findings if each.waiver] == waived
    assert [each.fails for each in report.findings] == [not each.waiver for each in report.findings]
    assert report.exit_code == (0 if len(waived) == 3 else 1)


def test_a_waiver_covers_only_its_rule(judge):
    assert [each.waiver for each in judge(HOST, policy=waiver("", "cpuset-drift")).findings] == [None] * 3


@pytest.mark.parametrize(("keys", "expires"), [("", None), ("expires: 2999-01-01", "2999-01-01")])
def test_a_finding_carries_its_waiver(judge, keys, expires):
    assert {each.waiver for each in judge(HOST, policy=waiver(keys)).findings} == {WaiverResult("known", expires)}


def test_an_expired_waiver_is_named_and_a_valid_one_comes_first(judge):
    expired = "{rule: workload-on-platform, reason: old, expires: 2020-01-01}"
    report = judge(HOST, policy=f"waivers: [{expired}, {{rule: workload-on-platform, namespace: shop, reason: new}}]")
    old, new = WaiverResult("old", "2020-01-01"), WaiverResult("new", None)
    assert [(each.waiver, each.expired_waiver) for each in report.findings] == [(None, old), (None, old), (new, None)]
    (note,) = report.notes
    assert note.endswith('expired on 2020-01-01; it was for rule workload-on-platform, with the reason "old"')


@pytest.mark.parametrize(
    ("keys", "is_certain"),
    [("host: worker-0", True), ("host: worker-1", False), ("host: worker-9", False), ("system: north", False)],
)
def test_a_waiver_is_certainly_unused_only_if_its_own_hosts_were_checked(judge, keys, is_certain):
    unchecked = without(Host([Container("shop/web-1")], "worker-1"), STATE)
    (note,) = judge(HOST, unchecked, policy=waiver(keys, "split-core")).unused_waivers
    assert ("it matches no finding" in note, "may still be needed" in note) == (is_certain, not is_certain)


def test_a_scan_does_not_call_the_gates_waiver_unused(judge):
    policy = "waivers: [{rule: lost-pinning, reason: a}, {rule: split-core, reason: b}]"
    (note,) = judge(HOST, policy=policy).unused_waivers
    assert note.endswith('it was for rule split-core, with the reason "b"')


NAMES = st.lists(st.none() | st.text("ab[", max_size=3), min_size=1, max_size=2)
KEYS = st.sampled_from(WAIVER_KEYS[:3])


@given(
    st.lists(st.dictionaries(KEYS, st.text("ab*?[]!", min_size=1, max_size=4)), max_size=6),
    st.lists(st.dictionaries(KEYS, NAMES), max_size=3),
)
def test_the_index_finds_what_trying_every_waiver_finds(patterns, subjects):
    def matches(waiver, subject):
        return all(
            any(fnmatchcase(name or "", waiver.patterns.get(key, "*")) for name in names)
            for key, names in subject.items()
        )

    waivers = [Waiver(each, "known", None, f"line {number}") for number, each in enumerate(patterns)]
    expected = [waiver for waiver in waivers if any(matches(waiver, subject) for subject in subjects)]
    assert WaiverIndex(waivers).matching(subjects) == expected
