"""Makes the commands that complete a paste, from the evidence list. They only read, and print only listed keys."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from shlex import quote

from cpuaudit.parsers import kubelet_log
from cpuaudit.sources import cgroup_tree, evidence, kernel, sampling
from cpuaudit.sources.capture import Capture
from cpuaudit.sources.evidence import EvidenceSpec, How

# The last line that they print. It shows that a paste has all of a host's containers.
END_MARK = "end of all the evidence for cpuaudit"
EARLIER_END_MARK = "end of the evidence for cpuaudit"  # of the commands of release 1.1, which left out settings files
NUMBERED = (evidence.FLAGS.shown, evidence.CONFIG.shown)  # several parts of one line may match, so each has its number
_LOG_LINES = 2000


def commands(capture: Capture) -> tuple[str, ...]:
    """Return the commands for one host. They also read any file that kubelet's flags in the Capture name."""
    specs = sampling.following_flags(evidence.SAMPLE, capture)
    has_their_output = capture.pasted and capture.has_settings_files and capture.of(evidence.Kind.STATE)
    read = {item.path for items in capture.items.values() for item in items}
    if has_their_output and all(spec in evidence.SAMPLE or spec.patterns in read for spec in specs):
        return ()  # running them again would add nothing
    return ("date -Iseconds", *_files(specs), _cgroups(specs), *_processes(), _log(), f"echo {END_MARK}")


def _as_root(script: str, pattern: str = "") -> str:
    """Run a script in a shell of root's, since only that can expand a glob in kubelet's folders. $0 is the pattern."""
    return f"sudo nice bash -c {quote(script)}" + (f" {quote(pattern)}" if pattern else "")


def _files(specs: Sequence[EvidenceSpec]) -> Iterator[str]:
    by_pattern: dict[str, list[str]] = {}
    for spec in specs:
        if spec.how is How.LISTING:
            yield _as_root(f"ls -d {spec.patterns} 2>&- | cat")
        elif spec.hidden:
            script = f'[ ! -f {spec.patterns} ] || sed -E "s/$0//g" {spec.patterns} | grep -H --label={spec.patterns} .'
            yield _as_root(script, spec.hidden)
        elif spec.how is How.FILE:
            by_pattern.setdefault(spec.shown or spec.grep, []).append(spec.patterns)
    for pattern, paths in by_pattern.items():
        options = '-sH ""' if not pattern else f'-sH{"n" if pattern in NUMBERED else ""}oE -e "$0"'
        yield _as_root(f"grep {options} {' '.join(paths)}", pattern)


def _cgroups(specs: Sequence[EvidenceSpec]) -> str:
    trees = " -o ".join(f"-path {quote(tree)}" for tree in cgroup_tree.POD_TREES)
    # The processes' own files show which cgroups have members.
    wanted = (spec for spec in specs if spec.how is How.CGROUP and spec is not evidence.CGROUP_MEMBERS)
    names = (name for spec in wanted for name in spec.patterns.split())
    tests = " -o ".join(f"-name {name}" for name in names)
    return f"sudo nice find {cgroup_tree.MOUNT}/ \\( {trees} \\) \\( {tests} \\) -type f -exec grep -sH . {{}} +"


def _processes() -> Iterator[str]:
    yield _as_root(
        f'grep -sHE "^0::|cpuset|name=systemd|{kernel.STATUS_KEYS}" /proc/[0-9]*/{{cgroup,status}}; '
        f"grep -sH ^{kernel.MASK_KEY}: /proc/[0-9]*/task/*/status"
    )
    yield _as_root(
        f'for s in $(grep -slE "^Name:.({kernel.KUBELET_NAMES})$" /proc/[0-9]*/status); do f=${{s%/*}}/cmdline; '
        'tr "\\0" " " <$f | grep -HnoE --label=$f -e "$0"; done',
        evidence.FLAGS.shown,
    )


def _log() -> str:
    logs = f"cat {evidence.LOGS.patterns} 2>&-; journalctl -qb -o short-iso {evidence.JOURNAL_UNITS} 2>&-"
    return _as_root(f'({logs}) | grep -aE -e "$0" | tail -n {_LOG_LINES}', kubelet_log.SHOWN)
