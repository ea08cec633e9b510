"""The files that a command writes, and the processes that it starts."""

import os
import signal
import subprocess
import sys
import textwrap

import pytest

from tests.support.command import cpuaudit
from tests.support.tools import unavailable


@pytest.mark.parametrize("mode", [0o600, 0o664])
def test_an_output_keeps_the_mode_of_the_file_that_it_replaces(tmp_path, mode):
    path = tmp_path / "result.json"
    path.touch()
    path.chmod(mode)
    cpuaudit("scan", "--demo", "-o", path)
    assert path.stat().st_mode & 0o777 == mode and path.read_text()


def test_an_output_that_cannot_be_written_does_not_cost_the_others(tmp_path):
    (tmp_path / "file").touch()
    result = cpuaudit("scan", "--demo", "-o", tmp_path / "file/a.json", "-o", tmp_path / "b.html")
    assert result.status == 3 and "cannot write" in result.stderr and (tmp_path / "b.html").exists()


def test_workers_end_when_their_parent_is_killed():
    if len(os.sched_getaffinity(0)) < 2:
        unavailable("workers are started only with two cores or more")
    script = """
        import os, threading, time
        from cpuaudit.scanning.scheduler import Progress, run_tasks

        class Slow:
            is_cpu_bound = True

            def run(self):
                os.write(1, b"started\\n")
                time.sleep(300)

        run_tasks([Slow()] * 4, 2, Progress(), threading.Event())
    """
    with subprocess.Popen([sys.executable, "-c", textwrap.dedent(script)], stdout=subprocess.PIPE) as parent:
        assert [parent.stdout.readline() for _ in range(2)] == [b"started\n"] * 2
        parent.send_signal(signal.SIGKILL)
        # The workers hold the pipe open for as long as they live.
        assert parent.communicate(timeout=60)[0] == b""
