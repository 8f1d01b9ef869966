// The emitted source, with the lines of the selected box lit. A click on a line finds its node.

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
  return line;
}

const sourceLines = model.source.map(sourceLine);
const nodesByLine = new Map();
for (const box of boxes) {
  for (const index of [...box.computed, ...box.declared]) {
    if (!nodesByLine.has(sourceLines[index])) nodesByLine.set(sourceLines[index], []);
    nodesByLine.get(sourceLines[index]).push(box);
    sourceLines[index].classList.add("mapped");
  }
}

for (const line of sourceLines) source.append(line);
if (model.refusal) {
  const reason = `There is no PyTorch source for this model.\n${model.refusal}`;
  source.append(element("p", "note", reason));
}

function showSource(box) {
  for (const line of source.querySelectorAll(".mapped")) line.className = "mapped";
  const leaves = box === root ? [] : leavesOf(box);
  for (const role of ["declared", "computed"]) {
    const indices = leaves.flatMap((leaf) => leaf[role]);
    for (const index of indices) sourceLines[index].classList.add(role);
  }
  const first = sourceLines[leaves.find((leaf) => leaf.computed.length)?.computed.at(-1)];
  if (first) source.scrollTop = first.offsetTop - source.clientHeight / 2;
  const top = sourceLines[model.source.indexOf("class Model(nn.Module):")];
  if (box === root && top) source.scrollTop = top.offsetTop;
}

/** A line serves every instance of its class, so each further click goes to the next node. */
source.addEventListener("click", (event) => {
  const nodes = nodesByLine.get(event.target.closest(".mapped"));
  if (!nodes || !getSelection().isCollapsed) return;
  const scrolled = source.scrollTop;
  jumpTo(nodes[(nodes.indexOf(selected) + 1) % nodes.length]);
  source.scrollTop = scrolled;
});
