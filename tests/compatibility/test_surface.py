"""A program that was written for one release works with every later one."""

import inspect
import re
from pathlib import Path

import pytest

import graphwright as gw
from tests.compatibility import surface
from tests.compatibility.storing import network

API = (Path(__file__).parents[2] / "docs" / "api.md").read_text()
TARGET_OPTIONS = {"opset": ("onnx", 13), "flat": ("pytorch", True), "half": ("ir", True)}


@pytest.fixture(scope="module")
def current():
    return surface.current()


def test_nothing_public_is_removed_or_changed(current):
    lost = "\n  ".join(sorted(surface.pinned() - current))
    assert not lost, (
        f"Users' programs rest on these, which no longer hold:\n  {lost}\n"
        "Keep the old form working beside the new one: see docs/compatibility.md."
    )


def test_whatever_is_public_is_pinned(current):
    new = "\n  ".join(sorted(current - surface.pinned()))
    assert not new, (
        f"These are new, and once released they must hold for good:\n  {new}\n"
        "If that is meant, document them and run `python -m tests.compatibility`."
    )


def test_the_docs_list_the_public_names():
    assert sorted(re.findall(r"^\| `gw\.(\w+)` \|", API, re.MULTILINE)) == sorted(gw.__all__)


@pytest.mark.parametrize("name", ["load", "trace", "emit", "convert", "verify", "compile"])
def test_the_docs_give_the_real_signature(name):
    """The order of keywords is free, and the docs show a function as ``...``."""

    def form(function):
        parameters = inspect.signature(function).parameters.values()
        parameters = [p for p in parameters if p.name not in (*TARGET_OPTIONS, "options")]
        defaults = {p.name: ... if inspect.isfunction(p.default) else p.default for p in parameters}
        return [p.name for p in parameters if p.kind is not p.KEYWORD_ONLY], defaults

    written = re.search(rf"^`gw\.{name}\((.*?)\)`$", API, re.MULTILINE | re.DOTALL)[1]
    assert form(getattr(gw, name)) == form(eval(f"(lambda {written}: None)"))


@pytest.mark.parametrize("option", TARGET_OPTIONS)
def test_both_writers_pass_an_option_to_its_target(option, tmp_path):
    (target, value), model = TARGET_OPTIONS[option], network()[0]

    def written(name):
        files = [tmp_path / name, *(tmp_path / name).glob("*")]
        return {path.read_bytes() for path in files if path.is_file()}

    gw.emit(gw.load(model), tmp_path / "plain", target)
    gw.emit(gw.load(model), tmp_path / "emitted", target, **{option: value})
    gw.convert(model, tmp_path / "converted", target, verify=False, **{option: value})
    assert written("plain") != written("emitted") == written("converted")
