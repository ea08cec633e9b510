import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from cpuaudit.errors import ParseError
from cpuaudit.model.cpuset import CpuSet
from cpuaudit.model.facts import Item
from cpuaudit.parsers import state
from tests.support.hosts import state_file

cpu_lists = st.sets(st.integers(0, 64), min_size=1).map(lambda cpus: str(CpuSet.of(cpus)))
names = st.from_regex(r"[a-z][a-z0-9-]{0,8}", fullmatch=True)
entries = st.dictionaries(st.uuids().map(str), st.dictionaries(names, cpu_lists, min_size=1, max_size=3), max_size=4)


def parse(text, **options):
    return state.parse(Item("state", text), **options)


@pytest.mark.parametrize("checksum", [3242152201, 1353318690, 642675224], ids=["v1", "v2", "v3"])
def test_the_empty_file_of_each_format_matches_its_checksum(checksum):
    assert parse(f'{{"policyName":"none","defaultCpuSet":"","checksum":{checksum}}}').checksum.value


@given(cpu_lists, entries, st.sampled_from([None, 4]))
def test_what_is_written_is_read(pool, held, indent):
    parsed = parse(json.dumps(json.loads(state_file(pool, held)), indent=indent))
    assert (str(parsed.pool.value), parsed.checksum.value) == (pool, True)
    assert {(e.pod_uid, e.container, str(e.cpus.value)) for e in parsed.entries} == {
        (uid, name, cpus) for uid, containers in held.items() for name, cpus in containers.items()
    }


@given(cpu_lists, entries, st.data())
def test_a_cut_file_is_refused_unless_its_checksum_proves_it_whole(pool, held, data):
    text = state_file(pool, held)
    with pytest.raises(ParseError):
        parse(text[: data.draw(st.integers(0, len(text) - 2))], pasted=True)
    assert parse(text[:-1], pasted=True).checksum.value


def test_version_3_has_pod_entries():
    spewed = (
        "(*state.CPUManagerCheckpoint){PolicyName:(string)static DefaultCPUSet:(string)0-8 "
        "Entries:(map[string]map[string]string)map[] PodEntries:(state.PodCPUAssignments)"
        "map[u:{CPUSet:(cpuset.CPUSet){elems:(map[int]struct {})map[9:{} 10:{}]}}] Checksum:(checksum.Checksum)0}"
    )
    document = {"policyName": "static", "defaultCpuSet": "0-8", "podEntries": {"u": {"cpuSet": "9-10"}}}
    parsed = parse(json.dumps({**document, "checksum": state.fnv1a(spewed)}))
    assert (parsed.pod_cpus, parsed.checksum.value) == ({"u": CpuSet.parse("9-10")}, True)
    assert not parse(json.dumps(document)).checksum.value


def test_in_version_4_the_data_string_is_the_authority():
    data = json.dumps({"policyName": "static", "defaultCPUSet": "0-5", "entries": {"u": {"c": "6-7"}}, "baselines": {}})
    outer = {
        "policyName": "static",
        "defaultCpuSet": "0-7",
        "data": data,
        "dataChecksum": state.fnv1a(f"(string){data}"),
    }
    parsed = parse(json.dumps(outer))
    assert (str(parsed.pool.value), len(parsed.entries), parsed.checksum.value) == ("0-5", 1, True)
    assert not parse(json.dumps({**outer, "dataChecksum": 1})).checksum.value


@pytest.mark.parametrize(
    "text",
    ['{"policyName":"static","defaultCpuSet":"0-3"}', '{"policyName":"vendor","defaultCpuSet":"0","checksum":5}'],
)
def test_a_checksum_that_kubelet_would_not_check_is_not_judged(text):
    assert parse(text).checksum is None
