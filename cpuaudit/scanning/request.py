"""What to scan, and how: the options that the commands and the Python API share."""

from __future__ import annotations

import re
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, NamedTuple

from cpuaudit.errors import UsageError
from cpuaudit.model.policy import Policy
from cpuaudit.transports.address import SshOptions

if TYPE_CHECKING:
    from cpuaudit.model.report import FailOn


class Allowance(NamedTuple):
    """How many hosts may be unreachable: a number, or a percentage of all."""

    amount: float
    is_percentage: bool

    @staticmethod
    def parse(text: str) -> Allowance:
        if not re.fullmatch(r"\d{1,6}|(100|\d\d?(\.\d+)?)%", text):
            raise UsageError(
                f"--allow-unreachable takes a number of hosts or a percentage, such as 3 or 2%, not {text!r}"
            )
        return Allowance(float(text.rstrip("%")), text.endswith("%"))

    def of(self, hosts: int) -> int:
        return int(self.amount * hosts / 100 if self.is_percentage else self.amount)


@dataclass(frozen=True)
class Request:
    """One run's targets and options."""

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
    jobs: int = 64
    timeout: float = 120
    subclouds: bool = False
    subcloud_patterns: tuple[str, ...] = ()  # that choose among the subclouds
    inventory: str | None = None
    allow_unreachable: Allowance | None = None
    debug_pods: bool = False
    debug_image: str = "busybox:1.36"
    debug_namespace: str | None = None  # by default the context's
    sample_seconds: float = 0  # how long each host is watched, beyond the timeout
    policy_file: str | None = None  # where `policy` came from

    @property
    def scans_subclouds(self) -> bool:
        """Whether dcmanager is asked for its subclouds. A pattern implies --subclouds."""
        return self.subclouds or bool(self.subcloud_patterns)

    @property
    def given_policy(self) -> Policy | None:
        """The policy, if there is a file of it. Without one, a saved result keeps its own."""
        return self.policy if self.policy_file else None

    @property
    def names_more_than_targets(self) -> bool:
        """Whether an option names something to scan."""
        return bool(
            self.local or self.demo or self.hosts_file or self.cluster or self.scans_subclouds or self.inventory
        )

    @property
    def input_files(self) -> tuple[str | None, ...]:
        """Every path that the run may read, which no output may overwrite."""
        named = (self.hosts_file, self.inventory, self.policy_file, self.kubeconfig, self.ssh.config, self.root)
        return (*self.targets, *self.kube_json, *self.ssh.identities, *named)

    def refuse_contradictions(self) -> None:
        if self.selector and not self.cluster:
            raise UsageError("--selector chooses among the nodes of --cluster; give that too")
        if self.selector and self.kube_json:
            raise UsageError("--selector is evaluated by the API, so it cannot be used with --kube-json")
        finds_nodes_by_api = self.cluster or self.debug_pods
        if self.no_api and (self.kube_json or (not finds_nodes_by_api and (self.kubeconfig or self.context))):
            raise UsageError("--no-api contradicts --kubeconfig, --context and --kube-json; drop one")
        if self.debug_pods and (self.local or self.scans_subclouds or self.inventory or self.ssh.via):
            raise UsageError(
                "--debug-pods reaches one cluster's nodes; drop --local, --subclouds, --inventory and --via"
            )
        if not self.debug_pods and (self.debug_namespace or self.debug_image != Request.debug_image):
            raise UsageError("--debug-image and --debug-namespace are for --debug-pods; give that too")
