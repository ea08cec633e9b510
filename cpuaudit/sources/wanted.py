"""The one list of what to collect from a host, whatever carries it."""

from __future__ import annotations

import re
from collections.abc import Callable
from functools import cache
from typing import Literal, NamedTuple

from cpuaudit.capture import Kind
from cpuaudit.parsers import container_table, devices, kubelet_config, names, platform


class Want(NamedTuple):
    kind: Kind
    patterns: str  # shell globs, separated by spaces; {a,b} and ** are allowed
    keep: Callable[[str], str] = str.rstrip  # cuts out whatever may be secret
    how: Literal["file", "listing", "log", "cgroups", "processes", "sections"] = "file"
    grep: str = ""  # for grep -oE: only what matches leaves the host
    reread: bool = False  # only to see whether it changed during the scan

    @property
    def globs(self) -> list[str]:
        return [glob for pattern in self.patterns.split() for glob in _expand_braces(pattern)]

    @property
    def regex(self) -> str:
        return "|".join(map(glob_regex, self.globs))


@cache
def _expand_braces(pattern: str) -> tuple[str, ...]:
    match = re.search(r"\{([^}]*)\}", pattern)
    if not match:
        return (pattern,)
    choices = (pattern.replace(match[0], choice, 1) for choice in match[1].split(","))
    return tuple(glob for choice in choices for glob in _expand_braces(choice))


@cache
def _pattern_of(wants: tuple[Want, ...]) -> re.Pattern[str]:
    return re.compile("|".join(f"({want.regex})" for want in wants))


def owner_of(wants: tuple[Want, ...], path: str) -> Want | None:
    """The first of them that asks for this path."""
    match = _pattern_of(wants).fullmatch(path)
    return wants[match.lastindex - 1] if match and match.lastindex else None


def glob_regex(glob: str) -> str:
    return re.escape(glob).replace(r"\*\*", ".*").replace(r"\*", "[^/]*").replace(r"\[0\-9\]", "[0-9]")


_RANCHER = "/var/lib/rancher/{k3s,rke2}/agent"
_TASKS = "/run/{,k3s/}containerd/io.containerd.runtime.{v2.task,v1.linux}"

STATE = Want(
    Kind.STATE, "/var/lib/kubelet/cpu_manager_state /var/snap/microk8s/common/var/lib/kubelet/cpu_manager_state"
)
CGROUPS = Want(
    Kind.CGROUPS,
    "/sys/fs/cgroup/{**kubepods**,**k8s*infra*}/{cpuset.cpus*,cpuset.effective_cpus,cgroup.procs}",
    how="cgroups",
)
PROCESSES = Want(Kind.PROCESSES, "/proc/[0-9]*/{cgroup,status,cmdline,task/*/status}", how="processes")
DEVICES = Want(Kind.DEVICES, "/var/lib/kubelet/device-plugins/kubelet_internal_checkpoint", devices.keep_isolated)
CONFIG = Want(Kind.KUBELET_CONFIG, "/var/lib/kubelet/config.yaml", kubelet_config.keep_config)
_FLAGS = Want(Kind.KUBELET_FLAGS, "", kubelet_config.keep_flags)
LOGS = Want(
    Kind.LOG,
    "/var/log/{daemon.log,kubelet.log,syslog,messages} /var/lib/rancher/rke2/agent/logs/kubelet.log",
    how="log",
)
ROTATED_LOGS = Want(
    Kind.ROTATED_LOG,
    "/var/log/{daemon.log,kubelet.log}{.,-}[0-9]* /var/lib/rancher/rke2/agent/logs/kubelet-[0-9]*",
    how="log",
)

# In the order of reading. Names come after the cgroups, so that whatever was seen running has one.
# Where several files of a kind exist, the order is also their order of precedence.
SAMPLE = (
    STATE,
    CGROUPS,
    PROCESSES,
    Want(Kind.LOG_NAMES, "/var/log/containers/*.log /var/log/pods/* /var/log/pods/*/*", how="listing"),
    Want(
        Kind.RUNTIME,
        f"{_TASKS}/k8s.io/*/{{config.json,init.pid}} /var/lib/docker/containers/*/config.v2.json "
        "/var/snap/microk8s/common/run/containerd/io.containerd.runtime.v2.task/k8s.io/*/{config.json,init.pid} "
        "/run/containers/storage/overlay-containers/*/userdata/{config.json,pidfile}",
        grep=names.RECORD_KEYS,
    ),
    Want(
        Kind.PLATFORM,
        "/opt/platform/puppet/*/hieradata/system.yaml",
        platform.keep_settings,
        grep="platform::params::virtual_system: [A-Za-z]+",
    ),
    DEVICES,
    Want(Kind.HOSTNAME, "/etc/hostname /proc/sys/kernel/hostname"),
    Want(Kind.PLATFORM, "/etc/platform/{platform,worker_reserved}.conf /etc/build.info", platform.keep_settings),
    Want(Kind.PINNING, "/etc/kubernetes/openshift-workload-pinning"),
    _FLAGS._replace(
        patterns="/usr/lib/systemd/system/kubelet.service.d/*.conf /etc/systemd/system/kubelet.service{,.d/*.conf}"
    ),
    _FLAGS._replace(patterns="/var/lib/kubelet/kubeadm-flags.env /var/snap/microk8s/current/args/kubelet"),
    _FLAGS._replace(patterns="/etc/{default,sysconfig}/kubelet /etc/eks/kubelet/environment"),
    Want(
        Kind.KUBELET_FLAGS,
        "/etc/rancher/{k3s,rke2}/config.yaml{,.d/*.yaml} /etc/systemd/system/k3s{,-agent}.service",
        kubelet_config.keep_kubelet_args,
    ),
    CONFIG,
    CONFIG._replace(
        patterns="/etc/kubernetes/kubelet{.conf,.yaml,.conf.d/*.conf} "
        "/etc/kubernetes/kubelet/{config.json,kubelet-config.json,config.json.d/*.conf} "
        f"/etc/openshift/kubelet.conf.d/*.conf {_RANCHER}/etc/kubelet.conf.d/*.conf"
    ),
    Want(
        Kind.TOPOLOGY,
        "/sys/devices/system/cpu/{online,isolated,cpu[0-9]*/topology/thread_siblings_list} "
        "/sys/devices/system/node/node[0-9]*/cpulist",
    ),
    Want(Kind.INTERRUPTS, "/proc/irq/[0-9]*/{effective,smp}_affinity_list"),
)

# What `collect` and `sos report` add to a host's files.
SECTIONS = Want(Kind.API, "/var/extra/{containerization*,process,host}.info", how="sections")
COLLECTED = (
    SECTIONS,
    Want(Kind.HOSTNAME, "/sos_commands/host/hostname"),
    Want(Kind.CONTAINER_TABLE, "/sos_commands/*/{crictl,docker}*_ps_-a", container_table.keep_rows),
    Want(Kind.LSCPU, "/sos_commands/processor/lscpu_-{e,ae}"),
    Want(Kind.LOG, "/sos_commands/*/journalctl_*{kubelet,k3s}* /sos_commands/logs/journalctl_--no-pager", how="log"),
)
