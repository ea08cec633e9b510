"""Damaged evidence never turns a faulty host into a pass, nor a healthy one into an error.

Each piece of each fixture is removed, emptied, cut in half and denied in turn. A seeded sample runs by default, and
CPUAUDIT_ALL_DAMAGE=1 runs all of it.
"""

import errno
import json
import os
import random
import re
import tarfile
from contextlib import contextmanager

import pytest
import yaml

import cpuaudit
from cpuaudit.sources import evidence
from cpuaudit.sources.host.folder import Folder
from tests.support.hosts import Host
from tests.support.tools import FIXTURES

pytestmark = pytest.mark.slow

EVERYTHING = os.environ.get("CPUAUDIT_ALL_DAMAGE") == "1"
DAMAGES = ("remove", "empty", "cut", "deny")
SPECS = evidence.SpecList((*evidence.SAMPLE, evidence.LOGS, evidence.ROTATED_LOGS, *evidence.COLLECTED))
ARCHIVES = {path.name.removesuffix(".tar.xz"): path for path in sorted(FIXTURES.glob("*/*.tar.xz"))}
BUNDLES = [name for name in ARCHIVES if name.endswith("-bundle")]
NODES = [name for name in ARCHIVES if not name.endswith(("-bundle", "-kube-cpusets"))]
BUGS = {path.stem: yaml.safe_load(path.read_text()) for path in sorted((FIXTURES / "bugs").glob("*.yaml"))}
# The other nodes that have no error are healthy. In 1.17-mid-reconcile a pod pins itself to platform CPU 1 between
# reconciles: its process's status file shows that, and its thread's does not.
ONLY_WARNED_OF = ("1.17-mid-reconcile", "stx10-isolcpus-not-granted", "stx10-labels")
# In every sample, whatever the seed draws: each once gave a wrong result.
ALWAYS = {
    "1.34-recovered": [("var/log/daemon.log", "cut")],
    "stx10-healthy": [("sys/devices/system/cpu/online", "empty")],
    "stx10-isolcpus-not-granted": [("sys/devices/system/cpu/isolated", "remove")],
    "stx10-reserved-lacks-isolated-before": [("etc/default/kubelet", damage) for damage in DAMAGES],
    "lp1824563 faulty": [
        ("sys/fs/cgroup/cpuset/k8s-infra/kubepods/cpuset.effective_cpus", damage) for damage in DAMAGES
    ],
    "lp1850242 faulty": [("sys/devices/system/cpu/isolated", damage) for damage in DAMAGES],
}


def pieces_of(root):
    files = (path for path in sorted(root.rglob("*")) if path.is_symlink() or path.is_file())
    return [path for path in files if SPECS.spec_for(f"/{path.relative_to(root)}")]


def trials(root, pieces, seed, size):
    """The sample is drawn by kind of file, or the threads and cgroups would crowd out the state file."""
    kinds = {}
    for piece in pieces:
        # The reader takes only the name of a pod's log, which may be a link to anywhere.
        for damage in ("remove",) if piece.is_symlink() else DAMAGES:
            kind = re.sub(
                r"(sys/fs/cgroup|var/log/(?:pods|containers))/.*/|[^/]*\d[^/]*", r"\1", os.path.relpath(piece, root)
            )
            kinds.setdefault((kind, damage), []).append((piece, damage))
    if EVERYTHING:
        return [trial for alike in kinds.values() for trial in alike]
    draw = random.Random(seed)
    drawn = [draw.choice(alike) for alike in draw.sample(list(kinds.values()), min(size, len(kinds)))]
    return list(dict.fromkeys((*drawn, *((root / path, damage) for path, damage in ALWAYS.get(seed, ())))))


@contextmanager
def denied(piece):
    """The tests run as root, whom no mode keeps out."""
    real = Folder.open

    def refuse(folder, path):
        if folder.root + path == str(piece):
            raise PermissionError(errno.EACCES, os.strerror(errno.EACCES))
        return real(folder, path)

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(Folder, "open", refuse)
        yield


@contextmanager
def damaged(piece, damage, aside):
    if damage == "deny":
        with denied(piece):
            yield
        return
    piece.rename(aside)
    try:
        if damage != "remove":
            content = aside.read_bytes()
            piece.write_bytes(content[: len(content) // 2 if damage == "cut" else 0])
        yield
    finally:
        aside.replace(piece)


def found(report, *severities):
    return {(each.rule, each.namespace) for each in report.findings if each.severity in severities}


def violations(root, chosen, aside, *, is_faulty, api=()):
    def scan():
        return cpuaudit.scan(root, kube_json=api)

    whole = scan()
    faults = (found(whole, "error") or found(whole, "warning")) if is_faulty else set()
    assert faults if is_faulty else not found(whole, "error")
    wrong = []
    for piece, damage in chosen:
        with damaged(piece, damage, aside):
            report = scan()
        what = f"{damage} {os.path.relpath(piece, root)}"
        if is_faulty and report.verdict == "pass" and not faults & found(report, "error", "warning"):
            wrong.append(f"{what}: a pass")
        elif not is_faulty and (errors := found(report, "error")):
            wrong.append(f"{what}: {', '.join(sorted({rule for rule, _ in errors}))}")
    return wrong


@pytest.mark.parametrize("name", NODES)
def test_a_real_node(real_node, tmp_path, name):
    root = real_node(name) / "root"
    api = [real_node(name) / f"{kind}.json" for kind in ("pods", "nodes", "namespaces")]
    is_faulty = name in ONLY_WARNED_OF or cpuaudit.scan(root, kube_json=api).verdict == "fail"
    chosen = trials(root, pieces_of(root), name, 6)
    wrong = violations(root, chosen, tmp_path / "aside", is_faulty=is_faulty, api=api)
    assert not wrong, "\n".join(wrong)


@pytest.mark.parametrize("name", BUNDLES)
def test_a_real_bundle(tmp_path, name):
    packed = ARCHIVES[name]
    for pattern in ("*.tar", "*/*.tgz", None):
        with tarfile.open(packed) as archive:
            archive.extraction_filter = lambda member, _: member
            archive.extractall(tmp_path)
        packed = pattern and next(tmp_path.glob(pattern))
    root = next(tmp_path.glob("*/var/extra")).parents[1]
    wrong = violations(root, trials(root, pieces_of(root), name, 6), tmp_path / "aside", is_faulty=True)
    assert not wrong, "\n".join(wrong)


def test_a_real_kube_cpusets_table_cut_after_any_line(real_node, tmp_path):
    lines = (real_node("stx10-kube-cpusets").parent / "kube-cpusets.txt").read_text().splitlines(keepends=True)
    for length in range(len(lines)):
        (tmp_path / "cut.txt").write_text("".join(lines[:length]))
        report = cpuaudit.scan(tmp_path / "cut.txt")
        has_faulty_row = any("monitor" in line and "| platform" in line for line in lines[:length])
        assert report.verdict == ("fail" if has_faulty_row else "incomplete"), length


@pytest.mark.parametrize("twin", ["healthy", "faulty"])
@pytest.mark.parametrize("name", BUGS)
def test_a_past_bug(tmp_path, name, twin):
    host = Host(**{**BUGS[name]["healthy"], **BUGS[name][twin]})
    root, api = host.write(tmp_path / "host"), tmp_path / "api.json"
    api.write_text(json.dumps(host.objects()))
    chosen = trials(root, pieces_of(root), f"{name} {twin}", 20)
    wrong = violations(root, chosen, tmp_path / "aside", is_faulty=twin == "faulty", api=[api])
    assert not wrong, "\n".join(wrong)
