// A row for each fault, which opens on its findings and its steps.

const FEW_PROCEDURES = 2;

function showFaults(chosen) {
  const byFault = groupBy(chosen, (finding) => finding.fault);
  if (!byFault.length) return el("p.card", findings.length ? "No fault matches the filters." : "None, among the rules that ran. Each host lists those that were skipped.");
  const serious = byFault.filter((members) => members.some((each) => each.isOpen));
  const startsOpen = (members) => byFault.length === 1 || (serious.length === 1 && serious[0] === members) || hasTarget(members);
  return paged("div", byFault, (members) => showFault(members, startsOpen(members)), Math.max(50, serious.length), hasTarget);
}

function showFault(members, startsOpen) {
  const [{ fault, standing }] = mostUrgentFirst(members);
  const [first, ...others] = effectsOf(members);
  const summary = [
    tag(standing),
    " ",
    el("h3", narrowing({ fault: fault.id }, first.sentence + fault.distinction)),
    " ",
    isFleet && el("span.where", hostLinks(first.hosts)),
    " ",
    fault.sinceWhen && el("span.tag.outline", sinceWhen(members)),
    others.map((each) => el("div.also", quiet("also: "), el("b", each.sentence), " ", el("span.where", hostLinks(each.hosts)))),
  ];
  return fold(`details.card.fault.${tone(standing)}`, summary, () => aboutFault(fault, members), startsOpen);
}

// What the gate says of a fault is about all its findings, also those that the filters hide.
const sinceWhen = (members) => (members.length < members[0].fault.findings.length ? "overall: " : "") + members[0].fault.sinceWhen;

// "on 388 hosts: a, b, c and 385 more", where each name narrows the page to that host.
function hostLinks(members, opening = "on ") {
  const links = members.slice(0, 3).map((host, index) => [index > 0 && ", ", narrowing({ host: host.label }, host.label)]);
  return [opening, members.length > 1 && [el("b", count(members.length, "host")), ": "], links, members.length > 3 && ` and ${members.length - 3} more`];
}

function aboutFault(fault, members) {
  const first = layout.target ? null : members[0];
  const everyHost = hostsOf(members);
  const hostChip = (host) => el("span.chip", narrowing({ host: host.label }, host.label));
  return [
    el("p", fault.cause ? [el("b", "Cause: "), fault.cause] : fault.opening, " ", quiet("(fault ", el("code", fault.id), ")")),
    everyHost.length > 3 && fold("details.every-host", `All ${count(everyHost.length, "host")}`, () => paged("p.chips", everyHost, hostChip, 100)),
    el("div.side-by-side", el("div", groupBy(members, (each) => each.section).map((alike) => showSection(alike, first))), fault.cause && showRemedy(fault, everyHost)),
  ];
}

function showRemedy(fault, members) {
  const procedures = proceduresOf(fault, members);
  const showStep = ([text, command]) => [el("p", text), command && commandBlock(command)];
  const showProcedure = ({ heading, steps }) => el("div", heading && el("p", el("b", heading)), steps.map(showStep));
  return el(
    "div.remedy",
    el("h4", fault.remedyOpening),
    paged("div", procedures.filter((each) => !each.isProof), showProcedure, FEW_PROCEDURES),
    procedures.filter((each) => each.isProof).map(showProcedure),
  );
}
