"""`check --baseline` and the Python API, with no host at all."""

import json

import pytest

import cpuaudit as api
from tests.support.command import cpuaudit
from tests.support.hosts import PLATFORM_LABEL, Container, Host, healthy, misplaced

pytestmark = pytest.mark.slow


@pytest.fixture
def check(tmp_path):
    def run(before, after, *arguments):
        saved = tmp_path / "before.json"
        cpuaudit("scan", *(host.write(tmp_path / "before" / host.name) for host in before), "-o", saved)
        targets = [host.write(tmp_path / "after" / host.name) for host in after]
        return cpuaudit("check", *targets, "--baseline", saved, "-f", "json", *arguments)

    return run


def changes(result):
    return result.status, [
        (f["change"], f["fails"]) for host in result.json["hosts"] for f in host["findings"] if f["severity"] != "info"
    ]


def test_new_unchanged_and_fixed(check):
    brought = check([healthy()], [healthy("controller-0", Container("shop/cart-0", entry="0-1"))])
    assert changes(brought) == (1, [("new", True)])
    assert changes(check([misplaced()], [misplaced(suffix="x2x9z")])) == (0, [("unchanged", False)])
    fixed = check([misplaced()], [healthy("controller-0", Container("monitor/mon-filebeat-x2x9z", "filebeat"))])
    assert changes(fixed) == (0, [("fixed", False)])
    assert fixed.json["comparison"]["differences"] == [
        {"subject": "monitor/mon-filebeat/filebeat", "what": "pool", "before": "platform", "after": "shared"}
    ]


def test_a_move_and_more_replicas_are_no_change(check):
    result = check(
        [misplaced("a"), healthy("b"), healthy("c")], [healthy("a"), misplaced("b", "bbbbb"), misplaced("c", "ccccc")]
    )
    assert changes(result) == (0, [("unchanged", False)] * 2)


def test_ids_are_the_same_with_and_without_the_api(audit):
    host = healthy(
        "h", Container("monitor/setup-x2x9z", entry="0-1", owner="Job/setup"), Container("monitor/solo-1", entry="0-1")
    )
    with_api, without = ([each["id"] for each in audit(host, api=flag).host["findings"]] for flag in (True, False))
    assert with_api == without and len(with_api) == 2


def test_what_could_not_be_seen_is_never_fixed(check):
    assert changes(check([misplaced("a"), healthy("b")], [healthy("b")])) == (3, [("unchecked", False)])
    by_mask = healthy("h", Container("shop/cart-0", threads=["1"]), release=None, pool="0-3,8-15")
    by_mask.containers[0].entry = None
    no_masks = Host(
        by_mask.containers,
        "h",
        release=None,
        files=dict.fromkeys(p for p in by_mask.contents() if p.startswith("proc/")),
    )
    assert changes(check([by_mask], [no_masks])) == (3, [("unchecked", False)])


def test_a_new_warning_fails_and_so_does_one_that_got_worse(check):
    labelled = healthy("controller-0", Container("vendor/agent-0", entry="0-1", labels=PLATFORM_LABEL), release="24.09")
    assert changes(check([healthy()], [labelled])) == (1, [("new", True)])
    some, every = (
        Host([Container("shop/cart-0", threads=threads)], release=None) for threads in (["0-15", "1"], ["1", "1"])
    )
    assert changes(check([some], [every])) == (1, [("new", True)])


def test_running_it_again_does_not_turn_it_green(check):
    assert changes(check([misplaced()], [misplaced()], "--namespace", "monitor")) == (1, [("unchanged", True)])
    assert (
        check([misplaced()], [misplaced()], "--namespace", "shop").json["comparison"]["proved"]
        == "1 container in namespace shop on 1 host, none on platform CPUs"
    )


def test_no_empty_pass(check):
    result = check([healthy()], [healthy()], "--namespace", "monitor")
    assert result.status == 3 and "no container in namespace monitor" in result.stderr
    assert check([Host()], [Host()]).status == 3


def test_changes_to_a_host_are_listed(check):
    result = check([Host([Container("a/b-0")])], [Host([Container("a/b-0")], platform="0-3", policy="none")])
    assert [(each["what"], each["before"], each["after"]) for each in result.json["comparison"]["differences"]] == [
        ("platform CPUs", "0-1", "0-3"),
        ("CPU manager policy", "static", "none"),
    ]


def test_any_offline_target_is_a_baseline_and_a_bad_one_is_wrong_usage(tmp_path):
    root = misplaced().write(tmp_path / "host")
    assert changes(cpuaudit("check", root, "-f", "json")) == (1, [("new", True)])
    assert cpuaudit("check", root, "--baseline", root).status == 0
    for name, content in {"cut.json": '{"schema": 1, "hosts": [', "newer.json": '{"schema": 2}', "empty": ""}.items():
        (tmp_path / name).write_text(content)
        assert cpuaudit("check", root, "--baseline", tmp_path / name).status == 2
    assert cpuaudit("check", root, "--baseline", tmp_path / "absent").status == 2


@pytest.mark.parametrize("format_name", ["table", "markdown", "html"])
def test_each_format_shows_before_and_after(check, format_name):
    after = healthy("controller-0", Container("monitor/mon-filebeat-x2x9z", "filebeat"))
    shown = check([misplaced()], [after], "-f", format_name).words
    assert "Fixed: monitor/mon-filebeat is off the platform CPUs" in shown
    assert "monitor/mon-filebeat/filebeat: the pool changed from platform to shared" in shown


def test_the_python_api(tmp_path):
    before, after = (api.scan(host.write(tmp_path / name)) for name, host in (("a", healthy()), ("b", misplaced())))
    api.assert_passes(before)
    api.assert_passes(api.compare(after, after))
    with pytest.raises(AssertionError, match=r"(?s)FAIL.*mon-filebeat"):
        api.assert_passes(api.compare(before, after))
    assert api.compare(after, after, namespaces=["monitor"]).exit_code == 1
    with pytest.raises(AssertionError, match="INCOMPLETE"):
        api.assert_passes(api.scan(tmp_path / "absent"))
    with pytest.raises(api.AuditError):
        api.scan()
    assert all(hasattr(api, name) for name in api.__all__)


def test_the_runs_api_serves_a_baseline_that_has_none(tmp_path):
    host = healthy("h", Container("telco/du-0", limit="2"))
    root, pods = host.write(tmp_path / "host"), tmp_path / "pods.json"
    pods.write_text(json.dumps(host.objects()))
    result = cpuaudit("check", root, "--baseline", root, "--kube-json", pods, "-f", "json")
    assert changes(result) == (0, [("unchanged", False)])


def test_one_namespace_does_not_vouch_for_a_misspelt_one(check):
    result = check([misplaced()], [misplaced()], "--namespace", "shop", "--namespace", "moniter")
    assert result.status == 3 and "no container in namespace moniter" in result.stderr
    assert check([healthy()], [healthy()], "--namespace", "shop", "--namespace", "telco").status == 0
