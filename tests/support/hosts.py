"""Builds a host's files, and its API objects, from a short description.

The layout follows the real nodes in tests/fixtures/nodes. What is particular to StarlingX follows its source.
"""

import hashlib
import json
import shutil
import uuid
from dataclasses import dataclass, field, replace
from pathlib import Path

from cpuaudit.model.cpuset import CpuSet
from cpuaudit.parsers.state import fnv1a

STATE = "var/lib/kubelet/cpu_manager_state"
PLATFORM_LABEL = {"app.starlingx.io/component": "platform"}
ISOLCPUS = "windriver.com/isolcpus"
SECRET = "hunter2-planted"
cpus = CpuSet.parse


def digest(text):
    return hashlib.sha256(text.encode()).hexdigest()


def state_file(pool, entries, policy="static"):
    def spew(value):
        return value if isinstance(value, str) else f"map[{' '.join(f'{k}:{spew(value[k])}' for k in sorted(value))}]"

    checksum = fnv1a(
        f"(*state.CPUManagerCheckpoint){{PolicyName:(string){policy} DefaultCPUSet:(string){pool} "
        f"Entries:(map[string]map[string]string){spew(entries)} Checksum:(checksum.Checksum)0}}"
    )
    document = {"policyName": policy, "defaultCpuSet": pool, **({"entries": entries} if entries else {})}
    return json.dumps({**document, "checksum": checksum}, separators=(",", ":"))


@dataclass
class Container:
    pod: str  # namespace/name
    name: str = "main"
    entry: str = None
    cgroup: str = None  # by default its entry, or the shared pool
    threads: list = None  # a mask for each; by default one thread with the cgroup's CPUs
    limit: str = None  # makes it Guaranteed
    request: str = "100m"
    isolcpus: str = None
    labels: dict = field(default_factory=dict)
    annotations: dict = field(default_factory=dict)
    state: str = "running"  # or exited, pending, finished (its pod too), gone (only its entry is left)
    init: bool = False
    owner: str = None  # Kind/name
    cpu_seconds: float = 0
    uid: str = None

    def __post_init__(self):
        self.namespace, self.pod_name = self.pod.split("/", 1)
        self.uid = self.uid or str(uuid.UUID(digest(self.pod)[:32]))
        self.id = digest(self.uid + self.name)

    def spec(self):
        resources = {"requests": {"cpu": self.limit or self.request, "memory": "64Mi"}, "limits": {}}
        if self.limit:
            resources["limits"] = dict(resources["requests"])
        for amounts in resources.values() if self.isolcpus else ():
            amounts[ISOLCPUS] = str(len(cpus(self.isolcpus)))
        return {"name": self.name, "image": "x", "resources": resources, "env": [{"name": "KEY", "value": SECRET}]}

    def status(self):
        state = {"running": "running", "pending": "waiting"}.get(self.state, "terminated")
        return {
            "name": self.name,
            "state": {state: {}},
            **({} if state == "waiting" else {"containerID": f"containerd://{self.id}"}),
        }


@dataclass
class Host:
    containers: list = field(default_factory=list)
    name: str = "controller-0"
    online: str = "0-15"
    platform: str = "0-1"
    reserved: str = None  # by default the platform and isolated CPUs
    isolated: str = ""
    pool: str = None  # by default what kubelet would have left
    release: str = "22.12"  # of StarlingX; None for a stock kubelet
    kubernetes: str = "1.24.4"
    policy: str = "static"
    configured_policy: str = None
    options: tuple = ()
    topology_policy: str = None
    cgroup_version: int = 1
    driver: str = "cgroupfs"
    runtime: str = "containerd"
    cgroup_root: str = None
    root_cpus: str = None
    node_labels: dict = field(default_factory=dict)
    labelled_namespaces: tuple = ()
    files: dict = field(default_factory=dict)  # the last word; None removes a file

    def __post_init__(self):
        self.containers = [each if isinstance(each, Container) else Container(**each) for each in self.containers]
        self.reserved = self.reserved or str(cpus(self.platform) | cpus(self.isolated if self.release else ""))
        self.pods = {}
        for each in self.containers:
            self.pods.setdefault(each.uid, []).append(each)
        if self.pool is None:
            set_aside = self.reserved if self.release or "strict-cpu-reservation" in self.options else ""
            taken = CpuSet.union(cpus(each.entry or "") for each in self.containers) | cpus(set_aside)
            self.pool = str(cpus(self.online) - taken) if self.policy == "static" else ""

    def qos(self, container):
        return "Guaranteed" if all(each.limit for each in self.pods[container.uid]) else "Burstable"

    def allowed(self, container):
        return container.cgroup or container.entry or self.pool or self.root_cpus or self.online

    def write(self, root):
        """Replaces whatever is there."""
        root = Path(root)
        shutil.rmtree(root, ignore_errors=True)
        for path, content in self.contents().items():
            (root / path).parent.mkdir(parents=True, exist_ok=True)
            (root / path).write_bytes(content if isinstance(content, bytes) else content.encode())
        return root

    def contents(self):
        files = {**self._configuration(), **self._topology(), **self._books(), **self._kernel(), **self.files}
        return {path: content for path, content in files.items() if content is not None}

    def _configuration(self):
        policy = self.configured_policy or self.policy
        config = f"kind: KubeletConfiguration\nauthentication: {{token: {SECRET}}}\n"
        config += f"topologyManagerPolicy: {self.topology_policy}\n" * bool(self.topology_policy)
        if not self.release:
            options = json.dumps(dict.fromkeys(self.options, "true"))
            config += f'cpuManagerPolicy: {policy}\nreservedSystemCPUs: "{self.reserved}"\ncpuManagerPolicyOptions: {options}\n'
            return {"etc/hostname": self.name + "\n", "var/lib/kubelet/config.yaml": config}
        return {
            "etc/hostname": self.name + "\n",
            "var/lib/kubelet/config.yaml": config,
            "etc/default/kubelet": f'TOKEN={SECRET}\nKUBELET_EXTRA_ARGS=--cpu-manager-policy={policy} --reserved-cpus="{self.reserved}"\n',
            "etc/platform/worker_reserved.conf": f'WORKER_CPU_LIST="{self.online}"\nPLATFORM_CPU_LIST="{self.platform}"\n',
            "etc/platform/platform.conf": f"nodetype=controller\nsubfunction=controller,worker\nsystem_type=All-in-one\nsw_version={self.release}\n",
            "etc/build.info": f'SW_VERSION="{self.release}"\nBUILD_ID="2026-01-05_10-15-00"\n',
        }

    def _topology(self):
        online = list(cpus(self.online))
        halves = (online[: len(online) // 2], online[len(online) // 2 :])
        base = "sys/devices/system"
        return {
            f"{base}/cpu/online": self.online + "\n",
            f"{base}/cpu/isolated": self.isolated + "\n",
            **{f"{base}/node/node{number}/cpulist": f"{CpuSet.of(half)}\n" for number, half in enumerate(halves)},
            **{f"{base}/cpu/cpu{n}/topology/physical_package_id": f"{int(n in halves[1])}\n" for n in online},
            **{
                f"{base}/cpu/cpu{n}/topology/thread_siblings_list": f"{CpuSet.of({n, n ^ 1} & set(online))}\n"
                for n in online
            },
        }

    def log_line(self, message, second=0, file="policy_static.go"):
        clock = f"10:{second // 60 % 60:02}:{second % 60:02}"
        return f"2026-01-05T{clock}.000 {self.name} kubelet[77]: info I0105 {clock}.000000 77 {file}:253] {message}\n"

    def _books(self):
        entries, devices = {}, []
        log = [self.log_line(f'"Kubelet version" kubeletVersion="v{self.kubernetes}"', file="server.go")]
        for second, each in enumerate(self.containers):
            if each.entry:
                entries.setdefault(each.uid, {})[each.name] = each.entry
            if self.release and each.entry == self.platform and each.state != "gone":
                who = f"namespace: {each.namespace}, pod UID: {each.uid}, pod: {each.pod_name}, container: {each.name}"
                log.append(
                    self.log_line(
                        f"[cpumanager] static policy: reserved: AddContainer ({who}); cpuset={each.entry}", second
                    )
                )
            if each.isolcpus:
                ids = {"0": list(map(str, cpus(each.isolcpus)))}
                devices.append(
                    {
                        "PodUID": each.uid,
                        "ContainerName": each.name,
                        "ResourceName": ISOLCPUS,
                        "DeviceIDs": ids,
                        "AllocResp": SECRET,
                    }
                )
        registered = {ISOLCPUS: list(map(str, cpus(self.isolated)))} if self.release and self.isolated else {}
        checkpoint = {"Data": {"PodDeviceEntries": devices, "RegisteredDevices": registered}}
        return {
            STATE: state_file(self.pool, entries, self.policy),
            "var/log/daemon.log": "".join(log)
            + self.log_line(f"cpumanager-operator failed: Env KEY={SECRET}", file="pod.go"),
            "var/lib/kubelet/device-plugins/kubelet_internal_checkpoint": json.dumps(checkpoint),
        }

    def cgroup_of(self, container, container_id):
        """The pods' root, and the container's own path."""
        root = self.cgroup_root or ("k8s-infra" if self.release else None)
        levels = [
            *filter(None, [root]),
            "kubepods",
            *(["burstable"] * (self.qos(container) != "Guaranteed")),
            f"pod{container.uid}",
        ]
        leaf = {"crio": "crio-", "docker": "docker-", "containerd": "cri-containerd-"}[self.runtime] + container_id
        if self.driver == "systemd":
            names = [level.replace("-", "_") for level in levels]
            levels, leaf = ["-".join(names[: n + 1]) + ".slice" for n in range(len(names))], leaf + ".scope"
        elif self.runtime != "crio":
            leaf = container_id
        return "/" + "/".join(levels[: 2 if root else 1]), "/" + "/".join((*levels, leaf))

    def _kernel(self):
        files = self._process(1, "systemd", "/init.scope", [self.platform])
        base = "sys/fs/cgroup/cpuset" if self.cgroup_version == 1 else "sys/fs/cgroup"
        effective = "cpuset.effective_cpus" if self.cgroup_version == 1 else "cpuset.cpus.effective"
        everywhere, pid = self.root_cpus or self.online, 1000
        for each in self.containers:
            if each.state not in ("gone", "pending"):
                files[f"var/log/containers/{each.pod_name}_{each.namespace}_{each.name}-{each.id}.log"] = ""
                files[f"var/log/pods/{each.namespace}_{each.pod_name}_{each.uid}/{each.name}/0.log"] = SECRET
            members = [(digest(each.uid), None, everywhere, None)] * (
                each.state in ("running", "exited") and each is self.pods[each.uid][0]
            )
            members += [(each.id, each.name, self.allowed(each), each.threads)] * (each.state == "running")
            for container_id, name, allowed, threads in members:
                root, path = self.cgroup_of(each, container_id)
                files[f"{base}{root}/{effective}"] = everywhere + "\n"
                files[f"{base}{path}/{effective}"] = allowed + "\n"
                files[f"{base}{path}/cgroup.procs"] = f"{pid}\n"
                if self.cgroup_version == 1:
                    files[f"sys/fs/cgroup/cpuacct{path}/cpuacct.usage"] = f"{int(each.cpu_seconds * 1e9)}\n"
                else:
                    files[f"{base}{path}/cpu.stat"] = f"usage_usec {int(each.cpu_seconds * 1e6)}\n"
                files.update(self._process(pid, name or "pause", path, threads or [allowed]))
                files.update(self._record(each, container_id, name, pid))
                pid += len(threads or [allowed])
        return files

    def _process(self, pid, name, cgroup, masks):
        def status(mask):
            return f"Name:\t{name[:15]}\nPPid:\t{int(pid != 1)}\nCpus_allowed_list:\t{mask}\n"

        return {
            f"proc/{pid}/cgroup": f"5:cpuset:{cgroup}\n0::/\n" if self.cgroup_version == 1 else f"0::{cgroup}\n",
            f"proc/{pid}/cmdline": f"{name}\0--password={SECRET}\0",
            f"proc/{pid}/status": status(masks[0]),
            **{f"proc/{pid}/task/{tid}/status": status(mask) for tid, mask in enumerate(masks, pid)},
        }

    def _record(self, container, container_id, name, pid):
        pod = (container.pod_name, container.namespace, container.uid)
        if self.runtime == "containerd":
            keys = (
                "cri.sandbox-name",
                "cri.sandbox-namespace",
                "cri.sandbox-uid",
                "cri.container-type",
                "cri.container-name",
            )
            values = (*pod, "container", name) if name else (*pod, "sandbox")
        else:
            keys, values = ("pod.name", "pod.namespace", "pod.uid", "container.name"), (*pod, name or "POD")
        labels = {f"io.kubernetes.{key}": value for key, value in zip(keys, values)}
        record = json.dumps({"env": [f"KEY={SECRET}"], "annotations": {**labels, **container.annotations}})
        task = f"run/containerd/io.containerd.runtime.v2.task/k8s.io/{container_id}"
        return {
            "containerd": {f"{task}/config.json": record, f"{task}/init.pid": str(pid)},
            "crio": {f"run/containers/storage/overlay-containers/{container_id}/userdata/config.json": record},
            "docker": {f"var/lib/docker/containers/{container_id}/config.v2.json": record},
        }[self.runtime]

    def pod_objects(self):
        for members in self.pods.values():
            first = members[0]
            if first.state == "gone":
                continue
            metadata = {"name": first.pod_name, "namespace": first.namespace, "uid": first.uid}
            metadata.update(labels=first.labels, annotations={"note": SECRET, **first.annotations})
            if first.owner:
                kind, name = first.owner.split("/")
                metadata["ownerReferences"] = [{"apiVersion": "apps/v1", "kind": kind, "name": name, "uid": first.uid}]
            phase = {"finished": "Succeeded", "pending": "Pending"}.get(first.state, "Running")
            spec, status = {"nodeName": self.name}, {"phase": phase, "qosClass": self.qos(first)}
            for key, is_init in (("container", False), ("initContainer", True)):
                spec[f"{key}s"] = [each.spec() for each in members if each.init == is_init]
                status[f"{key}Statuses"] = [each.status() for each in members if each.init == is_init]
            yield {"apiVersion": "v1", "kind": "Pod", "metadata": metadata, "spec": spec, "status": status}

    def objects(self):
        namespaces = [
            {
                "kind": "Namespace",
                "metadata": {"name": name, "labels": PLATFORM_LABEL if name in self.labelled_namespaces else {}},
            }
            for name in sorted({each.namespace for each in self.containers})
        ]
        node = {"kind": "Node", "metadata": {"name": self.name, "labels": self.node_labels}}
        return {"kind": "List", "items": [node, *namespaces, *self.pod_objects()]}


def healthy(name="controller-0", *more, **settings):
    """A small StarlingX host with one container in each pool."""
    containers = [
        Container(f"kube-system/coredns-6d4b75cb6d-{digest(name)[:5]}", "coredns", entry="0-1"),
        Container(f"shop/web-7c78c4ffc5-{digest(name)[:5]}", "nginx"),
        Container(f"telco/upf-{int(digest(name), 16) % 1000}", "dpdk", entry="4-7", limit="4"),
    ]
    return Host([*containers, *more], name=name, **settings)


def misplaced(name="controller-0", suffix="j8kxj", **settings):
    """The same, with the founding bug."""
    return healthy(name, Container(f"monitor/mon-filebeat-{suffix}", "filebeat", entry="0-1"), **settings)


def replica(pod, *arguments, **settings):
    """A container of a StatefulSet's pod. To the API, a pod with no owner is a workload of its own."""
    return Container(pod, *arguments, owner=f"StatefulSet/{pod.split('/')[1].rpartition('-')[0]}", **settings)


def without(host, *prefixes):
    """A copy of a host that lacks the files under these paths."""
    lost = dict.fromkeys(path for path in host.contents() if path.startswith(prefixes))
    return replace(host, files={**host.files, **lost})
