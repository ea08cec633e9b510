"""Most tests fork an interpreter that has imported everything. These start a new one, as a user does."""

import json
import subprocess

import pytest

from cpuaudit.cli import main
from cpuaudit.render import FORMATS
from tests.support import bundles
from tests.support.command import COMMAND, Run, cpuaudit
from tests.support.hosts import misplaced

COMMANDS = [
    *(f"scan ./host -f {name}" for name in FORMATS),
    "scan bundle.tar --policy policy.yaml --all",
    "scan --demo",
    "report saved.json",
    "check ./host --baseline saved.json",
    "history history.db",
    "capture ./host -o capture.tar.gz",
    "capacity ./host --kube-json api.json",
    "plan ./host --set platform-cpus=0-3",
    "who ./host --cpus 0-1",
    "explain not-pinned",
    "collectd-plugin plugin",
    "serve --root ./host --listen nonsense",
    "usage --prometheus nonsense",
]


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder, host = tmp_path_factory.mktemp("cold"), misplaced()
    host.write(folder / "host")
    (folder / "api.json").write_text(json.dumps(host.objects()))
    (folder / "bundle.tar").write_bytes(bundles.bundle({host.name: bundles.collected(host, [host])}))
    (folder / "policy.yaml").write_text("waivers: [{rule: workload-on-platform, reason: known}]")
    cpuaudit("scan", "./host", "-o", "saved.json", "--history", "history.db", cwd=folder)
    return folder


def test_every_command_is_listed():
    assert {command.split()[0] for command in COMMANDS} == set(main.commands)


@pytest.mark.parametrize("command", COMMANDS)
def test_a_new_interpreter_with_another_hash_seed_gives_the_same(folder, command):
    warm = cpuaudit(*command.split(), cwd=folder)
    done = subprocess.run([*COMMAND, *command.split()], cwd=folder, capture_output=True)
    cold = Run(done.returncode, done.stdout.decode(), done.stderr.decode())
    assert "No such option" not in cold.stderr
    assert (cold.status, cold.undated, cold.stderr) == (warm.status, warm.undated, warm.stderr)
