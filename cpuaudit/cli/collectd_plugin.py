"""`cpuaudit collectd-plugin`."""

from __future__ import annotations

import io
import os
import re
from collections.abc import Iterator
from pathlib import Path

import click

from cpuaudit.cli import options
from cpuaudit.cli.output import write_whole
from cpuaudit.errors import UsageError

_PACKAGES = Path(__file__).parent.parent.parent
_ENGINE = ("model", "distributions", "sources", "parsers", "node", "allocator", "remedies", "rules", "monitor")
_SAMPLES = _PACKAGES / "collectd_plugins"
_ALARM_ID = "100.190"  # StarlingX has no range for other people's alarms, and does not use this one
_EVENT_ID = "100.191"


@click.command("collectd-plugin", short_help="Write the collectd plugin, and all that its roll-out needs.")
@click.argument("folder", metavar="DIR", type=click.Path(file_okay=False))
@click.option("--root", default="/", metavar="DIR", help="Where the plugin finds the host's files.")
@click.option("--policy", metavar="FILE", help="A policy file, which is copied into DIR.")
@click.option("--installed-at", metavar="DIR", help="Where DIR will be on the host, if you are going to copy it.")
@click.option("--events", is_flag=True, help="Write in StarlingX's event log when a fault begins and ends.")
@click.option("--listen", metavar="ADDRESS:PORT", help="Serve /metrics there, such as :9478 for every address.")
@options.system
@click.option("--alarms", is_flag=True, help="Raise StarlingX alarms, which block upgrades. Prefer --events.")
@click.option("--alarm-id", metavar="ID", help=f"Raise them under this ID.  [default: {_ALARM_ID}]")
def command(
    folder: str,
    root: str,
    policy: str | None,
    installed_at: str | None,
    events: bool,
    listen: str | None,
    system: str | None,
    alarms: bool,
    alarm_id: str | None,
) -> None:
    """Write the plugin, its configuration, alerts, a dashboard and an Ansible playbook into DIR.

    The plugin needs only the host's own Python and PyYAML.
    """

    from collectd_plugins.rollout.files import with_settings
    from cpuaudit.monitor.exporter import parse_address
    from cpuaudit.render.dashboard import dashboard
    from cpuaudit.rules import policy_file

    if alarm_id is not None and not re.fullmatch(r"[1-9]\d\d\.\d{3}", alarm_id):
        raise UsageError(f"--alarm-id takes an ID such as {_ALARM_ID}, not {alarm_id!r}")
    alarm_id = alarm_id or (_ALARM_ID if alarms else "")
    if listen is not None:
        parse_address(listen)
    home = os.path.abspath(installed_at or folder)
    if not f"{home}{root}".isprintable():
        raise UsageError("collectd's configuration cannot hold a path with control characters; choose another")
    conf = with_settings(
        (_SAMPLES / "cpuaudit.conf").read_text(),
        ModulePath=f"{home}/python",
        StateDir=home,
        Root=os.path.abspath(root),
        Policy=f"{home}/policy.yaml" if policy else "",
        EventId=_EVENT_ID if events else "",
        AlarmId=alarm_id,
        Listen=listen,
        System=system,
    )
    code = dict(_code())
    files = {
        **code,
        "python.tar": _packed(code),
        "rollout.pyz": _rollout_program(),
        "cpuaudit.conf": conf.encode(),
        "playbook.yml": with_settings((_SAMPLES / "playbook.yml").read_text(), installed_at=home).encode(),
        "events.yaml": (_SAMPLES / "events.yaml").read_text().replace(_ALARM_ID, alarm_id or _ALARM_ID).encode(),
        "write_prometheus.conf": (_SAMPLES / "write_prometheus.conf").read_bytes(),
        "alerts.yml": (_SAMPLES / "alerts.yml").read_bytes(),
        "dashboard.json": dashboard().encode(),
    }
    if policy:
        policy_file.load(policy)
        files["policy.yaml"] = Path(policy).read_bytes()
    for name, content in files.items():
        write_whole(f"{folder}/{name}", content)
    click.echo("\n".join(_next_steps(folder, alarm_id, is_system_unused=bool(system and not listen))), err=True)


def _code() -> Iterator[tuple[str, bytes]]:
    """The modules that run inside collectd, by their paths in DIR."""
    package = _PACKAGES / "cpuaudit"
    engine = [package / name for name in ("__init__.py", "errors.py", "text.py")]
    engine += (path for name in _ENGINE for path in sorted((package / name).rglob("*.py")))
    yield from ((f"python/{path.name}", path.read_bytes()) for path in sorted(_SAMPLES.glob("cpuaudit_*.py")))
    yield from ((f"python/{path.relative_to(_PACKAGES)}", path.read_bytes()) for path in engine)


def _packed(files: dict[str, bytes]) -> bytes:
    """Pack the files into a reproducible tar. Ansible copies one file far faster than a hundred."""
    import tarfile

    packed = io.BytesIO()
    with tarfile.open(fileobj=packed, mode="w") as archive:
        for name, content in files.items():
            member = tarfile.TarInfo(name)
            member.size = len(content)
            archive.addfile(member, io.BytesIO(content))
    return packed.getvalue()


def _rollout_program() -> bytes:
    """Pack collectd_plugins/rollout into one file that Python runs."""
    import zipfile

    packed = io.BytesIO()
    with zipfile.ZipFile(packed, "w") as archive:
        main = "from collectd_plugins.rollout.command import main\n\nmain()\n"
        archive.writestr(zipfile.ZipInfo("__main__.py"), main)
        for path in (_SAMPLES / "__init__.py", *sorted(_SAMPLES.glob("rollout/*.py"))):
            archive.writestr(zipfile.ZipInfo(str(path.relative_to(_PACKAGES))), path.read_bytes())
    return packed.getvalue()


def _next_steps(folder: str, alarm_id: str, *, is_system_unused: bool) -> Iterator[str]:
    yield f"wrote the plugin in {folder}. For many hosts: ansible-playbook -i HOSTS {folder}/playbook.yml -K"
    yield "For one: copy the folder to the host, and run `sudo python3 rollout.pyz` in it."
    if is_system_unused:
        yield "Only the plugin's own /metrics has the label `system`, so give --listen too, or set cpuaudit_listen."
    if alarm_id:
        yield f"Warning: alarm {alarm_id} has two costs, and --events has neither."
        yield "  1. While any alarm stands, the health check before an upgrade fails, so only a forced one can start."
        yield (
            "  2. The roll-out has to edit /etc/fm/events.yaml. An edited copy is frozen across upgrades, and then "
            "hides StarlingX's own new alarms."
        )
        yield "So before an upgrade, roll out again without --alarms, which clears the alarms and restores that file."
