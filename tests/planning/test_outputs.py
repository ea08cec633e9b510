"""A plan for a fleet, in each format, from each kind of target."""

import csv
import json
from xml.etree import ElementTree

import jsonschema
import pytest
import yaml

from tests.planning.answers import changed
from tests.support.command import cpuaudit
from tests.support.hosts import SECRET, Container, Host, healthy
from tests.support.manifests import container, pod, workload
from tests.support.tools import FIXTURES, need, run

GROW = ("--set", "platform-cpus=0-1,14-15")


@pytest.fixture(scope="module")
def fleet(tmp_path_factory):
    """The captures of seven sites. On two of them, the DU takes all but one of the application CPUs."""
    folder = tmp_path_factory.mktemp("fleet")
    for number in range(7):
        size = 13 if number < 2 else 4
        du = Container("ran/du-0", entry=f"2-{size + 1}", limit=str(size), owner="StatefulSet/du", uid=f"du-{number}")
        mode = ("simplex", "duplex")[number % 2]  # a simplex host does not wait for the rest of its cluster
        host = Host([du], files={"etc/platform/platform.conf": f"sw_version=22.12\nsystem_mode={mode}\n"})
        (folder / "api.json").write_text(json.dumps(host.objects()))
        capture = folder / f"captures/site-{number}.tar.gz"
        cpuaudit("capture", host.write(folder / "root"), "--kube-json", folder / "api.json", "-o", capture)
    return folder / "captures"


def test_sites_with_the_same_outcome_are_grouped(fleet):
    result = cpuaudit("plan", fleet, *GROW)
    assert result.status == 1
    assert result.words.startswith("FAIL: with this change, 5 systems are unaffected; on 2, ran/du is refused")
    assert "2 systems: ran/du is refused (UnexpectedAdmissionError) site-0, site-1 5 systems: nothing" in result.words


def test_every_site_gets_the_manifests(fleet):
    manifest = json.dumps(workload("cu", container("2"), replicas=2)).encode()
    hosts = cpuaudit("plan", fleet, "--apply", "-", "-f", "json", stdin=manifest).json["hosts"]
    assert [[bool(pod["refusal"]) for pod in host["planned"]] for host in hosts] == [[True] * 2] * 2 + [[False] * 2] * 5


def test_clusters_that_nothing_names_are_told_apart_by_their_api(tmp_path):
    for name in ("north", "south"):
        host = healthy(name)
        objects = host.objects()
        next(each for each in objects["items"] if each["metadata"]["name"] == "kube-system")["metadata"]["uid"] = name
        (tmp_path / "api.json").write_text(json.dumps(objects))
        taking = (host.write(tmp_path / name), "--kube-json", tmp_path / "api.json")
        cpuaudit("capture", *taking, "-o", tmp_path / f"{name}.tar.gz")
    manifest = json.dumps(pod("du", container("2"))).encode()
    result = cpuaudit("plan", *tmp_path.glob("*.gz"), "--apply", "-", "-f", "json", stdin=manifest)
    assert [len(host["planned"]) for host in result.json["hosts"]] == [1, 1]


def test_a_host_that_cannot_be_read_rules_out_a_pass(fleet, tmp_path):
    result = cpuaudit("plan", fleet / "site-3.tar.gz", tmp_path / "absent/", *GROW, "-f", "json")
    assert (result.status, [host["status"] for host in result.json["hosts"]]) == (3, ["audited", "failed"])


@pytest.mark.parametrize("format_name", ["table", "json", "html", "markdown", "junit", "csv"])
def test_each_format_survives_saving_and_holds_no_secret(fleet, tmp_path, format_name):
    secret = {"apiVersion": "v1", "kind": "Secret", "metadata": {"name": "a"}, "stringData": {"key": SECRET}}
    (tmp_path / "m.yaml").write_text(yaml.safe_dump_all([secret, pod("cu", container("4"))]))
    first = cpuaudit("-vv", "plan", fleet, "--apply", tmp_path / "m.yaml", "-f", format_name, "-o", tmp_path / "p.json")
    again = cpuaudit("report", tmp_path / "p.json", "-f", format_name)
    assert (first.status, again.status, first.stdout) == (1, 1, again.stdout)
    assert SECRET not in first.stdout + first.stderr


def test_each_format_tells_of_a_refusal_and_junit_skips_no_check_that_was_made(fleet):
    text = {name: cpuaudit("plan", fleet, *GROW, "-f", name).stdout for name in ("csv", "markdown", "junit")}
    refusals = [row["refusal"] for row in csv.DictReader(text["csv"].splitlines())]
    assert refusals == ["UnexpectedAdmissionError"] * 2 + [""] * 5
    assert "2 systems: ran/du is refused" in text["markdown"] and "its state file" in text["markdown"]
    cases = ElementTree.fromstring(text["junit"]).findall(".//testcase[@name='admission-refused']")
    assert [[child.tag for child in case] for case in cases] == [["failure"]] * 2 + [[]] * 5


def test_the_json_follows_its_schema(fleet, pytestconfig):
    schema = json.loads((pytestconfig.rootpath / "cpuaudit/data/result.schema.json").read_text())
    result = cpuaudit("plan", fleet, *GROW, "-f", "json").json
    jsonschema.validate(result, schema)
    assert result["plan"] == {"manifests": [], "settings": {"platform-cpus": "0-1,14-15"}, "readmits": True}


def test_a_plan_gives_no_command_that_would_act_on_a_host(fleet):
    result = cpuaudit("plan", fleet, *GROW, "-f", "json").json
    assert {step["command"] for fault in result["faults"] for step in fault["steps"]} == {""}


def test_a_plan_is_never_taken_for_a_scan(fleet, tmp_path):
    site, saved = fleet / "site-3.tar.gz", tmp_path / "plan.json"
    cpuaudit("plan", site, *GROW, "-o", saved)
    cpuaudit("scan", site, "-o", tmp_path / "scan.json")
    for arguments in (
        ("check", site, "--baseline", saved),
        ("check", saved),
        ("report", saved, tmp_path / "scan.json"),
        ("report", saved, "-f", "prometheus"),
    ):
        result = cpuaudit(*arguments)
        assert (result.status, "a plan " in result.stderr) == (2, True), arguments


@pytest.mark.parametrize(
    "arguments",
    [
        ("--into", "ran"),
        ("--apply", ""),
        ("--apply", "-", "--into", "Ran!"),
        ("-", "--apply", "-"),
        ("--apply", "absent"),
    ],
)
def test_wrong_usage(arguments):
    assert cpuaudit("plan", "--demo", *arguments).status == 2


def test_a_manifest_is_not_overwritten(tmp_path):
    (tmp_path / "m.json").write_text(json.dumps(pod("a", container())))
    assert cpuaudit("plan", "--demo", "--apply", tmp_path / "m.json", "-o", tmp_path / "m.json").status == 2


def test_an_old_capture_says_what_it_lacks():
    manifest = json.dumps(pod("du", container("2"), nodeSelector={"role": "du"})).encode()
    result = cpuaudit("plan", FIXTURES / "formats/capture-2.tar.gz", "--apply", "-", stdin=manifest)
    assert "the node's labels are unknown" in result.words


def test_a_host_over_ssh_with_a_real_api(sshd, api):
    api.add_node("controller-0", labels={"role": "du"})
    sshd.add("controller-0", api.add_pods_of(healthy()), sshd.start())
    manifest = json.dumps(pod("du", container("8"), nodeSelector={"role": "du"})).encode()
    arguments = ("--cluster", "--kubeconfig", api.kubeconfig, *sshd.options, "--apply", "-", "-f", "json")
    result = cpuaudit("plan", *arguments, stdin=manifest)
    assert (result.status, changed(result.host)) == (0, {"du": "exclusive 8-15"})


@pytest.mark.slow
def test_the_readmes_plan_is_what_a_real_host_gives(real_node, pytestconfig):
    folder = real_node("stx10-healthy")
    api = (f"--kube-json={folder}/{kind}.json" for kind in ("pods", "nodes", "namespaces"))
    rendered = run(need("helm"), "template", "mon", FIXTURES / "monitor-chart").encode()
    result = cpuaudit("plan", folder / "root", *api, "--apply", "-", "--into", "monitor", stdin=rendered)
    readme = (pytestconfig.rootpath / "README.md").read_text()
    shown = readme.partition("--apply - --into monitor\n")[2].partition("```")[0].split("…\n")
    assert (result.status, len(shown)) == (1, 3)
    assert [part for part in shown if part not in result.stdout] == []
