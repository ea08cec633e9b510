"""A paste is a terminal session: many kinds of output, which add to each other or contradict each other."""

import json

import pytest
import yaml

from tests.support.command import problems, scan
from tests.support.hosts import SECRET, STATE, Container, healthy, state_file
from tests.support.pastes import CGROUP, DU, HOST, KINDS, KINDS_BY_ID, PROMPT, STATE_PASTE, inspected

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


@pytest.mark.parametrize(
    "text",
    [
        'kubelet-arg:\n- "cpu-manager-policy=static"\n# - reserved-cpus=0-5\n- "reserved-cpus=0-1"\ntoken: x',
        '    kubelet-arg: ["cpu-manager-policy=static", "reserved-cpus=0-1"]',
        "root 77 /usr/local/bin/k3s server --kubelet-arg=cpu-manager-policy=static --kubelet-arg reserved-cpus=0-1",
    ],
)
def test_a_kubelet_arg(text):
    result = paste(f"{text}\n{state_file('0-3,8-15', {'u': {'du': '4-7'}})}\n")
    assert (result.status, result.host["cpus"]["platform"]) == (0, "0-1")


@pytest.mark.parametrize(
    ("command", "output", "status"),
    [
        ("cat /sys/fs/cgroup/cpuset.cpus.effective", "0-15", 0),
        ("cat /sys/fs/cgroup/cpuset/cpuset.cpus", "0-15", 0),
        ("cat /sys/fs/cgroup/cpuset.cpus.effective", "0-1", 3),
        ("taskset -cp 1", "pid 1's current affinity list: 0-15", 3),
    ],
)
def test_the_top_cgroup_in_a_pod_may_be_the_hosts(command, output, status):
    state = state_file("0-3,8-15", {"u": {"du": "4-7"}})
    result = paste(f"{state}\n$ kubectl exec du-0 -- {command}\n{output}\n", "--platform-cpus", "0-1")
    assert (result.status, "host's root cgroup" in result.host["gaps"][0]) == (status, status == 0)
