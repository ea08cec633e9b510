"""Runs scripts in a pod, as `kubectl exec` does."""

from __future__ import annotations

import json
from dataclasses import dataclass
from typing import Any
from urllib.parse import quote, urlencode

from cpuaudit.errors import AuditError
from cpuaudit.model import limits
from cpuaudit.transports.deadline import Deadline
from cpuaudit.transports.kube_client import KubeClient
from cpuaudit.transports.shell import ShellOutput

_STDIN, _STDOUT, _STDERR, _STATUS = range(4)  # a message's first byte


@dataclass
class PodShell:
    """The shell of a running pod."""

    api: KubeClient
    namespace: str
    pod: str
    deadline: Deadline

    def run(self, script: str, *, timeout: float | None = None, low_priority: bool = False) -> ShellOutput:
        """Run a script. It goes in by standard input, since proxies refuse a URL that is long enough to hold it."""
        from websocket import WebSocketException

        data = script.encode()
        # Not every busybox has `nice`, and a priority is not worth a failure.
        lower = "renice -n 10 -p $$ >/dev/null 2>&1; " if low_priority else ""
        command = ["sh", "-c", f'{lower}eval "$(head -c {len(data)})" </dev/null']
        cause = ""
        try:
            connection = self._connect(command)
            try:
                connection.send_binary(bytes([_STDIN]) + data)
                streams = _read_to_the_end(connection)
            finally:
                connection.shutdown()
        except (WebSocketException, OSError) as error:
            streams, cause = {}, f" ({error})"
        if self.deadline.expired:
            raise AuditError(f"the scan did not end within {self.deadline.seconds:g} s; raise --timeout")
        if not streams.get(_STATUS):
            raise AuditError(f"the connection to the debug pod was lost{cause}; try again")
        return ShellOutput(_exit_status(json.loads(streams[_STATUS])), bytes(streams[_STDOUT]), bytes(streams[_STDERR]))

    def _connect(self, command: list[str]) -> Any:
        from websocket import WebSocketBadStatusException

        query = urlencode({"command": command, "stdin": "true", "stdout": "true", "stderr": "true"}, doseq=True)
        path = f"/api/v1/namespaces/{quote(self.namespace, safe='')}/pods/{self.pod}/exec?{query}"
        try:
            return self.api.open_websocket(path, "v4.channel.k8s.io", self.deadline)
        except WebSocketBadStatusException as error:
            if error.status_code == 403:
                raise AuditError(
                    f"RBAC does not let you exec into pods in {self.namespace}; grant the Role in docs/kubernetes.md"
                ) from None
            said = (error.resp_body or b"").decode(errors="replace").strip()[:300]
            raise AuditError(f"cannot exec into the debug pod: the API answered {error.status_code} {said}") from None


def _read_to_the_end(connection: Any) -> dict[int, bytearray]:
    streams = {channel: bytearray() for channel in (_STDOUT, _STDERR, _STATUS)}
    while not streams[_STATUS] and (message := connection.recv()):
        streams.setdefault(message[0], bytearray()).extend(message[1:])
        if sum(map(len, streams.values())) > limits.HOST_BYTES:
            raise AuditError(f"the host sent more than {limits.HOST_BYTES // limits.MIB} MiB")
    return streams


def _exit_status(status: dict[str, Any]) -> int:
    if status.get("status") == "Success":
        return 0
    for cause in status.get("details", {}).get("causes", ()):
        if cause.get("reason") == "ExitCode":
            return int(cause["message"])
    message = str(status.get("message", ""))
    if "error sending request" in message or "error dialing backend" in message:
        cause = message.rpartition('"')[2].lstrip(": ")  # it follows a long, quoted URL
        raise AuditError(f"the API cannot reach the node's kubelet ({cause[:300]})")
    cause = message.rpartition("exec failed: ")[2]  # each layer of the runtime adds a prefix
    raise AuditError(f"cannot run a shell in the debug pod: {cause[:300]}; check --debug-image")
