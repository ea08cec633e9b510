import csv
import json
import re

import jsonschema
import pytest
from junitparser import JUnitXml

from cpuaudit.render import FORMATS
from cpuaudit.rules import HOST_RULES
from tests.render import scenes
from tests.render.scenes import BUG
from tests.support.command import cpuaudit, is_command, scan
from tests.support.hosts import healthy, misplaced
from tests.support.tools import need, run

pytestmark = pytest.mark.slow


@pytest.mark.parametrize("format_name", FORMATS)
def test_report_gives_what_scan_gives(real_node, tmp_path, format_name):
    targets = (BUG, real_node("1.34-static") / "root", tmp_path / "absent/")
    scanned = cpuaudit("scan", *targets, "--all", "-f", format_name, "-o", tmp_path / "saved.json")
    again = cpuaudit("report", tmp_path / "saved.json", "--all", "-f", format_name)
    assert (scanned.status, scanned.stdout) == (1, again.stdout)


def test_the_json_follows_its_schema(real_node, tmp_path, pytestconfig):
    schema = json.loads((pytestconfig.rootpath / "cpuaudit/data/result.schema.json").read_text())
    root = real_node("1.34-policy-changed") / "root"
    scanned = scan(BUG, root, tmp_path / "absent/").json
    for result in (scanned, cpuaudit("check", root, "--baseline", BUG, "-f", "json").json):
        jsonschema.validate(result, schema)
    assert "change" not in scanned["hosts"][0]["findings"][0]
    del scanned["hosts"][0]["findings"]
    with pytest.raises(jsonschema.ValidationError):
        jsonschema.validate(scanned, schema)


@pytest.mark.parametrize(
    ("damage", "cause"),
    [
        (lambda text: text[:900], "not a whole"),
        (lambda text: text.replace('"schema": 1', '"schema": 2'), "upgrade"),
        (lambda text: text.replace('"findings"', '"lost"'), "lacks 'findings'"),
        (lambda text: text.replace('"verdict": "fail"', '"verdict": "pass"'), "does not follow"),
        (lambda text: text.replace('"0,2,4,6"', "7"), "wrong type"),
    ],
)
def test_a_damaged_or_newer_result_is_refused(damage, cause):
    result = cpuaudit("report", "-", stdin=damage(scan(BUG).stdout).encode())
    assert (result.status, result.stdout) == (3, "") and cause in result.stderr


def test_the_table_fits_80_columns_and_cuts_no_name(real_node):
    for target in (BUG, real_node("1.34-static") / "root"):
        lines = cpuaudit("scan", target, "--all").stdout.splitlines()
        assert [line for line in lines if len(line) > 80 and " " in line.strip() and not is_command(line)] == []
        words = set(re.split(r"[\s,:]+", " ".join(lines)))
        assert {name for c in scan(target).host["containers"] for name in (c["pod"], c["container"]) if name} <= words


def test_a_label_keeps_the_summary_from_calling_the_host_clean(audit):
    host = misplaced(release="24.09")
    host.containers[-1].namespace = "vendor"
    assert "by label" in audit(host, "-f", "table", api=False).words.partition("judged")[0]


def test_hostile_text_stays_text(tmp_path):
    saved = scenes.hostile(tmp_path)
    shown = {name: cpuaudit("report", saved, "--all", "-f", name).stdout for name in FORMATS}
    assert not any("\x1b" in text for text in shown.values())
    prose = "\n".join(line for line in shown["markdown"].splitlines() if not line.startswith("    "))
    assert "<" not in prose and "\\[link\\](x) \\*a\\*" in prose
    assert "'=1+1" in {row["namespace"] for row in csv.DictReader(shown["csv"].splitlines())}
    assert JUnitXml.fromstring(shown["junit"].encode()).failures == 1
    assert run(need("promtool"), "check", "metrics", input=shown["prometheus"]) == ""


def test_markdown_has_the_bug_templates_headings():
    text = cpuaudit("scan", BUG, "-f", "markdown").stdout
    assert re.findall(r"(?m)^(.+)\n-+$", text) == [
        *(
            "Brief Description",
            "Severity",
            "Steps to Reproduce",
            "Expected Behavior",
            "Actual Behavior",
            "Reproducibility",
        ),
        *("System Configuration", "Branch/Pull Time/Commit", "Last Pass", "Timestamp/Logs", "Test Activity"),
    ]
    assert "(TO FILL IN: BUILD_ID" in text and "container: logstash" in text


def test_csv_has_one_row_a_container():
    rows = list(csv.DictReader(cpuaudit("scan", BUG, "-f", "csv").stdout.splitlines()))
    assert [row["verdict"] for row in rows] == ["error"] * 17 + ["not judged"] * 13


def test_junit_names_the_policys_unused_entries(tmp_path):
    policy = tmp_path / "policy.yaml"
    policy.write_text("version: 1\nwaivers: [{rule: workload-on-platform, namespace: moniter, reason: typo}]\n")
    result = cpuaudit("scan", healthy("good").write(tmp_path / "good"), "--policy", policy, "-f", "junit")
    *_, (case,) = JUnitXml.fromstring(result.stdout.encode())
    assert (result.status, case.name, case.is_skipped) == (0, "policy", True)
    assert (
        "is unused: it matches no finding; it was for rule workload-on-platform, namespace moniter"
        in case.result[0].text
    )


def test_junit_has_a_case_for_each_host_and_rule(tmp_path):
    roots = [host.write(tmp_path / host.name) for host in (healthy("good"), misplaced("bad"))]
    cpuaudit("scan", *roots, tmp_path / "absent/", "-o", tmp_path / "out.xml")
    suites = {
        suite.name: {case.name: [type(each).__name__ for each in case.result] for case in suite}
        for suite in JUnitXml.fromfile(str(tmp_path / "out.xml"))
    }
    assert list(suites.pop("faults").values()) == [["Failure"]]
    assert all(list(cases) == [rule.name for rule in HOST_RULES] for cases in suites.values())
    assert sorted(cases["workload-on-platform"] for cases in suites.values()) == [[], ["Error"], ["Failure"]]
    assert suites["good"]["not-pinned"] == ["Skipped"]
