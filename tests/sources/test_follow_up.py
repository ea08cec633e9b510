"""The commands that complete a paste: run on a host's files and pasted back, they give the result of a scan."""

import json
import shlex
import subprocess

import pytest

from cpuaudit.sources import evidence
from tests.support.cases import write
from tests.support.command import cpuaudit, problems, scan
from tests.support.hosts import SECRET, STATE, Container, Host, healthy, misplaced
from tests.support.kernel import devices, interrupt, l3_caches, pci_device, process
from tests.support.tools import need, unavailable

pytestmark = pytest.mark.slow


def typed_on(root, commands, with_prompts):
    """Runs commands with a described host as the root folder, and gives what the terminal would show."""
    if subprocess.run([need("unshare"), "-m", "true"], capture_output=True).returncode:
        unavailable("this test needs root, for a private mount namespace")
    name = (root / "etc/hostname").read_text().strip() if with_prompts else ""
    script = ['sudo() { "$@"; }']
    for command in commands:
        script += [f"echo {shlex.quote(f'sysadmin@{name}:~$ {command}')}"] if with_prompts else []
        script.append(command)
    enter = """for each in usr bin lib lib64; do
            [ ! -e /$each ] || { mkdir -p $each && mount --bind -o ro /$each $each; } || exit
        done
        exec "$0" . /bin/bash -c "$1" 2>&1"""
    command = ["unshare", "-m", "sh", "-c", enter, need("chroot"), "\n".join(script)]
    return subprocess.run(command, cwd=root, capture_output=True, text=True, check=True).stdout


def paste(text):
    return scan("-", stdin=text.encode())


def completed(root, *, with_prompts=False):
    """Starts from the state file alone, and runs the commands that are printed until there are none."""
    host = paste(next(root.rglob("cpu_manager_state")).read_text()).host
    rounds = 0
    while host["follow_up"] and rounds < 2:
        answer, rounds = typed_on(root, host["follow_up"], with_prompts), rounds + 1
        assert SECRET not in answer and "8675309" not in answer
        host = paste(answer).host
    return host, rounds


def result_of(host):
    keys = ("name", "status", "gaps", "cpus", "platform_source", "policy_options", "release", "numa", "rule_runs")
    places = [
        [each[key] for key in ("pod", "container", "assigned", "cgroup", "affinity")] for each in host["containers"]
    ]
    findings = [(each["id"], each["severity"], each["message"]) for each in host["findings"]]
    return {**{key: host[key] for key in keys}, "places": places, "findings": findings}


def kubelet(*arguments, name="kubelet"):
    return {**process(77, name, "0-15"), "proc/77/cmdline": "\0".join((name, *arguments, f"--token={SECRET}", ""))}


def stock(files, moves=(), **settings):
    """The files of a stock kubelet with one misplaced pod, with a distribution's own in place of its configuration."""
    pod = Container("monitor/beat-0", threads=["0"])
    contents = healthy("edge-1", pod, release=None, files={CONFIG: None, **files}, **settings).contents()
    for old, new in moves:
        contents = {path.replace(old, new): text for path, text in contents.items()}
    return contents


CONFIG = "var/lib/kubelet/config.yaml"
KUBECONFIG = "--kubeconfig=/var/lib/kubelet/kubeconfig"
YAML = f"""kind: KubeletConfiguration
staticPodURLHeader: {{Authorization: [{SECRET}]}}
cpuManagerPolicy: static  # was none
# reservedSystemCPUs: "0-5"
reservedSystemCPUs: 0-1
cpuManagerPolicyOptions:
  full-pcpus-only: "true"
kubeReserved:
  memory: 1Gi
  cpu: 500m
"""
JSON = {
    "kind": "KubeletConfiguration",
    "token": SECRET,
    "cpuManagerPolicy": "static",
    "kubeReserved": {"cpu": "1", "memory": "1Gi"},
    "systemReserved": {"memory": "1Gi", "cpu": "1000m"},
}
ARGS = f'token: {SECRET}\nkubelet-arg:\n- "cpu-manager-policy=static"\n# - reserved-cpus=0-3\n- reserved-cpus=0-1\n'
UNIT = f"""[Service]
Environment="KUBELET_CONFIG_ARGS=--config=/var/lib/kubelet/config.yaml" "PASSWORD={SECRET}"
EnvironmentFile=-/etc/default/kubelet
ExecStart=
ExecStart=/usr/bin/kubelet $KUBELET_CONFIG_ARGS \\
    --reserved-cpus=${{RESERVED}} $KUBELET_EXTRA_ARGS
"""
RESERVED_LINE = healthy("edge-1").log_line('"Reserved CPUs not available for exclusive assignment" reserved="0-1"')
DU, VF = Container("ran/du-0", entry="4-7", limit="4"), "0000:af:02.1"
MICROK8S = "var/snap/microk8s"
HOSTS = {
    "StarlingX": misplaced(files={**process(500, "stress-ng", "5"), **interrupt(201, "ice-TxRx-3", "5")}).contents(),
    "StarlingX, with isolated CPUs": healthy(
        "w", Container("t/du-0", request="1", isolcpus="14", entry="15"), isolated="14-15"
    ).contents(),
    "StarlingX, with a remote NIC": Host(
        [DU], files={**devices((DU, "x.io/vf", {"-1": [VF]})), **pci_device(VF, 1), **l3_caches("0-5", "6-15")}
    ).contents(),
    "kubeadm": stock(
        {
            CONFIG: YAML,
            "etc/systemd/system/kubelet.service.d/10-kubeadm.conf": UNIT,
            "etc/default/kubelet": f"TOKEN={SECRET}\nRESERVED=0-1\nKUBELET_EXTRA_ARGS=--node-ip=192.0.2.1\n",
            "etc/kubernetes/kubelet.conf": f"kind: Config\nusers:\n- user:\n    client-key-data: {SECRET}\n",
        },
        cgroup_version=2,
        driver="systemd",
    ),
    "settings that are awkward, or secret": stock(
        {
            CONFIG: "kind: KubeletConfiguration\nreservedSystemCPUs: 4, 5\nstaticPodURLHeader:\n  x-api-key: 8675309\n",
            "etc/systemd/system/kubelet.service": f"""[Service]
Environment="PIN=8675309" "K8S_CPUS=0-1"
EnvironmentFile=/etc/default/kubelet
ExecStartPre=/bin/sh -c 'curl -u {SECRET} x || rm -f /var/lib/kubelet/cpu_manager_state'
ExecStart=/usr/bin/kubelet --config=/{CONFIG} --reserved_cpus=${{K8S_CPUS}} --cpu-manager-policy=${{POLICY}}
""",
            "etc/default/kubelet": f"POLICY='static'\n\t# --reserved-cpus=4-5\nTOKEN=config={SECRET}\n",
        }
    ),
    "OpenShift": stock(
        {
            "etc/kubernetes/kubelet.conf": json.dumps({**JSON, "reservedSystemCPUs": "0-1"}, indent="\t"),
            "etc/node-sizing.env": "SYSTEM_RESERVED_CPU=500m\n",
        },
        cgroup_version=2,
        driver="systemd",
        runtime="crio",
    ),
    "RKE2": stock({"etc/rancher/rke2/config.yaml": ARGS}, [("run/containerd", "run/k3s/containerd")]),
    "RKE2, with a file of kubelet's": stock(
        {
            "etc/rancher/rke2/config.yaml": f'kubelet-arg:\n- "config=/{CONFIG}"\nkube-proxy-arg:\n- config=/x\n',
            CONFIG: YAML,
        }
    ),
    "k3s": stock(
        kubelet("--kubelet-arg", "cpu-manager-policy=static", "--kubelet-arg=reserved-cpus=0-1", name="k3s-server"),
        [("run/containerd", "run/k3s/containerd")],
    ),
    "k0s": stock(
        {"run/k0s/kubelet/config.yaml": YAML},
        [("var/lib/kubelet/cpu", "var/lib/k0s/kubelet/cpu"), ("run/containerd", "run/k0s/containerd")],
    ),
    "MicroK8s": stock(
        {f"{MICROK8S}/current/args/kubelet": f"--cpu-manager-policy=static\n--reserved-cpus 0-1\n--token={SECRET}\n"},
        [("var/lib/kubelet/cpu", f"{MICROK8S}/common/var/lib/kubelet/cpu")],
    ),
    "EKS": stock({"etc/kubernetes/kubelet/config.json": json.dumps({**JSON, "reservedSystemCPUs": "0-1"}) + "\n"}),
    "a count of reserved CPUs": stock(
        {"etc/kubernetes/kubelet/config.json": json.dumps(JSON, indent=4), "var/log/daemon.log": RESERVED_LINE}
    ),
}


@pytest.mark.parametrize("with_prompts", [True, False])
@pytest.mark.parametrize("name", HOSTS)
def test_the_commands_give_the_result_of_a_scan(tmp_path, name, with_prompts):
    root = write(tmp_path / "host", HOSTS[name])
    whole = scan(root).host
    assert (whole["status"], whole["cpus"]["platform"]) == ("audited", "0-1") and problems(whole)
    host, rounds = completed(root, with_prompts=with_prompts)
    assert (result_of(host), rounds) == (result_of(whole), 1)
    assert host["taken_at"].endswith("+00:00") and host["follow_up"] == []
    assert not any(note.startswith("not recognised") for note in host["notes"])


def test_a_second_round_reads_the_file_that_kubelets_flags_name(tmp_path):
    root = write(
        tmp_path / "host", stock({"opt/site/k.yaml": YAML, **kubelet("--config", "/opt/site/k.yaml", KUBECONFIG)})
    )
    host, rounds = completed(root)
    assert (result_of(host), rounds) == (result_of(scan(root).host), 2)


@pytest.mark.parametrize("name", ["1.34-static", "1.24-cgroup-v1", "stx10-founding-bug", "master-healthy"])
def test_on_real_nodes(real_node, tmp_path, name):
    root = tmp_path / "root"
    subprocess.run(["cp", "-a", real_node(name) / "root", root], check=True)
    assert result_of(completed(root)[0]) == result_of(scan(root).host)


def test_a_file_that_is_redacted_says_what_may_be_shown_of_it():
    files = (spec for spec in evidence.SAMPLE if spec.how is evidence.How.FILE and spec.redact is not str.rstrip)
    assert [spec.patterns for spec in files if not (spec.shown or spec.grep or spec.hidden)] == []


def test_each_heading_has_its_commands():
    lines = cpuaudit("scan", "-", stdin=healthy().contents()[STATE].encode()).stdout.split("\n")
    heading = next(number for number, line in enumerate(lines) if "They only read." in line)
    assert lines[heading + 1].strip() == "date -Iseconds"
