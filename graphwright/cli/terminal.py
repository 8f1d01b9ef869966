"""Printing. Messages hold text from models, so none is read as markup or as terminal controls."""

from __future__ import annotations

import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager

import click

DIFFERENT = 1
FAILED = 2
"""The exit statuses."""


def printable(text: str) -> str:
    """``text`` with each control character but the newline spelled out."""
    return "".join(c if c.isprintable() or c == "\n" else ascii(c)[1:-1] for c in text)


def say(text: str, *, err: bool = False) -> None:
    click.echo(printable(text), err=err)


@contextmanager
def progress() -> Iterator[Callable[[str], None]]:
    """A function that shows the current step, with the time so far, on a terminal only."""
    if not sys.stderr.isatty():
        yield lambda step: None
        return
    from rich.console import Console
    from rich.progress import Progress, SpinnerColumn, TextColumn, TimeElapsedColumn

    columns = SpinnerColumn(), TextColumn("{task.description}", markup=False), TimeElapsedColumn()
    console = Console(stderr=True)
    with Progress(*columns, console=console, transient=True, redirect_stdout=False) as display:
        task = display.add_task("Starting", total=None)
        yield lambda step: display.update(task, description=printable(step))
