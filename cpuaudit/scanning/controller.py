"""StarlingX's own commands on a controller: `system` and `dcmanager`."""

from __future__ import annotations

import re
from shlex import quote

from cpuaudit.errors import AuditError
from cpuaudit.sources.api import kubectl
from cpuaudit.transports.shell import Shell, ShellOutput

_OPENRC = "/etc/platform/openrc"
_COMMAND_SECONDS = 120


class Controller:
    """The machine on which `system`, `dcmanager` and the --run command run."""

    def __init__(self, shell: Shell, root: str) -> None:
        self._shell, self._root = shell, root

    def run(self, command: str, timeout: float | None = None) -> ShellOutput:
        """Run a command in the environment that an operator's own shell would have. openrc is written for bash."""
        sourced = quote(f'. "$0" >&2\n{command}')
        lines = (
            kubectl.controller_environment(self._root),
            kubectl.first_readable(self._root, _OPENRC),
            f'[ -z "$found" ] || exec bash -c {sourced} "$found"',
            command,
        )
        return self._shell.run("\n".join(lines), timeout=timeout)

    def _ask(self, command: str, where: str = "the active controller") -> str:
        output = self.run(command, _COMMAND_SECONDS)
        if output.status:
            raise AuditError(f"`{command}` failed: {output.complaint}; run on {where}, or use --via")
        return output.stdout.decode(errors="replace")

    def application(self, app: str, column: str) -> str:
        """One property of an application, such as its status."""
        lines = self._ask(f"system application-show {quote(app)} --column {column} --format value").strip().splitlines()
        return lines[-1].strip() if lines else "unknown"

    def subclouds(self) -> dict[str, bool]:
        """Whether each subcloud is online. Every release has these two columns."""
        listed = self._ask("dcmanager subcloud list -f value -c name -c availability", "the active system controller")
        rows = [line.split() for line in listed.splitlines() if line.strip() and "<none>" not in line]
        if odd := next((row for row in rows if len(row) != 2 or row[1] not in ("online", "offline")), None):
            raise AuditError(f"dcmanager listed a subcloud in a form that is not known: {' '.join(odd)[:200]}")
        return {name: availability == "online" for name, availability in rows}

    def hosts(self) -> list[str]:
        """The names of a system's hosts, from rows such as `| 1 | controller-0 | controller | ... |`."""
        names = re.findall(r"(?m)^\|\s*\d+\s*\|\s*([\w.-]+)\s*\|", self._ask("system host-list"))
        return [name for name in names if name != "None"]  # a host that has no name yet

    def own_name(self) -> str:
        """The name of this controller, which a floating address does not tell."""
        output = self._shell.run(
            f"cat {quote(self._root.rstrip('/') + '/etc/hostname')} || hostname", timeout=_COMMAND_SECONDS
        )
        return output.stdout.decode(errors="replace").strip()

    def charts(self, app: str) -> dict[str, list[str]]:
        """Each chart's namespaces, from rows such as `| filebeat | [u'monitor'] |`."""
        rows = re.findall(
            r"(?m)^\|\s*(\S+)\s*\|([^|]*)\|", self._ask(f"system helm-override-list {quote(app)} --nowrap")
        )
        return {chart: re.findall(r"(?:\bu')?([a-z0-9][a-z0-9-]*)", cell) for chart, cell in rows}
