"""The options that several commands share, and the Request that they make."""

from __future__ import annotations

from collections.abc import Callable
from typing import TYPE_CHECKING, Any, TypeVar

import click

from cpuaudit.errors import ParseError, UsageError
from cpuaudit.render import FORMATS

if TYPE_CHECKING:
    from cpuaudit.model.cpuset import CpuSet
    from cpuaudit.scanning.request import Request

F = TypeVar("F", bound=Callable[..., Any])
FIGURE_FORMATS = ("table", "json", "csv")
_FILE = click.Path(exists=True, dir_okay=False)


def _together(*decorators: Callable[[F], F]) -> Callable[[F], F]:
    def decorate(function: F) -> F:
        for decorator in reversed(decorators):
            function = decorator(function)
        return function

    return decorate


def scanning(function: F) -> F:
    """Add the options that say what to scan, and how to reach it."""
    decorate: Callable[[F], F] = _together(
        click.argument("targets", nargs=-1, metavar="[TARGET]..."),
        click.option("--local", is_flag=True, help="Scan this machine."),
        click.option("--demo", is_flag=True, help="Scan an example: the paste from Launchpad bug 1849359."),
        click.option("--hosts-file", metavar="FILE", help="Read targets from FILE, one a line."),
        click.option("--cluster", is_flag=True, help="Scan the nodes that the Kubernetes API lists."),
        click.option("--selector", metavar="LABELS", help="With --cluster: only the nodes with these labels."),
        click.option("--debug-pods", is_flag=True, help="Reach nodes by a short-lived pod on each, not by SSH."),
        click.option(
            "--debug-image",
            metavar="IMAGE",
            help="The debug pods' image, which needs busybox.  [default: busybox:1.36]",
        ),
        click.option("--debug-namespace", metavar="NAME", help="The debug pods' namespace.  [default: the context's]"),
        click.option("--subclouds", is_flag=True, help="Scan every subcloud that dcmanager lists, here or on --via."),
        click.option(
            "--subcloud",
            "subcloud_patterns",
            metavar="PATTERN",
            multiple=True,
            help="Scan only the subclouds with such a name, such as 'north-*'. It implies --subclouds.",
        ),
        click.option("--inventory", metavar="FILE", help="Scan the systems that this YAML file lists."),
        click.option("--allow-unreachable", metavar="N[%]", help="Pass even if this many hosts do not answer."),
        click.option("--policy", metavar="FILE", help="A policy file: platform namespaces, severities, waivers."),
        click.option("--platform-cpus", metavar="LIST", help="The platform CPUs, such as 0-1,32-33."),
        click.option("--kubeconfig", metavar="FILE", help="Read pods from this cluster, not with each host's kubectl."),
        click.option("--context", metavar="NAME", help="The kubeconfig's context."),
        click.option(
            "--kube-json",
            metavar="FILE",
            multiple=True,
            help="Read pods from saved `kubectl get -o json` or `-o yaml`.",
        ),
        click.option("--no-api", is_flag=True, help="Judge without the Kubernetes API."),
        click.option("--root", metavar="DIR", help="The host's files are under DIR, here or over SSH."),
        click.option("-F", "config", type=_FILE, metavar="FILE", help="The ssh configuration file."),
        click.option("-i", "identities", type=_FILE, metavar="FILE", multiple=True, help="A private key."),
        click.option("-l", "user", metavar="USER", help="The user to log in as."),
        click.option("-p", "port", type=click.IntRange(1, 65535), metavar="PORT", help="The SSH port."),
        click.option("-J", "jump", metavar="HOSTS", help="Jump hosts, as in ssh."),
        click.option(
            "--via",
            metavar="CONTROLLER",
            multiple=True,
            help="Reach hosts through this controller, and run kubectl and `system` there.",
        ),
        click.option("--accept-new-host-keys", is_flag=True, help="Trust and remember unknown host keys."),
        click.option(
            "--jobs", type=click.IntRange(1), metavar="N", help="How many hosts to read at once.  [default: 64]"
        ),
        click.option(
            "--timeout",
            type=click.FloatRange(0, 86400, min_open=True),
            metavar="SECONDS",
            help="The time limit for each host.  [default: 120]",
        ),
    )
    return decorate(function)


def output(formats: tuple[str, ...] = tuple(FORMATS)) -> Callable[[F], F]:
    return _together(
        click.option(
            "-f",
            "--format",
            "format_name",
            type=click.Choice(formats),
            default="table",
            help="The format of standard output.",
        ),
        click.option(
            "-o",
            "--output",
            "paths",
            metavar="FILE",
            multiple=True,
            help="Also write FILE; its suffix picks the format.",
        ),
    )


def show_all(function: F) -> F:
    return click.option(
        "--all", "show_all", is_flag=True, help="List everything: each finding, skipped rule, container and CPU pool."
    )(function)


def history(purpose: str) -> Callable[[F], F]:
    return click.option("--history", metavar="FILE", help=f"{purpose} It is made on first use; see `cpuaudit history`.")


def system(function: F) -> F:
    """Add the option that names a monitor's system."""

    def checked(context: click.Context, parameter: click.Parameter, name: str | None) -> str | None:
        if name is not None and not (name.strip() and name.isprintable()):
            raise UsageError(f"--system takes the system's name, such as subcloud-17, not {name!r}")
        return name

    text = "This cluster's name: the label `system` in /metrics, which keeps hosts of the same name apart."
    return click.option("--system", metavar="NAME", callback=checked, help=text)(function)


def fail_on(default: str) -> Callable[[F], F]:
    choices = click.Choice(["error", "warning", "never"])
    return click.option(
        "--fail-on", type=choices, default=default, show_default=True, help="The lowest severity that exits 1."
    )


def cpu_list(option: str, text: str | None) -> CpuSet | None:
    """The value of an option that takes CPUs."""
    from cpuaudit.model.cpuset import CpuSet

    try:
        cpus = None if text is None else CpuSet.parse(text)
    except ParseError as error:
        raise UsageError(f"{option}: {error}") from None
    if cpus is not None and not cpus:
        raise UsageError(f"{option} is empty; give a list such as 0-1,32-33")
    return cpus


def request(*, policy: str | None, platform_cpus: str | None, allow_unreachable: str | None, **given: Any) -> Request:
    """Build a Request from the options that `scanning` added."""
    from dataclasses import fields, replace

    from cpuaudit.model.policy import Policy
    from cpuaudit.scanning.request import Allowance, Request
    from cpuaudit.transports.address import Address, SshOptions

    intent = Policy()
    if policy is not None:
        from cpuaudit.rules import policy_file

        intent = policy_file.load(policy)
    intent = replace(intent, platform_cpus_option=cpu_list("--platform-cpus", platform_cpus))
    if len(given["via"]) > 1:
        raise UsageError("--via takes one controller; list several systems in a file, and give it with --inventory")
    given["via"] = next(iter(given["via"]), None)
    given["allow_unreachable"] = None if allow_unreachable is None else Allowance.parse(allow_unreachable)
    ssh = SshOptions(**{field.name: given.pop(field.name) for field in fields(SshOptions)})
    for hop in filter(None, (ssh.via, *(ssh.jump or "").split(","), ssh.user and f"{ssh.user}@host")):
        Address.parse(hop)
    return Request(
        policy=intent,
        policy_file=policy,
        ssh=ssh,
        **{name: value for name, value in given.items() if value is not None},
    )
