"""What `check` adds to a report."""

from dataclasses import dataclass
from typing import Optional


@dataclass(frozen=True)
class Difference:
    """Something that changed since the baseline, whether or not it is a fault."""

    subject: str  # a host's label; or for a pool, [SYSTEM/]NAMESPACE/WORKLOAD/CONTAINER
    what: str
    before: str
    after: str

    @property
    def namespace(self) -> Optional[str]:
        """The namespace of the container whose pool changed. None for a host's own setting."""
        names = self.subject.split("/")
        return names[-3] if self.what == "pool" and len(names) >= 3 else None

    @property
    def system(self) -> Optional[str]:
        """That container's system, if the result has several."""
        return "/".join(self.subject.split("/")[:-3]) or None


@dataclass(frozen=True)
class Comparison:
    """The baseline that a result was compared with, and what has changed since."""

    baseline: Optional[str]
    differences: list[Difference]
    proved: Optional[str]
    baseline_taken_at: Optional[str] = None
    baseline_file_time: Optional[str] = None  # when its file was last written, for evidence that has no time of its own
    scope: Optional[str] = None  # the application or namespaces on which any finding fails
    history: Optional[str] = None  # the file, if each host was compared with its last good reading there
    moved_on: Optional[dict[str, list[str]]] = None  # for a difference's subject, the hosts where its pool is new
