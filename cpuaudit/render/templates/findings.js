// A fault's findings: by rule, then by workload, each with its evidence.

const FEW_FINDINGS = 4; // more than these of one workload are folded
const hasTarget = (members) => members.includes(layout.target);

function showSection(members, first) {
  const [{ title, rule, standing, why }] = members;
  const groups = groupBy(members, (each) => each.group);
  return el(
    "div.rule",
    el("h4", title, " ", quiet(`(${rule}, ${amount(members.length, standing)})`)),
    el("p.quiet", why),
    paged("div", groups, (group) => showGroup(group, first), 25, hasTarget),
  );
}

function showGroup(members, first) {
  const { owner, marks, message } = members[0];
  const heading = (owner || marks.length > 0) && el("h5", owner, marks.map(showMark));
  const list = () => paged("div", members, (each) => showFinding(each, each === first), 20);
  if (members.length <= FEW_FINDINGS) return el("div.group", heading, list());
  const summary = [`${count(members.length, "finding")} on ${count(hostsOf(members).length, "host")} `, quiet(message)];
  return el("div.group", heading, fold("details.many", summary, list, hasTarget(members)));
}

const shortened = (text) => text.replace(/((?:[\d-]+,){4})[\d,-]{24,}/g, "$1…");
const showMark = (mark) => el(mark === "new" ? "span.tag.outline.new" : "span.tag.outline.waived", mark);
const subjectOf = (finding) => (finding.pod ? [finding.pod, finding.container].filter(Boolean).join(" / ") : finding.host.label);

function showFinding(finding, startsOpen) {
  const summary = [
    el("b", subjectOf(finding)),
    isFleet && finding.pod && ` on ${finding.host.label}`,
    quiet(finding.message, finding.used && `; it has used ${finding.used} of CPU`),
    el("a.link", { href: `#${finding.anchor}`, ariaLabel: "Link to this finding" }, "#"),
  ];
  const details = fold("details.finding", summary, () => showEvidence(finding), startsOpen || finding === layout.target);
  return Object.assign(details, { id: finding.anchor });
}

function showEvidence(finding) {
  const named = (label, names) => names.length > 0 && el("p", el("b", `${label}: `), names.join(", "));
  return [
    !finding.isPresent && el("p.quiet", "This is the baseline's evidence."),
    finding.boxes.length > 0 && el("dl.sources", finding.boxes.map(showBox)),
    named("Containers", finding.covers),
    named("On the host", finding.intruders),
    finding.quotes.map(([place, text]) => el("figure", el("figcaption", place), el("pre", text))),
    el("figure.confirm", el("figcaption", "Confirm it by hand on ", link(finding.host, finding.host.label)), commandBlock(finding.confirm)),
  ];
}

function showBox([label, source, text, isWrong]) {
  return el(isWrong ? "div.wrong" : "div", el("dt", `${label} `, el("small", source)), el("dd", text ?? quiet("not in the evidence")));
}

// A finding as one line that links to it. A long list of CPUs is left for the finding itself.
function findingLine(finding) {
  const subject = finding.pod ? subjectOf(finding) : finding.rule;
  return el("li", tag(finding.standing), " ", link(finding, subject), " ", quiet(shortened(finding.message)));
}
