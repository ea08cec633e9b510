"""The file: what is imported, what is refused, and what a crash, a full disk or a second run leaves of it."""

import os
import shutil
import signal
import sqlite3
import subprocess
import sys
from contextlib import closing

import pytest

import cpuaudit as library
from tests.support.command import COMMAND, cpuaudit, scan
from tests.support.hosts import healthy, misplaced
from tests.support.nights import mended, time_of
from tests.support.tools import FIXTURES

SAMPLES = FIXTURES / "formats"
# Runs the command, and kills it at the statement whose number is the first argument. With so small a cache, SQLite
# has written to the file by then.
KILLED = """if True:
    import itertools, os, signal, sqlite3, sys
    from cpuaudit.cli import main
    connect, last, numbers = sqlite3.connect, int(sys.argv.pop(1)), itertools.count()
    def doomed(*arguments, **options):
        db = connect(*arguments, **options)
        db.execute("PRAGMA cache_size = 1")
        db.set_trace_callback(lambda _: next(numbers) == last and os.kill(os.getpid(), signal.SIGKILL))
        return db
    sqlite3.connect = doomed
    main()
"""


def test_importing_a_result_twice_changes_no_byte(nights):
    saved = nights.saved(1, a=misplaced())
    first = cpuaudit("report", saved, "--history", nights.history, "-o", nights.folder / "again.json")
    stored = nights.history.read_bytes()
    for path in (saved, nights.folder / "again.json"):
        again = cpuaudit("report", path, "--history", nights.history)
        assert (again.status, nights.history.read_bytes()) == (first.status, stored)
        assert "so nothing was added" in again.words


@pytest.mark.parametrize("command", ["scan", "check"])
def test_a_run_is_known_again_by_the_result_that_it_saved(nights, command):
    root, saved = misplaced().write(nights.folder / "host"), nights.folder / "saved.json"
    cpuaudit(command, root, "--history", nights.history, "-o", saved)
    os.utime(saved, (0, 0))
    cpuaudit("report", saved, "--history", nights.history)
    assert nights.summary().runs == 1


def test_several_results_are_each_a_run_of_their_own(nights):
    paths = [nights.saved(night, a=host) for night, host in ((3, misplaced()), (1, misplaced()), (2, mended()))]
    result = cpuaudit("report", *paths, "--history", nights.history, "-f", "json")
    assert [each["first_seen"] for each in result.host["findings"]] == [time_of(3)]
    assert [day.faults for day in nights.summary().trend] == [1, 0, 1]


@pytest.mark.parametrize(
    ("result", "capture"), [("result-1.json", "capture-1.tar.gz"), ("result-1-of-1.1.0.json", "capture-2.tar.gz")]
)
def test_a_result_of_an_earlier_release_is_imported_and_is_a_baseline(nights, result, capture):
    old = shutil.copy(SAMPLES / result, nights.folder)
    os.utime(old, (1e9, 1e9))
    imported = cpuaudit("report", old, "--history", nights.history, "-f", "json").json
    before = nights.summary()
    checked = cpuaudit("check", SAMPLES / capture, "--history", nights.history, "--policy", SAMPLES / "policy-1.yaml")
    after = nights.summary()
    assert checked.status == 0 and len(after.hosts) == len(imported["hosts"])
    assert {each.first_seen for each in after.findings} == {each.first_seen for each in before.findings}
    assert after.trend[0].faults == after.trend[-1].faults > 0


def test_undated_evidence_gets_the_time_of_its_scan_and_says_so(nights):
    result = cpuaudit("scan", "--demo", "--history", nights.history)
    assert "does not say when it was read, so the history takes it as read on" in result.words
    assert "had no date" in nights.summary().notes[0]


def test_a_scan_of_one_namespace_records_the_whole_host_and_its_saved_result_is_refused(nights):
    root, part = misplaced().write(nights.folder / "host"), nights.folder / "part.json"
    assert scan(root, "-n", "shop", "--history", nights.history, "-o", part).status == 0
    assert len(nights.summary().faults) == 1
    for command in ("report", "check"):
        result = cpuaudit(command, part, "--history", nights.history)
        assert result.status == 2 and "would look fixed" in result.stderr


def test_a_plan_is_refused(nights):
    plan = nights.folder / "plan.json"
    cpuaudit("plan", healthy().write(nights.folder / "host"), "--set", "platform-cpus=0-3", "-o", plan)
    result = cpuaudit("report", plan, "--history", nights.history)
    assert (result.status, nights.history.exists()) == (2, False) and "a plan" in result.stderr


def another_database(path):
    with closing(sqlite3.connect(path)) as db:
        db.executescript("PRAGMA journal_mode = WAL; CREATE TABLE runs (id)")


def a_newer_history(path):
    shutil.copy(SAMPLES / "history-1.db", path)
    with closing(sqlite3.connect(path)) as db:
        db.execute("PRAGMA user_version = 2")


NO_HISTORIES = {
    "text": (lambda path: path.write_text("notes\n"), "is not a cpuaudit history"),
    "result": (lambda path: shutil.copy(SAMPLES / "result-1.json", path), "is not a cpuaudit history"),
    "database": (another_database, "is not a cpuaudit history"),
    "newer": (a_newer_history, "format 2"),
    "cut short": (lambda path: path.write_bytes((SAMPLES / "history-1.db").read_bytes()[:9000]), "is damaged"),
}


@pytest.mark.parametrize("kind", NO_HISTORIES)
def test_a_file_that_is_no_history_of_ours_is_refused_by_name_and_left_alone(tmp_path, kind):
    make, cause = NO_HISTORIES[kind]
    make(path := tmp_path / "fleet.db")
    before = path.read_bytes()
    for words in (["scan", "--demo"], ["check", "--demo"], ["report", SAMPLES / "result-1.json"], ["history"]):
        result = cpuaudit(*words, *["--history"] * (words != ["history"]), path)
        assert (result.status, result.stdout) == (2, "") and str(path) in result.stderr and cause in result.stderr
    assert (path.read_bytes(), os.listdir(tmp_path)) == (before, ["fleet.db"])


def test_other_wrong_names(tmp_path):
    wrong = [
        ["history", "absent.db"],
        ["scan", "--demo", "--history", "."],
        ["scan", "--demo", "--history", ""],
        ["scan", "--demo", "--history", "both.json", "-o", "both.json"],
    ]
    assert [cpuaudit(*words, cwd=tmp_path).status for words in wrong] == [2] * 4 and os.listdir(tmp_path) == []


@pytest.mark.parametrize("has_a_night", [False, True])
def test_a_run_that_is_killed_is_recorded_whole_or_not_at_all(nights, has_a_night):
    sites = "abcd"
    if has_a_night:
        nights.record(1, **dict.fromkeys(sites, misplaced()))
    else:
        nights.history.touch()
    saved, start = nights.saved(2, **dict.fromkeys(sites, mended())), nights.history.read_bytes()
    words, torn = ["report", saved, "--history", nights.history], 0
    cpuaudit(*words)
    whole = nights.summary()
    for statement in range(5, 1000, 19):
        nights.history.write_bytes(start)
        done = subprocess.run([sys.executable, "-c", KILLED, str(statement), *words], capture_output=True)
        if done.returncode != -signal.SIGKILL:
            break
        torn += nights.history.read_bytes() != start
        assert "so nothing was added" not in cpuaudit(*words).words
        assert nights.summary() == whole and nights.rows("PRAGMA integrity_check") == [("ok",)]
    assert torn > 2 and done.returncode == 0


@pytest.mark.skipif(os.geteuid() != 0, reason="it mounts a small file system, which needs root")
@pytest.mark.parametrize(
    ("command", "host", "status"),
    [("scan", mended(), 3), ("check", mended(), 3), ("scan", misplaced(suffix="x2x9z"), 1)],
)
def test_on_a_full_disk_the_report_is_still_shown_and_cannot_pass(nights, command, host, status):
    root, disk = misplaced().write(nights.folder / "host"), nights.folder / "disk"
    scan(root, "--history", nights.history)
    host.write(root)
    disk.mkdir()
    script = """mount -t tmpfs -o size=1m none disk && cp fleet.db disk && cat /dev/zero > disk/filler 2> /dev/null
        "$@" --history disk/fleet.db; status=$?; cmp fleet.db disk/fleet.db && exit $status"""
    words = ["unshare", "-m", "sh", "-c", script, "sh", *COMMAND, command, root]
    done = subprocess.run(words, cwd=nights.folder, capture_output=True, text=True)
    said = " ".join(done.stdout.split())
    assert done.returncode == status and "nothing was recorded" in said and "disk is full" in said
    assert "containers judged" in said and "differ" not in said


def test_runs_at_once_are_all_recorded(nights):
    paths = [nights.saved(night, a=misplaced() if night < 4 else mended()) for night in range(1, 7)]
    commands = [[*COMMAND, "report", path, "--history", nights.history] for path in paths * 2]
    started = [subprocess.Popen(each, stdout=subprocess.DEVNULL) for each in commands]
    assert [each.wait() for each in started] == [1, 1, 1, 0, 0, 0] * 2
    assert nights.summary().runs == 6 and nights.stories() == [("a/controller-0", "found", 1, 3, 4, "fixed")]


def test_a_run_waits_for_the_one_that_is_writing(nights):
    nights.record(1, a=healthy())
    command = [*COMMAND, "report", nights.saved(2, a=healthy()), "--history", nights.history]
    with closing(sqlite3.connect(nights.history, isolation_level=None)) as db:
        db.execute("BEGIN EXCLUSIVE")
        waiting = subprocess.Popen(command, stdout=subprocess.DEVNULL)
        with pytest.raises(subprocess.TimeoutExpired):
            waiting.wait(2)
    assert waiting.wait() == 0 and nights.summary().runs == 2


def test_two_scans_in_one_second_are_two_runs(nights):
    root = misplaced().write(nights.folder / "host")
    verdicts = [library.compare(None, library.scan(root), history=nights.history).verdict for _ in range(3)]
    assert verdicts == ["fail", "pass", "pass"] and nights.summary().runs == 3
