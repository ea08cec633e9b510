from __future__ import annotations

import os
import re
from collections.abc import Iterator
from pathlib import Path

import click

from cpuaudit.cli.output import write_whole
from cpuaudit.errors import UsageError

_PACKAGES = Path(__file__).parent.parent.parent
_ADAPTER = _PACKAGES / "collectd_plugins" / "cpuaudit_collectd.py"


@click.command("collectd-plugin", short_help="Write the collectd plugin and its configuration.")
@click.argument("folder", metavar="DIR", type=click.Path(file_okay=False))
@click.option("--root", default="/", metavar="DIR", help="Where the plugin finds the host's files.")
@click.option("--policy", metavar="FILE", help="A policy file, which is copied into DIR.")
@click.option("--installed-at", metavar="DIR", help="Where DIR will be on the host, if you are going to copy it.")
def command(folder: str, root: str, policy: str | None, installed_at: str | None) -> None:
    """Write DIR/cpuaudit.conf and all that it loads. It needs only the host's own Python and PyYAML."""
    from datetime import date

    from cpuaudit import policy_file

    home = os.path.abspath(installed_at or folder)
    settings = {
        "ModulePath": f"{home}/python",
        "Root": os.path.abspath(root),
        "Policy": f"{home}/policy.yaml" if policy else "",
    }
    if not "".join(settings.values()).isprintable():
        raise UsageError("collectd's configuration cannot hold a path with control characters; choose another")
    if policy:
        policy_file.load(policy, date.today())
        write_whole(f"{folder}/policy.yaml", Path(policy).read_bytes())
    write_whole(f"{folder}/python/{_ADAPTER.name}", _ADAPTER.read_bytes())
    for source in _imported_by(_ADAPTER, set()):
        write_whole(f"{folder}/python/{source.relative_to(_PACKAGES)}", source.read_bytes())
    quoted = {key: value.replace("\\", "\\\\").replace('"', '\\"') for key, value in settings.items()}
    sample = _ADAPTER.with_name("cpuaudit.conf").read_text()
    filled = re.sub(r'(ModulePath|Root|Policy) ".*"', lambda match: f'{match[1]} "{quoted[match[1]]}"', sample)
    write_whole(f"{folder}/cpuaudit.conf", filled.encode())
    click.echo(
        f"wrote {folder}/cpuaudit.conf; have collectd include it, with {folder} at {home}, and restart collectd",
        err=True,
    )


def _imported_by(source: Path, seen: set[Path]) -> Iterator[Path]:
    """The modules of cpuaudit that loading `source` loads."""
    import ast

    for statement in ast.parse(source.read_bytes()).body:
        if isinstance(statement, ast.ImportFrom) and (statement.module or "").partition(".")[0] == "cpuaudit":
            for name in statement.names:
                parts = f"{statement.module}.{name.name}".split(".")
                stems = (_PACKAGES.joinpath(*parts[:length]) for length in range(1, len(parts) + 1))
                for path in (file for stem in stems for file in (stem / "__init__.py", stem.with_suffix(".py"))):
                    if path not in seen and path.is_file():
                        seen.add(path)
                        yield path
                        yield from _imported_by(path, seen)
