// What stands around the faults: the counts, what could not be read, unusual settings, changes and the timeline.

function showCounts(chosen) {
  const numbers = Object.entries(WORDS.countedAs).map(([standing, word]) => [numberOf(chosen.hosts, (host) => standingOf(host) === standing), word]);
  const ofHosts = numbers.filter(([number]) => number).map((each) => each.join(" ")).join(", ");
  const lines = [
    isFleet && chosen.hosts.length > 0 && `Of ${count(chosen.hosts.length, "host")}: ${ofHosts}.`,
    `Findings: ${tally(chosen.findings)}.`,
    `${judgedOf(chosen.containers)}${isFleet ? "" : `; ${statusesOf(chosen.hosts)}`}.`,
    chosen.hosts.length > 0 && whenRead(chosen.hosts),
  ];
  return [el("p.quiet", { id: "counts" }, lines.filter(Boolean).join(" ")), doubtOf(chosen) && el("p.gap", { id: "doubt" }, `${doubtOf(chosen)}.`)];
}

function showOverview(chosen) {
  const gapLine = (alike) => el("li", hostLinks(alike.map((each) => each.host), ""), el("div.quiet", exampleOf(alike)));
  const outlierLine = (each) => el("li", unusualOf(each), paged("span.chips", each.labels, (label) => narrowing({ host: label }, label), 5));
  const card = (id, title, items, show) => items.length > 0 && el("div.card", { id }, el("h3", title), paged("ul", items, show, 10));
  return [
    card("unread", "Hosts that could not be read", chosen.gaps.filter(([first]) => !first.host.wasRead), gapLine),
    card("outliers", "Hosts with unusual settings", chosen.outliers, outlierLine),
    isFleet && card("gaps", "Gaps in the evidence", chosen.gaps.filter(([first]) => first.host.wasRead), gapLine),
    card("changes", "Changed since the baseline", chosen.moves, (alike) => el("li", moveOf(alike))),
  ];
}

function showTimeline(chosen) {
  const dated = chosen.filter((each) => each.landing).sort((a, b) => a.landing[0] - b.landing[0]);
  if (!dated.length) return null;
  const [start, end] = [dated[0].landing[0], dated.at(-1).landing[0]];
  const row = (finding) => {
    const [seconds, time] = finding.landing;
    const dot = el(`i.${tone(finding.standing)}`);
    dot.style.left = `${(100 * (seconds - start)) / (end - start || 1)}%`;
    return el("li", el("time", time), el("span.track", { ariaHidden: "true" }, dot), link(finding, subjectOf(finding), isFleet && quiet(` on ${finding.host.label}`)));
  };
  return [el("h2", "When they landed on platform CPUs ", quiet("from kubelet's log")), el("div.card", paged("ol.timeline", dated, row, 25, () => false))];
}
