// The report's data, as page_data.py packed it, and the filters over it.

const packed = JSON.parse(document.getElementById("data").textContent);

function unpack({ columns, rows }) {
  return rows.map((row) => {
    const record = {};
    columns.forEach((column, index) => (record[column] = packed.values[row[index]]));
    return record;
  });
}

const { hosts, faults, findings, containers, gaps, outliers, moves } = Object.fromEntries(Object.entries(packed.tables).map(([name, table]) => [name, unpack(table)]));
const WORDS = packed.words;
const findingAt = new Map(findings.map((finding) => [finding.anchor, finding]));
const hostAt = new Map(hosts.map((host) => [host.label, host]));
const isFleet = hosts.length > 1;

for (const host of hosts) Object.assign(host, { findings: [], containers: [] });
for (const fault of faults) fault.findings = [];
for (const gap of gaps) gap.host = hosts[gap.host];
for (const finding of findings) {
  Object.assign(finding, { host: hosts[finding.host], fault: faults[finding.fault], containers: [] });
  finding.host.findings.push(finding);
  finding.fault.findings.push(finding);
}
for (const container of containers) {
  container.host = hosts[container.host];
  container.findings = container.findings.map((anchor) => findingAt.get(anchor));
  container.findings.forEach((finding) => finding.containers.push(container));
  container.host.containers.push(container);
}

const collator = new Intl.Collator("en", { numeric: true });
const distinct = (items) => [...new Set(items)];
const inNaturalOrder = (names) => distinct(names).filter(Boolean).sort(collator.compare);
const workloadOf = (container) => (container.namespace ? `${container.namespace}/${container.workload}` : null);

function listHas(list, cpu) {
  return Boolean(list) && list.split(",").some((range) => {
    const [first, last = first] = range.split("-").map(Number);
    return first <= cpu && cpu <= last;
  });
}

function groupBy(items, keyOf) {
  const groups = new Map();
  for (const item of items) {
    const key = keyOf(item);
    if (!groups.has(key)) groups.set(key, []);
    groups.get(key).push(item);
  }
  return [...groups.values()];
}

function textOfFinding(each) {
  const names = [each.host.label, each.fault.id, each.rule, each.owner, `${each.pod}/${each.container}`, each.id, each.uid];
  return [...names, each.anchor, each.message, each.standing, each.gate, ...each.marks, ...each.covers, ...each.intruders];
}

function textOfContainer(each) {
  const names = [each.host.label, workloadOf(each), each.pod && `${each.namespace}/${each.pod}/${each.name}`, each.name];
  return [...names, each.id, each.uid, each.why, ...each.findings.flatMap((finding) => [finding.rule, finding.fault.id])];
}

// An ID without what kubectl or a cgroup's path puts around it: containerd://ID, or podUID with underscores.
function bareId(word) {
  const uid = word.match(/[0-9a-f]{8}([-_][0-9a-f]{4}){3}[-_][0-9a-f]{12}/);
  return word.match(/[0-9a-f]{64}/)?.[0] ?? uid?.[0].replaceAll("_", "-") ?? word.replace(/^\S+:\/\//, "");
}

// All that passes some filters.
function select(filters) {
  const { q = "", fault, system, host, namespace, rule, pool, verdict } = filters;
  const words = q.toLowerCase().split(/\s+/).filter(Boolean).map(bareId);
  const counts = (finding) => [finding.standing, finding.gate].includes(verdict);
  const hasWords = (each, textOf) => words.every((word) => {
    each.text ??= textOf(each).filter(Boolean).join(" ").toLowerCase();
    return each.text.includes(word);
  });
  const isThere = (each) => (!system || each.system === system) && (!host || each.label === host);
  const isOfTheKind = (each) => (!fault || each.fault.id === fault) && (!rule || each.rule === rule) && (!verdict || counts(each));
  const chosenFindings = findings.filter((each) => isThere(each.host)
    && (!namespace || each.namespaces.includes(namespace))
    && isOfTheKind(each)
    && (!pool || each.containers.some((container) => container.pool === pool))
    && hasWords(each, textOfFinding));
  const chosenContainers = containers.filter((each) => isThere(each.host)
    && (!namespace || each.namespace === namespace)
    && (!pool || each.pool === pool)
    && (each.findings.some(isOfTheKind) || (!fault && !rule && (!verdict || each.verdict === verdict)))
    && hasWords(each, textOfContainer));
  const withMatches = new Set([...chosenFindings, ...chosenContainers].map((each) => each.host));
  const matchesItself = (each) => !(fault || namespace || rule || pool || verdict) && isThere(each) && hasWords(each, () => [each.label, each.status, ...each.gaps]);
  const chosenHosts = hosts.filter((each) => withMatches.has(each) || matchesItself(each));
  const hostSet = new Set(chosenHosts);
  return {
    filters,
    unproved: hosts.filter((each) => each.isUnproved && isThere(each) && !hostSet.has(each)), // these may match too
    hosts: chosenHosts,
    findings: chosenFindings,
    containers: chosenContainers,
    members: new Set([...chosenFindings, ...chosenContainers]),
    ...aboutHosts(new Set(labelsOf(chosenHosts)), chosenContainers),
  };
}

// The gaps, unusual settings and changes of some hosts and containers.
function aboutHosts(labels, members) {
  // A change names its system only if the result has several.
  const namespaces = new Set(members.flatMap((each) => [`${each.host.system}/${each.namespace}`, `${null}/${each.namespace}`]));
  const narrowed = (each) => ({ ...each, labels: each.labels.filter((label) => labels.has(label)) });
  const isMoved = (each) => (each.namespace === null ? labels.has(each.subject) : namespaces.has(`${each.system}/${each.namespace}`));
  return {
    gaps: groupBy(gaps.filter((each) => labels.has(each.host.label)), (each) => each.cause),
    outliers: outliers.map(narrowed).filter((each) => each.labels.length),
    moves: groupBy(moves.filter(isMoved).map(narrowed), (each) => each.change),
  };
}
