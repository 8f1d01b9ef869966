"""Sending the outputs of batches to a file, or into a summary, as they are made."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial
from typing import Any

from graphwright.outputs.staging import Destination, staged
from graphwright.runtime.batching.job import Job
from graphwright.runtime.batching.joining import check_alike, whole_shape
from graphwright.runtime.batching.memory import format_size
from graphwright.runtime.batching.splitting import HOW_TO_NAME
from graphwright.runtime.data import write_archive
from graphwright.runtime.data.npy import spooled
from graphwright.runtime.data.summary import Summary, summarise
from graphwright.text import count_of

Advance = Callable[[int, int], None]
"""Is told how many rows are done, and of how many."""


def write_batches(job: Job, destination: Destination, advance: Advance) -> list[str]:
    """Gather the outputs in files beside the destination, then ``write_archive`` them."""
    with staged(destination) as stage:
        write_archive({}, stage)  # A file that may not be replaced is refused before the work.
        advance(0, job.rows)
        outputs = job.run_all(
            partial(spooled, stage.path.parent), lambda done: advance(done, job.rows)
        )
        notes = write_archive(outputs, stage)
        stage.commit()
    return notes


def summarise_batches(job: Job, advance: Advance) -> dict[str, Summary]:
    """The summary of each output, which is never held whole."""
    summaries: dict[str, Summary] = {}
    done = 0
    for rows in job.spans():
        advance(done, job.rows)
        _add(summaries, job, job.run(rows), len(rows))
        done += len(rows)
    return summaries


def _add(summaries: dict[str, Summary], job: Job, outputs: dict[str, Any], count: int) -> None:
    for name, value in outputs.items():
        if name in job.places and count < job.rows:
            shape = whole_shape(name, value, job.places[name], count, job.rows)
            check_alike(name, summaries.setdefault(name, Summary(value.dtype, shape)).shape, shape)
            summaries[name].add(value)
        elif name not in summaries:
            summaries |= summarise({name: value})


def describe(job: Job) -> str:
    """How the rows were split, for the user to check."""
    split = job.inputs.split
    plan = "" if job.need is None else f", planned at {format_size(job.need)}"
    if not split.axes:
        return f"the inputs have no batch axis, so they ran at once{plan}. {HOW_TO_NAME}"
    fixed = f"; the model takes {split.step} at a time" if split.step else ""
    size = min(job.size, max(job.rows, 1))
    return f"{count_of(job.rows, 'row')} ({split}) in batches of {size}{plan}{fixed}"
