"""A real kube-apiserver and etcd on the loopback address."""

import json
import secrets
import ssl
import urllib.error
import urllib.request
from contextlib import ExitStack, suppress

from tests.support.tools import eventually, free_port, need, self_signed, serving

_GROUPS = {
    "admin": "system:masters",
    "system:node:controller-0": "system:nodes",
    **dict.fromkeys(("nobody", "reader", "debugger"), "none"),
}


class ApiServer(ExitStack):
    def __init__(self, folder):
        super().__init__()
        self.folder, self.port = folder, free_port()
        self.url = f"https://127.0.0.1:{self.port}"
        etcd, apiserver = need("etcd"), need("kube-apiserver")
        key, self.certificate = self_signed(folder)
        self._context = ssl.create_default_context(cafile=str(self.certificate))
        self._tokens = {user: secrets.token_hex(16) for user in _GROUPS}
        (folder / "tokens").write_text("".join(f"{self._tokens[u]},{u},{u},{group}\n" for u, group in _GROUPS.items()))
        clients, peers = (f"http://127.0.0.1:{free_port()}" for _ in range(2))
        self._serve(
            *(
                etcd,
                f"--data-dir={folder}/etcd",
                f"--listen-client-urls={clients}",
                f"--advertise-client-urls={clients}",
            ),
            *(
                f"--listen-peer-urls={peers}",
                f"--initial-advertise-peer-urls={peers}",
                f"--initial-cluster=default={peers}",
            ),
        )
        self._serve(
            *(apiserver, f"--etcd-servers={clients}", "--bind-address=127.0.0.1", f"--secure-port={self.port}"),
            *(
                "--advertise-address=127.0.0.1",
                "--endpoint-reconciler-type=none",
                "--service-cluster-ip-range=10.96.0.0/24",
            ),
            *(
                f"--tls-cert-file={self.certificate}",
                f"--tls-private-key-file={key}",
                f"--token-auth-file={folder}/tokens",
            ),
            *(
                f"--service-account-key-file={key}",
                f"--service-account-signing-key-file={key}",
                "--service-account-issuer=test",
            ),
            *("--authorization-mode=Node,RBAC", "--disable-admission-plugins=ServiceAccount,TaintNodesByCondition"),
        )
        try:
            eventually(lambda: self.call("GET", "/api/v1/namespaces/kube-system"), 180)
        except BaseException:
            self.close()
            raise
        self.kubeconfig = self.write_kubeconfig("admin")

    def _serve(self, *command):
        self.enter_context(serving(command, self.folder / "servers.log"))

    def start_controllers(self, names):
        self._serve(
            need("kube-controller-manager"),
            f"--kubeconfig={self.kubeconfig}",
            f"--controllers={names}",
            "--secure-port=0",
            "--leader-elect=false",
        )

    def kubeconfig_text(self, user, url=None, certificate=None):
        cluster = {"server": url or self.url, "certificate-authority": str(certificate or self.certificate)}
        return json.dumps(
            {
                "apiVersion": "v1",
                "kind": "Config",
                "current-context": "test",
                "clusters": [{"name": "test", "cluster": cluster}],
                "users": [{"name": "test", "user": {"token": self._tokens[user]}}],
                "contexts": [{"name": "test", "context": {"cluster": "test", "user": "test"}}],
            }
        )

    def write_kubeconfig(self, user, url=None):
        path = self.folder / f"kubeconfig-{secrets.token_hex(4)}"
        path.write_text(self.kubeconfig_text(user, url))
        return path

    def call(self, method, path, body=None):
        headers = {
            "Authorization": f"Bearer {self._tokens['admin']}",
            "Content-Type": "application/merge-patch+json" if method == "PATCH" else "application/json",
        }
        request = urllib.request.Request(self.url + path, body and json.dumps(body).encode(), headers, method=method)
        with urllib.request.urlopen(request, context=self._context, timeout=60) as response:
            return json.load(response)

    def namespace(self, name):
        with suppress(urllib.error.HTTPError):  # it exists
            self.call("POST", "/api/v1/namespaces", {"metadata": {"name": name}})
        return f"/api/v1/namespaces/{name}"

    def clear(self):
        for namespace in self.call("GET", "/api/v1/namespaces")["items"]:
            for kind in ("pods", "resourcequotas"):
                self.call(
                    "DELETE", f"/api/v1/namespaces/{namespace['metadata']['name']}/{kind}", {"gracePeriodSeconds": 0}
                )
        self.call("DELETE", "/api/v1/nodes")

    def add_node(self, name, *, labels=None, spec=None, address="127.0.0.1", cpus="14", more=None):
        status = {
            "addresses": [{"type": "InternalIP", "address": address}],
            "allocatable": {"cpu": cpus, **(more or {})},
        }
        self.call(
            "POST", "/api/v1/nodes", {"metadata": {"name": name, "labels": labels}, "spec": spec, "status": status}
        )

    def add_pod(self, namespace, name, spec, status=None, **metadata):
        pods = f"{self.namespace(namespace)}/pods"
        created = self.call("POST", pods, {"metadata": {**metadata, "name": name}, "spec": spec})
        if status:
            self.call("PATCH", f"{pods}/{name}/status", {"status": status})
        return created

    def add_pods_of(self, host):
        """Creates a described host's pods, and gives its containers the UIDs that the server chose."""
        for pod in list(host.pod_objects()):
            meta = pod["metadata"]
            ready = {"phase": pod["status"]["phase"], "conditions": [{"type": "Ready", "status": "True"}]}
            created = self.add_pod(meta["namespace"], meta["name"], pod["spec"], ready, labels=meta["labels"])
            for container in host.pods[meta["uid"]]:
                container.uid = created["metadata"]["uid"]
                container.__post_init__()
        host.__post_init__()
        return host
