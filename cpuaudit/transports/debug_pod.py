"""Reaches a node through the Kubernetes API, as `kubectl debug node` does: by a short-lived pod that sees its files."""

from __future__ import annotations

import json
import logging
import re
import secrets
import threading
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

from cpuaudit.errors import AuditError, Unreachable
from cpuaudit.model.identity import short_name
from cpuaudit.model.method import Method
from cpuaudit.transports.deadline import Deadline
from cpuaudit.transports.kube_client import ApiError, KubeClient
from cpuaudit.transports.pod_shell import PodShell
from cpuaudit.transports.shell import Session

log = logging.getLogger(__name__)
HOST_ROOT = "/host"
LABEL = {"app.kubernetes.io/name": "cpuaudit-debug"}
_POLL_SECONDS = 0.5
_REQUEST: dict[str, Any] = {"_preload_content": False, "_request_timeout": (10, 10)}
_NO_IMAGE = ("ErrImagePull", "ImagePullBackOff", "ErrImageNeverPull", "InvalidImageName")


class DebugPods:
    """Makes one run's pods, and sees to it that each is deleted."""

    def __init__(self, api: KubeClient, namespace: str | None, image: str, lifetime_seconds: int) -> None:
        self.api, self.namespace, self.image = api, namespace or api.namespace, image
        self._lifetime = lifetime_seconds
        self._core = api.group("CoreV1Api")
        self._changed = threading.Condition()
        self._names: set[str] = set()
        self._creating, self._closed = 0, False

    def close(self) -> list[str]:
        """Delete the pods that are left, as some are after Ctrl-C. Gives those that could not be deleted."""
        with self._changed:
            self._closed = True
            self._changed.wait_for(lambda: not self._creating)
        with ThreadPoolExecutor(16) as pool:
            pool.map(self.delete, list(self._names))
        return sorted(self._names)

    def create(self, name: str, node: str) -> None:
        with self._changed:
            if self._closed:
                raise AuditError("the scan was interrupted")
            self._creating += 1
            self._names.add(name)  # first, since a request that times out may still have made it
        try:
            manifest = _manifest(name, node, self.image, self._lifetime)
            purpose = f"create a pod in {self.namespace}"
            self.api.call(purpose, lambda: self._core.create_namespaced_pod(self.namespace, manifest, **_REQUEST).data)
        except ApiError as error:
            if error.status < 500:
                self._names.discard(name)
            raise AuditError(self._why_refused(error)) from None
        finally:
            with self._changed:
                self._creating -= 1
                self._changed.notify_all()

    def read(self, name: str) -> Any:
        purpose = f"get a pod in {self.namespace}"
        return json.loads(
            self.api.call(purpose, lambda: self._core.read_namespaced_pod(name, self.namespace, **_REQUEST).data)
        )

    def delete(self, name: str) -> None:
        def request() -> Any:
            return self._core.delete_namespaced_pod(name, self.namespace, grace_period_seconds=0, **_REQUEST).data

        try:
            if name in self._names:
                self.api.call("delete a pod", request)
        except AuditError as error:
            if not isinstance(error, ApiError) or error.status != 404:
                log.info("could not delete the pod %s: %s", name, error)
                return
        self._names.discard(name)

    def _why_refused(self, error: ApiError) -> str:
        if "PodSecurity" in error.detail or "security context constraint" in error.detail:
            return (
                f"Pod Security does not allow a pod with the host's files in the namespace {self.namespace}; "
                "name a privileged one with --debug-namespace"
            )
        if "cannot create resource" in error.detail:
            return f"RBAC does not let you create pods in {self.namespace}; grant the Role in docs/kubernetes.md"
        if error.status == 404:
            return f"the namespace {self.namespace} does not exist; name another with --debug-namespace"
        return f"the API refused the debug pod: {error.detail}" if error.detail else str(error)


@dataclass
class DebugPodTransport:
    """One node."""

    pods: DebugPods
    node: str
    why_not_ready: str | None = None
    method = Method.DEBUG_POD

    @contextmanager
    def open(self, deadline: Deadline) -> Iterator[Session]:
        if self.why_not_ready:
            raise Unreachable(f"{self.why_not_ready}, so no debug pod can start there; scan it over SSH")
        node = re.sub(r"[^a-z0-9-]", "", short_name(self.node))[:40]
        name = f"cpuaudit-{node}-{secrets.token_hex(4)}"
        try:
            self.pods.create(name, self.node)
            uid = self._wait_until_running(name, deadline)
            yield Session(PodShell(self.pods.api, self.pods.namespace, name, deadline), own_pod_uid=uid)
        finally:
            self.pods.delete(name)

    def _wait_until_running(self, name: str, deadline: Deadline) -> str:
        """Wait for the pod to run, and return its UID."""
        while True:
            pod = self.pods.read(name)
            status = pod.get("status", {})
            state = (status.get("containerStatuses") or [{}])[0].get("state", {})
            if "running" in state:
                return str(pod["metadata"]["uid"])
            details = state.get("waiting") or state.get("terminated") or status
            reason = details.get("reason", "")
            cause = ": ".join(filter(None, (reason, details.get("message", "")[:300])))
            if reason in _NO_IMAGE:
                raise AuditError(
                    f"cannot pull {self.pods.image} ({cause}); name an image that it can with --debug-image"
                )
            if status.get("phase") in ("Failed", "Succeeded") or reason.endswith("Error"):
                raise AuditError(f"the debug pod could not run: {cause or status.get('phase')}")
            if deadline.remaining < 2 * _POLL_SECONDS:
                cause = cause or "its kubelet said nothing"
                raise Unreachable(
                    f"the debug pod did not start within {deadline.seconds:g} s ({cause}); "
                    "check the node, or raise --timeout"
                )
            deadline.sleep(_POLL_SECONDS)


def _manifest(name: str, node: str, image: str, lifetime_seconds: int) -> dict[str, Any]:
    """Describe the debug pod. It needs no host namespace, since /proc and /sys come with the host's root."""
    container = {
        "name": "cpuaudit",
        "image": image,
        "imagePullPolicy": "IfNotPresent",
        "command": ["sleep", str(lifetime_seconds)],
        # With no requests it is BestEffort: it fits on a full node, and can never be given exclusive CPUs.
        # They are spelt out, so that no LimitRange fills in its own.
        "resources": {"requests": {"cpu": "0", "memory": "0"}},
        "securityContext": {
            "runAsUser": 0,
            "allowPrivilegeEscalation": False,
            "readOnlyRootFilesystem": True,
            "capabilities": {"drop": ["ALL"], "add": ["DAC_READ_SEARCH"]},
            "seLinuxOptions": {"type": "spc_t"},  # SELinux lets no other type of container read the host's files
        },
        "volumeMounts": [{"name": "host", "mountPath": HOST_ROOT, "readOnly": True, "recursiveReadOnly": "IfPossible"}],
    }
    return {
        "apiVersion": "v1",
        "kind": "Pod",
        "metadata": {"name": name, "labels": LABEL, "annotations": {"sidecar.istio.io/inject": "false"}},
        "spec": {
            "nodeName": node,
            "tolerations": [{"operator": "Exists"}],
            "restartPolicy": "Never",
            "activeDeadlineSeconds": lifetime_seconds,
            "terminationGracePeriodSeconds": 0,
            "automountServiceAccountToken": False,
            "enableServiceLinks": False,
            "containers": [container],
            "volumes": [{"name": "host", "hostPath": {"path": "/", "type": "Directory"}}],
        },
    }
