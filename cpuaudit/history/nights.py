"""What `--history` does: record runs, and compare one with the nights before it."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from dataclasses import replace
from datetime import datetime, timezone

from cpuaudit.errors import AuditError, UsageError
from cpuaudit.gate.baseline import NOT_SCANNED, Criteria, as_scanned, compare, compare_hosts, was_not_tried
from cpuaudit.gate.present import PresentByHost
from cpuaudit.history import baseline, dating, ledger, store
from cpuaudit.history.known_hosts import KnownHosts
from cpuaudit.history.recording import Recorded, Recorder
from cpuaudit.history.run import Origin, Run
from cpuaudit.model import identity
from cpuaudit.model.report import SCHEMA, Host, Report
from cpuaudit.rules.verdict import decide
from cpuaudit.scanning.scanner import INTERRUPTED
from cpuaudit.text import grouped, in_natural_order, listing, shell_word, unknown_name


def record(path: str, runs: list[Run]) -> list[Report]:
    """Record some runs, all or none, and return their results with the history's dates."""
    if any(INTERRUPTED in run.report.problems for run in runs):
        raise AuditError(f"{path} takes only whole runs, and this one was interrupted; run it again")
    with store.writing(path) as db:
        recorder = Recorder(db)
        recorded = [recorder.add(run) for run in runs]
        for system in grouped(recorder.known.by_id.values(), lambda known: known.system):
            if starts := [recorder.replay_from[each.id] for each in system if each.id in recorder.replay_from]:
                ledger.play(db, recorder.outlines, system, min(starts))
        return [_with_notes(dating.dated(db, recorder.known, each), each, path) for each in recorded]


def _record_or_say_why_not(path: str, run: Run) -> Report:
    """Record a run. If that fails, its result is still returned, and cannot pass."""
    try:
        return record(path, [run])[0]
    except AuditError as error:
        return replace(run.report, problems=[*run.report.problems, f"nothing was recorded: {error}"]).decided()


def scan(path: str, take_scan: Callable[[], Report]) -> Report:
    """Scan, and record the run. A history that cannot be used is refused first, since a scan may take long."""
    store.create(path)
    return _record_or_say_why_not(path, Run.of(take_scan(), Origin.SCANNED))


def check(path: str, before: Report | None, run: Run, criteria: Criteria) -> Report:
    """Compare a run with a baseline, or else each host with its own last good reading. Then record the run."""
    store.create(path)
    report = compare(before, run.report, criteria) if before else _compare_with_history(path, run, criteria)
    return _record_or_say_why_not(path, replace(run, report=report))


def _compare_with_history(path: str, run: Run, criteria: Criteria) -> Report:
    run = replace(run, report=decide(as_scanned(run.report), criteria.policy))
    with store.reading(path) as db:
        earlier = baseline.of(db, run)
    report = compare_hosts(path if earlier else None, earlier, run.report, criteria, PresentByHost(run.report.hosts))
    assert report.comparison
    hosts = [_with_its_cause(host, path) for host in report.hosts]
    return replace(report, hosts=hosts, comparison=replace(report.comparison, history=path)).decided()


def _with_its_cause(host: Host, path: str) -> Host:
    """Say why a host was not read. One that was not even tried is `missing`, which does not fail the check."""
    if host.was_read:
        return host
    if not was_not_tried(host):
        return replace(host, gaps=[gap.removeprefix(f"{NOT_SCANNED}: ") for gap in host.gaps])
    command = f"cpuaudit history {shell_word(path)} --retire {shell_word(host.label)}"
    cause = f"the same targets no longer lead to it; if it is out of service, run `{command}`"
    return replace(host, status="missing", gaps=[cause])


def retire(path: str, names: list[str]) -> list[str]:
    """Record that some hosts or systems have been taken out of service, and return the hosts' labels."""
    with store.reading(path) as db:
        known = [each for each in KnownHosts(db).by_id.values() if not each.is_alias]
    choices = {name for each in known for name in (each.label, each.system) if name}
    if unknown := next((name for name in names if name not in choices), None):
        raise UsageError(unknown_name("host or system", unknown, in_natural_order(choices)))
    chosen = [each for each in known if each.label in names or each.system in names]
    hosts = [Host(each.name, each.system, each.source, "gone", gaps=["it was retired"]) for each in chosen]
    now = Run.of(Report(SCHEMA, "incomplete", hosts), Origin.RETIRED)
    record(path, [replace(now, undated_at=max(now.undated_at, *(each.last_read or "" for each in chosen)))])
    return [each.label for each in chosen]


def _with_notes(report: Report, recorded: Recorded, path: str) -> Report:
    return replace(report, notes=list(dict.fromkeys((*report.notes, *_notes(recorded, path)))))


def _notes(recorded: Recorded, path: str) -> Iterator[str]:
    run = recorded.run
    if not recorded.is_new:
        yield f"{path} already had the run of {run.taken_at}, so nothing was added"
        return
    read = [(host, known) for host, known in zip(run.report.hosts, recorded.hosts) if known and host.was_read]
    if renamed := [known.label for host, known in read if known.system and not host.system]:
        yield f"in the history, this is {listing(renamed, 3)}"
    if behind := [host.label for host, known in read if run.time_of(host) < (known.last_read or "")]:
        yield f"{path} has a newer reading of {listing(behind, 3)}, so this is not how things stand now"
    now = datetime.now(timezone.utc).isoformat()
    if ahead := [host.label for host, _ in read if identity.is_newer(run.time_of(host)[:19], now)]:
        yield f"the evidence of {listing(ahead, 3)} is dated in the future, so later scans will not replace it"
