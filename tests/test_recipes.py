"""Runs each block of docs/recipes.md, a line at a time."""

import os
import re
import shlex
import shutil
import subprocess

import pytest

from tests.support import cases
from tests.support.cloud import Cloud, install
from tests.support.command import COMMAND
from tests.support.hosts import Container, healthy, misplaced
from tests.support.nights import mended
from tests.support.tools import FIXTURES, eventually, need, serving


@pytest.fixture
def follow(sshd, tmp_path, pytestconfig):
    """Gives the exit status and the output of each line of a recipe. `cpuaudit` is told of the test's own sshd."""
    ssh = shlex.join(map(str, sshd.options))
    script = f"""for word; do shift; set -- "$@" "${{word#sysadmin@}}"; done
        case "$*" in *central*|*controller-0*) set -- "$@" {ssh};; esac
        exec {shlex.join(COMMAND)} "$@" """
    install(tmp_path, "cpuaudit", script)
    (tmp_path / "bin/helm").symlink_to(need("helm"))
    recipes = (pytestconfig.rootpath / "docs/recipes.md").read_text()
    options = {"cwd": tmp_path, "env": {**os.environ, "PATH": f"{tmp_path}/bin:{os.environ['PATH']}"}, "text": True}

    def run(title):
        lines = re.search(rf"(?s)## {title}\n.*?```sh\n(.*?)```", recipes)[1].splitlines()
        done = [subprocess.run(["sh", "-c", line], capture_output=True, **options) for line in lines]
        return [each.returncode for each in done], [" ".join((each.stdout + each.stderr).split()) for each in done]

    return run


def test_a_first_scan(follow, sshd, tmp_path):
    sshd.add("controller-0", healthy(), sshd.start())
    statuses, said = follow("A first scan")
    assert statuses == [1, 0, 0] and said[1].startswith("PASS") and (tmp_path / "first.html").exists()


def test_a_support_case(follow, tmp_path):
    bundle = cases.bundle_file(cases.site("a", faulty=True), cases.site("a", "worker-0"))
    cases.write(tmp_path / "case", {**bundle, "thanks.eml": cases.mail("Thank you.")})
    assert follow("A support case")[0] == [1, 1]
    assert "monitor/beat is pinned to platform CPUs 0-1 on controller-0." in (tmp_path / "bug.txt").read_text()


@pytest.fixture
def night(follow, tmp_path, pytestconfig):
    """Has a real cron run the recipe's line once, at its start in place of 02:00. Gives what cron would mail."""
    line = re.search(r"```crontab\n0 2 \* \* \* (.*)\n", (pytestconfig.rootpath / "docs/recipes.md").read_text())[1]
    install(tmp_path, "shell", 'sh "$@" > unsent 2>&1; mv unsent mail')
    settings = f"HOME={tmp_path}\nSHELL={tmp_path}/bin/shell\nPATH={tmp_path}/bin:{os.environ['PATH']}"
    (tmp_path / "crontab").write_text(f"{settings}\n@reboot {line}\n")
    # In a mount namespace of its own, so that it sees none of this machine's jobs.
    script = f"""for folder in /run /etc/cron.d /var/spool/cron; do mount -t tmpfs none $folder; done
        mount --bind /dev/null /etc/crontab
        install -D -m 600 {tmp_path}/crontab /var/spool/cron/crontabs/root; exec {need("cron")} -f"""

    def run():
        (tmp_path / "mail").unlink(missing_ok=True)
        with serving(["unshare", "-m", "sh", "-ec", script], tmp_path / "cron.log"):
            return eventually((tmp_path / "mail").read_text)

    return run


def test_a_nightly_fleet_run(night, follow, sshd, tmp_path):
    cloud = Cloud(sshd)
    cloud.add_central("subcloud10 online\nsubcloud2 online\n")
    cloud.add_system("subcloud10", misplaced())
    second = cloud.add_system("subcloud2", api=False)
    assert "There was nothing to compare with" in night()
    assert len(night().splitlines()) == 3
    cases.write(second, misplaced(suffix="x2x9z").contents())
    assert "was on 1 host, now on 2" in night()
    assert "1 fault is open on 2 of 2 hosts" in (tmp_path / "fleet/month.html").read_text()
    cases.write(second, mended().contents())
    statuses, said = follow("A nightly fleet run")
    assert statuses == [0, 0] and "1 fault is fixed" in said[0] and "1 fault is open on 1 of 2 hosts" in said[1]


def test_a_pipeline(follow, sshd, tmp_path):
    root = sshd.add("controller-0", healthy("controller-0"), sshd.start())
    after = healthy("controller-0", Container("monitor/beat-0", entry="0-1")).write(tmp_path / "after")
    install(tmp_path, "deploy.sh", f"cp -r {after}/. {root}")
    shutil.move(tmp_path / "bin/deploy.sh", tmp_path)
    statuses, said = follow("A pipeline")
    assert statuses == [1] and "The gate failed because of 1 new error" in said[0]


def test_a_charts_review(follow, sshd, tmp_path):
    sshd.add("controller-0", healthy(release="24.09", kubernetes="1.29.2"), sshd.start())
    shutil.copytree(FIXTURES / "monitor-chart", tmp_path / "chart")
    assert follow("A chart's review")[0] == [0, 1]
    assert "monitor/mon-filebeat is pinned to platform CPUs" in (tmp_path / "review.md").read_text()
