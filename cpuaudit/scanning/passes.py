"""Reads a host in passes: the costly evidence only when a first judgement shows that it is wanted."""

from __future__ import annotations

import logging
import time
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any, Optional

from cpuaudit.allocator import Allocator, allocator_of
from cpuaudit.distributions.stock import Distribution
from cpuaudit.errors import AuditError, Unreachable, UsageError
from cpuaudit.model.identity import Reading
from cpuaudit.model.method import Method
from cpuaudit.model.policy import Policy
from cpuaudit.model.report import Host
from cpuaudit.parsers.kube import Cluster
from cpuaudit.rules.describe import describe, failed_host
from cpuaudit.rules.engine import Judgement, judge
from cpuaudit.sources.api import listings
from cpuaudit.sources.capture import Capture, Missing
from cpuaudit.sources.evidence import Kind
from cpuaudit.sources.source import FilePlace, HostEvidence, Source

log = logging.getLogger(__name__)
_RECONCILE_MARGIN_SECONDS = 2
Inspect = Callable[[HostEvidence, Judgement], Any]
Survey = Callable[[Capture, Policy, Optional[Cluster]], Judgement]


@dataclass(frozen=True)
class Job:
    """A source, and what is known of its host before it is read."""

    auditor: Auditor
    source: Source
    name: str | None = None  # what to call the host if it says nothing
    system: str | None = None
    may_be_gone: bool = False  # the cluster is removing it
    is_cpu_bound: bool = False
    advice: str = ""  # added to the cause, if the host cannot be read

    def run(self) -> list[Outcome]:
        started = time.monotonic()
        try:
            with self.source.open() as hosts:
                return [self.auditor.audit(host, self.name) for host in hosts]
        except UsageError:
            raise
        except AuditError as error:
            host, is_silent = self.failed(f"{error}{self.advice}").host, isinstance(error, Unreachable)
            if is_silent and self.may_be_gone:
                return [Outcome(replace(host, status="gone"))]
            return [Outcome(replace(host, unreachable=is_silent))]
        finally:
            log.info("%s: took %.2f s", self.source.target, time.monotonic() - started)

    def failed(self, cause: str) -> Outcome:
        return Outcome(failed_host(self.name, self.source.target, cause, self.system))


@dataclass(frozen=True)
class Outcome:
    """One host's result, with the API data that it was judged by."""

    host: Host
    capture: Capture | None = None  # kept only when everything is taken
    cluster: Cluster | None = None  # its own, if it had one and that was asked for
    api_nodes: tuple[str, ...] = ()  # all the nodes of its system, if they were listed
    inspection: Any = None
    distribution: Distribution | None = None  # kept with the API data
    allocator: Allocator | None = None  # the same
    place: FilePlace | None = None  # None for a live host
    listed_nodes: tuple[Reading, ...] = ()  # those in its bundle's own listing


@dataclass(frozen=True)
class Auditor:
    """Judges hosts, all by one policy."""

    policy: Policy
    cluster: Cluster | None  # given for the whole run
    uses_api: bool
    takes_everything: bool  # for `capture`
    keeps_api: bool
    inspect: Inspect | None = None  # for `who` and `plan`: it looks at a host while that is still open
    survey: Survey | None = None  # for `plan`, in place of the rules: it judges the host as it would be

    def audit(self, evidence: HostEvidence, name: str | None) -> Outcome:
        """Judge one host. `name` is what to call it if its evidence does not say."""
        inspection = distribution = allocator = None
        try:
            judgement = self._judge_in_passes(evidence)
            host = describe(judgement)
            if self.keeps_api:
                distribution, allocator = judgement.node.distribution, allocator_of(judgement.node)
            if self.inspect:
                inspection = self.inspect(evidence, judgement)
        except AuditError as error:
            host = _failed(evidence.capture, str(error))
        except Exception as error:  # a bug that one host sets off must not cost the others of its bundle
            log.debug("internal error", exc_info=True)
            host = _failed(evidence.capture, f"internal error, please report it: {error!r}")
        host = replace(host, name=host.name or name)
        capture, cluster = evidence.capture, self._cluster_of(evidence.capture)
        _log_result(host, capture)
        own_cluster = cluster if self.keeps_api and cluster is not self.cluster else None
        own_listing = listings.in_capture(capture) if capture.method is Method.BUNDLE else None
        listed = own_listing.node_readings if own_listing else ()
        outcome = Outcome(host, None, own_cluster, (), inspection, distribution, allocator, evidence.place, listed)
        if not self.takes_everything:
            return outcome
        capture.items[Kind.API] = [listings.as_item(cluster, host.node_name)] if cluster else []
        return replace(outcome, capture=capture)

    def _judge_in_passes(self, evidence: HostEvidence) -> Judgement:
        judgement = self._judge(evidence.capture)
        name = judgement.node.name or evidence.capture.source
        try:
            pause = judgement.node.kubelet.reconcile_seconds + _RECONCILE_MARGIN_SECONDS
            if judgement.wants_second_sample and not self.survey and evidence.sample_again(pause):
                log.info("%s: wanted a second sample, since kubelet may have been about to correct something", name)
                judgement = self._judge(evidence.capture)
            if self.takes_everything:
                evidence.add_totals()
            if (self.takes_everything or judgement.wants_rotated_logs) and evidence.add_rotated_logs():
                log.info("%s: read the rotated logs too", name)
                judgement = self._judge(evidence.capture)
        except AuditError as error:
            evidence.capture.missing.append(Missing(None, str(error)))
            judgement = self._judge(evidence.capture)
        return judgement

    def _judge(self, capture: Capture) -> Judgement:
        return (self.survey or judge)(capture, self.policy, self._cluster_of(capture))

    def _cluster_of(self, capture: Capture) -> Cluster | None:
        if not self.uses_api:
            return None
        if capture.is_live and capture.of(Kind.API):  # its own kubectl was asked, since no other API knows it
            return listings.in_capture(capture)
        return self.cluster or listings.in_capture(capture)


def _failed(capture: Capture, cause: str) -> Host:
    return failed_host(capture.hostname, capture.source, cause, capture.system)


def _log_result(host: Host, capture: Capture) -> None:
    """Log the paths that were read and what was decided, but never a file's content."""
    read = ", ".join(f"{len(items)} {kind.value}" for kind, items in capture.items.items() if items)
    log.info("%s: read by %s: %s", host.label, capture.method.value, read or "nothing")
    if log.isEnabledFor(logging.DEBUG):
        for kind, items in capture.items.items():
            for item in items:
                log.debug("%s: read %s as %s", host.label, item.path, kind.value)
    for gap in host.gaps:
        log.info("%s: not seen: %s", host.label, gap)
    if host.platform_source:
        log.info("%s: the platform CPUs are %s, from %s", host.label, host.cpus.platform, host.platform_source)
    log.info("%s: %s, findings: %d, rules skipped: %d", host.label, host.status, len(host.findings), len(host.skipped))
