"""Works out the arguments that scan one host of a run again, for the last step of a remedy."""

from __future__ import annotations

import shlex
from collections.abc import Collection, Iterator

from cpuaudit.model.faults import Rescan
from cpuaudit.model.identity import LOCAL_TARGET
from cpuaudit.model.method import LIVE_METHODS
from cpuaudit.model.report import Host
from cpuaudit.scanning.request import Request

_Option = tuple[str, object]  # its value is True for a flag, and None or False if it was not given


def rescan_of(host: Host, request: Request, named: Collection[str]) -> Rescan:
    """Say how to read a host again. `named` has the targets that the user gave as addresses."""
    judging: list[_Option] = [
        ("--policy", request.policy_file),
        ("--platform-cpus", request.policy.platform_cpus_option),
    ]
    if host.method not in LIVE_METHODS:  # the same files would show the same fault for ever
        return Rescan(None, _joined(judging))
    options = [*judging, *_reaching(request)]
    via: _Option = ("--via", request.ssh.via)
    if host.source in named:
        target = shlex.quote(host.source)
        return Rescan(target, _joined(options), f"{target} {_joined([via])}".strip())
    if host.source == LOCAL_TARGET:
        return Rescan("--local", _joined(options))
    lists: list[_Option] = [("--subclouds", request.scans_subclouds), ("--inventory", request.inventory)]
    found_by = _joined([*lists, via]) if request.scans_subclouds or request.inventory else None
    return Rescan(None, _joined([*_finding(request), *options]), found_by)


def _finding(request: Request) -> Iterator[_Option]:
    yield from (("--cluster", request.cluster), ("--selector", request.selector))
    yield from (("--subclouds", request.scans_subclouds), ("--inventory", request.inventory))
    yield from (("--subcloud", pattern) for pattern in request.subcloud_patterns)
    if request.cluster:  # a saved listing is out of date once pods are recreated, but here it names the nodes
        yield from (("--kube-json", path) for path in request.kube_json)


def _reaching(request: Request) -> Iterator[_Option]:
    ssh = request.ssh
    yield from (("--via", ssh.via), ("-J", ssh.jump), ("-F", ssh.config), ("-l", ssh.user), ("-p", ssh.port))
    yield from (("-i", path) for path in ssh.identities)
    yield from (("--kubeconfig", request.kubeconfig), ("--context", request.context), ("--no-api", request.no_api))
    yield from (("--debug-pods", request.debug_pods), ("--debug-namespace", request.debug_namespace))
    yield "--debug-image", request.debug_image != Request.debug_image and request.debug_image
    yield "--timeout", request.timeout != Request.timeout and f"{request.timeout:g}"
    yield "--root", request.root


def _joined(options: list[_Option]) -> str:
    return " ".join(name if value is True else f"{name} {shlex.quote(str(value))}" for name, value in options if value)
