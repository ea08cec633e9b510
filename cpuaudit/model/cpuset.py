"""A set of logical CPUs, written as the kernel writes it: `0,2,4-7`."""

from __future__ import annotations

import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from functools import lru_cache

from cpuaudit.errors import ParseError

HIGHEST_CPU = 16383  # Linux stops at 8191, but one vendor's kubelet stores 10001 as a marker.
_RANGE = re.compile(r"\s*([0-9]{1,20})(?:-([0-9]{1,20}))?\s*")


@dataclass(frozen=True, init=False)
class CpuSet:
    """An immutable set of CPU numbers. It can be compared with text, as in `cpus == "4-5"` or `cpus <= "2-31"`."""

    mask: int

    def __init__(self, cpus: int | str = 0) -> None:
        """Make one from a bit mask, or from text."""
        object.__setattr__(self, "mask", CpuSet.parse(cpus).mask if isinstance(cpus, str) else cpus)

    @staticmethod
    @lru_cache(maxsize=4096)
    def parse(text: str) -> CpuSet:
        if not text.strip():
            return CpuSet(0)
        mask = 0
        for part in text.split(","):
            match = _RANGE.fullmatch(part)
            if not match:
                raise ParseError(f"{text[:40]!r} is not a CPU list such as 0,2,4-7")
            first, last = int(match[1]), int(match[2] or match[1])
            if last < first:
                raise ParseError(f"the CPU range {part!r} runs backwards")
            if last > HIGHEST_CPU:
                raise ParseError(f"the CPU list {part!r} goes past CPU {HIGHEST_CPU}")
            mask |= (2 << last) - (1 << first)
        return CpuSet(mask)

    @staticmethod
    def of(cpus: Iterable[int]) -> CpuSet:
        return CpuSet(sum(1 << cpu for cpu in set(cpus)))

    @staticmethod
    def union(sets: Iterable[CpuSet | None]) -> CpuSet:
        """Join the sets that are known."""
        mask = 0
        for cpus in sets:
            if cpus is not None:
                mask |= cpus.mask
        return CpuSet(mask)

    def __or__(self, other: CpuSet) -> CpuSet:
        return CpuSet(self.mask | other.mask)

    def __and__(self, other: CpuSet) -> CpuSet:
        return CpuSet(self.mask & other.mask)

    def __sub__(self, other: CpuSet) -> CpuSet:
        return CpuSet(self.mask & ~other.mask)

    def __eq__(self, other: object) -> bool:
        if isinstance(other, CpuSet):
            return self.mask == other.mask
        try:
            return self.mask == CpuSet.parse(other).mask if isinstance(other, str) else NotImplemented
        except ParseError:
            return False

    def __hash__(self) -> int:
        return hash(self.mask)

    def __le__(self, other: CpuSet | str) -> bool:
        return not self.mask & ~(CpuSet.parse(other) if isinstance(other, str) else other).mask

    def __ge__(self, other: CpuSet | str) -> bool:
        return (CpuSet.parse(other) if isinstance(other, str) else other) <= self

    def overlaps(self, other: CpuSet) -> bool:
        return bool(self.mask & other.mask)

    def confined_to(self, other: CpuSet) -> bool:
        """Whether this is a subset of `other`. Unlike `<=`, false for the empty set, which runs nowhere."""
        return bool(self.mask) and not self.mask & ~other.mask

    @property
    def in_words(self) -> str:
        return f"CPU {self}" if len(self) == 1 else f"CPUs {self}"

    @property
    def as_mask(self) -> str:
        """The set as the kernel writes a mask: in hex, with a comma between groups of 32 CPUs."""
        digits = f"{self.mask:x}"
        return re.sub(r"(?<=.)(?=(?:.{8})+$)", ",", digits)

    def __bool__(self) -> bool:
        return bool(self.mask)

    def __contains__(self, cpu: int) -> bool:
        return bool(self.mask >> cpu & 1)

    def __len__(self) -> int:
        return bin(self.mask).count("1")

    def __iter__(self) -> Iterator[int]:
        return (cpu for run in _runs(self.mask) for cpu in range(*run.span()))

    def __str__(self) -> str:
        return _format(self.mask)

    def __reduce__(self) -> tuple[object, tuple[int]]:
        return _shared, (self.mask,)

    def __repr__(self) -> str:
        return f"CpuSet.parse('{self}')"


NO_CPUS = CpuSet()


@lru_cache(maxsize=4096)
def _shared(mask: int) -> CpuSet:
    """Return one shared object for equal sets, so that a fleet's results hold no copies."""
    return CpuSet(mask)


def _runs(mask: int) -> Iterator[re.Match[str]]:
    return re.finditer("1+", bin(mask)[:1:-1])


@lru_cache(maxsize=4096)
def _format(mask: int) -> str:
    spans = (run.span() for run in _runs(mask))
    return ",".join(f"{start}-{end - 1}" if end - start > 1 else str(start) for start, end in spans)
