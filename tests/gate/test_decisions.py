"""The gate's decisions, one at a time: what is fixed, what is new, and what is in scope."""

import json

import pytest

import cpuaudit
from cpuaudit.render import json_result
from cpuaudit.render.view.gate import reason as gate_reason
from tests.support.hosts import PLATFORM_LABEL, Host, replica, without
from tests.support.kernel import cgroup_file, interrupt, process, service, throttling

C = replica
DNS = C("kube-system/dns-0", entry="0-1")
DU = C("ran/du-0", entry="4-7", limit="4")
WEB = C("shop/web-0")
BEAT = C("monitor/beat-0", entry="0-1")


def outcome(report):
    """The exit status, and each error or warning with its change. A failing one is marked with `!`."""
    findings = (each for each in report.findings if each.severity != "info")
    return report.exit_code, sorted(f"{each.rule} {each.change}{'!' * each.fails}" for each in findings)


def throttled(periods):
    host = Host([DU])
    host.files = throttling(host, DU, periods, 5000)
    return host


def test_a_finding_is_not_fixed_if_its_evidence_is_missing(judge):
    before, after = judge(Host([DNS, C("shop/web-0", threads=["1"])])), Host([DNS, WEB])
    assert outcome(cpuaudit.compare(before, judge(after))) == (0, ["workload-on-platform fixed"])
    books_only = judge(without(after, "proc/", "sys/fs/", "run/"))
    assert books_only.verdict == "pass"
    assert outcome(cpuaudit.compare(before, books_only)) == (3, ["workload-on-platform unchecked"])


def test_a_finding_is_not_fixed_if_its_rule_was_skipped(judge):
    before = judge(throttled(2100))
    assert outcome(cpuaudit.compare(before, judge(throttled(0)))) == (0, ["cpu-throttled fixed"])
    no_counters = judge(without(Host([DU]), "sys/fs/cgroup/cpuacct"))
    assert no_counters.verdict == "pass"
    assert outcome(cpuaudit.compare(before, no_counters)) == (3, ["cpu-throttled unchecked"])


def test_a_finding_is_not_fixed_on_a_partial_host(judge):
    after = judge(without(Host([DNS, C("monitor/beat-0")]), "proc/1001/"))
    assert after.hosts[0].status == "partial"
    assert outcome(cpuaudit.compare(judge(Host([DNS, BEAT])), after)) == (3, ["workload-on-platform unchecked"])


WAIVER = "waivers: [{rule: workload-on-platform, reason: known}]"


@pytest.mark.parametrize(
    ("was", "now", "expected"),
    [
        (WAIVER, None, (1, ["workload-on-platform new!"])),
        (WAIVER, WAIVER, (0, ["workload-on-platform unchanged"])),
        (None, WAIVER, (0, ["workload-on-platform unchanged"])),
    ],
    ids=["lost", "kept", "gained"],
)
def test_a_finding_that_lost_its_waiver_is_new(judge, was, now, expected):
    host = Host([DNS, BEAT])
    assert outcome(cpuaudit.compare(judge(host, policy=was), judge(host, policy=now))) == expected


def test_an_error_on_a_new_node_is_new_although_another_node_has_it(judge):
    old, added = (Host([C(f"shop/{name}-0")], name, configured_policy="none") for name in ("old", "added"))
    assert outcome(cpuaudit.compare(judge(old), judge(old, added))) == (
        1,
        ["kubelet-will-not-restart new!", "kubelet-will-not-restart unchanged"],
    )


def test_a_warning_on_a_new_node_is_new_if_no_other_node_has_it(judge):
    old, added = Host([WEB], "old"), Host([C("shop/web-1")], "added", files=service(500, "sshd", "0-15"))
    assert outcome(cpuaudit.compare(judge(old), judge(old, added))) == (1, ["host-off-platform new!"])


def test_a_warning_that_spreads_to_a_known_node_is_new(judge):
    def stock(name, isolated):
        return Host([C(f"shop/{name}-0")], name, release=None, isolated=isolated)

    report = cpuaudit.compare(judge(stock("a", "15"), stock("b", "")), judge(stock("a", "15"), stock("b", "15")))
    assert outcome(report) == (1, ["isolated-cpu-misuse new!", "isolated-cpu-misuse unchanged"])


@pytest.mark.parametrize(
    ("namespace", "expected"),
    [
        ("lab", (1, ["cpuset-drift unchanged!", "exclusive-overlap unchanged!"])),
        ("ran", (1, ["cpuset-drift unchanged", "exclusive-overlap unchanged!"])),
        ("shop", (0, ["cpuset-drift unchanged", "exclusive-overlap unchanged"])),
    ],
    ids=["a member", "a victim", "neither"],
)
def test_a_namespace_covers_a_findings_members_and_victims(judge, namespace, expected):
    report = judge(Host([DU, WEB, C("lab/stray-0", cgroup="2-15")]))
    assert outcome(cpuaudit.compare(report, report, namespaces=[namespace])) == expected


@pytest.mark.parametrize(("fail_on", "fails"), [("error", False), ("warning", True), ("never", False)])
def test_a_new_warning_fails_at_its_threshold(judge, fail_on, fails):
    before, after = judge(Host([DU])), judge(Host([DU], files=process(500, "stress-ng", "5")))
    assert outcome(cpuaudit.compare(before, after, fail_on=fail_on)) == (
        int(fails),
        [f"exclusive-intruder new{'!' * fails}"],
    )


L1 = C("ran/l1-0", request="2", isolcpus="14-15", entry="14-15")
CONFINED = {"etc/systemd/system.conf": "CPUAffinity=0-1\n"}


def with_memory_of(nodes):
    host = Host([C("ran/du-0", entry="8-9", limit="2"), WEB])
    for each in host.containers:
        host.files.update(cgroup_file(host, each, "cpuset.effective_mems", nodes if each.entry else "0-1"))
    return host


def path_of(host, name):
    return next(path for path in host.files if path.endswith(name))


# For each: the rule, a faulty host, the same host mended, and the files without which the fault would not show.
EVIDENCE = {
    "an interrupt": (
        "exclusive-intruder",
        *(Host([L1], isolated="14-15", files=interrupt(201, "ice-TxRx-1", cpu)) for cpu in ("14", "0")),
        "proc/irq",
    ),
    "a thread, where interrupts are still read": (
        "exclusive-intruder",
        *(Host([DU], files={**process(500, "stress-ng", cpu), **interrupt(9, "acpi", "0")}) for cpu in ("5", "0")),
        ("proc/500/", "proc/1/"),
    ),
    "systemd's CPUAffinity": (
        "host-off-platform",
        *(Host([WEB], release=None, files={**CONFINED, **service(500, "sshd", cpus)}) for cpus in ("0-15", "0-1")),
        "etc/systemd",
    ),
    "one container's cpu.stat": ("cpu-throttled", throttled(2100), throttled(0), path_of(throttled(0), "cpu.stat")),
    "one container's cpuset.mems": (
        *("remote-memory", with_memory_of("0"), with_memory_of("1")),
        path_of(with_memory_of("1"), "mems"),
    ),
    "the online CPUs": (
        *("kubelet-will-not-restart", without(Host([DU], pool="2-3,8-14"), "proc", "sys/fs", "run")),
        without(Host([DU]), "proc", "sys/fs", "run"),
        "sys/devices/system/cpu/online",
    ),
    "all that a rule read, for a fault that names nothing": (
        "isolated-cpu-misuse",
        *(Host([C("ran/du-0", entry=cpus, limit="2")], isolated="14-15") for cpus in ("14-15", "4-5")),
        "var/lib/kubelet/device-plugins",
    ),
    "the root cgroup": (
        *("platform-config-mismatch", Host([DU], root_cpus="0-7"), Host([DU])),
        "sys/fs/cgroup/cpuset/k8s-infra/kubepods/cpuset",
    ),
}


@pytest.mark.parametrize(("rule", "faulty", "mended", "evidence"), EVIDENCE.values(), ids=EVIDENCE)
def test_a_finding_is_fixed_only_if_all_that_it_rests_on_was_read(judge, rule, faulty, mended, evidence):
    before = judge(faulty)
    assert outcome(cpuaudit.compare(before, judge(mended))) == (0, [f"{rule} fixed"])
    after = judge(without(mended, *([evidence] if isinstance(evidence, str) else evidence)))
    assert after.verdict == "pass"
    assert outcome(cpuaudit.compare(before, after)) == (3, [f"{rule} unchecked"])


def test_evidence_that_a_finding_does_not_rest_on_may_be_missing(judge):
    before = judge(Host([DU], files={**process(500, "stress-ng", "5"), **interrupt(9, "acpi", "0")}))
    assert outcome(cpuaudit.compare(before, judge(Host([DU]), api=False))) == (0, ["exclusive-intruder fixed"])


def test_a_finding_that_only_a_label_shows_is_not_fixed_without_the_api(judge):
    host = Host([DNS, C("trident/csi-0", labels=PLATFORM_LABEL)], release="24.09", kubernetes="1.29.2")
    assert outcome(cpuaudit.compare(judge(host), judge(host, api=False))) == (3, ["platform-off-platform unchecked"])


def test_turning_the_static_policy_off_fixes_nothing(judge):
    before, after = (judge(Host([C("ran/du-0", limit="4")], policy=policy)) for policy in ("static", "none"))
    assert outcome(cpuaudit.compare(before, after)) == (3, ["not-pinned unchecked"])


def test_a_deleted_workload_is_not_fixed(judge):
    before, after = judge(Host([BEAT, C("monitor/db-0"), WEB])), judge(Host([C("monitor/db-0"), WEB]))
    for namespaces in ([], ["shop"]):
        assert outcome(cpuaudit.compare(before, after, namespaces=namespaces)) == (0, ["workload-on-platform removed"])
    gated = cpuaudit.compare(before, after, namespaces=["monitor"])
    assert outcome(gated) == (3, ["workload-on-platform removed"])
    assert gated.problems[0].startswith("no pod of monitor/beat runs now")


@pytest.mark.parametrize(
    ("gone", "policy"),
    [(C("ran/old-0", entry="8-9", limit="2", state="finished"), None), (C("ran/old-0", entry="0-1"), WAIVER)],
    ids=["it had finished", "it was waived"],
)
def test_a_deleted_workload_that_was_no_open_fault_needs_no_proof(judge, gone, policy):
    report = cpuaudit.compare(judge(Host([DU, gone]), policy=policy), judge(Host([DU])), namespaces=["ran"])
    assert (report.exit_code, [each.change for each in report.findings]) == (0, ["removed"])


def test_a_workload_that_has_moved_to_another_node_is_fixed_there(judge):
    before = judge(Host([BEAT], "a"), Host([WEB], "b"))
    after = judge(Host([DNS], "a"), Host([WEB, C("monitor/beat-0")], "b"))
    assert outcome(cpuaudit.compare(before, after, namespaces=["monitor"])) == (0, ["workload-on-platform fixed"])


@pytest.mark.parametrize("node", ["controller-0", None])
@pytest.mark.parametrize(("namespace", "status"), [("ran", 3), ("shop", 0)])
def test_a_pending_pod_in_the_gated_namespace_proves_nothing(judge, node, namespace, status):
    host = Host([DU, WEB])
    (pending,) = Host([C("ran/cu-0", state="pending")]).pod_objects()
    pending["spec"]["nodeName"] = node
    after = judge(host, objects=[*host.objects()["items"], pending])
    report = cpuaudit.compare(judge(host), after, namespaces=[namespace])
    assert report.exit_code == status
    assert (
        report.problems
        == ["nothing shows where these Pending pods will run: ran/cu-0; check again once they run"][:status]
    )


def test_a_result_without_the_record_of_rule_runs_is_compared_by_what_it_has(judge, tmp_path):
    def as_release_1_1_saved_it(report):
        saved = json.loads(json_result.render(report))
        for host in saved["hosts"]:
            del host["rule_runs"], host["inputs"]
            for finding in host["findings"]:
                del finding["rests_on"]
        (tmp_path / "saved.json").write_text(json.dumps(saved))
        return cpuaudit.load(tmp_path / "saved.json")

    rule, faulty, mended, _ = EVIDENCE["an interrupt"]
    before = as_release_1_1_saved_it(judge(faulty))
    assert outcome(cpuaudit.compare(before, judge(mended))) == (0, [f"{rule} fixed"])
    assert outcome(cpuaudit.compare(before, judge(without(mended, "proc/irq")))) == (3, [f"{rule} unchecked"])
    before = judge(Host([DNS, BEAT]))
    after = Host([DNS, C("monitor/beat-0")])
    for host, change in ((after, "fixed"), (without(after, "proc/1001/"), "unchecked")):
        assert outcome(cpuaudit.compare(before, as_release_1_1_saved_it(judge(host))))[1] == [
            f"workload-on-platform {change}"
        ]


def logging(*messages, **settings):
    lines = (
        Host().log_line(message, second, "cpu_manager.go" if "CPU" in message else "kubelet.go")
        for second, message in enumerate(messages)
    )
    return Host([WEB], files={"var/log/daemon.log": "".join(lines)}, **settings)


REFUSED = '"Failed to start ContainerManager" err="no room"'


def test_a_kubelet_that_is_down_fails_whatever_the_baseline_has(judge):
    will_be, is_down = (judge(logging(*lines, configured_policy="none")) for lines in ([], [REFUSED]))
    assert outcome(cpuaudit.compare(will_be, will_be)) == (0, ["kubelet-will-not-restart unchanged"])
    assert outcome(cpuaudit.compare(will_be, is_down)) == (1, ["kubelet-will-not-restart new!"])
    still_down = cpuaudit.compare(is_down, is_down)
    assert outcome(still_down) == (1, ["kubelet-will-not-restart unchanged!"])
    assert gate_reason(still_down) == "The gate failed because of a kubelet that is still down."


@pytest.mark.parametrize(
    ("line", "expected"),
    [('"Starting CPU manager" policy="static"', (0, "fixed")), ('"Kubelet version" v="v1.24.4"', (3, "unchecked"))],
)
def test_a_refusal_is_fixed_only_by_a_start(judge, line, expected):
    status, change = expected
    report = cpuaudit.compare(judge(logging(REFUSED)), judge(logging(line)))
    assert outcome(report) == (status, [f"kubelet-will-not-restart {change}"])


@pytest.mark.parametrize(
    ("now", "expected"),
    [
        ([C("monitor/beat-0"), C("monitor/beat-0", "helper")], (0, "fixed")),
        (
            [C("monitor/beat-0", entry="8-9", limit="2", state="exited"), C("monitor/beat-0", "helper")],
            (3, "unchecked"),
        ),
        ([C("monitor/beat-0", state="pending")], (3, "unchecked")),
        ([C("monitor/beat-0", "helper")], (0, "removed")),
    ],
)
def test_a_containers_fault_is_fixed_only_if_that_container_runs(judge, now, expected):
    status, change = expected
    before = judge(Host([WEB, BEAT, C("monitor/beat-0", "helper")]))
    assert outcome(cpuaudit.compare(before, judge(Host([WEB, *now])))) == (status, [f"workload-on-platform {change}"])
