"""The whole gate, from outside a system: real sshd, real kube-apiserver, and a stand-in for `system`."""

import shutil
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest
from junitparser import JUnitXml

from tests.support.command import cpuaudit
from tests.support.hosts import Container, Host
from tests.support.tools import eventually

APPLY = "system application-apply stx-monitor"


class System:
    def __init__(self, sshd, api):
        self._sshd, self.api = sshd, api
        port = sshd.start("AllowTcpForwarding no")
        self.controller = sshd.add_with_kubectl("oam", None, port, api, "etc/kubernetes/admin.conf", "admin")
        shutil.copy(Path(__file__).with_name("system"), self.controller)
        (self.controller / "etc/platform").mkdir()
        (self.controller / "etc/platform/openrc").write_text("export OS_USERNAME=admin\n")
        self.controller.chmod(0o777)
        self._worker = sshd.add("worker-0", None, port)

    def deploy(self, *containers):
        self.api.clear()
        self.api.add_node("worker-0")
        host = Host([Container("kube-system/dns-0", entry="0-1"), *containers], "worker-0")
        self.api.add_pods_of(host).write(self._worker)

    def check(self, *arguments, statuses=("applying", "applied"), rollout=None, command=APPLY):
        """`rollout` is what happens in the cluster once the command has been given."""
        (self.controller / "statuses").write_text("applying\n")
        (self.controller / "applying").unlink(missing_ok=True)
        gate = ("check", "--via", "oam", "--cluster", "--app", "stx-monitor", "--run", command, "-f", "json")
        with ThreadPoolExecutor() as pool:
            result = pool.submit(cpuaudit, *gate, *self._sshd.options, *arguments)
            eventually(lambda: result.done() or (self.controller / "applying").exists())
            if rollout:
                rollout()
            # The stand-in is polling, and must never see the file half written.
            (self.controller / "next").write_text("\n".join(statuses) + "\n")
            (self.controller / "next").replace(self.controller / "statuses")
            return result.result()


@pytest.fixture
def system(sshd, api):
    made = System(sshd, api)
    made.deploy()
    return made


def beat(suffix, **settings):
    return Container(f"monitor/mon-filebeat-{suffix}", "filebeat", **settings)


def changes(result):
    return result.status, [finding["change"] for finding in result.host["findings"]]


def test_the_founding_bug_fails_its_fix_passes_and_a_rename_is_no_change(system, tmp_path):
    brought = system.check("-o", tmp_path / "gate.xml", rollout=lambda: system.deploy(beat("j8kxj", entry="0-1")))
    assert changes(brought) == (1, ["new"]) and "which is applying" in brought.stderr
    assert JUnitXml.fromfile(str(tmp_path / "gate.xml")).failures == 1
    fixed = system.check(rollout=lambda: system.deploy(beat("x2x9z")))
    assert changes(fixed) == (0, ["fixed"])
    assert fixed.json["comparison"]["proved"] == "1 container of stx-monitor on 1 host, none on platform CPUs"
    assert changes(system.check(rollout=lambda: system.deploy(beat("zzzzz")))) == (0, [])


def test_what_goes_wrong_never_passes(system):
    system.deploy(beat("j8kxj"))
    spec = {"nodeName": "worker-9", "containers": [{"name": "main", "image": "x"}]}

    def cause(*arguments, **options):
        result = system.check(*arguments, **options)
        assert result.status == 3
        return " ".join(result.json["problems"])

    assert "failed with status 7: no such app" in cause(command="echo no such app >&2; exit 7")
    assert "stx-monitor is apply-failed" in cause(statuses=["apply-failed"])
    assert "--wait expired after 1 s, waiting for stx-monitor" in cause("--wait", 1, statuses=["applying"])
    system.api.add_pod("monitor", "late-0", spec)
    unready = cause("--wait", 8, statuses=["applied"])
    assert "waiting for late-0 to be Ready" in unready and "also runs on worker-9, which was not scanned" in unready
