"""Is kubelet down, and would it start again?"""

from __future__ import annotations

from collections.abc import Iterator

from cpuaudit.model.facts import Evidence, Fact, Gap, evidence_of
from cpuaudit.node import Node, startup
from cpuaudit.parsers import refusals
from cpuaudit.parsers.refusals import RefusalCause
from cpuaudit.remedies import kubelet_state
from cpuaudit.rules import inputs
from cpuaudit.rules.rule import SHOW_STATE, Shown, rule
from cpuaudit.rules.symptom import Symptom

_VALIDATED = (inputs.STATE_FILE, inputs.KUBELET_SETTINGS, inputs.ONLINE_CPUS)
_STATE_LOG_OR_SETTINGS = inputs.fact(
    "kubelet",
    lambda node: node.state or node.parsed.unreadable_state or node.history.lines or node.kubelet.fully_known,
    "it needs the state file or the log",
)
_LATEST_START = inputs.fact(
    "latest-start",
    lambda node: node.history.refusal or node.history.shows_a_start or startup.has_kubelet_process(node),
    "nothing shows whether kubelet has started",
)


@rule(
    "kubelet-will-not-restart",
    severity="error",
    title="Kubelet will not start",
    shown=Shown(mended="nothing keeps kubelet from starting"),
    meaning="Kubelet's start-up validation would refuse its state file or its settings. Or its latest start was "
    "refused, for any reason, or it is not running.",
    why="A running kubelet does not check again, so the node fails at the next restart, reboot or upgrade. Pods "
    "keep running meanwhile, and systemd may still call kubelet active.",
    confirm=f"{SHOW_STATE}; sudo grep -hE 'ContainerManager|run Kubelet' /var/log/daemon.log | tail -n 1",
    remedy="Undo the configuration change. To keep it: drain the node, stop kubelet, delete cpu_manager_state, start"
    " kubelet. On StarlingX, lock and unlock the host.",
    needs=[_STATE_LOG_OR_SETTINGS],
    reads=_VALIDATED,
    helped_by=[inputs.LOG, inputs.HOST_PROCESSES, _LATEST_START],
    is_urgent=True,
)
def kubelet_will_not_restart(node: Node) -> Iterator[Symptom | Gap]:
    objections, refusal = list(startup.objections(node)), node.history.refusal
    would_start_now = node.state and not objections
    if refusal and would_start_now and node.capture.may_be_cut(refusal.evidence):
        doubt = "is cut short after a refusal, so kubelet may be refusing to start"
        yield Gap(f"{refusal.evidence.file} {doubt}; copy all of it again")
    elif refusal:
        yield _refused(node, refusal, objections)
    elif objections:
        yield Symptom(
            kubelet_state.why_it_will_not_start(node),
            f"kubelet would refuse to start: {'; '.join(each.reason for each in objections)}",
            _quotes(objections),
            rests_on=_VALIDATED,
            rests_on_settings=True,
            title="Kubelet will fail at its next restart",
            victims=tuple(startup.holders_of(node, startup.offline_in_state(node))),
            # An allocation is two writes, and a reader can land between them.
            transient=bool(startup.unaccounted(node)),
        )
    elif runtime := startup.runtime_without_kubelet(node):
        yield Symptom(
            kubelet_state.stopped,
            f"{runtime.name} runs containers here, but there is no kubelet process",
            evidence_of(runtime.main_mask()),
            rests_on=(inputs.HOST_PROCESSES,),
            title="Kubelet is not running",
            transient=True,  # it may be restarting
            is_outage=True,
        )


def _refused(node: Node, refusal: Fact[str], objections: list[startup.Objection]) -> Symptom:
    cause, reasons = refusals.cause_in(refusal.evidence.text), "; ".join(each.reason for each in objections)
    message = ": ".join(filter(None, ("kubelet's latest start was refused", refusal.value or reasons)))
    # Where kubelet's own words are about the same thing, only the holders of offline CPUs are news.
    would_repeat = cause in (RefusalCause.CPU_STATE, RefusalCause.NO_RESERVATION) and not startup.offline_in_state(node)
    if refusal.value and reasons and not would_repeat:
        message += f". Its state file would be refused now: {reasons}"
    return Symptom(
        kubelet_state.why_it_will_not_start(node),
        message,
        list(dict.fromkeys((refusal.evidence, *_quotes(objections)))),
        rests_on=_VALIDATED if objections else (inputs.LOG, _LATEST_START),
        title="Kubelet is refusing to start",
        victims=tuple(startup.holders_of(node, startup.offline_in_state(node))),
        is_outage=True,
    )


def _quotes(objections: list[startup.Objection]) -> list[Evidence]:
    return list(dict.fromkeys(quote for each in objections for quote in each.evidence))


@rule(
    "state-checksum",
    severity="warning",
    title="The pasted state file may have been edited",
    shown=Shown(mended="the state file matches its checksum"),
    meaning="A pasted state file does not match its checksum. When the file was read from a host, the same fault is "
    "reported as kubelet-will-not-restart.",
    why="The findings are only as true as the paste.",
    confirm=SHOW_STATE,
    remedy="Ask for the file as it is on the host, or for a `cpuaudit capture`.",
    needs=[inputs.STATE_FILE],
)
def state_checksum(node: Node) -> Iterator[Symptom]:
    checksum = node.state.checksum if node.state else None
    if checksum and not checksum.value and node.capture.pasted:
        yield Symptom(
            kubelet_state.edited_paste,
            "the state file does not match its checksum, so it may have been edited",
            evidence_of(checksum),
        )
