"""What to scan, and how: the options that the commands and the Python API share."""

from __future__ import annotations

from dataclasses import dataclass, field

from cpuaudit.policy import Policy
from cpuaudit.result import FailOn
from cpuaudit.sources.address import SshOptions


@dataclass(frozen=True)
class Request:
    targets: tuple[str, ...] = ()
    local: bool = False
    demo: bool = False
    hosts_file: str | None = None
    cluster: bool = False
    selector: str | None = None
    policy: Policy = field(default_factory=Policy)
    fail_on: FailOn = "error"
    kubeconfig: str | None = None
    context: str | None = None
    kube_json: tuple[str, ...] = ()
    no_api: bool = False
    root: str | None = None
    ssh: SshOptions = field(default_factory=SshOptions)
    jobs: int = 32
    timeout: float = 120
