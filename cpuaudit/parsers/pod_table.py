"""Tables of pods: `kubectl get pods` with any columns, and `crictl pods`.

NAMESPACE   NAME    UID
telco       upf-0   8024dec1-0810-4557-bdbb-3c8e4b5e9478

POD ID         CREATED     STATE  NAME   NAMESPACE  ATTEMPT  RUNTIME
a7f8d134b099e  2 days ago  Ready  upf-0  telco      0        (default)
"""

from __future__ import annotations

import re
from collections.abc import Iterator

from cpuaudit.model.containers import ContainerIdentity
from cpuaudit.model.facts import Item

_NAME = r"[a-z0-9][a-z0-9.-]*"
_UID = re.compile(r"[0-9a-f]{8}(?:-[0-9a-f]{4}){3}-[0-9a-f]{12}")
_CRICTL = re.compile(rf"\s*([0-9a-f]{{12,64}})\s.*\s(?:Ready|NotReady)\s+({_NAME})\s+({_NAME})\s+\d+.*")
_KUBECTL = re.compile(rf"\s*(?:({_NAME})\s+)?(?:pod/)?({_NAME})\s+\d+/\d+\s+[A-Z]\S+\s+\d.*")
_HEADING_MARK = "#"


def redact(text: str, namespace: str | None) -> str:
    """Rewrite each row as `NAMESPACE POD UID SANDBOX_ID`, and blank all else. `namespace` is the command's own."""
    kept, columns = [], []
    for line in text.split("\n"):
        words = line.split()
        if {"NAME", "POD"} & set(map(str.upper, words)) and all(word[0].isupper() for word in words):
            columns = [word.upper() for word in words]
            kept.append(_HEADING_MARK)
        else:
            row = _row(line, columns, namespace)
            kept.append(" ".join(cell or "-" for cell in row) if row else "")
    return "\n".join(kept) if set(kept) - {"", _HEADING_MARK} else ""


def _row(line: str, columns: list[str], namespace: str | None) -> tuple[str | None, ...] | None:
    if crictl := _CRICTL.fullmatch(line):
        return crictl[3], crictl[2], None, crictl[1]
    if kubectl := _KUBECTL.fullmatch(line):
        return kubectl[1] or namespace, kubectl[2], None, None
    words = line.split()
    uids = list(filter(_UID.fullmatch, words))
    if len(uids) != 1 or not all(re.fullmatch(_NAME, word) for word in words[:3]):
        return None
    names = [word for word in words if word != uids[0]]
    if len(columns) == len(words):
        cells = dict(zip(columns, words))
        return (
            cells.get("NAMESPACE") or cells.get("NS") or namespace,
            cells.get("NAME") or cells.get("POD"),
            uids[0],
            None,
        )
    if len(names) == 1:
        return namespace, names[0], uids[0], None
    return (names[0], names[1], uids[0], None) if len(names) == 2 else None


def parse(item: Item) -> Iterator[ContainerIdentity]:
    """Read a table of pods. Where it has a pod's sandbox ID, that identifies the pause container."""
    for row in map(str.split, item.text.split("\n")):
        if len(row) == 4:
            namespace, pod, uid, sandbox_id = (None if cell == "-" else cell for cell in row)
            yield ContainerIdentity(sandbox_id, uid, namespace, pod, sandbox=sandbox_id is not None)
