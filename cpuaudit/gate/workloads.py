"""Finds a workload of one report in another, whatever its pods are called."""

from __future__ import annotations

from collections.abc import Hashable
from typing import Generic, TypeVar, Union

from cpuaudit.model.report import ContainerResult, Finding, Member
from cpuaudit.parsers import workload

T = TypeVar("T")
Owned = Union[ContainerResult, Finding, Member]


class WorkloadIndex(Generic[T]):
    """Sets of values by workload.

    Where the API gave both owners, they must be the same. Where either is a guess, the pods' names must have the
    same shape, or the guessed name must be the owner's.
    """

    def __init__(self) -> None:
        self._by_owner: dict[Hashable, set[T]] = {}
        self._by_guess: dict[Hashable, set[T]] = {}
        self._for_guesses: dict[Hashable, set[T]] = {}  # the owners again, as a guess would look for them
        self._for_owners: dict[Hashable, set[T]] = {}  # the guesses again, by name alone

    def add(self, scope: Hashable, owned: Owned, value: T) -> None:
        place = (scope, owned.namespace)
        if owned.workload_guessed:
            self._by_guess.setdefault((place, _owner(owned)), set()).add(value)
            self._for_owners.setdefault((place, owned.workload), set()).add(value)
        else:
            self._by_owner.setdefault((place, _owner(owned)), set()).add(value)
            for key in (_shape(owned), owned.workload):
                self._for_guesses.setdefault((place, key), set()).add(value)

    def find(self, scope: Hashable, owned: Owned) -> set[T]:
        place, owner = (scope, owned.namespace), _owner(owned)
        lookups: list[tuple[dict[Hashable, set[T]], Hashable]]
        if owned.workload_guessed:
            lookups = [(self._by_guess, owner), (self._for_guesses, owner), (self._for_guesses, owned.workload)]
        else:
            lookups = [(self._by_owner, owner), (self._by_guess, _shape(owned)), (self._for_owners, owned.workload)]
        return {value for values, key in lookups for value in values.get((place, key), ())}

    def find_namesake(self, scope: Hashable, owned: Owned) -> set[T]:
        """For a pod that has no owner, return the values of the workloads whose pods' names have the same shape."""
        if owned.workload_kind != "Pod":
            return set()
        return self._for_guesses.get(((scope, owned.namespace), _shape(owned)), set())


def _owner(owned: Owned) -> Hashable:
    return owned.workload, owned.workload_kind


def _shape(owned: Owned) -> Hashable:
    """Return the owner that would have been guessed without the API."""
    return workload.from_name(owned.pod or "", None, None)[:2]
