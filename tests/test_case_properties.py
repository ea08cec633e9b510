"""What holds for any support case. The cases are generated, from a fixed seed."""

import gzip
import tempfile
from pathlib import Path

from hypothesis import given, settings
from hypothesis import strategies as st

import cpuaudit
from cpuaudit.gate.merge import merge
from cpuaudit.render import json_result
from tests.support.bundles import STAMP, tar
from tests.support.cases import LATER, WITHOUT_EVIDENCE, bundle_file, site, table, under, write, zipped
from tests.support.hosts import STATE

quick = settings(max_examples=30)
FORMS = {
    "folder": lambda host, n: under(f"{n}-{host.name}", host.contents()),
    "archive": lambda host, n: {f"{n}-{host.name}.tgz": tar(host.contents(), "w:gz")},
    "bundle": lambda host, n: bundle_file(host, stamp=STAMP[:-1] + str(n)),
    "later bundle": lambda host, n: bundle_file(host, stamp=LATER[:-1] + str(n)),
    "table": lambda host, n: {f"{n}.txt": table(host)},
    "later table": lambda host, n: {f"{n}.txt": table(host, "2026-06-01")},
    "state file": lambda host, n: {f"{n}.state": host.contents()[STATE]},
    "cut archive": lambda host, n: {f"{n}.tgz": tar(host.contents(), "w:gz")[:900]},
}
NAMES = st.sampled_from(["controller-0", "worker-0"])
STRAYS = st.lists(st.sampled_from(sorted(WITHOUT_EVIDENCE)), unique=True, min_size=1, max_size=4)


@st.composite
def parts(draw, *, forms=tuple(FORMS), may_repeat_a_host=True, faulty=None):
    """Some readings, each as its files. Namesakes are common. With `faulty`, the first is faulty or not."""
    found = []
    for n in range(draw(st.integers(1, 4))):
        salt = draw(st.sampled_from("ab")) if may_repeat_a_host else str(n)
        is_faulty = faulty if n == 0 and faulty is not None else draw(st.sampled_from([False, False, True]))
        found.append(FORMS[draw(st.sampled_from(forms))](site(salt, draw(NAMES), faulty=is_faulty), n))
    return found


def joined(some):
    return {path: content for files in some for path, content in files.items()}


def scan(files, target=""):
    with tempfile.TemporaryDirectory() as folder:
        return cpuaudit.scan(write(Path(folder) / "case", files) / target)


def result(report):
    return report.verdict, sorted((host.status, len(host.containers), len(host.findings)) for host in report.hosts)


@quick
@given(parts(may_repeat_a_host=False, faulty=True), STRAYS)
def test_adding_files_to_a_case_that_fails_never_makes_it_pass(some, strays):
    """Only a newer reading of the same host does, which tests/test_identity.py holds."""
    before = scan(some[0]).verdict
    after = scan({**joined(some), **{name: WITHOUT_EVIDENCE[name] for name in strays}}).verdict
    assert before != "pass" and after != "pass" and (before != "fail" or after == "fail")


@quick
@given(parts(), STRAYS)
def test_adding_files_without_evidence_changes_nothing(some, strays):
    files = joined(some)
    assert result(scan({**files, **{name: WITHOUT_EVIDENCE[name] for name in strays}})) == result(scan(files))


@quick
@given(parts(), STRAYS, st.randoms(use_true_random=False))
def test_a_case_gives_one_result_however_it_is_packed(some, strays, random):
    files = {**joined(some), **{name: WITHOUT_EVIDENCE[name] for name in strays}}
    shuffled = dict(random.sample(sorted(files.items()), len(files)))
    forms = (tar(files), zipped(shuffled), gzip.compress(tar(shuffled, "w:gz")), zipped({"in.tgz": tar(files, "w:gz")}))
    assert [result(scan({"packed": form}, "packed")) for form in forms] == [result(scan(files))] * len(forms)


def test_a_folder_and_an_archive_of_the_same_files_are_one_host():
    host = site("a", "controller-0", faulty=False)
    assert len(scan({**FORMS["folder"](host, 0), **FORMS["archive"](host, 1)}).hosts) == 1


@quick
@given(parts(forms=[form for form in FORMS if form != "state file"]))
def test_scanning_parts_and_merging_them_gives_the_verdict_of_the_whole(some):
    """A state file is left out: beside a table, it would be a part of that reading."""
    saved = {f"{n}.json": json_result.parse("part", json_result.render(scan(files))) for n, files in enumerate(some)}
    assert merge(saved).verdict == scan(joined(some)).verdict
