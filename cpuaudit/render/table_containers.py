"""The terminal's lists of one host's containers and CPU pools."""

from __future__ import annotations

from cpuaudit.model.cpuset import CpuSet
from cpuaudit.model.report import ContainerResult, Host
from cpuaudit.render.layout import TextPage, aligned
from cpuaudit.render.view import hosts
from cpuaudit.text import count, duration, grouped, listing

_WIDEST_CELL = 24
_NAMES = ["NAMESPACE", "POD", "CONTAINER"]
_FACTS = ["ID", "STATE", "QOS", "SHARES", "USED", "CPUS", "VERDICT", "WHY"]


def add(page: TextPage, host: Host, *, with_pools: bool) -> None:
    """Add what --all shows of a host."""
    if host.containers:
        _containers(page, host)
    if host.known_cpus and with_pools:
        _pools(page, host)


def add_assignments(page: TextPage, host: Host) -> None:
    """Add what kubelet has handed out, which even a part of the evidence shows."""
    rows = [["shared pool", str(host.cpus.shared)]] if host.cpus.shared else []
    for alike in grouped((each for each in host.containers if each.assigned), lambda each: each.assigned):
        names = ["/".join(filter(None, _names(each))) or (each.id or "")[:13] or "unnamed" for each in alike]
        rows.append([listing(names, 3) if len(names) <= 3 else count(len(names), "container"), str(alike[0].assigned)])
    if rows:
        page.heading(f"What kubelet has assigned on {host.label}")
        for holder, cpus in rows:
            page.say(f"{holder}: {cpus}", 2)


def _text(value: object) -> str:
    return "-" if value is None or not str(value) else str(value)


def _names(container: ContainerResult) -> list[str | None]:
    return [container.namespace, container.pod or container.pod_uid, container.container]


def _containers(page: TextPage, host: Host) -> None:
    """A row for each container, with its names on a line above if the page is too narrow."""
    verdicts = hosts.Verdicts(host)
    footnotes: dict[str, str] = {}

    def footnote(text: str) -> str:
        return footnotes.setdefault(text, f"[{len(footnotes) + 1}]")

    def cpus_of(each: ContainerResult) -> str | None:
        cpus = hosts.cpus_of(each)
        if not cpus:
            return None
        named = hosts.named_cpus(host, cpus)
        return named if len(named) <= _WIDEST_CELL else f"{len(cpus)} CPUs {footnote(cpus.in_words)}"

    def facts_of(each: ContainerResult) -> list[str]:
        used = None if each.cpu_seconds is None else duration(each.cpu_seconds)
        cells = (each.id and each.id[:13], each.state, each.qos, each.shares, used, cpus_of(each))
        return [*map(_text, cells), verdicts.word(each), footnote(each.why)]

    page.heading(f"Containers on {host.label}")
    wide = [[*_NAMES, *_FACTS], *([*map(_text, _names(each)), *facts_of(each)] for each in host.containers)]
    if 2 + max(map(len, aligned(wide))) <= page.width:
        page.columns(wide)
    else:
        heading, *lines = aligned([row[len(_NAMES) :] for row in wide], gap=" ")
        page.verbatim(heading, 4)
        for each, line in zip(host.containers, lines):
            page.say(" ".join(filter(None, _names(each))) or "unnamed", 2, tone="")
            page.verbatim(line, 4)
    for text, mark in footnotes.items():
        page.say(f"{mark} {text}", 2)


def _pools(page: TextPage, host: Host) -> None:
    pools, everything = host.pools(), host.known_cpus
    held = CpuSet.union((host.cpus.isolated_granted, *(container.assigned for container in host.containers)))
    shown = {"total": everything}
    for name in ("platform", "exclusive", "shared"):
        if getattr(host.cpus, name) is not None:
            shown[name] = pools[name]
    if host.cpus.isolated is not None:
        shown.update({"isolated, used": pools["isolated"] & held, "isolated, free": pools["isolated"] - held})
    areas = {f"NUMA node {numa.id}": numa.cpus for numa in host.numa} or {"known CPUs": everything}
    rows = [
        [name if pool == "total" else "", pool, str(len(cpus & area)), _text(cpus & area)]
        for name, area in areas.items()
        for pool, cpus in shown.items()
    ]
    page.heading(f"CPU pools on {host.label}")
    page.rows([["WHERE", "POOL", "COUNT", "CPUS"], *rows])
