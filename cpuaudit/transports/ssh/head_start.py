"""Connects to a host while the rest of cpuaudit is being imported, which takes about three distant round trips."""

from __future__ import annotations

import threading
from concurrent.futures import Future
from importlib import import_module
from typing import TYPE_CHECKING

from cpuaudit.transports.address import Address, SshOptions
from cpuaudit.transports.deadline import Deadline
from cpuaudit.transports.ssh import streams
from cpuaudit.transports.ssh.config import of_target

if TYPE_CHECKING:
    import paramiko


class HeadStart:
    """A connection that goes as far as the exchange of keys by itself. It asks nothing, and sends no credential."""

    def __init__(self, address: Address, options: SshOptions, timeout: float) -> None:
        self.address, self.config = address, of_target(address, options)
        self._connecting: Future[paramiko.Transport] | None = None
        if not (self.config.proxy_jump or self.config.proxy_command):
            self._connecting = Future()
            threading.Thread(target=self._connect, args=(self._connecting, timeout), daemon=True).start()
            import_module("paramiko")  # before all else, since the connection needs it after one round trip

    def _connect(self, result: Future[paramiko.Transport], timeout: float) -> None:
        try:
            with Deadline(timeout, threading.Event()) as deadline:
                stream = streams.over_tcp(self.config, deadline)
                from cpuaudit.transports.ssh import handshake

                result.set_result(handshake.exchange_keys(self.config, stream, deadline))
        except Exception as error:
            result.set_exception(error)

    def take(self) -> paramiko.Transport | None:
        """Wait for the connection, or raise what stopped it. None if it was taken before, or has closed since."""
        connecting, self._connecting = self._connecting, None
        transport = connecting.result() if connecting else None
        return transport if transport and transport.is_active() else None
