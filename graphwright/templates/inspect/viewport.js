// Panning and zooming.

const viewport = document.getElementById("viewport");
const view = { x: 0, y: 0, scale: 1 };
let viewWidth = viewport.clientWidth;
const MARGIN = 24;
const READABLE = 0.8;
const LARGEST = 2.5;

function panBy(dx, dy) {
  view.x += dx;
  view.y += dy;
  world.style.transform = `translate(${view.x}px, ${view.y}px) scale(${view.scale})`;
}

function fittingScale() {
  const { width, height } = root.area;
  const room = (size) => Math.max(size - 2 * MARGIN, MARGIN);
  return Math.min(room(viewport.clientWidth) / width, room(viewport.clientHeight) / height, 1);
}

/** Zoom about a point of the viewport, by default its middle. */
function zoomBy(factor, x = viewport.clientWidth / 2, y = viewport.clientHeight / 2) {
  const smallest = Math.min(fittingScale() / 2, view.scale);
  const change = Math.min(Math.max(view.scale * factor, smallest), LARGEST) / view.scale;
  view.scale *= change;
  panBy((view.x - x) * (change - 1), (view.y - y) * (change - 1));
}

/** Show the whole graph, or its top if that would take a scale below `smallest`. */
function fit(smallest = 0) {
  const { width, height } = root.area;
  view.scale = Math.max(fittingScale(), smallest);
  view.x = (viewport.clientWidth - width * view.scale) / 2;
  view.y = Math.max((viewport.clientHeight - height * view.scale) / 2, 0);
  panBy(0, 0);
  if (smallest && root.isGroup) bringIntoView(root.children[0]);
}

/** After a change of size, keep the middle of the top edge where it was in the graph. */
function recentre() {
  panBy((viewport.clientWidth - viewWidth) / 2, 0);
  viewWidth = viewport.clientWidth;
}

function isInView({ area: { x, y, width, height } }) {
  const overlaps = (start, size, room) => start < room && start + size * view.scale > 0;
  return (
    overlaps(view.x + x * view.scale, width, viewport.clientWidth) &&
    overlaps(view.y + y * view.scale, height, viewport.clientHeight)
  );
}

/** Make a box readable. If it is out of sight, centre it; of a large one, show the start. */
function bringIntoView(box) {
  if (view.scale < READABLE) zoomBy(READABLE / view.scale);
  while (box.isOpen && box.area.width * view.scale > viewport.clientWidth) {
    box = box.children.reduce((top, child) => (child.area.y < top.area.y ? child : top));
  }
  const shift = (start, size, room) => {
    const isLarge = size > room - 2 * MARGIN;
    if (start >= 0 && start + (isLarge ? room / 2 : size) <= room) return 0;
    return (isLarge ? MARGIN : (room - size) / 2) - start;
  };
  const { x, y, width, height } = box.area;
  panBy(
    shift(view.x + x * view.scale, width * view.scale, viewport.clientWidth),
    shift(view.y + y * view.scale, height * view.scale, viewport.clientHeight),
  );
}

function onWheel(event) {
  event.preventDefault();
  const unit = event.deltaMode === WheelEvent.DOM_DELTA_PIXEL ? 1 : 32;
  if (!event.ctrlKey && !event.metaKey) return panBy(-event.deltaX * unit, -event.deltaY * unit);
  const { left, top } = viewport.getBoundingClientRect();
  const step = Math.min(Math.max(event.deltaY * unit, -25), 25);
  zoomBy(Math.exp(-step / 100), event.clientX - left, event.clientY - top);
}

let dragged = null;

function onPointerMove(event) {
  if (!dragged || !event.isPrimary || !event.buttons) return;
  const [dx, dy] = [event.clientX - dragged.clientX, event.clientY - dragged.clientY];
  if (!viewport.hasPointerCapture(event.pointerId) && Math.hypot(dx, dy) < 4) return;
  // Once the pointer is captured, the click that ends the drag reaches no box.
  viewport.setPointerCapture(event.pointerId);
  panBy(dx, dy);
  dragged = event;
}

viewport.addEventListener("wheel", onWheel, { passive: false });
viewport.addEventListener("pointerdown", (event) => event.isPrimary && (dragged = event));
viewport.addEventListener("pointermove", onPointerMove);
addEventListener("pointerup", () => (dragged = null));
