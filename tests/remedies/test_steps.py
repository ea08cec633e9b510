"""A fault's steps are safe, in order, and have the host's values. tests/kubelet/test_remedies.py runs them."""

import shlex
import subprocess

import pytest

from tests.support import kernel
from tests.support.command import scan
from tests.support.hosts import PLATFORM_LABEL, Container, Host, healthy
from tests.support.tools import FIXTURES

WITH_LABELS = {"release": "24.09", "kubernetes": "1.29.2"}
PLATFORM_CONF = "etc/platform/platform.conf"
REAL_NODES = [
    path.name.removesuffix(".tar.xz")
    for path in sorted(FIXTURES.glob("*/*.tar.xz"))
    if not path.name.endswith(("-bundle.tar.xz", "-kube-cpusets.tar.xz"))
]


def stock(*containers, **settings):
    return Host(list(containers), release=None, cgroup_version=2, options=("strict-cpu-reservation",), **settings)


def commands(report, title=""):
    return [step.command for fault in report.faults if title in fault.title for step in fault.steps]


def place_of(text, steps):
    (index,) = (index for index, each in enumerate(steps) if text in each)
    return index


def unpinned(owner):
    """A pod that qualifies for CPUs of its own and has none, so that it has to be recreated."""
    return Container("ran/du-0", limit="2", owner=owner)


def test_kubelet_is_restarted_only_without_the_state_that_it_would_refuse(judge):
    du = Container("ran/du-0", entry="4-5", limit="2", cgroup="6-7", owner="StatefulSet/du")
    report = judge(stock(du, configured_policy="none"))
    assert not any("restart kubelet" in each for each in commands(report, "has written"))
    steps = commands(report, "state file")
    restart = place_of("rm -f /var/lib/kubelet/cpu_manager_state && sudo systemctl restart kubelet", steps)
    assert place_of("kubectl drain controller-0", steps) < restart < place_of("uncordon controller-0", steps)
    assert sum("restart kubelet" in each for each in steps) == 1


def test_a_pod_that_its_owner_replaces_is_deleted(judge):
    (fault,) = judge(stock(unpinned("StatefulSet/du"))).faults
    delete = "kubectl -n ran delete pod du-0 && kubectl -n ran rollout status statefulset/du --timeout=10m"
    assert (fault.steps[0].command, fault.steps[0].interrupts_service) == (delete, True)


@pytest.mark.parametrize("owner", ["Job/du", "Node/controller-0", "VirtualMachineInstance/du"])
def test_a_pod_that_may_not_be_replaced_is_left_running(judge, owner):
    (fault,) = judge(stock(unpinned(owner))).faults
    assert not any(step.interrupts_service or "delete" in step.command for step in fault.steps)


def test_a_pod_with_no_owner_is_recreated_from_its_saved_manifest(judge):
    first = commands(judge(stock(unpinned(None))))[0]
    assert "get pod du-0 -o yaml > ran.du-0.yaml) && kubectl replace --force -f ran.du-0.yaml" in first


def test_a_drain_saves_the_pods_with_no_owner_first_and_creates_them_last(judge):
    steps = commands(judge(stock(Container("shop/web"), configured_policy="none")), "state file")
    order = ("> shop.web.yaml", "kubectl drain", "uncordon", "kubectl create -f shop.web.yaml", "cpuaudit scan")
    places = [place_of(each, steps) for each in order]
    assert places == sorted(places)


@pytest.mark.parametrize(
    ("mode", "said", "needs_swact"),
    [("simplex", "it is a one-node system", False), ("duplex", "unless another node takes over", True)],
)
def test_starlingx_is_locked_and_unlocked_and_says_what_that_interrupts(judge, mode, said, needs_swact):
    settings = healthy().contents()[PLATFORM_CONF] + f"system_mode={mode}\n"
    report = judge(healthy(configured_policy="none", files={PLATFORM_CONF: settings}))
    steps = commands(report, "state file")
    assert place_of("system host-lock controller-0", steps) < place_of("system host-unlock controller-0", steps)
    assert place_of("--column operational", steps) == place_of("system host-unlock controller-0", steps) + 1
    assert not any("rm -f /var/lib" in each or "systemctl" in each for each in steps)
    (lock,) = (step for fault in report.faults for step in fault.steps if "host-lock" in step.command)
    assert lock.interrupts_service and said in lock.text and ("host-swact" in lock.text) is needs_swact


def test_a_starlingx_application_gets_a_helm_override_and_no_edit(judge):
    vault = Container("vault/sva-vault-0", entry="0-1", labels=PLATFORM_LABEL, owner="StatefulSet/sva-vault")
    steps = commands(judge(healthy("controller-0", vault, **WITH_LABELS), policy="application_namespaces: [vault]"))
    override = place_of("helm-override-update --reuse-values --values vault-label.yaml vault vault vault", steps)
    assert override < place_of("system application-apply vault", steps)
    assert not any("kubectl label" in each or "patch" in each for each in steps)


def test_an_intruder_and_an_interrupt_are_named_by_number(judge):
    files = {**kernel.service(500, "poller", "5"), **kernel.interrupt(77, "eth0", "8", "8")}
    du = Container("ran/du-0", entry="8-9", limit="2", annotations={"irq-load-balancing.crio.io": "disable"})
    steps = commands(judge(healthy("controller-0", du, runtime="crio", files=files)))
    assert "grep -qxF -e poller /proc/500/comm && sudo taskset -apc 0-1 500" in steps
    assert "systemctl cat poller.service" in steps
    assert "echo 0-1 | sudo tee /proc/irq/77/smp_affinity_list" in steps


@pytest.mark.parametrize(("name", "cpus"), [("l1app", "14-15"), ("dpdk-testpmd", "5"), ("ovs-vswitchd", "5")])
def test_a_process_that_may_poll_is_not_moved_onto_the_platform_cpus(judge, name, cpus):
    steps = commands(judge(healthy(isolated="14-15", files=kernel.service(500, name, cpus))), "has pinned")
    assert "taskset -apc 500" in steps and not any("sudo taskset" in each for each in steps)


def test_pods_are_not_moved_off_the_platform_cpus_if_they_would_be_refused(judge):
    def steps(cpus):
        pod = Container("monitor/big-0", entry="0-1", limit=cpus, owner="StatefulSet/big")
        return commands(judge(healthy("controller-0", pod, labelled_namespaces=("monitor",), **WITH_LABELS)))

    assert steps("12")[:-1] == ["kubectl describe node controller-0"]
    order = [place_of(each, steps("2")) for each in ("application-list", "kubectl label", "rollout restart")]
    assert order == sorted(order)


def test_two_faults_do_not_count_on_the_same_free_cpus(judge):
    pods = (Container(f"ran/{name}-0", limit="8", owner=f"StatefulSet/{name}") for name in ("du", "cu"))
    report = judge(stock(*pods))
    assert len(report.faults) == 2 and not any("delete" in each for each in commands(report))


def test_a_drain_names_the_work_that_it_stops_and_recreates_the_pinned_pods_that_it_leaves(judge):
    agent = Container("ran/agent-x2x9z", entry="4-5", limit="2", owner="DaemonSet/agent")
    report = judge(stock(agent, Container("ran/train-j8kxj", owner="Job/train"), configured_policy="none"))
    (fault,) = (each for each in report.faults if "state file" in each.title)
    steps = [f"{step.text} {step.command}" for step in fault.steps]
    order = [place_of(each, steps) for each in ("train-j8kxj (Job)", "kubectl drain", "rm -f", "delete pod agent")]
    assert order == sorted(order) and "ran/agent-x2x9z" in steps[order[2]]


def test_with_kubelet_down_a_lock_still_saves_the_pods_with_no_owner(judge):
    runtime = kernel.runtime_without_kubelet()
    steps = commands(judge(healthy(configured_policy="none", files=runtime)), "state file")
    order = [place_of(each, steps) for each in ("> telco.upf", "host-lock", "host-unlock", "replace --force")]
    assert order == sorted(order) and not any("kubectl delete" in each for each in steps)


def test_a_node_is_drained_by_the_name_that_kubelet_registers(judge):
    steps = commands(judge(stock(Container("shop/web"), name="Edge-7", configured_policy="none"), api=False))
    assert any(each.startswith("kubectl drain edge-7 ") for each in steps)


@pytest.mark.parametrize("name", ["x; reboot", "$(reboot)", "a'b\"c`id`"])
def test_a_name_from_the_host_stays_one_word(judge, name):
    move = commands(judge(healthy(files=kernel.process(500, name, "5"))))[1]
    assert shlex.split(move)[:5] == ["grep", "-qxF", "-e", name, "/proc/500/comm"]
    assert shlex.quote(name) in move


@pytest.mark.slow
@pytest.mark.parametrize("name", REAL_NODES)
def test_on_real_nodes_every_step_is_a_whole_command_and_the_last_is_a_scan(real_node, name):
    result = scan(real_node(name) / "root", "--kube-json", real_node(name) / "pods.json").json
    assert {each for fault in result["faults"] for each in fault["findings"]} == {
        each["id"] for each in result["hosts"][0]["findings"]
    }
    for fault in result["faults"]:
        assert fault["steps"][-1]["command"].startswith("cpuaudit scan ")
        for step in fault["steps"]:
            assert step["command"] and "None" not in step["command"] + step["text"]
            subprocess.run(["sh", "-n", "-c", step["command"]], check=True)
