"""Printing. Messages hold text from models, so none is read as markup or as terminal controls."""

from __future__ import annotations

import signal
import sys
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING

import click

if TYPE_CHECKING:
    from rich.progress import Progress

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


class Steps:
    """Shows the current step when called. Without a ``display``, it shows nothing."""

    def __init__(self, display: Progress | None = None) -> None:
        self._display = display

    def __call__(self, step: str) -> None:
        if self._display is not None:
            self._start(printable(step), None)

    def rows(self, done: int, total: int) -> None:
        """Show a bar, with the rate and the time left."""
        if self._display is None:
            return
        if self._display.tasks[0].total is None:
            self._start("", total)
        (task,) = self._display.tasks
        rate = f", {task.speed:,.{0 if task.speed > 99 else 1}f} a second" if task.speed else ""
        description = f"{done:,} of {total:,} rows{rate}"
        self._display.update(task.id, description=description, completed=done, total=total)

    def bar(self, stage: str, done: int, total: int) -> None:
        """Show a bar for one stage of several, with the time left in it."""
        if self._display is None:
            return
        (task,), stage = self._display.tasks, stage.capitalize()
        if (task.description, task.total) != (stage, total):
            self._start(stage, total)
        self._display.update(self._display.task_ids[0], completed=done)

    def _start(self, description: str, total: int | None) -> None:
        """A step with a ``total`` gets a bar, and one without it the time since the first."""
        from rich.progress import BarColumn, TimeElapsedColumn, TimeRemainingColumn

        assert self._display is not None
        (before,) = self._display.tasks
        if total is None and before.total is None:
            self._display.update(before.id, description=description)
            return
        last = [TimeElapsedColumn()] if total is None else [BarColumn(), TimeRemainingColumn()]
        self._display.remove_task(before.id)
        self._display.columns = (*self._display.columns[:2], *last)
        self._display.add_task(description, total=total)
        self._display.tasks[0].start_time = before.start_time


@contextmanager
def progress() -> Iterator[Steps]:
    """A function that shows the current step, with the time so far, on a terminal only."""
    if not sys.stderr.isatty():
        yield Steps()
        return
    from rich.console import Console
    from rich.progress import Progress, SpinnerColumn, TextColumn, TimeElapsedColumn

    columns = SpinnerColumn(), TextColumn("{task.description}", markup=False), TimeElapsedColumn()
    console = Console(stderr=True)
    with Progress(*columns, console=console, transient=True, redirect_stdout=False) as display:
        display.add_task("Starting", total=None)
        yield Steps(display)
