// The values that cross the edge of a box, and those that pass it by.

const allLeaves = leavesOf(root);

/** Each computed value that `readers` take from a box that `isMaker` accepts, once. */
function takenBy(readers, isMaker) {
  const values = readers.flatMap((leaf) => leaf.inputs);
  const taken = values.filter(({ maker }) => maker !== null && isMaker(boxes[maker]));
  const unique = new Map(taken.map((value) => [`${value.maker} ${value.name}`, value]));
  return [...unique.values()];
}

/** The values that the rest of the model takes from the boxes in `part`. */
function leaving(part) {
  const others = allLeaves.filter((leaf) => !part.has(leaf));
  return takenBy(others, (maker) => part.has(maker)).sort((a, b) => a.maker - b.maker);
}

/**
 * What enters and leaves `box`. `passing` is what else a cut after it would sever: values that are
 * made on the way to it and are still needed afterwards, such as a shortcut or a mask.
 */
function valuesAround(box) {
  const inside = new Set(leavesOf(box));
  const inputs = box.isGroup ? takenBy([...inside], (maker) => !inside.has(maker)) : box.inputs;
  const outputs = box.isGroup ? leaving(inside) : box.outputs;
  if (box.family === "port" || !outputs.some((value) => value.argument)) {
    return { inputs, outputs, passing: [] };
  }
  const before = new Set(inside);
  for (const leaf of before) {
    for (const { maker } of leaf.inputs) if (maker !== null) before.add(boxes[maker]);
  }
  const passing = leaving(before).filter((x) => x.argument && !inside.has(boxes[x.maker]));
  return { inputs, outputs, passing };
}
