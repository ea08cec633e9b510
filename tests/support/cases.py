"""Support cases: folders of whatever people sent."""

import gzip
import io
import zipfile
from email.message import EmailMessage

from tests.support.bundles import STAMP, collected, kube_cpusets, tar
from tests.support.hosts import Container, Host

PICTURE = b"\x89PNG\r\n\x1a\n" + bytes(range(256)) * 4
LATER = "20260422.174500"


def site(salt, name="controller-0", *, faulty=False):
    """A host whose pods no host with another salt or name has."""
    pods = {"kube-system/dns-0": "0-1", "monitor/beat-0": "0-1" if faulty else None}
    uids = (Container(f"{salt}{name}/{pod}").uid for pod in pods)
    return Host([Container(pod, entry=entry, uid=uid) for (pod, entry), uid in zip(pods.items(), uids)], name=name)


def table(host, day="2026-01-05"):
    return f"{host.name}:~$ sudo kube-cpusets\n{kube_cpusets(host).replace('2026-01-05', day)}\n"


def under(folder, files):
    return {f"{folder}/{path}": content for path, content in files.items()}


def zipped(files):
    packed = io.BytesIO()
    with zipfile.ZipFile(packed, "w") as archive:
        for path, content in files.items():
            archive.writestr(path, content)
    return packed.getvalue()


def bundle_members(*hosts, name="ALL_NODES", stamp=STAMP, listed=None):
    """What a bundle's tar holds. The first host is the active controller, which lists `listed`."""
    members = {f"{name}_{stamp}/collect.log": "collect is done\n"}
    for host in hosts:
        files = collected(host, (listed or hosts) if host is hosts[0] else ())
        members[f"{name}_{stamp}/{host.name}_{stamp}.tgz"] = tar(under(f"{host.name}_{stamp}", files), "w:gz")
    return members


def bundle_file(*hosts, name="ALL_NODES", stamp=STAMP, listed=None):
    return {f"{name}_{stamp}.tar": tar(bundle_members(*hosts, name=name, stamp=stamp, listed=listed))}


def mail(text, attachments=()):
    message = EmailMessage()
    message["Subject"] = "Re: slow pods"
    message.set_content(text, cte="base64")
    for name, content in dict(attachments).items():
        message.add_attachment(content, "application", "octet-stream", filename=name)
    return message.as_bytes()


def write(folder, files):
    folder.mkdir(parents=True, exist_ok=True)
    for path, content in files.items():
        (folder / path).parent.mkdir(parents=True, exist_ok=True)
        (folder / path).write_bytes(content if isinstance(content, bytes) else content.encode())
    return folder


WITHOUT_EVIDENCE = {
    "screenshots/alarm.png": PICTURE,
    "worker-7/top.png": PICTURE,
    "notes.docx": zipped({"[Content_Types].xml": "<Types/>", "word/document.xml": '<w:t>"defaultCpuSet": x</w:t>'}),
    "ticket.pdf": b"%PDF-1.7\n1 0 obj\n",
    "pictures.zip": zipped({"a.png": PICTURE}),
    "README": "The pods are slow.\n",
    "empty.txt": "",
    "etc/notes.txt": "Not a host's.\n",
    "var/dev/notes.txt": "Nor this.\n",
    "kern.log.gz": gzip.compress(b"Jan  5 10:00:00 w kernel: up\n"),
    "values.yaml": "replicas: 2\n",
    "thanks.eml": mail("Thank you.", {"logo.png": PICTURE}),
    ".git/HEAD": "ref: refs/heads/main\n",
}
