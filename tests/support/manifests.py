"""Builds manifests from a short description."""

from tests.support.hosts import SECRET


def container(cpus=None, name="main", **more):
    """With `cpus` it is Guaranteed, by limits alone. `more` holds other limits, or with a dict, a whole field."""
    limits = {"cpu": cpus, "memory": "64Mi"} if cpus else {}
    fields = {key: value for key, value in more.items() if key in ("resources", "restartPolicy")}
    limits |= {key: value for key, value in more.items() if key not in fields}
    environment = [{"name": "KEY", "value": SECRET}]
    return {"name": name, "image": "x", "env": environment, "resources": {"limits": limits}, **fields}


def pod(name, *containers, namespace="ran", **spec):
    metadata = {"name": name, "namespace": namespace}
    return {"apiVersion": "v1", "kind": "Pod", "metadata": metadata, "spec": {"containers": list(containers), **spec}}


def workload(name, *containers, kind="Deployment", namespace="ran", labels=None, pod_spec=None, **spec):
    template = {"metadata": {"labels": labels}, "spec": {"containers": list(containers), **(pod_spec or {})}}
    metadata = {"name": name, "namespace": namespace}
    return {"apiVersion": "apps/v1", "kind": kind, "metadata": metadata, "spec": {"template": template, **spec}}


def namespace(name, labels=None):
    return {"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": name, "labels": labels}}
