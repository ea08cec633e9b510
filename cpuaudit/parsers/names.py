"""Container names from the log folders and from the runtimes' own records.

/var/log/containers/<pod>_<namespace>_<container>-<ID>.log
/var/log/pods/<namespace>_<pod>_<UID>/<container>
"io.kubernetes.cri.container-name":"dpdk"
"""

from __future__ import annotations

import re
from functools import lru_cache

from cpuaudit.model.containers import ContainerIdentity
from cpuaudit.model.facts import Item
from cpuaudit.parsers import REMEMBERED

_FIELD_OF_KEY = {
    "cri.container-name": "name",
    "cri.container-type": "type",
    "cri.sandbox-name": "pod",
    "cri.sandbox-namespace": "namespace",
    "cri.sandbox-uid": "pod_uid",
    "cri-o.ContainerType": "type",
    "docker.type": "type",
    "container.name": "name",
    "pod.name": "pod",
    "pod.namespace": "namespace",
    "pod.uid": "pod_uid",
}
# The annotations that CRI-O acts on, each with the values that it reads.
_CRIO_REQUEST = (
    '"(cpu-shared[.]crio[.]io[/a-z0-9-]*)": *"enable"'
    '|"(irq-load-balancing[.]crio[.]io[/a-z0-9-]*)": *"(disable|true|housekeeping)"'
)
# Valid for grep -E too. A runtime's record holds the container's environment, so only these are kept.
RECORD_KEYS = (
    f'"io[.]kubernetes[.]({"|".join(_FIELD_OF_KEY)})": *"[^"]*"'
    '|"target[.]workload[.]openshift[.]io/management"|"(Pid|shares)": *[0-9]+|^[0-9]+$'
    f"|{_CRIO_REQUEST}"
)
_CONTAINER_ID = re.compile(r"/([0-9a-f]{64})/")
_POD_FOLDER = re.compile(r"/pods/([^_/]+)_([^_/]+)_([^_/]+)(?:/([^/]+))?$")
_LINK = re.compile(r"/containers/([^_/]+)_([^_/]+)_([^/]+)\.log$")
_LONGEST_LINK = 251


@lru_cache(maxsize=REMEMBERED)
def from_record(item: Item) -> ContainerIdentity | None:
    container_id = _CONTAINER_ID.search(item.path)
    if not container_id:
        return None
    pairs = re.findall(r'"io\.kubernetes\.([\w.-]+)": *"([^"]*)"', item.text)
    found = {_FIELD_OF_KEY.get(key): value for key, value in pairs}
    pid = re.search(r'(?m)^(?:"Pid": *)?(\d{1,10})$', item.text)
    shares = re.search(r'"shares": *(\d{1,9})', item.text)
    return ContainerIdentity(
        container_id[1],
        found.get("pod_uid"),
        found.get("namespace"),
        found.get("pod"),
        found.get("name"),
        # containerd keeps a task's folder only while it runs; the other runtimes keep theirs longer.
        state="running" if item.path.endswith("/init.pid") else "unknown",
        sandbox=found.get("type") in ("sandbox", "podsandbox") or found.get("name") == "POD",
        pid=int(pid[1]) if pid else None,
        managed="target.workload.openshift.io" in item.text,
        shares=int(shares[1]) if shares else None,
        crio_requests=frozenset(crio_requests_in(item.text)),
    )


def crio_requests_in(annotations: str) -> list[str]:
    """Return what a pod's annotations, as JSON, ask of CRI-O. A request for one container ends in `/NAME`."""
    return [
        f"housekeeping.{for_interrupts}" if value == "housekeeping" else for_cpus or for_interrupts
        for for_cpus, for_interrupts, value in re.findall(_CRIO_REQUEST, annotations)
    ]


@lru_cache(maxsize=REMEMBERED)
def from_log_path(item: Item) -> ContainerIdentity | None:
    if match := _POD_FOLDER.search(item.path):
        return ContainerIdentity(None, match[3], match[1], match[2], match[4])
    if match := _LINK.search(item.path):
        pod, namespace, rest = match.groups()
        name, _, container_id = rest.rpartition("-")
        was_cut = len(f"{pod}_{namespace}_{rest}") >= _LONGEST_LINK
        if re.fullmatch(r"[0-9a-f]{6,64}" if was_cut else r"[0-9a-f]{64}", container_id):
            return ContainerIdentity(container_id, None, namespace, pod, name)
    return None
