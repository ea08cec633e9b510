"""A YAML file that a person wrote. Values are taken as written, so `010` and `no` stay what they are."""

from __future__ import annotations

from collections.abc import Collection
from pathlib import Path

import yaml

from cpuaudit.errors import UsageError
from cpuaudit.text import decode, unknown_name


class YamlFile:
    """Checks a file's nodes one by one, so that each error can name its line."""

    def __init__(self, path: str) -> None:
        self.path = path

    def top(self, what: str, keys: Collection[str], version: str) -> dict[str, yaml.Node]:
        """Read the file, and give its top-level mapping."""
        try:
            root = yaml.compose(decode(Path(self.path).read_bytes()).replace("\xa0", " "), yaml.SafeLoader)
        except OSError as error:
            raise UsageError(f"cannot read the {what} {self.path}: {error.strerror}") from None
        except yaml.MarkedYAMLError as error:
            line = error.problem_mark.line + 1 if error.problem_mark else 1
            raise UsageError(f"{self.path}, line {line}: not valid YAML: {error.problem}") from None
        except (yaml.YAMLError, RecursionError):
            raise UsageError(f"{self.path}: not YAML text; see the docs for the format of the {what}") from None
        if isinstance(root, yaml.MappingNode):
            for key, value in root.value:
                if key.value == "version" and self.word(value) != version:  # first: a newer one may have new keys
                    raise self.error(value, f"this cpuaudit reads version {version} only; upgrade it")
        return self.mapping(root, ("version", *keys))

    def error(self, node: yaml.Node, message: str) -> UsageError:
        return UsageError(f"{self.path}, line {node.start_mark.line + 1}: {message}")

    def mapping(self, node: yaml.Node | None, keys: Collection[str] = (), noun: str = "key") -> dict[str, yaml.Node]:
        if node is None or node.tag.endswith(":null"):
            return {}
        if not isinstance(node, yaml.MappingNode):
            raise self.error(node, "expected `key: value` pairs here")
        found = {}
        for key, value in node.value:
            name = self.choice(key, keys, noun) if keys else self.pattern(key)
            if name in found:
                raise self.error(key, f"{name!r} is given twice; merge the two")
            found[name] = value
        return found

    def sequence(self, node: yaml.Node | None) -> list[yaml.Node]:
        if node is None or node.tag.endswith(":null"):
            return []
        if not isinstance(node, yaml.SequenceNode):
            raise self.error(node, "expected a list here, such as [a, b]")
        return list(node.value)

    def word(self, node: yaml.Node) -> str:
        if not isinstance(node, yaml.ScalarNode) or not node.value.strip():
            raise self.error(node, "expected one value here")
        return str(node.value).strip()

    def pattern(self, node: yaml.Node) -> str:
        pattern = self.word(node)
        if not pattern.isascii() or " " in pattern or "," in pattern:
            raise self.error(node, f"{pattern!r} can match no name; look for curly quotes, spaces or commas")
        return pattern

    def choice(self, node: yaml.Node, choices: Collection[str], noun: str) -> str:
        if self.word(node) not in choices:
            raise self.error(node, unknown_name(noun, self.word(node), choices))
        return self.word(node)
