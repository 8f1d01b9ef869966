// Selecting and folding, by mouse and by keyboard.

const FIRST_VIEW = 22;
const PAN_STEP = 120;
const ZOOM_STEP = 1.3;
let selected = root;

// The address names the selection, so that a reload keeps it and a link can lead to it.
const boxesByAnchor = new Map();
const namesakes = new Map();
for (const box of boxes.slice(1)) {
  const count = (namesakes.get(box.fullName) ?? 0) + 1;
  namesakes.set(box.fullName, count);
  box.anchor = `#${encodeURIComponent(box.fullName)}${count > 1 ? `,${count}` : ""}`;
  boxesByAnchor.set(box.anchor, box);
}

function followAddress(anchor) {
  const box = boxesByAnchor.get(anchor);
  if (box) jumpTo(box);
}

function writeAddress() {
  const anchor = selected.anchor ?? "";
  if (anchor !== location.hash) history.replaceState(null, "", anchor || location.pathname);
}

function select(box) {
  selected = box;
  markBoxes("selected", box === root ? [] : [box]);
  markBoxes("linked", []);
  markWires(box);
  viewport.setAttribute("aria-activedescendant", box === root ? "" : `box-${box.id}`);
  showDetails(box);
  showSource(box);
  writeAddress();
}

function redraw() {
  draw();
  markMatches();
  select(standIn(selected));
}

function setOpen(box, isOpen) {
  if (!box.isGroup || box === root || box.isOpen === isOpen) return;
  box.isOpen = isOpen;
  invalidate(box);
}

/** Fold or unfold a group, whose top stays where it is on the screen. */
function toggle(box) {
  if (!box.isGroup || box === root) return;
  const before = box.area;
  setOpen(box, !box.isOpen);
  selected = box;
  redraw();
  const { x, y, width } = box.area;
  panBy((before.x - x + (before.width - width) / 2) * view.scale, (before.y - y) * view.scale);
  bringIntoView(box);
}

function setAllOpen(isOpen) {
  for (const box of boxes) setOpen(box, isOpen);
  redraw();
  fit(READABLE);
  if (selected !== root) bringIntoView(selected);
}

/** Select a box, wherever it is hidden. */
function reveal(box) {
  if (standIn(box) !== box) {
    for (const group of ancestors(box)) setOpen(group, true);
    redraw();
  }
  select(box);
  bringIntoView(box);
}

function jumpTo(box) {
  reveal(box);
  viewport.focus();
}

function onResize() {
  recentre();
  if (selected !== root) bringIntoView(selected);
  else if (!visibleIn(root).some((box) => !box.isOpen && isInView(box))) fit(READABLE);
}

function step(count) {
  const visible = visibleIn(root);
  const next = visible[selected === root ? 0 : visible.indexOf(selected) + count];
  if (next) jumpTo(next);
}

function stepIn() {
  if (selected.isOpen) step(1);
  else toggle(selected);
}

function stepOut() {
  if (selected.isOpen) toggle(selected);
  else if (selected.parent !== root) jumpTo(selected.parent);
}

const BUTTONS = new Map([
  ["home", () => select(root)],
  ["unfold-all", () => setAllOpen(true)],
  ["fold-all", () => setAllOpen(false)],
  ["zoom-in", () => zoomBy(ZOOM_STEP)],
  ["zoom-out", () => zoomBy(1 / ZOOM_STEP)],
  ["fit", () => fit()],
]);

const PAGE_KEYS = new Map([
  ["/", () => search.select()],
  ["escape", BUTTONS.get("home")],
  ["s", () => source.focus()],
  ["g", () => viewport.focus()],
  ["e", BUTTONS.get("unfold-all")],
  ["c", BUTTONS.get("fold-all")],
  ["+", BUTTONS.get("zoom-in")],
  ["=", BUTTONS.get("zoom-in")],
  ["-", BUTTONS.get("zoom-out")],
  ["0", BUTTONS.get("fit")],
]);

const GRAPH_KEYS = new Map([
  ["ArrowDown", () => step(1)],
  ["ArrowUp", () => step(-1)],
  ["ArrowRight", stepIn],
  ["ArrowLeft", stepOut],
  ["Enter", () => toggle(selected)],
  [" ", () => toggle(selected)],
  ["Shift ArrowDown", () => panBy(0, -PAN_STEP)],
  ["Shift ArrowUp", () => panBy(0, PAN_STEP)],
  ["Shift ArrowRight", () => panBy(-PAN_STEP, 0)],
  ["Shift ArrowLeft", () => panBy(PAN_STEP, 0)],
]);

const KEYS_BY_PANE = new Map([
  [viewport, GRAPH_KEYS],
  [source, SOURCE_KEYS],
]);

function onKey(event) {
  if (event.target === search || event.ctrlKey || event.metaKey || event.altKey) return;
  const chord = (event.shiftKey ? "Shift " : "") + event.key;
  const action =
    KEYS_BY_PANE.get(event.target)?.get(chord) ?? PAGE_KEYS.get(event.key.toLowerCase());
  if (!action) return;
  event.preventDefault();
  action();
}

function boxAt(event) {
  return boxes[event.target.closest(".box")?.dataset.id];
}

function onClick(event) {
  const box = boxAt(event);
  if (!box) return;
  // The second click of a double click on the sign would undo the first.
  if (event.target.closest(".fold")) event.detail <= 1 && toggle(box);
  else if (event.detail === 2 && box === selected) toggle(box);
  else select(box);
}

/** Unfold from the outside in, the costliest group first, as far as stays easy to take in. */
function unfoldSome() {
  for (;;) {
    const visible = visibleIn(root);
    const folded = visible.filter((box) => box.isGroup && !box.isOpen);
    const [next] = folded.sort((a, b) => b.macs - a.macs);
    const isAlone = visible.filter((box) => !box.isOpen && box.family !== "port").length === 1;
    if (!next) return;
    const isListed = /\.\d+$/.test(next.label);
    if (!isAlone && (isListed || visible.length + next.children.length > FIRST_VIEW)) return;
    setOpen(next, true);
  }
}

for (const [id, action] of BUTTONS) {
  document.getElementById(id).addEventListener("click", (event) => {
    action();
    if (event.detail) viewport.focus();
  });
}
addEventListener("keydown", onKey);
viewport.addEventListener("click", onClick);

const firstAnchor = location.hash;
unfoldSome();
redraw();
fit(READABLE);
viewport.focus();
followAddress(firstAnchor);
addEventListener("hashchange", () => followAddress(location.hash));
new ResizeObserver(onResize).observe(viewport);
