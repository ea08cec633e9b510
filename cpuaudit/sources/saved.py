"""The file that `cpuaudit capture` writes: a gzipped tar with one JSON member."""

from __future__ import annotations

import io
import json
import tarfile
import time
from typing import Any

from cpuaudit import __version__, codec
from cpuaudit.capture import Capture, Item, Kind, Missing
from cpuaudit.errors import AuditError, ParseError

FORMAT = 1
MEMBER = "cpuaudit-capture.json"


def dump(captures: list[Capture]) -> bytes:
    document = {"format": FORMAT, "written_by": f"cpuaudit {__version__}", "hosts": list(map(_plain, captures))}
    content = json.dumps(document, indent=1).encode()
    member = tarfile.TarInfo(MEMBER)
    member.size, member.mtime = len(content), int(time.time())
    packed = io.BytesIO()
    with tarfile.open(fileobj=packed, mode="w:gz") as archive:
        archive.addfile(member, io.BytesIO(content))
    return packed.getvalue()


def _plain(capture: Capture) -> dict[str, Any]:
    return {
        "source": capture.source,
        "method": capture.method,
        "taken_at": capture.taken_at,
        "system": capture.system,
        "notes": capture.notes,
        "missing": [missing._asdict() for missing in capture.missing],
        "items": {kind.value: [item._asdict() for item in items] for kind, items in capture.items.items()},
        "earlier": capture.earlier and _plain(capture.earlier),
    }


def load(source: str, content: bytes) -> list[Capture]:
    try:
        document = json.loads(content)
        if document["format"] > FORMAT:
            raise AuditError(f"{source} is a capture of format {document['format']}; upgrade cpuaudit to read it")
        return [_capture(source, host) for host in document["hosts"]]
    except (ValueError, KeyError, TypeError, RecursionError, ParseError):
        raise AuditError(f"{source} is a damaged capture; take or copy it again") from None


def _capture(source: str, host: dict[str, Any]) -> Capture:
    def text(value: Any) -> str:
        return codec.read(str, value)

    capture = Capture(source, text(host["method"]), notes=codec.read(list[str], host["notes"]))
    capture.taken_at, capture.system = (host[key] and text(host[key]) for key in ("taken_at", "system"))
    capture.missing = [Missing(each["kind"] and Kind(each["kind"]), text(each["reason"])) for each in host["missing"]]
    for kind in host["items"]:
        capture.items[Kind(kind)] = [
            Item(text(i["path"]), text(i["text"]), int(i["line"])) for i in host["items"][kind]
        ]
    capture.earlier = host["earlier"] and _capture(source, host["earlier"])
    return capture
