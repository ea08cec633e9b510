// The table of containers.

const VERDICTS = ["error", "warning", "waived", "info", "not judged", "ok"];
const byVerdict = (a, b) => VERDICTS.indexOf(a.verdict) - VERDICTS.indexOf(b.verdict);
const sorting = { heading: "Verdict", descending: false };

function textColumn(heading, textOf, className = "") {
  const compare = (a, b) => collator.compare(textOf(a) ?? "", textOf(b) ?? "");
  return { heading, compare, cell: (each) => el("td", { className }, textOf(each)) };
}

const COLUMNS = [
  { heading: "Verdict", compare: (a, b) => byVerdict(a, b) || busiestFirst(a, b), cell: (each) => el("td", verdictOf(each)) },
  isFleet && { ...textColumn("Host", (each) => each.host.label), cell: (each) => el("td", link(each.host, each.host.label)) },
  textColumn("Namespace", (each) => each.namespace),
  textColumn("Pod", (each) => each.pod ?? each.uid, "name"),
  textColumn("Container", (each) => each.name, "name"),
  textColumn("CPUs", (each) => each.cpusName ?? (each.state === "exited" ? "none" : "unknown"), "cpus"),
  { ...textColumn("Used", (each) => each.used, "whole"), compare: busiestFirst },
  textColumn("State", (each) => each.state, "whole"),
  textColumn("ID", (each) => each.id?.slice(0, 13), "id"),
  textColumn("Why it is there", (each) => each.why, "why"),
].filter(Boolean);

function verdictOf(container) {
  const word = el(`span.tag.outline.${tone(container.verdict)}`, container.verdict);
  return container.findings.length ? link(container.findings[0], word) : word;
}

function showContainers(chosen) {
  if (!chosen.length) return el("p", containers.length ? "No container matches the filters." : "The evidence shows no container.");
  const { compare } = COLUMNS.find((column) => column.heading === sorting.heading);
  const sorted = [...chosen].sort((a, b) => (sorting.descending ? compare(b, a) : compare(a, b)));
  const headings = COLUMNS.map(({ heading }) => headingCell(heading, chosen));
  return pagedTable("table.listing", headings, sorted, containerRow, 100);
}

function headingCell(heading, chosen) {
  const button = el("button", { type: "button", value: heading }, heading);
  const direction = sorting.descending ? "descending" : "ascending";
  button.addEventListener("click", () => {
    Object.assign(sorting, { heading, descending: sorting.heading === heading && !sorting.descending });
    fill("containers", showContainers(chosen));
    all(".listing th button").find((each) => each.value === heading).focus();
  });
  return el("th", { ariaSort: sorting.heading === heading ? direction : null }, button);
}

function containerRow(container) {
  const row = el("tr", COLUMNS.map((column) => column.cell(container)));
  if (container.findings.length) {
    row.classList.add("linked");
    row.addEventListener("click", (event) => {
      const isSelectingText = !getSelection().isCollapsed;
      if (!event.target.closest("a") && !isSelectingText) row.querySelector("a").click();
    });
  }
  return row;
}
