"""What `check --history` and `cpuaudit history` show."""

import csv
import io
import json
import re
from dataclasses import replace
from datetime import date, datetime, timedelta, timezone

import jsonschema
import pytest

import cpuaudit as library
from cpuaudit.periods import first_day
from tests.render.scenes import HOSTILE
from tests.support.command import cpuaudit
from tests.support.hosts import Container, healthy, misplaced
from tests.support.nights import OFFLINE, UNREACHABLE, mended, time_of


def shop(**settings):
    return healthy("controller-0", Container("shop/cart-0", entry="0-1"), **settings)


@pytest.fixture
def check(nights):
    def run(night, *words, **systems):
        return cpuaudit("check", nights.saved(night, **systems), "--history", nights.history, *words)

    return run


@pytest.fixture
def month(nights):
    """North is mended and relapses; south is away from the 4th; west gets a fault with an upgrade on the 3rd."""
    for night, north in {1: misplaced(), 2: mended(), 3: mended(), 4: misplaced(), 9: misplaced()}.items():
        west = shop(kubernetes="1.25.3") if night >= 3 else healthy()
        nights.record(night, north=north, south=misplaced() if night < 4 else UNREACHABLE, west=west)
    return nights.history


def test_the_first_night_says_that_there_was_nothing_to_compare_with(check):
    clean, faulty = check(1, north=healthy()), check(1, south=misplaced())
    assert (clean.status, faulty.status) == (0, 1)
    assert all("There was nothing to compare with" in each.words for each in (clean, faulty))


def test_a_quiet_night_is_three_lines(nights, check):
    nights.record(1, north=misplaced(), south=shop(), west=healthy())
    nights.record(40, north=misplaced(), south=OFFLINE, west=healthy())
    tonight = {"north": misplaced(suffix="x2x9z"), "south": OFFLINE, "west": healthy()}
    result = check(41, **tonight)
    assert (result.status, result.stderr) == (0, "")
    assert result.stdout.splitlines() == [
        "PASS: nothing has changed since 2026-04-09 02:00 UTC.",
        "2 known faults are open on 2 hosts, the oldest since 2026-03-01.",
        "Read 2 of 3 hosts on 2026-04-10; 1 is away. --all has more.",
    ]
    assert "open for 40 days, since 2026-03-01" in check(41, "--all", **tonight).words


def test_a_waiver_that_is_about_to_expire_is_told_on_a_quiet_night(nights, check):
    policy = f"waivers: [{{rule: workload-on-platform, reason: ticket 7, expires: {date.today() + timedelta(3)}}}]"
    nights.record(1, north=misplaced(), policy=policy)
    assert 'The waiver "ticket 7" expires on' in check(2, north=misplaced(), policy=policy).words


def test_the_report_leads_with_what_changed(nights, check):
    legacy = healthy("controller-0", Container("legacy/agent-0", entry="0-1"))
    nights.record(1, north=misplaced(), south=shop(), east=healthy(), west=healthy(), far=legacy, near=healthy())
    nights.record(2, west=UNREACHABLE)
    said = check(3, north=mended(), south=shop(), east=shop(), west=healthy(), far=legacy, near=UNREACHABLE).words
    in_order = [
        "Since the last reading, 1 fault spread, 1 fault is fixed, 1 host went away, 1 host came back",
        "was on 1 host, now on 2; open for 2 days, since 2026-03-01",
        "Fixed: monitor/mon-filebeat is off the platform CPUs on north/controller-0 [was open for 2 days",
        "Went away: near/controller-0, last read on 2026-03-01",
        "Came back: west/controller-0, last read on 2026-03-01",
        "As before",
        "legacy/agent is pinned",
    ]
    assert re.search(".*".join(map(re.escape, in_order)), said), said
    assert "Cause: Kubelet treats the pods in namespace legacy" not in said


@pytest.mark.parametrize("format_name", ["table", "bug", "markdown", "junit", "html"])
def test_a_change_on_the_night_that_a_fault_began_stays_beside_it(nights, check, format_name):
    nights.record(1, north=healthy(), south=healthy())
    nights.record(2, north=shop(kubernetes="1.25.3"), south=healthy())
    result = check(5, "--all", "-f", format_name, north=shop(kubernetes="1.26.1"), south=healthy())
    beside = "open for 3 days, since 2026-03-02; the kubelet changed from v1.24.4 to v1.25.3 as it began"
    assert beside in result.words.replace("\\", "")


def test_checking_a_recorded_result_again_does_not_turn_it_green(nights, check):
    nights.record(1, north=healthy())
    nights.record(2, north=misplaced())
    assert [check(2, north=misplaced()).status for _ in range(2)] == [1, 1]
    assert check(3, north=misplaced()).status == 0
    assert check(2, north=misplaced()).status == 1


def test_a_fault_that_returns_fails_and_says_so(nights, check):
    nights.record(1, north=misplaced())
    nights.record(2, north=mended())
    result = check(3, north=misplaced())
    assert result.status == 1 and "1 fault returned" in result.words and "had ended on 2026-03-02" in result.words


def test_a_baseline_that_is_named_wins_and_the_run_is_still_recorded(nights, check):
    nights.record(2, north=misplaced())
    result = check(3, "--baseline", nights.saved(1, north=healthy()), north=misplaced())
    assert result.status == 1 and "open for 1 day" in result.words and nights.summary().runs == 2


def test_the_json_and_the_csv_have_first_seen(nights, check, pytestconfig):
    nights.record(1, north=healthy())
    nights.record(2, north=shop(kubernetes="1.25.3"))
    result = check(3, "-f", "json", "-o", nights.folder / "rows.csv", north=shop(kubernetes="1.25.3"))
    jsonschema.validate(
        result.json, json.loads((pytestconfig.rootpath / "cpuaudit/data/result.schema.json").read_text())
    )
    assert [each["first_seen"] for each in (*result.host["findings"], *result.json["faults"])] == [time_of(2)] * 2
    rows = csv.DictReader(io.StringIO((nights.folder / "rows.csv").read_text()))
    assert {row["pod"]: row["first_seen"] for row in rows if row["first_seen"]} == {"cart-0": time_of(2)}
    assert {each["first_seen"] for each in cpuaudit("scan", "--demo", "-f", "json").host["findings"]} == {None}


def test_history_says_what_is_open_what_changed_and_who_is_unread(month):
    result = cpuaudit("history", month)
    in_order = [
        "History: 2 faults are open on 3 of 3 hosts, the oldest since 2026-03-01.",
        "open for 8 days, since 2026-03-01; 1 of its hosts is away",
        "open for 6 days, since 2026-03-03 the kubelet changed from v1.24.4 to v1.25.3 as it began",
        "2026-03-04 returned: Kubelet treats the pods in namespace monitor",
        "went away: south/controller-0",
        "2026-03-02 fixed:",
        "south/controller-0, last read on 2026-03-03 02:00 UTC 2026-03-09: cannot connect to south",
        "2026-03-09 2 3 2 3 3 0",
    ]
    assert result.status == 0 and re.search(".*".join(map(re.escape, in_order)), result.words), result.stdout


def test_the_period_narrows_the_changes_and_the_trend_but_not_what_is_open(month):
    # Between the last two nights, so that the test holds in every time zone, and if midnight passes.
    days = (date.today() - date(2026, 3, 6)).days
    whole = cpuaudit("history", month, "-f", "json").json
    by_date, by_days = (
        cpuaudit("history", month, "--since", each, "-f", "json").json for each in ("2026-03-04", f"{days}d")
    )
    assert (by_date["faults"], by_date["trend"], by_date["runs"]) == (whole["faults"], whole["trend"][-2:], 2)
    assert {each["day"] for each in by_date["changes"]} == {"2026-03-04"}
    assert (by_days["trend"], by_days["runs"]) == (whole["trend"][-1:], 1)
    assert "There were 0 runs since" in cpuaudit("history", month, "--since", "1d").words
    assert cpuaudit("history", month, "--since", "a month").status == 2


def test_a_period_starts_on_a_day_in_utc():
    before, start, after = datetime.now(timezone.utc), first_day("30d"), datetime.now(timezone.utc)
    assert date.fromisoformat(start) + timedelta(days=30) in (before.date(), after.date())


def test_the_csv_has_every_row_of_the_json(month):
    document = cpuaudit("history", month, "-f", "json").json
    rows = list(csv.DictReader(io.StringIO(cpuaudit("history", month, "-f", "csv").stdout)))
    tables = ("faults", "findings", "changes", "hosts", "trend")
    assert [row["table"] for row in rows] == [table for table in tables for _ in document[table]]


@pytest.mark.parametrize("width", [390, 1280])
def test_the_page_plots_faults_and_hosts_read(month, open_page, width):
    cpuaudit("history", month, "-o", path := month.with_name("month.html"))
    with open_page(path, viewport={"width": width, "height": 800}) as page:

        def boxes(selector):
            return [each.bounding_box() for each in page.locator(selector).all()]

        faults, read = boxes(".plot.faults .value"), boxes(".plot.hosts_read .value")
        assert [round(2 * each["height"] / faults[-1]["height"]) for each in faults] == [1, 1, 2, 2, 2]
        assert [round(3 * each["height"] / read[0]["height"]) for each in read] == [3, 3, 3, 2, 2]
        carried = boxes(".plot.faults .backdrop")[3]  # over the nights with no run, which must not look like zero
        assert (round(carried["width"] / faults[3]["width"]), carried["height"]) == (5, faults[3]["height"])
        assert page.evaluate("document.documentElement.scrollWidth") <= width


def test_the_nightly_page_leads_with_what_changed(nights, check, open_page):
    nights.record(1, north=misplaced(), south=healthy())
    check(2, "-o", path := nights.folder / "tonight.html", north=misplaced(), south=shop())
    with open_page(path) as page:
        assert page.inner_text("#changes").startswith("New: shop/cart is pinned to platform CPUs 0-1 on south")
        assert "open for 1 day, since 2026-03-01" in page.inner_text("#faults")


def test_a_hosts_text_stays_text(nights, open_page):
    result = nights.result(1, north=misplaced())
    names = [*HOSTILE, "'); DROP TABLE hosts; --", "caf\udce9"]
    hosts = [replace(result.hosts[0], system=name) for name in names]
    for night in (1, 2):
        library.record(
            replace(result, hosts=[replace(each, taken_at=time_of(night)) for each in hosts]), nights.history
        )
    page, rows = nights.folder / "month.html", nights.folder / "month.csv"
    shown = cpuaudit("history", nights.history, "--all", "-o", page, "-o", rows)
    assert len(nights.summary().hosts) == len(names) and "\x1b" not in shown.stdout and ",=1+1" not in rows.read_text()
    with open_page(page) as opened:
        assert opened.locator("img").count() == 0 and HOSTILE[0] in opened.text_content("#open")


def test_the_python_api_scans_into_a_history(tmp_path):
    root, history = misplaced().write(tmp_path / "host"), tmp_path / "new/fleet.db"
    (finding,) = library.scan(root, history=history).findings
    assert [each.first_seen for each in library.load_history(history, since="1d").faults] == [finding.first_seen]
    assert isinstance(library.load_history(history), library.HistorySummary)
    for wrong in (lambda: library.record("x", history), lambda: library.load_history(history, since=30)):
        with pytest.raises(library.AuditError):
            wrong()


def test_the_manuals_queries_run(nights, month, pytestconfig):
    fixes, away = re.findall(r"(?s)```sql\n(.*?)```", (pytestconfig.rootpath / "docs/history.md").read_text())
    assert nights.rows(fixes) == [("north/controller-0", "monitor", "mon-filebeat", 1.0)]
    assert nights.rows(away) == [("south/controller-0", 2)]


def test_a_fix_or_a_spread_within_one_system_is_told(nights, check):
    nights.record(1, north=[misplaced("worker-0"), misplaced("worker-1", "t4k9z"), mended("worker-2")])
    fixed = check(2, north=[misplaced("worker-0"), mended("worker-1"), mended("worker-2")])
    assert "Fixed: monitor/mon-filebeat is off the platform CPUs on north/worker-1" in fixed.words
    swapped = check(3, north=[mended("worker-0"), mended("worker-1"), misplaced("worker-2", "t4k9z")])
    assert swapped.status == 0 and "1 fault spread and 1 fault is fixed" in swapped.words


def test_what_the_policy_changes_is_told_in_its_own_words(nights, check):
    nights.record(1, north=misplaced())
    policies = {
        "1 fault is now waived": "waivers: [{rule: workload-on-platform, reason: ticket 7}]",
        "1 fault is no longer waived": None,
        "1 fault is milder": "severity: {workload-on-platform: info}",
        "1 fault is worse": None,
    }
    for night, (words, policy) in enumerate(policies.items(), 2):
        assert f"Since the last reading, {words}." in check(night, north=misplaced(), policy=policy).words


def test_a_fault_is_as_old_as_on_a_host_that_is_away(nights, check):
    nights.record(1, north=misplaced(), south=healthy())
    nights.record(5, north=misplaced(), south=misplaced())
    assert "open for 5 days, since 2026-03-01" in check(6, north=OFFLINE, south=misplaced()).words


def test_readings_that_are_out_of_step_are_pointed_out(nights, check):
    assert "dated in the future" in check(99_999, north=mended()).words
    assert "has a newer reading of north/controller-0" in check(1, north=misplaced()).words
    assert "in the future" in cpuaudit("history", nights.history).words


def test_an_upgrade_that_hands_a_fault_to_another_rule_neither_fixes_nor_begins_it(check):
    check(1, north=shop(release="22.12"))
    words = check(4, north=shop(release="24.09")).words
    assert "Since the last reading, 1 fault is milder and 1 setting changed." in words
    assert "open for 3 days, since 2026-03-01" in words
    assert "as it began" not in words
