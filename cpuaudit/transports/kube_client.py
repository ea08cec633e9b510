"""Connects the Kubernetes client as kubectl would: by the same kubeconfig, proxy and credential plugin."""

from __future__ import annotations

import json
import logging
import os
import socket
import ssl
import time
import warnings
from collections.abc import Callable
from contextlib import suppress
from logging.handlers import BufferingHandler
from typing import Any, TypeVar
from urllib.parse import urlsplit

from cpuaudit.errors import AuditError, Unreachable, UsageError
from cpuaudit.text import hide_passwords
from cpuaudit.transports import tls
from cpuaudit.transports.deadline import Deadline

T = TypeVar("T")
ADMIN_KUBECONFIG = "/etc/kubernetes/admin.conf"
_MOST_TRIES = 6
_LONGEST_RETRY_SECONDS = 10


class ApiError(AuditError):
    """The API answered a request with an error."""

    def __init__(self, status: int, message: str, detail: str) -> None:
        super().__init__(message)
        self.status, self.detail = status, detail  # the API's own words


class KubeClient:
    """The API of one cluster."""

    def __init__(self, kubeconfig: str | None, context: str | None) -> None:
        # Some releases of the client import google-auth, which complains about Python 3.9.
        warnings.filterwarnings("ignore", category=FutureWarning, module=r"google\.")
        from kubernetes import client

        self.settings, self.namespace = _load_settings(_find_kubeconfig(kubeconfig), context)
        self._client = client.ApiClient(self.settings)
        for_urllib3 = _tls_context(self.settings)
        for_urllib3.check_hostname = False  # it checks the name itself, and 1.26 does not tell ssl an IP address
        self._client.rest_client.pool_manager.connection_pool_kw["ssl_context"] = for_urllib3

    def group(self, name: str) -> Any:
        """The client of an API group, such as CoreV1Api. Each is slow to import."""
        from kubernetes import client

        return getattr(client, name)(self._client)

    def open_websocket(self, path: str, protocol: str, deadline: Deadline) -> Any:
        """Open a WebSocket that the deadline can close. The client's own `stream` waits for an answer for ever."""
        from websocket import WebSocket

        settings, proxy = self.settings, urlsplit(self.settings.proxy or "")
        server_name = settings.tls_server_name or urlsplit(settings.host).hostname
        connection = WebSocket(sslopt={"context": _tls_context(settings), "server_hostname": server_name})
        deadline.closes(lambda: connection.sock and connection.sock.shutdown(socket.SHUT_RDWR))
        connection.connect(
            settings.host.replace("http", "ws", 1).rstrip("/") + path,
            header={each["key"]: each["value"] for each in settings.auth_settings().values()},
            subprotocols=[protocol],
            timeout=deadline.remaining + 1,  # until there is a socket to close
            http_proxy_host=proxy.hostname,
            http_proxy_port=proxy.port or 80,
            http_no_proxy=["none"] if proxy.hostname else ["*"],  # so that it does not ask the environment again
        )
        return connection

    def call(self, purpose: str, request: Callable[[], T]) -> T:
        """Make a request, again if the API asks for patience. `purpose` completes "when asked to …"."""
        from kubernetes.client import ApiException
        from urllib3.exceptions import HTTPError

        tries = 0
        while True:
            tries += 1
            try:
                return request()
            except ApiException as error:
                if error.status != 429 or tries == _MOST_TRIES:
                    raise ApiError(error.status, _explain(error, purpose), _detail(error)) from None
                wait = str((error.headers or {}).get("Retry-After", ""))
                time.sleep(min(int(wait) if wait.isdecimal() else 1, _LONGEST_RETRY_SECONDS))
            except (HTTPError, OSError, ValueError) as error:
                cause = str(getattr(error, "reason", None) or error).rpartition(">: ")[2].rpartition("): ")[2]
                through = " through its proxy" if self.settings.proxy else ""
                message = hide_passwords(f"cannot reach the API at {self.settings.host}{through}: {cause}")
                raise Unreachable(message) from None


def _tls_context(settings: Any) -> ssl.SSLContext:
    try:
        context = tls.client_context(settings.ssl_ca_cert, verify=settings.verify_ssl)
        if settings.cert_file:
            context.load_cert_chain(settings.cert_file, settings.key_file)
    except OSError as error:
        raise UsageError(f"cannot use the kubeconfig's certificates: {error}") from None
    return context


def _detail(error: Any) -> str:
    with suppress(ValueError, TypeError, KeyError):
        return str(json.loads(error.body)["message"])[:500]
    return ""


def _explain(error: Any, purpose: str) -> str:
    advice = {
        401: "check whether the kubeconfig's credentials have expired",
        403: "grant the RBAC in docs/kubernetes.md",
        429: "try again when it is no longer overloaded",
    }
    return (
        f"the API answered {error.status} {error.reason} when asked to {purpose}; "
        f"{advice.get(error.status, 'check the API server')}"
    )


def _find_kubeconfig(given: str | None) -> str:
    path = given or os.environ.get("KUBECONFIG") or os.path.expanduser("~/.kube/config")
    if not given and "KUBECONFIG" not in os.environ and not os.path.exists(path):
        path = ADMIN_KUBECONFIG
    if not any(os.access(os.path.expanduser(each), os.R_OK) for each in path.split(os.pathsep)):
        raise UsageError(f"the kubeconfig {path} is missing or unreadable; give --kubeconfig FILE or --via CONTROLLER")
    return path


def _load_settings(path: str, context: str | None) -> tuple[Any, str]:
    """The client's settings, and the context's namespace."""
    from kubernetes import client, config
    from requests.utils import get_environ_proxies, select_proxy

    settings = client.Configuration()
    logged = BufferingHandler(capacity=100)  # the loader only logs a credential plugin's failure, and goes on
    logging.root.addHandler(logged)
    try:
        config.load_kube_config(path, context, settings, persist_config=False)
        merged = config.kube_config.KubeConfigMerger(path).config
        names = merged["contexts"].get_with_name(context or merged["current-context"])["context"]
        proxy_url = merged["clusters"].get_with_name(names["cluster"])["cluster"].safe_get("proxy-url")
    except Exception as error:  # the loader raises whatever a malformed file leads to
        cause = str(error).split("\n")[0] if isinstance(error, config.ConfigException) else "it is not a kubeconfig"
        raise UsageError(f"cannot use the kubeconfig {path}: {cause}") from None
    finally:
        logging.root.removeHandler(logged)
    failures = [record.getMessage() for record in logged.buffer if record.levelno >= logging.ERROR]
    if failures and not settings.api_key and not settings.cert_file:
        raise UsageError(f"the exec credential plugin of the kubeconfig {path} failed: {failures[0].strip()[:300]}")
    # Which of these the client itself obeys depends on its version.
    settings.proxy = proxy_url or select_proxy(settings.host, get_environ_proxies(settings.host))
    settings.no_proxy, settings.retries = None, 0
    return settings, names.safe_get("namespace") or "default"
