"""A program that was written for one release works with every later one."""

import inspect
import re
from pathlib import Path

import pytest

import graphwright as gw
from tests.compatibility import surface

API = (Path(__file__).parents[2] / "docs" / "api.md").read_text()


def test_nothing_that_the_last_release_documented_is_lost():
    lost = "\n  ".join(sorted(surface.pinned() - surface.current()))
    assert not lost, (
        f"Users' programs rest on these, which no longer hold:\n  {lost}\n"
        "If users gain by it, delete their lines and put the upgrade step in CHANGELOG.md."
    )


def test_the_docs_list_the_public_names():
    assert sorted(re.findall(r"^\| `gw\.(\w+)` \|", API, re.MULTILINE)) == sorted(gw.__all__)


@pytest.mark.parametrize(
    "name", ["load", "trace", "emit", "convert", "verify", "compile", "quantize"]
)
def test_the_docs_give_the_real_signature(name):
    """The order of keywords is free. The docs show a function as ``...``, and the keywords of
    ``load`` as ``**reading``.
    """

    def form(function):
        parameters = inspect.signature(function).parameters.values()
        defaults = {p.name: ... if inspect.isfunction(p.default) else p.default for p in parameters}
        if defaults.pop("reading", None):
            defaults = keywords(gw.load) | defaults
        return [p.name for p in parameters if p.kind is p.POSITIONAL_OR_KEYWORD], defaults

    def keywords(function):
        positional, defaults = form(function)
        return {key: x for key, x in defaults.items() if key not in positional}

    pattern = rf'^gw\.{name}\(([^"]*?)\)(  # and the keywords of emit)?$'
    written, takes_emits = re.search(pattern, API, re.MULTILINE | re.DOTALL).groups()
    positional, defaults = form(eval(f"(lambda {written}: None)"))
    defaults |= keywords(gw.emit) if takes_emits else {}
    assert form(getattr(gw, name)) == (positional, defaults)
