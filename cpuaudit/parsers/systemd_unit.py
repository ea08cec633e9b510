"""Puts kubelet's unit, its drop-ins and its environment files together as systemd does. unit_file.py cut them down."""

from __future__ import annotations

import re
from typing import NamedTuple

from cpuaudit.model.facts import Evidence, Fact, Item
from cpuaudit.parsers.unit_file import DIRECTIVES, FILE, HOOKS, INLINE, START

Words = list[Evidence]  # flags, and in ExecStart variables too
_VARIABLE = re.compile(r"\$\{?([A-Za-z_]\w*)\}?")
_UNIT_NAME = re.compile(r"[^/]+\.service(?:\.d/[^/]+)?$")


class _Statement(NamedTuple):
    """A directive or a variable, with the words that are part of it."""

    key: str
    value: str
    evidence: Evidence
    words: Words

    @property
    def variable(self) -> str | None:
        if self.key == INLINE:
            return self.value.partition("=")[0] or None
        return None if self.key in DIRECTIVES else self.key

    @property
    def assigned(self) -> str:
        return self.value.partition("=")[2] if self.key == INLINE else self.value


class Unit:
    """What systemd would do at kubelet's next start, as far as these files show."""

    def __init__(self, items: list[Item]) -> None:
        # Of two files with one name, such as in /usr/lib and in /etc, only the later counts.
        units = {name[0]: item for item in items if (name := _UNIT_NAME.search(item.path))}
        others = [item for item in items if not _UNIT_NAME.search(item.path)]
        self.files = [item for item in items if item in others or item in units.values()]
        self._statements = [each for name in sorted(units) for each in _statements(units[name])]
        self._assignments = {item.path: _statements(item) for item in others}

        self._variables = self._variables_from(self.environment_files)
        # A copy may lack part of the unit, and a script may add flags. Then every file is taken to count.
        has_main_file = "kubelet.service" in units
        names_its_files = any(word.text.startswith(("--config=", "--kubeconfig=")) for word in self._command_line())
        self.is_whole = has_main_file and names_its_files
        if not self.is_whole:
            self._variables = self._variables_from(list(self._assignments))

    @property
    def environment_files(self) -> list[str]:
        return [each.value.lstrip("-") for each in self._listed(FILE)]

    @property
    def unread_files(self) -> list[str]:
        """The environment files that the unit cannot start without, if one of them may have more flags."""
        names = [match[1] for word in self._start_words() if (match := _VARIABLE.fullmatch(word.text))]
        if all(name in self._variables for name in names):
            return []
        required = (each.value for each in self._listed(FILE) if not each.value.startswith("-"))
        return [path for path in required if path not in self._assignments]

    @property
    def deleted_files(self) -> list[Fact[str]]:
        """The paths, which may be globs, that the unit deletes before each start."""
        return [Fact(each.value.removeprefix("rm "), each.evidence) for hook in HOOKS for each in self._listed(hook)]

    def command_lines(self) -> list[Words]:
        """Return kubelet's command line. If the unit is not whole, return all its likely parts, the weakest first."""
        parts = [] if self.is_whole else [each.words for each in self._variables.values()]
        return [*parts, self._command_line()]

    def expand(self, text: str) -> str:
        """Put in the values of the variables that are known."""
        known = self._variables
        return _VARIABLE.sub(lambda match: known[match[1]].assigned if match[1] in known else match[0], text)

    def _listed(self, directive: str) -> list[_Statement]:
        """Return the uses of a directive that count. An empty one cancels those before it."""
        found: list[_Statement] = []
        for each in self._statements:
            if each.key == directive:
                found = [*found, each] if each.value else []
        return found

    def _variables_from(self, files: list[str]) -> dict[str, _Statement]:
        """Return each variable's last assignment. An environment file beats `Environment=`."""
        in_files = (each for path in files for each in self._assignments.get(path, ()))
        return {each.variable: each for each in (*self._listed(INLINE), *in_files) if each.variable}

    def _start_words(self) -> Words:
        return next((each.words for each in reversed(self._statements) if each.key == START), [])

    def _command_line(self) -> Words:
        flags: Words = []
        for word in self._start_words():
            variable = _VARIABLE.fullmatch(word.text)
            if variable is None:
                flags.append(word)
            elif variable[1] in self._variables:
                flags += self._variables[variable[1]].words
        return flags


def loose_words(item: Item) -> Words:
    """Return the flags that are part of no statement, as on a command line or in a file of arguments."""
    return _read(item)[0]


def without_unused_variables(items: list[Item]) -> list[Item]:
    """Drop the variables that have nothing to do with kubelet's kept flags. They may hold secrets."""
    statements = [each for item in items for each in _statements(item)]
    flag_lines = (line for item in items for _, line in item.kept_lines() if line.startswith("--"))
    used_by_flags = {name for line in flag_lines for name in _VARIABLE.findall(line)}
    hold_flags = {each.variable for each in statements if each.words}
    on_command_line = {word.text.strip("${}") for each in statements for word in each.words}

    def kept(item: Item) -> Item:
        lines = [(word.line, word.text) for word in loose_words(item)]
        for each in _statements(item):
            if each.variable is None or each.variable in used_by_flags:
                lines.append((each.evidence.line, each.evidence.text))
            elif each.variable in hold_flags or each.variable in on_command_line:
                lines.append((each.evidence.line, each.evidence.text.removesuffix(each.assigned)))
            lines += ((word.line, word.text) for word in each.words)
        return item._replace(text="\n".join(f"{number}:{text}" for number, text in lines))

    return list(map(kept, items))


def _statements(item: Item) -> list[_Statement]:
    return _read(item)[1]


def _read(item: Item) -> tuple[Words, list[_Statement]]:
    loose: Words = []
    statements: list[_Statement] = []
    for number, line in item.kept_lines():
        evidence = Evidence(item.path, number, line)
        if match := re.fullmatch(r"(\w+)=(.*)", line):
            statements.append(_Statement(match[1], match[2], evidence, []))
        else:
            (statements[-1].words if statements else loose).append(evidence)
    return loose, statements
