"""Kubelet's settings are read as kubelet would get them."""

import gzip
import shutil

import pytest

import cpuaudit
from cpuaudit.parsers.kubelet_config import redact_kubelet_args
from tests.support import command
from tests.support.hosts import SECRET, STATE, Host
from tests.support.kernel import service

UNIT, CONFIG = "etc/systemd/system/kubelet.service", "var/lib/kubelet/config.yaml"
STATIC = "kind: KubeletConfiguration\ncpuManagerPolicy: static\n"
START = "ExecStart=/usr/bin/kubelet --config=/var/lib/kubelet/config.yaml --reserved-cpus=${RESERVED} $ARGS\n"
K3S = "var/lib/rancher/k3s/agent/etc/kubelet.conf.d"
WITH_ENVIRONMENT_FILE = {
    CONFIG: STATIC,
    UNIT: f"Environment=RESERVED=0\nEnvironmentFile=-/srv/sizing.env\n{START}",
    "srv/sizing.env": f'TOKEN={SECRET}\nRESERVED="0-2"\nARGS={SECRET}\nKEY=${SECRET}\n',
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
        (f"ExecStartPre = /bin/rm -f \\\n  /{STATE}", 0),
        (f"ExecStopPost=/bin/unlink /{STATE}", 0),
        ("ExecStartPre=/bin/sh -c 'mkdir -p /x && rm -f /var/lib/kubelet/*_state || true'", 0),
        (f'ExecStartPre=/bin/sh -c "if [ -f /{STATE} ]; then rm /{STATE}; fi"', 0),
        (f'ExecStartPre=/bin/sh -c "if [ -f /x ]; then sync; rm /{STATE}; fi"', 1),
        (f"ExecStartPre=/bin/rm -f /{STATE}.bak", 1),
        (f"ExecStartPre=/bin/echo rm /{STATE}", 1),
        ("ExecStartPre=/bin/rm -f /var/lib/kubelet/*_state", 1),  # systemd expands no globs
        ("ExecStartPre=/bin/sh -c 'rm -f /var/lib/kubelet/*.sock /var/lib/*'", 1),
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
        ('{\n  "kubelet-arg": [\n    "v=2",\n    "config=/k.yaml"\n  ]\n}', True),
        ('{"kubelet-arg": ["v=2"], "kube-proxy-arg": ["config=/k.yaml"]}', False),
        ("k3s\0server\0--kubelet-arg\0config=/k.yaml\0", True),
        ("ExecStart=k3s server \\\n  '--kubelet-arg' \\\n  'config=/k.yaml'\n", True),
        ("k3s\0server\0--kubelet-arg=v=2\0--config=/k.yaml\0", False),
        ("kubelet-arg:\n- v=2\nkube-scheduler-arg:\n- config=/k.yaml\n", False),
        ("kubelet-arg:\n# - config=/k.yaml\n- image-credential-provider-config=/k.yaml\n", False),
    ],
)
def test_only_the_config_that_k3s_gives_to_kubelet_counts(text, is_kubelets):
    assert ("/k.yaml" in redact_kubelet_args(text)) == is_kubelets


MAIN, DROP_IN, DEFAULTS = "usr/lib/systemd/system/kubelet.service", f"{UNIT}.d/10.conf", "etc/default/kubelet"
KUBELET = "ExecStart=/usr/bin/kubelet --kubeconfig=/k --config=/var/lib/kubelet/config.yaml"
WITH_ARGS = f"EnvironmentFile=-/{DEFAULTS}\n{KUBELET} $ARGS\n"
RIGHT, WRONG = "--reserved-cpus=0-2", "--reserved-cpus=7"
RUNNING = {**service(500, "kubelet", "0-1"), "proc/500/cmdline": f"kubelet\0--kubeconfig=/k\0{WRONG}\0"}
# The configuration file reserves 0-1.
UNITS = {
    "a drop-in replaces ExecStart": ({MAIN: f"{KUBELET} {WRONG}\n", DROP_IN: f"ExecStart=\n{KUBELET}\n"}, "0-1"),
    "a unit in /etc hides the package's": ({MAIN: f"{KUBELET} {WRONG}\n", UNIT: f"{KUBELET}\n"}, "0-1"),
    "drop-ins go by name, wherever they are": (
        {MAIN: WITH_ARGS, DROP_IN: f"Environment=ARGS={WRONG}\n", f"{MAIN}.d/20.conf": f"Environment=ARGS={RIGHT}\n"},
        "0-2",
    ),
    "a file empties a variable": ({MAIN: f'Environment="ARGS=--v=2 {WRONG}"\n{WITH_ARGS}', DEFAULTS: "ARGS=\n"}, "0-1"),
    "a variable is assigned twice": ({MAIN: WITH_ARGS, DEFAULTS: f"ARGS={WRONG}\nARGS=--v=2\n"}, "0-1"),
    "a variable is misspelt": ({MAIN: WITH_ARGS, DEFAULTS: f"ARG={WRONG}\n"}, "0-1"),
    "the unit does not name the file": ({MAIN: f"{KUBELET} $ARGS\n", DEFAULTS: f"ARGS={WRONG}\n"}, "0-1"),
    "the last flag counts": ({MAIN: WITH_ARGS.replace("$ARGS", f"$ARGS {RIGHT}"), DEFAULTS: f"ARGS={WRONG}\n"}, "0-2"),
    "comments": ({MAIN: f"{KUBELET} \\\n# {WRONG} \\\n {RIGHT}\n;{KUBELET} {WRONG}\n"}, "0-2"),
    "another command's flags": ({MAIN: f"{KUBELET}\nExecStartPost=/bin/tune {WRONG}\n"}, "0-1"),
    "a value on the next line": ({MAIN: f"{KUBELET} --reserved-cpus \\\r\n  0-2\r\n"}, "0-2"),
    "a quoted value of several lines": ({MAIN: WITH_ARGS, DEFAULTS: f'ARGS="--v=2\n  {RIGHT}"\nB={WRONG}\n'}, "0-2"),
    "underscores": ({"lib/systemd/system/kubelet.service": f"{KUBELET} --reserved_cpus=0-2\n"}, "0-2"),
    "a script starts kubelet": ({MAIN: "ExecStart=/opt/start.sh\n", DEFAULTS: f"ARGS={RIGHT}\n"}, "0-2"),
    "a copy has only a drop-in": ({DROP_IN: f"{KUBELET} $ARGS\n", DEFAULTS: f"ARGS={RIGHT}\n"}, "0-2"),
    "a flag was removed since the last start": ({**RUNNING, MAIN: f"{KUBELET}\n"}, "0-1"),
    "the unit is left over from another kubelet": ({**RUNNING, MAIN: KUBELET.replace("=/k ", "=/old ") + "\n"}, "7"),
}


@pytest.mark.parametrize(("files", "reserved"), UNITS.values(), ids=UNITS)
def test_the_flags_are_those_that_systemd_would_give(build, files, reserved):
    assert str(build(host_with(files)).kubelet.reserved.value) == reserved


@pytest.mark.parametrize(
    "flags", ["--kube-reserved=cpu=2 --kube-reserved=memory=1Gi", '--kube-reserved="memory=1Gi, cpu=2"']
)
def test_amounts_add_up(build, flags):
    assert str(build(host_with({CONFIG: STATIC, UNIT: f"{KUBELET} {flags}\n"})).kubelet.reserved.value) == "0-1"


def test_an_environment_file_that_was_not_read_is_a_gap(judge):
    report = judge(host_with({CONFIG: STATIC, UNIT: f"EnvironmentFile=/srv/flags\n{KUBELET} $ARGS\n"}))
    assert (report.exit_code, report.findings) == (3, [])
    assert report.hosts[0].gaps[0] == "kubelet's unit takes flags from /srv/flags, which was not read"
