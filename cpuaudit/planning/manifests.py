"""Finds what some manifests would create: the workloads, with their pods, and the namespaces' labels."""

from __future__ import annotations

import difflib
import re
import unicodedata
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace

from cpuaudit.model import limits
from cpuaudit.model.containers import Pod, Workload
from cpuaudit.model.facts import Evidence
from cpuaudit.planning import documents, node_choice, pod_template
from cpuaudit.planning.documents import Field
from cpuaudit.planning.node_choice import NodeChoice
from cpuaudit.planning.pod_template import Defaults, name_in
from cpuaudit.text import listing

_BUILT_IN_GROUPS = ("", "apps", "batch", "extensions")
_TEMPLATE_PATHS = {
    "Pod": (),
    **dict.fromkeys(
        ("Deployment", "StatefulSet", "DaemonSet", "ReplicaSet", "ReplicationController", "Job"), ("spec", "template")
    ),
    "CronJob": ("spec", "jobTemplate", "spec", "template"),
}
_KINDS_THAT_ARE_READ = (*_TEMPLATE_PATHS, "Namespace", "LimitRange", "List")
_INSTALLERS = ("HelmRelease", "HelmChart", "Application", "ApplicationSet", "Kustomization")  # of Flux, k3s and Argo CD
_NOT_CONSIDERED = {
    ("affinity", "podAffinity"): "pod affinity",
    ("affinity", "podAntiAffinity"): "pod anti-affinity",
    ("topologySpreadConstraints",): "topology spread constraints",
    ("priorityClassName",): "preemption",
    ("runtimeClassName",): "the runtime class",
    ("resourceClaims",): "resource claims",
    ("schedulerName",): "its own scheduler",
}


@dataclass(frozen=True)
class Manifest:
    """One object that makes pods."""

    template: Pod
    place: Evidence
    replicas: int | None  # None: as many as run now, or one
    first_ordinal: int
    overlaps_old_pods: bool  # an update starts a new pod before the one that it replaces has gone
    max_surge: str  # a number or a percentage, as its rolling update has them
    max_unavailable: str
    nodes: NodeChoice
    not_considered: tuple[str, ...]

    @property
    def workload(self) -> Workload:
        return self.template.workload

    def __str__(self) -> str:
        return f"{self.template.namespace}/{self.workload.name}"

    def pod(self, index: int) -> Pod:
        """Return one of its pods. Where the API would end the name in random letters, this has a number after #."""
        name, kind = self.workload.name, self.workload.kind
        if kind != "Pod":
            name += f"-{self.first_ordinal + index}" if kind == "StatefulSet" else f"-#{index + 1}"
        return replace(self.template, name=name, uid=f"planned/{self.template.namespace}/{kind}/{name}")

    def may_stop_a_pod_first(self, replicas: int) -> bool:
        """Return whether an update goes on even if its first new pod cannot start."""
        return _in_pods(self.max_surge, replicas) == 0 or _in_pods(self.max_unavailable, replicas) >= 1


def spec_path(kind: str) -> str:
    """Return where a kind of workload has its pods' spec, such as spec.template.spec."""
    return ".".join((*_TEMPLATE_PATHS.get(kind, ()), "spec"))


def _in_pods(amount: str, replicas: int) -> float:
    """Return how many pods a maxSurge or a maxUnavailable comes to, before it is rounded."""
    return int(amount[:-1]) * replicas / 100 if amount.endswith("%") else int(amount)


@dataclass
class Manifests:
    """All that --apply was given."""

    workloads: list[Manifest] = field(default_factory=list)
    namespace_labels: dict[str, dict[str, str]] = field(default_factory=dict)
    namespace_places: dict[str, Evidence] = field(default_factory=dict)
    problems: list[str] = field(default_factory=list)  # each rules out a pass
    notes: list[str] = field(default_factory=list)


def read(paths: Sequence[str], default_namespace: str) -> Manifests:
    found, notes = documents.read(paths)
    objects = [each for document in found for each in _objects_in(document)]
    manifests = Manifests(notes=notes)
    limit_ranges: dict[str, list[Field]] = {}
    for kind, each in objects:
        if kind == "Namespace":
            name = name_in(each["metadata"]["name"])
            label = pod_template.platform_label_in(each["metadata"])
            if label or name not in manifests.namespace_labels:  # a later copy without the label leaves it on
                manifests.namespace_labels[name] = label
                manifests.namespace_places[name] = _place(each, f"Namespace {name}")
        elif kind == "LimitRange":
            limit_ranges.setdefault(name_in(each["metadata"]["namespace"], default_namespace), []).append(each)

    workloads: dict[tuple[str, Workload], Manifest] = {}
    for kind, each in _makers_of_pods(objects, default_namespace, manifests):
        namespace = name_in(each["metadata"]["namespace"], default_namespace)
        name = name_in(each["metadata"]["name"], each["metadata"]["generateName"].text().rstrip("-"))
        if not each["metadata"]["name"]:  # the API would add random letters, so this is no other object
            name += f"-#{len(workloads) + 1}"
        manifest = _manifest(kind, each, namespace, name, pod_template.defaults_in(limit_ranges.get(namespace, [])))
        workloads[namespace, manifest.workload] = manifest  # applying it twice leaves the later
    manifests.workloads = list(workloads.values())
    return manifests


def _objects_in(document: Field, listed_kind: str = "", depth: int = 0) -> Iterator[tuple[str, Field]]:
    """Yield each object of a document with its kind, looking inside lists."""
    items = document
    if not document.is_list:
        if document.is_mapping and set(document.members()) <= {"Pulled", "Digest"}:
            return  # empty, or what Helm prints first for a chart in an OCI registry
        kind = _kind_of(document, listed_kind)
        items = document["items"]
        if not kind.endswith("List") or (items.node is None and kind != "List"):
            yield kind, document
            return
        listed_kind = kind.removesuffix("List")
    if depth > 2 or items.node is None:
        raise items.error("is missing, or is one of too many lists inside lists")
    for item in filter(None, items.elements()):
        yield from _objects_in(replace(item, path=""), listed_kind, depth + 1)


def _kind_of(found: Field, default: str) -> str:
    """Return an object's kind. One that is outside Kubernetes' own groups has its group too, as in Kafka.strimzi.io."""
    if not (found.is_mapping and (kind := found["kind"].text(default))):
        raise found.error(f"is no Kubernetes object, since it has no kind. If it is Helm's, {documents.RENDER_IT}")
    if line := found.line_of_second("kind"):
        raise found.file.error(line, "a second object starts here; put a line of --- between the two")
    group = found["apiVersion"].text().rpartition("/")[0]
    if group == "kustomize.config.k8s.io":
        raise found.error(f"is a kustomization; {documents.BUILD_IT}")
    if "." in group:
        return kind if kind.endswith("List") and found["items"].node else f"{kind}.{group}"
    if meant := _meant_by(kind):
        raise found["kind"].error(f"is none that Kubernetes has; did you mean {meant}?")
    if kind in _KINDS_THAT_ARE_READ and group not in _BUILT_IN_GROUPS:
        raise found["apiVersion"].error(f"is none that a {kind} has, such as v1, apps/v1 or batch/v1")
    return kind


def _meant_by(kind: str) -> str | None:
    """Return the kind of which this is a misspelling. One that is passed over unnoticed could hide a fault."""
    known = {each.lower(): each for each in _KINDS_THAT_ARE_READ}
    nearest = difflib.get_close_matches(unicodedata.normalize("NFKC", kind).strip().lower(), known, n=1, cutoff=0.85)
    return known[nearest[0]] if nearest and kind.removesuffix("List") not in ("", *known.values()) else None


def _makers_of_pods(
    objects: list[tuple[str, Field]], default_namespace: str, manifests: Manifests
) -> Iterator[tuple[str, Field]]:
    """Yield the objects whose pods can be planned, and tell of any other that may make pods."""

    def namespace_of(found: Field) -> str:
        return found["metadata"]["namespace"].text() or default_namespace

    listed = {
        (namespace_of(each), kind, each["metadata"]["name"].text()) for kind, each in objects if kind in _TEMPLATE_PATHS
    }
    custom, hooks = [], []
    for kind, each in objects:
        short_kind, _, group = kind.partition(".")
        if kind in _TEMPLATE_PATHS:
            references = each["metadata"]["ownerReferences"].elements()
            owners = ((namespace_of(each), owner["kind"].text(), owner["name"].text()) for owner in references)
            if _is_idle_hook(each):
                hooks.append(each["metadata"]["name"].text())
            elif listed.isdisjoint(owners):
                yield kind, each  # otherwise its owner stands for it, as in the output of `kubectl get all`
        elif (group and short_kind in _INSTALLERS) or _has_pod_template(each):
            advice = "give the manifests that it installs" if short_kind in _INSTALLERS else "plan it as a Deployment"
            place = _place(each, kind).place
            manifests.problems.append(f"the pods of the {kind} at {place} cannot be planned; {advice}")
        elif group and not group.endswith(".k8s.io"):
            custom.append(kind)
    if custom:
        manifests.notes.append(f"if an operator makes pods from these kinds, those are not planned: {listing(custom)}")
    if hooks:
        manifests.notes.append(f"these Helm hooks do not run at an install or upgrade: {listing(hooks)}")


def _is_idle_hook(found: Field) -> bool:
    events = found["metadata"]["annotations"]["helm.sh/hook"].text()
    return bool(events) and not re.search("install|upgrade", events)


def _has_pod_template(found: Field) -> bool:
    for key in ("spec", "template", "spec"):
        found = found[key]
        if not found.is_mapping:
            return False
    return bool(found["containers"])


def _manifest(kind: str, found: Field, namespace: str, name: str, defaults: Defaults) -> Manifest:
    spec, template = found["spec"], found.at(_TEMPLATE_PATHS[kind])
    pod = pod_template.pod_of(template, namespace, name, defaults)
    max_surge, max_unavailable = _rolling_update(kind, spec)
    return Manifest(
        template=replace(pod, workload=Workload(name, kind)),
        place=_place(found, f"{kind} {name}"),
        replicas=_replicas(kind, spec),
        first_ordinal=spec["ordinals"]["start"].number(0),
        # A Deployment does not wait for a pod that is terminating, so its pods overlap even without a surge.
        overlaps_old_pods=_rolls(kind, spec) or _in_pods(max_surge, 1) > 0,
        max_surge=max_surge,
        max_unavailable=max_unavailable,
        nodes=node_choice.read(template["spec"], is_daemon=kind == "DaemonSet"),
        not_considered=tuple(_not_considered(template["spec"])),
    )


def _place(found: Field, what: str) -> Evidence:
    template = found.file.template_above(found.line)
    return Evidence(found.file.name, found.line, f"{what}, from {template}" if template else what)


def _replicas(kind: str, spec: Field) -> int | None:
    """Return how many pods would run at once."""
    if kind in ("Job", "CronJob"):
        job = spec["jobTemplate"]["spec"] if kind == "CronJob" else spec
        at_once = job["parallelism"].number(1)
        replicas = 0 if job["suspend"].is_true() else min(at_once, job["completions"].number(at_once))
    elif spec["replicas"]:
        replicas = spec["replicas"].number(1)
    else:
        return None
    if replicas > limits.REPLICAS:
        raise spec.error(f"asks for {replicas} pods, over the limit of {limits.REPLICAS}; plan with fewer")
    return replicas


def _rolls(kind: str, spec: Field) -> bool:
    return kind == "Deployment" and spec["strategy"]["type"].choice("RollingUpdate", "Recreate") == "RollingUpdate"


def _rolling_update(kind: str, spec: Field) -> tuple[str, str]:
    """Return maxSurge and maxUnavailable."""
    if _rolls(kind, spec):
        update, defaults = spec["strategy"]["rollingUpdate"], ("25%", "25%")
    elif kind == "DaemonSet":
        update, defaults = spec["updateStrategy"]["rollingUpdate"], ("0", "0")
    else:
        return "0", "0"
    for key in ("maxSurge", "maxUnavailable"):
        if not re.fullmatch(r"[0-9]{1,9}%?", update[key].text("0")):
            raise update[key].error("should be a number or a percentage")
    return update["maxSurge"].text(defaults[0]), update["maxUnavailable"].text(defaults[1])


def _not_considered(spec: Field) -> Iterator[str]:
    for path, feature in _NOT_CONSIDERED.items():
        found = spec.at(path)
        if found.node and found.node.value not in ([], "default-scheduler", "") and found:
            yield feature
