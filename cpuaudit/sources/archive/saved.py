"""The file that `cpuaudit capture` writes: a gzipped tar with a JSON member for each host."""

from __future__ import annotations

import io
import json
import tarfile
import time
from typing import IO, Any

from cpuaudit import __version__
from cpuaudit.errors import AuditError, ParseError
from cpuaudit.model import codec, limits
from cpuaudit.model.facts import Item
from cpuaudit.model.method import Method
from cpuaudit.sources.capture import Capture, Missing
from cpuaudit.sources.evidence import Kind

FORMAT = 4  # 2 added a member for each host, and each format has added kinds of item
MEMBER = "cpuaudit-capture.json"
_KINDS = {kind.value: kind for kind in Kind}


def dump(captures: list[Capture]) -> bytes:
    """The file's content. Each host is a member of its own, so that no number of hosts makes one too large."""
    packed = io.BytesIO()
    with tarfile.open(fileobj=packed, mode="w:gz", compresslevel=6) as archive:
        for number, capture in enumerate(captures):
            document = {"format": FORMAT, "written_by": f"cpuaudit {__version__}", "hosts": [_plain(capture)]}
            content = json.dumps(document).encode()
            member = tarfile.TarInfo(MEMBER if len(captures) == 1 else f"{MEMBER}.{number}")
            member.size, member.mtime = len(content), int(time.time())
            archive.addfile(member, io.BytesIO(content))
    return packed.getvalue()


def _plain(capture: Capture) -> dict[str, Any]:
    return {
        "source": capture.source,
        "method": capture.method,
        "taken_at": capture.taken_at,
        "system": capture.system,
        "notes": capture.notes,
        "missing": [{"kind": each.kind and each.kind.value, "reason": each.reason} for each in capture.missing],
        "items": {kind.value: [item._asdict() for item in items] for kind, items in capture.items.items()},
        "own_pod_uid": capture.own_pod_uid,
        "earlier": capture.earlier and _plain(capture.earlier),
    }


def load(source: str, content: IO[bytes]) -> list[Capture]:
    data = content.read(limits.CAPTURE_BYTES + 1)
    if len(data) > limits.CAPTURE_BYTES:
        raise AuditError(f"{source} is {limits.over(limits.CAPTURE_BYTES, 'one member of a capture')}")
    try:
        document = json.loads(data)
        if document["format"] > FORMAT:
            raise AuditError(f"{source} is a capture of format {document['format']}; upgrade cpuaudit to read it")
        captures = [_capture(source, host) for host in document["hosts"]]
        if document["format"] < 3:
            for capture in captures:
                capture.add(Kind.OLD_FORMAT, Item(source, str(document["format"])))
        return captures
    except (ValueError, KeyError, TypeError, RecursionError, ParseError):
        raise AuditError(f"{source} is a damaged capture; take or copy it again") from None


def _capture(source: str, host: dict[str, Any]) -> Capture:
    def text(value: Any) -> str:
        return codec.read(str, value)

    capture = Capture(source, Method(host["method"]), notes=codec.read(list[str], host["notes"]))
    capture.taken_at, capture.system = (host[key] and text(host[key]) for key in ("taken_at", "system"))
    capture.missing = [Missing(each["kind"] and _KINDS[each["kind"]], text(each["reason"])) for each in host["missing"]]
    for kind in host["items"]:
        capture.items[_KINDS[kind]] = [
            Item(text(i["path"]), text(i["text"]), int(i["line"])) for i in host["items"][kind]
        ]
    capture.own_pod_uid = host.get("own_pod_uid") and text(host["own_pod_uid"])
    capture.earlier = host["earlier"] and _capture(source, host["earlier"])
    return capture
