"""Merges kubelet's flags and files as kubelet does: flags beat drop-ins, which beat its configuration file."""

from __future__ import annotations

import re
from collections.abc import Iterable
from dataclasses import dataclass

from cpuaudit.distributions.stock import Distribution
from cpuaudit.model.facts import Fact, Gap, Item
from cpuaudit.model.method import Method
from cpuaudit.node.parsed import ParsedEvidence
from cpuaudit.parsers import kubelet_config, systemd_unit
from cpuaudit.parsers.kubelet_config import COPIED_CONFIG, MERGED_BY_KEY
from cpuaudit.sources.capture import Capture
from cpuaudit.sources.evidence import Kind
from cpuaudit.sources.globs import expand_braces, glob_regex

Settings = dict[str, Fact[str]]  # by their flags' names
CPU_FLAGS = ("cpu-manager-policy", "reserved-cpus")


@dataclass(frozen=True)
class NextStart:
    """What kubelet would be given if it started now."""

    settings: Settings
    is_whole: bool  # all its configuration was read, so a setting that is absent has its default
    state_removal: Fact[str] | None  # the line of its unit that deletes the state file first
    gaps: tuple[Gap, ...]


def value_in(settings: Settings, key: str) -> str:
    return settings[key].value if key in settings else ""


def next_start(parsed: ParsedEvidence, distribution: Distribution) -> NextStart:
    capture = parsed.capture
    flags = kubelet_config.flags_in(capture.of(Kind.KUBELET_FLAGS))
    unit = systemd_unit.Unit(capture.of(Kind.KUBELET_FLAGS))
    unknown = {key: flag for key, flag in flags.items() if kubelet_config.has_unknown_variable(key, flag.value)}
    flags = {key: flag for key, flag in flags.items() if key not in unknown}
    if not capture.has_settings_files:  # a person may have left out any key
        files, has_all_files = capture.of(Kind.KUBELET_CONFIG), False
    else:
        files, has_all_files = _files_in_order(capture, flags, distribution)
    settings = {**_merged(files, by_key=capture.has_settings_files), **flags}

    gaps = [
        _about_variable(key, flag) for key, flag in unknown.items() if key not in ("hostname-override", "kubeconfig")
    ]
    gaps += (Gap(f"kubelet's unit takes flags from {path}, which was not read") for path in unit.unread_files)
    is_lost = "lost" in (parsed.status(Kind.KUBELET_FLAGS).outcome, parsed.status(Kind.KUBELET_CONFIG).outcome)
    lacks_flags = distribution.sets_cpus_by_flags and not any(key in settings for key in CPU_FLAGS)
    is_whole = has_all_files and not (gaps or is_lost or lacks_flags)
    if not has_all_files and capture.has_settings_files and capture.method is not Method.BUNDLE:
        gaps += _about_missing_file(flags)
    if distribution.sets_cpus_by_flags:
        gaps += _about_command_line(flags, settings)
    return NextStart(settings, is_whole, _state_removal(unit, flags), tuple(gaps))


def _files_in_order(capture: Capture, flags: Settings, distribution: Distribution) -> tuple[list[Item], bool]:
    """Return kubelet's configuration file and drop-ins, the weakest first, and whether those are all that it reads."""
    files = {item.path: item for item in capture.of(Kind.KUBELET_CONFIG) if item.text}
    main, folder = value_in(flags, "config"), value_in(flags, "config-dir").rstrip("/")
    copied = value_in(flags, COPIED_CONFIG)
    # Its whole command line says which files it reads. Without that, take those in the usual places.
    has_command_line = any(
        item.path.startswith("/proc/") and "--kubeconfig" in item.text for item in capture.of(Kind.KUBELET_FLAGS)
    )
    drop_ins = _drop_ins(files, folder) if folder or not has_command_line else []
    if not main and not has_command_line:
        main = next((path for path in files if ".d/" not in path and path != copied), "")
    if copied and distribution.copied_config:
        drop_ins = _with_copy(drop_ins, copied, distribution.copied_config)
    paths = list(filter(None, (main, *drop_ins)))
    found = [files[path] for path in paths if path in files]
    return found, len(found) == len(paths) and bool(paths or has_command_line)


def _drop_ins(paths: Iterable[str], folder: str) -> list[str]:
    """Return the files in kubelet's drop-in folder, or in any such folder if it names none."""
    return sorted(path for path in paths if (path.startswith(folder + "/") if folder else ".d/" in path))


def _with_copy(drop_ins: list[str], source: str, copy_name: str) -> list[str]:
    """Put a file in the place of the drop-in that it will be copied over."""
    names = {path: path.partition(".d/")[2] for path in drop_ins}
    before = [path for path in drop_ins if names[path] < copy_name]
    return [*before, source, *(path for path in drop_ins if names[path] > copy_name)]


def _merged(files: list[Item], *, by_key: bool) -> Settings:
    found: Settings = {}
    for item in files:
        for key, fact in kubelet_config.settings(item):
            is_added = by_key and key in MERGED_BY_KEY
            found[key] = Fact(f"{value_in(found, key)},{fact.value}", fact.evidence) if is_added else fact
    return found


def _state_removal(unit: systemd_unit.Unit, flags: Settings) -> Fact[str] | None:
    root = value_in(flags, "root-dir").rstrip("/")
    state = f"{root}/cpu_manager_state" if root else Distribution.paths.state
    for deleted in unit.deleted_files:
        if any(re.fullmatch(glob_regex(glob), state) for glob in expand_braces(deleted.value)):
            return deleted
    return None


def _about_variable(key: str, flag: Fact[str]) -> Gap:
    return Gap(f"{flag.evidence.file} gives kubelet --{key}={flag.value}, and no file that was read sets that variable")


def _about_missing_file(flags: Settings) -> list[Gap]:
    named = flags.get(COPIED_CONFIG) or flags.get("config")
    if named is None:
        return []
    flags_suffice = all(key in flags for key in CPU_FLAGS)
    return [Gap(f"kubelet's configuration {named.value} is missing or empty", vital=not flags_suffice)]


def _about_command_line(flags: Settings, settings: Settings) -> list[Gap]:
    """Report CPU flags that only the running kubelet has, where a file should have them too. That file was lost."""
    only_running = [key for key in CPU_FLAGS if key in flags and flags[key].evidence.file.startswith("/proc/")]
    if not only_running or value_in(settings, "cpu-manager-policy") != "static":
        return []
    return [Gap(f"no file gives kubelet --{only_running[0]}, so its next start could not be checked")]
