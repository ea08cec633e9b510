"""Turns a Request into jobs, runs them, and gives the Report."""

from __future__ import annotations

import threading
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import replace
from datetime import datetime, timezone
from functools import cached_property
from typing import TYPE_CHECKING

from cpuaudit.errors import AuditError, UsageError
from cpuaudit.model.identity import LOCAL_TARGET
from cpuaudit.model.report import Report
from cpuaudit.parsers.kube import ApiNode, Cluster
from cpuaudit.parsers.kube import parse as parse_cluster
from cpuaudit.rules.verdict import conclude
from cpuaudit.scanning import bundle_parts, case, readings, targets
from cpuaudit.scanning.controller import Controller
from cpuaudit.scanning.passes import Auditor, Inspect, Job, Outcome, Survey
from cpuaudit.scanning.request import Request
from cpuaudit.scanning.rescan import rescan_of
from cpuaudit.scanning.scheduler import Progress, Task, run_tasks
from cpuaudit.scanning.systems import System, SystemTask, matching, node_addresses
from cpuaudit.sources.api import kubectl, listers, listings
from cpuaudit.sources.archive import files
from cpuaudit.sources.host.live import LiveSource
from cpuaudit.text import distinct, in_natural_order, listing, unknown_name
from cpuaudit.transports.address import Address, PasswordSource
from cpuaudit.transports.kube_client import KubeClient
from cpuaudit.transports.local import LocalShell, LocalTransport
from cpuaudit.transports.shell import Shell, Transport

if TYPE_CHECKING:
    from cpuaudit.transports.debug_pod import DebugPods
    from cpuaudit.transports.ssh.client import SshClient
    from cpuaudit.transports.ssh.head_start import HeadStart

INTERRUPTED = "the scan was interrupted"
_POD_MARGIN_SECONDS = 30


class Scanner(ExitStack):
    """One run. It holds the connections that the run's targets share, until it is closed."""

    def __init__(self, request: Request, progress: Progress | None = None, head_start: HeadStart | None = None) -> None:
        super().__init__()
        self._head_start = head_start
        self._targets = targets.classify(request)
        request = replace(request, kube_json=(*request.kube_json, *self._targets.listings))
        if request.debug_pods and not self._targets.addresses:
            request = replace(request, cluster=True)
        self.request, self.progress = request, progress or Progress()
        self.interrupted = threading.Event()
        self.notes: list[str] = []  # of the last audit, on the files and readings that it did not use
        self._own_targets = bool(self._targets.addresses or self._targets.paths or request.demo or request.cluster)
        named = self._own_targets or request.scans_subclouds or request.inventory
        self._local = request.local or (request.root is not None and not named)
        self._root = request.root or "/"
        if not (named or self._local):
            raise UsageError(
                "nothing to scan; name a host or a file, or give --local, --cluster, --subclouds or --demo"
            )
        self._inventory: list[System] = []
        if request.inventory is not None:
            from cpuaudit.scanning import inventory

            self._inventory = inventory.load(request.inventory)
        request.refuse_contradictions()

    @property
    def is_live(self) -> bool:
        return bool(
            self._local
            or self._targets.addresses
            or self.request.cluster
            or self.request.scans_subclouds
            or self._inventory
        )

    @cached_property
    def _ssh(self) -> SshClient:
        from cpuaudit.transports.ssh.client import SshClient

        client = SshClient(self.request.ssh, self.request.timeout, self.interrupted, self._head_start)
        client.terminal.hush = self.progress.hidden
        self.callback(client.close)
        return client

    @cached_property
    def control_shell(self) -> Shell:
        """Where kubectl, `system` and `--run` run."""
        if not self.request.ssh.via:
            return LocalShell()
        from cpuaudit.transports.ssh.controller_shell import ControllerShell

        return ControllerShell(self._ssh.controller, 86400, self.interrupted)

    @cached_property
    def _api(self) -> KubeClient:
        return KubeClient(self.request.kubeconfig, self.request.context)

    @cached_property
    def _debug_pods(self) -> DebugPods:
        from cpuaudit.transports.debug_pod import DebugPods

        request = self.request
        lifetime = int(request.timeout + request.sample_seconds) + _POD_MARGIN_SECONDS
        pods = DebugPods(self._api, request.debug_namespace, request.debug_image, lifetime)

        def clean_up() -> None:
            if left := pods.close():
                self.progress.say(
                    f"could not delete these pods in {pods.namespace}, which end by themselves: {listing(left)}"
                )

        self.callback(clean_up)
        return pods

    @cached_property
    def _lister(self) -> listers.Lister | None:
        request = self.request
        if request.ssh.via and not (request.kubeconfig or request.context):
            return kubectl.kubectl_lister(self.control_shell, self._root, request.timeout)
        if request.kubeconfig or request.context or request.cluster or request.debug_pods:
            return listers.client_lister(self._api, request.timeout)
        return None

    def fetch_cluster(self, resources: tuple[str, ...] = listers.RESOURCES) -> Cluster | None:
        """Read the API. None if no API was named for the whole run. Each host may still have its own."""
        if not self._own_targets and not self._local:
            return None  # each system has an API of its own
        if self.request.kube_json:
            return listings.from_files(self.request.kube_json)
        return listers.fetch(self._lister, resources) if self._lister and not self.request.no_api else None

    def scan(self) -> Report:
        return self.conclude(self.audit(self.fetch_cluster()))

    def conclude(self, outcomes: list[Outcome]) -> Report:
        request, hosts = self.request, [outcome.host for outcome in outcomes]
        return conclude(
            hosts,
            request.policy,
            request.fail_on,
            problems=[INTERRUPTED] if self.interrupted.is_set() else [],
            notes=self.notes,
            systems=in_natural_order({host.system_or_label for host in hosts}) if request.subcloud_patterns else None,
            rescans={host.label: rescan_of(host, request, self._targets.addresses) for host in hosts if host.was_read},
            allow_unreachable=request.allow_unreachable.of(len(hosts)) if request.allow_unreachable else 0,
            api_nodes={each.host.system or "": list(each.api_nodes) for each in outcomes if each.api_nodes} or None,
        )

    def audit(
        self,
        cluster: Cluster | None,
        *,
        everything: bool = False,
        keep_api: bool = False,
        resources: tuple[str, ...] = listers.RESOURCES,
        inspect: Inspect | None = None,
        survey: Survey | None = None,
    ) -> list[Outcome]:
        """Read and judge every target. Of several readings of one host, return the one that counts.

        `everything` keeps all the evidence, for `capture`; `keep_api` keeps each host's or system's own API data.
        """
        auditor = Auditor(self.request.policy, cluster, not self.request.no_api, everything, keep_api, inspect, survey)
        started = datetime.now(timezone.utc).isoformat(timespec="seconds")
        with ExitStack() as cleanup:
            sources = list(files.file_sources(self._targets.paths, cleanup))
            if self.request.demo:
                sources.append(files.demo_source())
            parts = bundle_parts.spread(
                sources, self.request.jobs, self.progress, self.interrupted, may_split=not keep_api
            )
            may_fork = not self.interrupted.is_set()  # a forked task would not notice that
            tasks: list[Task[Outcome]] = [
                Job(auditor, each, is_cpu_bound=each.is_on_disk and may_fork) for each in parts
            ]
            tasks += (self._pod_jobs if self.request.debug_pods else self._live_jobs)(auditor, cluster)
            for system in self._systems():
                tasks.append(SystemTask(system, self.request, self._ssh, auditor, resources, self.interrupted))
            outcomes, notes = case.settle(run_tasks(tasks, self.request.jobs, self.progress, self.interrupted))
        nodes = tuple(cluster.nodes) if cluster and not cluster.problem else ()
        outcomes = [self._with_context(each, nodes, started) for each in outcomes]
        hosts, about_readings = readings.reconcile(list(map(_sourced, outcomes)))
        self.notes = distinct((*about_readings, *notes))
        return [replace(outcomes[index], host=host) for index, host in hosts.items()]

    def _with_context(self, outcome: Outcome, nodes: tuple[str, ...], started: str) -> Outcome:
        """Add what only the run knows of a host: the API's nodes, and for a live one when and how it was tried."""
        host = outcome.host
        if outcome.place is None and host.source not in self._targets.paths:
            host = replace(host, via=self._system, taken_at=host.taken_at or started)
        # The run's API lists a host's neighbours only if it knew that host's pods.
        is_in_that_api = "api" in host.witnesses and not outcome.api_nodes
        return replace(outcome, host=host, api_nodes=nodes if is_in_that_api else outcome.api_nodes)

    def _live_jobs(self, auditor: Auditor, cluster: Cluster | None) -> Iterator[Job]:
        def source(target: str, transport: Transport, system: str | None, address: str | None = None) -> LiveSource:
            return LiveSource(
                target,
                transport,
                self._root,
                self.request.timeout,
                self.interrupted,
                asks_own_kubectl=not self.request.no_api and cluster is None,
                system=system,
                address=address,
                asks_a_subclouds_kubectl=not self.request.no_api,
            )

        system = self._system
        if self._local:
            yield Job(auditor, source(LOCAL_TARGET, LocalTransport(), None))
        advice = "" if self.request.ssh.via else ", or if you have no login, use --debug-pods"
        for target, address in self._targets.addresses.items():
            live = source(target, self._over_ssh([address]), system, address.host)
            yield Job(
                auditor, live, address.host, system, advice=advice if cluster and address.host in cluster.nodes else ""
            )
        if not self.request.cluster:
            return
        for node in self._nodes(cluster):
            transport = self._over_ssh(node_addresses(node.name, node.address), system="the cluster")
            yield Job(
                auditor, source(node.name, transport, system), node.name, system, node.being_removed, advice=advice
            )

    def _pod_jobs(self, auditor: Auditor, cluster: Cluster | None) -> Iterator[Job]:
        from cpuaudit.transports.debug_pod import HOST_ROOT, DebugPodTransport

        nodes = {node.name: node for node in self._nodes(cluster)}
        if unknown := next((target for target in self._targets.addresses if target not in nodes), None):
            raise UsageError(unknown_name("node", unknown, nodes))
        names = list(nodes) if self.request.cluster else self._targets.addresses
        for name in names:
            transport = DebugPodTransport(
                self._debug_pods, name, None if nodes[name].ready else "the node is not Ready"
            )
            root = HOST_ROOT + self._root.rstrip("/")
            source = LiveSource(name, transport, root, self.request.timeout, self.interrupted, asks_own_kubectl=False)
            yield Job(auditor, source, name, may_be_gone=nodes[name].being_removed)

    def _over_ssh(self, addresses: list[Address], system: str | None = None) -> Transport:
        from cpuaudit.transports.ssh.transport import SshTransport

        self._ssh.forget_failed_jumps()
        return SshTransport(self._ssh, addresses, system)

    def _systems(self) -> list[System]:
        """The inventory's systems, and the subclouds. An entry of the inventory says how to reach its subcloud."""
        systems = {system.name: system for system in self._inventory}
        if self.request.scans_subclouds:
            subclouds = Controller(self.control_shell, self._root).subclouds()
            if not subclouds:
                raise AuditError("dcmanager lists no subcloud")
            for name, is_online in subclouds.items():
                # Like `collect`, go by its name, which the system controller's DNS resolves.
                known = systems.get(name) or System(name, node_addresses(name, None)[0], PasswordSource())
                systems[name] = known._replace(is_online=is_online)
        if patterns := self.request.subcloud_patterns:
            return [systems[name] for name in matching(patterns, subclouds)]
        return list(systems.values())

    def _nodes(self, cluster: Cluster | None) -> list[ApiNode]:
        if (cluster is None or self.request.selector) and self._lister:
            cluster = parse_cluster(self._lister("nodes", self.request.selector))
        if cluster is None or not cluster.nodes:
            raise AuditError(
                (cluster and cluster.problem) or "the API lists no such node; check the context and --selector"
            )
        return list(cluster.nodes.values())

    @property
    def _system(self) -> str | None:
        return Address.parse(self.request.ssh.via).host if self.request.ssh.via else None


def _sourced(outcome: Outcome) -> readings.Sourced:
    host, place = outcome.host, outcome.place
    return readings.Sourced(host, host.source, place.within if place else "", is_current=place is None)


@contextmanager
def uninterrupted(request: Request) -> Iterator[Scanner]:
    """Give a Scanner that raises KeyboardInterrupt after Ctrl-C, in place of a partial result."""
    with Scanner(request) as scanner:
        yield scanner
    if scanner.interrupted.is_set():
        raise KeyboardInterrupt


def scan(request: Request) -> Report:
    with uninterrupted(request) as scanner:
        return scanner.scan()
