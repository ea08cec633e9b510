"""All that is particular to a Kubernetes distribution, in one module each. stock.py has what they can override."""

from __future__ import annotations

from cpuaudit.distributions.eks import Eks
from cpuaudit.distributions.interface import Traces
from cpuaudit.distributions.k0s import K0s
from cpuaudit.distributions.microk8s import MicroK8s
from cpuaudit.distributions.openshift import OpenShift
from cpuaudit.distributions.rancher import Rancher
from cpuaudit.distributions.starlingx import StarlingX
from cpuaudit.distributions.stock import Distribution

# StarlingX comes last, because it can be recognised by its kubelet's behaviour alone.
_DISTRIBUTIONS = (OpenShift, Rancher, K0s, MicroK8s, Eks, StarlingX)


def every_distribution(field: str) -> str:
    """Join one field of all the distributions' Paths, the stock one first.

    A host is read before its distribution is known, so every reader looks in all of them.
    """
    return " ".join(filter(None, (getattr(each.paths, field) for each in (Distribution, *_DISTRIBUTIONS))))


def identify(traces: Traces) -> Distribution:
    """Return the first distribution that recognises a host, or else a stock kubelet."""
    return next((each for each in _DISTRIBUTIONS if each.recognises(traces)), Distribution)(traces)
