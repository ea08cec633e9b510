"""What StarlingX's `collect` would make of described hosts. The formats follow its source."""

import io
import json
import tarfile

import yaml

from tests.support.hosts import SECRET, STATE, cpus, digest

STAMP = "20260105.101500"


def tar(members, mode="w"):
    packed = io.BytesIO()
    with tarfile.open(fileobj=packed, mode=mode) as archive:
        for name, content in members.items():
            data = content if isinstance(content, bytes) else content.encode()
            info = tarfile.TarInfo(name)
            info.size = len(data)
            archive.addfile(info, io.BytesIO(data))
    return packed.getvalue()


def running(host):
    return [(1000 + 100 * n, each) for n, each in enumerate(host.containers) if each.state == "running"]


def ruled(*rows):
    heading, *lines = ("| " + " | ".join(map(str, row)) + " |" for row in rows)
    return "\n".join(("+---+", heading, "+---+", *lines, "+---+", ""))


def kube_cpusets(host):
    def row(each):
        group = "platform" if each.entry == host.platform else "guaranteed" if each.entry else "default"
        names = (each.namespace, each.pod_name, each.name, each.id[:13])
        return (*names, "CONTAINER_RUNNING", host.qos(each).lower(), 2, group, f"node 0 {host.allowed(each)}")

    columns = ("namespace", "pod.name", "container.name", "container.id", "state", "QoS", "shares", "group", "cpus")
    pools = ("Node", "Total", "Platform", "Isolated_used", "Isolated_free", "Guaranteed", "Default")
    return "\n".join(
        (
            f"2026-01-05 10:15:00,000 1 INFO kube_cpusets: host:{host.name}, nodetype=worker, cpumanager_policy={host.policy}",
            ruled(columns, *(row(each) for _, each in running(host))),
            ruled(pools, (0, host.online, host.platform, "-", host.isolated or "-", "-", host.pool or "-")),
            ruled(pools, (0, 16, 2, 0, 0, 4, 10)),
        )
    )


def crictl_ps(host):
    return "CONTAINER  IMAGE  CREATED  STATE  NAME  ATTEMPT  POD ID  POD\n" + "".join(
        f"{c.id[:13]}  3f1c9  2 days ago  {c.state.title()}  {c.name}  0  {digest(c.uid)[:13]}  {c.pod_name}\n"
        for c in host.containers
    )


def ps_sched(host):
    rows = [
        "PID TID PPID S PO NICE RTPRIO PR AFFINITY P COMM COMMAND",
        "9 9 2 S FF - 99 139 0x1 0 migration/0 [migration/0]",
    ]
    for pid, each in running(host):
        rows.append(
            f"{pid - 1} {pid - 1} 1 S TS 0 - 19 0x3 0 containerd-shim /usr/bin/containerd-shim-runc-v2 -id {digest(each.uid)}"
        )
        for tid, mask in enumerate(each.threads or [host.allowed(each)], pid):
            rows.append(f"{pid} {tid} {pid - 1} S TS 0 - 19 {cpus(mask).mask:#x} 0 {each.name} app --password={SECRET}")
    return "\n".join(rows) + "\n"


def cgls(host):
    lines = ["Controller cpu; control group /:"]
    for pid, each in running(host):
        levels = host.cgroup_of(each, each.id)[1].split("/")[1:]
        lines += [f"{'│ ' * depth}├─{name}" for depth, name in enumerate((*levels, f" {pid} app --password={SECRET}"))]
    return "\n".join(lines) + "\n"


def lscpu(host):
    return "CPU NODE SOCKET CORE ONLINE\n" + "".join(f"{n} {n // 8} {n // 8} {n // 2} yes\n" for n in cpus(host.online))


def describe_pods(hosts):
    return "\n".join(
        f"Name:         {c.pod_name}\nNamespace:    {c.namespace}\nNode:         {host.name}/10.0.0.1\n"
        f"Labels:       app=x\n{''.join(f'              {k}={v}' for k, v in c.labels.items())}\nStatus:       Running\n"
        f"Containers:\n  {c.name}:\n    Container ID:  containerd://{c.id}\n    State:          Running\n      Started:  Mon\n"
        + (f"    Limits:\n      cpu:     {c.limit}\n      memory:  64Mi\n" if c.limit else "")
        + f"    Environment:\n      KEY:  {SECRET}\nQoS Class:    {host.qos(c)}\n"
        for host in hosts
        for c in host.containers
    )


def info(host, sections):
    rule = "-" * 68
    return "".join(
        f"\n{rule}\nMon Jan  5 10:15:00 UTC 2026 : {host.name} : {command}\n{rule}\n{text}"
        for command, text in sections.items()
    )


def collected(host, cluster=(), without=()):
    """One host's files. `cluster` makes it the active controller; `without` drops sections or files by a word."""
    secret = {"apiVersion": "v1", "kind": "Secret", "data": {"key": SECRET}}
    listing = yaml.safe_dump(
        {"apiVersion": "v1", "items": [secret, *(pod for each in cluster for pod in each.pod_objects())]}
    )
    nodes = json.dumps({"kind": "List", "items": [each.objects()["items"][0] for each in cluster]}, indent=4)
    contents = host.contents()
    extra = {
        "containerization_host": {
            f"eval cat /{STATE} | python -m json.tool": json.dumps(json.loads(contents[STATE]), indent=4)
        },
        "containerization_images": {"eval crictl ps -a": crictl_ps(host)},
        "process": {
            "ps-sched.sh": ps_sched(host),
            "kube-cpusets": kube_cpusets(host),
            "sudo LANG=POSIX systemd-cgls cpu -k -l": cgls(host),
        },
        "host": {
            "lscpu": "Architecture: x86_64\n",
            "lscpu -e": lscpu(host),
            "cat /sys/devices/system/cpu/isolated": host.isolated + "\n",
        },
    }
    if cluster:
        extra["containerization_kube"] = {"kubectl get nodes -o json": nodes}
        extra["containerization_pods"] = {"kubectl describe pods --all-namespaces": describe_pods(cluster)}
        extra["containerization_api"] = {"kubectl api-resources | xargs kubectl get -o yaml": listing}

    def kept(named):
        return {name: value for name, value in named.items() if not any(word in name for word in without)}

    files = {path: text for path, text in contents.items() if path.startswith(("etc/", "var/log/"))}
    files.update({f"var/extra/{name}.info": info(host, kept(sections)) for name, sections in extra.items()})
    return kept({**files, "var/extra/etcd_database.dump": SECRET})


def bundle(files_by_host, name="ALL_NODES"):
    def host_archive(host, files):
        return tar({f"{host}_{STAMP}/{path}": content for path, content in files.items()}, "w:gz")

    return tar(
        {f"{name}_{STAMP}/{host}_{STAMP}.tgz": host_archive(host, files) for host, files in files_by_host.items()}
    )
