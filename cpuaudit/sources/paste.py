"""Finds the evidence in text that a person pasted: a bug report, a terminal session, a log or a state file."""

from __future__ import annotations

import json
import re
from collections.abc import Iterator
from dataclasses import dataclass, field

from cpuaudit.capture import Capture, Item, Kind, Missing
from cpuaudit.errors import AuditError, UsageError
from cpuaudit.parsers import kube_cpusets, kubelet_log, platform
from cpuaudit.text import listing

# What browsers, mail programs and terminals do to text on its way into a paste.
_COLOUR = re.compile(r"\x1b\[[0-9;?]*[mKhl]|\x1b\]0;[^\x07\n]*\x07(?=\S*[\w\[])")
_QUOTING = re.compile(r"(?m)^(?:> ?)+")
_LOOKALIKES = re.compile("[\xa0\u202f\ufffd“”\u200b\ufeff]")
_PLAIN = {"“": '"', "”": '"', "\u200b": "", "\ufeff": ""}

_PROMPT = re.compile(r"\s*(?:\(\S+\) )?(?:\[[\w.-]+@([\w.-]+)[ :][^\]]*\]|(?:[\w.-]+@)?([\w.-]+):[~/]\S*)\s?[$#](.*)")
_LOG_LINE = re.compile(r"\w\.go:\d+|\d\d:\d\d:\d\d")
_STARTS_RECORD = re.compile(r'\s*(?:\S+: ?)?(?:\d{4}-\d\d-\d\d[T ]\d|[A-Z][a-z]{2} +\d+ \d\d:|[IWEF]\d{4} \d|\{"ts")')
_OPENING = re.compile(r'\{\s*(?:$|"\w+"\s*:)')
_JSON_LINE = re.compile(r'\s*(?:["{}]|//|\.\.\.|$)')
_LOG_NAME = re.compile(r"[^_]+_[^_]+_[^_]+-[0-9a-f]{64}\.log")
_MOST_WRAPS = 8


@dataclass
class Text:
    """What one file holds."""

    name: str
    states: list[Item] = field(default_factory=list)
    log: list[tuple[int, str]] = field(default_factory=list)
    others: list[tuple[Kind, Item]] = field(default_factory=list)
    missing: list[Missing] = field(default_factory=list)
    host: str | None = None


def read(name: str, raw: str) -> Text:
    if not raw.strip():
        raise AuditError(f"{name} is empty; give a state file, a log, or a paste of them")
    if re.match(r'\s*\{\s*"schema"', raw):
        raise AuditError(f"{name} is a saved result; show it with `cpuaudit report`")
    cleaned = _LOOKALIKES.sub(lambda match: _PLAIN.get(match[0], " "), _COLOUR.sub("", raw))
    lines = _QUOTING.sub("", re.sub(r"\r+\n?", "\n", cleaned)).split("\n")
    text = Text(name, list(_states(name, lines)), list(_log_lines(lines)), list(_others(name, lines)))
    if not text.states and '"defaultCpuSet"' in cleaned:
        text.missing.append(Missing(Kind.STATE, f"the state file in {name} has lost its beginning; paste all of it"))
    _distrust_last_line(text, lines)
    _keep_one_host(text, _prompt_host(lines, text.states[-1].line if text.states else len(lines)))
    return text


def from_log(name: str, kept: str) -> Text:
    """For a log too large to be a paste, already cut down to numbered lines."""
    text = Text(name, log=list(Item(name, kept).kept_lines()))
    _keep_one_host(text, None)
    return text


def capture_of(texts: list[Text]) -> Capture:
    """Files given together are one host."""
    names = listing(text.name for text in texts)
    if not any(text.states or text.log or text.missing or _has(text, Kind.KUBE_CPUSETS) for text in texts):
        raise AuditError(f"found no state file, CPU manager log line or kube-cpusets table in {names}; check the file")
    hosts = {_short(text.host): text.host for text in texts if text.host}
    if len(hosts) > 1:
        raise UsageError(f"{names} are from different hosts ({listing(hosts)}); scan each host's files on their own")
    with_state = [text for text in texts if text.states]
    if len({_meaning(text.states[-1].text) for text in with_state}) > 1:
        raise UsageError(
            f"{listing(text.name for text in with_state)} hold different state files; scan them one at a time"
        )
    capture = Capture(", ".join(text.name for text in texts), "paste")
    for text in texts:
        capture.missing += text.missing
        if not (text.states or text.log or text.others or text.missing):
            capture.missing.append(Missing(Kind.LOG, f"{text.name} holds nothing about the CPU manager"))
        capture.add(Kind.LOG, Item(text.name, "\n".join(f"{number}:{line}" for number, line in text.log)))
        for kind, item in [*text.others, *((Kind.STATE, state) for state in text.states[-1:])]:
            capture.add(kind, item)
        if len(text.states) > 1:
            capture.notes.append(
                f"{text.name} holds {len(text.states)} state files; the last, at line {text.states[-1].line}, counts"
            )
    for host in hosts.values():
        capture.add(Kind.HOSTNAME, Item(capture.source, host))
    return capture


def _has(text: Text, kind: Kind) -> bool:
    return any(found is kind for found, _ in text.others)


def _short(host: str) -> str:
    return host.partition(".")[0].lower()


def _meaning(state: str) -> str:
    try:
        return json.dumps(json.loads(state), sort_keys=True)
    except (ValueError, RecursionError):
        return state


def _states(name: str, lines: list[str]) -> Iterator[Item]:
    index = 0
    while index < len(lines):
        opening = _OPENING.search(lines[index]) if "{" in lines[index] else None
        if not opening or ".go:" in lines[index]:
            index += 1
            continue
        first = index
        block, index = _json_block(lines, first, opening.start())
        is_state = re.search(r'(?i)"(defaultCpuSet|policyName)"|\A\{\s*"checksum"', block)
        if is_state and '"machineState"' not in block:  # that one is the memory manager's
            yield Item(name, block, first + 1)


def _json_block(lines: list[str], first: int, column: int) -> tuple[str, int]:
    """From an opening brace to its match, or to where the JSON stops. Also the index of the next line."""
    parts: list[str] = []
    depth = 0
    is_wrapped = len(lines[first].rstrip()) - column > 1 and '": ' not in lines[first]
    for index in range(first, len(lines)):
        line = lines[index][column:] if index == first else lines[index]
        continues = re.fullmatch(r"\s*\S+\s*|\S*\}\S.*", line) if is_wrapped else None
        starts_another = index > first and re.match(r'\s*\{\s*"(policyName|checksum)|\{\s*$', line)
        if index > first and (starts_another or not (continues or _JSON_LINE.match(line))):
            return "".join(parts), index
        line = line.strip() if is_wrapped else line + "\n"
        for brace in re.finditer("[{}]", line):
            depth += 1 if brace[0] == "{" else -1
            if depth == 0:
                return "".join(parts) + line[: brace.end()], index + 1
        parts.append(line)
    return "".join(parts), len(lines)


def _log_lines(lines: list[str]) -> Iterator[tuple[int, str]]:
    for index, line in enumerate(lines):
        if not (_LOG_LINE.search(line) or "cpumanager" in line) or _PROMPT.match(line):
            continue
        is_a_continuation = not _STARTS_RECORD.match(line) and _is_within_record(lines, index)
        if not is_a_continuation and (whole := _unwrapped(lines, index)):
            yield index + 1, whole


def _is_within_record(lines: list[str], index: int) -> bool:
    """Whether the line before opens a record whose prefix alone filled it."""
    before = lines[index - 1] if index else ""
    return (
        bool(_STARTS_RECORD.match(before))
        and not kubelet_log.parse(before[: kubelet_log.LONGEST_LINE])
        and "] " not in before.partition("]: ")[2]
    )


def _unwrapped(lines: list[str], index: int) -> str | None:
    """Join the lines that follow, as far as each adds to what the record says."""
    best = joined = lines[index].strip()[: kubelet_log.LONGEST_LINE]
    for line in lines[index + 1 : index + 1 + _MOST_WRAPS]:
        if not line.strip() or _STARTS_RECORD.match(line) or _PROMPT.match(line) or _OPENING.match(line):
            break
        if kubelet_log.parse(best) and any(needle in line for needle in ("[cpumanager]", ".go:")):
            break
        joined = (joined + line.strip())[: kubelet_log.LONGEST_LINE]
        lengthens_list = re.fullmatch(r"[\d,-]+", line.strip()) and re.search(r"cpuset=[\d,-]+$", joined)
        if lengthens_list or _substance(joined) > _substance(best):
            best = joined
    return best if _substance(best) else None


def _substance(line: str) -> int:
    event = kubelet_log.parse(line) if any(needle in line for needle in kubelet_log.NEEDLES) else None
    return 0 if event is None else 1 + sum(map(bool, (*event.who[:5], event.cpus, event.detail)))


def _distrust_last_line(text: Text, lines: list[str]) -> None:
    """Text that stops inside an open CPU list may have been cut there, unless another line has that list."""
    if not text.log or not lines[-1].strip() or not text.log[-1][1].endswith(lines[-1].strip()):
        return
    number, line = text.log[-1]
    open_list = re.search(r"cpuset=[\d,-]+$", line)
    if open_list and not any(other.endswith(open_list[0]) for _, other in text.log[:-1]):
        text.log[-1] = (number, line + ">")  # as a pager marks a line that it cut
        reason = f"{text.name} stops inside a CPU list; if line {number} is whole, end it with a newline"
        text.missing.append(Missing(Kind.LOG, reason))


def _others(name: str, lines: list[str]) -> Iterator[tuple[Kind, Item]]:
    whole = "\n".join(lines)
    if "pod.name" in whole and "container.id" in whole:
        yield Kind.KUBE_CPUSETS, Item(name, kube_cpusets.keep_table(whole))
    if settings := platform.keep_settings(whole):
        yield Kind.PLATFORM, Item(name, settings)
    if ".log" in whole:
        links = {word.rpartition("/")[2] for word in whole.split() if word.endswith(".log")}
        yield from (
            (Kind.LOG_NAMES, Item(f"/var/log/containers/{link}", ""))
            for link in sorted(links)
            if _LOG_NAME.fullmatch(link[:300])
        )


def _prompt_host(lines: list[str], before_line: int) -> str | None:
    prompts = filter(None, (_PROMPT.match(line[:500]) for line in reversed(lines[:before_line])))
    prompt = next(prompts, None)
    if prompt is None or re.search(r"\b(ssh|kubectl|oc|talosctl)\b|var/extra|_\d{8}\.\d{6}", prompt[0]):
        return None  # the command read another machine's file
    return prompt[1] or prompt[2]


def _keep_one_host(text: Text, prompt_host: str | None) -> None:
    hosts = [kubelet_log.host_of(line) for _, line in text.log]
    logged = [host for host in hosts if host and host != "localhost"]
    text.host = (prompt_host if text.states else None) or (logged[-1] if logged else prompt_host)
    others = {host for host in logged if text.host and _short(host) != _short(text.host)}
    if others:
        text.log = [line for line, host in zip(text.log, hosts) if host not in others]
        reason = f"{text.name} also has log lines of {listing(sorted(others))}, which were not judged; split it by host"
        text.missing.append(Missing(None, reason))
