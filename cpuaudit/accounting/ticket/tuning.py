"""The kernel's settings for a pod's CPUs. They are shown as facts: which ones a workload needs is its vendor's word."""

from __future__ import annotations

from collections.abc import Iterator
from typing import NamedTuple

from cpuaudit.accounting.ticket.subject import Subject
from cpuaudit.model.cpuset import CpuSet
from cpuaudit.model.facts import value_of
from cpuaudit.parsers import tuning
from cpuaudit.sources.evidence import Kind
from cpuaudit.text import grouped


class Setting(NamedTuple):
    """One setting, and those of the pod's CPUs that it covers. None is unknown."""

    name: str
    value: str | None = None
    cpus: CpuSet | None = None


def settings(subject: Subject) -> Iterator[Setting]:
    capture, cpus, online = subject.readings.capture, subject.cpus, subject.node.online
    command_line = capture.of(Kind.BOOT_OPTIONS)
    options = tuning.boot_options(command_line[-1], max(online or cpus)) if command_line else {}
    listed = {name: option.cpus for name, option in options.items()}

    # With only the flag managed_irq or nohz, isolcpus leaves the scheduler's own list empty.
    isolated = value_of(subject.node.topology.isolated)
    if listed.get("isolcpus"):
        yield _covering("isolcpus", cpus, listed["isolcpus"], options["isolcpus"].text)
    else:
        yield _covering("isolcpus", cpus, listed.get("isolcpus") if isolated is None else isolated)

    tickless = tuning.tickless(capture.of(Kind.TICKLESS))
    if tickless is None:
        tickless = listed.get("nohz_full")
    yield _covering("nohz_full", cpus, tickless)

    # The kernel offloads the RCU callbacks of every nohz_full CPU too.
    offloaded = listed.get("rcu_nocbs")
    if tickless and (offloaded is not None or cpus <= tickless):
        offloaded = CpuSet.union((offloaded, tickless))
    yield _covering("rcu_nocbs", cpus, offloaded)

    yield _governor(cpus, tuning.governors(capture.of(Kind.GOVERNORS)))


def _covering(name: str, cpus: CpuSet, listed: CpuSet | None, option: str = "") -> Setting:
    if listed is None:
        return Setting(name)
    covered = cpus & listed
    value = "yes" if covered == cpus else f"only {covered.in_words}" if covered else "no"
    return Setting(name, f"{value} ({option})" if option else value, covered)


def _governor(cpus: CpuSet, governors: dict[int, str]) -> Setting:
    if not any(cpu in governors for cpu in cpus):
        return Setting("governor")
    groups = grouped(cpus, governors.get)
    parts = [f"{governors.get(group[0], 'unknown')} on {CpuSet.of(group).in_words}" for group in groups]
    known = CpuSet.of(governors) & cpus
    return Setting("governor", "; ".join(parts) if len(parts) > 1 else governors[min(cpus)], known)
