"""Finds a workload of one report in another, whatever its pods are called."""

from __future__ import annotations

from collections.abc import Hashable
from typing import Generic, TypeVar, Union

from cpuaudit.model.report import ContainerResult, Finding, Member
from cpuaudit.parsers import workload

T = TypeVar("T")
Owned = Union[ContainerResult, Finding, Member]
_Values = dict[Hashable, tuple[T, ...]]  # a fleet has a key for each container, and a set is four times as large


class WorkloadIndex(Generic[T]):
    """Sets of values by workload.

    Where the API gave both owners, they must be the same. Where either is a guess, the pods' names must have the
    same shape, or the guessed name must be the owner's.
    """

    def __init__(self) -> None:
        self._by_owner: _Values[T] = {}
        self._by_guess: _Values[T] = {}
        self._for_guesses: _Values[T] = {}  # the owners again, as a guess would look for them
        self._for_owners: _Values[T] = {}  # the guesses again, by name alone

    def add(self, scope: Hashable, owned: Owned, value: T) -> None:
        name, owner = (owned.workload,), _owner(owned)
        if owned.workload_guessed:
            entries = [(self._by_guess, owner), (self._for_owners, name)]
        else:
            entries = [(self._by_owner, owner), (self._for_guesses, _shape(owned)), (self._for_guesses, name)]
        for values, workload_key in entries:
            key = (scope, owned.namespace, *workload_key)
            if value not in (known := values.get(key, ())):
                values[key] = (*known, value)

    def find(self, scope: Hashable, owned: Owned) -> set[T]:
        name, owner = (owned.workload,), _owner(owned)
        if owned.workload_guessed:
            lookups = [(self._by_guess, owner), (self._for_guesses, owner), (self._for_guesses, name)]
        else:
            lookups = [(self._by_owner, owner), (self._by_guess, _shape(owned)), (self._for_owners, name)]
        return {value for values, key in lookups for value in values.get((scope, owned.namespace, *key), ())}

    def find_namesake(self, scope: Hashable, owned: Owned) -> set[T]:
        """For a pod that has no owner, return the values of the workloads whose pods' names have the same shape."""
        if owned.workload_kind != "Pod":
            return set()
        return set(self._for_guesses.get((scope, owned.namespace, *_shape(owned)), ()))


def _owner(owned: Owned) -> tuple[str | None, ...]:
    return owned.workload, owned.workload_kind


def _shape(owned: Owned) -> tuple[str | None, ...]:
    """Return the owner that would have been guessed without the API."""
    return workload.from_name(owned.pod or "", None, None)[:2]
