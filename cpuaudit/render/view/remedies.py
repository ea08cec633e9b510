"""Lays out a fault's steps, for every format that shows them."""

from __future__ import annotations

from itertools import groupby
from typing import NamedTuple

from cpuaudit.model.faults import Fault, FaultStep
from cpuaudit.text import count, listing


class Procedure(NamedTuple):
    """Steps that are right for some of a fault's hosts."""

    hosts: tuple[str, ...]
    heading: str  # empty if the fault is on one host
    steps: tuple[tuple[str, str], ...]  # the numbered text of each, and its command
    is_proof: bool  # it only scans again


def cause_of(fault: Fault) -> str:
    return f"{fault.title} (fault {fault.id})"


def procedures(fault: Fault) -> list[Procedure]:
    found = []
    for hosts, same_hosts in groupby(fault.steps, lambda step: step.hosts):
        steps = list(same_hosts)
        is_proof = all(step.where == "workstation" and step.command for step in steps)
        numbered = tuple(
            (f"{number}. {_place_of(step)}{step.text}", step.command) for number, step in enumerate(steps, 1)
        )
        found.append(
            Procedure(hosts, _heading(steps, is_proof=is_proof) if len(fault.hosts) > 1 else "", numbered, is_proof)
        )
    return found


def first_procedures(fault: Fault, most: int) -> tuple[list[Procedure], str]:
    """Return a fault's first procedures and its proof, and words for the hosts whose procedures are left out."""
    every = procedures(fault)
    left_out = [procedure for procedure in every if not procedure.is_proof][most:]
    hidden = {id(procedure) for procedure in left_out}
    hosts = sum(len(procedure.hosts) for procedure in left_out)
    rest = f"The steps for {count(hosts, 'more host')} have other values, and are left out" if hosts else ""
    return [procedure for procedure in every if id(procedure) not in hidden], rest


def _heading(steps: list[FaultStep], *, is_proof: bool) -> str:
    hosts = steps[0].hosts
    if is_proof:
        return f"Afterwards, for {listing(hosts, 3)}:"
    if len(hosts) == 1 or not any(step.command for step in steps):
        return f"For {listing(hosts, 3)}:"
    is_for_clusters = all(step.where != "host" for step in steps)
    return f"For {listing(hosts, 3)}, {'once in each system' if is_for_clusters else 'one host at a time'}:"


def _place_of(step: FaultStep) -> str:
    if step.where != "host":
        return ""
    return f"On {step.hosts[0]}: " if len(step.hosts) == 1 else "On the host: "
