"use strict";
// Text from a host is only ever read from, and written to, textContent.
const all = (selector, within = document) => [...within.querySelectorAll(selector)];
const byId = (id) => document.getElementById(id);
const COLUMNS = { verdict: 0, namespace: 1, workload: 2, pod: 3, container: 4, cpus: 5, state: 6, why: 8 };
const VERDICTS = ["error", "warning", "waived", "info", "not judged", "ok"];
const cell = (row, column) => row.cells[COLUMNS[column]].textContent.trim();
const workloadOf = (row) => `${cell(row, "namespace")}/${cell(row, "workload")}`;
const listings = all(".listing");
document.documentElement.classList.add("js");

function element(tag, text, className = "") {
  return Object.assign(document.createElement(tag), { textContent: text, className });
}

// The CPU map

function includes(list, cpu) {
  return list !== "" && list.split(",").some((range) => {
    const [first, last = first] = range.split("-").map(Number);
    return first <= cpu && cpu <= last;
  });
}

function rowsOf(host) {
  const listing = listings.find((each) => each.dataset.host === host.id);
  return listing ? all("tbody tr", listing).filter((row) => cell(row, "state") !== "exited") : [];
}

function describe(row) {
  const item = element("li", "");
  const verdict = cell(row, "verdict");
  item.append(element("span", verdict, `tag outline ${verdict}`), " ");
  if (cell(row, "namespace")) {
    item.append(Object.assign(element("button", workloadOf(row), "chip"), { value: workloadOf(row) }), " ");
  }
  const name = [cell(row, "pod"), cell(row, "container")].filter(Boolean).join(" / ") || "unnamed container";
  item.append(name, element("span", ` on ${cell(row, "cpus") || "unknown CPUs"}`, "quiet"));
  return item;
}

function choose(button) {
  const host = button.closest(".host");
  const who = host.querySelector(".who");
  const wasChosen = button.getAttribute("aria-pressed") === "true";
  all("[aria-pressed]", host).forEach((each) => each.removeAttribute("aria-pressed"));
  const isCpu = button.matches(".cpu");
  const belongs = (row) => (isCpu ? includes(cell(row, "cpus"), Number(button.value)) : workloadOf(row) === button.value);
  const rows = wasChosen ? [] : rowsOf(host).filter(belongs);
  for (const cpu of all(".cpu", host)) {
    const isLit = isCpu ? cpu === button : rows.some((row) => includes(cell(row, "cpus"), Number(cpu.value)));
    cpu.classList.toggle("lit", isLit && !wasChosen);
  }
  if (!wasChosen) button.setAttribute("aria-pressed", "true");
  // A workload that is chosen from the list leaves the list, and so the keyboard's focus, in place.
  if (!who || who.contains(button)) return;
  const list = element("ul", "");
  list.append(...rows.sort(byColumn(COLUMNS.verdict)).map(describe));
  const title = `${isCpu ? button.title : button.value} — ${rows.length} container${rows.length === 1 ? "" : "s"}`;
  who.replaceChildren(...(wasChosen ? [] : [element("b", title), list]));
}

byId("hosts").addEventListener("click", (event) => {
  const button = event.target.closest(".cpu, .chip");
  if (button) choose(button);
});

// A map is one tab stop; the arrow keys move within it.
for (const map of all(".map")) {
  const cpus = all(".cpu", map);
  cpus.forEach((cpu, index) => (cpu.tabIndex = index ? -1 : 0));
  map.addEventListener("keydown", (event) => {
    const threads = event.target.parentElement.children.length;
    const step = { ArrowUp: -1, ArrowDown: 1, ArrowLeft: -threads, ArrowRight: threads }[event.key];
    const next = step && cpus[cpus.indexOf(event.target) + step];
    if (!next) return;
    event.preventDefault();
    [event.target.tabIndex, next.tabIndex] = [-1, 0];
    next.focus();
  });
}

// The container tables

function filter() {
  const words = byId("search").value.toLowerCase().split(/\s+/).filter(Boolean);
  const [pool, verdict] = [byId("pool").value, byId("verdict").value];
  const isFiltered = Boolean(words.length || pool || verdict);
  let total = 0;
  for (const listing of listings) {
    let matches = 0;
    for (const row of all("tbody tr", listing)) {
      row.searchText ??= [...row.cells].map((each) => each.textContent).join(" ").toLowerCase();
      const isShown = words.every((word) => row.searchText.includes(word))
        && (!pool || cell(row, "why").startsWith(`${pool}:`))
        && (!verdict || cell(row, "verdict") === verdict);
      row.hidden = !isShown;
      matches += isShown;
    }
    listing.hidden = matches === 0;
    listing.open = listings.length <= 3 || (isFiltered && total < 1000);
    total += matches;
  }
  byId("matches").textContent = isFiltered ? `${total} matching` : "";
}
["search", "pool", "verdict"].forEach((id) => byId(id).addEventListener("input", filter));

const collator = new Intl.Collator("en", { numeric: true });
function byColumn(index) {
  const text = (row) => row.cells[index].textContent;
  if (index === COLUMNS.verdict) return (a, b) => VERDICTS.indexOf(text(a)) - VERDICTS.indexOf(text(b));
  return (a, b) => collator.compare(text(a), text(b));
}

function sortBy(heading) {
  const table = heading.closest("table");
  const descending = heading.getAttribute("aria-sort") === "ascending";
  all("th", table).forEach((each) => each.removeAttribute("aria-sort"));
  heading.setAttribute("aria-sort", descending ? "descending" : "ascending");
  const rows = all("tbody tr", table).sort(byColumn(heading.cellIndex));
  table.tBodies[0].append(...(descending ? rows.reverse() : rows));
}
for (const heading of all(".listing thead th")) {
  heading.replaceChildren(element("button", heading.textContent));
  heading.addEventListener("click", () => sortBy(heading));
}

// Links, copying and the theme

function revealTarget() {
  const target = byId(location.hash.slice(1));
  for (let each = target; each; each = each.parentElement) if (each.tagName === "DETAILS") each.open = true;
  target?.scrollIntoView();
}
addEventListener("hashchange", revealTarget);
if (location.hash) revealTarget();

byId("copy").addEventListener("click", async () => {
  const text = byId("bug-text");
  try {
    await navigator.clipboard.writeText(text.textContent);
    byId("copied").textContent = "Copied. Paste it into the bug.";
  } catch {
    // The clipboard is closed to pages that are served over plain HTTP.
    text.parentElement.open = true;
    getSelection().selectAllChildren(text);
    byId("copied").textContent = document.execCommand("copy") ? "Copied." : "The text is selected below: press Ctrl+C.";
  }
});

byId("theme").addEventListener("click", () => {
  const root = document.documentElement;
  const isDark = getComputedStyle(root).colorScheme === "dark";
  root.classList.toggle("dark", !isDark);
  root.classList.toggle("light", isDark);
});
