"""Keeps StarlingX's alarms in step with the findings, without ever waiting for the fault manager."""

from __future__ import annotations

import json
import os
import subprocess
import sys
import tempfile
from typing import IO, Any, NamedTuple

from cpuaudit.model.report import Finding
from cpuaudit.monitor.alarms import Standing, workload_of
from cpuaudit.rules import RULES
from cpuaudit.text import listing, printable

_TIMEOUT_SECONDS = 60
_RESYNC_SECONDS = 600  # an operator or a restore may have removed an alarm
_LONGEST_FIELD = 254


class _Attempt(NamedTuple):
    """A run of collectd_plugins/cpuaudit_fm.py."""

    wanted: str
    started: float
    process: subprocess.Popen[bytes]
    output: IO[bytes]


class FaultManager:
    """One alarm for each rule that has lasting findings."""

    def __init__(self, alarm_id: str) -> None:
        self._alarm_id = alarm_id
        self._attempt: _Attempt | None = None
        self._synced: _Attempt | None = None
        self.problem: str | None = None

    def update(self, host: str | None, standing: Standing | None, now: float) -> None:
        """Bring the alarms up to date, one attempt at a time. If the host could not be read, leave them as they are."""
        if self._attempt:
            self._look_in(self._attempt, now)
        if self._attempt or standing is None or host is None:
            return
        raised = {rule: _alarm(rule, findings) for rule, findings in standing.raised.items()}
        undecided = sorted(standing.undecided - raised.keys())
        wanted = json.dumps({"id": self._alarm_id, "host": host, "raised": raised, "undecided": undecided})
        synced = self._synced
        if synced is None or synced.wanted != wanted or now - synced.started > _RESYNC_SECONDS:
            self._start(wanted, now)

    def close(self) -> None:
        if self._attempt:
            self._attempt.process.kill()
            self._attempt.process.wait()
            self._attempt.output.close()
            self._attempt = None

    def _start(self, wanted: str, now: float) -> None:
        self._synced = None
        python = f"{sys.prefix}/bin/python3"  # inside collectd, sys.executable is not to be trusted
        try:
            output = tempfile.TemporaryFile()  # noqa: SIM115 (held from read to read)
            process = subprocess.Popen(
                [python, "-m", "cpuaudit_fm", wanted],
                stdin=subprocess.DEVNULL,
                stdout=output,
                stderr=output,
                env={**os.environ, "PYTHONPATH": os.pathsep.join(sys.path)},
            )
        except OSError as error:
            self.problem = f"cannot start {python} to raise alarms: {error.strerror}"
        else:
            self._attempt = _Attempt(wanted, now, process, output)

    def _look_in(self, attempt: _Attempt, now: float) -> None:
        is_running = attempt.process.poll() is None
        if is_running and now - attempt.started < _TIMEOUT_SECONDS:
            return
        attempt.output.seek(0)
        # Its output decides, since another plugin may have reaped its exit status.
        last_line = attempt.output.read().decode(errors="replace").strip().rpartition("\n")[2]
        self.close()
        if is_running:
            self.problem = f"the fault manager did not answer within {_TIMEOUT_SECONDS} s; trying again at each read"
        elif last_line == "done":
            self._synced, self.problem = attempt, None
        else:
            may_be_unlisted = "set_fault" in last_line or "unlisted" in last_line
            advice = f"is {self._alarm_id} in /etc/fm/events.yaml? " if may_be_unlisted else ""
            self.problem = f"cannot update the alarms ({last_line[:200]}); {advice}trying again at each read"


def _alarm(rule: str, findings: list[Finding]) -> dict[str, Any]:
    workloads = [name for name in map(workload_of, findings) if name]
    # Name as many workloads as fit, and count the rest.
    details = [listing(workloads, most) for most in range(min(len(workloads), 20), 0, -1)] or [findings[0].message]
    reasons = [f"{RULES[rule].title}: {detail}" for detail in details]
    return {
        "is_error": any(finding.severity == "error" for finding in findings),
        "reason": _field(next((reason for reason in reasons if len(reason) <= _LONGEST_FIELD), reasons[-1])),
        "repair": _field(f"Run cpuaudit scan on this host. {findings[0].fix}"),
    }


def _field(text: str) -> str:
    """Text that the fault manager can hold. It separates fields by ###."""
    plain = printable(text).encode("ascii", "replace").decode().replace("#", " ")
    return plain if len(plain) <= _LONGEST_FIELD else f"{plain[: _LONGEST_FIELD - 3]}..."
