"""Scans many targets at once. One host's trouble stays its own."""

from __future__ import annotations

import queue
import threading
from collections import Counter
from collections.abc import Callable
from contextlib import AbstractContextManager, ExitStack, nullcontext, suppress
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import TYPE_CHECKING

from cpuaudit import audit, targets
from cpuaudit.audit import Judgement
from cpuaudit.capture import Capture, Kind, Missing
from cpuaudit.errors import AuditError, Unreachable, UsageError
from cpuaudit.parsers.kube import ApiNode, Cluster
from cpuaudit.parsers.kube import parse as parse_cluster
from cpuaudit.request import Request
from cpuaudit.result import Host, Report
from cpuaudit.sources import kube
from cpuaudit.sources.address import Address
from cpuaudit.sources.deadline import Deadline
from cpuaudit.sources.local import LocalReader
from cpuaudit.sources.remote import RemoteReader
from cpuaudit.sources.shell import LocalShell, Shell
from cpuaudit.survey import Live, Surveyor
from cpuaudit.targets import Job

if TYPE_CHECKING:
    from cpuaudit.sources.ssh.client import SshClient

_GRACE_SECONDS = 1  # after Ctrl-C, for connections to close


class Progress:
    """Hears how a run is going. This one says nothing."""

    def update(self, done: int, total: int) -> None: ...

    def say(self, message: str) -> None: ...

    def hidden(self) -> AbstractContextManager[object]:
        return nullcontext()


@dataclass(frozen=True)
class Outcome:
    host: Host
    capture: Capture | None = None  # kept only when everything is taken
    cluster: Cluster | None = None


class Scanner(ExitStack):
    def __init__(self, request: Request, progress: Progress | None = None) -> None:
        super().__init__()
        self.request, self.progress = request, progress or Progress()
        self.interrupted = threading.Event()
        self._targets = targets.classify(request)
        named = self._targets.addresses or self._targets.paths or request.demo or request.cluster
        self._local = request.local or (request.root is not None and not named)
        self._root = request.root or "/"
        if not (named or self._local):
            raise UsageError("nothing to scan; name a host or a file, or give --local, --cluster or --demo")
        if request.selector and not request.cluster:
            raise UsageError("--selector chooses among the nodes of --cluster; give that too")
        if request.selector and request.kube_json:
            raise UsageError("--selector is evaluated by the API, so it cannot be used with --kube-json")
        if request.no_api and (request.kube_json or (not request.cluster and (request.kubeconfig or request.context))):
            raise UsageError("--no-api contradicts --kubeconfig, --context and --kube-json; drop one")

    @property
    def is_live(self) -> bool:
        return bool(self._local or self._targets.addresses or self.request.cluster)

    @cached_property
    def _ssh(self) -> SshClient:
        from cpuaudit.sources.ssh.client import SshClient

        client = SshClient(self.request.ssh, self.request.timeout, self.interrupted)
        client.terminal.hush = self.progress.hidden
        self.callback(client.close)
        return client

    @cached_property
    def control_shell(self) -> Shell:
        """Where kubectl, `system` and `--run` run."""
        if not self.request.ssh.via:
            return LocalShell()
        from cpuaudit.sources.ssh.session import ControllerShell

        return ControllerShell(self._ssh.controller, 86400, self.interrupted)

    @cached_property
    def _lister(self) -> kube.Lister | None:
        request = self.request
        if request.ssh.via and not (request.kubeconfig or request.context):
            return kube.kubectl_lister(self.control_shell, self._root, request.timeout)
        if request.kubeconfig or request.context or request.cluster:
            return kube.client_lister(request.kubeconfig, request.context, request.timeout)
        return None

    def fetch_cluster(self, resources: tuple[str, ...] = kube.RESOURCES) -> Cluster | None:
        """None if no API was named for the whole run. Each host may still have its own."""
        if self.request.kube_json:
            return kube.from_files(self.request.kube_json)
        return kube.fetch(self._lister, resources) if self._lister and not self.request.no_api else None

    def scan(self) -> Report:
        return self.conclude(self.survey(self.fetch_cluster()))

    def conclude(self, outcomes: list[Outcome]) -> Report:
        problems = ["the scan was interrupted"] if self.interrupted.is_set() else []
        hosts = _told_apart([outcome.host for outcome in outcomes])
        return audit.conclude(hosts, self.request.policy, self.request.fail_on, problems)

    def survey(self, cluster: Cluster | None, *, everything: bool = False) -> list[Outcome]:
        surveyor = Surveyor(self.request.policy, cluster, not self.request.no_api, everything)
        with ExitStack() as cleanup:
            jobs = list(targets.file_jobs(self._targets.paths, cleanup))
            jobs += [targets.demo_job()] if self.request.demo else []
            jobs += [Job("local", self._survey_local)] if self._local else []
            remote = [self._ssh_job(source, [address]) for source, address in self._targets.addresses.items()]
            remote += map(self._node_job, self._nodes(cluster)) if self.request.cluster else []
            if remote:
                self._ssh.forget_failed_jumps()
            return self._run(jobs + remote, partial(_outcomes, surveyor))

    def _nodes(self, cluster: Cluster | None) -> list[ApiNode]:
        if (cluster is None or self.request.selector) and self._lister:
            cluster = parse_cluster(self._lister("nodes", self.request.selector))
        if cluster is None or not cluster.nodes:
            raise AuditError(
                (cluster and cluster.problem) or "the API lists no such node; check the context and --selector"
            )
        return list(cluster.nodes.values())

    def _node_job(self, node: ApiNode) -> Job:
        addresses = [Address.parse(name) for name in (node.name, node.address) if name]
        return self._ssh_job(node.name, addresses)._replace(may_be_gone=node.being_removed)

    def _survey_local(self, surveyor: Surveyor) -> list[Judgement]:
        with Deadline(self.request.timeout, self.interrupted) as deadline:
            live = Live(LocalShell(), self._root, deadline)
            return [surveyor.survey(LocalReader(self._root), Capture("local", "local"), live)]

    def _ssh_job(self, source: str, addresses: list[Address]) -> Job:
        return Job(source, partial(self._survey_ssh, source, addresses), addresses[0].host)

    def _survey_ssh(self, source: str, addresses: list[Address], surveyor: Surveyor) -> list[Judgement]:
        from cpuaudit.sources.ssh.session import root_shell

        with (
            Deadline(self.request.timeout, self.interrupted) as deadline,
            self._ssh.connect(addresses, deadline) as connection,
        ):
            shell, why_not_root, was_rejected = root_shell(connection, deadline, self._ssh.credentials.password)
            blank = Capture(source, "ssh", system=self._system)
            if why_not_root and was_rejected:
                blank.missing.append(Missing(None, why_not_root))
            elif why_not_root:
                blank.notes.append(f"read without root: {why_not_root}")
            return [surveyor.survey(RemoteReader(shell, self._root), blank, Live(shell, self._root, deadline))]

    @property
    def _system(self) -> str | None:
        return Address.parse(self.request.ssh.via).host if self.request.ssh.via else None

    def _run(self, jobs: list[Job], work: Callable[[Job], list[Outcome]]) -> list[Outcome]:
        """The workers are daemons, so that Ctrl-C never waits for one that is stuck in a read."""
        waiting = iter(list(enumerate(jobs)))
        finished: queue.SimpleQueue[tuple[int, list[Outcome] | UsageError]] = queue.SimpleQueue()

        def worker() -> None:
            for index, job in waiting:
                try:
                    outcomes = [] if self.interrupted.is_set() else work(job)
                    finished.put((index, [] if self.interrupted.is_set() else outcomes))
                except UsageError as error:
                    finished.put((index, error))

        done: dict[int, list[Outcome]] = {}

        def take_one(timeout: float | None) -> None:
            index, result = finished.get(timeout=timeout)
            if isinstance(result, UsageError):
                self.interrupted.set()
                raise result
            done[index] = result

        try:
            for _ in range(min(self.request.jobs, len(jobs))):
                threading.Thread(target=worker, daemon=True).start()
            while len(done) < len(jobs):
                self.progress.update(len(done), len(jobs))
                take_one(None)
        except KeyboardInterrupt:
            self.interrupted.set()
            with suppress(queue.Empty):
                while len(done) < len(jobs):
                    take_one(_GRACE_SECONDS)
        finally:
            self.progress.update(len(jobs), len(jobs))
        stopped = "interrupted before it was scanned"
        return [
            outcome
            for index, job in enumerate(jobs)
            for outcome in done.get(index) or [Outcome(audit.failed_host(job.name, job.source, stopped))]
        ]


def scan(request: Request) -> Report:
    """For a caller that has no use for an interrupted scan's results."""
    with Scanner(request) as scanner:
        report = scanner.scan()
    if scanner.interrupted.is_set():
        raise KeyboardInterrupt
    return report


def _outcomes(surveyor: Surveyor, job: Job) -> list[Outcome]:
    try:
        return [_outcome(surveyor, job, judgement) for judgement in job.run(surveyor)]
    except UsageError:
        raise
    except AuditError as error:
        host = audit.failed_host(job.name, job.source, str(error))
        return [Outcome(replace(host, status="gone") if job.may_be_gone and isinstance(error, Unreachable) else host)]
    except Exception as error:  # a bug that one host's evidence sets off must not cost the others their results
        return [Outcome(audit.failed_host(job.name, job.source, f"internal error, please report it: {error!r}"))]


def _outcome(surveyor: Surveyor, job: Job, judgement: Judgement) -> Outcome:
    host, capture = audit.describe(judgement), judgement.node.capture
    cluster = surveyor.cluster_of(capture)
    host = replace(host, name=host.name or job.name)
    if not surveyor.takes_everything:
        return Outcome(host, cluster=cluster)
    capture.items[Kind.API] = [kube.as_item(cluster, host.node_name)] if cluster else []
    return Outcome(host, capture, cluster)


def _told_apart(hosts: list[Host]) -> list[Host]:
    """Every subcloud has a controller-0. Where nothing names the system, its target does."""
    seen = Counter((host.system, host.name) for host in hosts)
    return [
        replace(host, system=host.source) if host.name and seen[host.system, host.name] > 1 else host for host in hosts
    ]
