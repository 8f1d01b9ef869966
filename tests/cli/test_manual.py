"""The README, the pages under docs/ and the examples, as a reader would follow them."""

import re
import runpy
import shlex
import sys
from pathlib import Path

import click
import numpy as np
import onnxruntime
import pytest

from graphwright.cli import graphwright
from graphwright.frontends.keras import specs
from graphwright.frontends.onnx import blocks, tensors
from graphwright.frontends.onnx.survey import MAX_NODES
from graphwright.ir import limits
from graphwright.ir.saved import validation
from graphwright.runtime.sampling import values

ROOT = Path(__file__).parents[2]
PAGES = sorted([ROOT / "README.md", *ROOT.glob("docs/*.md"), *ROOT.glob("[eb]*/README.md")])
README = (ROOT / "README.md").read_text()


def test_the_readmes_commands_and_python_run_in_order(cli, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    use = README.partition("## Use")[2]
    first, *commands = (
        shlex.split(line, comments=True)
        for line in re.search(r"```sh\n(.*?)```", use, re.DOTALL)[1].splitlines()
    )
    assert first[0] == "python"
    monkeypatch.setattr(sys, "argv", first[1:])
    runpy.run_path(ROOT / first[1], run_name="__main__")
    assert {command for _, command, *_ in commands} == graphwright.commands.keys()
    for _, command, *arguments in commands:
        printed = cli(command, *arguments)
        assert command not in ("convert", "verify") or re.search("^verified", printed, re.MULTILINE)

    names = {}
    exec(re.search(r"```python\n(.*?)```", use, re.DOTALL)[1], names)
    (expected,) = onnxruntime.InferenceSession("model.onnx").run(None, dict(np.load("in.npz")))
    for outputs in (names["outputs"], np.load("out.npz")):
        np.testing.assert_allclose(outputs["probabilities"], expected, rtol=1e-4)


def test_the_features_example(tmp_path, monkeypatch, capsys):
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
