"""Reads the files that --apply names as YAML or JSON documents, whose every field knows its file and line."""

from __future__ import annotations

import json
import os
import re
import sys
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path

import yaml

from cpuaudit.errors import UsageError
from cpuaudit.model import limits
from cpuaudit.model.identity import name_of_path
from cpuaudit.text import decode, listing

_LOADER = getattr(yaml, "CBaseLoader", yaml.BaseLoader)  # it builds no objects, so values stay as they were written
_SUFFIXES = (".yaml", ".yml", ".json")
_DEEPEST = 200
_NULLS = ("", "~", "null", "Null", "NULL")
RENDER_IT = "render it first, as in `helm template NAME CHART | cpuaudit plan TARGET --apply -`"
BUILD_IT = "build it first, as in `kubectl kustomize FOLDER | cpuaudit plan TARGET --apply -`"
_UNRENDERED = f"this is a template that has not been rendered; {RENDER_IT}"
_SOURCE_FILES = {
    "Chart.yaml": f"a Helm chart; {RENDER_IT}",
    **dict.fromkeys(("kustomization.yaml", "kustomization.yml", "Kustomization"), f"a kustomization; {BUILD_IT}"),
}


@dataclass(frozen=True)
class ManifestFile:
    """One file's name and lines."""

    name: str
    lines: list[str]

    def error(self, line: int, message: str) -> UsageError:
        return UsageError(f"{self.name}, line {line}: {message}")

    def template_above(self, line: int) -> str | None:
        """Return the chart's template that a document came from. Helm names it in a comment."""
        for text in reversed(self.lines[max(line - 50, 0) : line - 1]):
            if text.startswith("# Source: "):
                return text.removeprefix("# Source: ").strip()
            if text.startswith("---"):
                break
        return None


@dataclass(frozen=True)
class Field:
    """A value in a manifest, which may be absent. No error quotes a value, since it could be a secret."""

    file: ManifestFile
    node: yaml.Node | None
    path: str
    line: int

    def __bool__(self) -> bool:
        node = self.node
        return node is not None and not (isinstance(node, yaml.ScalarNode) and not node.style and node.value in _NULLS)

    def __getitem__(self, key: str) -> Field:
        return self._child(self._members().get(key), f"{self.path}.{key}".lstrip("."))

    def at(self, keys: Sequence[str]) -> Field:
        """Return the field that some keys lead to, one inside the other."""
        field = self
        for key in keys:
            field = field[key]
        return field

    def _child(self, node: yaml.Node | None, path: str) -> Field:
        return Field(self.file, node, path, node.start_mark.line + 1 if node else self.line)

    def _members(self) -> dict[str, yaml.Node]:
        if not self:
            return {}
        if not isinstance(self.node, yaml.MappingNode):
            raise self.error("should be `key: value` pairs")
        try:
            return _members_of(self.node)
        except RecursionError:
            raise self.error("merges itself") from None

    @property
    def is_mapping(self) -> bool:
        return isinstance(self.node, yaml.MappingNode)

    @property
    def is_list(self) -> bool:
        return isinstance(self.node, yaml.SequenceNode)

    def line_of_second(self, key: str) -> int | None:
        """Return the line on which a mapping repeats a key, if it does."""
        pairs = self.node.value if isinstance(self.node, yaml.MappingNode) else []
        lines = [each.start_mark.line + 1 for each, _ in pairs if each.value == key]
        return int(lines[1]) if len(lines) > 1 else None

    def members(self) -> dict[str, Field]:
        """Return the fields of a mapping that have a value."""
        return {key: field for key in self._members() if (field := self[key])}

    def elements(self) -> list[Field]:
        if not self:
            return []
        if not isinstance(self.node, yaml.SequenceNode):
            raise self.error("should be a list")
        return [self._child(node, f"{self.path}[{index}]") for index, node in enumerate(self.node.value)]

    def text(self, default: str = "") -> str:
        if not self:
            return default
        if not isinstance(self.node, yaml.ScalarNode):
            raise self.error("should be one value")
        if "{{" in self.node.value:
            raise self.file.error(self.line, _UNRENDERED)
        return str(self.node.value)

    def texts(self) -> dict[str, str]:
        return {key: field.text() for key, field in self.members().items()}

    def number(self, default: int) -> int:
        if not re.fullmatch(r"\d{1,10}", self.text(str(default)), re.ASCII):
            raise self.error("should be a whole number")
        return int(self.text(str(default)))

    def choice(self, *choices: str) -> str:
        """Return the value if it is one of some choices. The first is the default."""
        if (value := self.text() or choices[0]) not in choices:
            raise self.error(f"should be one of {', '.join(filter(None, choices))}")
        return value

    def is_true(self) -> bool:
        return self.text().lower() in ("true", "yes", "on", "y")

    def error(self, message: str) -> UsageError:
        return self.file.error(self.line, f"{self.path or 'this document'} {message}")


@lru_cache(maxsize=1024)
def _members_of(mapping: yaml.MappingNode) -> dict[str, yaml.Node]:
    """Return a mapping's values, with those that `<<` merges in. Of two with one key, the last counts."""
    own = {key.value: value for key, value in mapping.value if isinstance(key, yaml.ScalarNode)}
    merged = own.pop("<<", None)
    for other in merged.value if isinstance(merged, yaml.SequenceNode) else [merged]:
        if isinstance(other, yaml.MappingNode):
            own = {**_members_of(other), **own}
    return own


def read(paths: Sequence[str]) -> tuple[list[Field], list[str]]:
    """Return the documents in some files, folders and standard input. Also return notes on the files left out."""
    documents: list[Field] = []
    left_out: list[str] = []
    room = limits.MANIFEST_BYTES
    for path in (file for given in paths for file in _files_in(given, left_out)):
        name, data = name_of_path(path), _bytes_of(path, room + 1)
        room -= len(data)
        if room < 0:
            over = limits.over(limits.MANIFEST_BYTES, "manifests")
            raise UsageError(f"{name} takes the input {over}; leave out the CRDs, or plan one chart at a time")
        if data.startswith((b"\x1f\x8b", b"PK\x03\x04")):
            raise UsageError(f"{name} is an archive; unpack it, or if it is a Helm chart, {RENDER_IT}")
        documents += _documents_in(name, decode(data).replace("\xa0", " "))
    why = "they are hidden, are links to folders, or are not named .yaml, .yml or .json"
    return documents, [f"these were not read, since {why}: {listing(left_out)}"] if left_out else []


def _files_in(path: str, left_out: list[str]) -> Iterator[str]:
    """Yield a file, or a folder's manifests in the order of their names."""
    if not os.path.isdir(path) or path == "-":
        if what := _SOURCE_FILES.get(os.path.basename(path)):
            raise UsageError(f"{path} is part of {what}")
        yield path
        return
    visible = list(_visible_files_in(Path(path), left_out))
    for file in visible:
        if what := _SOURCE_FILES.get(file.name):
            raise UsageError(f"{file} shows that {file.parent} is {what}")
    for file in visible:
        if file.suffix.lower() in _SUFFIXES:
            yield str(file)
        else:
            left_out.append(str(file))


def _visible_files_in(folder: Path, left_out: list[str]) -> Iterator[Path]:
    """Yield the files under a folder. What is hidden, and any link to a folder, is added to `left_out`."""
    try:
        for entry in sorted(folder.iterdir()):
            if entry.name.startswith(".") or (entry.is_symlink() and entry.is_dir()):
                left_out.append(str(entry))
            elif entry.is_dir():
                yield from _visible_files_in(entry, left_out)
            else:
                yield entry
    except OSError as error:
        raise UsageError(f"cannot read the manifests in {folder}: {error.strerror}") from None


def _bytes_of(path: str, most: int) -> bytes:
    try:
        if path == "-":
            return sys.stdin.buffer.read(most)
        with open(path, "rb") as file:
            return file.read(most)
    except OSError as error:
        raise UsageError(f"cannot read the manifests in {path}: {error.strerror}") from None


def _documents_in(name: str, text: str) -> Iterator[Field]:
    file = ManifestFile(name, text.split("\n"))
    try:
        if re.match(r'\s*\[?\s*\{\s*"', text):
            text = _json_as_yaml(text)
        _check_events(file, text)
        roots = list(yaml.compose_all(text, _LOADER))
    except json.JSONDecodeError as error:
        raise _unparsable(file, error.lineno, f"not valid JSON: {error.msg}") from None
    except yaml.MarkedYAMLError as error:
        line = error.problem_mark.line + 1 if error.problem_mark else 1
        problem = re.sub(r" '[^'<]{2,}'", "", error.problem or "")  # it may quote an alias, which may be a password
        raise _unparsable(file, line, f"not valid YAML: {problem}") from None
    except (yaml.YAMLError, RecursionError, ValueError):
        line = next((number for number, each in enumerate(file.lines, 1) if not each.strip().isprintable()), 1)
        raise file.error(line, "this is not YAML or JSON text; give manifests as `kubectl apply` takes them") from None
    return filter(None, (Field(file, root, "", root.start_mark.line + 1) for root in roots))


def _json_as_yaml(text: str) -> str:
    """Rewrite a stream of JSON values, as kubectl prints, as one YAML list with every value on its own line still."""
    values, start, decoder = [], 0, json.JSONDecoder()
    while opening := re.compile(r"\S").search(text, start):
        end = decoder.raw_decode(text, opening.start())[1]
        values.append(text[start:end])
        start = end
    # YAML refuses these three, which JSON has. No field that is read can hold them, so they are simply replaced.
    listed = re.sub(r"\\u[dD][89a-fA-F]", r"\\u00", f"[{','.join(values)}]")  # half of an escaped emoji
    return re.sub("[\t\x7f-\x9f\u2028\u2029]", " ", listed)  # tabs, and control characters


def _check_events(file: ManifestFile, text: str) -> None:
    """Refuse `{{ … }}`, which is valid YAML, and nesting so deep that it would crash the parser."""
    depth, previous = 0, None
    for event in yaml.parse(text, _LOADER):
        depth += isinstance(event, yaml.CollectionStartEvent) - isinstance(event, yaml.CollectionEndEvent)
        line = event.start_mark.line + 1 if event.start_mark else 1
        if isinstance(event, yaml.MappingStartEvent) and isinstance(previous, yaml.MappingStartEvent):
            raise file.error(line, _UNRENDERED)
        if depth > _DEEPEST:
            raise file.error(line, f"this is nested more than {_DEEPEST} deep, as no manifest is")
        previous = event


def _unparsable(file: ManifestFile, line: int, problem: str) -> UsageError:
    """Make the error for a file that does not parse. A template's action on or just above that line is the cause."""
    for number in range(max(line - 1, 1), min(line, len(file.lines)) + 1):
        if re.search(r"\{\{|\{%", file.lines[number - 1]):
            return file.error(number, _UNRENDERED)
    return file.error(line, f"{problem}; mend it, or give only what `helm template` or `kubectl -o yaml` prints")
