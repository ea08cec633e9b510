"""A pod's owner, from the API's owner reference or from the shape of the pod's name."""

from __future__ import annotations

import re
from functools import lru_cache

from cpuaudit.model.containers import Workload

_RANDOM = "[bcdfghjklmnpqrstvwxz2456789]"
_TEMPLATE_HASH = f"(?:[4-9bcdf]{{5,10}}|{_RANDOM}{{8,10}}|(?=[a-f]*\\d)[0-9a-f]{{9,10}})"
_SHAPES = [
    (re.compile(r"(.+)-(?:[23]\d{7}|1\d{9})-[a-z0-9]{5}"), "CronJob"),
    (re.compile(f"(.+)-{_TEMPLATE_HASH}-[a-z0-9]{{5}}"), "Deployment"),
    (re.compile(r"(.+)-\d{1,4}"), "StatefulSet"),
    (re.compile(f"(.+)-{_RANDOM}{{5}}"), "DaemonSet"),
]
_EXAMPLE_SUFFIXES = {
    "CronJob": "-20000000-xxxxx",
    "Deployment": "-44444-xxxxx",
    "StatefulSet": "-0",
    "DaemonSet": "-xxxxx",
}
# A generated name stops at 63 characters: 58 of its base, then five random ones.
_CUT_SHORT = re.compile(f"(?=.{{63}}$)(.+)-[4-9bcdf]{{1,10}}{_RANDOM}{{5}}")
_CUT_IN_NAME = re.compile(f"(.{{58}}){_RANDOM}{{5}}")


@lru_cache(maxsize=4096)
def from_name(pod: str, uid: str | None, host: str | None) -> Workload:
    node_suffix = f"-{host}" if host else None
    is_static = (len(uid) == 32 and "-" not in uid) if uid else bool(node_suffix and pod.endswith(node_suffix))
    if is_static:
        return Workload(pod.removesuffix(node_suffix or ""), "StaticPod")
    for shape, kind in (*_SHAPES, (_CUT_SHORT, "Deployment"), (_CUT_IN_NAME, "Deployment")):
        if match := shape.fullmatch(pod):
            return Workload(match[1], kind, is_guess=True)
    return Workload(pod, "Pod", is_guess=True)


def example_pod(pod: str) -> str:
    """Return a name of the same shape as a pod's, which is the same for all the pods of its workload."""
    name, kind, _ = from_name(pod, None, None)
    return name + _EXAMPLE_SUFFIXES.get(kind, "")


def from_owner(pod: str, node: str | None, kind: str | None, owner: str, template_hash: str | None) -> Workload:
    if kind is None:
        return Workload(pod, "Pod")
    if kind == "Node":
        return Workload(pod.removesuffix(f"-{node}"), "StaticPod")
    if kind == "ReplicaSet":
        suffix = re.escape(template_hash) if template_hash else _TEMPLATE_HASH
        if match := re.fullmatch(f"(.+)-{suffix}", owner):
            return Workload(match[1], "Deployment")
    if kind == "Job" and (match := re.fullmatch(r"(.+)-\d{8,10}", owner)):
        return Workload(match[1], "CronJob")
    return Workload(owner, kind)
