"""A setting in which a few hosts differ from the others of their kind."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Outlier:
    """Some hosts that share an unusual value of one setting. It is a hint, and fails nothing."""

    kind: str  # of the hosts that were compared, such as "workers"
    setting: str
    usual: str
    usual_hosts: int  # how many have that value
    value: str
    hosts: tuple[str, ...]  # their labels
