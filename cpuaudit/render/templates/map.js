// A host's CPU map, and the answer beside it.

const POOL_NAMES = { other: "in no known pool" };
const MANY_CPUS = 128;
const MOST_CHIPS = 24;
const ARROWS = { ArrowLeft: [-1, 0], ArrowRight: [1, 0], ArrowUp: [0, -1], ArrowDown: [0, 1] };
const busiestFirst = (a, b) => (b.seconds ?? 0) - (a.seconds ?? 0);
const hint = () => quiet("Choose a CPU to see who is on it and why it is marked, or a workload to light its CPUs.");

const markingFindings = (host, cpu) => chosenOf(host.findings).filter((each) => listHas(each.marked, cpu));

function showMap(host) {
  const areas = host.areas.map(([title, cores]) =>
    el("fieldset", el("legend", title), cores.map((core) => el("div", core.map((cell) => cpuButton(host, cell, core, title))))));
  const map = el("div.map", areas);
  const cpus = all(".cpu", map);
  map.classList.toggle("dense", cpus.length > MANY_CPUS);
  cpus[0].tabIndex = 0; // a map is one tab stop
  map.addEventListener("keydown", moveFocus);
  return el("div.explorer", el("div", map, chips(host)), el("aside.who", { role: "status" }, hint()));
}

function cpuButton(host, [cpu, pool, alsoShared], core, area) {
  const standings = markingFindings(host, cpu).map((each) => each.standing);
  const fault = ["error", "warning"].find((standing) => standings.includes(standing)) ?? "";
  const title = `CPU ${cpu}: ${POOL_NAMES[pool] ?? pool}${alsoShared ? ", and in the shared pool" : ""}`;
  const letter = WORDS.poolLetters[pool] + (alsoShared ? "+S" : "");
  const button = el(`button.cpu.${pool}.${fault}`, { value: cpu, title: fault ? `${title}, ${fault}` : title, tabIndex: -1 }, String(cpu), el("small", letter));
  const siblings = core.map(([number]) => number).filter((number) => number !== cpu);
  const place = siblings.length ? `${area}; shares a core with CPU ${siblings.join(", ")}` : area;
  button.addEventListener("click", () => choose(button, (each) => each === cpu, () => [el("b", title), el("p.quiet", place), aboutCpu(host, cpu, pool)]));
  return button;
}

// The workloads that are worth lighting: the faulty, then the pinned.
function chips(host) {
  const notable = chosenOf(host.containers).filter((each) => each.namespace && each.cpus && (each.findings.length || each.holds));
  const workloads = groupBy(notable.sort(byVerdict), workloadOf);
  const chip = ([worst]) => {
    const name = workloadOf(worst);
    const members = host.containers.filter((each) => workloadOf(each) === name && each.cpus);
    const button = el(`button.chip.${tone(worst.verdict)}`, { value: name }, name);
    const isLit = (cpu) => members.some((each) => listHas(each.cpus, cpu));
    button.addEventListener("click", () => choose(button, isLit, () => [el("b", name), el("ul", members.map(containerLine))]));
    return button;
  };
  return paged("p.chips", workloads, chip, MOST_CHIPS);
}

function choose(button, isLit, answer) {
  const explorer = button.closest(".explorer");
  const wasChosen = button.ariaPressed === "true";
  clearChoice();
  if (wasChosen) return;
  button.ariaPressed = "true";
  explorer.classList.add("chosen");
  for (const cpu of all(".cpu", explorer)) cpu.classList.toggle("lit", isLit(Number(cpu.value)));
  const panel = explorer.querySelector(".who");
  panel.replaceChildren(el("div", el("button.close", { type: "button", ariaLabel: "Close", onclick: clearChoice }, "✕"), answer()));
  panel.scrollTop = 0;
  // Where the answer has to cover the map, it takes the half of the screen that the button is not in.
  panel.classList.toggle("above", button.getBoundingClientRect().bottom > innerHeight * 0.58);
}

function clearChoice() {
  const explorer = document.querySelector(".explorer.chosen");
  if (!explorer) return;
  explorer.classList.remove("chosen");
  all("[aria-pressed]", explorer).forEach((each) => each.removeAttribute("aria-pressed"));
  all(".lit", explorer).forEach((each) => each.classList.remove("lit"));
  explorer.querySelector(".who").replaceChildren(hint());
}

function aboutCpu(host, cpu, pool) {
  const hostWork = host.findings.filter((each) => listHas(each.cpus, cpu) && each.intruders.length && !each.isOpen);
  const running = host.containers.filter((each) => listHas(each.cpus, cpu)).sort((a, b) => byVerdict(a, b) || busiestFirst(a, b));
  const absent = host.containers.filter((each) => listHas(each.holds, cpu) && !running.includes(each));
  const busy = new Map(host.busy).get(String(cpu));
  const list = (title, items, show) => items.length > 0 && [el("h4", title), paged("ul", items, show, 30)];
  return [
    el("p", busy === undefined ? "Its load is not in the evidence." : `${busy}% busy since the host booted.`),
    list("Why it is marked", groupBy(markingFindings(host, cpu), (each) => each.fault), reasonLine),
    list("Host work that may run here", hostWork, findingLine),
    list("Held by a container that is not running here", absent, containerLine),
    list(`${count(running.length, "container")} may run here`, running, containerLine),
    !host.allPlaced && el("p.quiet", running.length ? "There may be more: the evidence does not place every container." : "The evidence does not show which containers run here."),
    host.allPlaced && !running.length && !absent.length && el("p", pool === "exclusive" ? "Kubelet's state holds it for a container that is gone." : "No container may run here."),
    el("figure", el("figcaption", "For its load now, run this where it reaches that host"), commandBlock(`cpuaudit who ${host.target} --cpus ${cpu}`)),
  ];
}

function reasonLine(alike) {
  if (alike.length === 1) return findingLine(alike[0]);
  const [{ fault, host, standing }] = mostUrgentFirst(alike);
  return el("li", tag(standing), " ", narrowing({ fault: fault.id, host: isFleet && host.label }, symptomOf(alike)));
}

function containerLine(container) {
  const pod = container.pod ? `${container.namespace}/${container.pod}` : `pod ${container.uid ?? "unknown"}`;
  const name = `${pod} / ${container.name ?? container.id?.slice(0, 13) ?? "unnamed"}`;
  const where = container.state === "exited" ? "has exited" : ["on ", el("span.whole", shortened(container.cpusName ?? "unknown CPUs"))];
  return el("li", verdictOf(container), " ", name, quiet(" ", where, container.used && `; used ${container.used} since it started`));
}

// Moves to the nearest CPU that lies in an arrow's direction on the screen.
function moveFocus(event) {
  if (!ARROWS[event.key]) return;
  event.preventDefault();
  const [right, down] = ARROWS[event.key];
  const from = event.target.getBoundingClientRect();
  let [nearest, least] = [event.target, Infinity];
  for (const cpu of all(".cpu", event.currentTarget)) {
    const to = cpu.getBoundingClientRect();
    const [x, y] = [to.x - from.x, to.y - from.y];
    const [ahead, aside] = [x * right + y * down, Math.abs(x * down + y * right)];
    const isInLine = down || aside < from.height / 2;
    if (ahead > 1 && isInLine && ahead * 4 + aside < least) [nearest, least] = [cpu, ahead * 4 + aside];
  }
  event.target.tabIndex = -1;
  nearest.tabIndex = 0;
  nearest.focus();
}
