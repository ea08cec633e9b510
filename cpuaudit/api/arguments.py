"""Checks the arguments of the Python API, as click does those of the commands."""

from __future__ import annotations

import os
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from typing import Union, get_args

from cpuaudit.errors import UsageError
from cpuaudit.model.cpuset import CpuSet
from cpuaudit.model.policy import Policy
from cpuaudit.model.report import FailOn
from cpuaudit.rules import policy_file
from cpuaudit.scanning.request import Allowance, Request
from cpuaudit.transports.address import SshOptions

AnyPath = Union[str, "os.PathLike[str]"]


@dataclass(frozen=True)
class ScanOptions:
    """The keywords that say what to scan, and how to reach it."""

    local: bool = False
    cluster: bool = False
    selector: str | None = None
    via: str | None = None
    policy: AnyPath | None = None
    platform_cpus: str | None = None
    fail_on: FailOn = "error"
    kubeconfig: AnyPath | None = None
    context: str | None = None
    kube_json: Sequence[AnyPath] = ()
    no_api: bool = False
    root: AnyPath | None = None
    ssh_config: AnyPath | None = None
    timeout: float = Request.timeout
    subclouds: bool = False
    inventory: AnyPath | None = None
    allow_unreachable: int | str = 0
    debug_pods: bool = False
    debug_image: str = Request.debug_image
    debug_namespace: str | None = None
    subcloud: str | Iterable[str] = ()

    def __post_init__(self) -> None:
        check_fail_on(self.fail_on)
        check_seconds("timeout", self.timeout, 86400)
        for name in ("local", "cluster", "no_api", "subclouds", "debug_pods"):
            if not isinstance(flag := getattr(self, name), bool):
                raise UsageError(f"{name} must be True or False, not {flag!r}")
        for name in ("selector", "via", "platform_cpus", "context", "debug_image", "debug_namespace"):
            check_text(name, getattr(self, name))

    def request(self, targets: Iterable[AnyPath]) -> Request:
        intent = policy_in(self.policy) or Policy()
        return Request(
            targets=tuple(map(path_of, targets)),
            local=self.local,
            cluster=self.cluster,
            selector=self.selector,
            policy=replace(intent, platform_cpus_option=CpuSet.parse(self.platform_cpus or "") or None),
            fail_on=self.fail_on,
            kubeconfig=_optional_path(self.kubeconfig),
            context=self.context,
            kube_json=paths_of("kube_json", self.kube_json),
            no_api=self.no_api,
            root=_optional_path(self.root),
            ssh=SshOptions(config=_optional_path(self.ssh_config), via=self.via),
            timeout=self.timeout,
            subclouds=self.subclouds,
            subcloud_patterns=tuple(names_of("subcloud", self.subcloud)),
            inventory=_optional_path(self.inventory),
            allow_unreachable=Allowance.parse(str(self.allow_unreachable)),
            debug_pods=self.debug_pods,
            debug_image=self.debug_image,
            debug_namespace=self.debug_namespace,
            policy_file=_optional_path(self.policy),
        )


def names_of(argument: str, given: str | Iterable[str]) -> list[str]:
    names = list(given) if isinstance(given, Iterable) and not isinstance(given, str) else [given]
    if not all(isinstance(name, str) and name for name in names):
        raise UsageError(f"{argument} must be names, not {names!r}")
    return names


def path_of(path: AnyPath) -> str:
    if not isinstance(path, (str, os.PathLike)) or not os.fspath(path):
        raise UsageError(f"expected a path or a host, not {path!r}")
    return os.fspath(path)


def _optional_path(path: AnyPath | None) -> str | None:
    return None if path is None else path_of(path)


def paths_of(argument: str, given: AnyPath | Sequence[AnyPath]) -> tuple[str, ...]:
    """Return the paths of an argument that takes one, or a list of them."""
    paths = [given] if isinstance(given, (str, os.PathLike)) else given
    if not isinstance(paths, Sequence):
        raise UsageError(f"{argument} must be a list of paths, not {given!r}")
    return tuple(map(path_of, paths))


def policy_in(path: AnyPath | None) -> Policy | None:
    return None if path is None else policy_file.load(path_of(path))


def check_fail_on(fail_on: str) -> None:
    if fail_on not in get_args(FailOn):
        raise UsageError(f"fail_on must be 'error', 'warning' or 'never', not {fail_on!r}")


def check_seconds(argument: str, seconds: object, most: int) -> None:
    if isinstance(seconds, bool) or not isinstance(seconds, (int, float)) or not 0 < seconds <= most:
        raise UsageError(f"{argument} must be a number of seconds from above 0 to {most}, not {seconds!r}")


def check_text(argument: str, text: object) -> None:
    if text is not None and (not isinstance(text, str) or not text.strip()):
        raise UsageError(f"{argument} must be a string that is not empty, not {text!r}")
