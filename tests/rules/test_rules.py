"""Each rule on described hosts: what it must find, and what must stay silent."""

import pytest

from tests.support.command import problems, scan
from tests.support.hosts import PLATFORM_LABEL, STATE, Container, Host, healthy, misplaced, state_file

C = Container
STRICT = {"release": None, "options": ("strict-cpu-reservation",)}
DNS = C("kube-system/dns-0", entry="0-1")
UPF = C("telco/upf-0", entry="4-5", limit="2")

HEALTHY = {
    "many platform containers with one entry": Host([C(f"kube-system/p-{n}", entry="0-1") for n in range(9)]),
    "containers of one pod share CPUs": Host(
        [C("t/a-0", "init", "4-7", limit="4", init=True, state="exited"), C("t/a-0", entry="4-5", limit="2")]
    ),
    "threads narrow themselves": Host([C("telco/du-0", entry="4-7", limit="4", threads=["4-7", "5", "6"])]),
    "a crash loop between restarts": Host([DNS, C("t/crash-0", entry="4", limit="1", state="exited")]),
    "a finished Job": Host([DNS, C("t/job-0", entry="4", limit="1", state="finished")]),
    "an exited container on platform CPUs": Host([DNS, C("monitor/old-0", entry="0-1", state="exited")]),
    "a Pending pod": Host([DNS, C("t/next-0", limit="2", state="pending")]),
    "gaps in CPU numbers": Host([DNS, UPF], online="0-7,16-23"),
    "policy none": Host([C("kube-system/dns-0"), C("t/a-0", limit="2")], policy="none", isolated="14-15"),
    "a reservation wider than the platform": Host(
        [C("kube-system/a-0", entry="0-3"), C("kube-system/b-0", entry="0-3"), UPF], reserved="0-3"
    ),
    "a stock kubelet": Host([C("kube-system/dns-0"), UPF], release=None),
    "a strict stock kubelet": Host([C("kube-system/dns-0"), UPF], **STRICT),
    "isolated CPUs that were asked for": Host(
        [DNS, C("t/du-0", request="1", isolcpus="14", entry="14")], isolated="14-15"
    ),
    "a listed namespace of another release": Host([DNS, C("armada/api-0")], release="25.09", kubernetes="1.32.2"),
}

FAULTY = {
    "an entry overlaps the platform in part": (
        Host([C("t/a-0", entry="1-2", limit="2")], platform="0-1", reserved="0", release=None),
        ["--platform-cpus", "0-1"],
        ["error platform-config-mismatch", "error workload-on-platform t/a-0"],
    ),
    "a platform pod's entry on a stock kubelet": (
        Host([C("kube-system/a-0", entry="0-1", limit="2")], **STRICT),
        [],
        ["error workload-on-platform kube-system/a-0"],
    ),
    "the pool has shrunk to the platform": (
        Host([C("shop/web-0"), C("t/a-0", entry="2-15", limit="14")], release=None),
        [],
        ["error workload-on-platform shop/web-0"],
    ),
    "one thread": (Host([C("t/a-0", threads=["0-15", "1"])], release=None), [], ["warning workload-on-platform t/a-0"]),
    "two entries overlap": (
        Host([UPF, C("t/b-0", entry="5-6", limit="2")]),
        [],
        ["error exclusive-overlap t/b-0", "error exclusive-overlap telco/upf-0"],
    ),
    "a cgroup reaches an exclusive CPU": (
        Host([UPF, C("t/b-0", entry="6-7", cgroup="5-7", limit="2")]),
        [],
        ["error cpuset-drift t/b-0", "error exclusive-overlap t/b-0"],
    ),
    "shared containers lag": (
        Host([UPF, C("s/a-0", cgroup="2-15"), C("s/b-0", cgroup="2-15")]),
        [],
        ["warning cpuset-drift", "warning exclusive-overlap"],
    ),
    "an entry for a pod that is gone": (
        Host([DNS, C("t/old-0", entry="4-5", state="gone")]),
        [],
        ["warning stranded-cpus"],
    ),
    "isolated CPUs that were not asked for": (
        Host([DNS, C("t/a-0", entry="14")], isolated="14-15"),
        [],
        ["warning isolated-cpu-misuse t/a-0"],
    ),
    "isolated CPUs that were granted to a fractional request": (
        Host([DNS, C("t/du-0", request="500m", isolcpus="14")], isolated="14-15", kubernetes="1.29.2"),
        [],
        ["warning isolated-cpu-misuse t/du-0"],
    ),
    "half a core under full-pcpus-only": (
        Host([C("t/a-0", entry="4", limit="1")], release=None, options=("full-pcpus-only",)),
        [],
        ["error split-core t/a-0"],
    ),
    "a reservation that the pool lacks": (
        Host([UPF], release=None, reserved="0-4"),
        ["--platform-cpus", "0-1"],
        ["error kubelet-will-not-restart"],
    ),
    "a CPU that came online": (Host([UPF], pool="2-3,6-14"), [], ["error kubelet-will-not-restart"]),
    "a wrong checksum": (
        Host([DNS], files={STATE: state_file("2-15", {DNS.uid: {"main": "0-1"}})[:-2] + "}"}),
        [],
        ["error kubelet-will-not-restart"],
    ),
}


@pytest.mark.parametrize("api", [True, False])
@pytest.mark.parametrize("name", HEALTHY)
def test_healthy(audit, name, api):
    result = audit(HEALTHY[name], api=api)
    assert (result.status, result.host["status"], problems(result.host)) == (0, "audited", [])


@pytest.mark.parametrize("api", [True, False])
@pytest.mark.parametrize("name", FAULTY)
def test_faulty(audit, name, api):
    host, arguments, expected = FAULTY[name]
    found = audit(host, *arguments, api=api).host
    assert problems(found) == expected
    assert all(finding["evidence"] and "Evicting" in finding["remedy"] for finding in found["findings"])


def test_info_rules(audit):
    host = Host(
        [C("t/a-0", entry="7-8", limit="2")],
        files={"proc/irq/9/effective_affinity_list": "8\n", "proc/irq/9/smp_affinity_list": "0-15\n"},
    )
    assert {each["rule"]: each["cpus"] for each in audit(host).host["findings"]} == {
        "split-core": "7-8",
        "split-numa": "7-8",
        "host-work-on-exclusive": "8",
    }


@pytest.mark.parametrize(
    ("settings", "labels", "api", "expected"),
    [
        ({}, PLATFORM_LABEL, True, "warning platform-by-label"),
        ({"labelled_namespaces": ["vendor"]}, {}, True, "warning platform-by-label"),
        ({}, {}, False, "warning platform-by-label"),
        ({}, {}, True, "error workload-on-platform"),
        ({"release": "22.12"}, {}, False, "error workload-on-platform"),
    ],
)
def test_the_platform_label(audit, settings, labels, api, expected):
    host = Host([DNS, C("vendor/agent-0", entry="0-1", labels=labels)], **{"release": "24.09", **settings})
    found = audit(host, api=api).host
    assert problems(found) == [f"{expected} vendor/agent-0"]
    assert found["containers"][1]["role"] == ("unknown" if "label" in expected else "application")


def test_the_label_does_not_excuse_a_listed_application(audit):
    host = Host([DNS, C("monitor/beat-0", entry="0-1", labels=PLATFORM_LABEL)], release="24.09")
    assert problems(audit(host).host) == ["error workload-on-platform monitor/beat-0"]


def test_a_finding_says_what_eviction_and_the_descheduler_would_do(audit):
    host = Host(
        [
            DNS,
            C("monitor/beat-j8kxj", entry="0-1", owner="DaemonSet/beat"),
            C("t/a-0", limit="2", owner="StatefulSet/a"),
        ]
    )
    remedies = {each["rule"]: each["remedy"] for each in audit(host).host["findings"]}
    assert (
        "would not help" in remedies["workload-on-platform"]
        and "spare it: it belongs to a DaemonSet" in remedies["workload-on-platform"]
    )
    assert "would help" in remedies["not-pinned"] and "would not spare it" in remedies["not-pinned"]


@pytest.mark.parametrize(
    "files",
    [
        {"etc/platform/platform.conf": "nodetype=controller\nsubfunction=controller\n"},
        {"etc/platform/platform.conf": "nodetype=controller\ndistributed_cloud_role=systemcontroller\n"},
        {"etc/platform/platform.conf": "nodetype=storage\n"},
        {"opt/platform/puppet/24.09/hieradata/system.yaml": "password: x\nplatform::params::virtual_system: true\n"},
    ],
)
def test_a_host_without_a_split_is_not_applicable_and_no_pass(audit, files):
    result = audit(Host([C("shop/web-0", threads=["0-1"])], policy="none", files=files))
    assert (result.status, result.host["status"], problems(result.host)) == (3, "not-applicable", [])


def test_a_kubelet_that_reserves_nothing_is_not_applicable(audit):
    host = Host(
        [C("shop/web-0")],
        release=None,
        policy="none",
        files={"var/lib/kubelet/config.yaml": "kind: KubeletConfiguration\n"},
    )
    assert audit(host).host["status"] == "not-applicable"
    assert audit(host, "--platform-cpus", "0").host["status"] == "audited"


def test_an_openstack_compute_without_its_label_is_partial(audit):
    result = audit(Host([C("openstack/nova-0")], policy="none", root_cpus="0-1"), api=False)
    assert (result.status, result.host["status"], problems(result.host)) == (3, "partial", [])


@pytest.mark.parametrize("is_live", [False, True])
@pytest.mark.parametrize(
    ("state", "is_cut"), [("", True), ('{"policyName":"static","defaultCpuSet":"2-', True), ("\0\1\2", False)]
)
def test_a_corrupt_state_file_is_never_a_pass_and_a_cut_copy_is_no_error(tmp_path, state, is_cut, is_live):
    root = healthy(files={STATE: state}).write(tmp_path / "host")
    result = scan(*(("--local", "--root") if is_live else ()), root, "--no-api", "--fail-on", "never")
    expected = [] if is_cut and not is_live else ["error kubelet-will-not-restart"]
    assert (result.status, result.host["status"], problems(result.host)) == (3, "partial", expected)


def test_the_platform_cpus_have_a_precedence_and_a_disagreement_is_shown(audit, tmp_path):
    (tmp_path / "policy.yaml").write_text('platform_cpus: {"controller-*": "0"}')
    policy = ("--policy", tmp_path / "policy.yaml")

    def source(host, *arguments):
        found = audit(host, *arguments).host
        return found["cpus"]["platform"], found["platform_source"], len(found["notes"])

    assert source(misplaced(isolated="14-15")) == ("0-1", "worker_reserved.conf", 0)
    assert source(misplaced(), *policy) == ("0-1", "worker_reserved.conf", 1)
    assert source(misplaced(), "--platform-cpus", "0-2")[:2] == ("0-2", "--platform-cpus")
    assert source(Host(release=None), *policy) == ("0", "the policy file", 1)
    assert source(Host(release=None, reserved="0-1,15", isolated="15")) == ("0-1", "kubelet's reservation", 0)


def test_starlingxs_own_root_cgroup_counts(audit):
    host = healthy(files={"sys/fs/cgroup/cpuset/k8s-infra/cpuset.cpus": "2-15\n"})
    assert problems(audit(host).host) == ["error platform-config-mismatch"]


def test_runc_on_its_way_into_a_container_is_not_the_workload(audit):
    host = healthy()
    cgroup = host.cgroup_of(host.containers[1], host.containers[1].id)[1]
    status = "Name:\trunc:[2:INIT]\nCpus_allowed_list:\t0-1\n"
    host.files = {"proc/9000/cgroup": f"5:cpuset:{cgroup}\n", "proc/9000/status": status}
    assert problems(audit(host).host) == []


def test_cgroups_that_give_no_cpus_account_for_nothing(audit):
    host = healthy()
    host.files = dict.fromkeys(p for p in host.contents() if p == STATE or p.startswith("proc/") or "effective" in p)
    result = audit(host)
    assert (result.status, result.host["status"]) == (3, "partial")
    assert result.host["gaps"][0].startswith("kubelet's state file is missing")
    assert any("no cpuset was read for" in gap and "shop/web" in gap for gap in result.host["gaps"])
