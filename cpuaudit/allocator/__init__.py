"""Gives kubelet's own answer to a pod: each container's CPUs, or the reason for refusing it.

admission.py has the steps. packing.py and spreading.py choose CPUs, hints.py chooses NUMA nodes, and isolated.py
chooses StarlingX's isolated CPUs. build.py sets an Allocator up from a host's evidence.
"""

from cpuaudit.allocator.admission import Admission, Allocator
from cpuaudit.allocator.build import allocator_of
from cpuaudit.allocator.demand import Demand

__all__ = ["Admission", "Allocator", "Demand", "allocator_of"]
