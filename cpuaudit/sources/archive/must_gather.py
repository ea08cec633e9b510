"""OpenShift's must-gather. What it has about one node is spread over these paths, under a folder for each image:

nodes/NODE/NODE_logs_kubelet.gz, lscpu, sysinfo.tgz, and the files of parsers/gather_ppc.py
host_service_logs/ROLE/kubelet_service.log              the lines of several nodes
cluster-scoped-resources/core/nodes/NODE.yaml
namespaces/NAMESPACE/core/pods.yaml, pods/POD/POD.yaml
"""

from __future__ import annotations

from collections.abc import Iterator

from cpuaudit.model.facts import Item
from cpuaudit.model.identity import short_name
from cpuaudit.model.method import Method
from cpuaudit.parsers import log_record
from cpuaudit.sources import paste
from cpuaudit.sources.archive.tree import Tree
from cpuaudit.sources.capture import Capture, Missing
from cpuaudit.sources.evidence import Kind

FOLDERS = ("nodes", "host_service_logs", "cluster-scoped-resources", "namespaces")


def captures_in(tree: Tree, target: str) -> list[Capture]:
    """Make a Capture for each node that has a folder, log lines or an object."""
    shared, lost = _about_all_nodes(tree)
    listings = [item for text in shared for item in text.of(Kind.API)]
    logs = _logs_by_host(shared)
    folders = tree.folders["nodes"].folders if "nodes" in tree.folders else {}
    # The journal has short names, so the folders' and the API's come last, and win.
    names = {short_name(name): name for name in (*filter(None, logs), *paste.nodes_in(shared), *folders)}
    lines_of = {short_name(host): lines for host, lines in logs.items()}
    captures = []
    for short, name in sorted(names.items()):
        capture = _from_folder(folders[name], target) if name in folders else Capture(target, Method.BUNDLE)
        if not capture.of(Kind.LOG) and (lines := lines_of.get(short)):
            paste.add_to(capture, [paste.Text(lines[0].path, {Kind.LOG: lines})])
        capture.items.update({Kind.HOSTNAME: [Item(target, name)], Kind.API: listings})
        capture.missing += lost
        captures.append(capture)
    return captures


def _about_all_nodes(tree: Tree) -> tuple[list[paste.Text], list[Missing]]:
    """Return the files outside nodes/, and what could not be read there."""
    folders = [each for name in FOLDERS[1:] if name in tree.folders for each in _walk(tree.folders[name])]
    lost = [missing for folder in folders for missing in _lost_in(folder)]
    if any(folder.host or folder.saved for folder in folders):
        lost.append(Missing(None, "the must-gather holds a host's own files outside nodes/; scan them separately"))
    return [text for folder in folders for text in folder.texts], lost


def _logs_by_host(texts: list[paste.Text]) -> dict[str, list[Item]]:
    logs: dict[str, list[Item]] = {}
    for text in texts:
        for line in (*text.of(Kind.LOG), *text.other_hosts_log):
            logs.setdefault(log_record.host_of(line.text) or "", []).append(line)
    return logs


def _from_folder(folder: Tree, target: str) -> Capture:
    capture = Capture(target, Method.BUNDLE)
    texts = []
    for part in _walk(folder):
        if part.host:
            for kind, items in part.host().capture.items.items():
                capture.items.setdefault(kind, []).extend(items)
        texts += part.texts
        capture.missing += _lost_in(part)
    paste.add_to(capture, texts)
    return capture


def _lost_in(folder: Tree) -> list[Missing]:
    return [Missing(None, reason) for reason in (*folder.unreadable.values(), folder.damage) if reason]


def _walk(tree: Tree) -> Iterator[Tree]:
    """A folder, and every folder and archive under it, down to the roots of hosts."""
    yield tree
    for part in tree.subtrees():
        if part.host:
            yield part
        else:
            yield from _walk(part)
