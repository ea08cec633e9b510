import json
import os
import signal
import tarfile

import pytest
from hypothesis import settings

import cpuaudit
from tests.support.apiserver import ApiServer
from tests.support.command import scan
from tests.support.sshd import Sshd
from tests.support.tools import FIXTURES

settings.register_profile("seeded", derandomize=True, deadline=None, database=None, max_examples=150)
settings.load_profile("seeded")
# A shell's background job ignores Ctrl-C, and the commands that tests interrupt would inherit that.
signal.signal(signal.SIGINT, signal.default_int_handler)

SERVER_FIXTURES = {"sshd", "_apiserver", "browser", "url"}  # the last is a Prometheus


@pytest.hookimpl(tryfirst=True)  # before -m chooses
def pytest_collection_modifyitems(items):
    for item in items:
        if SERVER_FIXTURES.intersection(item.fixturenames):
            item.add_marker(pytest.mark.slow)


@pytest.fixture(autouse=True, scope="session")
def _own_home(tmp_path_factory):
    """No test may touch the user's own ~/.ssh, agent or kubeconfig, or leave the machine through a proxy."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("HOME", str(tmp_path_factory.mktemp("home")))
        for name in list(os.environ):
            if name in ("KUBECONFIG", "SSH_AUTH_SOCK", "CPUAUDIT_PASSWORD", "CPUAUDIT_TOKEN") or name.lower().endswith(
                "_proxy"
            ):
                patch.delenv(name)
        yield


@pytest.fixture
def sshd():
    with Sshd() as server:
        yield server


@pytest.fixture(scope="session")
def _apiserver(tmp_path_factory):
    with ApiServer(tmp_path_factory.mktemp("apiserver")) as server:
        yield server


@pytest.fixture
def api(_apiserver):
    _apiserver.clear()
    return _apiserver


@pytest.fixture(scope="session")
def real_node(tmp_path_factory):
    """Unpacks a capture of a real kubelet's node, stock or StarlingX's, once."""
    folder = tmp_path_factory.mktemp("nodes")

    def unpack(name):
        if not (folder / name).exists():
            (path,) = FIXTURES.glob(f"*/{name}.tar.xz")
            with tarfile.open(path) as archive:
                archive.extraction_filter = lambda member, _: member  # its absolute links are part of the case
                archive.extractall(folder)
        return folder / name

    return unpack


@pytest.fixture
def audit(tmp_path):
    """Scans a described host as a folder, with its API objects unless told otherwise."""

    def run(host, *arguments, api=True):
        (tmp_path / "api.json").write_text(json.dumps(host.objects()))
        return scan(host.write(tmp_path / "host"), *(("--kube-json", tmp_path / "api.json") if api else ()), *arguments)

    return run


@pytest.fixture
def judge(tmp_path):
    """Scans the described hosts of one cluster, in this process. `objects` replaces what its API lists."""

    def run(*hosts, api=True, objects=None, policy=None, **options):
        items = objects or [each for host in hosts for each in host.objects()["items"]]
        (tmp_path / "api.json").write_text(json.dumps({"kind": "List", "items": items}))
        (tmp_path / "policy.yaml").write_text(policy or "")
        roots = [host.write(tmp_path / host.name) for host in hosts]
        listings = [tmp_path / "api.json"] if api else []
        return cpuaudit.scan(*roots, kube_json=listings, policy=tmp_path / "policy.yaml", **options)

    return run
