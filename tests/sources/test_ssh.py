"""One host, through a real OpenSSH server and real sudo."""

import gzip
import os
import socket
import time

import pexpect
import pytest

from tests.support.cloud import install
from tests.support.command import COMMAND, cpuaudit, essence, problems, scan
from tests.support.hosts import STATE, Container, Host, healthy, misplaced
from tests.support.sshd import new_key, public
from tests.support.tools import eventually, need, run, serving, unavailable

FOUND = ["error workload-on-platform monitor/mon-filebeat-j8kxj"]
NO_KEYS = ["IdentityFile /nonexistent", "IdentitiesOnly yes"]


def at_terminal(*arguments):
    return pexpect.spawn(COMMAND[0], [*COMMAND[1:], "scan", *map(str, arguments)], encoding="utf-8", timeout=120)


def finish(session):
    session.expect(pexpect.EOF)
    session.close()
    return session.exitstatus


@pytest.mark.parametrize("name", ["1.34-static", "1.24-cgroup-v1", "1.34-policy-none"])
def test_ssh_and_its_capture_give_what_the_folder_gives(sshd, real_node, tmp_path, name):
    sshd.add("controller-0", None, sshd.start(), sudo="password")
    root, env = real_node(name) / "root", {"CPUAUDIT_PASSWORD": sshd.password}
    remote = ("controller-0", "-F", sshd.config, "--root", root)
    assert essence(scan(*remote, env=env).host) == essence(scan(root).host)
    assert sshd.logged("Accepted publickey") == 1
    assert cpuaudit("capture", *remote, "-o", tmp_path / "saved.tar.gz", env=env).status == 0
    assert essence(scan(tmp_path / "saved.tar.gz").host) == essence(scan(root).host)
    assert sshd.password.encode() not in gzip.decompress((tmp_path / "saved.tar.gz").read_bytes())


def test_a_banner_a_chatty_profile_and_rotated_logs_and_nothing_is_written(sshd):
    (sshd.folder / "banner").write_text("Authorised use only\n")
    host = misplaced()
    contents = host.contents()
    host.files = dict.fromkeys(path for path in contents if path.startswith(("run/", "var/log/")))
    host.files["var/log/daemon.log.3.gz"] = gzip.compress(contents["var/log/daemon.log"].encode())
    root = sshd.add(
        host.name, host, sshd.start(f"Banner {sshd.folder}/banner"), profile="printf 'hello {'; echo oops >&2"
    )
    before = sorted(root.rglob("*"))
    found = scan(host.name, *sshd.options).host
    assert (problems(found), essence(found)) == (FOUND, essence(scan(root).host))
    assert sorted(root.rglob("*")) == before


@pytest.mark.parametrize("sudo", [None, "password"])
def test_without_root_what_is_readable_is_judged_and_it_is_partial(sshd, sudo):
    port = sshd.start()
    sshd.add("good", healthy("good"), port, sudo=sudo)
    sshd.add("bad", misplaced("bad"), port, sudo=sudo)
    result = scan("good", *sshd.options)
    assert (result.status, result.host["status"]) == (
        3,
        "partial",
    ) and "cpu_manager_state: permission denied" in result.stderr
    assert problems(scan("bad", *sshd.options).host) == FOUND


@pytest.mark.parametrize(
    ("sudo", "has_password", "status", "options"),
    [("nopasswd", True, 0, "-n"), ("password", True, 0, "-n -S"), ("password", False, 3, "-n"), (None, False, 3, "-n")],
)
def test_sudo_takes_one_session_and_prompts_only_if_it_can_be_answered(sshd, sudo, has_password, status, options):
    root = sshd.add("node", healthy(), sshd.start(), sudo=sudo, profile="export PATH=$HOME/bin:$PATH")
    install(root, "sudo", f'printf "%s " "$1" >>$HOME/calls; exec {need("sudo")} "$@"')
    (root / "calls").touch()
    (root / "calls").chmod(0o666)
    result = scan("node", *sshd.options, env={"CPUAUDIT_PASSWORD": sshd.password} if has_password else {})
    assert (result.status, (root / "calls").read_text().split()) == (status, options.split())
    assert sshd.logged("Starting session") == 1


def test_password_login_and_a_wrong_password(sshd):
    sshd.add("node", misplaced(), sshd.start(), sudo="password", settings=NO_KEYS)
    assert scan("node", *sshd.options, env={"CPUAUDIT_PASSWORD": sshd.password}).host["status"] == "audited"
    wrong = cpuaudit("scan", "node", *sshd.options, env={"CPUAUDIT_PASSWORD": "not-it"})
    assert (wrong.status, wrong.stdout, wrong.stderr.count("\n")) == (3, "", 1)
    assert "wrong password" in wrong.stderr and "not-it" not in wrong.stderr
    assert "set CPUAUDIT_PASSWORD" in scan("node", *sshd.options).stderr


def test_at_a_terminal_the_key_is_confirmed_and_the_password_asked_once(sshd):
    sshd.add("node", misplaced(), sshd.start(), sudo="password", settings=NO_KEYS)
    sshd.known_hosts.write_text("")
    session = at_terminal("node", *sshd.options)
    session.expect("SHA256:.*Trust it")
    session.sendline("yes")
    session.expect("login password for")
    session.sendline(sshd.password)
    assert finish(session) == 1 and sshd.password not in session.before and "mon-filebeat" in session.before


def test_a_key_with_a_passphrase(sshd):
    key = new_key(sshd.folder / "locked", "open sesame", "rsa")
    (sshd.folder / "authorized_keys").write_text(public(key))
    sshd.add(
        "node",
        healthy(),
        sshd.start("PasswordAuthentication no", "KbdInteractiveAuthentication no"),
        settings=[f"IdentityFile {key}"],
    )
    assert "needs its passphrase" in scan("node", *sshd.options).stderr
    session = at_terminal("node", *sshd.options)
    session.expect("passphrase for")
    session.sendline("open sesame")
    assert finish(session) == 0


@pytest.mark.parametrize("strangers", [3, 4, 9])
@pytest.mark.parametrize("then", ["key", "password"])
def test_an_agent_with_more_keys_than_max_auth_tries(sshd, strangers, then):
    sshd.add("node", healthy(), sshd.start(), settings=["IdentityFile /nonexistent"])
    env = {
        "SSH_AUTH_SOCK": str(sshd.folder / "agent"),
        "CPUAUDIT_PASSWORD": sshd.password if then == "password" else "",
    }
    keys = [new_key(sshd.folder / f"stranger{n}") for n in range(strangers)] + [sshd.key] * (then == "key")
    with serving([need("ssh-agent"), "-D", "-a", env["SSH_AUTH_SOCK"]], sshd.log):
        eventually(lambda: run("ssh-add", *keys, env={**os.environ, **env}) is not None)
        result = scan("node", *sshd.options, env=env)
    assert (result.status, result.stderr) == (0, "")


def test_include_and_proxy_command(sshd):
    sshd.add("node", healthy(), sshd.start(), settings=[f"ProxyCommand {need('nc')} %h %p"])
    (sshd.folder / "outer").write_text(f"Include {sshd.config}\n")
    assert scan("ssh://node", "-F", sshd.folder / "outer", "--root", ".").status == 0


def test_ipv6_and_the_options_of_ssh(sshd):
    try:
        socket.create_server(("::1", 0), family=socket.AF_INET6).close()
    except OSError:
        unavailable("this machine has no IPv6 loopback")
    port = sshd.start("ListenAddress ::1")
    user = sshd.add("node", healthy(), port).name
    common = ("-i", sshd.key, "--root", ".", "--accept-new-host-keys")
    assert scan(f"{user}@[::1]:{port}", *common).status == 0
    assert scan("::1", "-l", user, "-p", port, *common).status == 0


def test_host_keys(sshd):
    port = sshd.start(f"HostKey {new_key(sshd.folder / 'rsa_host_key', kind='rsa')}")
    sshd.add("node", healthy(), port)
    name, fingerprint = f"[127.0.0.1]:{port}", run("ssh-keygen", "-lf", sshd.host_key).split()[1]

    def with_known(*lines, options=()):
        sshd.known_hosts.write_text("\n".join(lines))
        return scan("node", *sshd.options, *options)

    unknown = with_known("# nothing")
    assert unknown.status == 3 and fingerprint in unknown.stderr and "--accept-new-host-keys" in unknown.stderr
    changed = with_known(f"{name} {public(sshd.key)}", options=["--accept-new-host-keys"])
    assert changed.status == 3 and "has changed" in changed.stderr and "known_hosts:1" in changed.stderr
    revoked = with_known(f"{name} {public(sshd.host_key)}", f"@revoked * {public(sshd.host_key)}")
    assert revoked.status == 3 and "revoked" in revoked.stderr
    assert sshd.logged("Accepted") == 0

    assert with_known(f"{name} {public(sshd.folder / 'rsa_host_key')}").status == 0
    assert with_known(f"@cert-authority *.example {public(sshd.key)}", options=["--accept-new-host-keys"]).status == 0
    run("ssh-keygen", "-H", "-f", sshd.known_hosts)
    assert "|1|" in sshd.known_hosts.read_text() and scan("node", *sshd.options).status == 0


@pytest.mark.parametrize(
    ("principal", "validity", "status"),
    [("127.0.0.1", "-1d:+1d", 0), ("other", "-1d:+1d", 3), ("127.0.0.1", "-2d:-1d", 3)],
)
def test_host_certificates(sshd, principal, validity, status):
    authority = new_key(sshd.folder / "ca")
    run("ssh-keygen", "-s", authority, "-h", "-I", "host", "-n", principal, "-V", validity, f"{sshd.host_key}.pub")
    sshd.add("node", healthy(), sshd.start(f"HostCertificate {sshd.host_key}-cert.pub"))
    sshd.known_hosts.write_text(f"@cert-authority * {public(authority)}\n")
    assert scan("node", *sshd.options).status == status


def test_the_journal_serves_where_there_is_no_log_file(sshd):
    host = Host([Container("shop/web-0")], release=None, files={"var/log/daemon.log": None})
    refusal = host.log_line("start cpu manager error: x").strip()
    root = sshd.add("node", host, sshd.start(), sudo=None, profile="export PATH=$HOME:$PATH")
    (root / "journalctl").write_text(f"#!/bin/sh\necho '{refusal}'\n")
    (root / "journalctl").chmod(0o755)
    (finding,) = (each for each in scan("node", *sshd.options).host["findings"] if each["severity"] == "error")
    assert finding["evidence"] == [{"file": "journal", "line": 1, "text": refusal}]


@pytest.mark.parametrize(("mends", "expected"), [(True, []), (False, ["error cpuset-drift"])])
def test_a_disagreement_is_read_again_after_a_reconcile(sshd, mends, expected):
    config = "kind: KubeletConfiguration\ncpuManagerReconcilePeriod: 3s\n"
    host = Host([Container("shop/web-0", cgroup="2-9")], files={"var/lib/kubelet/config.yaml": config})
    root = sshd.add("node", host, sshd.start())
    os.utime(root / STATE, (0, 0))
    session = at_terminal("node", *sshd.options, "-o", sshd.folder / "result.json")
    eventually(lambda: (root / STATE).stat().st_atime and not any("grep" in command for command in sshd.leftovers()))
    time.sleep(1.5)
    for cpuset in root.rglob(f"{host.containers[0].id}/cpuset.effective_cpus") if mends else ():
        cpuset.write_text("2-15\n")
    finish(session)
    assert problems(cpuaudit("report", sshd.folder / "result.json", "-f", "json").host) == expected


@pytest.mark.parametrize("ciphers", ["aes128-ctr,aes128-gcm@openssh.com", "aes256-ctr"])
def test_a_server_that_changes_keys_midway_with_or_without_gcm(sshd, ciphers):
    sshd.add("node", misplaced(), sshd.start(f"Ciphers {ciphers}", "RekeyLimit 8K"))
    assert problems(scan("node", *sshd.options).host) == FOUND
