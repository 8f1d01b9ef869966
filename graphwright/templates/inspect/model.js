// The boxes that inspection/page.py describes, linked to each other. The scripts of this folder
// are joined into one module, in the order that page.html.jinja gives.

const model = JSON.parse(document.getElementById("model").textContent);
const boxes = model.boxes;
const root = boxes[0];

boxes.forEach((box, id) => {
  box.id = id;
  box.children = box.children.map((child) => boxes[child]);
  box.children.forEach((child) => (child.parent = box));
  box.isGroup = box.children.length > 0;
  box.isOpen = box === root;
  // The items of a list have only numbers for names.
  if (/^\d+(\.|$)/.test(box.label) && box.family !== "port" && box.parent.label) {
    box.label = `${box.parent.label.split(".").at(-1)}.${box.label}`;
  }
  box.title = box.isGroup || box.family === "port" ? box.label : box.kind;
  // A node that is no module of the model goes by the layer that it is in model.py.
  const outer = ancestors(box).findLast((group) => group.name);
  const prefix = outer ? `${outer.name}.` : "";
  if (!box.name && !box.isGroup && box.layer && box.layer.startsWith(prefix)) {
    Object.assign(box, { name: box.layer, label: box.layer.slice(prefix.length) });
  }
  box.fullName = box.name || box.outputs?.[0]?.name || box.title;
  for (const key of ["inputs", "outputs", "attributes"]) box[key] ??= [];
  box.users = [];
  box.links = [];
});

/** The groups around a box, from the root inwards. */
function ancestors(box) {
  return box.parent ? [...ancestors(box.parent), box.parent] : [];
}

function leavesOf(box) {
  return box.isGroup ? box.children.flatMap(leavesOf) : [box];
}

/** The smallest box that holds all of these. */
function around(some) {
  const [first, ...others] = some.map((box) => [...ancestors(box), box]);
  return first.findLast((box, depth) => others.every((other) => other[depth] === box));
}

/** The boxes inside a group that are drawn, each before its own. */
function visibleIn(group) {
  return group.children.flatMap((box) => (box.isOpen ? [box, ...visibleIn(box)] : [box]));
}

/**
 * Give each group that an arrow passes through its own stretch of it. In a link, `from` and `to`
 * are children of the group, or null for its top and bottom. `maker` and `user` are the two ends.
 */
function connect(maker, user) {
  const [up, down] = [maker, user].map((box) => [...ancestors(box), box]);
  const fork = up.findIndex((box, depth) => box !== down[depth]);
  const link = (group, from, to) => group.links.push({ from, to, maker, user });
  link(up[fork - 1], up[fork], down[fork]);
  for (let depth = fork + 1; depth < up.length; depth++) link(up[depth - 1], up[depth], null);
  for (let depth = fork + 1; depth < down.length; depth++) link(down[depth - 1], null, down[depth]);
  maker.users.push(user);
}

for (const box of boxes) {
  for (const maker of new Set(box.inputs.map((value) => value.maker))) {
    if (maker !== null) connect(boxes[maker], box);
  }
}

/** An element. Strings among `children` become text, never markup. */
function element(tag, className, ...children) {
  const made = document.createElement(tag);
  if (className) made.className = className;
  made.append(...children);
  return made;
}
