// The findings: by rule, then by cause, then by workload.

const FEW_FINDINGS = 4; // more than these of one workload are folded
const hasTarget = (members) => members.includes(layout.target);

function showFindings(chosen) {
  if (!chosen.length) {
    return el("p", findings.length ? "No finding matches the filters." : "None, among the rules that ran. Each host lists those that were skipped.");
  }
  const first = layout.target ? null : chosen.find(isOpen);
  const bySection = groupBy(chosen, (finding) => finding.section);
  return bySection.map((members) => showSection(members, first, bySection.length === 1));
}

function showSection(members, first, isAlone) {
  const section = members[0].section;
  const where = isFleet ? ` on ${count(new Set(members.map((each) => each.host)).size, "host")}` : "";
  const gate = section.gate && el("span.tag.outline", section.gate);
  const summary = [tag(section.standing), " ", gate, " ", el("h3", section.title), " ", quiet(`${count(members.length, "finding")}${where} · ${section.rule}`)];
  const content = () => [el("p.quiet", section.why), groupBy(members, (each) => each.cause).map((alike) => showCause(alike, first))];
  return fold("details.card.rule", summary, content, isAlone || isOpen(members[0]) || hasTarget(members));
}

function showCause(members, first) {
  const remedy = showRemedy("div.remedy", members[0]);
  const groups = groupBy(members, (each) => each.group);
  return el("div.cause", remedy, paged("div", groups, (group) => showGroup(group, first), 25, hasTarget));
}

// The steps of a finding's fault, with the values of that finding's host.
function showRemedy(selector, finding) {
  const fault = faults.get(finding.fault);
  if (!fault) return null;
  const own = fault.procedures.filter(([labels]) => labels.includes(finding.host.label));
  const hasOthers = fault.procedures.some((procedure) => !own.includes(procedure));
  const showStep = ([text, command]) => el("figure.command", el("figcaption", text), command && el("pre", command));
  return el(
    selector,
    el("p", el("b", "Cause. "), fault.cause),
    el("p", el("b", "Remedy. "), hasOthers && quiet("On other hosts the values differ. Each finding has its own host's.")),
    own.map(([, heading, steps]) => [heading && el("p", heading), steps.map(showStep)]),
  );
}

function showGroup(members, first) {
  const { workload, marks, message } = members[0];
  const heading = (workload || marks.length > 0) && el("h4", workload, marks.map(showMark));
  const list = () => paged("div", members, (each) => showFinding(each, each === first), 50);
  if (members.length <= FEW_FINDINGS) return el("div.group", heading, list());
  const hostCount = new Set(members.map((each) => each.host)).size;
  const summary = [`${count(members.length, "finding")} on ${count(hostCount, "host")} `, quiet(message)];
  return el("div.group", heading, fold("details.many", summary, list, hasTarget(members)));
}

const shortened = (text) => text.replace(/((?:[\d-]+,){4})[\d,-]{24,}/g, "$1…");
const showMark = (mark) => el(mark === "new" ? "span.tag.outline.new" : "span.tag.outline", mark);
const subjectOf = (finding) => (finding.pod ? [finding.pod, finding.container].filter(Boolean).join(" / ") : finding.host.label);

function showFinding(finding, startsOpen) {
  const summary = [
    el("b", subjectOf(finding)),
    isFleet && finding.pod && ` on ${finding.host.label}`,
    quiet(finding.message, finding.used && `; it has used ${finding.used} of CPU`),
    el("a.link", { href: `#${finding.anchor}`, ariaLabel: "Link to this finding" }, "#"),
  ];
  const details = fold("details.finding", summary, () => showEvidence(finding, startsOpen), startsOpen || finding === layout.target);
  return Object.assign(details, { id: finding.anchor });
}

function showEvidence(finding, isBesideRemedy) {
  const isPast = ["fixed", "unchecked", "removed"].includes(finding.section.standing);
  const named = (label, names) => names.length > 0 && el("p", el("b", `${label}: `), names.join(", "));
  return [
    isPast && el("p.quiet", "This is the baseline's evidence."),
    finding.boxes.length > 0 && el("dl.sources", finding.boxes.map(showBox)),
    named("Containers", finding.covers),
    named("On the host", finding.intruders),
    finding.quotes.map(([place, text]) => el("figure", el("figcaption", place), el("pre", text))),
    el("figure.command", el("figcaption", "Confirm it by hand on ", link(finding.host, finding.host.label)), el("pre", finding.confirm)),
    !isBesideRemedy && showRemedy("div.again", finding),
  ];
}

function showBox([label, source, text, isWrong]) {
  return el(isWrong ? "div.wrong" : "div", el("dt", `${label} `, el("small", source)), el("dd", text ?? quiet("not in the evidence")));
}

// A finding as one line that links to it. A long list of CPUs is left for the finding itself.
function findingLine(finding) {
  const subject = finding.pod ? subjectOf(finding) : finding.section.rule;
  return el("li", tag(finding.section.standing), " ", link(finding, subject), " ", quiet(shortened(finding.message)));
}
