"""The files that a command writes, and the processes that it starts."""

import pytest

from tests.support.command import cpuaudit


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
