"""The workloads that a rollout is about, and the proof that they were all judged."""

from __future__ import annotations

from collections.abc import Iterator, Sequence

from cpuaudit.model import Pod
from cpuaudit.result import ContainerResult, Host, Report
from cpuaudit.text import count, listing

_SHARED_NAMESPACE = "kube-system"


class Scope:
    def __init__(self, namespaces: Sequence[str], app: str | None = None) -> None:
        self.title = app or ", ".join(namespaces) or None  # None: the whole system, whose old findings do not fail
        self.namespaces = set(namespaces)
        self._named = namespaces  # a chart's namespace may be empty, but one that the user named may be misspelt
        # Many applications share kube-system. There, one's workloads are known by its charts' names, or by being new.
        self.shared_names: set[str] = set()

    def add_charts(self, app: str, charts: dict[str, list[str]]) -> None:
        for chart, namespaces in charts.items():
            self.namespaces.update(name for name in namespaces if name != _SHARED_NAMESPACE)
            if _SHARED_NAMESPACE in namespaces:
                self.shared_names.update((app, chart))

    def adopt(self, new_pods: list[Pod]) -> None:
        if self.shared_names:
            self.shared_names.update(pod.workload.name for pod in new_pods if pod.namespace == _SHARED_NAMESPACE)

    def covers(self, namespace: str | None, workload: str | None) -> bool:
        is_shared = namespace == _SHARED_NAMESPACE and any(name in (workload or "") for name in self.shared_names)
        return namespace in self.namespaces or is_shared

    @property
    def _whose(self) -> str:
        return f" of {self.title}" if self.title else ""

    def _judged(self, report: Report) -> list[tuple[Host, ContainerResult]]:
        everything = ((host, container) for host in report.hosts for container in host.judged)
        return [
            (host, each) for host, each in everything if not self.title or self.covers(each.namespace, each.workload)
        ]

    def shortfalls(self, report: Report, pods: list[Pod]) -> Iterator[str]:
        judged = {container.namespace for _, container in self._judged(report)}
        if not judged:
            yield f"no container{self._whose} was judged on the scanned hosts, so nothing is proved"
        elif empty := [name for name in self._named if name not in judged]:
            yield f"no container of {listing(empty)} was judged on the scanned hosts; check the name"
        scanned = [host for host in report.hosts if host.status != "failed"]
        names = {name for host in scanned for name in (host.node_name, host.name)}
        running = [
            pod for pod in pods if pod.node and not pod.finished and self.covers(pod.namespace, pod.workload.name)
        ]
        if elsewhere := sorted({pod.node or "" for pod in running} - names):
            yield f"{self.title} also runs on {listing(elsewhere)}, which was not scanned; add it, or use --cluster"

    def proof(self, report: Report) -> str:
        judged = self._judged(report)
        hosts = len({id(host) for host, _ in judged})
        flagged = {(f.pod, f.container) for f in report.findings if f.present and f.rule == "workload-on-platform"}
        confined = {id(each) for host in report.hosts for each in host.on_platform}
        there = sum(id(each) in confined or (each.pod, each.container) in flagged for _, each in judged)
        placement = f"{there} on platform CPUs, and no finding fails" if there else "none on platform CPUs"
        return f"{count(len(judged), 'container')}{self._whose} on {count(hosts, 'host')}, {placement}"
