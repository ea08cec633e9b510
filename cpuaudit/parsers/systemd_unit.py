"""What kubelet's systemd unit and its environment files do beside giving flags.

    EnvironmentFile=/etc/node-sizing.env
    SYSTEM_RESERVED_CPU=500m
    ExecStartPre=/bin/rm -f /var/lib/kubelet/cpu_manager_state

These are kept as numbered lines, beside the flags of the same file.
"""

from __future__ import annotations

import re
from collections.abc import Iterator

from cpuaudit.model.facts import Evidence, Fact, Item

_FILE, _BEFORE_START, _INLINE = "EnvironmentFile=", "ExecStartPre=", "Environment="
_ASSIGNMENT = r"""["']?([A-Za-z_]\w*)=["']?([\w,=./:+-]*)(?=["'\s]|$)"""
_VARIABLE = re.compile(r"\$\{?([A-Za-z_]\w*)\}?")
_UNCONDITIONAL_RM = re.compile(r"^(?:(?!\bif\b|&&|\|\|).)*?\brm\s([^;&|]*)")


def redact(text: str) -> Iterator[tuple[int, str]]:
    """Yield the lines to keep. They include every variable, so `without_unused_variables` must follow."""
    for number, line in enumerate(map(str.strip, text.split("\n")), 1):
        if line.startswith(_FILE):
            yield number, _FILE + line.removeprefix(_FILE).lstrip("-")
        elif line == _BEFORE_START:  # it empties the list
            yield number, line
        elif line.startswith(_BEFORE_START) and (command := _UNCONDITIONAL_RM.match(line)):
            for path in re.findall(r"/[\w./*{},-]*(?:state|\*)", command[1]):
                yield number, f"{_BEFORE_START}rm {path}"
        elif line.startswith(_INLINE):
            pairs = re.findall(rf"(?:^|\s){_ASSIGNMENT}", line.removeprefix(_INLINE))
            yield from ((number, f"{_INLINE}{name}={value}") for name, value in pairs)
        elif pair := re.match(rf"(?!{_BEFORE_START})(?:export\s+)?{_ASSIGNMENT}", line):
            yield number, f"{pair[1]}={pair[2]}"


def without_unused_variables(items: list[Item]) -> list[Item]:
    """Drop each variable that no kept flag uses. The others may hold secrets."""
    used = {name for item in items for name in _VARIABLE.findall(item.text)}

    def is_kept(line: str) -> bool:
        variable = _variable_in(line.partition(":")[2])
        return variable is None or variable[0] in used

    return [item._replace(text="\n".join(filter(is_kept, item.text.split("\n")))) for item in items]


def variables(items: list[Item]) -> dict[str, str]:
    """Return the variables' values. As in systemd, an environment file beats `Environment=`."""
    lines = [line for item in items for _, line in item.kept_lines()]
    inline_first = sorted(lines, key=lambda line: not line.startswith(_INLINE))
    return dict(filter(None, map(_variable_in, inline_first)))


def expand(text: str, values: dict[str, str]) -> str:
    """Put in the values of the variables that are known."""
    return _VARIABLE.sub(lambda match: values.get(match[1], match[0]), text)


def environment_files(items: list[Item]) -> list[str]:
    return [line.removeprefix(_FILE) for item in items for _, line in item.kept_lines() if line.startswith(_FILE)]


def removed_before_start(items: list[Item]) -> list[Fact[str]]:
    """Return the paths, which may be globs, that the unit deletes before each start."""
    found: list[Fact[str]] = []
    for item in items:
        for number, line in item.kept_lines():
            if line == _BEFORE_START:
                found = []
            elif line.startswith(_BEFORE_START):
                found.append(Fact(line.partition(" ")[2], Evidence(item.path, number, line)))
    return found


def _variable_in(line: str) -> tuple[str, str] | None:
    match = re.fullmatch(r"(?:Environment=)?(\w+)=(.*)", line)
    return (match[1], match[2]) if match and not line.startswith((_FILE, _BEFORE_START)) else None
