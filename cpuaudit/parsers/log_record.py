"""What surrounds a message in kubelet's log: syslog's prefix, klog's header, and the records that others wrap it in.

2026-01-05T10:00:00.000 worker-0 kubelet[77]: info I0105 10:00:00.000000 77 policy_static.go:253] MESSAGE
{"ts":1690001513203.1,"caller":"state/state_mem.go:80","msg":"MESSAGE",...}
"""

from __future__ import annotations

import json
import re
from datetime import datetime, timezone
from functools import lru_cache

_CLOCK = r"\d\d:\d\d:\d\d\S*"
_SOURCE = re.compile(r"\w\.go:\d+\] ?")  # the end of klog's header
_KLOG_TIME = re.compile(r"\b[IWEF](\d\d)(\d\d) ?(\d\d:\d\d:\d\d\.\d+)")
_ISO_TIME = re.compile(r"\d{4}-\d\d-\d\d[T ]\d\d:\d\d:\d\d(?:\.\d{1,6})?")
_HOST = re.compile(rf"{_CLOCK} ([A-Za-z0-9][\w.-]*) [\w./-]+(?:\[\d+\])?: ")
# The program that syslog says wrote a line: NAME[PID], or a NAME after the time and the host, as in RFC 5424 too.
_TAG = re.compile(rf"(?<![^\s\[])([^\s\[]+)\[(\d+)\]: |{_CLOCK} [\w.-]+ ([\w./()-]+)(?::| \S+ \S+ -) ")
_PROSE_AFTER_CLOCK = re.compile(rf"""{_CLOCK}(?:(?: +\S+){{5}}| [^{{]*["'=])""")
_KUBELETS = r"kubelet(?:-wrapper)?|kubelite|kubenswrapper|hyperkube|k3s(?:-agent)?|rke2|k0s|microshift"
_OWN_TAG = re.compile(rf"(?:{_KUBELETS})$")
_LAUNCHERS_TAG = re.compile(rf"{_KUBELETS}|^(?:docker|podman|runc|rkt|(?:ba)?sh|[0-9a-f]{{12}})$|\.sh$")
_KUBELETS_HEADER = re.compile(
    r"(?:\w+ )?[IWEF]\d{4} \S+ +(\d+) (?:kubelet|run|server|\w+_manager|policy_\w+|state_\w+)\.go:"
)
_INDENTATION = re.compile(r"(?:info )?(?:\s|#011)")
# The record of k0s or k3s, and that of Docker's log file.
_WRAPPER = re.compile(
    r'time="[^"]*" level=\w+ msg="(?=kubelet |.*component=kubelet)((?:[^"\\]|\\.)*)"|\{"log":"((?:[^"\\]|\\.)*?)\\n"'
)


def unwrapped(line: str) -> str:
    """Take kubelet's record out of the one that another program wrapped it in."""
    wrapper = _WRAPPER.search(line) if ' msg="' in line or '{"log"' in line else None
    return line[: wrapper.start()] + re.sub(r"\\(.)", r"\1", wrapper[1] or wrapper[2] or "") if wrapper else line


def as_klog(line: str) -> str:
    """Rewrite a JSON record as klog would have printed it. Any other line stays as it is."""
    if '"msg"' not in line:
        return line.rstrip()
    try:
        record = json.loads(line[line.index("{") :])
        parts = [f'{record.pop("caller", "")}] "{record.pop("msg")}"']
    except (ValueError, KeyError, RecursionError):
        return line
    for key, value in sorted(record.items(), key=lambda pair: pair[0] != "err"):
        if isinstance(value, dict) and "name" in value:
            value = f"{value.get('namespace')}/{value['name']}"
        parts.append(f"{key}={json.dumps(value)}")
    return " ".join(parts)


def message_start(line: str) -> int:
    """Return where a line's message begins: after klog's header, or else after syslog's prefix."""
    before = _SOURCE.search(line) or _tag_of(line)
    return before.end() if before else 0


def is_kubelets(line: str) -> bool:
    """Return whether kubelet may have written a line. Other programs quote it, among their own secrets."""
    tag = _tag_of(line)
    record = tag or _KLOG_TIME.search(line)
    if record and _PROSE_AFTER_CLOCK.search(line, 0, record.start()):
        return False
    if tag is None or _OWN_TAG.search(tag[1] or tag[3]):
        return True
    # A program that starts kubelet lends it its name. If it execs kubelet, the process ID is the same too.
    header = _KUBELETS_HEADER.match(line, tag.end())
    return header is not None and (header[1] == tag[2] or bool(_LAUNCHERS_TAG.search(tag[1] or tag[3])))


def is_continuation(line: str) -> bool:
    """Return whether a line is indented, as the rest of a value that klog spread over several lines is."""
    tag = _tag_of(line)
    return bool(_INDENTATION.match(line, tag.end() if tag else 0))


@lru_cache(maxsize=16)  # several questions are asked of each line in a row
def _tag_of(line: str) -> re.Match[str] | None:
    source = _SOURCE.search(line)
    return _TAG.search(line, 0, source.start() if source else 200)


def time_of(line: str) -> str | None:
    """Return when a line was written, in a form that sorts. Without a prefix klog gives no year."""
    if match := _ISO_TIME.search(line, 0, 120):
        return match[0].replace(" ", "T")
    if match := _KLOG_TIME.search(line):
        return f"{match[1]}-{match[2]} {match[3]}"
    if match := re.search(r'"ts":(\d{13})', line):
        return datetime.fromtimestamp(int(match[1]) / 1000, timezone.utc).isoformat()[:23]
    return None


def host_of(line: str) -> str | None:
    match = _HOST.search(line, 0, 200)
    return match[1] if match else None
