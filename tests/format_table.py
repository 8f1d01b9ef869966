"""The table of sources against targets in docs/formats.md. Run this module to rewrite it."""

import inspect
import re
from pathlib import Path

from graphwright.emitters import TARGETS
from graphwright.frontends import FORMATS
from graphwright.frontends.emitted.source import CompiledSource

PAGE = Path(__file__).parents[1] / "docs/formats.md"


def has_graph(format_):
    """Every target takes any graph, but compiled code can only be run."""
    classes = inspect.getmembers(format_.load(), inspect.isclass)
    return not any(issubclass(kind, CompiledSource) for _, kind in classes)


def sources():
    """What each row is called, and whether it can be converted."""
    folders = {True: [], False: []}
    for format_ in FORMATS.values():
        if format_.name in TARGETS and format_.runs_code:
            folders[has_graph(format_)].append(f"`{format_.name}`")
            continue
        label = format_.description[0].upper() + format_.description[1:]
        suffixes = ", ".join(f"`{suffix}`" for suffix in format_.suffixes)
        yield f"{label}: {suffixes}" if suffixes else label, has_graph(format_)
    for converts, names in folders.items():
        yield f"An emitted folder: {', '.join(names)}", converts


def row(label, cells):
    return f"| {' | '.join([label, *cells])} |\n"


def table():
    targets = TARGETS.values()
    text = row("SOURCE", (f"`{name}`" for name in TARGETS)) + "|---" * (len(TARGETS) + 1) + "|\n"
    for label, converts in sources():
        text += row(label, ["yes" if converts else "no"] * len(TARGETS))
    text += "\n| Target | Writes | Its own options |\n|---|---|---|\n"
    for target in targets:
        writes = f"`DEST{target.suffix}`" if target.suffix else "A folder"
        text += row(f"`{target.name}`", [writes, ", ".join(f"`--{x}`" for x in target.takes)])
    return text


def current_page():
    place = r"(?s)(?<=format_table -->\n).*(?=<!-- end -->)"
    return re.sub(place, lambda _: f"\n{table()}\n", PAGE.read_text())


if __name__ == "__main__":
    PAGE.write_text(current_page())
