"""Reads a policy file."""

from __future__ import annotations

import re
from datetime import date

import yaml

from cpuaudit.errors import ParseError
from cpuaudit.model.cpuset import CpuSet
from cpuaudit.model.facts import SEVERITIES, Evidence, Fact, Severity
from cpuaudit.model.policy import Policy
from cpuaudit.model.waivers import WAIVER_KEYS, Waiver
from cpuaudit.parsers.yaml_file import YamlFile
from cpuaudit.rules import RULES

VERSION = "1"
_KEYS = (
    "platform_namespaces",
    "application_namespaces",
    "platform_workloads",
    "application_workloads",
    "pinned_workloads",
    "platform_cpus",
    "severity",
    "waivers",
)


def load(path: str) -> Policy:
    return _PolicyFile(path).read()


class _PolicyFile(YamlFile):
    """The format of a policy file."""

    def read(self) -> Policy:
        top = self.top("policy file", _KEYS, VERSION)
        return Policy(
            platform_namespaces=tuple(map(self.pattern, self.sequence(top.get("platform_namespaces")))),
            application_namespaces=tuple(map(self.pattern, self.sequence(top.get("application_namespaces")))),
            platform_workloads=self._workloads(top.get("platform_workloads")),
            application_workloads=self._workloads(top.get("application_workloads")),
            pinned_workloads=self._workloads(top.get("pinned_workloads")),
            platform_cpus={
                host: self._cpus(host, node) for host, node in self.mapping(top.get("platform_cpus")).items()
            },
            severity={
                rule: self._severity(node) for rule, node in self.mapping(top.get("severity"), RULES, "rule").items()
            },
            waivers=tuple(map(self._waiver, self.sequence(top.get("waivers")))),
        )

    def _workloads(self, node: yaml.Node | None) -> tuple[str, ...]:
        for each in self.sequence(node):
            if not re.fullmatch("[^/]+/[^/]+", self.pattern(each)):
                raise self.error(each, "expected NAMESPACE/WORKLOAD here, such as ran/du* or */du")
        return tuple(map(self.pattern, self.sequence(node)))

    def _severity(self, node: yaml.Node) -> Severity:
        return SEVERITIES[SEVERITIES.index(self.choice(node, SEVERITIES, "severity"))]

    def _cpus(self, host: str, node: yaml.Node) -> Fact[CpuSet]:
        try:
            cpus = CpuSet.parse(self.word(node))
        except ParseError as error:
            raise self.error(node, str(error)) from None
        return Fact(cpus, Evidence(self.path, node.start_mark.line + 1, f"{host}: {cpus}"))

    def _waiver(self, node: yaml.Node) -> Waiver:
        fields = self.mapping(node, (*WAIVER_KEYS, "reason", "expires"))
        for required in ("rule", "reason"):
            if required not in fields:
                raise self.error(node, f"a waiver needs a {required}")
        self.choice(fields["rule"], RULES, "rule")
        try:
            expires = date.fromisoformat(self.word(fields["expires"])) if "expires" in fields else None
        except ValueError:
            raise self.error(fields["expires"], "expected a date such as 2027-03-01") from None
        return Waiver(
            patterns={key: self.pattern(fields[key]) for key in WAIVER_KEYS if key in fields},
            reason=self.word(fields["reason"]),
            expires=expires,
            where=f"{self.path}, line {node.start_mark.line + 1}",
        )
