// The bug report for whatever the filters leave. It follows bug_text.py, and a test holds the two to the same text.

const wholeBugText = byId("bug-text").textContent;

function bugTextOf(chosen) {
  if (!Object.keys(chosen.filters).length) return wholeBugText;
  const byFault = groupBy(chosen.findings, (each) => each.fault).filter((members) => chosen.filters.fault || members.some((each) => each.standing !== "info"));
  const affected = (byFault.length ? distinct(byFault.flat().map((each) => each.host)) : [...chosen.hosts]).sort((a, b) => collator.compare(a.label, b.label));
  const builds = distinct(affected.map((host) => host.build).filter(Boolean));
  const written = {
    "Brief Description": [briefOf(byFault, chosen), `This is part of a result: only ${partOf(chosen.filters)}.`],
    Severity: [`cpuaudit's findings: ${tally(chosen.findings)}.`],
    "Expected Behavior": expectedOf(byFault.flat(), affected),
    "Actual Behavior": [WORDS.comparedWith, bullets(chosen.moves.map(moveOf)), byFault.map(faultInFull), coverageOf(chosen)],
    "System Configuration": [bullets(affected.map((host) => host.configuration), 10)],
    "Branch/Pull Time/Commit": [bullets(builds.length ? builds : [WORDS.unknownBuild])],
    "Timestamp/Logs": [whenRead(affected), quotationsOf(byFault)],
  };
  const sections = Object.entries(WORDS.bugTemplate).map(([title, hint]) => {
    const blocks = [hint && `(TO FILL IN: ${hint})`, written[title]].flat(Infinity).filter(Boolean);
    return `${title}\n${"-".repeat(title.length)}\n${blocks.join("\n\n")}`;
  });
  return `${sections.join("\n\n")}\n`;
}

function bullets(lines, most = 40, start = "- ") {
  const rest = lines.length > most ? [`and ${lines.length - most} more, which cpuaudit's HTML and JSON reports have`] : [];
  return [...lines.slice(0, most), ...rest].map((line) => start + line).join("\n");
}

const quoted = (lines) => bullets(lines, 40, "    ");
const groupsOf = (members) => groupBy(members, (each) => `${each.section} ${each.group}`);

function faultLine(members) {
  const [{ fault, standing }] = mostUrgentFirst(members);
  return `${fault.opening || `${standing} ${fault.id}`}: ${effectsInWords(members)}${fault.distinction}`;
}

function briefOf(byFault, chosen) {
  if (byFault.length === 1 && byFault[0][0].fault.cause) return `${effectsInWords(byFault[0])}.`;
  const unproved = numberOf([...chosen.hosts, ...chosen.unproved], (host) => host.isUnproved);
  return bullets(byFault.map(faultLine)) || (unproved ? `Nothing was proved: ${count(unproved, "host")} could not be audited in full.` : "No fault was found in this part.");
}

function expectedOf(members, affected) {
  const rules = distinct(members.map((each) => each.rule));
  const others = rules.filter((rule) => rule !== WORDS.mainRule);
  const platform = distinct(affected.map((host) => host.platformCpus).filter(Boolean));
  return [
    (rules.includes(WORDS.mainRule) || !rules.length) && `Only platform workloads run on the platform CPUs${platform.length === 1 ? ` (${platform[0]})` : ""}.`,
    others.length > 0 && `These rules of cpuaudit should find nothing: ${others.join(", ")}.`,
  ];
}

function faultInFull(members) {
  const [{ fault }] = members;
  const section = (alike) => [`${alike[0].title} (${alike[0].rule}, ${amount(alike.length, alike[0].standing)}):`, bullets(groupsOf(alike).flatMap(linesOfGroup))];
  return [
    faultLine(members) + (fault.sinceWhen && ` [${sinceWhen(members)}]`),
    fault.cause && `Cause: ${fault.cause}`,
    groupBy(members, (each) => each.section).map(section),
    fault.cause && remedyInWords(fault, hostsOf(members)),
  ];
}

function linesOfGroup(members) {
  const lines = members.slice(0, 3).map(({ pod, container, host, message, marks, used }) => {
    const subject = [[pod, container].filter(Boolean).join("/"), isFleet && `on ${host.label}`].filter(Boolean).join(" ");
    return `${subject && `${subject}: `}${message}${marks.map((mark) => ` [${mark}]`).join("")}${used ? `; used ${used} of CPU` : ""}`;
  });
  const { owner } = members[0];
  return members.length > 3 ? [...lines, `and the same for ${members.length - 3} more${owner && ` of ${owner}`}`] : lines;
}

function remedyInWords(fault, members) {
  const procedures = proceduresOf(fault, members);
  const leftOut = procedures.filter((each) => !each.isProof).slice(1);
  const others = leftOut.flatMap((each) => each.labels).length;
  const inWords = ({ heading, steps }) => [heading, steps.map(([text, command]) => [text, command && quoted([command])])];
  return [
    fault.remedyOpening,
    procedures.filter((each) => !leftOut.includes(each)).map(inWords),
    others > 0 && `The steps for ${count(others, "more host")} have other values, and are left out. cpuaudit's HTML and JSON reports have them.`,
  ];
}

function coverageOf(chosen) {
  const skipped = count(distinct(chosen.hosts.flatMap((host) => host.skippedRules)).length, "rule");
  const gapLines = chosen.gaps.map((alike) => `${listing(alike.map((each) => each.host.label), 3)} (${exampleOf(alike)})`);
  return [
    `Coverage: ${judgedOf(chosen.containers)}; ${statusesOf(chosen.hosts)}; ${skipped} skipped.`,
    bullets([...WORDS.aboutTheRun, ...[doubtOf(chosen)].filter(Boolean), ...gapLines, ...chosen.outliers.map((each) => unusualOf(each) + listing(each.labels, 5))]),
  ];
}

function quotationsOf(byFault) {
  const firsts = byFault.flatMap(groupsOf).map(([first]) => first).filter((each) => each.isPresent);
  const quotes = firsts.flatMap(({ host, quotes: own }) => own.slice(0, 2).map(([place, text]) => `${isFleet ? `${host.label} ` : ""}${place}: ${text}`));
  return quotes.length > 0 && [WORDS.quotationsHeading, quoted(distinct(quotes))];
}
