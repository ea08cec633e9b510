"""Reads saved Kubernetes objects: those of --kube-json, and those inside a capture or a bundle."""

from __future__ import annotations

import json
from collections.abc import Sequence
from functools import lru_cache
from pathlib import Path

from cpuaudit.errors import AuditError, ParseError
from cpuaudit.model.facts import Item
from cpuaudit.parsers import kube, kube_objects
from cpuaudit.parsers.kube import Cluster
from cpuaudit.parsers.kube_objects import Json
from cpuaudit.sources import paste
from cpuaudit.sources.capture import Capture
from cpuaudit.sources.evidence import Kind
from cpuaudit.text import decode


def from_files(paths: Sequence[str]) -> Cluster:
    objects: list[Json] = []
    for path in paths:
        try:
            objects += kube_objects.objects_in(paste.without_prompts(decode(Path(path).read_bytes())))
        except (OSError, ParseError) as error:
            raise AuditError(f"cannot use --kube-json {path}: {getattr(error, 'strerror', error)}") from None
    try:
        return kube.parse(objects)
    except ParseError as error:
        raise AuditError(f"cannot use --kube-json {', '.join(paths)}: {error}") from None


def as_item(cluster: Cluster, node: str | None) -> Item:
    """One node's part, for a saved capture."""
    items = [*cluster.objects_by_node.get(None, ()), *(cluster.objects_by_node.get(node, ()) if node else ())]
    listed = {"kind": "List", "items": items, "problem": cluster.problem}
    return Item("Kubernetes API", json.dumps(listed))


def in_capture(capture: Capture) -> Cluster | None:
    return _parse_items(tuple(capture.of(Kind.API))) if capture.of(Kind.API) else None


@lru_cache(maxsize=2)  # the hosts of a bundle share their controller's listings
def _parse_items(items: tuple[Item, ...]) -> Cluster:
    try:
        lists = [json.loads(item.text) for item in items]
        problem = next(filter(None, (each.get("problem") for each in lists)), None)
        return kube.parse([found for each in lists for found in kube_objects.redact_objects(each)], problem)
    except (ParseError, ValueError) as error:
        return Cluster(problem=f"cannot use the saved pod listings: {error}")
