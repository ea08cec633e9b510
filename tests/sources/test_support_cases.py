"""Every file of a support case is evidence, or a note, or a gap."""

import gzip
import json

import pytest

import cpuaudit as library
from cpuaudit.model import limits
from cpuaudit.render import FORMATS
from cpuaudit.render import render as rendered
from tests.support.bundles import STAMP, collected, tar
from tests.support.cases import (
    LATER,
    WITHOUT_EVIDENCE,
    bundle_file,
    bundle_members,
    mail,
    site,
    table,
    under,
    write,
    zipped,
)
from tests.support.command import cpuaudit
from tests.support.hosts import STATE
from tests.support.tools import run

GOOD, BAD = site("a"), site("a", "worker-3", faulty=True)


@pytest.fixture(params=["folder", "tar.gz"])
def case(request, tmp_path):
    """Scans some files, as a folder or packed."""

    def scan_of(files, links=()):
        folder = write(tmp_path / "case", files)
        for name, target in dict(links).items():
            (folder / name).symlink_to(target)
        if request.param == "folder":
            return library.scan(folder)
        run("tar", "-czf", "case.tgz", "case", cwd=tmp_path)
        return library.scan(tmp_path / "case.tgz")

    return scan_of


def statuses(report):
    return sorted((host.name, host.status) for host in report.hosts)


@pytest.mark.parametrize("name", [name for name in WITHOUT_EVIDENCE if not name.startswith(".git")])
def test_a_file_without_evidence_is_a_note(case, name):
    report = case({**bundle_file(GOOD), name: WITHOUT_EVIDENCE[name]})
    assert (report.verdict, statuses(report)) == ("pass", [("controller-0", "audited")])
    assert name.partition("/")[0] in report.notes[0]


def test_such_files_are_notes_when_they_are_named_too(tmp_path):
    folder = write(tmp_path / "case", {**bundle_file(GOOD), **WITHOUT_EVIDENCE, "empty.txt": "no longer\n"})
    assert library.scan(*folder.iterdir()).verdict == "pass"


def test_with_nothing_else_they_prove_nothing(case):
    (host,) = case(WITHOUT_EVIDENCE).hosts
    assert host.status == "failed" and "holds no host's files" in host.gaps[0]


@pytest.mark.parametrize("format_name", FORMATS)
def test_a_report_of_ours_is_no_evidence(case, tmp_path, format_name):
    old = library.scan(write(tmp_path / "old", {**bundle_file(BAD), "t.txt": table(site("b", "w", faulty=True))}))
    report = case({**bundle_file(GOOD), "last month": rendered(old, format_name)})
    assert (report.verdict, len(report.hosts)) == ("pass", 1)


def test_evidence_that_was_added_to_a_bug_text_is_judged(case, tmp_path):
    old = rendered(library.scan(write(tmp_path / "old", bundle_file(BAD))), "bug")
    assert case({**bundle_file(GOOD), "bug.txt": old + table(BAD)}).verdict == "fail"


@pytest.mark.parametrize("order", [sorted, lambda keys: sorted(keys, reverse=True)], ids=["sorted", "reversed"])
def test_json_is_read_whatever_the_order_of_its_keys(tmp_path, order):
    def reordered(text):
        return json.dumps(json.loads(text, object_hook=lambda found: {key: found[key] for key in order(found)}))

    listing = json.dumps({"apiVersion": "v1", **BAD.objects()})
    files = {"state": reordered(BAD.contents()[STATE]), "pods.json": reordered(listing)}
    paths = list(write(tmp_path / "loose", files).iterdir())
    for targets in (paths, [tmp_path / "loose"]):
        assert [each.pod for each in library.scan(*targets, platform_cpus="0-1").findings if each.fails] == ["beat-0"]
    root = BAD.write(tmp_path / "host")
    (tmp_path / "before.json").write_text(reordered(rendered(library.scan(root), "json")))
    assert cpuaudit("check", root, "--baseline", tmp_path / "before.json").status == 0


@pytest.mark.parametrize("folder", ["root", "www/var/log", "home/sysadmin", "scratch", "var/backups"])
def test_what_lies_in_a_hosts_own_tree_is_its_own(case, folder):
    old = {**bundle_file(BAD), "table.txt": table(BAD), "cut.tgz": b"\x1f\x8b", **under("copy", BAD.contents())}
    report = case(under("host", {**under(folder, old), **GOOD.contents()}))
    assert (report.verdict, statuses(report)) == ("pass", [("controller-0", "audited")])


def test_what_lies_beside_a_hosts_own_folders_is_judged(case):
    assert case({**GOOD.contents(), "mails/table.txt": table(BAD)}).verdict == "fail"


HIDING_PLACES = {
    "compressed twice": {"w.tar.gz.gz": gzip.compress(tar(BAD.contents(), "w:gz"))},
    "joined, in folders": {"all.tgz": b"".join(tar(under(h.name, h.contents()), "w:gz") for h in (GOOD, BAD))},
    "joined, without folders": {"all.tar": tar(site("b").contents()) + tar(BAD.contents())},
    "joined bundles": {"all.tar": tar(bundle_members(site("b"), name="north")) + tar(bundle_members(BAD))},
    "in a folder named var": under("var", bundle_file(BAD)),
    "the text of a mail": {"re.eml": mail(table(BAD))},
    "attached to a mail": {"re.eml": mail("Here it is.", bundle_file(BAD))},
}


@pytest.mark.parametrize("place", HIDING_PLACES)
def test_a_faulty_host_is_found(case, place):
    report = case({**under("good", GOOD.contents()), **HIDING_PLACES[place]})
    assert [host.name for host, finding in report.located_findings() if finding.fails] == ["worker-3"]
    assert {host.status for host in report.hosts} == {"audited"}


def test_one_host_in_two_joined_tars_is_one_host(case):
    files = list(BAD.contents().items())
    report = case({"w.tar": tar(dict(files[:9])) + tar(dict(files[9:]))})
    assert (report.verdict, statuses(report)) == ("fail", [("worker-3", "audited")])


def test_what_follows_a_tar_and_is_no_tar_is_a_gap(case):
    assert case({"w.tar": tar(GOOD.contents()) + b"ssh: connect to host worker-3: No route\n"}).verdict == "incomplete"


@pytest.mark.parametrize("faulty", [False, True])
@pytest.mark.parametrize("part", ["collect.log", "controller-0", "a cut copy", "etc/hostname", "var/log/daemon.log"])
def test_unpacking_in_part_changes_nothing(case, part, faulty):
    worker, top = site("a", "worker-3", faulty=faulty), f"ALL_NODES_{STAMP}"
    members = bundle_members(GOOD, worker)
    unpacked = {path: content for path, content in members.items() if part in path}
    if part == "a cut copy":
        unpacked = {path: content[:300] for path, content in members.items()}
    elif not unpacked:
        unpacked = {f"{top}/worker-3_{STAMP}/{part}": collected(worker)[part]}
    report = case({**bundle_file(GOOD, worker), **unpacked})
    assert statuses(report) == [("controller-0", "audited"), ("worker-3", "audited")]
    assert report.verdict == ("fail" if faulty else "pass")


def test_a_folder_that_differs_from_the_archive_of_its_name_is_judged_too(case):
    healthy = site("a", "worker-3").contents()
    assert case({"w.tgz": tar(under("w", healthy), "w:gz"), **under("w", BAD.contents())}).verdict == "fail"


@pytest.mark.parametrize(("name", "is_a_gap"), [("ALL_NODES", True), ("subcloud7", True), ("controller-0", False)])
def test_a_node_that_a_bundle_lists_and_lacks(case, name, is_a_gap):
    report = case(bundle_file(GOOD, name=name, listed=[GOOD, BAD]))
    said = report.hosts[-1].gaps if is_a_gap else report.notes
    assert report.verdict == ("incomplete" if is_a_gap else "pass") and "worker-3" in " ".join(said)


def dump_of(host, nodes, pods):
    node, *_ = host.objects()["items"]
    lists = {nodes: ("NodeList", [node]), pods: ("PodList", list(host.pod_objects()))}
    return {
        path: json.dumps({"kind": kind, "apiVersion": "v1", "items": items}) for path, (kind, items) in lists.items()
    }


@pytest.mark.parametrize(
    "paths",
    [("cluster-resources/nodes.json", "cluster-resources/pods/all.json"), ("nodes.json", "monitor/pods.json")],
    ids=["troubleshoot.sh", "cluster-info dump"],
)
def test_a_dump_of_the_api_names_its_nodes_and_what_to_fetch(case, paths):
    (host,) = case(under("dump", dump_of(BAD, *paths))).hosts
    assert (host.name, host.status) == ("worker-3", "partial") and "cpu_manager_state" in host.gaps[0]


@pytest.mark.parametrize(("listed", "verdict"), [(GOOD, "pass"), (BAD, "incomplete")])
def test_a_dump_beside_a_bundle(case, listed, verdict):
    assert case({**bundle_file(GOOD), **dump_of(listed, "nodes.json", "pods.json")}).verdict == verdict


@pytest.mark.parametrize(
    ("target", "verdict"), [(f"ALL_NODES_{STAMP}.tar", "pass"), ("absent", "incomplete"), ("../x", "incomplete")]
)
def test_a_link_is_a_gap_unless_its_target_is_read_anyway(case, target, verdict):
    assert case(bundle_file(GOOD), links={"latest": target}).verdict == verdict


@pytest.mark.parametrize("mark", ["...", "| ... |", "…", "[12 rows left out]", "\n<snip>"])
@pytest.mark.parametrize("before", ["| kube-system", "| monitor"])
def test_a_table_that_lacks_rows_is_a_gap(case, mark, before):
    (host,) = case({"mail.txt": table(GOOD).replace(before, f"{mark}\n{before}")}).hosts
    assert host.status == "partial" and "mail.txt" in host.gaps[0]


LINE = GOOD.log_line("noise", file="other.go")


@pytest.mark.parametrize(
    ("text", "verdict"),
    [(LINE * 99, "pass"), (LINE * 99 + table(BAD), "incomplete"), ("some output\n" * 999, "incomplete")],
    ids=["a log", "a log with a table", "no log"],
)
def test_text_past_the_limit(case, monkeypatch, text, verdict):
    monkeypatch.setattr(limits, "PASTE_BYTES", 5000)
    report = case({**bundle_file(GOOD), "putty.log": text})
    said = " ".join((*report.notes, *(gap for host in report.hosts for gap in host.gaps)))
    assert report.verdict == verdict and "putty.log" in said


@pytest.mark.parametrize(
    ("limit", "files", "name"),
    [
        ("FILE_BYTES", bundle_file(GOOD), "one section"),
        ("LOG_BYTES", under("w", GOOD.contents()), "a log"),
        ("LISTING_BYTES", dump_of(GOOD, "nodes.json", "pods.json"), "a listing"),
        ("FILE_BYTES", {"re.eml": mail("x" * 999)}, "one file"),
    ],
)
def test_input_past_a_limit_is_refused_with_its_name(case, monkeypatch, limit, files, name):
    for each in (limit, "PASTE_BYTES"):
        monkeypatch.setattr(limits, each, 300)
    gaps = " ".join(gap for host in case(files).hosts for gap in host.gaps)
    assert f"MiB for {name}" in gaps and "damaged" not in gaps


def test_a_capture_past_its_limit_is_not_called_damaged(tmp_path, monkeypatch):
    cpuaudit("capture", GOOD.write(tmp_path / "host"), "-o", tmp_path / "saved.tar.gz")
    monkeypatch.setattr(limits, "CAPTURE_BYTES", 300)
    assert "for one member of a capture" in library.scan(tmp_path / "saved.tar.gz").hosts[0].gaps[0]


@pytest.mark.parametrize(
    "files",
    [
        {"cut.txt": BAD.contents()[STATE][20:]},
        {"t.txt": table(GOOD).replace("| monitor", "...\n| monitor")},
        {"t.txt": table(GOOD).replace("kube-cpusets", "kube-cpusets | grep -v shop", 1)},
        {f"ALL_NODES_{STAMP}.tar.gpg": b"\x85\x02\x0c\x03" + bytes(range(256))},
        {"re.msg": b"\xd0\xcf\x11\xe0" + bytes(508) + table(BAD).encode("utf-16-le")},
        {"re.html": table(BAD).replace("\n", "<br>")},
        {"ticket.json": json.dumps({"comment": BAD.contents()[STATE]})},
    ],
    ids=["a cut state file", "lost rows", "a filtered table", "encrypted", "Outlook", "HTML", "JSON"],
)
def test_evidence_that_cannot_be_used_is_a_gap_beside_an_archive_too(case, files):
    assert case({"ok.zip": zipped({"t.txt": table(GOOD)}), **files}).verdict == "incomplete"


def test_a_state_file_in_a_folder_beside_a_hosts_own_is_judged(case):
    assert case({**GOOD.contents(), "worker-3/cpu_manager_state": BAD.contents()[STATE]}).verdict == "incomplete"


def test_a_dump_of_a_namesake_is_not_dropped(case):
    assert case({**bundle_file(GOOD), **dump_of(site("b"), "b/nodes.json", "b/pods.json")}).verdict == "incomplete"


@pytest.mark.parametrize(("salt", "verdict"), [("a", "pass"), ("another site", "incomplete")])
def test_a_bundle_of_the_lacking_node_fills_the_gap(case, salt, verdict):
    worker = site(salt, "worker-3")
    later = {f"worker-3_{LATER}.tgz": tar(under(f"worker-3_{LATER}", collected(worker)), "w:gz")}
    assert case({**bundle_file(GOOD, listed=[GOOD, site("a", "worker-3")]), **later}).verdict == verdict


def test_a_bundle_that_has_lost_its_name_still_lacks_a_node(case):
    members = bundle_members(GOOD, site("a", "worker-1"), listed=[GOOD, BAD])
    assert case({path.partition("/")[2]: content for path, content in members.items()}).verdict == "incomplete"


def test_a_table_report_that_names_a_cgroup_is_no_evidence(case, real_node):
    report = rendered(library.scan(real_node("1.34-cgroup-rewritten") / "root"), "table")
    assert "cpuset.cpus" in report and case({**bundle_file(GOOD), "report.txt": report}).verdict == "pass"


@pytest.mark.parametrize("name", ["a/cpuaudit-capture.json", "collect.log"])
def test_a_file_with_a_name_that_we_know_hides_nothing(case, name):
    text = "{" if "capture" in name else table(site("b", "w", faulty=True))
    report = case({name: text, **under("b", GOOD.contents()), "z.txt": table(BAD)})
    assert (report.verdict, len(report.hosts)) == ("fail", 3)
