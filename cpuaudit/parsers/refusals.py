"""The lines with which kubelet refuses to start, and the cause that each names.

"Failed to start ContainerManager" err="start memory manager error: the expected machine state is different"
failed to run Kubelet: could not restore state from checkpoint: checkpoint is corrupted
"""

from __future__ import annotations

import re
from enum import Enum, auto

PATTERN = (
    r"Failed to start (?:ContainerManager|cAdvisor)|[fF]ailed to (?:run [kK]ubelet|load [kK]ubelet config file)"
    r'|"command failed" err=(?:<|"failed to (?:\w+ [kK]ubelet|set feature gates))'
    r"|start (?:cpu|memory) manager error|[fF]ailed to initialize (?:cpu|memory) manager|[pP]olicy start error"
    r'|[sS]tatic policy invalid state|"[iI]nvalid state, please drain|\[cpumanager\].{0,200}please drain'
    r'|(?:manager.go:\d+\] "C|\[cpumanager\] c)ould not initialize (?:pod allocation )?checkpoint'
    r"|could not restore state from checkpoint"
    r"|unable to determine reserved CPU resources|static policy requires systemreserved"
)


class RefusalCause(Enum):
    """What made kubelet refuse to start, which decides the remedy."""

    NO_RESERVATION = auto()
    MEMORY_STATE = auto()  # the memory manager's state file
    CPUSET = auto()  # it could not write the cpuset of the pods' root cgroup
    CPU_STATE = auto()  # the CPU manager's state file
    OTHER = auto()


# The first that matches counts. A manager is created from the settings, and only then reads its state.
_CAUSES = {
    "unable to determine reserved CPU|static policy requires systemreserved": RefusalCause.NO_RESERVATION,
    "initialize memory manager": RefusalCause.OTHER,
    "(?i)memory ?_?manager": RefusalCause.MEMORY_STATE,
    r"cpuset\.(?:cpus|mems)": RefusalCause.CPUSET,
    "(?i)start cpu manager error|policy start error|invalid state|state checkpoint policy": RefusalCause.CPU_STATE,
    "(?i)cpu ?_?manager.*(?:checkpoint|state)": RefusalCause.CPU_STATE,
    # In old releases it was the only manager with a checkpoint, so they do not name it.
    r'restore state from checkpoint: checkpoint is corrupted(?:\\n|#012|"|$)': RefusalCause.CPU_STATE,
}


def cause_in(line: str) -> RefusalCause:
    return next((cause for pattern, cause in _CAUSES.items() if re.search(pattern, line)), RefusalCause.OTHER)


def reason_in(message: str) -> str:
    """Return kubelet's own words for why it would not start. Empty if they are on the lines that follow."""
    if message.endswith("err=<"):
        return ""
    quoted = re.search(r'err="((?:[^"\\]|\\.)*)', message)
    reason = quoted[1].replace('\\"', '"') if quoted else message
    openings = r"(?:run Kubelet|start cpu manager error|initialize cpu manager|invalid state|policy start error): "
    return re.sub(
        r"^(?:info )?(?:#011|\s)*(?:\[cpumanager\] )?|,? ?(?:\\n)?[pP]lease drain.*",
        "",
        re.split(openings, reason)[-1].strip(),
    )
