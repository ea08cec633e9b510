import os
import subprocess
import sys
import threading

from cpuaudit.model.cpuset import CpuSet
from cpuaudit.model.method import Method
from cpuaudit.parsers import processes
from cpuaudit.sources import evidence, sampling
from cpuaudit.sources.capture import Capture
from cpuaudit.sources.evidence import Kind
from cpuaudit.sources.host import live_processes
from cpuaudit.sources.host.local import LocalReader
from cpuaudit.sources.host.remote import RemoteReader
from cpuaudit.transports.local import LocalShell
from tests.support.hosts import STATE, healthy, misplaced


def test_a_state_file_that_moves_during_the_read_is_read_again(tmp_path):
    root = healthy().write(tmp_path / "host")

    class Churning(LocalReader):
        reads = 0

        def collect(self, specs):
            collector = super().collect(specs)
            self.reads += 1
            if self.reads == 1:
                misplaced().write(root)
                collector.files[specs[-1]] = super().collect(specs).files[specs[-1]]
            return collector

    reader = Churning(str(root))
    capture = sampling.sample(reader, Capture("x", Method.LOCAL), evidence.SAMPLE)
    assert (reader.reads, capture.of(Kind.STATE)[0].text) == (2, misplaced().contents()[STATE])


def test_the_system_call_and_the_status_files_agree_on_a_real_process():
    cpu = min(os.sched_getaffinity(0))
    code = f"import os; os.sched_setaffinity(0, [{cpu}]); print(flush=True); input()"
    with subprocess.Popen([sys.executable, "-c", code], stdin=subprocess.PIPE, stdout=subprocess.PIPE) as child:
        child.stdout.readline()
        captures = [
            reader.collect([evidence.PROCESSES]).fill(Capture("x", Method.LOCAL))
            for reader in (LocalReader(), RemoteReader(LocalShell(), "/"))
        ]
        child.kill()
    by_call, by_file = (
        next(p for p in processes.parse(each.of(Kind.PROCESSES)) if p.pid == child.pid) for each in captures
    )
    assert by_call == by_file and by_call.main_mask().value == CpuSet.of([cpu])


def test_a_thread_that_replaces_another_is_seen():
    tids = []

    def seen_with_a_new_thread():
        stop = threading.Event()
        thread = threading.Thread(target=stop.wait)
        thread.start()
        masks = live_processes._thread_masks("/proc/self", tids)
        stop.set()
        thread.join()
        return any(thread.native_id in group for group in masks.values())

    assert [seen_with_a_new_thread() for _ in range(5)] == [True] * 5
