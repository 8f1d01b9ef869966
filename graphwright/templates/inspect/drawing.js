// From layouts to elements. A group's element holds its wires and its children.

const world = document.getElementById("world");
const blankWires = document.getElementById("wires").content.firstElementChild;
let drawnWires = [];

function draw() {
  drawnWires = [];
  const { width, height } = layoutOf(root);
  root.area = { x: 0, y: 0, width, height };
  world.replaceChildren(...contents(root));
}

function contents(group) {
  const { places, wires, width, height } = layoutOf(group);
  const svg = blankWires.cloneNode();
  Object.assign(svg.style, { width: `${width}px`, height: `${height}px` });
  for (const [outline, links] of wires) {
    const path = svg.appendChild(blankWires.firstElementChild.cloneNode());
    path.setAttribute("d", outline);
    drawnWires.push({ path, links });
  }
  return [svg, ...group.children.map((child) => drawBox(child, places.get(child)))];
}

function drawBox(box, place) {
  box.area = { ...place, x: box.parent.area.x + place.x, y: box.parent.area.y + place.y };
  const [title, ...lines] = captions(box);
  const heading = element("div", "heading", element("span", "title", title));
  const made = element("div", `box ${box.family}`, heading);
  made.id = `box-${box.id}`;
  made.dataset.id = box.id;
  made.role = "treeitem";
  made.ariaLabel = title;
  heading.title = box.fullName;
  const { x: left, y: top, width, height } = place;
  for (const [key, size] of Object.entries({ left, top, width, height })) {
    made.style[key] = `${size}px`;
  }
  if (box.isGroup) {
    made.ariaExpanded = box.isOpen;
    heading.prepend(element("span", "fold", box.isOpen ? "−" : "+"));
  }
  if (box.isOpen) {
    made.append(...contents(box));
  } else {
    made.append(...lines.map((line) => element("div", "line", line)));
    made.style.setProperty("--share", box.share >= 0.01 ? box.share : 0);
  }
  return made;
}

/** The box itself, or the folded group that hides it. */
function standIn(box) {
  return ancestors(box).find((group) => !group.isOpen) ?? box;
}

function elementOf(box) {
  return document.getElementById(`box-${standIn(box).id}`);
}

/** Give a class to these boxes and to no other. */
function markBoxes(className, marked) {
  for (const old of world.querySelectorAll(`.box.${className}`)) old.classList.remove(className);
  for (const box of marked) elementOf(box)?.classList.add(className);
}

/** Light up the wires that enter or leave `box`. */
function markWires(box) {
  const inside = new Set(box === root ? [] : leavesOf(box));
  for (const { path, links } of drawnWires) {
    const isLit = links.some(({ maker, user }) => inside.has(maker) !== inside.has(user));
    path.classList.toggle("lit", isLit);
    if (isLit) path.parentNode.append(path);
  }
}
