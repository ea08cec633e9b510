import json

import pytest
from click.testing import CliRunner

from cpuaudit.cli import who
from cpuaudit.transports.deadline import Deadline
from tests.support.kernel import cpu_times

PERIOD = 10


@pytest.fixture
def watch(tmp_path, monkeypatch):
    """Runs `who` on a host whose counters are made up.

    `counters(0)` gives the files before the sample, and `counters(1)` those after it. `busy` has each CPU's seconds.
    """

    def run(host, counters, busy, *arguments):
        def write(step):
            times = cpu_times(host, 10000 + step * PERIOD, {cpu: 5000 + step * used for cpu, used in busy.items()})
            host.files = {**times, **counters(step)}
            host.write(tmp_path / "host")

        write(0)
        (tmp_path / "api.json").write_text(json.dumps(host.objects()))
        monkeypatch.setattr(Deadline, "sleep", lambda _, seconds: write(int(seconds == PERIOD)))
        # The readings take no time, so a slow machine adds no uncertainty.
        monkeypatch.setattr("cpuaudit.sources.host.live.monotonic", lambda: 0)
        options = ["--local", "--root", tmp_path / "host", "--kube-json", tmp_path / "api.json", "--sample", PERIOD]
        command = list(map(str, (*options, "-f", "json", *arguments)))
        result = CliRunner().invoke(who.command, command, catch_exceptions=False)
        found = json.JSONDecoder().raw_decode(result.stdout)[0]  # an older click appends standard error
        rows = [row for row in found["who"] if row["pod"] == found["answers"][0]["pod"]]
        assert sum(row["cpu_seconds"] or 0 for row in rows) == pytest.approx(found["busy_seconds"], abs=0.01)
        return found

    return run
