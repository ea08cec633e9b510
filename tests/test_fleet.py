"""Many hosts at once, jump hosts, and every way in which one host can misbehave."""

import json
import signal
import socket
import subprocess
from itertools import accumulate

import pexpect
import pytest

from tests.support.cloud import Cloud
from tests.support.command import COMMAND, cpuaudit, scan
from tests.support.hosts import healthy, misplaced
from tests.support.sshd import public
from tests.support.tools import eventually, free_port, need

# Each profile puts a misbehaving grep in the scan's way, after some real output.
BROKEN_GREP = "export PATH=$HOME/bin:$PATH"


def add_broken(sshd, alias, port, script):
    root = sshd.add(alias, healthy(alias), port, sudo=None, profile=BROKEN_GREP)
    (root / "bin").mkdir()
    (root / "bin/grep").write_text(f"#!/bin/sh\necho ./some:output\n{script}\n")
    (root / "bin/grep").chmod(0o755)


def add_fleet(sshd, port, size, make=misplaced, **options):
    names = [f"worker-{n}" for n in range(size)]
    for name in names:
        sshd.add(name, make(name), port, **options)
    return names


def test_one_fault_on_many_nodes_is_told_once(sshd, tmp_path):
    names = add_fleet(sshd, sshd.start("MaxStartups 100"), 12)
    (tmp_path / "hosts").write_bytes("\r\n".join(["# the lab", *names, "", "worker-0  # again"]).encode("utf-8-sig"))
    result = cpuaudit("scan", "--hosts-file", tmp_path / "hosts", *sshd.options)
    assert result.status == 1 and result.words.startswith(
        "FAIL: monitor/mon-filebeat is pinned to platform CPUs 0-1 on 12 hosts"
    )
    assert result.stdout.count("Remedy") == 1 and "on 12 hosts: worker-0, worker-1, worker-2 and 9 more" in result.words


def test_a_terminal_gets_a_progress_bar(sshd):
    names = add_fleet(sshd, sshd.start(), 2, healthy)
    assert b"scanning" in pexpect.run(
        " ".join(map(str, (*COMMAND, "scan", *names, *sshd.options))),
        env={"TERM": "xterm", "PATH": "/usr/bin:/bin", "HOME": str(sshd.folder)},
    )


def test_one_hosts_trouble_stays_its_own(sshd):
    port = sshd.start("MaxStartups 100")
    sshd.add("good", healthy("good"), port)
    sshd.add("refused", None, free_port())
    add_broken(sshd, "hangs", port, "sleep 1000")
    add_broken(sshd, "killed", port, 'pkill -KILL -u "$(id -u)" -f "^sshd"')
    add_broken(sshd, "floods", port, "yes")
    add_broken(sshd, "floods-stderr", port, "yes >&2")
    sshd.add("impostor", healthy("impostor"), port, settings=["HostKeyAlias impostor"])
    sshd.add("sudo", healthy("sudo"), port, sudo="password")
    sshd.known_hosts.write_text(sshd.known_hosts.read_text() + f"impostor {public(sshd.key)}\n")
    causes = {
        "refused": "Connection refused",
        "silent": "no SSH greeting",
        "hangs": "timed out after 25 s",
        "killed": "connection was lost",
        "floods": "more output than",
        "floods-stderr": "more output than",
        "impostor": "has changed",
        "sudo": "rejected",
    }
    with socket.create_server(("127.0.0.1", 0)) as silent:
        sshd.add("silent", None, silent.getsockname()[1])
        result = scan("good", *causes, *sshd.options, "--timeout", 25, env={"CPUAUDIT_PASSWORD": "not-it"})
    assert result.status == 3
    assert (result.hosts["good"]["status"], len(result.hosts["good"]["containers"])) == ("audited", 3)
    assert {
        name: cause if cause in result.hosts[name]["gaps"][0] else result.hosts[name]["gaps"]
        for name, cause in causes.items()
    } == causes
    eventually(lambda: not sshd.leftovers())


def test_a_password_that_three_hosts_reject_is_not_sent_again(sshd):
    names = add_fleet(sshd, sshd.start(), 5, settings=["IdentityFile /nonexistent"])
    result = scan(*names, *sshd.options, env={"CPUAUDIT_PASSWORD": "not-it"})
    assert (result.status, sshd.logged("Failed password"), result.stderr.count("was not sent")) == (3, 3, 2)


def test_ctrl_c_reports_what_is_done_and_leaves_nothing_running(sshd):
    port = sshd.start()
    sshd.add("good", healthy("good"), port)
    add_broken(sshd, "hangs", port, "sleep 1000")
    arguments = ["scan", "good", "hangs", "-f", "json", "--jobs", "1", *map(str, sshd.options)]
    with subprocess.Popen([*COMMAND, *arguments], stdout=subprocess.PIPE) as process:
        eventually(lambda: any(command.startswith("sleep") for command in sshd.leftovers()))
        process.send_signal(signal.SIGINT)
        report = json.load(process.stdout)
    assert (process.returncode, report["verdict"], [host["status"] for host in report["hosts"]]) == (
        130,
        "incomplete",
        ["audited", "failed"],
    )
    eventually(lambda: not sshd.leftovers())


@pytest.mark.parametrize("forwarding", ["yes", "no"])
def test_a_jump_host_is_shared_within_its_limits(sshd, forwarding):
    controller = sshd.add(
        "controller", None, sshd.start(f"AllowTcpForwarding {forwarding}", "MaxSessions 3"), profile="echo hello"
    )
    names = add_fleet(sshd, sshd.start("MaxStartups 100"), 8, healthy)
    sshd.add("down", None, free_port())
    hosts = scan(*names, "down", "-J", "controller", *sshd.options).hosts
    assert {name: host["status"] for name, host in hosts.items()} == {
        **dict.fromkeys(names, "audited"),
        "down": "failed",
    }
    assert sshd.logged(f"Accepted publickey for {controller.name} ") == 1
    eventually(lambda: not sshd.leftovers())


def test_proxy_jump_checks_each_hops_key(sshd):
    port = sshd.start("AllowTcpForwarding no")
    sshd.add("outer", None, port, settings=["HostKeyAlias outer"])
    sshd.add("controller", None, port, settings=["ProxyJump outer"])
    sshd.add("worker", healthy(), port, settings=["ProxyJump controller"])
    assert "jump host outer: unknown host key" in scan("worker", *sshd.options).stderr
    assert scan("worker", *sshd.options, "--accept-new-host-keys").status == 0


def waiting_for(sshd, others):
    """A profile under which no host answers until that many are being read at once."""
    (sshd.folder / "arrived").mkdir()
    (sshd.folder / "arrived").chmod(0o777)
    return f"""cd {sshd.folder}/arrived; touch "$USER"; until [ $(ls | wc -l) -ge {others} ]; do sleep 0.2; done; cd"""


def test_relays_beyond_the_default_max_sessions_get_more_connections(sshd):
    controller = sshd.add("controller", None, sshd.start("AllowTcpForwarding no"))
    names = add_fleet(sshd, sshd.start("MaxStartups 100"), 20, healthy, profile=waiting_for(sshd, 20))
    assert scan(*names, "-J", "controller", *sshd.options).status == 0
    assert (sshd.logged(f"Accepted publickey for {controller.name} "), sshd.logged("no more sessions")) == (3, 0)
    eventually(lambda: not sshd.leftovers())


def test_a_password_that_may_be_for_one_time_is_not_sent_to_a_jump_host_again(sshd):
    sshd.add("bastion", None, sshd.start("AllowTcpForwarding no"), settings=["IdentityFile /nonexistent"])
    names = add_fleet(sshd, sshd.start("MaxStartups 100"), 14, healthy, profile=waiting_for(sshd, 10))
    result = scan(*names, "-J", "bastion", *sshd.options, env={"CPUAUDIT_PASSWORD": sshd.password})
    assert (result.status, sshd.logged(" password for ")) == (0, 1)


def test_if_a_jump_host_takes_no_second_connection_the_relays_wait_their_turn(sshd):
    tries = sshd.folder / "tries"
    only_once = f"ProxyCommand sh -c 'echo >>{tries}; mkdir {sshd.folder}/used && exec {need('nc')} %h %p'"
    sshd.add("controller", None, sshd.start("AllowTcpForwarding no"), settings=[only_once])
    names = add_fleet(sshd, sshd.start("MaxStartups 100"), 14, healthy, profile=waiting_for(sshd, 10))
    assert (scan(*names, "-J", "controller", *sshd.options).status, tries.read_text()) == (0, "\n\n")


def test_proxy_commands_start_within_a_bastions_max_startups(sshd):
    log = sshd.folder / "proxies"
    proxy = f"ProxyCommand sh -c 'echo 1 >>{log}; sleep 0.5; echo -1 >>{log}; exec {need('nc')} %h %p'"
    names = add_fleet(sshd, sshd.start("MaxStartups 100"), 20, healthy, settings=[proxy], profile=waiting_for(sshd, 20))
    assert scan(*names, *sshd.options).status == 0
    assert max(accumulate(map(int, log.read_text().split()))) < 10


def test_a_second_connection_that_may_run_nothing_gets_no_targets(sshd):
    seen = sshd.folder / "connections"
    seen.touch()
    seen.chmod(0o666)
    # The first login lists the subclouds, so it is sure to be the first in the file.
    one_login = f'echo "$SSH_CONNECTION" >>{seen}; [ "$(head -1 {seen})" = "$SSH_CONNECTION" ] || exit 254'
    cloud = Cloud(sshd)
    targets_port, cloud.port = cloud.port, sshd.start("AllowTcpForwarding no")
    names = [f"subcloud{n}" for n in range(14)]
    central = cloud.add_central("".join(f"{name} online\\n" for name in names))
    (central / ".bashrc").write_text((central / ".bashrc").read_text() + one_login)
    cloud.port, waiting = targets_port, waiting_for(sshd, 10)
    for name in names:
        profile = cloud.add_system(name) / ".bashrc"
        profile.write_text(profile.read_text() + waiting)
    assert scan("--via", "central", "--subclouds", *sshd.options).status == 0
    assert len(set(seen.read_text().splitlines())) == 2
