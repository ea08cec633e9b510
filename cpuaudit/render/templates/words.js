// Sentences about whatever the filters leave. They follow render/view/, and a test holds them to the same words.

const count = (number, noun) => `${number} ${noun}${number === 1 ? "" : "s"}`;
const joined = (parts) => (parts.length > 1 ? `${parts.slice(0, -1).join(", ")} and ${parts.at(-1)}` : parts.join(""));
const amount = (number, standing) => (["error", "warning"].includes(standing) ? count(number, standing) : `${number} ${standing}`);
const labelsOf = (members) => members.map((host) => host.label);
const numberOf = (items, isCounted) => items.filter(isCounted).length;

function listing(names, most) {
  const unique = distinct(names);
  return unique.slice(0, most).join(", ") + (unique.length > most ? ` and ${unique.length - most} more` : "");
}

// Each standing that some findings have, with its amount in words, the worst first.
function amounts(members) {
  const numbers = WORDS.standings.map((standing) => [standing, numberOf(members, (each) => each.standing === standing)]);
  return numbers.filter(([, number]) => number).map(([standing, number]) => [standing, amount(number, standing)]);
}

const tally = (members) => amounts(members).map(([, text]) => text).join(", ") || "none";
const mostUrgentFirst = (members) => [...members].sort((a, b) => a.urgency - b.urgency);
const hostsOf = (members) => distinct(mostUrgentFirst(members).map((each) => each.host));

// What is worst on each host, for some findings of one fault: each effect's sentence, with its hosts.
function effectsOf(members) {
  const worst = groupBy(mostUrgentFirst(members), (each) => each.host).flatMap((ofHost) => groupBy(ofHost, (each) => each.pattern)[0]);
  const byPattern = groupBy(worst, (each) => each.pattern);
  const hostsIn = (alike) => distinct(alike.map((each) => each.host));
  const onTheSameHosts = (alike) => groupBy(groupBy(alike, (each) => each.namespace), (own) => labelsOf(hostsIn(own)).join()).map((each) => each.flat());
  const byHosts = byPattern.flatMap(onTheSameHosts);
  return (byHosts.length <= 4 ? byHosts : byPattern).map((alike) => ({ sentence: clause(alike[0].pattern, alike), hosts: hostsIn(alike) }));
}

const symptomOf = (members) => effectsOf(members)[0].sentence;
const effectsInWords = (members) => effectsOf(members).map((each) => `${each.sentence} on ${hostsInWords(labelsOf(each.hosts))}`).join("; ");

function clause(pattern, members) {
  const [subject, number] = subjectOfAll(members);
  const lists = distinct(members.map((each) => each.cpusInWords));
  const plurals = { is: "are", has: "have", was: "were" };
  const agreed = number > 1 ? pattern.replace(/^(\{subject\} )(is|has|was)\b/, (_, start, verb) => start + plurals[verb]) : pattern;
  return agreed.replace("{cpus}", (lists.length === 1 && lists[0]) || "CPUs").replace("{subject}", () => subject);
}

function subjectOfAll(members) {
  const workloads = inNaturalOrder(members.map((each) => each.workload));
  if (workloads.length <= 2) return [joined(workloads), workloads.length];
  const pods = distinct(members.map((each) => `${each.host.anchor} ${each.pod}`)).length;
  const namespaces = inNaturalOrder(members.map((each) => each.namespace));
  const where = namespaces.length <= 2 ? `namespace${namespaces.length > 1 ? "s" : ""} ${joined(namespaces)}` : count(namespaces.length, "namespace");
  return [`${count(pods, "pod")} in ${where}`, pods];
}

function hostsInWords(labels, most = 3) {
  if (labels.length === 1) return labels[0];
  const rest = labels.length > most ? [`${labels.length - most} more`] : [];
  return `${count(labels.length, "host")}: ${joined([...labels.slice(0, most), ...rest])}`;
}

function judgedOf(members) {
  const exited = numberOf(members, (each) => each.state === "exited");
  const judged = `${numberOf(members, (each) => each.isJudged)} of ${count(members.length - exited, "container")} judged`;
  return exited ? `${judged}, and ${exited} more exited` : judged;
}

function statusesOf(members) {
  const byStatus = groupBy(members, (host) => host.status).sort((a, b) => b.length - a.length);
  return byStatus.map((alike, index) => `${index ? alike.length : count(alike.length, "host")} ${alike[0].status}`).join(", ") || "0 hosts";
}

function whenRead(members) {
  const read = members.filter((host) => host.wasRead);
  const times = distinct(read.map((host) => host.readAt).filter(Boolean)).sort();
  if (!read.length) return "No host was read.";
  if (!times.length) return "The evidence does not say when it was read.";
  const when = times.length === 1 ? `Read on ${times[0]}` : `Read between ${times[0]} and ${times.at(-1)}`;
  const undated = numberOf(read, (host) => !host.readAt);
  return undated ? `${when}; the evidence of ${count(undated, "host")} has no date.` : `${when}.`;
}

// One cause that some hosts have in common, in the words of the first.
function exampleOf(alike) {
  const [{ host, text }] = alike;
  return alike.every((each) => each.text === text) ? text : `${host.label}, for example: ${text}`;
}

const unusualOf = ({ usual, value, labels }) => `${usual}; ${labels.length === 1 ? "this one has" : `these ${labels.length} have`} ${value}: `;

function moveOf(alike) {
  const labels = alike.flatMap((each) => each.labels);
  return `${listing(alike.map((each) => each.subject), 5)}: ${alike[0].change}${labels.length ? ` on ${listing(labels, 5)}` : ""}`;
}

const doubtOf = ({ unproved }) => unproved.length > 0 && `${count(unproved.length, "other host")} could not be audited in full, and may be affected too`;
const partOf = (filters) => joined(Object.entries(filters).map(([name, value]) => (name === "q" ? `matches of "${value}"` : `${name} ${value}`)));

// The steps of a fault for some of its hosts. The scan that proves the fix reads only those.
function proceduresOf(fault, members) {
  const chosen = new Set(labelsOf(members));
  const scanOf = (labels) => ["cpuaudit scan", ...distinct(labels.map((label) => hostAt.get(label).scanTarget).filter(Boolean))].join(" ");
  return fault.procedures.flatMap(([everyLabel, pace, steps, isProof]) => {
    const labels = everyLabel.filter((label) => chosen.has(label));
    if (!labels.length) return [];
    const heading = isProof ? `Afterwards, for ${listing(labels, 3)}:` : `For ${listing(labels, 3)}${pace && labels.length > 1 ? `, ${pace}` : ""}:`;
    const narrowed = ([text, command]) => [text, isProof ? command.replace(scanOf(everyLabel), () => scanOf(labels)) : command];
    return [{ labels, isProof, heading: isFleet ? heading : "", steps: steps.map(narrowed) }];
  });
}
