"""A bundle that is spread over the cores gives what it gives in one piece."""

import gzip
import threading

import pytest

from cpuaudit.errors import AuditError
from cpuaudit.scanning import bundle_parts
from cpuaudit.scanning.scheduler import Progress
from cpuaudit.sources.archive.files import FileSource
from cpuaudit.sources.archive.hosts import HostReader, Location, unread
from tests.support.bundles import bundle, collected
from tests.support.command import cpuaudit, essence, scan
from tests.support.hosts import healthy, misplaced

HOSTS = [*(misplaced(f"compute-{n}", f"j8kx{'bcdfghjklmnp'[n]}") for n in range(12)), healthy("controller-0")]


@pytest.fixture
def packed(tmp_path):
    """Its last host has the listing, which names a node that the bundle lacks. Its first has only a rotated log."""
    files = {host.name: collected(host) for host in HOSTS}
    files["controller-0"] = collected(HOSTS[-1], [*HOSTS, healthy("worker-9")])
    first = files["compute-0"]
    first["var/log/daemon.log.1.gz"] = gzip.compress(first.pop("var/log/daemon.log").encode())
    (tmp_path / "bundle.tar").write_bytes(bundle(files))
    return tmp_path / "bundle.tar"


def test_every_host_gets_the_listing_and_its_rotated_logs(packed):
    spread, whole = scan(packed).hosts, scan("-", stdin=packed.read_bytes()).hosts
    assert list(map(essence, spread.values())) == list(map(essence, whole.values()))
    assert [name for name, host in spread.items() if "api" not in host["witnesses"]] == ["worker-9"]
    assert "daemon.log.1.gz" in str(spread["compute-0"]["findings"])


def test_capacity_sees_one_cluster(packed):
    spread, whole = cpuaudit("capacity", packed), cpuaudit("capacity", "-", stdin=packed.read_bytes())
    assert spread.stdout == whole.stdout and "compute-11" in spread.stdout


def source_of(*reads):
    return FileSource(
        "bundle", [HostReader(Location("bundle", (f"worker-{n}",)), read) for n, read in enumerate(reads)]
    )


def test_a_host_that_cannot_be_read_costs_no_other(monkeypatch):
    def refused():
        raise AuditError("it is damaged")

    monkeypatch.setattr(bundle_parts, "cores", lambda: 2)
    source = source_of(refused, lambda: 1 / 0, lambda: [unread(Location("bundle"), "it was read")])
    (part,) = bundle_parts.spread([source], 2, Progress(), threading.Event(), may_split=False)
    with part.open() as hosts:
        reasons = [host.capture.missing[0].reason.partition(",")[0] for host in hosts]
    assert reasons == ["it is damaged", "internal error", "it was read"]


def test_after_ctrl_c_nothing_more_is_read(monkeypatch):
    monkeypatch.setattr(bundle_parts, "cores", lambda: 4)
    interrupted, later = threading.Event(), []
    sources = [source_of(interrupted.set, list), source_of(lambda: later.append("read"), list)]
    parts = list(bundle_parts.spread(sources, 1, Progress(), interrupted, may_split=True))
    assert (parts, later) == (sources, [])
