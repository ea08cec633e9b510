"""Kubelet's flags and configuration files, cut down to the keys that bear on CPUs.

    KUBELET_EXTRA_ARGS=--cpu-manager-policy=static --reserved-cpus="0-3"
    reservedSystemCPUs: "0-3"

Both may hold secrets, so both are kept only as numbered `KEY=VALUE` lines, under the flags' names.
"""

from __future__ import annotations

import re
from collections.abc import Iterator
from functools import lru_cache
from typing import TYPE_CHECKING

from cpuaudit.capture import Item
from cpuaudit.errors import ParseError
from cpuaudit.model import Evidence, Fact

if TYPE_CHECKING:
    import yaml

_FLAG_OF_KEY = {
    "cpuManagerPolicy": "cpu-manager-policy",
    "cpuManagerPolicyOptions": "cpu-manager-policy-options",
    "cpuManagerReconcilePeriod": "cpu-manager-reconcile-period",
    "reservedSystemCPUs": "reserved-cpus",
    "kubeReserved": "kube-reserved",
    "systemReserved": "system-reserved",
}
_PATH_FLAGS = ("config", "config-dir", "root-dir", "kubeconfig", "hostname-override")
_VALUE = r"""\\?["']?([\w,=./:+-]*)"""
_FLAG = re.compile(rf"(?<![\w-])--({'|'.join((*_FLAG_OF_KEY.values(), *_PATH_FLAGS))})(?:=|[ \t\0]+){_VALUE}")
_KUBELET_ARG = re.compile(rf"""(?:^|[\s"'=\0\[])(?:--)?({"|".join(_FLAG_OF_KEY.values())}|root-dir)={_VALUE}""")


def keep_flags(text: str) -> str:
    """For a command line, an environment file or a systemd unit."""
    return _keep(_FLAG, text)


def keep_kubelet_args(text: str) -> str:
    """For k3s and RKE2, whose own `--config` is not kubelet's, and which write flags without dashes."""
    return _keep(_KUBELET_ARG, text)


def _keep(flag: re.Pattern[str], text: str) -> str:
    return "\n".join(
        f"{number}:--{match[1]}={match[2].rstrip(',')}"
        for number, line in enumerate(text.split("\n"), 1)
        for match in flag.finditer(re.split(r"(?:^|\s)#", line)[0])
    )


@lru_cache(maxsize=32)
def keep_config(text: str) -> str:
    """For a KubeletConfiguration in YAML or JSON. Anything else, such as a kubeconfig, keeps nothing."""
    import yaml  # here, since it costs a tenth of the time that a paste takes

    try:
        root = yaml.compose(text.expandtabs(2), yaml.SafeLoader)
    except (yaml.YAMLError, RecursionError):
        raise ParseError("it is not valid YAML") from None
    top = root.value if isinstance(root, yaml.MappingNode) else ()
    return "\n".join(
        f"{key.start_mark.line + 1}:{_scalar(key)}: "
        + (_as_flag(value) if isinstance(value, yaml.MappingNode) else _scalar(value))
        for key, value in top
        if _scalar(key) in _FLAG_OF_KEY or (_scalar(key), _scalar(value)) == ("kind", "KubeletConfiguration")
    )


def _scalar(node: yaml.Node) -> str:
    return node.value.strip() if isinstance(node.value, str) and not node.tag.endswith(":null") else ""


def _as_flag(mapping: yaml.MappingNode) -> str:
    return ",".join(f"{_scalar(key)}={_scalar(value)}" for key, value in mapping.value)


def settings(item: Item) -> Iterator[tuple[str, Fact[str]]]:
    """Each kept setting, under its flag's name."""
    for number, line in item.kept_lines():
        key, _, value = line[2:].partition("=") if line.startswith("--") else line.partition(": ")
        yield _FLAG_OF_KEY.get(key, key), Fact(value, Evidence(item.path, number, line))


def pairs(text: str) -> dict[str, str]:
    """Read `cpu=500m,memory=1Gi`."""
    return dict(pair.partition("=")[::2] for pair in text.split(",") if pair)


def flags_in(items: list[Item]) -> dict[str, Fact[str]]:
    """A file that kubelet is started from beats its present command line: it decides the next start."""
    ordered = sorted(items, key=lambda item: not item.path.startswith("/proc/"))
    return {key: fact for item in ordered for key, fact in settings(item)}
