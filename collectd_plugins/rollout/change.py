"""The steps of a roll-out on one host: try the plugin out, switch to it, and go back if collectd does not take it."""

from __future__ import annotations

import argparse
import tarfile
import tempfile
from collections.abc import Callable
from pathlib import Path

from collectd_plugins.rollout import Failure, alarms
from collectd_plugins.rollout.daemon import STATUS, Collectd, is_reading
from collectd_plugins.rollout.files import Files, read, setting, with_settings, write

_CONF, _PROMETHEUS_CONF = "cpuaudit.conf", "cpuaudit_write_prometheus.conf"
_TO_CLEAR = "alarms-to-clear"  # their IDs, which a second attempt could not find anywhere else
_OTHER_FILES = ("python.tar", STATUS, "events.json")


class Change:
    """Brings a host from the plugin that it has to the one in a folder, or to none."""

    def __init__(self, source: Path, options: argparse.Namespace, collectd: Collectd, say: Callable[[str], None]):
        self._source, self._options, self._collectd, self._say = source, options, collectd, say
        if not f"{options.system}{options.listen}".isprintable():
            raise Failure("the system's name and the address cannot hold control characters")
        self._conf = with_settings((source / _CONF).read_text(), System=options.system, Listen=options.listen)
        self._home = Path(options.home or setting(self._conf, "StateDir"))
        self._is_removal = options.state == "absent"
        self._alarm_id = "" if self._is_removal else setting(self._conf, "AlarmId")
        self._old = Files.installed(self._home, [options.conf_dir / name for name in (_CONF, _PROMETHEUS_CONF)])

    def make(self) -> None:
        offered = self._offered()
        with tempfile.TemporaryDirectory(prefix="cpuaudit-") as name:
            trial = Path(name)
            offered._replace(confs={}).install(trial, trial)
            if not self._is_removal:
                self._try_out(offered, trial)
            others = [path for path in sorted(self._options.conf_dir.glob("*.conf")) if path.name not in offered.confs]
            self._collectd.check_syntax(trial, others)
            old_alarms = self._old_alarms()
            self._switch(Files({}, None, dict.fromkeys(offered.confs)) if self._is_removal else offered, old_alarms)
            # Only now has the plugin that raised them gone.
            for alarm_id in old_alarms:
                if self._may(f"clear the alarms with the ID {alarm_id}"):
                    alarms.clear(alarm_id, trial / "python")
        self._edit_events_file()
        if not self._options.check:
            for leftover in (_TO_CLEAR, *(_OTHER_FILES if self._is_removal else ())):
                write(self._home / leftover, None)

    def _offered(self) -> Files:
        with tarfile.open(self._source / "python.tar") as archive:
            members = ((each.name.removeprefix("python/"), archive.extractfile(each)) for each in archive)
            code = {name: file.read() for name, file in members if file}
        prometheus = (self._source / "write_prometheus.conf").read_bytes() if self._options.write_prometheus else None
        policy = read(self._source / "policy.yaml") or self._old.policy
        return Files(code, policy, {_CONF: self._conf.encode(), _PROMETHEUS_CONF: prometheus})

    def _try_out(self, files: Files, trial: Path) -> None:
        if not self._options.conf_dir.is_dir():
            raise Failure(f"{self._options.conf_dir} is not a folder; name one that collectd includes")
        if Path(setting(self._conf, "StateDir")) != self._home:
            raise Failure(f"this plugin was not written for {self._home}; write it again with --installed-at")
        has_own_policy = Path(setting(self._conf, "Policy")) == self._home / "policy.yaml"
        policy = f"{trial}/policy.yaml" if has_own_policy else None
        conf = with_settings(self._conf, ModulePath=f"{trial}/python", StateDir=str(trial), Policy=policy)
        if not self._old.confs[_PROMETHEUS_CONF]:  # otherwise the collectd that is running has its port
            conf += (files.confs[_PROMETHEUS_CONF] or b"").decode()
        self._collectd.try_out(trial, conf)

    def _old_alarms(self) -> list[str]:
        """Return the IDs that an earlier roll-out raised alarms under, and that this one will not."""
        in_conf = setting((self._old.confs[_CONF] or b"").decode(), "AlarmId")
        listed = alarms.listed_in((read(self._options.events_file) or b"").decode())
        left_over = (read(self._home / _TO_CLEAR) or b"").decode().split()
        return sorted({in_conf, *listed, *left_over} - {"", self._alarm_id})

    def _switch(self, new: Files, old_alarms: list[str]) -> None:
        home, conf_dir = self._home, self._options.conf_dir
        is_unchanged = (new.code, new.confs) == (self._old.code, self._old.confs)
        if is_unchanged and (self._is_removal or is_reading(home)):
            if new != self._old and self._may("replace the policy, which needs no restart"):
                new.install(home, conf_dir)
            return
        if not self._may(f"{'remove' if self._is_removal else 'install'} the plugin, and restart collectd"):
            return
        home.mkdir(parents=True, exist_ok=True)
        write(home / _TO_CLEAR, " ".join(old_alarms).encode() or None)
        write(home / STATUS, None)
        try:
            new.install(home, conf_dir)
            self._collectd.restart(None if self._is_removal else home)
        except (Failure, OSError) as error:
            raise Failure(f"{error}. {self._go_back()}") from None

    def _go_back(self) -> str:
        try:
            self._old.install(self._home, self._options.conf_dir)
            self._collectd.restart(None)
        except (Failure, OSError) as error:
            return (
                f"Going back to the earlier files failed too: {error}. So check now that collectd is running. The "
                "cause may be in the host's own configuration, which collectd's log would show."
            )
        return "The earlier files are back, and collectd is running with them."

    def _edit_events_file(self) -> None:
        path = self._options.events_file
        if not path.exists():
            return
        old = path.read_bytes()
        entry = (self._source / "events.yaml").read_text() if self._alarm_id else None
        new = alarms.with_entry(old.decode(), entry).encode()
        if new == old:
            return
        if self._may(f"list the alarm in {path}" if entry else f"take the alarm out of {path}"):
            write(path, new)
        self._say("The fault manager reads that file as it starts. On the active controller, run:")
        self._say("    sudo sm-restart service fm-mgr")
        shipped = Path("/usr", path.relative_to(path.anchor))  # ostree keeps the release's own /etc there
        if not entry and read(shipped) not in (None, new):
            self._say(f"{path} still differs from this release's, so upgrades will leave it as it is. Before that")
            self._say("restart, compare them. Unless the difference is an edit of your own, take the release's:")
            self._say(f"    diff {shipped} {path}")
            self._say(f"    sudo cp -p {shipped} {path}")

    def _may(self, what: str) -> bool:
        """Announce a step. Return whether to take it, which a dry run does not."""
        self._say(f"Step: {what}")
        return not self._options.check
