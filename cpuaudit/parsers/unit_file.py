"""Cuts a systemd unit or an environment file down to numbered lines. Each flag follows the line that it is part of.

2:EnvironmentFile=-/etc/default/kubelet
3:Environment=KUBELET_CONFIG_ARGS=
3:--config=/var/lib/kubelet/config.yaml
4:ExecStartPre=rm /var/lib/kubelet/cpu_manager_state
5:ExecStart=
5:$KUBELET_CONFIG_ARGS
6:--system-reserved=cpu=${SYSTEM_RESERVED_CPU}
"""

from __future__ import annotations

import re
from collections.abc import Callable, Iterable, Iterator

NumberedText = tuple[int, str]
FindWords = Callable[[str, int], Iterable[NumberedText]]  # the flags and variables in a text that starts at a line

START, FILE, INLINE = "ExecStart", "EnvironmentFile", "Environment"
HOOKS = ("ExecStartPre", "ExecStopPost")  # both run between one start and the next
DIRECTIVES = (START, FILE, INLINE, *HOOKS)
_ASSIGNMENT = re.compile(r"\s*(?:export\s+)?([A-Za-z_]\w*)\s*=\s*(.*)", re.DOTALL)
_QUOTED_WORD = re.compile(r"""(?:[^\s"']|"[^"]*"?|'[^']*'?)+""")
_PLAIN_VALUE = re.compile(r"""["']?(?!--)([\w,=./:+-]*)["']?(?:\s+#.*)?\s*""")
_IF_IT_EXISTS = re.compile(r"(?:if )?(?:\[\[?|test) -[ef] (\S+)(?: \]\]?)? ?(?:; ?then|&&)(?= ?\S*rm [^;]*\1)")


def redact(text: str, find_words: FindWords) -> Iterator[NumberedText]:
    """Yield the lines to keep. They have every variable, so `systemd_unit.without_unused_variables` must follow."""
    for number, line in _logical_lines(text):
        words = list(find_words(line, number))
        match = _ASSIGNMENT.match(line)
        key, value = match.groups() if match else ("", "")
        if not key:
            yield from _flags(words)
        elif (key in DIRECTIVES and not value) or (key == START and words):
            yield from ((number, f"{key}="), *words)
        elif key == FILE and not value.endswith("/os-release"):  # OpenShift names it, and it has no flags
            yield number, f"{key}={value}"
        elif key in HOOKS:
            yield from ((number, f"{key}=rm {path}") for path in _deleted_by(value))
        elif key == INLINE:
            for word in _QUOTED_WORD.findall(value):
                if inner := _ASSIGNMENT.match(_unquoted(word)):
                    yield from ((number, f"{key}={_variable(*inner.groups())}"), *_flags(find_words(word, number)))
        elif not key.startswith(("Exec", FILE)):
            yield from ((number, _variable(key, value)), *_flags(words))


def _logical_lines(text: str) -> Iterator[NumberedText]:
    """Join each line that ends in a backslash to the next, and leave out comments."""
    parts: list[str] = []
    for number, line in enumerate((*map(str.strip, text.split("\n")), ""), 1):
        is_comment = line.startswith(("#", ";"))
        parts.append("" if is_comment else line.removesuffix("\\"))
        continues = len(parts) > 1 if is_comment else line.endswith("\\")
        if not continues:
            yield number - len(parts) + 1, "\n".join(parts)
            parts = []


def _flags(words: Iterable[NumberedText]) -> Iterator[NumberedText]:
    return ((number, word) for number, word in words if word.startswith("--"))


def _unquoted(text: str) -> str:
    return re.sub("[\"']", "", text)


def _variable(name: str, value: str) -> str:
    """Write an assignment. A value that is more than one plain word is left unknown."""
    match = _PLAIN_VALUE.fullmatch(value)
    return f"{name}={match[1]}" if match else f"{name}=${{{name}}}"


def _deleted_by(command: str) -> Iterator[str]:
    """Yield the state files that a command is sure to delete. Only a shell expands globs, or runs several commands."""
    command = " ".join(_unquoted(command).lstrip("-@+!").split())
    shell = re.match(r"\S*sh -\w*c (.*)", command)
    state_file = r"/[\w./*{},-]*(?:state|\*)" if shell else r"/[\w./-]*state"
    for chain in _IF_IT_EXISTS.sub("", shell[1]).split(";") if shell else [command]:
        if re.search(r"\b(?:if|for|while|case|exit) ", chain):
            return
        for step in chain.partition("||")[0].split("&&"):
            program, *arguments = step.split() or [""]
            if re.fullmatch(r"(?:.*/)?(?:rm|unlink)", program):
                yield from (each for each in arguments if re.fullmatch(state_file, each))
            elif not program.endswith("mkdir"):
                break  # it may fail, and then the rest of the chain does not run
