"""Where several sources speak, which one counts."""

from dataclasses import FrozenInstanceError, fields

import pytest

from cpuaudit.model.facts import Evidence, Fact
from cpuaudit.model.policy import Policy
from cpuaudit.node.platform_cpus import PlatformSource
from tests.support.hosts import STATE, Container, Host, cpus, healthy

CONFIG, FLAGS, LOG = "var/lib/kubelet/config.yaml", "etc/default/kubelet", "var/log/daemon.log"
DROP_INS = "etc/kubernetes/kubelet.conf.d"
KIND = "kind: KubeletConfiguration\n"
TABLE = """INFO kube_cpusets: host:from-table, cpumanager_policy=static
| Node | Total | Platform | Isolated_used | Isolated_free | Guaranteed | Default |
|    0 |  0-15 |        3 |             - |             - |          - |    8-15 |
+------+
"""
BEST_FIRST = [
    PlatformSource.OPTION,
    PlatformSource.WORKER_RESERVED,
    PlatformSource.OPENSHIFT,
    PlatformSource.KUBE_CPUSETS,
    PlatformSource.POLICY_FILE,
    PlatformSource.RESERVATION,
    PlatformSource.LOG,
]


def stock(files, **settings):
    return Host(release=None, files=files, **settings)


def logging_reserved(reserved):
    return Host().log_line(f'"Reserved CPUs not available for exclusive assignment" reserved="{reserved}"')


def test_every_platform_source_has_its_place():
    only_in_copies = PlatformSource.HOST_CPU_LIST
    of_a_scan = [*BEST_FIRST[:4], only_in_copies, *BEST_FIRST[4:], PlatformSource.ESTIMATE]
    assert list(PlatformSource) == [PlatformSource.PLANNED, *of_a_scan]


@pytest.mark.parametrize("best", BEST_FIRST, ids=lambda source: source.name)
def test_a_platform_source_beats_all_after_it(build, best):
    """Each source names the CPU that is its own rank."""
    rank = BEST_FIRST.index(best)
    placed = "[cpumanager] static policy: reserved: AddContainer (namespace: n, pod: p, container: c); cpuset=6"
    by_rank = {
        1: ("etc/platform/worker_reserved.conf", 'PLATFORM_CPU_LIST="1"'),
        2: ("etc/kubernetes/openshift-workload-pinning", '{"management": {"cpuset": "2"}}'),
        5: (CONFIG, KIND + 'cpuManagerPolicy: static\nreservedSystemCPUs: "5"'),
        6: (LOG, Host().log_line(placed)),
    }
    host = stock({CONFIG: None, **dict(file for number, file in by_rank.items() if number >= rank)})
    policy = Policy(
        platform_cpus_option=cpus("0") if rank == 0 else None,
        platform_cpus={"*": Fact(cpus("4"), Evidence("policy.yaml", 1, "4"))} if rank <= 4 else {},
    )
    node = build(host, policy, table=TABLE if rank <= 3 else None)
    assert (node.platform_source, node.platform.value) == (best, cpus(str(rank)))
    assert len(node.notes) == len(BEST_FIRST) - rank - 1  # one for each source that it overruled


def test_with_no_source_the_platform_cpus_are_unknown(build):
    node = build(stock({CONFIG: None}))
    assert (node.platform, node.platform_source) == (None, None)


def test_a_source_that_names_no_cpu_does_not_count(build):
    node = build(Host(files={"etc/platform/worker_reserved.conf": 'PLATFORM_CPU_LIST=""'}))
    assert (node.platform_source, node.platform.value) == (PlatformSource.RESERVATION, cpus("0-1"))


def test_isolated_cpus_in_the_reservation_are_not_the_platforms(build):
    assert build(stock({}, reserved="0-1,14-15", isolated="14-15")).platform.value == cpus("0-1")


@pytest.mark.parametrize(("reserved", "notes"), [("0-3", 0), ("2-3", 1)])
def test_on_starlingx_a_wider_reservation_is_no_disagreement(build, reserved, notes):
    node = build(Host(platform="0-1", reserved=reserved))
    assert (node.platform.value, len(node.notes)) == (cpus("0-1"), notes)


@pytest.mark.parametrize("rank", range(5), ids=["flag", "last drop-in", "first drop-in", "file", "log"])
def test_flags_beat_drop_ins_which_beat_the_file_which_beats_the_log(build, rank):
    best_first = [
        (FLAGS, "KUBELET_EXTRA_ARGS=--reserved-cpus=0"),
        (f"{DROP_INS}/20-last.conf", KIND + 'reservedSystemCPUs: "1"'),
        (f"{DROP_INS}/10-first.conf", KIND + 'reservedSystemCPUs: "2"'),
        (CONFIG, KIND + 'cpuManagerPolicy: static\nreservedSystemCPUs: "3"'),
        (LOG, logging_reserved("4")),
    ]
    reserved = build(stock({CONFIG: None, **dict(best_first[rank:])})).kubelet.reserved
    assert (reserved.value, reserved.evidence.file) == (cpus(str(rank)), "/" + best_first[rank][0])


def test_a_drop_in_changes_only_the_policy_options_that_it_names(build):
    drop_in = KIND + 'cpuManagerPolicyOptions: {full-pcpus-only: "false", align-by-socket: "true"}'
    host = stock({f"{DROP_INS}/10.conf": drop_in}, options=("full-pcpus-only", "strict-cpu-reservation"))
    assert build(host).kubelet.options == {"strict-cpu-reservation", "align-by-socket"}


@pytest.mark.parametrize(("in_state", "configured"), [("static", "none"), ("none", "static")])
def test_the_state_files_policy_beats_the_configured_one(build, in_state, configured):
    node = build(Host(policy=in_state, configured_policy=configured))
    assert (node.cpu_manager_policy, node.kubelet.policy.value) == (in_state, configured)
    assert (node.pool is None) == (in_state == "none")
    without_state = Host(policy=in_state, configured_policy=configured, files={STATE: None})
    assert build(without_state).cpu_manager_policy == configured


def test_an_unset_policy_is_none_only_if_the_configuration_was_read(build):
    assert build(stock({STATE: None, CONFIG: KIND})).cpu_manager_policy == "none"
    assert build(stock({STATE: None, CONFIG: None})).cpu_manager_policy is None


@pytest.mark.parametrize(
    ("entry", "has_cgroups", "expected"),
    [("4-7", True, "8-9"), (None, True, "8-9"), ("4-7", False, "4-7"), (None, False, "10-15")],
)
def test_a_cgroup_beats_an_entry_which_beats_the_pool(build, entry, has_cgroups, expected):
    host = Host([Container("shop/web-0", entry=entry, cgroup="8-9")], pool="10-15")
    if not has_cgroups:
        host.files = dict.fromkeys(path for path in host.contents() if path.startswith("sys/fs/cgroup"))
    node = build(host)
    (container,) = node.containers
    assert node.cpus_of(container).value == cpus(expected)


def test_where_a_container_runs_is_told_by_its_threads_before_its_cgroup(build):
    node = build(Host([Container("shop/web-0", cgroup="2-15", threads=["2", "5-6"])]))
    (container,) = node.containers
    assert (node.runs_on(container), node.cpus_of(container).value) == (cpus("2,5-6"), cpus("2-15"))


@pytest.mark.parametrize(("rank", "name"), list(enumerate(["from-etc", "from-kernel", "from-table", "from-log", None])))
def test_the_hosts_name_is_from_its_files_then_kube_cpusets_then_the_log(build, rank, name):
    files = {
        "etc/hostname": "from-etc\n" if rank == 0 else None,
        "proc/sys/kernel/hostname": "from-kernel\n" if rank <= 1 else None,
        **({} if rank <= 3 else {LOG: None}),
    }
    assert build(Host(name="from-log", files=files), table=TABLE if rank <= 2 else None).name == name


def test_hostname_override_names_the_node_in_the_api_but_not_the_host(build):
    files = {"etc/hostname": "box\n", FLAGS: "KUBELET_EXTRA_ARGS=--hostname-override=worker-7"}
    node = build(Host([Container("shop/web-0")], name="worker-7", files=files), api=True)
    assert (node.name, node.api.node_name, [pod.name for pod in node.api.pods]) == ("box", "worker-7", ["web-0"])


def test_a_node_cannot_be_changed(build):
    node = build(healthy())
    for part in (node, node.parsed, node.kubelet, node.distribution.traces):
        for field in fields(part):
            with pytest.raises(FrozenInstanceError):
                setattr(part, field.name, None)
    assert isinstance(node.containers, tuple)
    with pytest.raises(AttributeError):
        node.containers[0].pool = "shared"
