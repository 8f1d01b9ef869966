// Each open group is laid out on its own by dagre, with its children as plain rectangles. Arrows
// cross a group's edge at ports, so folding one group moves only those around it.

const HEADER = 34;
const PADDING = 14;
const GAP = 26;
const LETTER = 7.3;
const WIDEST = 360;

const dotted = (...texts) => texts.filter(Boolean).join(" · ");

/** The lines of text in a folded box. */
function captions(box) {
  if (box.family === "port") return [box.title, `${box.kind} ${box.shape}`];
  if (!box.isGroup) return [dotted(box.title, box.label), box.shape ?? ""];
  const [parameters, macs] = box.figures;
  const cost = dotted(parameters !== "-" && `${parameters} params`, macs !== "-" && `${macs} MACs`);
  return [dotted(box.label, box.kind), box.shape ?? "", ...(cost ? [cost] : [])];
}

function textWidth(box, lines) {
  const [first, ...rest] = lines.map((line) => line.length * LETTER);
  const widest = Math.max(first + (box.isGroup ? 24 : 0), ...rest.map((width) => width * 0.92));
  return Math.ceil(Math.min(Math.max(widest + 26, 72), WIDEST));
}

/** Forget the layouts that change when `box` folds or unfolds. */
function invalidate(box) {
  for (const group of [...ancestors(box), box]) group.layout = null;
}

/** The size of a box. That of an open group comes with `places`, `wires`, `entries` and `exits`. */
function layoutOf(box) {
  if (box.isOpen) return (box.layout ??= arrange(box));
  const lines = captions(box);
  return { width: textWidth(box, lines), height: 12 + 16 * lines.length };
}

/** The keys in dagre's graph of each link's ends. Equal groups get equal keys. */
function endsOfLinks(group) {
  const makers = [...new Set(group.links.map((link) => link.maker))];
  const key = (box, port, maker) =>
    box ? `box${group.children.indexOf(box)}` : `${port}${makers.indexOf(maker)}`;
  return group.links.map(({ from, to, maker }) => [key(from, "in", maker), key(to, "out", maker)]);
}

const laidOut = new Map();

/** A graph of boxes with these sizes and of their ports, with dagre's positions. */
function layered(sizes, edges) {
  const signature = JSON.stringify([sizes, edges]);
  if (laidOut.has(signature)) return laidOut.get(signature);
  const graph = new dagre.graphlib.Graph().setGraph({ nodesep: 22, edgesep: 12, ranksep: GAP });
  sizes.forEach(([width, height], index) => graph.setNode(`box${index}`, { width, height }));
  const addPoint = (key) => graph.setNode(key, { width: 1, height: 1 });
  const keys = [...new Set(edges.flat())];
  const [entries, exits] = ["in", "out"].map((port) => keys.filter((key) => key.startsWith(port)));
  [...entries, ...exits].forEach(addPoint);
  for (const [from, to] of edges) graph.setEdge(from, to, {});

  // Heavy edges to one point hold the ports in a row, above or below all else.
  const weight = edges.length;
  if (entries.length > 1) {
    addPoint("top");
    for (const key of entries) graph.setEdge("top", key, { weight });
  }
  if (exits.length > 1) {
    addPoint("bottom");
    for (const key of exits) graph.setEdge(key, "bottom", { weight });
  }
  dagre.layout(graph);
  laidOut.set(signature, graph);
  return graph;
}

const least = (numbers) => numbers.reduce((a, b) => Math.min(a, b), Infinity);
const most = (numbers) => numbers.reduce((a, b) => Math.max(a, b), -Infinity);

function arrange(group) {
  const sizes = group.children.map(layoutOf).map(({ width, height }) => [width, height]);
  const edges = endsOfLinks(group);
  const graph = layered(sizes, edges);
  const rectangles = sizes.map((_, index) => graph.node(`box${index}`));
  const routes = edges.map(([from, to]) => graph.edge(from, to).points);
  const across = [
    ...rectangles.flatMap(({ x, width }) => [x - width / 2, x + width / 2]),
    ...routes.flat().map(({ x }) => x),
  ];
  const span = most(across) - least(across);
  const width = Math.max(span + 2 * PADDING, textWidth(group, captions(group).slice(0, 1)));
  const dx = (width - span) / 2 - least(across);
  const dy = HEADER + GAP / 2 - least(rectangles.map(({ y, height }) => y - height / 2));
  const height = most(rectangles.map(({ y, height }) => y + height / 2)) + dy + GAP;

  // A wire runs straight down through each row of boxes, and bends only between the rows.
  const rows = new Map();
  for (const { y, height } of graph.nodes().map((key) => graph.node(key))) {
    rows.set(Math.round(y), Math.max(rows.get(Math.round(y)) ?? 0, height / 2));
  }
  const clamp = (y) => Math.min(Math.max(y + dy, 0), height);
  const through = ({ x, y }) => {
    const reach = rows.get(Math.round(y));
    return { x: x + dx, top: clamp(y - reach), bottom: clamp(y + reach) };
  };

  const layout = { width, height, places: new Map(), entries: new Map(), exits: new Map() };
  group.children.forEach((child, index) => {
    const { x, y, width, height } = rectangles[index];
    layout.places.set(child, { x: x - width / 2 + dx, y: y - height / 2 + dy, width, height });
  });

  const wires = new Map();
  group.links.forEach((link, index) => {
    const [start, end] = edges[index].map((key) => through(graph.node(key)));
    if (link.from) {
      const place = layout.places.get(link.from);
      start.top = place.y + place.height;
      if (link.from.isOpen) start.x = place.x + layoutOf(link.from).exits.get(link.maker);
    } else {
      start.top = 0;
      layout.entries.set(link.maker, start.x);
    }
    if (link.to) {
      const place = layout.places.get(link.to);
      end.bottom = place.y;
      if (link.to.isOpen) end.x = place.x + layoutOf(link.to).entries.get(link.maker);
    } else {
      end.bottom = height;
      layout.exits.set(link.maker, end.x);
    }
    const passed = routes[index].slice(1, -1).filter(({ y }) => rows.has(Math.round(y)));
    const path = curve([start, ...passed.map(through), end], link.to && !link.to.isOpen);
    if (!wires.has(path)) wires.set(path, []);
    wires.get(path).push(link);
  });
  return { ...layout, wires };
}

/** An SVG path down through upright stretches, perhaps with an arrowhead. */
function curve(stretches, hasHead) {
  const steps = stretches.map(({ x, top, bottom }, index) => {
    if (index === 0) return `M${x},${top}V${bottom}`;
    const before = stretches[index - 1];
    const middle = (before.bottom + top) / 2 - 2;
    return `C${before.x},${middle} ${x},${middle} ${x},${top - 4}V${bottom}`;
  });
  return steps.join("") + (hasHead ? "m-3.5,-5l3.5,5l3.5,-5" : "");
}
