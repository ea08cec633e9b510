"""The parts of kubelet's files that may be shown to a person, and how to make lines of those parts again.

A scan cuts out secrets after it has read a file. The commands that complete a paste have to do that on the host, so
these patterns are for `grep -oE`. They are valid in Python too.
"""

from __future__ import annotations

import re

from cpuaudit.parsers.kubelet_config import FLAG_OF_KEY
from cpuaudit.parsers.unit_file import DIRECTIVES

_CPU_FLAGS = "|".join(FLAG_OF_KEY.values()).replace("-", "[-_]")
_VALUE = "[A-Za-z0-9_,=./:+${}-]"
_VARIABLE = r"""(^\s*(export )?| ?"|Environment="?)"""

FLAGS = "|".join(
    (
        rf"""(--|[ "'=]|\[)({_CPU_FLAGS})[= ]["']?{_VALUE}+""",
        rf"""(--|[ "'=]|\[)(config|config-dir|root-dir|kubeconfig)[= ]["']?[/$]{_VALUE}+""",
        r'--hostname-override[= ][A-Za-z0-9.-]+|--kubelet-arg|^"?[a-z-]+\+?"?:',  # a key ends Rancher's list of flags
        r"(^|\s)[#;]|\\$| \$\{?[A-Z0-9_]+\}?",  # the start of a comment, a continued line, a variable
        r"^EnvironmentFile=.*|^ExecStart=|^Exec[A-Za-z]+=-?[a-z/]*(sh -c .)?rm [^;&|]*$",
        # A variable's value is shown only if its name is about CPUs or paths.
        rf"""{_VARIABLE}[A-Z0-9_]+=|{_VARIABLE}[A-Z0-9_]*(CPU|RESERVED|POLICY|DIR)[A-Z0-9_]*=["']?[a-z0-9/][a-z0-9,./-]*""",
    )
)
CONFIG = (
    rf"""(^|[{{,])\s*"?(kind|{"|".join(FLAG_OF_KEY)})"?: *(\{{[^{{}}]*\}}|"[^"]*"|[0-9][0-9, -]*[0-9]|[^{{}}" #]*)"""
    r"""|^\s+"?[a-z-]*(cpu|socket|numa)[a-z-]*"?: *["']?(true|false|[0-9.]{1,6}m?)["']?"""
)


def flags_line(parts: list[str]) -> str:
    """Join the parts of one line that FLAGS matched."""
    line = ""
    for part in parts:
        if re.match(r'\s*"[A-Z0-9_]+=', part) and line.count('"') % 2:
            line += '"'  # the next assignment of an Environment= line
        line += part if not line or line.endswith("=") else f" {part}"
    if line.endswith("=") and line[:-1] not in DIRECTIVES:
        return line + "?"  # its value was not shown, so it is unknown
    is_quoted_item = line.startswith(('"', "'")) and not parts[0].endswith(":")
    return f"- {line}" if is_quoted_item else line


def config_line(parts: list[str]) -> str:
    """Make YAML of the parts of one line that CONFIG matched, which may be JSON's."""
    lines = (part.lstrip("{, \t").rstrip(",") for part in parts)
    return "\n".join(line if line.strip('"').startswith(("kind", *FLAG_OF_KEY)) else f"  {line}" for line in lines)
