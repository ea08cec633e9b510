"""One read after another: the same engine as `scan --local --no-api`."""

from __future__ import annotations

import gc
import os
from dataclasses import dataclass, field
from datetime import date

from cpuaudit import audit, metrics, policy_file
from cpuaudit.audit import Judgement
from cpuaudit.capture import Capture, Kind
from cpuaudit.errors import AuditError
from cpuaudit.metrics import Gauge
from cpuaudit.monitor.alarms import Alarms, Notice
from cpuaudit.monitor.cpu_time import Account, CpuTime
from cpuaudit.monitor.log_follower import LogFollower
from cpuaudit.node.history import oldest_first
from cpuaudit.policy import Policy
from cpuaudit.sources import sampling, wanted
from cpuaudit.sources.local import LocalReader


@dataclass
class Reading:
    gauges: list[Gauge]
    problem: str | None = None
    counters: dict[Account, int] = field(default_factory=dict)
    platform_share: dict[str, float] = field(default_factory=dict)
    notices: list[Notice] = field(default_factory=list)

    @staticmethod
    def failed(problem: str) -> Reading:
        return Reading([Gauge("health", (), 0)], problem)


class Monitor:
    def __init__(self, root: str, policy_path: str | None, persist: int) -> None:
        self._reader = LocalReader(root)
        self._log = LogFollower(self._reader.folder)
        self._cpu_time = CpuTime(self._reader.folder)
        self._alarms = Alarms(persist)
        self._policy_path = policy_path
        self._policy, self._policy_stamp = Policy(), (date.min, 0)
        self._has_history = False
        self._samples: list[tuple[float, Judgement]] = []
        self._nonzero: list[Gauge] = []

    def close(self) -> None:
        self._log.close()

    def read(self, now: float) -> Reading:
        """`now` is monotonic. Never raises: collectd would back off for up to a day."""
        collects = gc.isenabled()
        gc.disable()  # a read makes thousands of short-lived objects, and collecting midway is a tenth of its cost
        try:
            return self._read(now)
        except AuditError as error:
            return Reading.failed(str(error))
        except Exception as error:
            return Reading.failed(f"the read failed: {error!r}")
        finally:
            if collects:
                gc.enable()

    def _read(self, now: float) -> Reading:
        policy = self._current_policy()
        judgement = self._judge(policy, now)
        host = audit.conclude([audit.describe(judgement)], policy, "never").hosts[0]
        judgement.node.earlier = None  # or each sample would keep all before it alive
        gauges = list(metrics.gauges(host))
        if host.evidence_lost:
            return Reading(gauges, host.gaps[0])
        self._log.keep_only(judgement.node.containers)
        self._cpu_time.update(judgement.node, now)
        # A series whose subject is gone is sent as zero once, so that nothing keeps its last value.
        current = {gauge[:2] for gauge in gauges}
        ended = [
            gauge._replace(value=0) for gauge in self._nonzero if gauge[:2] not in current and gauge.name != "cpus"
        ]
        self._nonzero = [gauge for gauge in gauges if gauge.value]
        notices = list(self._alarms.update(host))
        return Reading(gauges + ended, None, self._cpu_time.counters, self._cpu_time.platform_share, notices)

    def _current_policy(self) -> Policy:
        """Read again when the file changes, and each day, as waivers expire."""
        if self._policy_path:
            stamp = (date.today(), os.stat(self._policy_path).st_mtime_ns)
            if stamp != self._policy_stamp:
                self._policy, self._policy_stamp = policy_file.load(self._policy_path, stamp[0]), stamp
        return self._policy

    def _judge(self, policy: Policy, now: float) -> Judgement:
        capture = sampling.sample(self._reader, Capture("local", "local"), wanted.SAMPLE)
        capture.items[Kind.LOG] = [self._log.read()]
        old_enough = [sample for taken, sample in self._samples if now - taken > sample.node.kubelet.reconcile_seconds]
        earlier = old_enough[-1] if old_enough else None
        judgement = audit.judge(capture, policy, earlier=earlier)
        if not self._has_history and judgement.wants_rotated_logs:
            self._has_history = True  # from here on the follower misses nothing
            rotated = self._reader.collect([wanted.ROTATED_LOGS]).fill(Capture("local", "local")).of(Kind.ROTATED_LOG)
            self._log.add_history(oldest_first(rotated))
            capture.items[Kind.LOG] = [self._log.read()]
            judgement = audit.judge(capture, policy, earlier=earlier)
        # A read at least a reconcile period old serves as the first of two samples.
        if len(old_enough) == len(self._samples):
            self._samples = [*self._samples[-1:], (now, judgement)]
        return judgement
