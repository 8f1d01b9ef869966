"""A program that was written for one release works with every later one."""

import inspect
import re
from pathlib import Path

import pytest

import graphwright as gw
from tests.compatibility import surface

API = (Path(__file__).parents[2] / "docs" / "api.md").read_text()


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
        defaults = {p.name: ... if inspect.isfunction(p.default) else p.default for p in parameters}
        return [p.name for p in parameters if p.kind is not p.KEYWORD_ONLY], defaults

    written = re.search(rf"^`gw\.{name}\((.*?)\)`$", API, re.MULTILINE | re.DOTALL)[1]
    assert form(getattr(gw, name)) == form(eval(f"(lambda {written}: None)"))
