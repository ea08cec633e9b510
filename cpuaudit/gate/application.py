"""StarlingX's `system` command: an application's status and namespaces."""

from __future__ import annotations

import re
from shlex import quote

from cpuaudit.errors import AuditError
from cpuaudit.sources import kube
from cpuaudit.sources.shell import Output, Shell

_OPENRC = "/etc/platform/openrc"
_COMMAND_SECONDS = 120


class Controller:
    def __init__(self, shell: Shell, root: str) -> None:
        self._shell, self._root = shell, root

    def run(self, command: str, timeout: float | None = None) -> Output:
        """With the environment that an operator's own shell would have. openrc is written for bash."""
        sourced = quote(f'. "$0" >&2\n{command}')
        lines = (
            kube.controller_environment(self._root),
            kube.first_readable(self._root, _OPENRC),
            f'[ -z "$found" ] || exec bash -c {sourced} "$found"',
            command,
        )
        return self._shell.run("\n".join(lines), timeout=timeout)

    def _system(self, arguments: str) -> str:
        output = self.run(f"system {arguments}", _COMMAND_SECONDS)
        if output.status:
            raise AuditError(
                f"`system {arguments}` failed: {output.complaint}; run on the active controller, or use --via"
            )
        return output.stdout.decode(errors="replace")

    def status(self, app: str) -> str:
        words = self._system(f"application-show {quote(app)} --column status --format value").split()
        return words[-1] if words else "unknown"

    def charts(self, app: str) -> dict[str, list[str]]:
        """Each chart's namespaces, from rows such as `| filebeat | [u'monitor'] |`."""
        rows = re.findall(r"(?m)^\|\s*(\S+)\s*\|([^|]*)\|", self._system(f"helm-override-list {quote(app)} --nowrap"))
        return {chart: re.findall(r"(?:\bu')?([a-z0-9][a-z0-9-]*)", cell) for chart, cell in rows}
