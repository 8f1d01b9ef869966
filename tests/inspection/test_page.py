"""The page of ``graphwright inspect --html``, in Chromium.

GRAPHWRIGHT_PAGE_MODELS lists further models to try, separated like the folders of PATH.
"""

import os
import shutil
from pathlib import Path

import onnx
import pytest

from graphwright.inspection import boxes

EXTRA = [
    str(Path(path).absolute())
    for path in os.environ.get("GRAPHWRIGHT_PAGE_MODELS", "").split(os.pathsep)
    if path
]

NET = """
from torch import nn

class Block(nn.Module):
    def __init__(self):
        super().__init__()
        self.up, self.down = nn.Linear(4, 6), nn.Linear(6, 4)

    def forward(self, x, gate):
        return x + self.down(self.up(x).tanh()) * gate

class Net(nn.Module):
    def __init__(self):
        super().__init__()
        self.blocks = nn.ModuleList(Block() for _ in range(3))
        self.norms = nn.ModuleList(nn.LayerNorm(4) for _ in range(3))

    def forward(self, x):
        gate = x.sigmoid()
        for block, norm in zip(self.blocks, self.norms):
            x = norm(block(x, gate))
        return x
"""
SOURCE = "net.py:Net --tracer own --shape x=batch,4"

CONTROL = """
net (float[2, 2] x, bool c, int64 n) => (y, x) <float[2, 2] w = {1, 2, 3, 4}> {
    y = Loop (n, "", x) <body = body (i, going, h) => (going, z) {
        z = If (c) <then_branch = a () => (p) { p = MatMul (h, w) },
                    else_branch = b () => (q) { r = Neg (h) q = Add (r, x) }>
    }>
}
"""

MISPLACED = """() => {
    const faults = [];
    for (const group of document.querySelectorAll("#world, .box[aria-expanded=true]")) {
        const inside = [...group.querySelectorAll(":scope > .box")];
        const areas = inside.map((box) => box.getBoundingClientRect());
        const outer = group.querySelector(":scope > svg").getBoundingClientRect();
        areas.forEach((a, i) => {
            const overlaps = (b, j) => j < i &&
                a.left < b.right && b.left < a.right && a.top < b.bottom && b.top < a.bottom;
            const fits = outer.left <= a.left && a.right <= outer.right &&
                outer.top <= a.top && a.bottom <= outer.bottom;
            if (!a.width || !fits || areas.some(overlaps)) faults.push(inside[i].ariaLabel);
        });
    }
    return faults;
}"""


@pytest.fixture(scope="module")
def browser():
    program = shutil.which(os.environ.get("CHROMIUM", "chromium"))
    if program is None:
        pytest.skip("there is no chromium on PATH or in $CHROMIUM")
    with pytest.importorskip("playwright.sync_api").sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=program)


@pytest.fixture(scope="module")
def tab(browser):
    return browser.new_page(viewport={"width": 1300, "height": 900}, offline=True)


@pytest.fixture
def show(tab, cli, save):
    """Open a model's page. Any message on the console, dialog or request fails the test."""
    Path("net.py").write_text(NET)
    address, events = Path("page.html").absolute().as_uri(), []

    def note(event):
        if getattr(event, "url", None) != address:
            events.append(event)

    def show(line, *more):
        cli(f"inspect --html page.html {line}", *more)
        tab.goto(address)
        return tab

    kinds = ("console", "pageerror", "dialog", "request")
    for kind in kinds:
        tab.on(kind, note)
    yield show
    for kind in kinds:
        tab.remove_listener(kind, note)
    assert not events


def find(page, text):
    page.keyboard.press("/")
    page.keyboard.insert_text(text)
    page.keyboard.press("Enter")


def lit(page, role="computed"):
    return [line.strip() for line in page.locator(f"#source .{role}").all_text_contents()]


def check_unfolded(page):
    page.keyboard.press("e")
    assert page.locator(".box[aria-expanded=false]").count() == 0
    assert page.evaluate(MISPLACED) == []


def test_modules_fold_by_mouse_and_by_keyboard(show):
    page = show(SOURCE)
    block = page.get_by_role("treeitem", name="blocks.1")
    assert page.get_by_role("treeitem", name="Tanh").count() == 0
    block.locator(".fold").click()
    assert block.get_by_role("treeitem", name="Tanh").is_visible()
    assert page.evaluate(MISPLACED) == []
    page.keyboard.press("ArrowDown")
    assert "blocks.1.up" in page.inner_text("#details")
    for key in ("ArrowLeft", "ArrowLeft"):
        page.keyboard.press(key)
    assert block.get_attribute("aria-expanded") == "false"
    block.dblclick()
    assert block.get_attribute("aria-expanded") == "true"
    check_unfolded(page)
    assert page.get_by_role("treeitem", name="Tanh").count() == 3


def test_a_node_is_found_and_shown_beside_its_source(show, cli):
    page = show(SOURCE)
    cli(f"convert {SOURCE} -o out --no-verify")
    written = Path("out/model.py").read_text()
    assert "\n".join(page.locator("#source > div").all_text_contents()) == written

    find(page, "blocks.2.down")
    details = " ".join(page.inner_text("#details").split())
    assert "Parameters 28 Multiply-adds 24" in details and "float32[1, 4]" in details
    (line,) = lit(page)
    assert "self.down(" in line
    assert "self.down = nn.Linear(6, 4)" in lit(page, "declared")
    selected, viewport = page.locator(".selected").bounding_box(), page.viewport_size
    assert 0 < selected["y"] < viewport["height"]

    page.locator("#source .mapped", has_text="sigmoid").click()
    assert page.inner_text("#details h2") == "Sigmoid"
    find(page, "no such thing")
    assert page.inner_text("#results") == "No matches"


def test_panning_and_zooming(show):
    page = show(SOURCE)
    box = page.locator(".box").first
    before = box.bounding_box()
    page.mouse.move(30, 400)
    page.mouse.down()
    page.mouse.move(80, 420)
    page.mouse.up()
    assert box.bounding_box()["x"] == pytest.approx(before["x"] + 50)
    page.keyboard.press("+")
    assert box.bounding_box()["width"] > 1.2 * before["width"]


def test_subgraphs_and_long_modules(show, save, monkeypatch):
    monkeypatch.setattr(boxes, "_MOST_CHILDREN", 2)
    check_unfolded(page := show(SOURCE))
    assert page.get_by_role("treeitem", name="part 2").count() > 1
    save(CONTROL)
    check_unfolded(page := show("net.onnx"))
    find(page, "MatMul")
    (line,) = lit(page)
    assert "self.linear(" in line


def test_a_model_that_pytorch_cannot_express_is_drawn(show, save):
    save("net (string[2] x) => (y) { y = StringConcat (x, x) }")
    page = show("net.onnx")
    page.get_by_role("treeitem", name="StringConcat").click()
    assert "string[2]" in page.inner_text("#details")
    assert "no PyTorch source" in page.inner_text("#source")


def test_names_stay_text(show, net):
    hostile = "\"'`*/</script><!--<script><img src=x onerror=alert(1)>{{7*7}}../\n\u2028"
    names = {"x": "__proto__", "w": f"w{hostile}", "scaled": "constructor", "y": f"y{hostile}"}
    model = onnx.load("net.onnx")
    for value in [*model.graph.input, *model.graph.output, *model.graph.initializer]:
        value.name = names[value.name]
    for node in model.graph.node:
        node.name = f"/__proto__/<b>{'' if node.op_type == 'Add' else 'inner'}/{node.op_type}"
        for slots in (node.input, node.output):
            slots[:] = [names.get(name, name) for name in slots]
    onnx.save(model, "<i>&amp;.onnx")

    check_unfolded(page := show("", "<i>&amp;.onnx"))
    assert page.inner_text("h1") == "<i>&amp;.onnx"
    find(page, "w\"'`*/</script>")
    assert "w" + hostile[:-2] + r"\n\u2028" in page.inner_text("#details")
    find(page, "__proto__ input")
    assert page.inner_text("#details h2") == "__proto__"
    assert page.locator("img, b, i").count() == 0


@pytest.mark.parametrize("model", EXTRA, ids=os.path.basename)
def test_a_given_model(show, model):
    page = show("", model)
    page.set_default_timeout(120_000)
    check_unfolded(page)
    products = page.locator(".box.product")
    for index in range(0, products.count(), products.count() // 6 + 1):
        page.keyboard.press("Escape")
        find(page, products.nth(index).locator(".heading").get_attribute("title"))
        page.locator(".selected").click()
        assert "Inputs" in page.inner_text("#details")
        assert lit(page)
