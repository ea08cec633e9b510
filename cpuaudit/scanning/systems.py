"""Audits a whole system behind its controller: a subcloud, or an entry of an inventory."""

from __future__ import annotations

import threading
from collections.abc import Collection
from contextlib import closing
from dataclasses import dataclass, replace
from fnmatch import fnmatchcase
from typing import TYPE_CHECKING, NamedTuple

from cpuaudit.errors import AuditError, Unreachable, UsageError
from cpuaudit.parsers.kube import Cluster
from cpuaudit.rules.describe import failed_host
from cpuaudit.scanning.controller import Controller
from cpuaudit.scanning.passes import Auditor, Job, Outcome
from cpuaudit.scanning.request import Request
from cpuaudit.scanning.scheduler import Progress, run_tasks
from cpuaudit.sources.api import kubectl, listers
from cpuaudit.sources.host.live import LiveSource
from cpuaudit.text import in_natural_order, unknown_name
from cpuaudit.transports.address import Address, PasswordSource
from cpuaudit.transports.shell import Transport

if TYPE_CHECKING:
    from cpuaudit.transports.ssh.client import SshClient

_HOSTS_AT_ONCE = 8  # within sshd's default of 10 sessions on the controller


class System(NamedTuple):
    """One Kubernetes cluster, and how to log in to its controller."""

    name: str
    controller: Address
    password: PasswordSource
    is_online: bool = True


@dataclass(frozen=True)
class SystemTask:
    """Lists a system's hosts on its controller, and audits each of them through it."""

    system: System
    request: Request
    ssh: SshClient
    auditor: Auditor
    resources: tuple[str, ...]  # what to list from its API
    interrupted: threading.Event
    is_cpu_bound = False

    def failed(self, cause: str) -> Outcome:
        return Outcome(failed_host(None, str(self.system.controller), cause, self.system.name))

    def run(self) -> list[Outcome]:
        system = self.system
        if not system.is_online:
            return [
                Outcome(
                    replace(self.failed("dcmanager lists it as offline, so it was not tried").host, status="offline")
                )
            ]
        with closing(self.ssh.for_system(system.name, system.controller, system.password)) as client:
            try:
                client.controller()
                return self._audit_hosts(client)
            except AuditError as error:
                return [Outcome(replace(self.failed(str(error)).host, unreachable=isinstance(error, Unreachable)))]

    def _audit_hosts(self, client: SshClient) -> list[Outcome]:
        from cpuaudit.transports.ssh.controller_shell import ControllerShell
        from cpuaudit.transports.ssh.transport import ControllerTransport, SshTransport

        request, root = self.request, self.request.root or "/"
        shell = ControllerShell(client.controller, request.timeout, self.interrupted)
        controller = Controller(shell, root)
        with shell.one_session():
            lister = kubectl.kubectl_lister(shell, root, request.timeout)
            cluster = listers.fetch(lister, ("nodes",) if request.no_api else self.resources)
            own_name = controller.own_name()
            addresses, unlisted = self._hosts_of(cluster, controller, own_name)
        auditor = replace(self.auditor, cluster=cluster if cluster.pods else None)

        def job(name: str) -> Job:
            transport: Transport = (
                ControllerTransport(client) if name == own_name else SshTransport(client, addresses[name])
            )
            asks_own_kubectl = auditor.uses_api and not auditor.cluster
            source = LiveSource(
                name, transport, root, request.timeout, self.interrupted, asks_own_kubectl, self.system.name
            )
            return Job(
                auditor, source, name, self.system.name, name in cluster.nodes and cluster.nodes[name].being_removed
            )

        outcomes = run_tasks(list(map(job, addresses)), _HOSTS_AT_ONCE, Progress(), self.interrupted)
        is_simplex = any(outcome.host.release.get("system_mode") == "simplex" for outcome in outcomes)
        if unlisted and not is_simplex:
            cause = f"only its controller was scanned, since its hosts could not be listed: {unlisted}"
            outcomes.append(self.failed(f"{cause}; check that kubectl works there"))
        kept = cluster if auditor.keeps_api else None
        return [replace(each, cluster=each.cluster or kept, api_nodes=tuple(cluster.nodes)) for each in outcomes]

    def _hosts_of(
        self, cluster: Cluster, controller: Controller, own_name: str
    ) -> tuple[dict[str, list[Address]], str | None]:
        """Each host's addresses; and if only the controller is known, the reason."""
        if cluster.nodes:
            return {name: node_addresses(name, node.address) for name, node in cluster.nodes.items()}, None
        try:
            names = controller.hosts()
        except AuditError:
            names = []
        reason = None if names else cluster.problem or "the API lists no node"
        return {name: node_addresses(name, None) for name in names or [own_name]}, reason


def matching(patterns: Collection[str], subclouds: Collection[str]) -> list[str]:
    """Return the subclouds that some patterns choose. A pattern that chooses none is an error."""
    for pattern in patterns:
        if not any(fnmatchcase(name, pattern) for name in subclouds):
            raise UsageError(unknown_name("subcloud", pattern, in_natural_order(subclouds)))
    return [name for name in subclouds if any(fnmatchcase(name, pattern) for pattern in patterns)]


def node_addresses(name: str, internal_ip: str | None) -> list[Address]:
    """A node is reached by its name, or else by its InternalIP."""
    try:
        return [Address.parse(each) for each in (name, internal_ip) if each is not None]
    except AuditError:
        raise AuditError(f"the controller names a host {name[:80]!r}, which is no address") from None
