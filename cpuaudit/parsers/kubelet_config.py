"""Kubelet's flags and configuration files, cut down to the keys that bear on CPUs.

    KUBELET_EXTRA_ARGS=--cpu-manager-policy=static --reserved-cpus="0-3"
    reservedSystemCPUs: "0-3"

Both may hold secrets, so both are kept only as numbered `KEY=VALUE` lines, under the flags' names.
"""

from __future__ import annotations

import re
from collections.abc import Iterable, Iterator
from contextlib import suppress
from functools import lru_cache, partial, reduce
from typing import TYPE_CHECKING

from cpuaudit.errors import ParseError
from cpuaudit.model.facts import Evidence, Fact, Item, value_of
from cpuaudit.parsers import systemd_unit, unit_file
from cpuaudit.parsers.unit_file import NumberedText

if TYPE_CHECKING:
    import yaml

FLAG_OF_KEY = {
    "cpuManagerPolicy": "cpu-manager-policy",
    "cpuManagerPolicyOptions": "cpu-manager-policy-options",
    "cpuManagerReconcilePeriod": "cpu-manager-reconcile-period",
    "reservedSystemCPUs": "reserved-cpus",
    "kubeReserved": "kube-reserved",
    "systemReserved": "system-reserved",
    "topologyManagerPolicy": "topology-manager-policy",
    "topologyManagerPolicyOptions": "topology-manager-policy-options",
    "topologyManagerScope": "topology-manager-scope",
    "memoryManagerPolicy": "memory-manager-policy",
}
_PATH_FLAGS = ("config", "config-dir", "root-dir", "kubeconfig", "hostname-override")
COPIED_CONFIG = "kubelet-arg-config"  # the name under which `kubelet-arg: config=FILE` is kept
_REPLACES_ARGS = "kubelet-arg: "
MERGED_BY_KEY = ("cpu-manager-policy-options", "topology-manager-policy-options", "kube-reserved", "system-reserved")
_VALUE = r"""\\?["']?((?:, (?=(?:cpu|memory|ephemeral-storage|pid)=)|[\w,=./:+${}-])*)"""
_NAMES = "|".join((*FLAG_OF_KEY.values(), *_PATH_FLAGS)).replace("-", "[-_]")
_FLAG = re.compile(rf"(?<![\w-])--({_NAMES})(?:=|[ \t\0]+\n?){_VALUE}")
_FLAG_OR_VARIABLE = re.compile(rf"""{_FLAG.pattern}|(?<![^\s"'])\$\{{?\w+\}}?(?![^\s"'])""")
_KUBELET_ARG = re.compile(rf"""(?<![^\s"'=\0\[])(?:--)?({"|".join(FLAG_OF_KEY.values())}|root-dir)={_VALUE}""")
# Other components take `config=` too, so it counts only in what is given to `kubelet-arg`: a flag, or a list.
_GIVEN_TO_KUBELET = re.compile(
    r"""(?m)--kubelet-arg["'=\s\0\\]+[^\s\0]+|"kubelet-arg\+?": ?\[[^\]]*"""
    r"""|^["']?kubelet-arg\+?["']?:.*(?:\n(?:[ \t#-].*|$))*"""
)
_CONFIG_ARG = re.compile(r"(?m)^[^#\n]*?(?<![\w-])(?:--)?config=(/[\w./+-]+)")
_PASTED_KEY = re.compile(
    rf"""(?m)(?:^([ \t]*)|[{{,] *)"?({"|".join(FLAG_OF_KEY)})"?:"""
    r"""[ \t]*(\{[^{}]*\}|"[^"\n]*"|(?:\n\1[ \t]+\S.*)+|.+)"""
)


def redact_flags(text: str) -> str:
    """Keep the flags about CPUs from a command line."""
    return _numbered(_words(_FLAG, text))


def redact_unit(text: str) -> str:
    """Keep the flags about CPUs from a systemd unit or an environment file, with what bears on them."""
    return _numbered(unit_file.redact(text, partial(_words, _FLAG_OR_VARIABLE)))


def redact_kubelet_args(text: str) -> str:
    """Keep kubelet's flags from a file or command line of k3s or RKE2, whose own `--config` is not kubelet's."""
    # In these files a plain `kubelet-arg` replaces the list of the files before it, and `kubelet-arg+` adds to it.
    kept = [(0, _REPLACES_ARGS)] if re.search(r"""(?m)^'?kubelet-arg'?:|^[^#\n]*"kubelet-arg":""", text) else []
    kept += _words(_KUBELET_ARG, text)
    for given in _GIVEN_TO_KUBELET.finditer(text):
        for match in _CONFIG_ARG.finditer(given[0]):
            kept.append((text.count("\n", 0, given.start() + match.end()) + 1, f"--{COPIED_CONFIG}={match[1]}"))
    return _numbered((*kept, *unit_file.redact(text, lambda *_: ())))


def _words(pattern: re.Pattern[str], text: str, number: int = 1) -> Iterator[NumberedText]:
    """Yield each flag in a text as `--NAME=VALUE`, and any other match as it is, with the number of its line."""
    text, position = re.sub(r"(?m)(?:^|[ \t])#.*", "", text), 0
    for match in pattern.finditer(text):
        number, position = number + text.count("\n", position, match.start()), match.start()
        if match[1]:
            yield number, f"--{match[1].replace('_', '-')}={match[2].replace(' ', '').rstrip(',')}"
        else:
            yield number, match[0]


def _numbered(lines: Iterable[NumberedText]) -> str:
    return "\n".join(f"{number}:{text}" for number, text in lines)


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
        if _scalar(key) in FLAG_OF_KEY or (_scalar(key), _scalar(value)) == ("kind", "KubeletConfiguration")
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


def kubelet_args_in_prose(text: str) -> str:
    """Keep what pasted text gives to `kubelet-arg`, from a file or a command line of k3s or RKE2."""
    kept = (
        word
        for given in _GIVEN_TO_KUBELET.finditer(re.sub(r"(?m)^[ \t]+(?=kubelet-arg)", "", text))
        for word in _words(_KUBELET_ARG, given[0], given.string.count("\n", 0, given.start()) + 1)
    )
    return _numbered(word for word in kept if _has_usable_value(word[1]))


def _has_usable_value(line: str) -> bool:
    """Return whether a pasted flag is a setting. Prose such as "set --reserved-cpus to 2" is not, nor is a path."""
    return "$" not in line and bool(
        re.search(
            r"policy=(?:[sS]tatic|[nN]one|best-effort|restricted|single-numa-node)$|scope=(?:pod|container)$"
            r"|cpus=\d[\d,-]*$|(?:options|reserved)=\S+=|period=\d",
            line,
        )
    )


def _scalar(node: yaml.Node) -> str:
    return node.value.strip() if isinstance(node.value, str) and not node.tag.endswith(":null") else ""


def _as_flag(mapping: yaml.MappingNode) -> str:
    return ",".join(f"{_scalar(key)}={_scalar(value)}" for key, value in mapping.value)


def settings(item: Item) -> Iterator[tuple[str, Fact[str]]]:
    """Yield each setting that was kept of a configuration file, under its flag's name."""
    for number, line in item.kept_lines():
        key, separator, value = line.partition(": ")
        if separator:
            yield FLAG_OF_KEY.get(key, key), Fact(value, Evidence(item.path, number, line))


def pairs(text: str) -> dict[str, str]:
    """Read `cpu=500m,memory=1Gi`."""
    return dict(pair.partition("=")[::2] for pair in text.split(",") if pair)


def enabled_options(text: str) -> frozenset[str]:
    """Return the names that are turned on in `full-pcpus-only=true,align-by-socket=false`."""
    return frozenset(name for name, value in pairs(text).items() if value.lower() in ("true", "t", "1"))


def flags_in(items: list[Item]) -> dict[str, Fact[str]]:
    """Return the flags that kubelet would get at its next start.

    A file that it is started from beats its present command line, unless a variable in that file is unknown.
    """
    unit = systemd_unit.Unit([item for item in items if not item.path.startswith("/proc/")])
    from_unit = [_on_one_command_line(words, unit) for words in unit.command_lines()]
    flags: dict[str, Fact[str]] = {}
    for item in items:
        if item.path.startswith("/proc/"):
            flags.update(_on_one_command_line(systemd_unit.loose_words(item), unit))
    # The same kubeconfig shows that this unit started the running kubelet, and is not left over from another.
    kubeconfig = value_of(from_unit[-1].get("kubeconfig"))
    if kubeconfig and kubeconfig == value_of(flags.get("kubeconfig")) and unit.is_whole and not unit.unread_files:
        flags = {key: flag for key, flag in flags.items() if key in from_unit[-1]}  # for its unknown variables

    for item in unit.files:
        if f"0:{_REPLACES_ARGS}" in item.text:
            # RKE2 builds kubelet's command line from these files, so the present one is replaced too.
            replaced = (*FLAG_OF_KEY.values(), COPIED_CONFIG)
            flags = {key: flag for key, flag in flags.items() if key not in replaced or _is_k3s_own(flag, items)}
        for word in systemd_unit.loose_words(item):
            flags = _overridden(flags, _on_one_command_line([word], unit))
    return reduce(_overridden, from_unit, flags)


def _on_one_command_line(words: list[Evidence], unit: systemd_unit.Unit) -> dict[str, Fact[str]]:
    """Read flags as kubelet does: the last of a name counts, except that lists of pairs add up."""
    flags: dict[str, Fact[str]] = {}
    for word in words:
        if word.text.startswith("--"):
            key, _, value = unit.expand(word.text[2:]).partition("=")
            flags[key] = Fact(f"{flags[key].value},{value}" if key in flags and key in MERGED_BY_KEY else value, word)
    return flags


def _overridden(flags: dict[str, Fact[str]], later: dict[str, Fact[str]]) -> dict[str, Fact[str]]:
    usable = {key: flag for key, flag in later.items() if key not in flags or not has_unknown_variable(key, flag.value)}
    return {**flags, **usable}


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
