"""A paste is a terminal session: many kinds of output, which add to each other or contradict each other."""

import json
import shlex
import subprocess

import pytest
import yaml

from tests.support.command import problems, scan
from tests.support.hosts import SECRET, STATE, Container, healthy, misplaced, state_file
from tests.support.pastes import CGROUP, DU, HOST, KINDS, KINDS_BY_ID, PROMPT, STATE_PASTE, inspected
from tests.support.tools import need, unavailable

pytestmark = pytest.mark.slow

OLD_STATE = json.dumps({"policyName": "static", "defaultCpuSet": "0-3,8-15", "entries": {DU.id: "4-7"}})
NAMES = f"{PROMPT}ls /var/log/pods\ntelco_du-0_{DU.uid}\n"
FOUND = ["error workload-on-platform monitor/mon-filebeat-j8kxj"]


def paste(text, *arguments):
    return scan("-", *arguments, stdin=text.encode())


def values(host):
    (container,) = host["containers"]
    return {**host["cpus"], "numa": [node["cpus"] for node in host["numa"]], **container}


def note(host, opening):
    return next((each.removeprefix(opening) for each in host["notes"] if each.startswith(opening)), None)


@pytest.mark.parametrize("kind", [*KINDS, *KINDS_BY_ID])
def test_each_kind_adds_to_the_state_file(kind):
    command, output, expected = {**KINDS, **KINDS_BY_ID}[kind]
    state = STATE_PASTE if kind in KINDS else f"{OLD_STATE}\n"
    result = paste(f"{state}{PROMPT}{command}\n{output}\n{PROMPT}")
    assert {key: values(result.host)[key] for key in expected} == expected
    assert note(result.host, "not recognised") is None and SECRET not in result.stdout


@pytest.mark.parametrize("kind", [kind for kind in (*KINDS, *KINDS_BY_ID) if not kind.startswith("cgroup and")])
def test_each_kind_is_known_by_its_shape_among_prose(kind):
    _, output, expected = {**KINDS, **KINDS_BY_ID}[kind]
    state = HOST.contents()[STATE] if kind in KINDS else OLD_STATE
    host = paste(f"We see this:\n```\n{output}\n```\nand the state is\n{state}\nThanks\n").host
    assert {key: values(host)[key] for key in expected} == expected


def test_a_message_that_continues_on_the_next_line():
    result = paste(
        'E0105 10:00:00.000000 77 kubelet.go:1480] "Failed to start ContainerManager" err=<\n'
        '\tstart cpu manager error: could not restore state from checkpoint: configured policy "static" differs from '
        'state checkpoint policy "none"\n >\n'
    )
    assert (result.status, problems(result.host)) == (1, ["error kubelet-will-not-restart"])
    assert "differs from state checkpoint" in result.host["findings"][0]["evidence"][0]["text"]


@pytest.mark.parametrize("dump", [json.dumps, yaml.safe_dump])
@pytest.mark.parametrize("option", [(), ("--kube-json",)])
def test_kubectls_listing_as_a_target_or_an_option(tmp_path, dump, option):
    host = healthy("controller-0", Container("telco/du-0", limit="2"))
    (tmp_path / "pods").write_text(dump({"apiVersion": "v1", **host.objects()}))
    found = scan(host.write(tmp_path / "host"), *option, tmp_path / "pods").host
    assert problems(found) == ["error not-pinned telco/du-0"]


def test_lines_are_accounted_for_by_range():
    text = (
        f"It is slow.\nSince Monday.\n\n{STATE_PASTE}{PROMPT}uptime\n up 3 days\n{PROMPT}lscpu\n{KINDS['lscpu'][1]}\n"
    )
    host = paste(text).host
    assert note(host, "recognised in standard input: ") == "state file, line 5; lscpu, lines 9-11"
    assert note(host, "not recognised in standard input: ") == "lines 1-2, 7"


CONTRADICTIONS = {
    "taskset list": lambda cpus: f"taskset -cp 4242\npid 4242's current affinity list: {cpus}",
    "status": lambda cpus: f"grep Cpus /proc/4242/status\nCpus_allowed_list:\t{cpus}",
    "in the pod": lambda cpus: f"kubectl exec -n telco du-0 -- cat /sys/fs/cgroup/cpuset.cpus\n{cpus}",
    "cat of a cgroup": lambda cpus: f"cat /sys/fs/cgroup{CGROUP}/cpuset.cpus\n{cpus}",
    "grep of cgroups": lambda cpus: f"grep -r . /sys/fs/cgroup\n/sys/fs/cgroup{CGROUP}/cpuset.cpus.effective:{cpus}",
    "crictl inspect": lambda cpus: f"crictl inspect {DU.id[:13]}\n{inspected(cpus)}",
    "kube-cpusets": lambda cpus: (
        "kube-cpusets | grep du-0\n" + KINDS["a row of kube-cpusets"][1].replace("0 4-7", f"0 {cpus}")
    ),
}


@pytest.mark.parametrize("kind", CONTRADICTIONS)
def test_a_contradiction_never_passes(kind):
    def with_cpus(cpus):
        return paste(f"{STATE_PASTE}{NAMES}{PROMPT}{CONTRADICTIONS[kind](cpus)}\n", "--platform-cpus", "0-1")

    agrees, differs = with_cpus("4-7"), with_cpus("2-9")
    assert (differs.status, problems(differs.host)) == (3, [])
    assert "2-9" in differs.host["gaps"][0]
    assert problems(agrees.host) == [] and not any("4-7" in gap for gap in agrees.host["gaps"])


def test_a_configuration_that_contradicts_the_state_file():
    result = paste(f"{state_file('', {}, 'none')}\n{KINDS[next(iter(KINDS))][1]}\n")
    assert (result.status, problems(result.host)) == (1, ["error kubelet-will-not-restart"])


def typed_on(root, commands, with_prompts):
    """Runs commands with a described host as the root folder, and gives what the terminal would show."""
    if subprocess.run([need("unshare"), "-m", "true"], capture_output=True).returncode:
        unavailable("this test needs root, for a private mount namespace")
    script = ['sudo() { "$@"; }']
    for command in commands:
        script += [f"echo {shlex.quote(f'sysadmin@controller-0:~$ {command}')}"] if with_prompts else []
        script.append(command)
    enter = """for each in usr bin lib lib64; do
            [ ! -e /$each ] || { mkdir -p $each && mount --bind -o ro /$each $each; } || exit
        done
        exec "$0" . /bin/bash -c "$1" 2>&1"""
    command = ["unshare", "-m", "sh", "-c", enter, need("chroot"), "\n".join(script)]
    return subprocess.run(command, cwd=root, capture_output=True, text=True, check=True).stdout


@pytest.mark.parametrize("with_prompts", [True, False])
@pytest.mark.parametrize(
    "settings",
    [{}, {"cgroup_version": 2, "driver": "systemd", "release": None, "runtime": "crio"}],
    ids=["starlingx", "stock"],
)
def test_the_follow_up_commands_complete_the_evidence(tmp_path, settings, with_prompts):
    root = misplaced(**settings).write(tmp_path / "host")
    first = paste((root / STATE).read_text())
    assert (first.status, first.host["status"], len(first.host["containers"])) == (3, "partial", 3)
    answer = typed_on(root, first.host["follow_up"], with_prompts)
    host, whole = paste(answer).host, scan(root).host
    assert SECRET not in answer
    assert (host["status"], host["name"], host["follow_up"], note(host, "not recognised")) == (
        "audited",
        "controller-0",
        [],
        None,
    )
    assert problems(host) == problems(whole) and set(FOUND) <= set(problems(host))

    def placed(result):
        return [[each[key] for key in ("pod", "container", "assigned", "cgroup", "affinity")] for each in result]

    assert placed(host["containers"]) == placed(whole["containers"])


@pytest.mark.parametrize("name", ["1.34-static", "1.24-cgroup-v1", "stx10-founding-bug", "master-healthy"])
def test_the_follow_up_commands_on_real_nodes(real_node, tmp_path, name):
    root = tmp_path / "root"
    subprocess.run(["cp", "-a", real_node(name) / "root", root], check=True)
    whole = scan(root).host
    host = paste(typed_on(root, paste((root / STATE).read_text()).host["follow_up"], with_prompts=False)).host
    # The commands leave out the host's own processes.
    expected = [each for each in problems(whole) if each != "warning host-off-platform"]
    assert (host["status"], host["gaps"], problems(host)) == ("audited", [], expected)
    assert "host-off-platform" in {each["rule"] for each in host["skipped"]}
