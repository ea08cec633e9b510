"""Compares two reports by workload, so that a rollout that only renames pods is no change."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from dataclasses import replace

from cpuaudit.audit import failed_host
from cpuaudit.result import Change, Comparison, Difference, FailOn, Finding, Host, Report, reaches, verdict_of
from cpuaudit.rules import rank

InScope = Callable[["str | None", "str | None"], bool]  # by namespace and workload
_Key = tuple[object, ...]


def compare(before: Report | None, after: Report, fail_on: FailOn, in_scope: InScope = lambda *_: False) -> Report:
    """New findings fail. So do old ones that are in scope: running a pipeline again must not turn it green."""
    earlier = before.hosts if before else []
    pairing = _Pairing(earlier, after.hosts)
    known: dict[_Key, list[Finding]] = {}
    for host in earlier:
        for finding in filter(_is_present, host.findings):
            known.setdefault(pairing.key(host, finding), []).append(finding)

    def settled(host: Host, finding: Finding) -> Finding:
        # One that got worse, or lost its waiver, is news.
        as_bad = (
            old for old in known.get(pairing.key(host, finding), ()) if rank(old.severity) <= rank(finding.severity)
        )
        is_new = not any(finding.waiver or not old.waiver for old in as_bad)
        counts = is_new or in_scope(finding.namespace, finding.workload)
        fails = counts and not finding.waiver and reaches(finding.severity, fail_on)
        return replace(finding, change="new" if is_new else "unchanged", fails=fails)

    hosts = {
        id(host): replace(host, findings=[settled(host, finding) for finding in filter(_is_present, host.findings)])
        for host in after.hosts
    }
    current = {pairing.key(host, finding) for host in after.hosts for finding in filter(_is_present, host.findings)}
    for old_host in earlier:
        now = pairing.successor(old_host)
        for finding in filter(_is_present, old_host.findings):
            if pairing.key(old_host, finding) not in current:
                absent = failed_host(
                    old_host.name, old_host.source, "in the baseline, but not scanned now", old_host.system
                )
                change: Change = "fixed" if now and _was_checked(now, finding) else "unchecked"
                hosts.setdefault(id(now or old_host), absent).findings.append(
                    replace(finding, change=change, fails=False)
                )
    sources = ", ".join(dict.fromkeys(host.source for host in earlier))
    comparison = Comparison(sources or None, list(_differences(earlier, after.hosts, pairing)), None)
    compared = list(hosts.values())
    return replace(
        after, verdict=verdict_of(compared, after.problems), hosts=compared, fail_on=fail_on, comparison=comparison
    )


def _is_present(finding: Finding) -> bool:
    return finding.present


def _was_checked(now: Host, finding: Finding) -> bool:
    """A finding that is gone is fixed only if it would have been seen."""
    has_witness = finding.witness is None or finding.witness in now.witnesses
    is_covered = now.status in ("audited", "not-applicable")
    return is_covered and has_witness and all(skipped.rule != finding.rule for skipped in now.skipped)


class _Pairing:
    """Which host of the baseline is which now. A system's name counts only where there are several."""

    def __init__(self, before: list[Host], after: list[Host]) -> None:
        self._by_system = any(
            len({host.system for host in hosts if host.status != "failed"}) > 1 for hosts in (before, after)
        )
        self._lone = len(before) == len(after) == 1 and not (before[0].name and after[0].name)
        self._after = {self._identity(host): host for host in after}
        # A host that did not answer is known only by its target.
        self._silent = {host.source: host for host in after if host.status in ("failed", "gone")}

    def system(self, host: Host) -> str | None:
        return host.system if self._by_system else None

    def _identity(self, host: Host) -> _Key:
        return () if self._lone else (self.system(host), host.name or host.source)

    def successor(self, host: Host) -> Host | None:
        return self._after.get(self._identity(host)) or self._silent.get(host.source)

    def key(self, host: Host, finding: Finding) -> _Key:
        return (
            (self.system(host), finding.id) if finding.pod else (self._identity(host), finding.rule, finding.container)
        )


def _differences(before: list[Host], after: list[Host], pairing: _Pairing) -> Iterator[Difference]:
    for old in before:
        new = pairing.successor(old)
        for what, was, now in (
            ("platform CPUs", old.cpus.platform, new and new.cpus.platform),
            ("CPU manager policy", old.cpu_manager_policy, new and new.cpu_manager_policy),
        ):
            if was and now and was != now:
                yield Difference(old.label, what, str(was), str(now))
    old_pools, new_pools = _pools(before, pairing), _pools(after, pairing)
    for subject in sorted(old_pools.keys() & new_pools.keys()):
        if old_pools[subject] != new_pools[subject]:
            yield Difference(subject, "pool", *(", ".join(sorted(pools[subject])) for pools in (old_pools, new_pools)))


def _pools(hosts: list[Host], pairing: _Pairing) -> dict[str, set[str]]:
    found: dict[str, set[str]] = {}
    for host in hosts:
        for each in host.containers:
            if each.namespace and each.state != "exited" and each.pool != "unknown":
                subject = "/".join(filter(None, (pairing.system(host), each.namespace, each.workload, each.container)))
                found.setdefault(subject, set()).add(each.pool)
    return found
