import pytest

from cpuaudit.model.facts import Item
from cpuaudit.model.method import Method
from cpuaudit.model.policy import Policy
from cpuaudit.node import build_node
from cpuaudit.parsers import kube
from cpuaudit.sources import evidence, sampling
from cpuaudit.sources.capture import Capture
from cpuaudit.sources.evidence import Kind
from cpuaudit.sources.host.local import LocalReader


@pytest.fixture
def build(tmp_path):
    """Builds the Node of a described host, with a kube-cpusets table and the API's objects if asked."""

    def node_of(host, policy=None, *, table=None, api=False):
        reader = LocalReader(str(host.write(tmp_path / "host")))
        capture = sampling.sample(reader, Capture("host", Method.FOLDER), (*evidence.SAMPLE, evidence.LOGS))
        if table:
            capture.add(Kind.KUBE_CPUSETS, Item("kube-cpusets.txt", table))
        return build_node(capture, policy or Policy(), kube.parse(host.objects()["items"]) if api else None)

    return node_of
