"""Whatever a parser is given, it answers or raises ParseError."""

import json
from contextlib import suppress

import pytest
from hypothesis import given
from hypothesis import strategies as st

from cpuaudit.errors import ParseError
from cpuaudit.model.facts import Item
from cpuaudit.parsers import (
    cgroups,
    container_table,
    devices,
    kube,
    kube_cpusets,
    kube_listings,
    kube_objects,
    kubelet_config,
    kubelet_log,
    names,
    platform,
    processes,
    quantity,
    state,
    topology,
)
from tests.support import bundles
from tests.support.hosts import STATE, misplaced

HOST = misplaced(isolated="14-15")
FILES = HOST.contents()
CGROUP = next(path for path in FILES if path.endswith("effective_cpus") and "/pod" in path)
RECORD = next(path for path in FILES if path.endswith("config.json"))


def item(text, path="x"):
    return Item(path, text)


PARSERS = {
    "state": (FILES[STATE], lambda text: state.parse(item(text), pasted=True)),
    "log": (FILES["var/log/daemon.log"].split("\n")[1], kubelet_log.parse),
    "flags": (
        FILES["etc/default/kubelet"],
        lambda text: kubelet_config.flags_in([item(kubelet_config.redact_unit(text))]),
    ),
    "config": (FILES["var/lib/kubelet/config.yaml"], kubelet_config.redact_config),
    "platform": (
        FILES["etc/platform/platform.conf"],
        lambda text: platform.settings([item(platform.redact(text))]),
    ),
    "cgroups": ("0-3,8", lambda text: cgroups.parse([item(text, CGROUP)]).leaves),
    "record": (FILES[RECORD], lambda text: names.from_record(item(text, RECORD))),
    "link": (
        "p_n_c-" + "a" * 64 + ".log",
        lambda text: names.from_log_path(item("", f"/var/log/containers/{text}")),
    ),
    "devices": (
        FILES["var/lib/kubelet/device-plugins/kubelet_internal_checkpoint"],
        lambda text: devices.parse(item(devices.redact(text))),
    ),
    "api": (json.dumps(HOST.objects()), lambda text: kube.parse(kube_objects.objects_in(text)).pods),
    "describe": (bundles.describe_pods([HOST]), lambda text: kube.parse(kube_listings.from_describe(text)).pods),
    "kube-cpusets": (bundles.kube_cpusets(HOST), lambda text: kube_cpusets.parse(item(text)).rows),
    "crictl": (
        bundles.crictl_ps(HOST),
        lambda text: list(container_table.parse(item(container_table.redact(text)))),
    ),
    "ps-sched": (
        bundles.ps_sched(HOST),
        lambda text: processes.parse_ps_sched(item(processes.redact_ps_sched(text)), []),
    ),
    "cgls": (bundles.cgls(HOST), processes.redact_cgroup_tree),
    "lscpu": (bundles.lscpu(HOST), lambda text: topology.from_lscpu([item(text)]).online),
    "quantity": ("1.5Gi", quantity.milli),
}


@pytest.mark.parametrize("name", PARSERS)
@given(data=st.data())
def test_damage_raises_nothing_but_parse_error(name, data):
    sample, parse = PARSERS[name]
    assert parse(sample)
    start = data.draw(st.integers(0, len(sample)))
    end = start + data.draw(st.sampled_from([0, 1, 5, 40, len(sample)]))
    with suppress(ParseError):
        parse(sample[:start] + data.draw(st.text(max_size=4) | st.sampled_from(list('"{}[]|\n:-,9'))) + sample[end:])


@pytest.mark.parametrize(
    ("text", "expected"), [("500m", 500), ("2", 2000), ("1.5", 1500), ("1e3", 10**6), ("1Ki", 1024000), ("100u", 1)]
)
def test_quantities(text, expected):
    assert quantity.milli(text) == expected
