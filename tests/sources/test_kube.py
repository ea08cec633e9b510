"""Against a real kube-apiserver."""

import http.server
import json
import threading

import pytest

from cpuaudit.sources.api import listers
from cpuaudit.transports.kube_client import KubeClient
from tests.support.command import cpuaudit, problems, scan
from tests.support.hosts import Container, healthy
from tests.support.tools import free_port, need, run

UNPINNED = ["error not-pinned telco/du-0"]


def unpinned(name="controller-0"):
    return healthy(name, Container("telco/du-0", limit="2"))


def skipped(host):
    return {each["rule"]: each["reason"] for each in host["skipped"]}


@pytest.fixture
def root(api, tmp_path):
    api.add_node("controller-0")
    return api.add_pods_of(unpinned()).write(tmp_path / "host")


def test_the_client_and_saved_json_agree(api, root, tmp_path):
    saved = run(need("kubectl"), "--kubeconfig", api.kubeconfig, "get", "pods,nodes,namespaces", "-A", "-o", "json")
    (tmp_path / "saved.json").write_bytes(saved.encode("utf-16"))
    live = scan(root, "--kubeconfig", api.kubeconfig, "--context", "test").host
    assert (problems(live), live) == (UNPINNED, scan(root, "--kube-json", tmp_path / "saved.json").host)
    cpuaudit("capture", root, "--kubeconfig", api.kubeconfig, "-o", tmp_path / "saved.tar.gz")
    assert problems(scan(tmp_path / "saved.tar.gz").host) == UNPINNED
    assert "not-pinned" in skipped(scan(tmp_path / "saved.tar.gz", "--no-api").host)


def test_lists_are_paged(api, root, monkeypatch):
    monkeypatch.setattr(listers, "_PAGE", 1)
    assert len(listers.fetch(listers.client_lister(KubeClient(str(api.kubeconfig), None))).pods) == 4


def test_a_path_prefix_is_kept(api, root):
    class Rancher(http.server.BaseHTTPRequestHandler):
        def do_GET(self):
            body = json.dumps(api.call("GET", self.path.split("/k8s/clusters/c-1")[1])).encode()
            self.send_response(200)
            self.end_headers()
            self.wfile.write(body)

    with http.server.HTTPServer(("127.0.0.1", 0), Rancher) as proxy:
        threading.Thread(target=proxy.serve_forever, daemon=True).start()
        kubeconfig = api.write_kubeconfig("admin", f"http://127.0.0.1:{proxy.server_port}/k8s/clusters/c-1")
        assert problems(scan(root, "--kubeconfig", kubeconfig).host) == UNPINNED
        proxy.shutdown()


def test_an_api_that_is_down_forbids_us_or_is_another_clusters_skips_by_name(api, root, tmp_path):
    stranger = unpinned().write(tmp_path / "stranger")
    for target, kubeconfig, reason in (
        (root, api.write_kubeconfig("admin", f"https://127.0.0.1:{free_port()}"), "cannot reach the API"),
        (root, api.write_kubeconfig("nobody"), "403 Forbidden"),
        (stranger, api.kubeconfig, "another cluster"),
    ):
        host = scan(target, "--kubeconfig", kubeconfig).host
        assert host["status"] == "audited"
        assert [rule for rule, why in skipped(host).items() if reason in why] == ["not-pinned", "admission-refused"]


def test_the_documented_rbac_is_enough(api, root, pytestconfig):
    manifest = (pytestconfig.rootpath / "docs/kubernetes.md").read_text().split("```yaml")[1].split("```")[0]
    kubectl = (need("kubectl"), "--kubeconfig", api.kubeconfig)
    run(*kubectl, "apply", "-f", "-", input=manifest)
    run(*kubectl, "create", "clusterrolebinding", "reader", "--clusterrole=cpuaudit", "--user=reader")
    reader = ("--kubeconfig", api.write_kubeconfig("reader"))
    assert (problems(scan(root, *reader).host), cpuaudit("capacity", root, *reader).status) == (UNPINNED, 0)


def test_with_no_option_the_hosts_own_kubectl_is_asked(sshd, api):
    api.add_node("controller-0")
    host = api.add_pods_of(unpinned())
    sshd.add_with_kubectl("node", host, sshd.start(), api, "etc/kubernetes/kubelet.conf", "system:node:controller-0")
    assert problems(scan("node", *sshd.options).host) == UNPINNED
    assert problems(scan("node", *sshd.options, "--no-api").host) == []


def test_a_cluster_under_the_autoscaler(sshd, api):
    def taint(key):
        return {"taints": [{"key": key, "effect": "NoSchedule"}]}

    port = sshd.start()
    for name, spec in {
        "cordoned": {"unschedulable": True},
        "candidate": taint("DeletionCandidateOfClusterAutoscaler"),
    }.items():
        api.add_node(name, spec=spec, labels={"pool": "a"})
        sshd.add(name, api.add_pods_of(healthy(name)), port)
    for name, spec, pool in (("leaving", taint("ToBeDeletedByClusterAutoscaler"), "a"), ("silent", None, "b")):
        api.add_node(name, spec=spec, labels={"pool": pool})
        sshd.add(name, None, free_port())
    sshd.add("127.0.0.1", None, free_port())
    options = ("--cluster", "--kubeconfig", api.kubeconfig, *sshd.options)
    statuses = {"cordoned": "audited", "candidate": "audited", "leaving": "gone"}
    for selector, status, expected in (
        (["--selector", "pool=a"], 0, statuses),
        ([], 3, {**statuses, "silent": "failed"}),
    ):
        result = scan(*options, *selector)
        assert (result.status, {name: host["status"] for name, host in result.hosts.items()}) == (status, expected)
    assert scan(*options, "--selector", "pool=none").status == 3


def test_via_runs_kubectl_on_the_controller_and_falls_back_on_the_internal_ip(sshd, api):
    port = sshd.start("AllowTcpForwarding no")
    sshd.add_with_kubectl("oam", None, port, api, "etc/kubernetes/admin.conf", "admin")
    api.add_node("worker-0")
    sshd.add("worker-0", None, free_port())
    sshd.add("127.0.0.1", api.add_pods_of(unpinned("worker-0")), port)
    host = scan("--via", "oam", "--cluster", *sshd.options).host
    assert (host["name"], host["system"], problems(host)) == ("worker-0", "oam", UNPINNED)


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("", "it is empty"),
        ("kind: List", "cut short"),
        ('{"kind": "List", "items": [', "not whole JSON"),
        ('{"kind": "Pod", "metadata": {}}', "is malformed"),
    ],
)
def test_bad_saved_objects_are_refused_by_name(tmp_path, text, cause):
    (tmp_path / "pods.json").write_text(text)
    result = cpuaudit("scan", healthy().write(tmp_path / "host"), "--kube-json", tmp_path / "pods.json")
    assert result.status == 3
    assert "pods.json" in result.stderr
    assert cause in result.stderr
