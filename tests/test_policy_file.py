import pytest

from cpuaudit.gate.merge import merge
from tests.support.command import problems
from tests.support.hosts import Container, healthy, misplaced

WAIVER = (
    'waivers:\n  - {rule: workload-on-platform, namespace: monitor, workload: "mon-file*", reason: LP 1, expires: %s}\n'
)


@pytest.fixture
def with_policy(audit, tmp_path):
    def run(host, text):
        (tmp_path / "policy.yaml").write_bytes(text if isinstance(text, bytes) else text.encode())
        return audit(host, "--policy", tmp_path / "policy.yaml")

    return run


def test_the_users_lists_beat_the_built_in_ones(with_policy):
    assert with_policy(misplaced(), "platform_namespaces: [moni*]").status == 0
    host = healthy("h", Container("cert-manager/cm-0", entry="0-1"))
    assert problems(with_policy(host, "application_namespaces: [cert-manager]").host) == [
        "error workload-on-platform cert-manager/cm-0"
    ]


def test_severity(with_policy):
    result = with_policy(misplaced(), "severity: {workload-on-platform: warning}")
    assert (result.status, result.host["findings"][0]["severity"]) == (0, "warning")


def test_a_waived_finding_is_shown_and_does_not_fail(with_policy):
    result = with_policy(misplaced(), WAIVER % "2999-01-01")
    (finding,) = result.host["findings"]
    assert (result.status, finding["fails"], finding["waiver"]) == (
        0,
        False,
        {"reason": "LP 1", "expires": "2999-01-01"},
    )
    assert result.json["notes"] == []


def test_an_expired_or_unused_waiver_is_reported(with_policy):
    expired = with_policy(misplaced(), WAIVER % "2020-01-01")
    assert expired.status == 1 and "line 2 expired on 2020-01-01; it was for rule" in expired.json["notes"][0]
    assert "unused" in with_policy(healthy(), WAIVER % "2999-01-01").json["notes"][0]


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_a_file_saved_on_windows(with_policy, encoding):
    assert with_policy(misplaced(), (WAIVER % "2999-01-01").replace("\n", "\r\n").encode(encoding)).status == 0


@pytest.mark.parametrize(
    ("text", "complaint"),
    [
        (
            "version: 1\nplatform_namespace: [x]",
            "line 2: unknown key 'platform_namespace'; did you mean 'platform_namespaces'?",
        ),
        ("severity:\n  split-cores: error", "line 2: unknown rule 'split-cores'; did you mean 'split-core'?"),
        ("severity: {split-core: eror}", "did you mean 'error'?"),
        ("waivers:\n- {rule: split-core}", "line 2: a waiver needs a reason"),
        ("waivers:\n- {rule: split-core, reason: x, namespace: }", "line 2: expected one value"),
        (WAIVER % "2027-13-01", "expected a date"),
        ("waivers: []\nwaivers: []", "line 2: 'waivers' is given twice"),
        ("platform_namespaces: monitor", "expected a list"),
        ("application_namespaces: [“vendor”]", "curly quotes"),
        ("platform_cpus: {a: 5-2}", "runs backwards"),
        ("version: 2", "upgrade"),
        ("a: [", "not valid YAML"),
    ],
)
def test_a_bad_policy_is_refused_with_its_line(with_policy, text, complaint):
    result = with_policy(misplaced(), text)
    assert (result.status, result.stdout, result.stderr.count("\n")) == (2, "", 1)
    assert complaint in result.stderr


@pytest.mark.parametrize(
    ("key", "used", "unused", "noun"),
    [
        ("platform_namespaces", "[sh*]", "[shopp]", "namespace"),
        ("application_namespaces", "[shop]", "[shopp]", "namespace"),
        ("platform_workloads", "[shop/web]", "[shop/webb]", "workload"),
        ("application_workloads", "['*/web']", "[shop/webb]", "workload"),
        ("pinned_workloads", "[telco/upf]", "[telco/upff]", "workload"),
        ("platform_cpus", "{controller-*: 0-1}", "{worker-*: 0-1}", "host"),
    ],
)
def test_an_entry_that_matches_nothing_is_reported(judge, key, used, unused, noun):
    assert judge(healthy(), api=False, policy=f"{key}: {used}").notes == []
    entry = unused.strip("[{]").partition(":")[0]
    assert judge(healthy(), api=False, policy=f"{key}: {unused}").notes == [
        f"the policy's entry {entry} in {key} matches no {noun} that was scanned"
    ]


def test_an_entry_that_names_a_pod_is_told_its_workload(judge):
    report = judge(healthy("h", Container("ran/du-0")), api=False, policy="pinned_workloads: [ran/du-0]")
    assert report.notes[1] == "the policy's entry ran/du-0 names a pod; write its workload, ran/du"


def test_a_merge_reports_an_entry_only_if_no_part_used_it(judge):
    policy = "pinned_workloads: [ran/du, ran/cu]"
    du = Container("ran/du-0", entry="8-9", limit="2")
    parts = {host.name: judge(host, api=False, policy=policy) for host in (healthy("a", du), healthy("b"))}
    assert merge(parts).notes == ["the policy's entry ran/cu in pinned_workloads matches no workload that was scanned"]
