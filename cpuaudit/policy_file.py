"""Reads a policy file. Values are taken as they are written, so YAML cannot turn `010` or `no` into something else."""

from __future__ import annotations

from collections.abc import Collection
from datetime import date
from pathlib import Path

import yaml

from cpuaudit.cpuset import CpuSet
from cpuaudit.errors import ParseError, UsageError
from cpuaudit.model import Evidence, Fact, Severity
from cpuaudit.policy import Policy, Waiver
from cpuaudit.rules import RULES, SEVERITIES
from cpuaudit.text import decode, unknown_name

VERSION = "1"
_KEYS = ("version", "platform_namespaces", "application_namespaces", "platform_cpus", "severity", "waivers")
_WAIVER_PATTERNS = ("rule", "host", "namespace", "workload", "container")


def load(path: str, today: date) -> Policy:
    try:
        text = decode(Path(path).read_bytes())
    except OSError as error:
        raise UsageError(f"cannot read the policy file {path}: {error.strerror}") from None
    return _PolicyReader(path, today).read(text.replace("\xa0", " "))


class _PolicyReader:
    def __init__(self, path: str, today: date) -> None:
        self._path, self._today = path, today

    def read(self, text: str) -> Policy:
        try:
            root = yaml.compose(text, yaml.SafeLoader)
        except yaml.MarkedYAMLError as error:
            line = error.problem_mark.line + 1 if error.problem_mark else 1
            raise UsageError(f"{self._path}, line {line}: not valid YAML: {error.problem}") from None
        except (yaml.YAMLError, RecursionError):
            raise UsageError(f"{self._path}: not YAML text; see docs/results.md for the format") from None
        top = self._mapping(root, _KEYS)
        if "version" in top and self._word(top["version"]) != VERSION:
            raise self._error(top["version"], f"this cpuaudit reads version {VERSION} only; upgrade it")
        return Policy(
            platform_namespaces=tuple(map(self._pattern, self._list(top.get("platform_namespaces")))),
            application_namespaces=tuple(map(self._pattern, self._list(top.get("application_namespaces")))),
            platform_cpus={
                host: self._cpus(host, node) for host, node in self._mapping(top.get("platform_cpus")).items()
            },
            severity={
                rule: self._severity(node) for rule, node in self._mapping(top.get("severity"), RULES, "rule").items()
            },
            waivers=tuple(map(self._waiver, self._list(top.get("waivers")))),
        )

    def _error(self, node: yaml.Node, message: str) -> UsageError:
        return UsageError(f"{self._path}, line {node.start_mark.line + 1}: {message}")

    def _mapping(self, node: yaml.Node | None, keys: Collection[str] = (), noun: str = "key") -> dict[str, yaml.Node]:
        if node is None or node.tag.endswith(":null"):
            return {}
        if not isinstance(node, yaml.MappingNode):
            raise self._error(node, "expected `key: value` pairs here")
        found = {}
        for key, value in node.value:
            name = self._choice(key, keys, noun) if keys else self._pattern(key)
            if name in found:
                raise self._error(key, f"{name!r} is given twice; merge the two")
            found[name] = value
        return found

    def _list(self, node: yaml.Node | None) -> list[yaml.Node]:
        if node is None or node.tag.endswith(":null"):
            return []
        if not isinstance(node, yaml.SequenceNode):
            raise self._error(node, "expected a list here, such as [a, b]")
        return list(node.value)

    def _word(self, node: yaml.Node) -> str:
        if not isinstance(node, yaml.ScalarNode) or not node.value.strip():
            raise self._error(node, "expected one value here")
        return str(node.value).strip()

    def _pattern(self, node: yaml.Node) -> str:
        pattern = self._word(node)
        if not pattern.isascii() or " " in pattern or "," in pattern:
            raise self._error(node, f"{pattern!r} can match no name; look for curly quotes, spaces or commas")
        return pattern

    def _choice(self, node: yaml.Node, choices: Collection[str], noun: str) -> str:
        if self._word(node) not in choices:
            raise self._error(node, unknown_name(noun, self._word(node), choices))
        return self._word(node)

    def _severity(self, node: yaml.Node) -> Severity:
        return SEVERITIES[SEVERITIES.index(self._choice(node, SEVERITIES, "severity"))]

    def _cpus(self, host: str, node: yaml.Node) -> Fact[CpuSet]:
        try:
            cpus = CpuSet.parse(self._word(node))
        except ParseError as error:
            raise self._error(node, str(error)) from None
        return Fact(cpus, Evidence(self._path, node.start_mark.line + 1, f"{host}: {cpus}"))

    def _waiver(self, node: yaml.Node) -> Waiver:
        fields = self._mapping(node, (*_WAIVER_PATTERNS, "reason", "expires"))
        for required in ("rule", "reason"):
            if required not in fields:
                raise self._error(node, f"a waiver needs a {required}")
        self._choice(fields["rule"], RULES, "rule")
        try:
            expires = date.fromisoformat(self._word(fields["expires"])) if "expires" in fields else None
        except ValueError:
            raise self._error(fields["expires"], "expected a date such as 2027-03-01") from None
        return Waiver(
            patterns={key: self._pattern(fields[key]) for key in _WAIVER_PATTERNS if key in fields},
            reason=self._word(fields["reason"]),
            expires=expires,
            expired=expires is not None and expires < self._today,
            where=f"{self._path}, line {node.start_mark.line + 1}",
        )
