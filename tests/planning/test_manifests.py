"""Manifests as people and tools write them."""

import gzip
import json
from pathlib import Path

import pytest
import yaml

from cpuaudit.errors import UsageError
from cpuaudit.model import limits
from cpuaudit.planning import manifests
from tests.support.command import cpuaudit
from tests.support.hosts import PLATFORM_LABEL, SECRET, healthy
from tests.support.manifests import container, namespace, pod, workload
from tests.support.tools import need, run

DU = workload("du", container("2"), replicas=2)
TEXT = yaml.safe_dump(DU)
SERVICE = {"apiVersion": "v1", "kind": "Service", "metadata": {"name": "du"}}


@pytest.fixture
def read(tmp_path):
    def from_text(content):
        content = content if isinstance(content, (str, bytes)) else yaml.safe_dump_all(content)
        (tmp_path / "m.yaml").write_bytes(content if isinstance(content, bytes) else content.encode())
        return manifests.read([str(tmp_path / "m.yaml")], "into")

    return from_text


def summary(found):
    return [
        (str(each), each.replicas, each.template.qos, each.template.requests.get("cpu")) for each in found.workloads
    ]


@pytest.mark.parametrize(
    "content",
    [
        TEXT,
        f"---\n# Source: a\n---\n\n---\nnull\n---\n{yaml.safe_dump(SERVICE)}---\n{TEXT}...\n---\n{{}}\n",
        f"Pulled: registry.example/du:1\nDigest: sha256:0\n---\n{TEXT}",
        TEXT.replace("\n", "\r\n").encode("utf-16"),
        TEXT.replace(" ", "\xa0").encode("utf-8-sig"),
        TEXT.replace("'2'", "2.0"),
        TEXT.replace("'2'", "2000m"),
        f"{TEXT.replace('replicas: 2', 'replicas: 9')}---\n{TEXT}",
        json.dumps(DU, indent="\t"),
        json.dumps({**SERVICE, "note": "\U0001f600 {{ x }} \\ud800"}) + "\n" + json.dumps(DU),
        json.dumps([SERVICE, DU]),
        yaml.safe_dump({"kind": "List", "items": [SERVICE, {"kind": "List", "items": [DU]}]}),
        json.dumps({"kind": "DeploymentList", "items": [{key: DU[key] for key in ("metadata", "spec")}]}),
        "kind: ConfigMap\ndata:\n  rule: '{{ $labels.pod }}'\n  more: |\n    {{ range . }}\n---\n" + TEXT,
        "kind: Deployment\nmetadata: {name: du, namespace: ran}\nx: &size {cpu: 2, memory: 1Gi}\n"
        "spec: {replicas: 2, template: {spec: {containers: [{name: a, resources: {limits: {<<: *size}}}]}}}",
    ],
)
def test_each_form_gives_the_same_workload(read, content):
    assert summary(read(content)) == [("ran/du", 2, "Guaranteed", 2000)]


def test_each_kind_makes_its_number_of_pods(read):
    template = DU["spec"]["template"]
    job = {"template": template, "parallelism": 3, "completions": 2}
    kinds = {
        "StatefulSet": {"template": template, "replicas": 0},
        "ReplicationController": {"template": template},
        "Job": job,
        "CronJob": {"jobTemplate": {"spec": {"template": template}}},
    }
    found = read([{"kind": kind, "metadata": {"name": "a"}, "spec": spec} for kind, spec in kinds.items()])
    assert [(str(each), each.replicas) for each in found.workloads] == [("into/a", n) for n in (0, None, 2, 1)]


@pytest.mark.parametrize(
    ("resources", "qos"),
    [
        ({}, "BestEffort"),
        ({"limits": {"cpu": 2}}, "Burstable"),
        ({"limits": {"cpu": 2, "memory": "1Gi"}, "requests": {"cpu": 1}}, "Burstable"),
        ({"limits": {"cpu": 2, "memory": "1Gi"}, "requests": {"memory": "1024Mi", "cpu": None}}, "Guaranteed"),
    ],
)
def test_requests_default_to_limits(read, resources, qos):
    assert read([pod("a", container(resources=resources))]).workloads[0].template.qos == qos


def test_a_limit_range_among_the_manifests_gives_its_defaults(read):
    limit = {"type": "Container", "default": {"cpu": 4, "memory": "1Gi"}}
    limit_range = {"kind": "LimitRange", "metadata": {"namespace": "ran"}, "spec": {"limits": [limit]}}
    assert summary(read([pod("a", container()), limit_range])) == [("ran/a", None, "Guaranteed", 4000)]


def test_a_later_namespace_or_limit_range_does_not_undo_an_earlier_one(read):
    def limit_range(**limit):
        return {"kind": "LimitRange", "metadata": {"namespace": "ran"}, "spec": {"limits": [limit]}}

    ranges = [limit_range(type="Container", max={"cpu": 4}), limit_range(type="PersistentVolumeClaim")]
    found = read([namespace("ran", PLATFORM_LABEL), *ranges, pod("a", container()), namespace("ran")])
    assert (found.namespace_labels, summary(found)[0][3]) == ({"ran": PLATFORM_LABEL}, 4000)


def test_objects_with_generated_names_are_each_created(read):
    generated = {**pod("a", container()), "metadata": {"generateName": "bench-"}}
    assert list(map(str, read([generated, generated]).workloads)) == ["into/bench-#1", "into/bench-#2"]


def test_a_dump_of_a_deployment_with_its_own_pods_counts_once(read):
    def owned(made, kind, name):
        return {**made, "metadata": {**made["metadata"], "ownerReferences": [{"kind": kind, "name": name}]}}

    replica_set = owned(workload("du-1", container("2"), kind="ReplicaSet"), "Deployment", "du")
    found = read([owned(pod("du-1-a", container("2")), "ReplicaSet", "du-1"), DU, replica_set])
    assert list(map(str, found.workloads)) == ["ran/du"]


def test_a_workload_of_the_same_name_in_another_namespace_is_no_owner(read):
    other = workload("du-1", container("2"), kind="ReplicaSet", namespace="lab")
    other["metadata"]["ownerReferences"] = [{"kind": "Deployment", "name": "du"}]
    assert list(map(str, read([DU, other]).workloads)) == ["ran/du", "lab/du-1"]


def test_what_may_make_pods_and_cannot_be_planned_is_told(read):
    test = pod("test", container())
    test["metadata"]["annotations"] = {"helm.sh/hook": "test"}
    found = read(
        [
            {**DU, "apiVersion": "argoproj.io/v1alpha1", "kind": "Rollout"},
            {"apiVersion": "helm.toolkit.fluxcd.io/v2", "kind": "HelmRelease"},
            {"apiVersion": "kafka.strimzi.io/v1", "kind": "Kafka"},
            {"apiVersion": "rbac.authorization.k8s.io/v1", "kind": "Role"},
            test,
        ]
    )
    assert (found.workloads, len(found.problems)) == ([], 2)
    assert [note.rpartition(": ")[2] for note in found.notes] == ["Kafka.kafka.strimzi.io", "test"]


@pytest.mark.parametrize(
    ("content", "line", "cause"),
    [
        ("kind: Pod\nmetadata:\n  name: {{ .Release.Name }}\n", 3, "helm template"),
        ("kind: Pod\n{{- if .Values.on }}\nspec: {}\n{{- end }}\n", 2, "helm template"),
        ("{{- if .Values.on }}\nkind: Pod\n{{- end }}\n", 1, "helm template"),
        (TEXT.replace("image: x", 'image: "{{ .Values.image }}"'), 16, "helm template"),
        ("replicaCount: 2\nimage: {tag: a}\n", 1, "has no kind"),
        ("Error: chart not found\n", 1, "has no kind"),
        ("just words\n", 1, "has no kind"),
        ("apiVersion: kustomize.config.k8s.io/v1beta1\nkind: Kustomization\n", 1, "kubectl kustomize"),
        ("kind: Pod\nspec:\n\tcontainers: []\n", 3, "not valid YAML"),
        (f"kind: Secret\nstringData:\n  password: *{SECRET}\n", 3, "not valid YAML"),
        ('{"kind": "Pod",\n "spec": {\n', 3, "not valid JSON"),
        (TEXT[: TEXT.index("      containers")], 11, "is the file cut short"),
        (TEXT.replace("'2'", "two"), 20, "limits.cpu is not a quantity"),
        (TEXT.replace("cpu:", "cpus:"), 20, "is not a resource"),
        (TEXT.replace("limits:", "limit:"), 20, "is not a field of resources"),
        (TEXT.replace("limits:", "requests: {cpu: 3}\n          limits:"), 19, "more than its limit"),
        (TEXT.replace("namespace: ran", "namespace: ${NAMESPACE}"), 5, "substitute"),
        (TEXT.replace("replicas: 2", "replicas: -2"), 7, "whole number"),
        (TEXT.replace("replicas: 2", "replicas: 99999"), 7, "over the limit of 5000"),
        (TEXT.replace("Deployment", "Deploymnet"), 2, "did you mean Deployment"),
        ("kind: NAMESPACE\nmetadata: {name: a}", 1, "did you mean Namespace"),
        ("kind: Namespace\nmetadata: {name: a, labels: {app.starlingx.io/component: 'platform '}}", 2, "not a valid"),
        (TEXT + TEXT, 23, "put a line of --- between"),
        (TEXT.replace("apps/v1", "app/v1"), 1, "is none that a Deployment has"),
        (TEXT.replace("resources:", "resource:"), 19, "go under `resources`"),
        ("a: " + "[" * 100_000, 1, "nest"),
        (b"kind: Pod\n\x00\x01", 2, "not YAML or JSON text"),
    ],
    ids=lambda value: str(value)[:24],
)
def test_a_bad_manifest_is_refused_with_its_file_and_line(read, content, line, cause):
    with pytest.raises(UsageError) as refused:
        read(content)
    message = str(refused.value)
    assert (f"m.yaml, line {line}: " in message, cause in message, SECRET in message) == (True, True, False), message


def test_a_packed_chart_and_too_much_input_are_refused(read, monkeypatch):
    with pytest.raises(UsageError, match="is an archive.*helm template"):
        read(gzip.compress(b"chart"))
    monkeypatch.setattr(limits, "MANIFEST_BYTES", 100)
    with pytest.raises(UsageError, match="over the limit"):
        read(TEXT)


def test_a_folder_is_read_in_order_and_what_is_left_out_is_named(tmp_path):
    for name in ("b.yml", "a/z.json", "notes.txt", ".git/c.yaml"):
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).write_text(json.dumps(pod(name[0].strip(".") or "c", container())))
    found = manifests.read([str(tmp_path)], "default")
    assert (list(map(str, found.workloads)), found.notes[0].endswith("notes.txt")) == (["ran/a", "ran/b"], True)


def test_hidden_manifests_and_linked_folders_are_named_too(tmp_path):
    (tmp_path / ".du.yaml").write_text(TEXT)
    (tmp_path / "base").symlink_to(tmp_path)
    (note,) = manifests.read([str(tmp_path)], "default").notes
    assert note.endswith(f"{tmp_path}/.du.yaml, {tmp_path}/base")


def test_a_folder_that_cannot_be_listed_is_refused(tmp_path, monkeypatch):
    def iterdir(folder, real=Path.iterdir):  # root may list any folder, whatever its mode
        if folder.name == "locked":
            raise PermissionError(13, "Permission denied")
        return real(folder)

    (tmp_path / "locked").mkdir()
    monkeypatch.setattr(Path, "iterdir", iterdir)
    with pytest.raises(UsageError, match="locked: Permission denied"):
        manifests.read([str(tmp_path)], "default")


@pytest.mark.parametrize(("name", "advice"), [("Chart.yaml", "helm template"), ("kustomization.yaml", "kustomize")])
def test_a_folder_that_needs_rendering_is_refused(tmp_path, name, advice):
    (tmp_path / name).write_text("")
    with pytest.raises(UsageError, match=advice):
        manifests.read([str(tmp_path)], "default")


@pytest.mark.parametrize("content", [b"", yaml.safe_dump(SERVICE).encode()])
def test_manifests_that_make_no_pod_prove_nothing(tmp_path, content):
    result = cpuaudit("plan", healthy().write(tmp_path / "h"), "--apply", "-", stdin=content)
    assert (result.status, "nothing in standard input makes a pod" in result.words) == (3, True)


@pytest.mark.slow
def test_what_helm_renders_is_planned_and_its_chart_is_refused(tmp_path):
    run(need("helm"), "create", tmp_path / "web")
    sizes = "resources.limits.cpu=2,resources.limits.memory=1Gi,replicaCount=2"
    rendered = run(need("helm"), "template", "shop", tmp_path / "web", "--set", sizes)
    root = healthy().write(tmp_path / "h")
    result = cpuaudit("plan", root, "--apply", "-", "--into", "shop", "-f", "json", stdin=rendered.encode())
    assert [(pod["namespace"], pod["containers"][0]["cpus"]) for pod in result.host["planned"]] == [
        ("shop", "2-3"),
        ("shop", "8-9"),
    ]
    for path in ("web", "web/templates", "web/templates/deployment.yaml", "web/values.yaml"):
        refused = cpuaudit("plan", root, "--apply", tmp_path / path)
        assert (refused.status, "helm template" in refused.stderr) == (2, True), refused.stderr
