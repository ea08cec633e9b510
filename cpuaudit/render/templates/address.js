// The address is the page's only state: #ANCHOR?FILTERS. So a link keeps its filters, and Back undoes one step.

const FILTERS = ["fault", "system", "host", "namespace", "rule", "verdict", "pool", "q"];
const followedLinks = [];
let isTyping = false; // a search is one step, however many keys it takes

function readAddress() {
  const [, anchor, query] = location.hash.match(/^#?([^?]*)\??(.*)/);
  return { anchor, filters: onlyFilters(Object.fromEntries(new URLSearchParams(query))) };
}

const onlyFilters = (values) => Object.fromEntries(FILTERS.filter((name) => values[name]).map((name) => [name, values[name]]));

function address(anchor, filters) {
  const query = String(new URLSearchParams(onlyFilters(filters)));
  return query ? `#${anchor}?${query}` : `#${anchor}`;
}

// A link that changes some filters, and keeps the others.
const narrowing = (changes, ...children) => el("a", { href: address("faults", { ...layout.chosen.filters, ...changes }) }, children);

// Finds what a link means. It may be from another night's page, whose pod has been replaced since.
function findTarget(anchor) {
  const exact = findingAt.get(anchor) ?? hosts.find((host) => host.anchor === anchor);
  if (exact || !/^(f|host)-/.test(anchor)) return { target: exact ?? null };
  const [id, host] = anchor.replace(/_\d+$/, "").split("~");
  const startingWith = (start) => findings.find((each) => each.anchor.startsWith(`${start}~`));
  const same = startingWith(host ? `${id}~${host}` : id);
  if (same) return { target: same, notice: host && "The link's pod is not in this report. This is the same finding on the same host." };
  const itsHost = hosts.find((each) => each.anchor === `host-${host}`);
  if (itsHost) return { target: itsHost, notice: `The link's finding is not on ${itsHost.label} in this report. That host is ${itsHost.status}.` };
  return { target: null, notice: id.startsWith("f-") ? notHere("The link's finding") : "The link's host is not in this report." };
}

const notHere = (what) => `${what} is not in this report. Either it has ended, or its hosts were not read.`;

function noticeOn({ fault, system, host }) {
  if (fault && !faults.some((each) => each.id === fault)) return notHere(`Fault ${fault}`);
  if (system && !hosts.some((each) => each.system === system)) return `System ${system} is not in this report.`;
  return host && !hostAt.has(host) ? `Host ${host} is not in this report.` : "";
}

function followAddress() {
  const { anchor, filters } = readAddress();
  const { target, notice } = findTarget(anchor);
  isTyping = false;
  clearChoice();
  layout.target = target;
  if (!layout.chosen || address("", filters) !== address("", layout.chosen.filters)) applyFilters(filters);
  else if (target && !byId(target.anchor)) revealTarget();
  layout.target = null;
  showNotice(notice || noticeOn(filters));
  const cameFrom = followedLinks[history.state?.link];
  if (cameFrom?.isConnected) cameFrom.scrollIntoView({ block: "center" });
  else if (history.state && followedLinks.length) scrollTo(0, history.state.top);
  else goTo(byId(target?.anchor ?? anchor));
}

function goTo(element) {
  for (let each = element; each; each = each.parentElement) {
    if (each.fill) {
      each.fill();
      each.open = true;
    }
  }
  all(".target").forEach((each) => each.classList.remove("target"));
  element?.classList.add("target");
  element?.scrollIntoView();
}

// Remembers where the reader is, so that Back returns there.
const leaveFrom = (element) => history.replaceState({ link: followedLinks.push(element) - 1, top: scrollY }, "");

// A link to a finding or a host keeps the filters, if its target passes them.
function onLinkClick(event) {
  const followed = event.target.closest("a[href^='#']");
  if (!followed) return;
  const { target } = findTarget(followed.hash.slice(1).split("?")[0]);
  const { findings: shownFindings, hosts: shownHosts, filters } = layout.chosen;
  if (target) followed.hash = address(target.anchor, [...shownFindings, ...shownHosts].includes(target) ? filters : {});
  leaveFrom(followed.closest("main") && followed);
}

function onFilterInput(event) {
  const filters = onlyFilters(Object.fromEntries(new FormData(event.currentTarget)));
  const isSearch = event.target.name === "q";
  if (isSearch && isTyping) {
    history.replaceState(null, "", address("faults", filters));
  } else {
    leaveFrom(null);
    history.pushState(null, "", address("faults", filters));
  }
  isTyping = isSearch;
  applyFilters(filters);
  showNotice(noticeOn(filters));
}
