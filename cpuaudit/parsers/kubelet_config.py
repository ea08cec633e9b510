"""Kubelet's flags and configuration files, cut down to the keys that bear on CPUs.

    KUBELET_EXTRA_ARGS=--cpu-manager-policy=static --reserved-cpus="0-3"
    reservedSystemCPUs: "0-3"

Both may hold secrets, so both are kept only as numbered `KEY=VALUE` lines, under the flags' names.
"""

from __future__ import annotations

import re
from collections.abc import Iterator
from contextlib import suppress
from functools import lru_cache
from typing import TYPE_CHECKING

from cpuaudit.errors import ParseError
from cpuaudit.model.facts import Evidence, Fact, Item
from cpuaudit.parsers import systemd_unit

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
COPIED_CONFIG = "kubelet-arg-config"  # the name under which `kubelet-arg: config=FILE` is kept
_REPLACES_ARGS = "kubelet-arg: "
_VALUE = r"""\\?["']?([\w,=./:+${}-]*)"""
_FLAG = re.compile(rf"(?<![\w-])--({'|'.join((*_FLAG_OF_KEY.values(), *_PATH_FLAGS))})(?:=|[ \t\0]+){_VALUE}")
_KUBELET_ARG = re.compile(rf"""(?:^|[\s"'=\0\[])(?:--)?({"|".join(_FLAG_OF_KEY.values())}|root-dir)={_VALUE}""")
# Other components take `config=` too, so it counts only in what is given to `kubelet-arg`: a flag, or a YAML list.
_GIVEN_TO_KUBELET = re.compile(
    r"""(?m)--kubelet-arg["'=\s\0\\]+[^\s\0]+|^["']?kubelet-arg\+?["']?:.*(?:\n(?:[ \t#-].*|$))*"""
)
_CONFIG_ARG = re.compile(r"(?m)^[^#\n]*?(?<![\w-])(?:--)?config=(/[\w./+-]+)")
_PASTED_KEY = re.compile(
    rf"""(?m)(?:^([ \t]*)|[{{,] *)"?({"|".join(_FLAG_OF_KEY)})"?:"""
    r"""[ \t]*(\{[^{}]*\}|"[^"\n]*"|(?:\n\1[ \t]+\S.*)+|.+)"""
)


def redact_flags(text: str) -> str:
    """Keep the flags about CPUs from a command line."""
    return _keep(_FLAG, text)


def redact_unit(text: str) -> str:
    """Keep the flags about CPUs from a systemd unit or an environment file, with what bears on them."""
    others = (f"{number}:{line}" for number, line in systemd_unit.redact(text))
    return "\n".join(filter(None, (redact_flags(text), *others)))


def redact_kubelet_args(text: str) -> str:
    """Keep kubelet's flags from a file or command line of k3s or RKE2, whose own `--config` is not kubelet's."""
    # In these files a plain `kubelet-arg` replaces the list of the files before it, and `kubelet-arg+` adds to it.
    replaces = re.search(r"""(?m)^["']?kubelet-arg["']?:""", text)
    kept = [replaces and f"0:{_REPLACES_ARGS}", _keep(_KUBELET_ARG, text)]
    for given in _GIVEN_TO_KUBELET.finditer(text):
        for match in _CONFIG_ARG.finditer(given[0]):
            number = text.count("\n", 0, given.start() + match.end()) + 1
            kept.append(f"{number}:--{COPIED_CONFIG}={match[1]}")
    kept += (f"{number}:{line}" for number, line in systemd_unit.redact(text))
    return "\n".join(filter(None, kept))


def _keep(flag: re.Pattern[str], text: str) -> str:
    return "\n".join(
        f"{number}:--{match[1]}={match[2].rstrip(',')}"
        for number, line in enumerate(text.split("\n"), 1)
        for match in flag.finditer(re.split(r"(?:^|\s)#", line)[0])
    )


@lru_cache(maxsize=32)
def redact_config(text: str) -> str:
    """Keep the keys about CPUs from a KubeletConfiguration. Of anything else, such as a kubeconfig, nothing."""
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


def excerpt(text: str) -> str:
    """Keep the keys about CPUs from pasted YAML or JSON, which may be an excerpt among other lines."""
    kept, number, position = [], 1, 0
    for match in _PASTED_KEY.finditer(text):
        number, position = number + text.count("\n", position, match.start(2)), match.start(2)
        with suppress(ParseError):
            kept.append(f"{number}:{redact_config(f'{match[2]}: {match[3]}').partition(':')[2]}")
    return "\n".join(kept)


def flags_in_prose(text: str) -> str:
    """Keep kubelet's flags from pasted text. Its log has them too, but with their defaults where its file sets them."""
    is_kubelets = re.compile(r"""(?i)kubelet|^[\s"'-]*--|^(?:\s*[\w./,=:-]+)? --""").search
    lines = (line if is_kubelets(line) and "FLAG:" not in line else "" for line in text.split("\n"))
    return "\n".join(line for line in redact_flags("\n".join(lines)).split("\n") if _has_usable_value(line))


def _has_usable_value(line: str) -> bool:
    """Return whether a pasted flag is a setting. Prose such as "set --reserved-cpus to 2" is not, nor is a path."""
    return "$" not in line and bool(
        re.search(r"policy=(?:static|none)$|cpus=\d[\d,-]*$|(?:options|reserved)=\S+=|period=\d", line)
    )


def _scalar(node: yaml.Node) -> str:
    return node.value.strip() if isinstance(node.value, str) and not node.tag.endswith(":null") else ""


def _as_flag(mapping: yaml.MappingNode) -> str:
    return ",".join(f"{_scalar(key)}={_scalar(value)}" for key, value in mapping.value)


def settings(item: Item) -> Iterator[tuple[str, Fact[str]]]:
    """Yield each kept setting, under its flag's name."""
    for number, line in item.kept_lines():
        key, separator, value = line[2:].partition("=") if line.startswith("--") else line.partition(": ")
        if separator:
            yield _FLAG_OF_KEY.get(key, key), Fact(value, Evidence(item.path, number, line))


def pairs(text: str) -> dict[str, str]:
    """Read `cpu=500m,memory=1Gi`."""
    return dict(pair.partition("=")[::2] for pair in text.split(",") if pair)


def flags_in(items: list[Item]) -> dict[str, Fact[str]]:
    """Return the flags that kubelet would get at its next start.

    A file that it is started from beats its present command line, unless a variable in that file is unknown.
    """
    values = systemd_unit.variables(items)
    flags: dict[str, Fact[str]] = {}
    for item in sorted(items, key=lambda item: not item.path.startswith("/proc/")):
        if f"0:{_REPLACES_ARGS}" in item.text:
            # RKE2 builds kubelet's command line from these files, so the present one is replaced too.
            replaced = (*_FLAG_OF_KEY.values(), COPIED_CONFIG)
            flags = {key: flag for key, flag in flags.items() if key not in replaced or _is_k3s_own(flag, items)}
        for key, flag in settings(item):
            value = systemd_unit.expand(flag.value, values)
            if key not in flags or not has_unknown_variable(key, value):
                flags[key] = Fact(value, flag.evidence)
    return flags


def has_unknown_variable(flag: str, value: str) -> bool:
    """Return whether a flag's value still has a variable in it. One for an amount of memory does not count."""
    if flag.endswith("-reserved"):
        value = re.sub(r"(?:memory|ephemeral-storage|pid)=[^,]*", "", value)
    return "$" in value


def _is_k3s_own(flag: Fact[str], items: list[Item]) -> bool:
    """Return whether a flag is on the command line of k3s itself, where no file can replace it."""
    return any(
        item.path == flag.evidence.file and "--kubeconfig" not in item.text and item.path.startswith("/proc/")
        for item in items
    )
