"""Which nodes a pod may go to: by its node name, selector, required node affinity and tolerations."""

from __future__ import annotations

import re
from collections.abc import Mapping
from dataclasses import dataclass
from typing import NamedTuple

from cpuaudit.parsers.kube import ApiNode, Taint
from cpuaudit.planning.documents import Field

_CONDITION = "node.kubernetes.io/"
_CORDON = Taint(f"{_CONDITION}unschedulable", "", "NoSchedule")
_NAME = "metadata.name"  # the only field that an affinity can match


class _Requirement(NamedTuple):
    key: str
    operator: str
    values: tuple[str, ...]

    def is_met_by(self, labels: Mapping[str, str]) -> bool:
        value = labels.get(self.key)
        if self.operator in ("Exists", "DoesNotExist"):
            return (value is not None) == (self.operator == "Exists")
        if self.operator in ("In", "NotIn"):
            return (value in self.values) == (self.operator == "In")
        numbers = [int(each) for each in (value, *self.values) if re.fullmatch(r"-?[0-9]{1,18}", each or "") and each]
        return len(numbers) == 2 and (numbers[0] > numbers[1] if self.operator == "Gt" else numbers[0] < numbers[1])


class _Toleration(NamedTuple):
    key: str  # empty for any; so is an empty effect
    value: str | None  # None for any
    effect: str

    def tolerates(self, taint: Taint) -> bool:
        return self.key in ("", taint.key) and self.value in (None, taint.value) and self.effect in ("", taint.effect)


# The API gives every pod these, and a DaemonSet's controller gives its pods the others.
_OF_EVERY_POD = tuple(_Toleration(_CONDITION + name, None, "NoExecute") for name in ("not-ready", "unreachable"))
_OF_A_DAEMON = tuple(
    _Toleration(_CONDITION + name, None, "NoSchedule")
    for name in ("disk-pressure", "memory-pressure", "pid-pressure", "unschedulable")
)
_OF_A_DAEMON_ON_THE_HOSTS_NETWORK = (_Toleration(f"{_CONDITION}network-unavailable", None, "NoSchedule"),)


@dataclass(frozen=True)
class NodeChoice:
    """What a pod's spec says of where it may run."""

    node_name: str  # empty unless the pod bypasses the scheduler
    selector: Mapping[str, str]
    affinity: tuple[tuple[_Requirement, ...], ...] | None  # one of these terms must be met in full
    tolerations: tuple[_Toleration, ...]

    @property
    def goes_by_labels(self) -> bool:
        return bool(self.selector) or self.affinity is not None

    def objection(self, name: str | None, node: ApiNode | None) -> str | None:
        """Say why the pod may not go to a node. Without the node's object, only its name is checked."""
        if self.node_name and self.node_name != name:
            return f"its nodeName is {self.node_name}"
        if node is None:
            return None
        labels = {"kubernetes.io/os": "linux", "kubernetes.io/hostname": node.name, **node.labels, _NAME: node.name}
        for key, value in self.selector.items():
            if labels.get(key) != value:
                return f"its nodeSelector wants the label {key}={value}"
        if self.affinity is not None and not any(_is_met(term, labels) for term in self.affinity):
            return "its node affinity is not met"
        for taint in self._obstacles(node):
            if not any(each.tolerates(taint) for each in self.tolerations):
                return "the node is cordoned" if taint == _CORDON else f"it does not tolerate the taint {taint.key}"
        return None

    def _obstacles(self, node: ApiNode) -> list[Taint]:
        effects = ("NoExecute",) if self.node_name else ("NoExecute", "NoSchedule")
        taints = (*node.taints, *([_CORDON] if node.cordoned else []))
        # A node is born with the taint not-ready, and loses it soon after it is Ready.
        lasting = (each for each in taints if not (node.ready and each.key == f"{_CONDITION}not-ready"))
        return [each for each in lasting if each.effect in effects]


def _is_met(term: tuple[_Requirement, ...], labels: Mapping[str, str]) -> bool:
    return bool(term) and all(each.is_met_by(labels) for each in term)


def read(spec: Field, *, is_daemon: bool) -> NodeChoice:
    required = spec["affinity"]["nodeAffinity"]["requiredDuringSchedulingIgnoredDuringExecution"]
    tolerations = (*map(_toleration, spec["tolerations"].elements()), *_OF_EVERY_POD)
    if is_daemon:
        tolerations += _OF_A_DAEMON + (_OF_A_DAEMON_ON_THE_HOSTS_NETWORK if spec["hostNetwork"].is_true() else ())
    return NodeChoice(
        spec["nodeName"].text(),
        spec["nodeSelector"].texts(),
        tuple(map(_term, required["nodeSelectorTerms"].elements())) if required else None,
        tolerations,
    )


def _term(term: Field) -> tuple[_Requirement, ...]:
    return tuple(
        _Requirement(
            each["key"].text(),
            each["operator"].choice("In", "NotIn", "Exists", "DoesNotExist", "Gt", "Lt"),
            tuple(value.text() for value in each["values"].elements()),
        )
        for each in (*term["matchExpressions"].elements(), *term["matchFields"].elements())
    )


def _toleration(field: Field) -> _Toleration:
    is_for_any_value = field["operator"].choice("Equal", "Exists", "Gt", "Lt") != "Equal"
    effect = field["effect"].choice("", "NoSchedule", "PreferNoSchedule", "NoExecute")
    return _Toleration(field["key"].text(), None if is_for_any_value else field["value"].text(), effect)
