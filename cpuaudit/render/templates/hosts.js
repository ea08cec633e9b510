// A card for each host, and the table of where its evidence came from.

const FEW_HOSTS = 3; // more than these start folded

// The worst that is true of a host, by the findings that the filters leave.
function standingOf(host) {
  const trueOfIt = [host.status === "audited" ? "clean" : host.status, ...chosenOf(host.findings).map((each) => each.standing)];
  if (host.leftOut || host.findings.some((each) => each.isOpen)) trueOfIt.push("faulty elsewhere");
  return Object.keys(WORDS.countedAs).find((standing) => trueOfIt.includes(standing));
}

function showHosts(chosen) {
  if (!chosen.length) return el("p", "No host matches the filters.");
  const isFew = chosen.length <= FEW_HOSTS;
  const list = (members) => paged("div", members, (host) => showHost(host, isFew), 25);
  const clean = isFew ? [] : chosen.filter((host) => standingOf(host) === "clean");
  const others = isFew ? chosen : chosen.filter((host) => standingOf(host) !== "clean");
  const cleanOnes = () => fold("details.clean-hosts", count(clean.length, "clean host"), () => list(clean), clean.includes(layout.target));
  return [list(others), clean.length > 0 && cleanOnes()];
}

function showHost(host, startsOpen) {
  const own = chosenOf(host.findings);
  const symptoms = groupBy(own.filter((each) => each.isOpen), (each) => each.fault).map(symptomOf);
  const status = host.standing === "clean" ? "clean" : host.status;
  const summary = [
    el("h3", host.label),
    " ",
    amounts(own).filter(([standing]) => standing !== "info").map(([standing, text]) => [tag(standing, text), " "]),
    el(`span.tag.outline.${tone(status)}`, status),
    " ",
    quiet(isFleet ? symptoms.join("; ") || host.gaps[0] : judgedOf(chosenOf(host.containers))),
    el("a.link", { href: `#${host.anchor}`, ariaLabel: `Link to ${host.label}` }, "#"),
  ];
  const details = fold("details.host.card", summary, () => aboutHost(host), startsOpen || host === layout.target);
  return Object.assign(details, { id: host.anchor });
}

function aboutHost(host) {
  const own = chosenOf(host.findings);
  const facts = [isFleet && host.wasRead && judgedOf(chosenOf(host.containers)), host.platform].filter(Boolean).join(" · ");
  const texts = (selector, prefix, lines) => lines.map((line) => el(selector, prefix, line));
  return [
    el("p.quiet", facts),
    isFleet && el("p.chips", narrowing({ host: host.label }, "Show only this host"), host.system && narrowing({ system: host.system, host: "" }, `Show only ${host.system}`)),
    texts("p.gap", "Gap: ", host.gaps),
    texts("p.quiet", "Note: ", host.notes),
    host.areas.length > 0 && showMap(host),
    own.length > 0 && fold("details.own", `Its findings (${own.length})`, () => paged("ul", own, findingLine, 20), isFleet),
    host.skips.length > 0 && fold("details", "Rules that were skipped", () => el("ul", texts("li", "", host.skips))),
    host.followUp.length > 0 && fold("details", "Read-only commands whose output would complete this evidence", () => commandBlock(host.followUp.join("\n"))),
  ];
}

function showEvidenceTable(chosen) {
  const headings = ["Host", "Source", "Read on", "Evidence", "Build", "Kubelet", "CPU manager policy", "Checksum"].map((text) => el("th", text));
  const row = (host) => el("tr", el("td", link(host, host.label)), host.evidence.map((text) => el("td", text)));
  return pagedTable("table.evidence", headings, chosen, row, 25);
}
