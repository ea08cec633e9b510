"""Which host of the history is which, and what a run says of the hosts that it did not read."""

import shutil
from dataclasses import replace

import pytest

import cpuaudit as library
from tests.support.cloud import Cloud
from tests.support.command import cpuaudit
from tests.support.hosts import Container, Host, healthy, misplaced
from tests.support.nights import UNREACHABLE, mended, time_of


@pytest.fixture
def run(nights):
    return lambda *words: cpuaudit(*words, "--history", nights.history, cwd=nights.folder)


def presence(nights):
    return {each.host: each.presence for each in nights.summary().hosts}


def test_one_subcloud_alone_is_never_taken_for_another_although_they_are_clones(nights):
    nights.record(1, a=misplaced())
    report = nights.check(2, b=mended())
    assert (report.verdict, report.findings, report.comparison.baseline) == ("pass", [], None)
    assert [each.hosts for each in nights.summary().faults] == [["a/controller-0"]]


def test_a_run_over_part_of_the_fleet_says_nothing_about_the_rest(nights):
    nights.record(1, a=misplaced(), b=healthy())
    report = library.compare(None, replace(nights.result(2, b=healthy()), systems=["b"]), history=nights.history)
    assert (report.verdict, [host.label for host in report.hosts]) == ("pass", ["b/controller-0"])
    history = nights.summary()
    assert [(day.hosts_read, day.hosts, day.faults) for day in history.trend] == [(2, 2, 1), (1, 2, 1)]
    assert [(each.host, each.last_read) for each in history.hosts][0] == ("a/controller-0", time_of(1))


def test_a_system_that_never_answered_is_listed_until_its_hosts_are_known(nights):
    nights.record(1, a=UNREACHABLE)
    assert presence(nights) == {"a": "never read"}
    nights.record(2, a=[healthy(), healthy("worker-0")])
    nights.record(3, a=UNREACHABLE)
    assert presence(nights) == {"a/controller-0": "away", "a/worker-0": "away"}


def test_a_folder_of_the_fleet_is_the_same_host_when_it_is_scanned_alone(nights, run):
    for site in ("north", "south"):
        misplaced().write(nights.folder / "fleet" / site / "controller-0")
    run("scan", "fleet/")
    mended().write(nights.folder / "fleet/south/controller-0")
    result = run("check", "fleet/south")
    assert result.status == 0 and "Fixed: monitor/mon-filebeat" in result.words
    assert "in the history, this is south/controller-0" in result.words
    assert [each.hosts for each in nights.summary().faults] == [["north/controller-0"]]


def test_dated_folders_of_one_host_are_one_host_and_a_namesake_with_other_pods_is_another(nights, run):
    other = Host([Container("shop/other-0"), Container("monitor/mon-filebeat-x2x9z", "filebeat")])
    for folder, host in {"monday": misplaced(), "tuesday": misplaced(), "elsewhere": other}.items():
        host.write(nights.folder / folder)
    assert [run("check", f"./{folder}").status for folder in ("monday", "tuesday", "elsewhere")] == [1, 0, 0]
    assert presence(nights) == {"controller-0": "read", "elsewhere/controller-0": "read"}
    assert [each.hosts for each in nights.summary().faults] == [["controller-0"]]


def test_a_host_that_the_same_targets_no_longer_lead_to_is_missed_until_it_is_retired(nights, run):
    for site, host in {"north": healthy(), "south": misplaced(), "west": healthy()}.items():
        host.write(nights.folder / "fleet" / site / "controller-0")
    run("check", "fleet/")
    shutil.rmtree(nights.folder / "fleet/south")
    run("scan", "fleet/")
    first, again = run("check", "fleet/"), run("check", "fleet/")
    assert first.status == 0 and "1 host is missing" in first.words and "Went away: south/controller-0" in first.words
    assert "--retire south/controller-0`" in first.words
    assert "1 known fault is open on 1 host" in again.words and "1 is away" in again.words
    misspelt = cpuaudit("history", nights.history, "--retire", "souht")
    assert misspelt.status == 2 and "did you mean 'south'" in misspelt.stderr
    retired = cpuaudit("history", nights.history, "--retire", "south")
    assert "There were 4 runs" in retired.words
    assert "no fault is open on the 2 hosts" in retired.words and run("check", "fleet/").status == 0
    misplaced().write(nights.folder / "fleet/south/controller-0")
    assert "Came back: south/controller-0" in run("check", "fleet/").words


def test_subclouds_go_away_and_come_back_over_ssh(nights, run, sshd):
    cloud = Cloud(sshd)
    central = cloud.add_central("north online\nsouth online\n")
    cloud.add_system("north")
    cloud.add_system("south", misplaced(), healthy("worker-0"))
    dcmanager, everything = central / "bin/dcmanager", ("check", "--via", "central", "--subclouds", *sshd.options)
    assert "There was nothing to compare with" in run(*everything).words
    dcmanager.write_text(dcmanager.read_text().replace("south online", "south offline"))
    away = run(*everything)
    assert away.status == 0 and "Went away: south/controller-0, south/worker-0" in away.words
    assert len(run(*everything).stdout.splitlines()) == 3
    assert run("check", "--via", "central", "--subcloud", "n*", *sshd.options).words.startswith(
        "PASS: nothing has changed in this part"
    )
    dcmanager.write_text(dcmanager.read_text().replace("offline", "online"))
    back = run("check", "--via", "central", "--subcloud", "south", *sshd.options)
    assert back.status == 0 and "Came back: south/controller-0, south/worker-0" in back.words
    assert len(run(*everything).stdout.splitlines()) == 3
    dcmanager.write_text(dcmanager.read_text().replace("south online\n", ""))
    assert "2 hosts are missing: south/controller-0, south/worker-0" in run(*everything, "--timeout", 200).words


def test_a_host_that_only_a_named_baseline_has_is_not_recorded_as_away(nights, run):
    nights.record(1, a=healthy(), b=healthy())
    run("check", nights.saved(2, a=healthy()), "--baseline", nights.saved(1, a=healthy(), b=healthy()))
    assert presence(nights) == {"a/controller-0": "read", "b/controller-0": "read"}


def test_an_address_that_does_not_answer_is_the_host_that_it_led_to(nights, run, sshd):
    sshd.add("site-a", misplaced(), port := sshd.start())
    assert run("check", "site-a", *sshd.options).status == 1
    away = run("check", "site-a", *sshd.options, "-p", 1)
    assert away.status == 3 and "Went away" in away.words and "Unchecked: monitor/mon-filebeat" in away.words
    assert presence(nights) == {"site-a/controller-0": "away"}
    back = run("check", "site-a", *sshd.options, "-p", port)
    assert back.status == 0 and "Came back: site-a/controller-0" in back.words
