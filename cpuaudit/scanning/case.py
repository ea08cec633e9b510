"""Settles what only all the files of a run can show: which are copies, which hosts are lacking, what is unused."""

from __future__ import annotations

import logging
from collections.abc import Iterator
from itertools import product

from cpuaudit.model import file_names, identity, limits
from cpuaudit.model.identity import Reading
from cpuaudit.model.method import Method
from cpuaudit.model.report import Host
from cpuaudit.rules.describe import failed_host
from cpuaudit.scanning.passes import Outcome
from cpuaudit.text import listing

log = logging.getLogger(__name__)
_Path = tuple[str, ...]


def settle(outcomes: list[Outcome]) -> tuple[list[Outcome], list[str]]:
    """Return the outcomes that stand for hosts or gaps, and notes on the rest."""
    hosts = [each for each in outcomes if not (each.place and each.place.unused)]
    if not hosts:
        return list({each.host.source: each for each in outcomes}.values()), []
    hosts, about_dumps = _without_needless_dumps(_without_unpacked_copies(hosts))
    lacking, left_out = _lacking_from_bundles(hosts)
    notes = [*_about_unused(outcomes), *about_dumps]
    if left_out:
        notes.append(f"the bundle's listing also names {listing(left_out)}, of which there are no files here")
    return [*hosts, *lacking], notes


def _about_unused(outcomes: list[Outcome]) -> Iterator[str]:
    by_remark: dict[str, list[str]] = {}
    for path, remark in (pair for each in outcomes if each.place for pair in each.place.unused):
        log.info("%s: %s", remark, path)
        by_remark.setdefault(remark, []).append(path)
    return (f"{remark}: {listing(sorted(paths), 8)}" for remark, paths in by_remark.items())


def _without_unpacked_copies(outcomes: list[Outcome]) -> list[Outcome]:
    """Drop each host that was unpacked, in whole or in part, from an archive that was read, and adds nothing to it."""
    packed: dict[_Path, list[Host]] = {}
    unpacked: set[_Path] = set()  # the same hosts, and the folders and archives on the way to them
    for each in outcomes:
        if each.place and each.host.was_read:
            path = each.place.path
            for copy in _unpacked_paths(path):
                packed.setdefault(copy, []).append(each.host)
                unpacked.update(copy[:end] for end in range(len(copy) + 1) if copy[:end] != path[:end])

    def is_copy(host: Host, path: _Path) -> bool:
        if not host.was_read:
            return path in unpacked
        return any(_adds_nothing(host, whole) for whole in packed.get(path, ()))

    return [each for each in outcomes if not (each.place and each.place.path and is_copy(each.host, each.place.path))]


def _unpacked_paths(path: _Path) -> set[_Path]:
    """Return the paths that a file gets if archives above it are unpacked: where they are, or into folders."""
    choices: list[tuple[str | None, ...]] = [(name,) for name in path]
    archives = [index for index, name in enumerate(path) if file_names.is_named_like_an_archive(name)]
    for index in archives[-limits.ARCHIVE_DEPTH :]:
        choices[index] += (file_names.unpacked_name(path[index]), None)
    return {tuple(name for name in names if name is not None) for names in product(*choices)} - {path}


def _adds_nothing(copy: Host, whole: Host) -> bool:
    is_another_text = copy.method == Method.PASTE and copy.status != whole.status  # a file is unpacked whole
    if is_another_text or identity.are_different_names(copy.name, whole.name):
        return False
    return copy.reading.pods <= whole.reading.pods and _faults_of(copy) <= _faults_of(whole)


def _faults_of(host: Host) -> set[tuple[object, ...]]:
    return {(each.rule, each.severity, each.namespace, each.pod, each.container, each.cpus) for each in host.findings}


def _without_needless_dumps(outcomes: list[Outcome]) -> tuple[list[Outcome], list[str]]:
    """Drop the nodes of each dump of the API that came with the evidence of some of them. Also return notes."""
    dumps: dict[_Path, list[Outcome]] = {}
    for each in outcomes:
        if each.place and each.place.is_listing:
            dumps.setdefault(each.place.path, []).append(each)
    dropped: set[int] = set()
    notes = []
    for nodes in dumps.values():
        others = [each.host.label for each in nodes if not _is_among(each.host.reading, outcomes)]
        if len(others) < len(nodes):
            dropped.update(id(each) for each in nodes if not any(found.is_open for found in each.host.findings))
            more = f". There is no other evidence of {listing(others)}" if others else ""
            notes.append(
                f"the API's listings in {nodes[0].host.source} were not used; give them with --kube-json{more}"
            )
    return [each for each in outcomes if id(each) not in dropped], notes


def _is_among(node: Reading, outcomes: list[Outcome]) -> bool:
    """Return whether a node that a listing names was read from its own evidence."""
    read = (each.host for each in outcomes if each.host.was_read and not (each.place and each.place.is_listing))
    return any(identity.may_be_listed_as(host.reading, node) for host in read)


def _lacking_from_bundles(outcomes: list[Outcome]) -> tuple[list[Outcome], list[str]]:
    """Return a gap for each node that a bundle lists and lacks. Also return those that were left out on purpose."""
    bundles: dict[tuple[str | None, str], list[Outcome]] = {}
    for each in outcomes:
        if each.place:
            name = "".join(_collect_names(each.place.path)[-2:-1])
            bundles.setdefault((each.host.system, name), []).append(each)
    lacking, left_out = [], []
    for (system, name), members in bundles.items():
        present, first = _names_of(members), members[0]
        listed = {node.name or "": node for each in members for node in each.listed_nodes}
        absent = [
            label
            for label, node in listed.items()
            if identity.short_name(label) not in present and not (node.pods and _is_among(node, outcomes))
        ]
        # Without --all, `collect` names a bundle after its only host, or SELECT_NODES. That name may have been lost.
        is_of_chosen_hosts = identity.short_name(name.rpartition("_")[0]) in (*present, "select_nodes")
        if is_of_chosen_hosts or (not name and len(members) == 1):
            left_out += absent
            continue
        for node in absent:
            cause = (
                f"{name or 'the bundle'} has this node in its listing, but none of its files; collect or scan {node}"
            )
            lacking.append(Outcome(failed_host(node, first.host.source, cause, system), place=first.place))
    return lacking, left_out


def _collect_names(path: _Path) -> list[str]:
    """Return the names that `collect` gave on a path. The last is the host's, and the one before it the bundle's."""
    return list(dict.fromkeys(file_names.unpacked_name(name) for name in path if file_names.collected(name)))


def _names_of(outcomes: list[Outcome]) -> set[str]:
    return {identity.short_name(name) for each in outcomes for name in (each.host.name, each.host.node_name) if name}
