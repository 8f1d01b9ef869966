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

function valueItem({ name, type, note, maker }, isLinked) {
  const label = isLinked && maker !== null ? linkTo(boxes[maker], name) : element("span", "", name);
  const about = element("span", "about", `${type} ${note}`);
  return element("li", "", ...(name ? [label] : []), about);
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
    ...section("Inputs", box.inputs.map((value) => valueItem(value, true))),
    ...section("Outputs", box.outputs.map((value) => valueItem(value, box.isGroup))),
    ...section("Used by", users),
  ];
}

function showDetails(box) {
  details.replaceChildren(...(box === root ? overview() : description(box)));
  details.scrollTop = 0;
}
