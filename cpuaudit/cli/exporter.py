"""The HTTP server behind `cpuaudit serve`. A scrape gets the last reading, and never starts one."""

from __future__ import annotations

import socket
import threading
import time
from collections.abc import Callable
from contextlib import suppress
from http import HTTPStatus
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import Any

from cpuaudit.errors import AuditError
from cpuaudit.monitor.monitor import Monitor, Reading
from cpuaudit.render.prometheus import render_reading

_STUCK_SECONDS = 120  # beyond the interval


class Exporter:
    """Reads the host at intervals, and keeps the answers to both paths."""

    def __init__(self, monitor: Monitor, interval: float, node_name: str | None, log: Callable[[str], None]) -> None:
        self._monitor, self._interval, self._node_name, self._log = monitor, interval, node_name, log
        self._host = node_name or socket.gethostname()
        self._problem: str | None = None
        self._metrics, self._read_at = "", 0.0

    def serve(self, address: str, port: int) -> None:
        """Serve until the process is told to stop."""
        try:
            server = _Server(address, port, self)
        except OSError as error:
            raise AuditError(f"cannot listen on {address}:{port}: {error.strerror}") from None
        with server, suppress(KeyboardInterrupt):
            self._read()
            threading.Thread(target=server.serve_forever, daemon=True).start()
            self._log(
                f"serving /metrics and /healthz on port {server.server_address[1]} of {address or 'every address'}"
            )
            while True:
                time.sleep(self._interval)
                self._read()

    def answer(self, path: str) -> tuple[HTTPStatus, str]:
        """Answer an HTTP request. An exporter that cannot read its host is still healthy: a restart would not help."""
        if path not in ("/metrics", "/healthz"):
            return HTTPStatus.NOT_FOUND, "cpuaudit serves /metrics and /healthz\n"
        if time.monotonic() - self._read_at > self._interval + _STUCK_SECONDS:
            return HTTPStatus.SERVICE_UNAVAILABLE, "a read is stuck\n"
        if path == "/metrics":
            return HTTPStatus.OK, self._metrics
        return HTTPStatus.OK, f"running, but blind: {self._problem}\n" if self._problem else "ok\n"

    def _read(self) -> None:
        started = time.monotonic()
        reading = self._monitor.read(started)
        self._host = self._node_name or reading.host or self._host
        self._read_at = time.monotonic()
        self._metrics = render_reading(reading, self._host, time.time(), self._read_at - started)
        self._log_changes(reading)

    def _log_changes(self, reading: Reading) -> None:
        if reading.problem != self._problem:
            self._log(reading.problem or "reading again")
        self._problem = reading.problem
        for notice in reading.notices:
            self._log(notice.message)


class _Server(ThreadingHTTPServer):
    """Listens on an IPv4 or IPv6 address, or with none, on every address of both."""

    def __init__(self, address: str, port: int, exporter: Exporter) -> None:
        self.exporter = exporter
        self._is_dual = not address and socket.has_dualstack_ipv6()
        self.address_family = socket.AF_INET6 if ":" in address or self._is_dual else socket.AF_INET
        super().__init__((address, port), _Handler)

    def server_bind(self) -> None:
        """Bind, without the base class's lookup of its own name, which is slow where there is no DNS."""
        if self._is_dual:
            self.socket.setsockopt(socket.IPPROTO_IPV6, socket.IPV6_V6ONLY, 0)
        self.socket.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
        self.socket.bind(self.server_address)
        self.server_address = self.socket.getsockname()


class _Handler(BaseHTTPRequestHandler):
    """Answers one request."""

    server: _Server
    timeout = 10

    def do_GET(self) -> None:
        status, text = self.server.exporter.answer(self.path.partition("?")[0])
        body = text.encode(errors="replace")
        with suppress(OSError):  # the client has gone
            self.send_response(status)
            self.send_header("Content-Type", "text/plain; version=0.0.4; charset=utf-8")
            self.send_header("Content-Length", str(len(body)))
            self.end_headers()
            self.wfile.write(body)

    def log_message(self, *_: Any) -> None:
        """Keep scrapes and probes out of the log."""
