"""The workloads that a rollout is about, and the proof that they were all judged."""

from __future__ import annotations

from collections.abc import Iterator, Sequence

from cpuaudit.model.containers import Pod
from cpuaudit.model.report import ContainerResult, Host, Report
from cpuaudit.parsers.kube import Cluster
from cpuaudit.rules import MAIN_RULE
from cpuaudit.text import count, listing

SHARED_NAMESPACE = "kube-system"


class Scope:
    """The namespaces and workloads on which any finding fails, new or not."""

    def __init__(self, namespaces: Sequence[str], app: str | None = None) -> None:
        self.title = app or ", ".join(namespaces) or None  # None: the whole system, whose old findings do not fail
        self._whose = ""
        if self.title:
            self._whose = f" of {app}" if app else f" in namespace {self.title}"
        self.namespaces = set(namespaces)
        self._named = namespaces  # a chart's namespace may be empty, but one that the user named may be misspelt
        # Many applications share kube-system. There, one's workloads are known by their Helm labels, or by being new.
        self._releases: set[str] = set()
        self._shared_workloads: set[str] = set()

    @property
    def has_shared_namespace(self) -> bool:
        return bool(self._releases)

    def add_charts(self, app: str, charts: dict[str, list[str]]) -> None:
        """Add an application's namespaces, from what `system helm-override-list` says."""
        for chart, namespaces in charts.items():
            self.namespaces.update(name for name in namespaces if name != SHARED_NAMESPACE)
            if SHARED_NAMESPACE in namespaces:
                # StarlingX's name for a release in kube-system may be the chart's with ks- in front.
                self._releases.update((app, chart, chart.removeprefix("ks-")))
        self._shared_workloads |= self._releases

    def add_labelled(self, cluster: Cluster) -> None:
        """Add the workloads of kube-system whose labels, or whose pods' labels, name one of the releases."""
        for (namespace, workload), names in cluster.helm_names.items():
            if namespace == SHARED_NAMESPACE and names & self._releases:
                self._shared_workloads.add(workload)

    def adopt(self, new_pods: list[Pod]) -> None:
        if self._releases:
            self._shared_workloads.update(pod.workload.name for pod in new_pods if pod.namespace == SHARED_NAMESPACE)

    def covers(self, namespace: str | None, workload: str | None) -> bool:
        return namespace in self.namespaces or (namespace == SHARED_NAMESPACE and workload in self._shared_workloads)

    def _judged(self, report: Report) -> list[tuple[Host, ContainerResult]]:
        everything = ((host, container) for host in report.hosts for container in host.judged)
        return [
            (host, each) for host, each in everything if not self.title or self.covers(each.namespace, each.workload)
        ]

    def shortfalls(self, report: Report, pods: list[Pod]) -> Iterator[str]:
        """Yield the reasons for which a report proves nothing about this scope."""
        judged = {container.namespace for _, container in self._judged(report)}
        if not judged:
            yield f"no container{self._whose} was judged on the scanned hosts; check the name and the targets"
        elif empty := [name for name in self._named if name not in judged]:
            yield f"no container in namespace {listing(empty)} was judged on the scanned hosts; check the name"
        pending = (pod for host in report.hosts for pod in host.pending_pods)
        if waiting := listing(pod.name for pod in pending if self.covers(pod.namespace, pod.workload)):
            yield f"nothing shows where these Pending pods will run: {waiting}; check again once they run"
        if elsewhere := listing(self._unscanned_nodes(report, pods)):
            yield f"{self.title} also runs on {elsewhere}, which was not scanned; add it, or use --cluster"

    def _unscanned_nodes(self, report: Report, pods: list[Pod]) -> list[str]:
        scanned = [
            host
            for host in report.hosts
            if host.was_read or host.is_gone_or_offline or (host.unreachable and report.allow_unreachable)
        ]
        names = {name for host in scanned for name in (host.node_name, host.name)}
        running = [
            pod for pod in pods if pod.node and not pod.finished and self.covers(pod.namespace, pod.workload.name)
        ]
        return sorted({pod.node or "" for pod in running} - names)

    def proof(self, report: Report) -> str:
        """The sentence that says what a pass covers."""
        judged = self._judged(report)
        hosts = len({id(host) for host, _ in judged})
        flagged = {
            (id(host), finding.namespace, finding.pod, finding.container)
            for host, finding in report.located_findings()
            if finding.present and finding.rule == MAIN_RULE.name
        }
        there = sum(
            host.is_on_platform(each) or (id(host), each.namespace, each.pod, each.container) in flagged
            for host, each in judged
        )
        placement = f"{there} on platform CPUs, and nothing fails" if there else "none on platform CPUs"
        return f"{count(len(judged), 'container')}{self._whose} on {count(hosts, 'host')}, {placement}"
