// Building blocks. Text from a host only ever becomes a text node.

const byId = (id) => document.getElementById(id);
const all = (selector, within = document) => [...within.querySelectorAll(selector)];

// What is being laid out: what the filters leave, the host or finding that must be in sight, and whether it is for print.
const layout = { chosen: null, target: null, isWhole: false };
const chosenOf = (members) => members.filter((each) => layout.chosen.members.has(each));

// el("a.link", { href }, "text", ...children). Children that are null, false or empty are left out.
function el(selector, ...children) {
  const [name, ...classes] = selector.split(".");
  const element = Object.assign(document.createElement(name), classes.length ? { className: classes.join(" ") } : {});
  if (children[0]?.constructor === Object) Object.assign(element, children.shift());
  for (const child of children.flat(Infinity).filter(Boolean)) element.append(...breakable(child));
  return element;
}

// A long list of CPUs may wrap after any comma.
function breakable(child) {
  if (typeof child !== "string" || !/[\d,-]{24}/.test(child)) return [child];
  return child.split(/(?<=\d,)/).flatMap((part) => [part, document.createElement("wbr")]);
}

const tone = (word) => word.replaceAll(" ", "-");
const tag = (word, text = word) => el(`span.tag.${tone(word)}`, text);
const quiet = (...children) => el("span.quiet", children);
const link = (subject, ...children) => el("a", { href: `#${subject.anchor}` }, children);

function commandBlock(command) {
  const text = el("pre", command);
  const button = el("button", { type: "button", title: "Copy this command" }, "Copy");
  button.addEventListener("click", () => copy(text, button));
  return el("div.command", text, button);
}

// Copies an element's text, and says so on the button for a moment.
async function copy(element, button) {
  let said = "Copied";
  try {
    await navigator.clipboard.writeText(element.textContent);
  } catch {
    // The clipboard is closed to pages that are served over plain HTTP.
    element.closest("details")?.setAttribute("open", "");
    getSelection().selectAllChildren(element);
    if (!document.execCommand("copy")) said = "Press Ctrl+C";
  }
  button.dataset.text ??= button.textContent;
  button.textContent = said;
  setTimeout(() => (button.textContent = button.dataset.text), 2500);
}

// A <details> whose content is made when it is first opened.
function fold(selector, summary, content, startsOpen) {
  const details = el(selector, el("summary", summary));
  let isFilled = false;
  details.fill = () => {
    if (!isFilled) details.append(...[content()].flat(Infinity).filter(Boolean));
    isFilled = true;
  };
  details.addEventListener("toggle", details.fill);
  details.firstChild.addEventListener("click", details.fill);
  if (startsOpen || layout.isWhole) {
    details.fill();
    details.open = true;
  }
  return details;
}

// Adds the first items to a parent, and gives a button for the rest.
function page(parent, items, show, size, hasTarget = (item) => item === layout.target) {
  const button = el("button.more", { type: "button" });
  let shown = 0;
  function showUpTo(end) {
    for (const item of items.slice(shown, end)) parent.append(show(item));
    shown = Math.min(end, items.length);
    button.textContent = `Showing ${shown} of ${items.length}. Show more`;
    button.hidden = shown === items.length;
  }
  button.addEventListener("click", () => showUpTo(Math.max(shown * 3, size)));
  showUpTo(layout.isWhole ? items.length : Math.max(size, items.findIndex(hasTarget) + 1));
  return button;
}

function paged(selector, ...pageArguments) {
  const parent = el(selector);
  return [parent, page(parent, ...pageArguments)];
}

function pagedTable(selector, headings, items, showRow, size) {
  const body = el("tbody");
  const labelled = (item) => {
    const row = showRow(item);
    // On a phone, each row is a card whose cells have their own labels.
    [...row.cells].forEach((cell, index) => (cell.dataset.label = headings[index].textContent));
    return row;
  };
  const button = page(body, items, labelled, size, () => false);
  return el("div.card", el("div.scroll", el(selector, el("thead", el("tr", headings)), body)), button);
}
