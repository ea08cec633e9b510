"""What each kind of kubelet is expected to do, and what that makes of a container."""

import pytest

from cpuaudit.distributions.interface import PlatformPods, ReservedCpus
from cpuaudit.distributions.starlingx import StarlingX
from cpuaudit.distributions.stock import Distribution
from cpuaudit.model.policy import Policy
from cpuaudit.node.classify import classify
from tests.support.hosts import PLATFORM_LABEL, Container, Host, healthy

PINNING = {"etc/kubernetes/openshift-workload-pinning": '{"management": {"cpuset": "0-1"}}'}


def places(node):
    return {each.namespace: (each.pool, each.role) for each in node.containers}


def test_a_stock_kubelet_pins_no_platform_pod_and_keeps_reserved_cpus_in_the_pool(build):
    stock = build(Host(release=None)).distribution
    assert (type(stock), stock.platform_pods, stock.reserved_cpus) == (
        Distribution,
        PlatformPods.NOT_PINNED,
        ReservedCpus.IN_POOL,
    )


@pytest.mark.parametrize(
    ("path", "restart"),
    [
        ("var/lib/kubelet/config.yaml", "systemctl restart kubelet"),
        ("etc/kubernetes/kubelet/config.json", "systemctl restart kubelet"),
        ("run/k0s/kubelet/config.yaml", "--state=enabled --no-legend 'k0s*.service'"),
        ("etc/rancher/rke2/config.yaml", "--state=enabled --no-legend 'k3s*.service' 'rke2-*.service'"),
        ("var/snap/microk8s/current/args/kubelet", "snap restart microk8s.daemon-kubelite"),
    ],
)
def test_a_distribution_is_known_by_its_files(build, path, restart):
    host = Host(release=None, files={path: "{}\n"})
    assert restart in build(host).distribution.restart_kubelet


def test_starlingxs_namespaces_are_applications_on_a_stock_kubelet(build):
    containers = [Container(f"{name}/a-0") for name in ("kube-system", "notification", "vault")]
    assert {name: role for name, (_, role) in places(build(Host(containers, release=None))).items()} == {
        "kube-system": "platform",
        "notification": "application",
        "vault": "application",
    }


STOCK, OLD, NEW = {"release": None}, {"release": "22.12"}, {"release": "24.09", "kubernetes": "1.29.2"}
WHOLE = {"limit": "2"}
LABELLED = {"limit": "2", "labels": PLATFORM_LABEL}
ISOLATED = {"isolcpus": "14-15"}


@pytest.mark.parametrize(
    ("host", "namespace", "container", "expected"),
    [
        (STOCK, "ran", WHOLE, ("exclusive", 2, "the pod is Guaranteed, and it requests 2 whole CPUs")),
        (STOCK, "ran", {"limit": "1500m"}, ("shared", 0, "it requests 1500m, which is not a whole number of CPUs")),
        (
            STOCK,
            "ran",
            {"request": "2"},
            ("shared", 0, "the pod is Burstable, since container `main` has no CPU limit"),
        ),
        ({**STOCK, "policy": "none"}, "ran", WHOLE, ("shared", 0)),
        ({**STOCK, "policy": "dynamic"}, "ran", WHOLE, ("unknown", 0)),
        (STOCK, "kube-system", WHOLE, ("exclusive", 2)),
        (STOCK, "ran", LABELLED, ("exclusive", 2)),
        (STOCK, "ran", {"request": "1", **ISOLATED}, ("shared", 0)),
        (OLD, "kube-system", WHOLE, ("platform", 0, "kubelet treats the pods in namespace kube-system as platform")),
        (OLD, "vault", WHOLE, ("platform", 0)),
        (OLD, "ran", LABELLED, ("exclusive", 2)),
        (OLD, "ran", {"limit": "500m", **ISOLATED}, ("isolated", 2)),
        (OLD, "ran", {**WHOLE, **ISOLATED}, ("exclusive", 2)),
        (NEW, "vault", WHOLE, ("exclusive", 2)),
        (NEW, "ran", LABELLED, ("platform", 0)),
        ({**NEW, "labelled_namespaces": ["ran"]}, "ran", WHOLE, ("platform", 0)),
        (NEW, "ran", {"request": "1", **ISOLATED}, ("isolated", 2)),
        (NEW, "ran", {"request": "500m", **ISOLATED}, ("shared", 0)),
        (NEW, "ran", {"limit": "500m", **ISOLATED}, ("shared", 0)),
    ],
)
def test_what_a_kubelet_would_give_a_container(build, host, namespace, container, expected):
    node = build(Host([Container(f"{namespace}/a-0", **container)], **host), api=True)
    assert node.distribution.entitlement(node.containers[0])[: len(expected)] == expected


@pytest.mark.parametrize(
    ("config", "expected"),
    [({}, PlatformPods.NOT_PINNED), ({"var/lib/kubelet/config.yaml": None}, PlatformPods.UNKNOWN)],
)
def test_a_pool_without_the_platform_cpus_does_not_prove_a_patched_kubelet(build, config, expected):
    host = Host(release=None, pool="2-15", files={"etc/default/kubelet": "A=--reserved-cpus=0-1", **config})
    assert build(host).distribution.platform_pods is expected


@pytest.mark.parametrize(
    ("release", "kubernetes", "pinned"),
    [
        ("21.05", "1.18.1", {"kube-system", "vault"}),
        ("21.12", "1.21.8", {"kube-system", "vault", "flux-helm"}),
        ("22.12", "1.25.3", {"kube-system", "vault", "flux-helm", "metrics-server"}),
        ("24.03", "1.26.1", {"kube-system", "vault", "flux-helm", "metrics-server", "intel-power"}),
        ("24.03", "1.27.5", {"kube-system", "vault", "flux-helm", "metrics-server"}),
        ("24.09", "1.24.4", {"kube-system", "vault", "flux-helm", "metrics-server", "intel-power"}),
        ("24.09", "1.26.1", {"kube-system", "flux-helm"}),
        ("26.10", "1.35.2", {"kube-system", "flux-helm", "calico-system"}),
    ],
)
def test_the_namespaces_that_each_starlingx_release_is_sure_to_pin(build, release, kubernetes, pinned):
    asked = {"kube-system", "vault", "flux-helm", "metrics-server", "intel-power", "calico-system", "monitor"}
    node = build(Host([Container(f"{name}/a-0") for name in asked], release=release, kubernetes=kubernetes))
    starlingx = node.distribution
    assert (starlingx.platform_pods, starlingx.reserved_cpus) == (PlatformPods.BY_ENTRY, ReservedCpus.ANYWHERE)
    assert {each.namespace for each in node.containers if starlingx.should_pin(each, is_in_policy=False)} == pinned


@pytest.mark.parametrize("settings", [{"release": "20.06", "pool": "0-15"}, {"policy": "none"}])
def test_starlingx_pins_nothing_with_a_stock_kubelet_or_policy_none(build, settings):
    distribution = build(Host(**settings)).distribution
    assert (type(distribution), distribution.platform_pods) == (StarlingX, PlatformPods.NOT_PINNED)


def test_the_platform_cgroup_root_shows_starlingxs_kubelet_without_its_files(build):
    host = Host([Container("shop/web-0", entry="0-1")], release=None, cgroup_root="k8s-infra-stx")
    node = build(host)
    assert (node.distribution.platform_pods, node.containers[0].by_label) == (PlatformPods.BY_ENTRY, True)


def test_openshift_pins_through_the_runtime_and_owns_its_prefix(build):
    containers = [Container("openshift-dns/dns-0", cgroup="0-1"), Container("openshifty/web-0", cgroup="0-1")]
    node = build(Host(containers, release=None, pool="2-15", runtime="crio", files=PINNING))
    assert (node.distribution.platform_pods, node.distribution.confines_services) == (PlatformPods.BY_RUNTIME, True)
    assert places(node) == {"openshift-dns": ("platform", "platform"), "openshifty": ("shared", "application")}


def test_the_pool_is_where_a_container_was_put_and_the_role_where_it_belongs(build):
    more = [
        Container("monitor/beat-0", entry="0-1"),
        Container("vault/vault-0"),
        Container("ran/du-0", entry="14-15", isolcpus="14-15"),
    ]
    assert places(build(healthy("controller-0", *more, isolated="14-15"))) == {
        "kube-system": ("platform", "platform"),
        "monitor": ("platform", "application"),
        "vault": ("shared", "platform"),
        "shop": ("shared", "application"),
        "telco": ("exclusive", "application"),
        "ran": ("isolated", "application"),
    }


def test_the_policy_files_roles_beat_the_built_in_ones(build):
    policy = Policy(platform_namespaces=("monitor", "kube-*"), application_namespaces=("kube-system",))
    roles = places(build(healthy("controller-0", Container("monitor/beat-0")), policy))
    assert (roles["monitor"], roles["kube-system"]) == (("shared", "platform"), ("platform", "application"))


@pytest.mark.parametrize(
    ("release", "namespace", "labels", "api", "by_label"),
    [
        ("24.09", "shop", PLATFORM_LABEL, True, True),
        ("24.09", "shop", {}, True, False),
        ("24.09", "shop", {}, False, True),  # with no labels to see, kubelet's placing shows one
        ("24.09", "monitor", PLATFORM_LABEL, True, False),
        ("22.12", "shop", PLATFORM_LABEL, True, False),
    ],
)
def test_a_label_counts_where_kubelet_reads_it_and_no_role_is_listed(build, release, namespace, labels, api, by_label):
    host = Host([Container(f"{namespace}/web-0", entry="0-1", labels=labels)], release=release, kubernetes="1.29.2")
    (container,) = build(host, api=api).containers
    assert (container.by_label, container.role) == (by_label, "unknown" if by_label else "application")


def test_a_container_with_no_name_has_a_pool_but_no_role(build):
    node = build(Host([Container("kube-system/dns-0", entry="0-1")]))
    nameless = classify(node, node.containers[0]._replace(namespace=None, pool="unknown", role="unknown"))
    assert (nameless.pool, nameless.role) == ("platform", "unknown")
