"""A policy's waivers, and the search for those that match some names."""

from __future__ import annotations

import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from datetime import date
from fnmatch import fnmatchcase
from functools import lru_cache
from typing import Optional

WAIVER_KEYS = ("rule", "system", "host", "namespace", "workload", "container")
Subject = Mapping[str, Sequence[Optional[str]]]  # its names, by key. A key that is left out matches every pattern.


@dataclass(frozen=True)
class Waiver:
    """An entry of the policy file that keeps some findings from failing."""

    patterns: dict[str, str]  # by key
    reason: str
    expires: date | None
    where: str


class WaiverIndex:
    """Finds the waivers that match a subject without trying each, since both can run to thousands.

    A set of waivers is an int with one bit for each.
    """

    def __init__(self, waivers: Sequence[Waiver]) -> None:
        self._waivers = waivers
        # By the key and the text before the pattern's first wildcard, and then by the pattern.
        self._patterns: dict[tuple[str, str], dict[str, int]] = {}
        for position, waiver in enumerate(waivers):
            for key in WAIVER_KEYS:
                pattern = waiver.patterns.get(key, "*")
                alike = self._patterns.setdefault((key, re.split(r"[*?\[]", pattern)[0]), {})
                alike[pattern] = alike.get(pattern, 0) | 1 << position
        self._matching_name = lru_cache(maxsize=4096)(self._search)

    def matching(self, subjects: Iterable[Subject]) -> list[Waiver]:
        """Return the waivers that match at least one of the subjects, in the policy's order."""
        found = 0
        for subject in subjects:
            found |= self._matching_subject(subject)
        waivers = []
        while found:
            lowest = found & -found
            waivers.append(self._waivers[lowest.bit_length() - 1])
            found ^= lowest
        return waivers

    def _matching_subject(self, subject: Subject) -> int:
        """Return the waivers in which each pattern matches one of the names for its key."""
        left = (1 << len(self._waivers)) - 1
        for key, names in subject.items():
            of_key = 0
            for name in names:
                of_key |= self._matching_name(key, name or "")
            left &= of_key
        return left

    def _search(self, key: str, name: str) -> int:
        found = 0
        for length in range(len(name) + 1):
            for pattern, waivers in self._patterns.get((key, name[:length]), {}).items():
                if fnmatchcase(name, pattern):
                    found |= waivers
        return found
