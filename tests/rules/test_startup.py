"""Each check that kubelet makes at its start, on a host that fails that check alone."""

import pytest

from tests.support.hosts import STATE, Container, Host, state_file

CONFIG = "var/lib/kubelet/config.yaml"
STATIC = "kind: KubeletConfiguration\ncpuManagerPolicy: static\n"
UPF = Container("telco/upf-0", entry="4-5", limit="2")


def stock(**settings):
    return Host([UPF], release=None, **settings)


def refusals(report):
    return [each.message for each in report.findings if each.rule == "kubelet-will-not-restart"]


CHECKS = {
    "its state file is corrupt: line 1 is not valid JSON": stock(files={STATE: "garbage"}),
    "the state file does not match its checksum": stock(
        files={STATE: state_file("0-3,6-15", {UPF.uid: {"main": "4-5"}})[:-2] + "}"}
    ),
    "its policy is none, but the state file's is static": stock(configured_policy="none"),
    "the static policy needs reserved CPUs, and none are set": stock(files={CONFIG: STATIC}),
    "the shared pool is empty": stock(pool=""),
    "reserved CPUs 4 are not in the shared pool": stock(reserved="0-1,4"),
    "strictly reserved CPUs 0-1 are in the shared pool": stock(options=["strict-cpu-reservation"], pool="0-3,6-15"),
    "CPUs 5 are both in an entry and in the shared pool": stock(pool="0-3,5-15"),
    "the state file and the online CPUs differ in 15": stock(pool="0-3,6-14"),
    "the state file and the online CPUs differ in 16": stock(pool="0-3,6-16"),
}


@pytest.mark.parametrize("reason", CHECKS)
def test_a_check_that_fails(judge, reason):
    assert refusals(judge(CHECKS[reason])) == [f"kubelet would refuse to start: {reason}"]


@pytest.mark.parametrize(
    "host",
    [
        pytest.param(stock(), id="stock"),
        pytest.param(stock(options=["strict-cpu-reservation"]), id="strict"),
        pytest.param(Host([UPF], isolated="14-15"), id="StarlingX keeps reserved CPUs out of the pool"),
        pytest.param(Host(release=None, pool=""), id="an empty state is written afresh"),
        pytest.param(Host(release=None, policy="none"), id="policy none"),
    ],
)
def test_a_kubelet_that_would_start(judge, host):
    assert refusals(judge(host)) == []
