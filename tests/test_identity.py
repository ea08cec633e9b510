"""Whether two readings are of one host, and which of them counts."""

import pytest

from cpuaudit.model import identity
from cpuaudit.model.identity import Reading, Sameness

SAME, DIFFERENT, CANNOT_TELL = Sameness


def read(name, system=None, pods="a", **more):
    return Reading(name, system, frozenset(pods), **more)


def attempt(name, system=None, **more):
    return Reading(name, system, was_read=False, **more)


@pytest.mark.parametrize(
    ("one", "other", "answer"),
    [
        (read("w"), read("w"), SAME),
        (read("w"), read("W.example"), SAME),
        (read(None), read("w"), SAME),
        (read("w", "monday/north"), read("w", "north"), SAME),
        (read("w.east"), read("w.west"), DIFFERENT),
        (read("w"), read("x"), DIFFERENT),
        (read("w", "north"), read("w", "south", "b"), DIFFERENT),
        (read("w"), read("w", pods="b"), CANNOT_TELL),
        (read("w", "north", ""), read("w", "north", ""), CANNOT_TELL),
        (read("w", "north"), read("w", "south"), CANNOT_TELL),
        (read("w", "north", address="x"), read("w", "south", "b", address="x"), CANNOT_TELL),
        (attempt(None, "north", address="north"), read("w", "north", address="w"), SAME),
        (attempt("w", "north"), read("w", "north"), SAME),
        (attempt("192.0.2.1", address="192.0.2.1"), read("w", address="admin@192.0.2.1"), SAME),
        (attempt("192.0.2.1", address="192.0.2.1"), read("controller-0", "192.0.2.1"), SAME),
        (attempt("north", "central", address="north"), read("controller-0", "north"), SAME),
        (attempt(None, "north", via="east"), read("w", "north", via="west"), CANNOT_TELL),
        (attempt("w", address="./a"), read("w", address="./b"), CANNOT_TELL),
        (attempt("w", address="./case"), read("x", address="./case"), DIFFERENT),
        (attempt("w", "north"), read("x", "north"), DIFFERENT),
        (attempt(None, "north", address="north"), read("w", "south"), DIFFERENT),
    ],
)
def test_two_readings(one, other, answer):
    assert (identity.compare(one, other), identity.compare(other, one)) == (answer, answer)


@pytest.mark.parametrize(
    ("time", "other", "is_newer"),
    [
        ("2026-01-05T10:00:01", "2026-01-05T10:00:00", True),
        ("2026-01-05T10:00:00", "2026-01-05T10:00:00", False),
        ("2026-01-05T18:00:00", "2026-01-05T10:00:00+00:00", False),
        ("2026-01-08", "2026-01-05T10:00:00+00:00", True),
        ("2026-01-05", None, False),
    ],
)
def test_times_in_unknown_zones_are_ordered_only_when_far_apart(time, other, is_newer):
    assert (identity.is_newer(time, other), identity.is_newer(other, time)) == (is_newer, False)


@pytest.mark.parametrize(
    ("address", "host", "via", "system"),
    [
        ("subcloud17", "controller-1", "central", "subcloud17"),
        ("controller-1", "controller-1", "oam", "oam"),
        ("192.168.204.3", "controller-1", "oam", "oam"),
        ("controller", "controller-0", "oam", "oam"),
        ("alias", "worker-0", "oam", "oam"),
        ("192.0.2.1", "controller-0", None, "192.0.2.1"),
        ("controller-0", "controller-0", None, None),
    ],
)
def test_the_system_at_an_address(address, host, via, system):
    assert identity.system_at(address, host, via) == system
