"""/proc gives a main thread's mask twice, in the process's status file and in the thread's. Neither is dropped."""

import pytest

from tests.support.command import cpuaudit, problems, scan
from tests.support.hosts import Container, Host

pytestmark = pytest.mark.slow


def written(folder, threads):
    """The /proc folder of a pinned container's process, on a host that is otherwise healthy."""
    Host([Container("telco/du-0", "du", entry="4-7", limit="4", threads=threads)]).write(folder)
    return next(path.parent for path in folder.glob("proc/*/status") if "Name:\tdu\n" in path.read_text())


def test_the_processs_file_stands_in_for_a_main_thread_that_was_not_copied(tmp_path):
    process = written(tmp_path, threads=["1", "4-7"])
    whole = scan(tmp_path).host
    (process / "task" / process.name / "status").unlink()
    assert problems(scan(tmp_path).host) == problems(whole) == ["warning workload-on-platform telco/du-0"]


def test_a_mask_that_changed_between_the_two_reads_is_noted_and_is_no_fault(tmp_path):
    root, saved = tmp_path / "root", tmp_path / "saved.tar.gz"
    status = written(root, threads=["4-7"]) / "status"
    assert scan(root).host["notes"] == []

    status.write_text(status.read_text().replace("4-7", "1"))
    assert cpuaudit("capture", root, "-o", saved).status == 0
    for host in (scan(root).host, scan(saved).host):
        assert problems(host) == []
        assert host["notes"] == [
            "these showed two different CPU masks while the evidence was being taken, so scan again: "
            "telco/du-0/du (4-7 is judged, not 1)"
        ]
