"""The README, the pages under docs/ and the examples, as a reader would follow them."""

import re
import runpy
import shlex
import sys
from pathlib import Path

import click
import numpy as np
import onnx
import onnxruntime
import pytest

from graphwright import GraphwrightError, frontends
from graphwright.cli import graphwright
from graphwright.frontends.keras import specs
from graphwright.frontends.onnx import blocks, tensors
from graphwright.frontends.onnx.survey import MAX_NODES
from graphwright.ir import limits
from graphwright.ir.saved import validation
from graphwright.runtime.sampling import values

ROOT = Path(__file__).parents[1]
PAGES = sorted([ROOT / "README.md", *ROOT.glob("docs/*.md"), *ROOT.glob("[eb]*/README.md")])
README = (ROOT / "README.md").read_text()


def block(language, text=README):
    return re.search(rf"```{language}\n(.*?)```", text, re.DOTALL)[1]


def test_the_readmes_commands_and_python_run_in_order(cli, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    lines = block("sh", README.partition("## Use")[2]).splitlines()
    first, *commands = (shlex.split(line, comments=True) for line in lines)
    assert first[0] == "python"
    monkeypatch.setattr(sys, "argv", first[1:])
    runpy.run_path(ROOT / first[1], run_name="__main__")
    assert {command for _, command, *_ in commands} == graphwright.commands.keys()
    for _, command, *arguments in commands:
        printed = cli(command, *arguments)
        assert command not in ("convert", "verify") or re.search("^verified", printed, re.MULTILINE)

    names = {}
    exec(block("python"), names)
    (expected,) = onnxruntime.InferenceSession("model.onnx").run(None, dict(np.load("in.npz")))
    for outputs in (names["outputs"], np.load("out.npz")):
        np.testing.assert_allclose(outputs["probabilities"], expected, rtol=1e-4)


def test_the_readmes_before_and_after(cli, tmp_path, monkeypatch):
    """The only test that uses the network. The download stays in the Hub's cache."""
    monkeypatch.chdir(tmp_path)
    _, command, url, *arguments = re.search(r"^\$ (.*)", README, re.MULTILINE)[1].split()
    try:
        nodes = onnx.load(frontends.resolve(url)).graph.node
    except GraphwrightError as error:
        pytest.skip(str(error))
    shown = [n.op_type for n in nodes if n.name.startswith("/encoder/layer.0/attention/self/")]
    assert f"is {len(nodes)} nodes in one list. These {len(shown)} are" in README
    assert block("text").split() == shown

    assert "\nverified: " in cli(command, url, *arguments)
    source = Path("minilm/model.py").read_text()
    assert block("py") in source
    assert f"is {len(source.splitlines())} lines" in README


def test_the_features_example(monkeypatch, capsys):
    monkeypatch.syspath_prepend(ROOT / "examples")
    runpy.run_path(ROOT / "examples/features.py")
    printed = capsys.readouterr().out
    assert "(4, 8, 8, 8)" in printed and "\nverified" in printed


def prose(page):
    return re.sub(r"```.*?```", "", page.read_text(), flags=re.DOTALL)


def anchors(page):
    headings = re.findall(r"^#+ (.*)", prose(page), re.MULTILINE)
    return {re.sub(r"[^\w\- ]", "", heading.lower()).replace(" ", "-") for heading in headings}


@pytest.mark.parametrize("page", PAGES, ids=lambda page: str(page.relative_to(ROOT)))
def test_links_lead_somewhere(page):
    for link in re.findall(r"\]\((?!https?:)([^)\s]+)\)", prose(page)):
        name, _, anchor = link.partition("#")
        target = page.parent / name if name else page
        assert target.exists(), link
        assert not anchor or anchor in anchors(target), link


def test_the_readme_leads_to_every_page_and_example():
    assert [page.name for page in ROOT.glob("docs/*") if f"(docs/{page.name}" not in README] == []
    listed = (ROOT / "examples/README.md").read_text()
    assert [file.name for file in ROOT.glob("examples/*.*[yt]") if file.name not in listed] == []


@pytest.mark.parametrize("command", graphwright.commands)
def test_every_option_is_documented(command):
    section = re.search(rf"^## {command}\n.*?^## ", (ROOT / "docs/cli.md").read_text(), re.M | re.S)
    text = section[0] + (ROOT / "docs/sources.md").read_text()
    options = [p.opts[0] for p in graphwright.commands[command].params if type(p) is click.Option]
    assert [option for option in options if option not in text] == []


def test_the_stated_limits_are_those_of_the_code():
    stated = re.findall(r"\| (2\^)?([\d,]+) \|$", (ROOT / "docs/limits.md").read_text(), re.M)
    assert [2 ** int(n) if is_power else int(n.replace(",", "")) for is_power, n in stated] == [
        blocks.MAX_NESTING,
        specs.MAX_NESTING,
        validation.MAX_NESTING,
        MAX_NODES,
        specs.MAX_CALLS,
        limits.MAX_RANK,
        limits.MAX_TENSOR_ITEMS,
        limits.MAX_MADE_ITEMS,
        tensors.MAX_SPARSE_ITEMS,
        values.MAX_DRAWN_ITEMS,
        limits.MAX_TRIPS,
    ]
