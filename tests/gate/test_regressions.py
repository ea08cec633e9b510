"""What the gate must call new, and what it must not."""

import json

import pytest

import cpuaudit as api
from tests.support.command import cpuaudit
from tests.support.hosts import Container, Host, healthy, misplaced, replica
from tests.support.kernel import process, service

C = replica
DNS = C("kube-system/dns-0", entry="0-1")
DU = C("ran/du-0", entry="4-7", limit="4")


@pytest.fixture
def scan(tmp_path):
    """Scans hosts of one cluster. Its API lists them, and any `other_nodes`."""

    def run(*hosts, with_api=True, other_nodes=(), **options):
        items = [each for host in (*hosts, *other_nodes) for each in host.objects()["items"]]
        (tmp_path / "api.json").write_text(json.dumps({"kind": "List", "items": items}))
        roots = [host.write(tmp_path / host.name) for host in hosts]
        return api.scan(*roots, kube_json=[tmp_path / "api.json"] * with_api, **options)

    return run


@pytest.fixture
def gate(scan):
    return lambda before, after, **options: api.compare(scan(before), scan(after), **options)


def news(report):
    return report.exit_code, [(each.rule, each.pod) for each in report.findings if each.change == "new"]


def test_a_clean_host_that_is_not_scanned_now_is_missed(scan):
    before = scan(healthy("a"), healthy("b"))
    for after in (scan(healthy("a"), with_api=False), scan(healthy("a"), other_nodes=[healthy("b")])):
        report = api.compare(before, after)
        assert (report.exit_code, [host.status for host in report.hosts]) == (3, ["audited", "failed"])


def test_a_host_that_has_left_the_api_is_not_missed(scan):
    report = api.compare(scan(healthy("a"), misplaced("b")), scan(healthy("a")))
    assert (report.exit_code, [host.status for host in report.hosts]) == (0, ["audited", "gone"])
    assert [each.change for each in report.findings] == ["removed"]


def test_a_finding_of_several_containers_is_compared_by_its_members(gate):
    def overlapping(*pods):
        return Host([DU, *(C(pod, cgroup="2-15") for pod in pods)])

    def overlap(before, after):
        report = gate(overlapping(*before), overlapping(*after))
        (finding,) = (each for each in report.findings if each.rule == "exclusive-overlap")
        assert [each.pod for each in finding.victims] == ["du-0"]
        return report.exit_code, finding.change

    assert overlap(["a/x-0"], ["a/x-0", "b/y-0"]) == overlap(["a/x-0"], ["b/y-0"]) == (1, "new")
    assert overlap(["a/x-0"], ["a/x-0", "a/x-1"]) == overlap(["a/x-0", "b/y-0"], ["b/y-0"]) == (0, "unchanged")


def test_a_second_intruder_is_new_and_a_restarted_one_is_not(gate):
    before = Host([DU], files=process(500, "stress-ng", "5"))
    assert news(gate(before, Host([DU], files=process(900, "stress-ng", "6")))) == (0, [])
    after = Host([DU], files={**before.files, **process(600, "tcpdump", "5")})
    assert ("exclusive-intruder", "du-0") in news(gate(before, after))[1]


LONG = "nightly-compaction-of-the-elasticsearch-indices-abc"
OWNERS = {
    "a CronJob's next run": ("x-29000000-j8kxj", "Job/x-29000000", "x-29000060-x2x9z", "Job/x-29000060", False),
    "one with a long name": (
        *(f"{LONG}-290000j8kxj", f"Job/{LONG}-29000000", f"{LONG}-290014x2x9z", f"Job/{LONG}-29001440", False),
    ),
    "an indexed Job's new replica": ("x-0-j8kxj", "Job/x", "x-1-x2x9z", "Job/x", False),
    "a Deployment's next revision": (
        *("x-6d4b75cb6d-j8kxj", "ReplicaSet/x-6d4b75cb6d", "x-7c78c4ffc5-x2x9z", "ReplicaSet/x-7c78c4ffc5", False),
    ),
    "a DaemonSet that looks like the Deployment": (
        *("x-6d4b75cb6d-j8kxj", "ReplicaSet/x-6d4b75cb6d", "x-bbbbb-x2x9z", "DaemonSet/x-bbbbb", True),
    ),
}


@pytest.mark.parametrize(("old", "old_owner", "pod", "owner", "is_new"), OWNERS.values(), ids=OWNERS)
def test_workloads_are_matched_by_their_owners(gate, old, old_owner, pod, owner, is_new):
    before, after = (
        Host([Container(f"monitor/{name}", entry="0-1", owner=of)]) for name, of in ((old, old_owner), (pod, owner))
    )
    expected = (1, [("workload-on-platform", pod), ("new-on-platform", pod)]) if is_new else (0, [])
    assert news(gate(before, after)) == expected


def test_the_api_coming_or_going_is_no_change(scan):
    host = Host([Container("monitor/setup-x2x9z", entry="0-1", owner="Job/setup"), C("monitor/db-0", entry="0-1")])
    guessed, owned = scan(host, with_api=False), scan(host)
    assert news(api.compare(guessed, owned)) == news(api.compare(owned, guessed)) == (0, [])


def test_a_new_node_with_the_others_warning_is_no_change(scan):
    def node(name, *services):
        files = {path: text for n, each in enumerate(services) for path, text in service(500 + n, each, "0-15").items()}
        return Host([C(f"shop/web-{len(name)}")], name, files=files)

    before = scan(node("a", "sshd"))
    assert news(api.compare(before, scan(node("a", "sshd"), node("bb", "sshd")))) == (0, [])
    worse = scan(node("a", "sshd"), node("bb", "sshd", "miner"))
    assert news(api.compare(before, worse)) == (1, [("host-off-platform", None)])
    pooled = [Host([C(f"shop/web-{n}")], f"n{n}", release=None, isolated="14-15") for n in range(2)]
    assert news(api.compare(scan(pooled[0]), scan(*pooled))) == (0, [])


def test_lost_pinning_says_why(gate):
    report = gate(Host([DU]), Host([C("ran/du-0", limit="4"), C("ran/du-0", "log")]))
    assert news(report) == (1, [("lost-pinning", "du-0")])
    assert "Burstable" in report.findings[0].message and "`log`" in report.findings[0].message


def test_isolated_cpus_can_be_lost_too(gate):
    before = Host([C("ran/du-0", request="1", isolcpus="14", entry="14")], isolated="14-15")
    assert news(gate(before, Host([C("ran/du-0", request="1")], isolated="14-15"))) == (1, [("lost-pinning", "du-0")])


@pytest.mark.parametrize(
    "after",
    [[C("ran/du-0", entry="8-9", limit="2")], [DU, C("ran/du-0", "log", limit="100m")], [], [DU, C("lab/du-0")]],
    ids=["other CPUs", "a shared sidecar", "removed", "a namesake"],
)
def test_pinning_that_was_not_lost(gate, after):
    assert news(gate(Host([DNS, DU]), Host([DNS, *after]))) == (0, [])


def test_lost_pinning_can_be_waived(gate, tmp_path):
    (tmp_path / "policy.yaml").write_text("version: 1\nwaivers: [{rule: lost-pinning, workload: du, reason: meant}]")
    assert gate(Host([DU]), Host([C("ran/du-0")]), policy=tmp_path / "policy.yaml").exit_code == 0


def test_a_newcomer_on_the_platform_is_named_and_passes(gate):
    after = Host([C("kube-system/dns-1", entry="0-1"), Container("kube-system/falco-j8kxj", entry="0-1")])
    assert news(gate(Host([DNS]), after)) == (0, [("new-on-platform", "falco-j8kxj")])


def test_the_proof_counts_only_its_namespace(tmp_path):
    root = Host([C("shop/web-0"), C("kube-system/web-0", entry="0-1"), C("lab/web-0", entry="0-1")]).write(tmp_path)
    result = cpuaudit("check", root, "--baseline", root, "--namespace", "shop", "-f", "json")
    assert result.json["comparison"]["proved"] == "1 container in namespace shop on 1 host, none on platform CPUs"


def test_a_saved_baseline_that_proves_nothing_is_refused(tmp_path):
    root = healthy().write(tmp_path / "host")
    assert cpuaudit("scan", tmp_path / "absent", "-o", tmp_path / "saved.json").status == 3
    result = cpuaudit("check", root, "--baseline", tmp_path / "saved.json")
    assert result.status == 2 and "judged nothing" in result.stderr
    with pytest.raises(api.AuditError, match="judged nothing"):
        api.compare(api.load(tmp_path / "saved.json"), api.scan(root))


@pytest.mark.parametrize("lists_rules", [True, False], ids=["an earlier release", "release 1"])
def test_a_rule_that_the_baseline_lacked_fails_only_a_new_workload(scan, tmp_path, lists_rules):
    files = {**process(500, "stress-ng", "5", "9"), **service(600, "sshd", "0-15")}
    saved = cpuaudit("scan", Host([DU]).write(tmp_path / "controller-0"), "-f", "json").json
    later = {"exclusive-intruder", "host-off-platform"}
    rules = [rule for rule in saved.pop("rules") if rule not in later]
    (tmp_path / "saved.json").write_text(json.dumps({**saved, **({"rules": rules} if lists_rules else {})}))

    def failing(*containers, **options):
        report = api.compare(api.load(tmp_path / "saved.json"), scan(Host(containers, files=files)), **options)
        assert later <= {each.rule for each in report.findings}
        return report.exit_code, [(each.rule, each.pod) for each in report.findings if each.fails]

    assert failing(DU) == failing(DU, namespaces=["ran"]) == (0, [])
    assert failing(DU, C("ran/cu-0", entry="8-9", limit="2")) == (1, [("exclusive-intruder", "cu-0")])


def test_a_pinned_container_between_restarts_has_lost_nothing(gate):
    sidecar, restarting = C("ran/du-0", "log", limit="100m"), C("ran/du-0", entry="4-7", limit="4", state="exited")
    assert news(gate(Host([sidecar, DU]), Host([sidecar, restarting]))) == (0, [])
