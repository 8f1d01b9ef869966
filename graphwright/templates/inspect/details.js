// The panel that describes the selected box, or the whole model.

const details = document.getElementById("details");

function facts(pairs) {
  const items = pairs.flatMap(([key, text]) => [element("dt", "", key), element("dd", "", text)]);
  return element("dl", "", ...items);
}

function linkTo(box, text) {
  const button = element("button", "link", text);
  button.addEventListener("click", () => jumpTo(box));
  return button;
}

function section(title, items) {
  return items.length ? [element("h3", "", title), element("ul", "", ...items)] : [];
}

/** A value, whose name leads to the box `target` if there is one. */
function valueItem({ name, type, here, note, stored }, target) {
  const label = target ? linkTo(target, name) : element("span", "", name);
  const remarks = [note, here && `here ${here}`, stored && `stored as ${stored}`];
  const about = element("span", "about", `${type} ${remarks.filter(Boolean).join(", ")}`);
  return element("li", "", ...(name ? [label] : []), about);
}

const linkedItem = (value) => valueItem(value, boxes[value.maker]);

/** The options that cut the model at these values, with a button that copies them. */
function options(flag, values) {
  const words = values.filter((value) => value.argument).map((value) => `${flag} ${value.argument}`);
  if (!words.length) return [];
  const code = element("code", "", [...new Set(words)].join(" "));
  const button = element("button", "", "Copy");
  button.addEventListener("click", async () => {
    getSelection().selectAllChildren(code);
    try {
      await navigator.clipboard.writeText(code.textContent);
      button.textContent = "Copied";
    } catch {
      button.textContent = "Press Ctrl+C";
    }
  });
  return [element("div", "option", code, button)];
}

function crossings(box) {
  const { inputs, outputs, passing } = valuesAround(box);
  const leaving = outputs.map((value) => valueItem(value, box.isGroup && boxes[value.maker]));
  const isPort = box.family === "port";
  return [
    ...section("Inputs", inputs.map(linkedItem)),
    ...(isPort ? [] : options("--input", inputs)),
    ...section("Outputs", leaving),
    ...(isPort ? [] : options("--output", outputs)),
    ...section("Also needed after it", passing.map(linkedItem)),
    ...(passing.length ? options("--output", [...outputs, ...passing]) : []),
  ];
}

function overview() {
  const ports = (kind) =>
    root.children
      .filter((box) => box.family === "port" && box.kind === kind)
      .map((box) => {
        const about = element("span", "about", [...box.inputs, ...box.outputs][0].type);
        return element("li", "", linkTo(box, box.name), about);
      });
  return [
    element("h2", "", "Totals"),
    facts(model.totals),
    ...model.notes.map((note) => element("p", "note", note)),
    ...section("Inputs", ports("input")),
    ...section("Outputs", ports("output")),
    document.getElementById("keys").content.cloneNode(true),
  ];
}

function description(box) {
  const named = [...ancestors(box), box].findLast((each) => each.name && each.family !== "port");
  const percent = box.share ? ` (${(100 * box.share).toFixed(1)}% of all)` : "";
  const [parameters, macs, activations] = box.figures ?? [];
  const pairs = [
    ["Module", named?.name],
    ["In model.py", !`${box.layer}.`.startsWith(`${named?.name}.`) && box.layer],
    ["Class", box.isGroup && box.kind],
    ["Node", box.origin],
    ["Nodes", box.isGroup && `${leavesOf(box).filter((leaf) => leaf.figures).length}`],
    ["Parameters", parameters],
    ["Multiply-adds", macs && macs + percent],
    ["Activations", activations],
  ];
  const users = box.users.map((user) =>
    element("li", "", linkTo(user, user.fullName), element("span", "about", user.kind)),
  );
  return [
    element("h2", box.family, box.title),
    facts(pairs.filter(([, text]) => text && text !== "-")),
    ...(box.attributes.length ? [element("h3", "", "Attributes"), facts(box.attributes)] : []),
    ...crossings(box),
    ...section("Used by", users),
  ];
}

function showDetails(box) {
  details.replaceChildren(...(box === root ? overview() : description(box)));
  details.scrollTop = 0;
}
