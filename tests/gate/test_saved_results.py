"""Which host is which from one night to the next, and results that are merged or compared."""

import json
import re
import shutil

import pytest

from cpuaudit.render import json_result
from tests.support.bundles import STAMP, bundle, collected
from tests.support.command import cpuaudit, scan
from tests.support.hosts import Container, Host, healthy, misplaced

pytestmark = pytest.mark.slow


@pytest.fixture(autouse=True)
def _in_a_folder_of_its_own(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def site(name, *, faulty=False, night=0):
    """A controller-0 with pods that no other site has, and that are new each night."""
    pods = {"kube-system/dns-0": "0-1", "monitor/beat-0": "0-1" if faulty else None}
    uids = (Container(f"{name}{night}/{pod}").uid for pod in pods)
    return Host([Container(pod, entry=entry, uid=uid) for (pod, entry), uid in zip(pods.items(), uids)])


def write_sites(folder, *faulty, night=0):
    for name in ("subcloud1", "subcloud2"):
        site(name, faulty=name in faulty, night=night).write(f"{folder}/{name}/controller-0")
    return f"./{folder}"


def changes(result):
    """The exit status, and each host's system with the changes to its errors."""
    return result.status, {
        host["system"]: [each["change"] for each in host["findings"] if each["severity"] == "error"]
        for host in result.json["hosts"]
    }


def check(baseline, *arguments):
    return cpuaudit("check", *arguments, "--baseline", baseline, "-f", "json")


def test_a_fault_of_one_subcloud_does_not_excuse_another():
    scan(write_sites("monday", "subcloud1"), "-o", "before.json")
    result = check("before.json", write_sites("tuesday", "subcloud1", "subcloud2", night=1))
    assert changes(result) == (1, {"subcloud1": ["unchanged"], "subcloud2": ["new"]})


@pytest.mark.parametrize("stamps", [(STAMP, "20260106.031500"), ("2026-01-05", "2026-01-06")])
def test_a_date_stamp_is_no_part_of_a_systems_name(tmp_path, stamps):
    def bundles(night):
        paths = {name: tmp_path / f"{name}_{stamps[night]}.tar" for name in ("north", "south")}
        for name, path in paths.items():
            path.write_bytes(bundle({"controller-0": collected(site(name, faulty=name == "north", night=night))}))
        return [path.name for path in paths.values()]

    scan(*bundles(0), "-o", "before.json")
    assert changes(check("before.json", *bundles(1))) == (0, {"north": ["unchanged"], "south": []})


@pytest.mark.parametrize(
    ("pattern", "waived"),
    [
        ("system: subcloud1", [True, False]),
        ("host: subcloud2/controller-0", [False, True]),
        ("system: 'subcloud*'", [True, True]),
        ("host: controller-0", [True, True]),
        ("system: subcloud1, host: worker-0", [False, False]),
    ],
)
def test_a_waiver_for_one_system(tmp_path, pattern, waived):
    (tmp_path / "policy.yaml").write_text(
        f"version: 1\nwaivers: [{{rule: workload-on-platform, {pattern}, reason: known}}]"
    )
    result = scan(write_sites("sites", "subcloud1", "subcloud2"), "--policy", "policy.yaml")
    assert [bool(each["waiver"]) for host in result.json["hosts"] for each in host["findings"]] == waived
    assert result.status == (0 if all(waived) else 1)


def test_release_1_named_a_system_as_its_target_was_spelt(tmp_path):
    def bundles(stamp, night, faulty):
        for name in ("north", "south"):
            files = collected(site(name, faulty=name in faulty, night=night))
            (tmp_path / f"{name}_{stamp}.tar").write_bytes(bundle({"controller-0": files}))
            yield f"{name}_{stamp}.tar"

    saved = scan(*bundles(STAMP, 0, ["north"])).json
    del saved["rules"]
    for host in saved["hosts"]:
        host["system"] = host["source"]
    (tmp_path / "before.json").write_text(json.dumps(saved))
    result = check("before.json", *bundles("20260106.031500", 1, ["north", "south"]))
    assert changes(result) == (1, {"north": ["unchanged"], "south": ["new"]})


def test_metrics_and_capacity_keep_systems_apart():
    sites = write_sites("sites", "subcloud1")
    series = [line.rpartition(" ")[0] for line in cpuaudit("scan", sites, "-f", "prometheus").stdout.splitlines()]
    series = [each for each in series if not each.startswith("#")]
    assert len(set(series)) == len(series) and any("subcloud2" in each for each in series)
    nodes = cpuaudit("capacity", sites, "-f", "json").json["nodes"]
    assert {row["node"] for row in nodes} == {"subcloud1/controller-0", "subcloud2/controller-0"}


def save(name, *hosts):
    scan(*(host.write(f"./{name}-files/{host.name}").resolve() for host in hosts), "-o", f"{name}.json")
    return f"{name}.json"


def merged(*paths):
    result = cpuaudit("report", *paths, "-f", "json")
    return result.status, [(host["system"], host["name"], host["status"]) for host in result.json["hosts"]]


def test_merged_results_are_what_one_scan_gives():
    parts = [save("a", healthy("a")), save("b", misplaced("b"), healthy("c"))]
    whole = scan(*dict.fromkeys(host["source"] for host in cpuaudit("report", *parts, "-f", "json").json["hosts"]))
    result = cpuaudit("report", *parts, "-f", "json")
    assert (result.status, result.json) == (1, whole.json)


def test_a_part_that_proves_nothing_keeps_the_whole_from_passing():
    scan("./absent", "-o", "failed.json")
    assert merged(save("a", healthy("a")), "failed.json")[0] == 3
    assert cpuaudit("report", "a.json", "absent.json").status == 3


def test_a_host_in_two_results_counts_once():
    shutil.copy(save("a", healthy("a")), "again.json")
    assert merged("a.json", "again.json") == (0, [(None, "a", "audited")])


def test_the_files_tell_namesakes_apart():
    assert merged(save("north", site("north", faulty=True)), save("south", site("south"))) == (
        1,
        [("north", "controller-0", "audited"), ("south", "controller-0", "audited")],
    )


def test_two_saved_results_are_compared():
    good, bad = save("good", healthy()), save("bad", misplaced())
    assert changes(check(good, bad)) == (1, {None: ["new"]})
    assert changes(check(bad, good)) == (0, {None: ["removed"]})
    assert changes(check(bad, bad)) == (0, {None: ["unchanged"]})


def test_the_parts_of_a_run_are_checked_together():
    before, parts = save("before", healthy("a"), healthy("b")), [save(name, healthy(name)) for name in "ab"]
    assert (check(before, *parts).status, check(before, parts[0]).status) == (0, 3)


def test_the_result_of_a_check_is_the_next_baseline():
    good, bad = save("good", healthy()), save("bad", misplaced())
    assert check(bad, good, "-o", "checked.json").status == 0
    assert changes(check("checked.json", bad)) == (1, {None: ["new"]})


@pytest.mark.parametrize("more", [["--demo"], ["./good-files"], ["--run", "touch ran"]])
def test_a_saved_result_is_not_mixed_with_a_scan(tmp_path, more):
    good = save("good", healthy())
    assert check(good, good, *more).status == 2 and not (tmp_path / "ran").exists()


@pytest.mark.parametrize(
    "resave",
    [
        lambda text: text.replace("\n", "\r\n").encode("utf-16"),
        lambda text: text.encode("utf-8-sig"),
        lambda text: json.dumps(json.loads(text)).encode(),
        lambda text: json.dumps(json.loads(text), indent=1).encode(),
        lambda text: json.dumps(json.loads(text), indent=2, sort_keys=True).encode(),
        lambda text: re.sub(r"(?m)^ *", "  ", json.dumps(json.loads(text), indent=1)).encode(),
    ],
    ids=["PowerShell", "Notepad", "one line", "indent 1", "jq -S", "every line indented alike"],
)
def test_a_result_loads_the_same_however_it_is_laid_out(tmp_path, resave):
    saved = scan(write_sites("sites", "subcloud2")).stdout
    (tmp_path / "saved.json").write_bytes(resave(saved))
    assert json.loads(json_result.render(json_result.load(tmp_path / "saved.json"))) == json.loads(saved)
