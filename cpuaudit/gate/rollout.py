"""The regression gate: scan, roll out, wait for things to settle, scan again, compare."""

from __future__ import annotations

import os
import time
from dataclasses import dataclass, replace

from cpuaudit.errors import AuditError, UsageError
from cpuaudit.gate.baseline import Criteria
from cpuaudit.gate.scope import Scope
from cpuaudit.model.containers import Pod
from cpuaudit.model.report import Report
from cpuaudit.node.kubelet import DEFAULT_RECONCILE_SECONDS
from cpuaudit.parsers.kube import Cluster
from cpuaudit.scanning.controller import Controller
from cpuaudit.scanning.passes import Outcome
from cpuaudit.scanning.scanner import Scanner
from cpuaudit.sources.api import listers
from cpuaudit.text import listing
from cpuaudit.transports.kube_client import KubeClient

POLL_SECONDS = 2
_APPEAR_SECONDS = 20  # for a controller to create the first pod
_MOST_FAILED_POLLS = 3  # `system` fails for a moment when the controllers switch over


@dataclass(frozen=True)
class Rollout:
    """What `check` runs, and what it waits for."""

    command: str | None = None
    app: str | None = None
    namespaces: tuple[str, ...] = ()
    wait: float = 1800


class Gate:
    """One run of `check`."""

    def __init__(self, scanner: Scanner, rollout: Rollout) -> None:
        self._scanner, self._rollout, self._say = scanner, rollout, scanner.progress.say
        self._controller = Controller(scanner.control_shell, scanner.request.root or "/")
        self._scope = Scope(rollout.namespaces, rollout.app)
        self._old_pods: set[str | None] | None = None
        self._api_problem: str | None = None
        self._has_api = False
        self._end = 0.0

    @property
    def criteria(self) -> Criteria:
        request = self._scanner.request
        return Criteria(request.fail_on, self._scope.covers, request.given_policy)

    def observe(self, before: Report | None, saved: Report | None = None) -> tuple[Report | None, Report]:
        """Roll out and wait. Return the baseline, if there is one, and a new scan or `saved` in its place."""
        scanner, problems = self._scanner, []
        if self._rollout.command:
            outcomes = None if before else scanner.audit(scanner.fetch_cluster(), keep_api=True)
            before = before or scanner.conclude(outcomes or [])
            if scanner.interrupted.is_set():
                return None, before
            pods = self._pods(outcomes)
            self._old_pods = {pod.uid for pod in pods} if pods else None
        try:
            self._roll_out()
        except UsageError:
            raise
        except AuditError as error:
            problems.append(str(error))
        outcomes = [] if saved else scanner.audit(scanner.fetch_cluster(), keep_api=bool(self._scope.title))
        after = saved or scanner.conclude(outcomes)
        pods = self._pods(outcomes) if self._scope.title else []
        if self._scope.title and not pods:
            after.notes.append("without the API, the pods' readiness and their other nodes are unknown")
        return before, replace(after, problems=[*after.problems, *problems, *self._scope.shortfalls(after, pods)])

    def with_proof(self, report: Report) -> Report:
        """Add to a comparison what the rollout was about, and what a pass proves."""
        assert report.comparison
        proved = self._scope.proof(report) if report.verdict == "pass" else None
        return replace(report, comparison=replace(report.comparison, proved=proved, scope=self._scope.title))

    def _pods(self, outcomes: list[Outcome] | None = None) -> list[Pod]:
        """The cluster's pods: from the run's API, or $KUBECONFIG, which see every node; or each host's own kubectl."""
        if self._scanner.request.no_api:
            return []
        if cluster := self._fetch(("pods",)):
            self._has_api, self._api_problem = True, cluster.problem
            clusters = [cluster]
        else:
            outcomes = outcomes or (self._scanner.audit(None, keep_api=True) if self._scanner.is_live else [])
            clusters = list({id(each.cluster): each.cluster for each in outcomes if each.cluster}.values())
        if self._scope.has_shared_namespace:
            # Without the right to list workloads, the labels of their pods have to do.
            for labelled in filter(None, (*clusters, self._fetch(tuple(listers.SHARED_WORKLOADS)))):
                self._scope.add_labelled(labelled)
        return [pod for each in clusters for pod in each.pods]

    def _fetch(self, resources: tuple[str, ...]) -> Cluster | None:
        cluster = self._scanner.fetch_cluster(resources)
        if cluster is None and self._scanner.is_live and os.environ.get("KUBECONFIG"):
            return listers.fetch(listers.client_lister(KubeClient(None, None)), resources)
        return cluster

    def _roll_out(self) -> None:
        rollout, old_version = self._rollout, None
        if rollout.app and "application-update" in (rollout.command or ""):
            old_version = self._controller.application(rollout.app, "app_version")
        if rollout.command:
            self._say(f"running: {rollout.command}")
            output = self._controller.run(rollout.command)
            for line in (output.stdout + output.stderr).decode(errors="replace").splitlines():
                self._say(f"  {line}")
            if output.status:
                cause = f"the --run command failed with status {output.status}: {output.complaint}"
                raise AuditError(f"{cause}; mend that, and check again")
        self._end = time.monotonic() + rollout.wait
        is_moving = bool(rollout.command) or self._scanner.is_live
        try:
            if rollout.app and is_moving:
                self._await_application(rollout.app, old_version)
        finally:
            if rollout.app and (is_moving or not rollout.namespaces):
                self._scope.add_charts(rollout.app, self._controller.charts(rollout.app))
        if rollout.command or (is_moving and self._scope.title):
            self._await_pods()

    def _pause(self, waiting_for: str) -> None:
        if time.monotonic() >= self._end:
            cause = f"--wait expired after {self._rollout.wait:g} s, waiting for {waiting_for}"
            raise AuditError(f"{cause}; find out why, or raise --wait")
        self._say(f"waiting for {waiting_for}")
        self._sleep(POLL_SECONDS)

    def _sleep(self, seconds: float) -> None:
        time.sleep(max(min(seconds, self._end - time.monotonic()), 0))

    def _await_application(self, app: str, old_version: str | None) -> None:
        failures, was_recovering = 0, False
        while True:
            try:
                status, failures = self._controller.application(app, "status"), 0
            except AuditError:
                status, failures = "not answering", failures + 1
                if failures == _MOST_FAILED_POLLS:
                    raise
            was_recovering = was_recovering or status == "recovering"
            if status == "applied":
                if was_recovering or self._was_rolled_back(app, old_version):
                    raise AuditError(
                        f"the update of {app} failed and was rolled back; see `system application-show {app}`"
                    )
                return
            if status.endswith("-failed") or status == "missing":
                raise AuditError(f"{app} is {status}; see `system application-show {app}`")
            self._pause(f"{app}, which is {status}")

    def _was_rolled_back(self, app: str, old_version: str | None) -> bool:
        """Whether an update failed. It then ends as `applied` too, and a poll can miss the moment of `recovering`."""
        if old_version and old_version[0].isdecimal():
            return self._controller.application(app, "app_version") == old_version
        return "aborted" in self._controller.application(app, "progress")

    def _await_pods(self) -> None:
        """Wait until the pods are ready, and the same ones are still ready one reconcile period later."""
        settled: set[str | None] | None = None
        appear_by = min(time.monotonic() + _APPEAR_SECONDS, self._end - POLL_SECONDS)
        while True:
            pods = self._pods()
            watched = self._watched(pods)
            if self._scanner.interrupted.is_set():
                return
            if self._api_problem and self._scope.title:
                settled = None
                self._pause(f"the API: {self._api_problem}")
            elif not pods and not self._has_api:
                self._sleep(DEFAULT_RECONCILE_SECONDS)
                return
            elif self._scope.title and not watched and time.monotonic() < appear_by:
                self._pause(f"the pods of {self._scope.title} to appear")
            elif unready := _unready(watched):
                settled = None
                self._pause(f"{listing(pod.name for pod in unready)} to be Ready")
            elif settled == {pod.uid for pod in watched}:
                return
            elif settled is not None and time.monotonic() >= self._end:
                self._pause("the pods to stop changing")
            else:
                settled = {pod.uid for pod in watched}
                self._say("waiting one reconcile period")
                self._sleep(DEFAULT_RECONCILE_SECONDS)

    def _watched(self, pods: list[Pod]) -> list[Pod]:
        new = [pod for pod in pods if self._old_pods is not None and pod.uid not in self._old_pods]
        self._scope.adopt(new)
        return (
            [pod for pod in pods if self._scope.covers(pod.namespace, pod.workload.name)] if self._scope.title else new
        )


def _unready(pods: list[Pod]) -> list[Pod]:
    """The pods that are not ready yet. A failed attempt that its owner has since made good is history."""
    fine = [pod for pod in pods if (pod.ready and not pod.deleted) or pod.phase == "Succeeded"]
    made_good = {(pod.namespace, pod.workload) for pod in fine}
    done = {id(pod) for pod in fine}
    return [
        pod for pod in pods if id(pod) not in done and not (pod.finished and (pod.namespace, pod.workload) in made_good)
    ]
