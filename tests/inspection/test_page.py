"""The page of ``graphwright inspect --html``, in Chromium.

GRAPHWRIGHT_PAGE_MODELS lists further models to try, separated like the folders of PATH.
"""

import json
import os
import shlex
import shutil
from pathlib import Path

import numpy as np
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

NAMELESS = """
net (float[n, 2] x) => (y) <float[2, 2] a = {1, 2, 3, 4}, float[2, 3] b = {1, 2, 3, 4, 5, 6}> {
    h = MatMul (x, a)  r = Relu (h)  z = MatMul (r, b)
    s = Softmax (z)  y = Concat <axis = 1> (s, r)
}
"""

PLACE_OF_WORD = """(line, word) => {
    line.scrollIntoView();
    const text = [...line.childNodes].find((node) => node.nodeValue?.includes(word));
    const range = new Range();
    range.setStart(text, text.nodeValue.indexOf(word) + 1);
    range.collapse(true);
    const { x, y, height } = range.getBoundingClientRect();
    return [x, y + height / 2];
}"""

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


def detail(page, term="Module"):
    return page.locator(f"#details dt:text-is('{term}') + dd").inner_text()


def click_line(page, text):
    page.locator("#source > div", has_text=text).first.click()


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
    assert (
        "Parameters 28 Multiply-adds 24" in details and "float32[batch, 4] here [1, 4]" in details
    )
    (line,) = lit(page)
    assert "self.down(" in line
    assert "self.down = nn.Linear(6, 4)" in lit(page, "declared")
    selected, viewport = page.locator(".selected").bounding_box(), page.viewport_size
    assert 0 < selected["y"] < viewport["height"]

    page.locator("#source .mapped", has_text="sigmoid").click()
    assert page.inner_text("#details h2") == "Sigmoid"
    find(page, "no such thing")
    assert page.inner_text("#results") == "No matches"


def test_lines_lead_to_their_own_layers_in_the_same_instance(show):
    page = show(SOURCE)
    find(page, "blocks.1.up.weight")
    assert detail(page) == "blocks.1.up"
    assert page.inner_text("#instance") == "2 of 3 · blocks.1"
    for line, module in [
        ("self.down = ", "blocks.1.down"),
        ("self.up = ", "blocks.1.up"),
        ("self.norms = ", "norms.1"),
        ("class Block", "blocks.1"),
        ("self.blocks = ", "blocks.1"),
    ]:
        click_line(page, line)
        assert detail(page) == module
    for layer in ("up", "down"):
        place = page.locator("#source > div", has_text="tanh").evaluate(PLACE_OF_WORD, layer)
        page.mouse.click(*place)
        assert detail(page) == f"blocks.1.{layer}"
    click_line(page, "self.blocks = ")
    page.get_by_label("Next instance").click()
    assert (detail(page), page.inner_text("#instance")) == ("blocks.2", "3 of 3 · blocks.2")
    page.keyboard.press("Escape")
    assert page.inner_text("#instance") == ""


def test_the_source_is_searched_and_chosen_by_keyboard(show):
    page = show(SOURCE)
    find(page, "self.up = ")
    assert "self.up = nn.Linear(4, 6)" in lit(page, "found")
    assert detail(page) == "blocks.0.up"
    for key, module in [("ArrowLeft", "2.up"), ("ArrowDown", "2.down"), ("ArrowRight", "0.down")]:
        page.keyboard.press(key)
        assert detail(page) == f"blocks.{module}"
    find(page, "Tanh")
    page.keyboard.press("s")
    seen = []
    for _ in range(5):
        page.keyboard.press("Enter")
        seen.append(page.inner_text("#details h2"))
    assert sorted(seen) == ["Add", "Linear", "Linear", "Mul", "Tanh"]


def test_a_nameless_layer_has_the_name_that_the_source_gives_it(show, save, cli):
    save(NAMELESS)
    page = show("net.onnx")
    click_line(page, "nn.Linear(2, 3")
    (line,) = lit(page, "current")
    name = line.removeprefix("self.").partition(" ")[0]
    assert page.get_attribute(".selected", "aria-label") == f"MatMul · {name}"
    assert "[n, 3]" in page.inner_text(".selected")
    assert f"{name}.weight float32[2, 3] parameter, stored as b" in " ".join(
        page.inner_text("#details").split()
    )
    rows = [row.split() for row in cli("inspect net.onnx --html page.html").splitlines()]
    assert ["y", name] in [row[:1] + row[-1:] for row in rows]


def test_every_value_that_crosses_is_listed_with_options_that_cut_there(show, cli):
    page = show(SOURCE)
    find(page, "blocks.1")
    inputs, outputs, across = page.locator(".option code").all_text_contents()
    assert [len(shlex.split(x)) // 2 for x in (inputs, outputs, across)] == [2, 1, 2]
    page.get_by_role("button", name="Copy").first.click()
    page.get_by_role("button", name="Copied").wait_for()
    part = json.JSONDecoder().raw_decode(cli(f"inspect {SOURCE} --json {inputs} {outputs}"))[0]
    assert part["parameters"] == 30 + 28
    assert [port["name"] for port in part["inputs"]] == shlex.split(inputs)[1::2]


def test_panes_are_resized_and_the_view_outlasts_a_reload(show):
    page = show(SOURCE)
    before = page.locator("#source").bounding_box()
    for bar, dx, dy in [("#width-bar", -100, 0), ("#height-bar", 0, -150)]:
        area = page.locator(bar).bounding_box()
        x, y = area["x"] + area["width"] / 2, area["y"] + area["height"] / 3
        page.mouse.move(x, y)
        page.mouse.down()
        page.mouse.move(x + dx, y + dy)
        page.mouse.up()
    after = page.locator("#source").bounding_box()
    growth = [after[side] - before[side] for side in ("width", "height")]
    assert growth == pytest.approx([100, 150], abs=3)
    page.press("#width-bar", "ArrowRight")
    assert page.locator("#source").bounding_box()["width"] < after["width"] - 30

    find(page, "blocks.2.down")
    page.reload()
    assert detail(page) == "blocks.2.down"
    size, expect = page.viewport_size, pytest.importorskip("playwright.sync_api").expect
    page.set_viewport_size({"width": 360, "height": 600})
    expect(page.locator(".selected")).to_be_in_viewport()
    page.set_viewport_size(size)


def test_no_share_is_given_of_a_total_that_is_unknown(show, save):
    page = show(SOURCE)
    find(page, "blocks.1")
    assert detail(page, "Multiply-adds") == "48 (33.3% of all)"
    save("""net (float[3, 2] x, bool[3] keep) => (y) <float[2, 2] w = {1, 2, 3, 4}> {
        whole = MatMul (x, w)  some = Compress <axis = 0> (whole, keep)  y = MatMul (some, w)
    }""")
    find(page := show("net.onnx"), "whole")
    assert detail(page, "Multiply-adds") == "12"


def test_a_layer_is_in_the_module_whose_weights_are_rearranged_for_it(show, save):
    save("""net (float[5, 1, 2] x) => (y) <int64[1] first = {0}> {
        w = Unsqueeze (w0, first)  r = Unsqueeze (r0, first)
        all, h = LSTM <hidden_size = 2> (x, w, r)  y = MatMul (h, v)
    }""")
    model = onnx.load("net.onnx")
    names = {"w0": "decoder.rnn.weight_ih", "r0": "decoder.rnn.weight_hh", "v": "head.fc.weight"}
    for node in model.graph.node:
        node.input[:] = [names.get(name, name) for name in node.input]
    for name, shape in zip(names.values(), [(8, 2), (8, 2), (2, 3)]):
        weight = np.random.default_rng(len(name)).random(shape, np.float32)
        model.graph.initializer.append(onnx.numpy_helper.from_array(weight, name))
    onnx.save(model, "net.onnx")
    find(page := show("net.onnx"), "LSTM")
    assert detail(page) == "decoder.rnn"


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
