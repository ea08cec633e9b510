"""A real OpenSSH server with real sudo, on the loopback address.

Its accounts exist only in its own mount namespace. Each account's home is one host's root, so that
`--root .` lets one server play a fleet.
"""

import os
import secrets
import shutil
import subprocess
import tempfile
from contextlib import ExitStack
from pathlib import Path

from tests.support.hosts import STATE
from tests.support.tools import eventually, free_port, listens, need, run, serving, unavailable

_SUDO_RULES = {
    "password": "ALL=(ALL) ALL",
    "nopasswd": "ALL=(ALL) NOPASSWD: ALL",
    "noexec": "ALL=(ALL) NOPASSWD:NOEXEC: ALL",
}


def new_key(path, passphrase="", kind="ed25519"):
    run(need("ssh-keygen"), "-q", "-t", kind, "-N", passphrase, "-C", "test", "-f", path)
    return path


def public(key):
    return " ".join(Path(f"{key}.pub").read_text().split()[:2])


def _hashed(password):
    return run(need("openssl"), "passwd", "-6", "-stdin", input=password).strip()


class Sshd(ExitStack):
    def __init__(self):
        super().__init__()
        need("sudo")
        self._program = need("sshd")
        if subprocess.run([need("unshare"), "-m", "true"], capture_output=True).returncode:
            unavailable("the SSH tests need root, for a private mount namespace")
        # Not under pytest's folder, which only its owner may enter.
        self.folder = Path(tempfile.mkdtemp(prefix="cpuaudit-sshd-"))
        self.callback(shutil.rmtree, self.folder)
        self.folder.chmod(0o755)
        self.password = secrets.token_hex(8)
        self._hash = _hashed(self.password)
        self.key, self.host_key = new_key(self.folder / "key"), new_key(self.folder / "host_key")
        self.config, self.known_hosts, self.log = (self.folder / name for name in ("config", "known_hosts", "log"))
        self._accounts = 0
        self._append("authorized_keys", public(self.key))
        self._append("passwd", "root:x:0:0::/:/bin/sh\nsshd:x:999:999::/:/bin/false")
        self._append("shadow", "root:*:20000::::::")
        self._append("sudoers", "Defaults timestamp_timeout=0, !fqdn, !lecture")
        self._append("config", "")
        (self.folder / "sudoers").chmod(0o440)

    def _append(self, name, line):
        with open(self.folder / name, "a") as file:
            file.write(line + "\n")

    def start(self, *settings):
        """One more server for the same accounts. Returns its port."""
        port = free_port()
        lines = (
            *settings,
            *(f"Port {port}", "ListenAddress 127.0.0.1", f"HostKey {self.host_key}", "PidFile none", "UsePAM no"),
            *(
                f"AuthorizedKeysFile {self.folder}/authorized_keys",
                "StrictModes no",
                "LogLevel VERBOSE",
                "MaxAuthTries 4",
            ),
        )
        config = self.folder / f"sshd_config.{port}"
        config.write_text("\n".join(lines) + "\n")
        script = f"""set -e
            for file in passwd shadow sudoers; do mount --bind {self.folder}/$file /etc/$file; done
            for folder in /run /var/log /var/lib/sudo; do mount -t tmpfs -o mode=755 none $folder; done
            mkdir /run/sshd
            exec {self._program} -D -E {self.log} -f {config}"""
        self.enter_context(serving(["unshare", "-m", "sh", "-c", script], self.log))
        eventually(lambda: listens(port))
        self.trust(port)
        return port

    def trust(self, port):
        self._append("known_hosts", f"[127.0.0.1]:{port} {public(self.host_key)}")

    def add(self, alias, host, port, *, sudo="nopasswd", profile="", settings=(), password=None):
        """An account, and an entry in the client's configuration. Returns the host's root."""
        self._accounts += 1
        # Tests run side by side, so no two servers may share a UID.
        user, uid = f"user{self._accounts}", 100_000_000 + port * 1000 + self._accounts
        home = self.folder / "hosts" / user
        if host:
            host.write(home)
            (home / STATE).chmod(0o600)
        home.mkdir(parents=True, exist_ok=True)
        # bash reads .bashrc when sshd starts it.
        (home / ".bashrc").write_text(profile + "\n")
        self._append("passwd", f"{user}:x:{uid}:{uid}::{home}:{'/bin/bash' if profile else '/bin/sh'}")
        self._append("shadow", f"{user}:{_hashed(password) if password else self._hash}:20000::::::")
        if sudo:
            self._append("sudoers", f"{user} {_SUDO_RULES[sudo]}")
        defaults = ("HostName 127.0.0.1", f"Port {port}", f"User {user}", f"UserKnownHostsFile {self.known_hosts}")
        identity = () if any("Identit" in line for line in settings) else (f"IdentityFile {self.key}",)
        self._append("config", "\n  ".join((f"Host {alias}", *settings, *defaults, *identity)))
        return home

    def add_with_kubectl(self, alias, host, port, api, kubeconfig, user):
        """The account cannot see the tests' own folders, so kubectl and the certificate are copied."""
        root = self.add(alias, host, port, sudo=None, profile="export PATH=$HOME:$PATH")
        run("cp", need("kubectl"), api.certificate, root)
        (root / kubeconfig).parent.mkdir(parents=True, exist_ok=True)
        (root / kubeconfig).write_text(api.kubeconfig_text(user, certificate=root / api.certificate.name))
        run("chmod", "-R", "a+rX", root)
        return root

    def set_sudo_environment(self, variables):
        self._append("environment", "\n".join(f"{name}={value}" for name, value in variables.items()))
        self._append("sudoers", f"Defaults env_file={self.folder}/environment")

    def expire_passwords(self):
        """As `chage -d 0` does."""
        shadow = self.folder / "shadow"
        shadow.write_text(shadow.read_text().replace(f"{self._hash}:20000:", f"{self._hash}:0:"))

    @property
    def options(self):
        return ("-F", self.config, "--root", ".")

    def logged(self, text):
        return self.log.read_text().count(text)

    def leftovers(self):
        """The commands that still run in any account's home."""
        found = []
        for process in Path("/proc").glob("[0-9]*"):
            try:
                if os.readlink(process / "cwd").startswith(f"{self.folder}/hosts/"):
                    found.append((process / "cmdline").read_text())
            except OSError:
                continue
        return found
