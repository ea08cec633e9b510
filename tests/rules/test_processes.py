"""Which of a host's processes are judged as a container's, and which as the host's."""

import pytest

from tests.support.hosts import Container, Host
from tests.support.kernel import process, service

WEB = Container("shop/web-0", "web")
CGROUP = Host([WEB], release=None).cgroup_of(WEB, WEB.id)[1]
MAIN = 1001  # the container's first process, after its pod's pause


def inside(pid, name, *masks, parent=MAIN):
    return process(pid, name, *masks, cgroup=CGROUP, parent=parent)


def main(name):
    return inside(MAIN, name, "0-15", parent=500)


def merged(*files):
    return {path: text for each in files for path, text in each.items()}


ALL = "all its threads are confined to platform CPU 0"
CONTAINERS = {
    "under sh -c": ([main("sh"), inside(2000, "miner", "0", "0")], ALL),
    "under tini and a script": (
        [main("tini"), inside(1500, "entrypoint.sh", "0-15"), inside(2000, "miner", "0", parent=1500)],
        ALL,
    ),
    "beside a sleep that keeps the script alive": (
        [main("bash"), inside(1500, "sleep", "0-15"), inside(2000, "miner", "0")],
        ALL,
    ),
    "under a script whose name the kernel cut, and piped to tee": (
        [main("docker-entrypoi"), inside(1500, "tee", "0-15"), inside(2000, "miner", "0")],
        ALL,
    ),
    "under a parent that works too": (
        [main("nginx"), inside(2000, "nginx", "0")],
        "1 of its 2 threads is confined to platform CPU 0",
    ),
    "beside a shell that did not start it": (
        [main("sh"), inside(2000, "miner", "0", parent=500)],
        "1 of its 2 threads is confined to platform CPU 0",
    ),
    "only the wrapper is there": ([inside(MAIN, "tini", "0", parent=500), inside(2000, "app", "4-5")], None),
    "an exec probe on its way in": ([service(600, "runc", "0-1"), inside(2000, "exe", "0", parent=600)], None),
    "runc's init": ([inside(2000, "runc:[2:INIT]", "0", parent=500)], None),
}


@pytest.mark.parametrize(("files", "message"), CONTAINERS.values(), ids=CONTAINERS)
def test_the_threads_of_a_container(judge, files, message):
    report = judge(Host([WEB], release=None, files=merged(*files)))
    assert [each.message for each in report.findings if each.severity != "info"] == ([message] if message else [])


@pytest.mark.parametrize(
    ("parent", "name", "is_a_stray"),
    [("runc", "exe", False), ("crun", "3", False), ("containerd-shim", "exe", False), ("cruncher", "exe", True)],
)
def test_a_child_of_runc_is_no_service_of_the_host(judge, parent, name, is_a_stray):
    child = process(601, name, "0-15", unit="containerd.service", parent=600)
    report = judge(Host([WEB], files=merged(service(600, parent, "0-1"), child)))
    assert [each.rule for each in report.findings] == (["host-off-platform"] if is_a_stray else [])


def with_task_folder_of(gone, *containers):
    records = {path: text for path, text in Host([gone]).contents().items() if path.startswith("run/")}
    return Host(list(containers), files=records)


def test_a_task_folder_that_containerd_left_behind_is_no_container(judge):
    report = judge(with_task_folder_of(Container("batch/job-5"), WEB))
    (host,) = report.hosts
    assert (report.exit_code, [each.pod for each in host.containers]) == (0, ["web-0"])
    assert "containerd has task folders with no cgroup or process, which are not judged: batch/job-5" in host.notes


def test_a_container_that_the_api_calls_running_is_no_leftover(judge):
    job = Container("batch/job-5")
    report = judge(with_task_folder_of(job, WEB), objects=Host([WEB, job]).objects()["items"])
    assert report.exit_code == 3
    assert "no cpuset was read for batch/job-5/main" in report.hosts[0].gaps
