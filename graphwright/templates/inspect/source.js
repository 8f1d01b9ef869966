// The emitted source, with the lines of the selected box lit. Choosing a line selects its node.
// A link says which nodes some lines stand for in one instance of their class.

const source = document.getElementById("source");
const TOKENS = /("[^"]*"|#.*|\b(?:class|def|return|for|in|if|else|while|import|from|with|raise)\b)/;
const docstringEnd = model.source.indexOf('"""');

function coloured(text) {
  return text.split(TOKENS).map((part, place) => {
    if (place % 2 === 0) return part;
    return element("span", /^\w/.test(part) ? "keyword" : "quoted", part);
  });
}

function sourceLine(text, index) {
  const parts = index <= docstringEnd ? [element("span", "quoted", text)] : coloured(text);
  const line = element("div", "", ...parts);
  line.dataset.number = index + 1;
  Object.assign(line, { id: `line-${index}`, role: "option" });
  return line;
}

const sourceLines = model.source.map(sourceLine);
const linksByLine = model.source.map(() => []);
for (const box of boxes) box.sourceLinks = [];
for (const link of model.links) {
  link.leaves = link.leaves.map((id) => boxes[id]);
  for (const leaf of link.leaves) leaf.sourceLinks.push(link);
  for (const index of link.lines) {
    linksByLine[index].push(link);
    sourceLines[index].classList.add("mapped");
  }
}

for (const line of sourceLines) source.append(line);
if (model.refusal) {
  const reason = `There is no PyTorch source for this model.\n${model.refusal}`;
  source.append(element("p", "note", reason));
}

/** The line that the keys act on, and the link of it that led to the selection. */
const cursor = { line: 0, link: null };

/** Give a class to these lines and to no other. */
function markLines(className, indices) {
  for (const old of source.querySelectorAll(`.${className}`)) old.classList.remove(className);
  for (const index of indices) sourceLines[index].classList.add(className);
}

function instancesOf(line) {
  return [...new Set(linksByLine[line]?.map((link) => link.instance))];
}

function setCursor(line, link) {
  Object.assign(cursor, { line, link });
  markLines("current", sourceLines[line] ? [line] : []);
  markLines("chosen", link ? [line] : []);
  source.setAttribute("aria-activedescendant", `line-${line}`);
  const instances = link ? instancesOf(line) : [];
  const place = instances.length > 1 && `${instances.indexOf(link.instance) + 1} of ${instances.length}`;
  document.getElementById("instance").textContent = dotted(place, link?.instance);
  for (const id of ["previous", "next"]) document.getElementById(id).hidden = !place;
}

function scrollToCursor() {
  const line = sourceLines[cursor.line];
  const top = line && line.offsetTop - source.scrollTop;
  if (top < 0 || top + line?.offsetHeight > source.clientHeight) {
    source.scrollTop = line.offsetTop - source.clientHeight / 2;
  }
}

/** The box that a link selects: the module that it nearly fills, or else its costliest node. */
function targetOf({ leaves }) {
  const whole = around(leaves);
  if (whole !== root && leavesOf(whole).length < 1.5 * leaves.length) return whole;
  return leaves.reduce((best, leaf) => (leaf.macs > best.macs ? leaf : best));
}

/** Light the lines of `box`. The cursor goes to the line that calls it, or else computes it. */
function showSource(box) {
  const leaves = box === root ? [] : leavesOf(box);
  const links = [...new Set(leaves.flatMap((leaf) => leaf.sourceLinks))];
  const linksAs = (role) => links.filter((link) => link.role === role);
  for (const role of ["declared", "called", "computed"]) {
    markLines(role, linksAs(role).flatMap((link) => link.lines));
  }
  const call = box.isGroup && linksAs("called").find((link) => targetOf(link) === box);
  const link = call || linksAs("computed")[0];
  const top = model.source.findIndex((text) => text.startsWith("class Model("));
  setCursor(link ? link.lines.at(-1) : Math.max(top, 0), link);
  if (link) scrollToCursor();
  else if (box === root && top >= 0) source.scrollTop = sourceLines[top].offsetTop;
}

/** Of a line's instances, that which holds the selection, or else the nearest to it. */
function nearestInstance(line) {
  if (selected === root) return linksByLine[line][0].instance;
  const here = (cursor.link?.instance ?? "").split(".");
  const inside = new Set(leavesOf(selected));
  const [first] = inside;
  const closeness = ({ instance, leaves }) => [
    Number(leaves.some((leaf) => inside.has(leaf))),
    [...instance.split("."), null].findIndex((part, depth) => part !== here[depth]),
    instance.split(".").filter((part, depth) => part === here[depth]).length,
    -Math.abs(leaves[0].id - first.id),
  ];
  const ranked = linksByLine[line].map((link) => [link.instance, ...closeness(link)]);
  return ranked.sort((a, b) => b[1] - a[1] || b[2] - a[2] || b[3] - a[3] || b[4] - a[4])[0][0];
}

/** What a line stands for in one instance: a link for each box. */
function choicesOf(line, instance) {
  const links = linksByLine[line].filter((link) => link.instance === instance);
  const targets = links.map(targetOf);
  return links.filter((_, index) => targets.indexOf(targets[index]) === index);
}

/** Select what a link stands for, and leave the source as it is scrolled. */
function follow(line, link) {
  const [scrolled, target] = [source.scrollTop, targetOf(link)];
  reveal(target);
  if (!target.isGroup) markBoxes("linked", link.leaves);
  source.scrollTop = scrolled;
  setCursor(line, link);
}

/** Select the layer on a line that `word` names, or else its first node, or in a repeat its next. */
function chooseLine(line, isRepeat = false, word = null) {
  if (!sourceLines[line]) return;
  if (linksByLine[line].length) {
    const choices = choicesOf(line, nearestInstance(line));
    const targets = choices.map(targetOf);
    const named = targets.filter((box) => box.layer.split(".").at(-1) === word);
    const next = (isRepeat ? targets.indexOf(selected) + 1 : 0) % choices.length;
    follow(line, choices[named.length === 1 ? targets.indexOf(named[0]) : next]);
  } else {
    setCursor(line, null);
  }
  scrollToCursor();
  source.focus();
}

function stepLine(count) {
  let line = cursor.line + count;
  while (linksByLine[line]?.length === 0) line += count;
  chooseLine(line);
}

/** Go to the same node in another instance of the class. */
function stepInstance(count) {
  const { line, link } = cursor;
  if (!link) return;
  const instances = instancesOf(line);
  const next = instances.at((instances.indexOf(link.instance) + count) % instances.length);
  const place = choicesOf(line, link.instance).map(targetOf).indexOf(targetOf(link));
  const choices = choicesOf(line, next);
  follow(line, choices[place] ?? choices[0]);
}

const SOURCE_KEYS = new Map([
  ["ArrowDown", () => stepLine(1)],
  ["ArrowUp", () => stepLine(-1)],
  ["ArrowRight", () => stepInstance(1)],
  ["ArrowLeft", () => stepInstance(-1)],
  ["Enter", () => chooseLine(cursor.line, true)],
  [" ", () => chooseLine(cursor.line, true)],
]);

function wordAt({ clientX, clientY }) {
  const caret = document.caretPositionFromPoint?.(clientX, clientY);
  const text = caret?.offsetNode.nodeValue;
  if (!text) return null;
  return text.slice(0, caret.offset).match(/\w*$/)[0] + text.slice(caret.offset).match(/^\w*/)[0];
}

source.addEventListener("click", (event) => {
  const line = sourceLines.indexOf(event.target.closest(".mapped"));
  if (getSelection().isCollapsed) chooseLine(line, line === cursor.line, wordAt(event) || null);
});
document.getElementById("previous").addEventListener("click", () => stepInstance(-1));
document.getElementById("next").addEventListener("click", () => stepInstance(1));
