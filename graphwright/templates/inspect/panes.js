// The bars between the panes. Each sets the share of the pane after it, by pointer or by key.

const BAR_KEYS = new Map([
  ["ArrowLeft", 5],
  ["ArrowUp", 5],
  ["ArrowRight", -5],
  ["ArrowDown", -5],
]);

function makeMovable(bar) {
  const isUpright = () => bar.offsetHeight > bar.offsetWidth;

  /** The percentage of the bar's parent that lies beyond a point. */
  function shareBeyond({ x, y }) {
    const { right, bottom, width, height } = bar.parentNode.getBoundingClientRect();
    return 100 * (isUpright() ? (right - x) / width : (bottom - y) / height);
  }

  function describe() {
    bar.ariaOrientation = isUpright() ? "vertical" : "horizontal";
    bar.ariaValueNow = Math.round(shareBeyond(bar.getBoundingClientRect()));
  }

  function setShare(share) {
    bar.parentNode.style.setProperty("--share-of-pane", `${Math.min(Math.max(share, 10), 90)}%`);
    describe();
  }

  bar.addEventListener("pointerdown", (event) => {
    event.preventDefault();
    bar.setPointerCapture(event.pointerId);
  });
  bar.addEventListener("pointermove", (event) => {
    if (bar.hasPointerCapture(event.pointerId)) setShare(shareBeyond(event));
  });
  bar.addEventListener("keydown", (event) => {
    if (!BAR_KEYS.has(event.key)) return;
    event.preventDefault();
    setShare(shareBeyond(bar.getBoundingClientRect()) + BAR_KEYS.get(event.key));
  });
  new ResizeObserver(describe).observe(bar);
}

document.querySelectorAll(".bar").forEach(makeMovable);
