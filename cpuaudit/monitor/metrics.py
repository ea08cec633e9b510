"""A host's result as gauges, the same for collectd and for Prometheus. No series is about one pod."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator
from typing import NamedTuple, get_args

from cpuaudit.model.containers import Pool
from cpuaudit.model.report import Host
from cpuaudit.rules import HOST_RULES

HELP = {
    "health": "1 if the host's evidence could be read",
    "audited": "1 if the evidence accounts for every container",
    "findings": "Findings by severity and rule; waived ones have the severity waived",
    "containers": "Containers by pool",
    "on_platform": "Containers that are confined to platform CPUs or hold one, by namespace",
    "cpus": "The size of each pool; free is what can still be handed out exclusively",
    "unnamed": "Containers with no name",
}


class Gauge(NamedTuple):
    """One sample of a metric."""

    name: str
    labels: tuple[tuple[str, str], ...]
    value: float

    @property
    def rule(self) -> str | None:
        return dict(self.labels).get("rule")


def gauges(host: Host) -> Iterator[Gauge]:
    yield Gauge("health", (), not host.evidence_lost)
    findings = Counter((each.standing, each.rule) for each in host.findings if each.present)
    # A finding is true however little was read, but a zero is a guess unless its rule ran in full.
    findings.update({(rule.severity, rule.name): 0 for rule in HOST_RULES if host.run_of(rule.name).is_full})
    for (severity, rule), number in sorted(findings.items()):
        yield Gauge("findings", (("severity", severity), ("rule", rule)), number)
    if host.evidence_lost:
        return
    yield Gauge("audited", (), host.status != "partial")
    yield Gauge("unnamed", (), len(host.unnamed))
    present = [container for container in host.containers if container.state != "exited"]
    by_pool = Counter(container.pool for container in present)
    for pool in get_args(Pool):
        yield Gauge("containers", (("pool", pool),), by_pool[pool])
    for pool in ("platform", "shared", "exclusive", "isolated", "free"):
        if (cpus := getattr(host.cpus, pool)) is not None:
            yield Gauge("cpus", (("pool", pool),), len(cpus))
    for namespace, number in sorted(Counter(each.namespace for each in host.on_platform if each.namespace).items()):
        yield Gauge("on_platform", (("namespace", namespace),), number)
