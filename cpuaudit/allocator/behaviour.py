"""How one kubelet decides, by its settings and version, and where cpuaudit cannot be sure of its answer."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import NamedTuple

from cpuaudit.allocator.demand import Demand
from cpuaudit.allocator.hints import REFUSING_POLICIES
from cpuaudit.distributions.interface import Version
from cpuaudit.model.facts import Gap
from cpuaudit.text import listing

OLDEST, NEWEST = (1, 24), (1, 36)  # the kubelets that are modelled
# Every option of the static policy, with the first kubelet that has it.
OPTIONS_SINCE = {
    "full-pcpus-only": (1, 22),
    "distribute-cpus-across-numa": (1, 23),
    "align-by-socket": (1, 25),
    "distribute-cpus-across-cores": (1, 31),
    "strict-cpu-reservation": (1, 32),
    "prefer-align-cpus-by-uncorecache": (1, 32),
}
# Until it is beta, an option needs the feature gate CPUManagerPolicyAlphaOptions.
_BETA_SINCE = {
    "full-pcpus-only": (1, 22),
    "distribute-cpus-across-numa": (1, 33),
    "strict-cpu-reservation": (1, 33),
    "prefer-align-cpus-by-uncorecache": (1, 34),
}
MODELLED_OPTIONS = frozenset({"full-pcpus-only", "distribute-cpus-across-numa", "strict-cpu-reservation"})
_COUNTS_PHYSICAL_CPUS_SINCE = (1, 27)
_SIDECARS_SINCE = (1, 29)
_PINS_POD_LEVEL_RESOURCES_SINCE = (1, 36)  # behind a feature gate


def alpha_options(options: Iterable[str] | None, version: Version | None) -> list[str]:
    """Return those of some options that a kubelet takes only with a feature gate, or may, if its version is unknown."""
    return sorted(each for each in options or () if each not in _BETA_SINCE or (version or OLDEST) < _BETA_SINCE[each])


class Unknown(NamedTuple):
    """Why the allocator has no answer."""

    reason: str
    is_unmodelled: bool = False  # as opposed to some evidence being missing
    fit_is_known: bool = False  # it bears on which CPUs a container gets, and not on whether it gets any
    covers_every_pod: bool = False  # and not only those that want CPUs of their own


@dataclass(frozen=True)
class Behaviour:
    """The settings by which a kubelet admits pods."""

    version: Version = NEWEST
    options: frozenset[str] = frozenset()
    topology_policy: str = "none"
    topology_scope: str | None = "container"  # None: unknown, and taken to be that
    has_memory_manager: bool = False
    aligns_isolated_cpus: bool = False  # their device plugin tells the topology manager where they are
    unknown: Unknown | None = None
    assumptions: tuple[Gap, ...] = ()  # where a default stands in for missing evidence

    @property
    def wants_whole_cores(self) -> bool:
        return "full-pcpus-only" in self.options

    @property
    def counts_physical_cpus(self) -> bool:
        return self.version >= _COUNTS_PHYSICAL_CPUS_SINCE

    @property
    def refuses_by_topology(self) -> bool:
        return self.topology_policy in REFUSING_POLICIES

    def why_unknown(self, demand: Demand) -> Unknown | None:
        """Say why there is no answer for this pod, if there is none."""
        if self.unknown and (self.unknown.covers_every_pod or demand.pinned_claims):
            return self.unknown
        if any(claim.pool == "unknown" for claim in demand.claims):
            return Unknown("only the API has the pod's requests; give --kubeconfig or --kube-json")
        if self.version < _SIDECARS_SINCE and any(claim.kind == "sidecar" for claim in demand.pinned_claims):
            return Unknown("cpuaudit does not model sidecars before kubelet 1.29", is_unmodelled=True)
        if self.version >= _PINS_POD_LEVEL_RESOURCES_SINCE and demand.has_pod_level_resources:
            return Unknown("from kubelet 1.36 a feature gate can pin pod-level resources", is_unmodelled=True)
        return None

    def doubts(self, demand: Demand) -> tuple[Gap, ...]:
        """Say what could make kubelet's answer differ from that given for a pod that is admitted."""
        return (*self._other_managers(demand), *self.assumptions_for(demand)) if demand.pinned_claims else ()

    def assumptions_for(self, demand: Demand) -> tuple[Gap, ...]:
        """Say what was assumed for a pod that wants CPUs of its own. Unlike devices, these could undo a refusal too."""
        if self.topology_scope is None and self.topology_policy != "none" and len(demand.pinned_claims) > 1:
            text = "this old capture lacks the topology manager's scope, which is assumed to be `container`"
            return (*self.assumptions, Gap(text, vital=self.refuses_by_topology))
        return self.assumptions

    def _other_managers(self, demand: Demand) -> Iterator[Gap]:
        if self.topology_policy == "none":
            return
        effect = "may get other CPUs, or be refused" if self.refuses_by_topology else "may get other CPUs"
        if demand.devices:
            text = f"its devices ({listing(demand.devices)}) also steer the choice of NUMA node, so it {effect}"
            yield Gap(text, vital=self.refuses_by_topology)
        if self.has_memory_manager and demand.is_guaranteed:
            text = f"the memory manager also steers the choice of NUMA node, so it {effect}"
            yield Gap(text, vital=self.refuses_by_topology)
