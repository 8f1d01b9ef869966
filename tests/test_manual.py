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
import torch

from graphwright import GraphwrightError, frontends
from graphwright.cli import graphwright
from graphwright.frontends.keras import specs
from graphwright.frontends.onnx import blocks, tensors
from graphwright.frontends.onnx.survey import MAX_NODES
from graphwright.ir import limits
from graphwright.ir.saved import validation
from graphwright.runtime.sampling import values
from tests import format_table

ROOT = Path(__file__).parents[1]
DOCS = sorted(ROOT.glob("docs/**/*.md"))
PAGES = [ROOT / "README.md", ROOT / "CHANGELOG.md", *DOCS, *sorted(ROOT.glob("[eb]*/README.md"))]
README = (ROOT / "README.md").read_text()
GUIDES = ROOT / "docs/guides"
HUB_MODEL = "hf://HuggingFaceTB/SmolLM2-135M-Instruct"


def block(language, text=README):
    return re.search(rf"```{language}\n(.*?)```", text, re.DOTALL)[1]


@pytest.fixture
def follow(cli, tmp_path, monkeypatch):
    """Run a guide's commands and Python in order. Give its variables and what it printed."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.setenv("GRAPHWRIGHT_CFLAGS", "-O0")
    torch.manual_seed(0)
    np.random.seed(0)

    def follow(guide):
        names, printed = {}, ""
        text = (GUIDES / guide).read_text().replace(HUB_MODEL, "pretrained")
        for language, code in re.findall(r"```(\w*)\n(.*?)```", text, re.DOTALL):
            if language == "python":
                exec(code, names)
                continue
            for line in code.splitlines():
                program, command, *arguments = shlex.split(line, comments=True)
                assert program == "graphwright"
                report = cli(command, *arguments, status=int("# exits with 1" in line))
                assert command != "convert" or re.search("^verified", report, re.MULTILINE), report
                printed += report
        return names, printed

    yield follow
    for name in ("net", "net.model"):
        sys.modules.pop(name, None)


@pytest.fixture
def images(follow):
    """Make the two files that the guides start from."""
    exec(block("python", (GUIDES / "README.md").read_text()), {})
    return np.load("in.npz")["input"]


def run(path, images):
    return onnxruntime.InferenceSession(path).run(None, {"input": images})[0]


def test_getting_started(follow):
    follow("README.md")
    (actual,) = np.load("out.npz").values()
    np.testing.assert_allclose(actual, run("model.onnx", np.load("in.npz")["input"]), atol=1e-5)


def test_the_guide_to_fine_tuning(follow, images):
    names, _ = follow("fine-tune.md")
    before, after = (
        torch.nn.functional.cross_entropy(torch.tensor(run(path, images)), names["labels"])
        for path in ("model.onnx", "tuned.onnx")
    )
    assert after < 0.95 * before


def test_the_guide_to_exporting(follow):
    """A tiny model of the same architecture stands in for the download."""
    transformers = pytest.importorskip("transformers")
    tokenizers = pytest.importorskip("tokenizers")
    words = {"The": 0, "capital": 1, "of": 2, "France": 3, "is": 4, "Paris": 5, "a": 6, "b": 7}
    tokenizer = tokenizers.Tokenizer(tokenizers.models.WordLevel(words, unk_token="a"))
    tokenizer.pre_tokenizer = tokenizers.pre_tokenizers.Whitespace()
    transformers.PreTrainedTokenizerFast(tokenizer_object=tokenizer).save_pretrained("pretrained")
    sizes = {"hidden_size": 8, "intermediate_size": 8, "num_attention_heads": 2}
    config = transformers.LlamaConfig(vocab_size=len(words), num_hidden_layers=1, **sizes)
    model = transformers.LlamaForCausalLM(config)
    model.save_pretrained("pretrained")

    names, _ = follow("export.md")
    expected = model.generate(torch.arange(5)[None], max_new_tokens=8, eos_token_id=None)
    assert names["ids"].item() == expected[0, -1]


def test_the_guide_to_shipping(follow, images):
    names, _ = follow("ship.md")
    (actual,) = names["outputs"].values()
    np.testing.assert_allclose(actual, run("model.onnx", images), atol=1e-5)


def test_the_guide_to_shrinking(follow, images):
    follow("shrink.md")
    for name, share in (("small", 0.4), ("weights", 0.4), ("half", 0.55)):
        assert Path(f"{name}.onnx").stat().st_size < share * Path("model.onnx").stat().st_size


def test_the_guide_to_comparing(follow, images):
    _, printed = follow("compare.md")
    assert re.search("the first layer that differs.*\n.*Relu.*\n.*Gelu", printed)


def test_the_table_of_formats_is_current():
    page = format_table.PAGE.read_text()
    assert page == format_table.current_page(), "run python -m tests.format_table"


def test_the_readmes_before_and_after(cli, tmp_path, monkeypatch):
    """The only test that uses the network. The download stays in the Hub's cache."""
    monkeypatch.chdir(tmp_path)
    _, command, url, *arguments = re.search(r"^\$ (.*)", README, re.MULTILINE)[1].split()
    try:
        nodes = onnx.load(frontends.resolve(url)).graph.node
    except GraphwrightError as error:
        pytest.skip(str(error))
    shown = [n.op_type for n in nodes if n.name.startswith("/encoder/layer.0/attention/self/")]
    assert f"is {len(nodes)} nodes in one list" in README and f"is {len(shown)} of them" in README
    assert " ".join(shown).startswith(block("text").removesuffix("...\n"))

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
    assert [page for page in DOCS if f"({page.relative_to(ROOT).as_posix()}" not in README] == []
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
