"""Whether two readings are of one host, and which of them counts."""

import textwrap

import pytest

import cpuaudit
from cpuaudit.model import identity
from cpuaudit.model.identity import Reading, Sameness
from cpuaudit.render import render
from tests.support.bundles import STAMP
from tests.support.cases import LATER, bundle_file, site, table, under, write
from tests.support.hosts import STATE, Container, Host, state_file

SAME, DIFFERENT, CANNOT_TELL = Sameness


def read(name, system=None, pods="a", **more):
    return Reading(name, system, frozenset(pods), **more)


def attempt(name, system=None, **more):
    return Reading(name, system, was_read=False, **more)


@pytest.mark.parametrize(
    ("one", "other", "answer"),
    [
        (read("w"), read("w"), SAME),
        (read("w"), read("W.example"), SAME),
        (read(None), read("w"), SAME),
        (read("w", "monday/north"), read("w", "north"), SAME),
        (read("w.east"), read("w.west"), DIFFERENT),
        (read("w"), read("x"), DIFFERENT),
        (read("w", "north"), read("w", "south", "b"), DIFFERENT),
        (read("w"), read("w", pods="b"), CANNOT_TELL),
        (read("w", "north", ""), read("w", "north", ""), CANNOT_TELL),
        (read("w", "north"), read("w", "south"), CANNOT_TELL),
        (read("w", "north", address="x"), read("w", "south", "b", address="x"), CANNOT_TELL),
        (attempt(None, "north", address="north"), read("w", "north", address="w"), SAME),
        (attempt("w", "north"), read("w", "north"), SAME),
        (attempt("192.0.2.1", address="192.0.2.1"), read("w", address="admin@192.0.2.1"), SAME),
        (attempt("192.0.2.1", address="192.0.2.1"), read("controller-0", "192.0.2.1"), SAME),
        (attempt("north", "central", address="north"), read("controller-0", "north"), SAME),
        (attempt(None, "north", via="east"), read("w", "north", via="west"), CANNOT_TELL),
        (attempt("w", address="./a"), read("w", address="./b"), CANNOT_TELL),
        (attempt("w", address="./case"), read("x", address="./case"), DIFFERENT),
        (attempt("w", "north"), read("x", "north"), DIFFERENT),
        (attempt(None, "north", address="north"), read("w", "south"), DIFFERENT),
    ],
)
def test_two_readings(one, other, answer):
    assert (identity.compare(one, other), identity.compare(other, one)) == (answer, answer)


@pytest.mark.parametrize(
    ("time", "other", "is_newer"),
    [
        ("2026-01-05T10:00:01", "2026-01-05T10:00:00", True),
        ("2026-01-05T10:00:00", "2026-01-05T10:00:00", False),
        ("2026-01-05T18:00:00", "2026-01-05T10:00:00+00:00", False),
        ("2026-01-08", "2026-01-05T10:00:00+00:00", True),
        ("2026-01-05", None, False),
    ],
)
def test_times_in_unknown_zones_are_ordered_only_when_far_apart(time, other, is_newer):
    assert (identity.is_newer(time, other), identity.is_newer(other, time)) == (is_newer, False)


@pytest.mark.parametrize(
    ("address", "host", "via", "system"),
    [
        ("subcloud17", "controller-1", "central", "subcloud17"),
        ("controller-1", "controller-1", "oam", "oam"),
        ("192.168.204.3", "controller-1", "oam", "oam"),
        ("controller", "controller-0", "oam", "oam"),
        ("alias", "worker-0", "oam", "oam"),
        ("192.0.2.1", "controller-0", None, "192.0.2.1"),
        ("controller-0", "controller-0", None, None),
    ],
)
def test_the_system_at_an_address(address, host, via, system):
    assert identity.system_at(address, host, via) == system


@pytest.fixture
def scan(tmp_path):
    return lambda files, **options: cpuaudit.scan(write(tmp_path / "case", files), **options)


GOOD, BAD, NAMESAKE = site("a"), site("a", faulty=True), site("b")


@pytest.mark.parametrize(("old", "new", "verdict"), [(BAD, GOOD, "pass"), (GOOD, BAD, "fail")])
def test_of_two_bundles_the_newer_counts(scan, old, new, verdict):
    report = scan({**bundle_file(old), **bundle_file(new, stamp=LATER)})
    assert (report.verdict, [host.taken_at[:10] for host in report.hosts]) == (verdict, ["2026-04-22"])
    assert "newest reading of controller-0 counts" in report.notes[0]
    assert "Read on 2026-04-22" in render(report, "table")


def test_a_newer_namesake_replaces_nothing(scan):
    report = scan({**bundle_file(BAD), **bundle_file(NAMESAKE, stamp=LATER)})
    assert [host.system for host in report.hosts] == [f"ALL_NODES_{STAMP}", f"ALL_NODES_{LATER}"]
    assert report.verdict == "fail" and "nothing shows that one replaces another" in report.notes[0]


def test_a_newer_reading_that_could_not_show_a_fault_does_not_replace_it(scan):
    def host(**settings):
        return Host([Container("kube-system/dns-0", entry="0-1"), Container("shop/web-0", **settings)])

    report = scan({**bundle_file(host(threads=["0"])), "t.txt": table(host(), "2026-04-22")})
    assert (report.verdict, len(report.hosts)) == ("fail", 2)


@pytest.mark.parametrize("is_reply", [False, True])
@pytest.mark.parametrize(("old", "new", "verdict"), [(BAD, GOOD, "pass"), (GOOD, BAD, "fail"), (BAD, NAMESAKE, "fail")])
def test_tables_go_by_their_times_and_not_by_their_order(scan, old, new, verdict, is_reply):
    earlier, later = table(old), table(new, "2026-01-19")
    assert scan({"mail": later + textwrap.indent(earlier, "> ") if is_reply else earlier + later}).verdict == verdict


def session(host, *paths, date=None):
    commands = [f"date\n{date}\n"] if date else []
    commands += [f"cat /{path}\n{host.contents()[path]}\n" for path in paths]
    return "".join(f"{host.name}:~$ {command}" for command in commands)


SETTINGS = ("etc/platform/worker_reserved.conf", "var/log/daemon.log")


@pytest.mark.parametrize("order", [(BAD, GOOD), (GOOD, BAD)], ids=["bad first", "good first"])
def test_of_state_files_without_times_the_worse_decides(scan, order):
    report = scan({"p": session(BAD, SETTINGS[0]) + "".join(session(host, STATE, SETTINGS[1]) for host in order)})
    assert (report.verdict, len(report.hosts)) == ("fail", 2) and "so each of them counts" in report.notes[0]


def test_the_output_of_date_orders_state_files(scan):
    before = session(BAD, *SETTINGS, STATE, date="Mon Jan  5 10:15:00 UTC 2026")
    after = session(GOOD, *SETTINGS, STATE, date="Mon Jan  5 11:00:00 UTC 2026")
    assert [scan({"p": text}).verdict for text in (before + after, after + before)] == ["pass", "pass"]


def test_a_namesake_in_one_paste_keeps_its_own_settings(scan):
    other = Host([Container("kube-system/other-0", entry="0-3")], platform="0-3")
    report = scan({"p": session(GOOD, *SETTINGS, STATE) + session(other, *SETTINGS, STATE)})
    assert [str(host.cpus.platform) for host in report.hosts] == ["0-1", "0-3"]


@pytest.mark.parametrize(
    ("layout", "verdict"),
    [("{state}{table}", "pass"), ("{table}{state}", "incomplete"), ("{state}\nFrom: support\n{table}", "incomplete")],
)
def test_an_entry_that_a_table_lacks_has_exited_only_if_the_table_is_later(scan, layout, verdict):
    state = state_file(GOOD.pool, {GOOD.containers[0].uid: {"main": "0-1"}, BAD.containers[1].uid: {"new": "0-1"}})
    assert scan({"p": layout.format(state=f"{state}\n", table=table(GOOD))}).verdict == verdict


def test_copies_in_folders_of_other_names_both_count(scan):
    report = scan({**under("before", BAD.contents()), **under("after", GOOD.contents())})
    assert (report.verdict, [host.system for host in report.hosts]) == ("fail", ["after", "before"])


def test_an_old_table_does_not_backdate_a_state_file(scan):
    loose = {"now.txt": session(BAD, *SETTINGS, STATE), "january.txt": table(GOOD)}
    assert scan({**loose, **bundle_file(GOOD, stamp=LATER)}).verdict == "fail"


@pytest.mark.parametrize(
    "later",
    [
        session(GOOD, *SETTINGS, STATE, date="Mon Jan  5 12:00:00 UTC 2026"),
        session(GOOD, *SETTINGS, STATE, date="Mon Feb  2 12:00:00 PST 2026").replace(f"cat /{STATE}", "cat backup"),
    ],
    ids=["another zone", "a backup"],
)
def test_a_date_that_proves_no_order(scan, later):
    assert scan({"p": session(BAD, *SETTINGS, STATE, date="Mon Jan  5 10:00:00 PST 2026") + later}).verdict == "fail"


def test_a_second_download_of_an_old_bundle_is_replaced_too(scan):
    old = bundle_file(BAD)
    again = {name.replace(".tar", " (1).tar"): content for name, content in old.items()}
    assert scan({**old, **again, **bundle_file(GOOD, stamp=LATER)}).verdict == "pass"
