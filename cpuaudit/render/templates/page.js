// Lays out the page for some filters, and starts it.

const form = byId("filters");

function fill(name, content) {
  document.querySelector(`[data-part=${name}]`).replaceChildren(el("div", content));
}

function show(chosen) {
  layout.chosen = chosen;
  fill("counts", showCounts(chosen));
  fill("faults", showFaults(chosen.findings));
  fill("overview", showOverview(chosen));
  fill("hosts", showHosts(chosen.hosts));
  fill("timeline", showTimeline(chosen.findings));
  fill("containers", showContainers(chosen.containers));
  fill("evidence", showEvidenceTable(chosen.hosts));
}

function applyFilters(filters) {
  show(select(filters));
  byId("bug-text").textContent = bugTextOf(layout.chosen);
  for (const field of form.elements) setField(field, filters[field.name] ?? "");
  for (const each of all("nav a")) each.hash = address(each.hash.slice(1).split("?")[0], filters);
  // The filters stay in sight, so that a short list is never taken for the whole.
  const remover = ([name, value]) => el("span.chip", narrowing({ [name]: "" }, `${partOf({ [name]: value })} ✕`));
  const active = Object.entries(filters);
  byId("showing").replaceChildren(el("span.chips", "Showing only", active.map(remover), el("a", { id: "clear", href: "#faults" }, "Show all")));
  byId("showing").hidden = !active.length;
}

function setField(field, value) {
  if (field.options && ![...field.options].some((option) => option.value === value)) field.add(new Option(value, value));
  if (field.value !== value) field.value = value;
}

function showNotice(text) {
  Object.assign(byId("notice"), { textContent: text, hidden: !text });
  document.documentElement.style.setProperty("--bar", `${byId("bar").offsetHeight}px`);
}

// Lays out again only the list that has the target, so that the others stay as the reader left them.
function revealTarget() {
  if (layout.target.fault) fill("faults", showFaults(layout.chosen.findings));
  else fill("hosts", showHosts(layout.chosen.hosts));
}

function addChoices(name, choices, textOf = (choice) => choice) {
  for (const choice of choices) form.elements[name].add(new Option(textOf(choice), choice));
  form.elements[name].closest("label").hidden = choices.length < (["host", "system"].includes(name) ? 2 : 1);
}

// Printing lays out everything, whatever is filtered or folded, and then puts back what was there.
let restoreScreen = null;
// Chromium leaves the print medium once while it counts the pages, so printing lasts until both signs have ended.
const printSigns = { event: false, medium: false };

function setPrinting(signs) {
  const isPrinting = Object.values(Object.assign(printSigns, signs)).includes(true);
  if (isPrinting && !restoreScreen) {
    const contents = all("[data-part]").map((each) => [each, each.firstChild]);
    const { chosen } = layout;
    layout.isWhole = true;
    show(select({}));
    Object.assign(layout, { isWhole: false, chosen });
    const folded = all("details:not([open])");
    folded.forEach((each) => (each.open = true));
    restoreScreen = () => {
      contents.forEach(([each, content]) => each.replaceChildren(content));
      folded.forEach((each) => (each.open = false));
    };
  } else if (!isPrinting && restoreScreen) {
    restoreScreen();
    restoreScreen = null;
  }
}

function switchTheme() {
  const root = document.documentElement;
  const isDark = getComputedStyle(root).colorScheme === "dark";
  root.classList.toggle("dark", !isDark);
  root.classList.toggle("light", isDark);
}

const faultText = (id) => `${symptomOf(faults.find((fault) => fault.id === id).findings)} (${id})`;
addChoices("fault", distinct(faults.map((each) => each.id)), faultText);
addChoices("system", inNaturalOrder(hosts.map((host) => host.system)));
addChoices("host", inNaturalOrder(labelsOf(hosts)));
addChoices("namespace", inNaturalOrder([...containers.map((each) => each.namespace), ...findings.flatMap((each) => each.namespaces)]));
addChoices("verdict", inNaturalOrder([...findings.flatMap((each) => [each.standing, each.gate]), ...containers.map((each) => each.verdict)]));
addChoices("pool", inNaturalOrder(containers.map((each) => each.pool)));
addChoices("rule", inNaturalOrder(findings.map((each) => each.rule)));
form.addEventListener("input", onFilterInput);
form.addEventListener("change", () => (isTyping = false));
form.addEventListener("submit", (event) => event.preventDefault());
addEventListener("click", onLinkClick);
addEventListener("hashchange", followAddress);
addEventListener("keydown", (event) => event.key === "Escape" && clearChoice());
addEventListener("beforeprint", () => setPrinting({ event: true }));
addEventListener("afterprint", () => setPrinting({ event: false }));
matchMedia("print").addEventListener("change", (event) => setPrinting({ medium: event.matches }));
byId("copy").addEventListener("click", () => copy(byId("bug-text"), byId("copy")));
byId("theme").addEventListener("click", switchTheme);
byId("choices").open = matchMedia("(min-width: 60rem)").matches;
byId("unscripted").remove();
all(".scripted").forEach((each) => (each.hidden = false));
history.scrollRestoration = "manual";
followAddress();
