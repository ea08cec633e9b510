"""-v and -vv."""

import pytest

from tests.support.command import cpuaudit
from tests.support.hosts import SECRET, STATE, misplaced


@pytest.fixture(scope="module")
def root(tmp_path_factory):
    return misplaced().write(tmp_path_factory.mktemp("verbosity") / "host")


@pytest.fixture(scope="module")
def quiet(root):
    return cpuaudit("scan", root)


@pytest.mark.parametrize("words", ["-v scan", "scan -v", "-vv scan", "scan -vv"])
def test_the_log_goes_to_stderr_and_changes_nothing_else(root, quiet, words):
    result = cpuaudit(*words.split(), root)
    assert (result.status, result.stdout, quiet.stderr) == (1, quiet.stdout, "")
    assert "controller-0" in result.stderr and SECRET not in result.stderr
    assert (STATE in result.stderr) == ("-vv" in words)  # only -vv lists the files


def test_a_file_that_cannot_be_parsed_is_not_quoted(tmp_path):
    files = {"var/lib/kubelet/config.yaml": f"token: [{SECRET}\n"}
    result = cpuaudit("scan", "-vv", misplaced(files=files).write(tmp_path / "host"))
    assert "config.yaml" in result.stderr and SECRET not in result.stdout + result.stderr


def test_the_apis_objects_are_not_logged(audit):
    result = audit(misplaced(), "-vv")
    assert "api" in result.host["witnesses"] and STATE in result.stderr and SECRET not in result.stderr


@pytest.mark.parametrize("flag", ["-v", "-vv"])
def test_no_password_is_logged_right_or_wrong(sshd, flag):
    no_keys = ["IdentityFile /nonexistent", "IdentitiesOnly yes"]
    sshd.add("node", misplaced(), sshd.start(), sudo="password", settings=no_keys)
    for password, status in ((sshd.password, 1), ("not-the-password", 3)):
        quiet, result = (
            cpuaudit("scan", "node", *sshd.options, *more, env={"CPUAUDIT_PASSWORD": password}) for more in ([], [flag])
        )
        assert (result.status, result.undated) == (status, quiet.undated)
        assert len(result.stderr) > len(quiet.stderr)
        assert password not in result.stdout + result.stderr and SECRET not in result.stdout + result.stderr
    assert sshd.logged("Accepted password") == 2
