"""Printing. Messages hold text from models, so none is read as markup or as terminal controls."""

from __future__ import annotations

import signal
import sys
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager

import click

from graphwright.text import one_line

DIFFERENT = 1
FAILED = 2
"""The exit statuses."""


def printable(text: str) -> str:
    """``text`` with each control character but the newline spelled out."""
    return "\n".join(map(one_line, text.split("\n")))


def say(text: str, *, err: bool = False) -> None:
    click.echo(printable(text), err=err)


@contextmanager
def terminating_cleanly() -> Iterator[None]:
    """Take SIGTERM as an interruption, so that half-written output is cleared away."""
    if threading.current_thread() is not threading.main_thread():
        yield
        return
    before = signal.signal(signal.SIGTERM, signal.default_int_handler)
    try:
        yield
    finally:
        signal.signal(signal.SIGTERM, before)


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
