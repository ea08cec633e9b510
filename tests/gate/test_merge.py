"""A saved or merged result never has a softer verdict than the scans that made it."""

import json
from dataclasses import replace
from datetime import date

import pytest

import cpuaudit as library
from cpuaudit.errors import UsageError
from cpuaudit.gate.merge import merge
from cpuaudit.model.report import Host
from cpuaudit.render import json_result
from cpuaudit.rules.verdict import decide
from tests.support.cases import site
from tests.support.command import cpuaudit
from tests.support.hosts import misplaced

NIGHT, MORNING = "2026-01-05T03:00:00+00:00", "2026-01-05T08:00:00+00:00"
WAIVER = "waivers: [{{rule: workload-on-platform, namespace: monitor, reason: T-1, expires: {}}}]".format


@pytest.fixture
def part(judge):
    """Makes a result of some hosts. A described one is read over SSH, as the only host of the system beside it."""
    empty = replace(judge(site("x")), hosts=[], api_nodes=None)

    def make(*hosts, at=NIGHT, **options):
        rows = []
        for each in hosts:
            if not isinstance(each, Host):
                each = replace(judge(each[1]).hosts[0], system=each[0], source=each[1].name, method="ssh", taken_at=at)
            rows.append(each)
        return decide(replace(empty, hosts=rows, **options))

    return make


def silent(system, at=NIGHT, **more):
    return Host(None, system, system, "failed", gaps=["no answer"], unreachable=True, taken_at=at, **more)


def merged(*reports):
    """The verdict and the labels, which do not depend on the order."""
    named = list({f"{name}.json": report for name, report in zip(("east", "west", "third"), reports)}.items())
    forward, backward = (merge(dict(each)) for each in (named, reversed(named)))
    outcomes = [(each.verdict, sorted(host.label for host in each.hosts)) for each in (forward, backward)]
    assert (
        outcomes[0] == outcomes[1] == (json_result.parse("saved", json_result.render(forward)).verdict, outcomes[0][1])
    )
    return outcomes[0]


def test_a_retry_replaces_the_attempt(part):
    night = part(("s1", site("1")), silent("s2"))
    assert merged(night, part(("s2", site("2")), at=MORNING)) == ("pass", ["s1/controller-0", "s2/controller-0"])


def test_an_older_reading_does_not_replace_an_attempt(part):
    assert merged(part(("s2", site("2"))), part(silent("s2", MORNING))) == ("incomplete", ["s2", "s2/controller-0"])


def test_a_retry_of_one_host_does_not_stand_for_its_system(part):
    retry = part(("s2", site("2")), at=MORNING, api_nodes={"s2": ["controller-0", "worker-0"]})
    assert merged(part(silent("s2")), retry)[0] == "incomplete"


def test_files_of_unknown_age_are_no_retry(part):
    (host,) = part(("s2", site("2"))).hosts
    assert merged(part(silent("s2")), part(replace(host, method="paste", taken_at=None)))[0] == "incomplete"


def test_another_regions_subcloud_is_no_retry(part):
    east, west = part(("s1", site("e")), silent("s2")), part(("s1", site("w")), ("s2", site("2")), at=MORNING)
    assert merged(east, west)[0] == "incomplete"


def test_namesakes_of_two_regions_both_count(part):
    east, west = part(("s1", site("e", faulty=True))), part(("s1", site("w")), at=MORNING)
    assert merged(east, west) == ("fail", ["east/s1/controller-0", "west/s1/controller-0"])


@pytest.mark.parametrize(("was_faulty", "verdict"), [(True, "pass"), (False, "fail")])
def test_the_newer_reading_of_one_host_counts(part, was_faulty, verdict):
    old, new = part(("s1", site("1", faulty=was_faulty))), part(("s1", site("1", faulty=not was_faulty)), at=MORNING)
    assert merged(old, new) == (verdict, ["s1/controller-0"])


def test_an_allowance_excuses_only_the_hosts_of_its_own_part(part):
    strict, lax = part(("s1", site("1")), silent("s2")), part(("s3", site("3")), silent("s4"), allow_unreachable=5)
    assert merged(strict, lax)[0] == merged(strict, replace(strict, allow_unreachable=1))[0] == "incomplete"
    assert merged(strict, lax, part(("s2", site("2")), at=MORNING))[0] == "pass"


def test_the_strictest_threshold_holds_for_all(part):
    lax = part(("s1", site("1", faulty=True)), fail_on="never", at=MORNING)
    assert (lax.verdict, merged(part(("s1", site("1", faulty=True))), lax)[0]) == ("pass", "fail")


def test_an_unused_waiver_survives_a_merge_with_a_part_that_had_no_policy(judge):
    with_policy = judge(site("1", "a"), policy=WAIVER("2999-01-01"))
    (note,) = merge({"a": with_policy, "b": judge(site("2", "b"))}).unused_waivers
    assert (note,) == with_policy.unused_waivers


@pytest.fixture
def saved(judge, tmp_path):
    def save(policy, host=None):
        (tmp_path / "saved.json").write_text(json_result.render(judge(host or misplaced(), policy=policy)))
        return tmp_path / "saved.json"

    return save


@pytest.mark.parametrize("command", ["report", "check"])
@pytest.mark.parametrize(
    ("then", "now", "status"),
    [
        (WAIVER("2999-01-01"), None, 0),
        (WAIVER("2999-01-01"), WAIVER("2020-01-01"), 1),
        (WAIVER("2999-01-01"), "version: 1", 1),
        (None, WAIVER("2999-01-01"), 0),
        (None, "severity: {workload-on-platform: info}", 0),
        ("severity: {workload-on-platform: info}", "version: 1", 1),
        ("platform_namespaces: [monitor]", "platform_namespaces: [monitor, absent]", 0),
        ("platform_namespaces: [monitor]", "version: 1", 2),
        (None, "application_namespaces: [kube-system]", 2),
        (None, "pinned_workloads: ['shop/*']", 2),
    ],
)
def test_a_policy_applies_to_a_saved_result(saved, tmp_path, command, then, now, status):
    (tmp_path / "now.yaml").write_text(now or "")
    assert cpuaudit(command, saved(then), *(("--policy", tmp_path / "now.yaml") if now else ())).status == status


def test_the_api_refuses_such_a_policy_too(saved, tmp_path):
    report = library.load(saved(None))
    (tmp_path / "now.yaml").write_text("application_namespaces: [kube-system]")
    with pytest.raises(UsageError, match="role application"):
        library.compare(None, report, policy=tmp_path / "now.yaml")


def test_a_waiver_holds_through_its_last_day(judge):
    report = judge(misplaced(), policy=WAIVER("2999-01-01"))
    assert [decide(report, today=date(2999, 1, day)).verdict for day in (1, 2)] == ["pass", "fail"]


@pytest.mark.parametrize("day", ["31.01.2020", "31/01/2020", "Jan 31, 2020", "2020-31-01", "20200131", ""])
def test_a_saved_waiver_whose_last_day_is_no_date_is_refused(saved, day):
    path = saved(WAIVER("2999-01-01"))
    path.write_text(path.read_text().replace("2999-01-01", day))
    done = cpuaudit("report", path)
    assert done.status == 3 and f"'expires' is {day!r}" in done.stderr


def test_a_waiver_that_has_expired_since_the_scan_is_expired_everywhere(saved, judge, tmp_path):
    path = saved(WAIVER("2999-01-01"))
    checked = json_result.render(library.compare(library.load(path), library.load(path)))
    path.write_text(path.read_text().replace("2999", "2020"))
    (tmp_path / "checked.json").write_text(checked.replace("2999", "2020"))
    assert json.loads(path.read_text())["verdict"] == json.loads(checked)["verdict"] == "pass"
    report = library.load(path)
    assert report.verdict == "fail" and "expired on 2020-01-01" in report.notes[0]
    assert library.load(tmp_path / "checked.json").verdict == "fail"
    assert library.compare(report, judge(misplaced())).verdict == "fail"
