import pytest
from hypothesis import given
from hypothesis import strategies as st

from cpuaudit.parsers import kubelet_log, log_record

UID, ID = "0a1b2c3d-1111-2222-3333-444455556666", "ab" * 32
HEAD = "I0105 10:00:00.000000 77 policy_static.go:253] "
WHO = f"(namespace: ns, pod UID: {UID}, pod: web-0, container: app)"
KEYS = f'namespace="ns" podUID="{UID}" pod="web-0" container="app"'
FULL = (None, UID, "ns", "web-0", "app")
SHAPES = [
    (f"[cpumanager] static policy: reserved: AddContainer (namespace: ns, pod: web-0, container: app, container id: {ID}); cpuset=0,12", "platform", (ID, None, "ns", "web-0", "app"), "0,12"),
    (f"[cpumanager] static policy: reserved: AddContainer {WHO}; cpuset=0,12", "platform", FULL, "0,12"),
    (f"[cpumanager] guaranteed: AddContainer {WHO}; numCPUS=2, cpuset=4-5", "guaranteed", FULL, "4-5"),
    (f"[cpumanager] isolcpus: AddContainer {WHO}; cpuset=14", "isolated", FULL, "14"),
    (f"[cpumanager] static policy: reserved container already present in state, skipping {WHO}", "kept", FULL, None),
    (f'"[cpumanager] static policy: reserved: AddContainer" pod="ns/web-0" {KEYS} cpuset="0,12"', "platform", FULL, "0,12"),
    (f'"[cpumanager] static policy: reserved: AddContainer (namespace: %s, pod UID: %s, pod: %s, container: %s); cpuset=%v" ns="{UID}" web-0="app" 0,12="(MISSING)"', "platform", FULL, "0,12"),
    (f"[cpumanager] static policy: AddContainer (pod: web-0, container: app, container id: {ID})", "named", (ID, None, None, "web-0", "app"), None),
    (f'[cpumanager] updated desired cpuset (container id: {ID}, cpuset: "4-5")', "entry", (ID, None, None, None, None), "4-5"),
    (f"[cpumanager] static policy: Allocate (pod: web-0_ns({UID}), container: app)", "named", FULL, None),
    (f'[cpumanager] updated desired cpuset (pod: {UID}, container: app, cpuset: "4-5")', "entry", (None, UID, None, None, "app"), "4-5"),
    (f"[cpumanager] removeStaleState: removing (pod {UID}, container: app)", "removed", (None, UID, None, None, "app"), None),
    ('"Static policy: Allocate" pod="ns/web-0" containerName="app"', "named", (None, None, "ns", "web-0", "app"), None),
    (f'"Updated desired CPUSet" logger="CPUManager state memory" podUID="{UID}" containerName="app" cpuSet="4-5"', "entry", (None, UID, None, None, "app"), "4-5"),
    (f'"Allocate start" pod="ns/web-0" podUID="{UID}" containerName="app"', "named", FULL, None),
    (f'"RemoveContainer start" podUID="{UID}" containerName="app"', "removed", (None, UID, None, None, "app"), None),
    ('[cpumanager] reserved 2 CPUs ("0,28") not available for exclusive assignment', "reserved", (None,) * 5, "0,28"),
    ('"Reserved CPUs not available for exclusive assignment" reservedSize=1 reserved="0" reservedPhysicalCPUs="0-1"', "reserved", (None,) * 5, "0"),
]  # fmt: skip
PREFIXES = ["", "Aug 21 15:37:26 host kubelet[27]: ", "2026-01-05T10:00:00.000 host kubelet[27]: info ", "10.0.0.1: "]


@pytest.mark.parametrize("prefix", PREFIXES)
@pytest.mark.parametrize(("message", "kind", "who", "cpus"), SHAPES)
def test_each_shape_under_each_prefix(prefix, message, kind, who, cpus):
    event = kubelet_log.parse(prefix + HEAD + message)
    assert (event.kind.name.lower(), event.identity[:5], event.cpus and str(event.cpus)) == (kind, who, cpus)
    assert log_record.host_of(prefix + HEAD + message) == ("host" if "host" in prefix else None)


def test_json_logging():
    line = '{"ts":1690001513203.1,"caller":"cpumanager/policy_static.go:9","msg":"Static policy: Allocate","pod":{"name":"p","namespace":"n"},"containerName":"c"}'
    assert kubelet_log.parse(line).identity[2:5] == ("n", "p", "c")
    assert log_record.time_of(line) == "2023-07-22T04:51:53.203"


@given(st.sampled_from(SHAPES), st.data())
def test_a_line_that_a_pager_cut_never_gives_a_wrong_list(shape, data):
    message, _, _, cpus = shape
    event = kubelet_log.parse(HEAD + message[: data.draw(st.integers(0, len(message)))] + ">")
    assert event is None or event.cpus is None or str(event.cpus) == cpus


def test_the_memory_managers_state_is_not_the_cpu_managers():
    assert kubelet_log.parse('I0105 10:00:00.0 77 memory_manager.go:9] "RemoveStaleState removing state"') is None
    assert kubelet_log.parse('I0105 10:00:00.0 77 memory_manager.go:9] "Starting" policy="static"') is None
