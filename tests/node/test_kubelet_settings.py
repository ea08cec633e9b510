"""Kubelet's settings are read as kubelet would get them."""

import gzip
import shutil

import pytest

import cpuaudit
from cpuaudit.parsers.kubelet_config import redact_kubelet_args
from tests.support import command
from tests.support.hosts import SECRET, Host

UNIT, CONFIG = "etc/systemd/system/kubelet.service", "var/lib/kubelet/config.yaml"
STATIC = "kind: KubeletConfiguration\ncpuManagerPolicy: static\n"
START = "ExecStart=/usr/bin/kubelet --config=/var/lib/kubelet/config.yaml --reserved-cpus=${RESERVED}\n"
K3S = "var/lib/rancher/k3s/agent/etc/kubelet.conf.d"
WITH_ENVIRONMENT_FILE = {
    CONFIG: STATIC,
    UNIT: f"Environment=RESERVED=0\nEnvironmentFile=-/srv/sizing.env\n{START}",
    "srv/sizing.env": f'TOKEN={SECRET}\nRESERVED="0-2"\n',
}
WITH_CONFIG_ARG = {
    CONFIG: None,
    "etc/rancher/k3s/config.yaml": "kubelet-arg:\n  - config=/srv/kubelet.yaml\n",
    "srv/kubelet.yaml": STATIC + 'reservedSystemCPUs: "0-2"\n',
    f"{K3S}/10-cli-config.conf": STATIC + 'reservedSystemCPUs: "0-1"\n',
}


def host_with(files, **settings):
    return Host(release=None, files=files, **settings)


@pytest.mark.parametrize(
    "files",
    [
        pytest.param({CONFIG: STATIC, UNIT: f'Environment="A=1" "RESERVED=0-2"\n{START}'}, id="Environment"),
        pytest.param(WITH_ENVIRONMENT_FILE, id="an environment file beats Environment"),
        pytest.param(WITH_CONFIG_ARG, id="k3s copies the file of config= over its own"),
    ],
)
def test_the_reservation_is_the_same_from_a_folder_and_from_its_archive(tmp_path, files):
    root = host_with(files).write(tmp_path / "host")
    archive = shutil.make_archive(str(tmp_path / "copy"), "gztar", tmp_path, "host")
    assert [str(cpuaudit.scan(each).hosts[0].cpus.reserved) for each in (root, archive)] == ["0-2", "0-2"]


def test_only_the_variables_that_kubelets_flags_use_are_kept(tmp_path):
    root = host_with(WITH_ENVIRONMENT_FILE).write(tmp_path / "host")
    command.cpuaudit("capture", root, "-o", tmp_path / "saved.tar.gz")
    saved = gzip.decompress((tmp_path / "saved.tar.gz").read_bytes()).decode()
    assert "RESERVED=0-2" in saved
    assert SECRET not in saved


def test_a_variable_that_nothing_sets_is_a_gap(judge):
    report = judge(host_with({CONFIG: STATIC, UNIT: START}))
    assert (report.exit_code, report.findings) == (3, [])
    assert "--reserved-cpus=${RESERVED}, and no file that was read sets that variable" in report.hosts[0].gaps[0]


@pytest.mark.parametrize(
    ("lines", "exit_code"),
    [
        ("ExecStartPre=/bin/rm -f /var/lib/kubelet/cpu_manager_state", 0),
        ("ExecStartPre=-/bin/sh -c 'rm -f /var/lib/kubelet/{cpu,memory}_manager_state'", 0),
        ("ExecStartPre=/bin/rm -f /var/lib/kubelet/memory_manager_state", 1),
        ("#ExecStartPre=/bin/rm -f /var/lib/kubelet/cpu_manager_state", 1),
        ("ExecStartPre=/bin/sh -c 'test -e /x && rm /var/lib/kubelet/cpu_manager_state'", 1),
        ("ExecStartPre=/bin/rm -f /var/lib/kubelet/cpu_manager_state\nExecStartPre=", 1),
    ],
)
def test_a_state_file_that_the_unit_deletes_cannot_be_refused(judge, lines, exit_code):
    assert judge(host_with({UNIT: lines + "\n"}, pool="0-14")).exit_code == exit_code


@pytest.mark.parametrize(
    ("text", "is_kubelets"),
    [
        ("kubelet-arg:\n- v=2\n\n# why\n- 'config=/k.yaml'\n", True),
        ('kubelet-arg+: ["--config=/k.yaml"]\n', True),
        ("k3s\0server\0--kubelet-arg\0config=/k.yaml\0", True),
        ("ExecStart=k3s server \\\n  '--kubelet-arg' \\\n  'config=/k.yaml'\n", True),
        ("k3s\0server\0--kubelet-arg=v=2\0--config=/k.yaml\0", False),
        ("kubelet-arg:\n- v=2\nkube-scheduler-arg:\n- config=/k.yaml\n", False),
        ("kubelet-arg:\n# - config=/k.yaml\n- image-credential-provider-config=/k.yaml\n", False),
    ],
)
def test_only_the_config_that_k3s_gives_to_kubelet_counts(text, is_kubelets):
    assert ("/k.yaml" in redact_kubelet_args(text)) == is_kubelets
