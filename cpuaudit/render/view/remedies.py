"""Lays out a fault's steps, for every format that shows them."""

from __future__ import annotations

from itertools import groupby
from typing import NamedTuple

from cpuaudit.model.faults import Fault, FaultStep
from cpuaudit.render.view.sentences import MOST_HOSTS
from cpuaudit.text import count, listing


class Procedure(NamedTuple):
    """Steps that are right for some of a fault's hosts."""

    hosts: tuple[str, ...]
    pace: str  # how to go through several hosts, such as "one host at a time"
    steps: tuple[tuple[str, str], ...]  # the numbered text of each, and its command
    is_proof: bool  # it only scans again

    @property
    def heading(self) -> str:
        hosts = listing(self.hosts, MOST_HOSTS)
        if self.is_proof:
            return f"Afterwards, for {hosts}:"
        return f"For {hosts}, {self.pace}:" if self.pace and len(self.hosts) > 1 else f"For {hosts}:"


def opening(fault: Fault) -> str:
    """Return the words before a fault's steps, which say where kubectl runs."""
    where = " (run each kubectl, helm or `system` command against that cluster)"
    needs_cluster = any(step.where == "cluster" and step.command for step in fault.steps)
    return f"Remedy{', if you want one' if fault.severity == 'info' else ''}{where if needs_cluster else ''}:"


def procedures(fault: Fault) -> list[Procedure]:
    found = []
    for hosts, same_hosts in groupby(fault.steps, lambda step: step.hosts):
        steps = list(same_hosts)
        is_proof = all(step.where == "workstation" and step.command for step in steps)
        numbered = tuple(
            (f"{number}. {_place_of(step)}{step.text}", step.command) for number, step in enumerate(steps, 1)
        )
        found.append(Procedure(hosts, _pace(steps), numbered, is_proof))
    return found


def first_procedures(fault: Fault, most: int) -> tuple[list[Procedure], str]:
    """Return a fault's first procedures and its proof, and words for the hosts whose procedures are left out."""
    every = procedures(fault)
    left_out = [procedure for procedure in every if not procedure.is_proof][most:]
    hidden = {id(procedure) for procedure in left_out}
    hosts = sum(len(procedure.hosts) for procedure in left_out)
    rest = f"The steps for {count(hosts, 'more host')} have other values, and are left out" if hosts else ""
    return [procedure for procedure in every if id(procedure) not in hidden], rest


def _pace(steps: list[FaultStep]) -> str:
    if not any(step.command for step in steps):
        return ""
    return "one host at a time" if any(step.where == "host" for step in steps) else "once in each system"


def _place_of(step: FaultStep) -> str:
    return "On the host: " if step.where == "host" else ""
