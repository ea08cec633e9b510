"""The connection that a scan of one host makes while cpuaudit is still being imported."""

import subprocess
import sys

import pytest

from cpuaudit.transports.address import Address, SshOptions
from cpuaudit.transports.ssh.head_start import HeadStart
from tests.support.command import cpuaudit, scan
from tests.support.hosts import healthy
from tests.support.tools import eventually


def connections(sshd):
    return sshd.logged("Connection from") - 1  # the first only saw that it listens


def test_it_is_the_scans_only_connection(sshd):
    sshd.add("node", healthy(), sshd.start())
    assert (scan("node", *sshd.options).status, connections(sshd)) == (0, 1)


@pytest.mark.parametrize("mistake", ["-o result.doc", "--selector a=b", "--platform-cpus x", "--policy absent.yaml"])
def test_wrong_usage_connects_to_nothing(sshd, mistake):
    sshd.add("node", healthy(), sshd.start())
    eventually(lambda: connections(sshd) == 0)
    assert (cpuaudit("scan", "node", *sshd.options, *mistake.split()).status, connections(sshd)) == (2, 0)


def test_an_api_that_cannot_be_read_connects_to_nothing(sshd):
    sshd.add("node", healthy(), sshd.start())
    eventually(lambda: connections(sshd) == 0)
    assert (cpuaudit("scan", "node", *sshd.options, "--kube-json", "absent.json").status, connections(sshd)) == (3, 0)


def test_one_that_the_host_has_closed_is_not_used(sshd):
    sshd.add("node", healthy(), sshd.start("LoginGraceTime 5"))
    head_start = HeadStart(Address.parse("node"), SshOptions(config=str(sshd.config)), 60)
    transport = head_start._connecting.result()
    eventually(lambda: not transport.is_active())
    assert head_start.take() is None and sshd.logged("publickey") == 0


def test_it_does_not_wait_for_the_engine_or_paramiko_to_be_imported():
    imports = "cpuaudit.cli, cpuaudit.scanning.targets, cpuaudit.transports.ssh.head_start"
    loaded = subprocess.check_output([sys.executable, "-c", f"import sys, {imports}; print(*sys.modules)"], text=True)
    assert not {"paramiko", "cpuaudit.sources", "cpuaudit.rules", "cpuaudit.model.report"} & set(loaded.split())
