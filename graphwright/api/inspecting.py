"""The ``inspect`` command."""

from __future__ import annotations

import json
import os
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

from graphwright import frontends
from graphwright.api.report import Report
from graphwright.api.sources import SourceLike, read_options
from graphwright.inspection import report
from graphwright.inspection.survey import Survey
from graphwright.outputs.staging import Destination
from graphwright.runtime.data import read_data


def inspect(
    source: SourceLike,
    *,
    as_json: bool = False,
    depth: int | None = None,
    width: int | None = None,
    html: str | None = None,
    data: Sequence[str] = (),
    force: bool = False,
    progress: Callable[[str], None] = lambda step: None,
    **reading: Any,
) -> Report:
    """Describe ``source`` at the sizes of the files in ``data``, and write the page ``html``.

    ``width`` is that of the terminal, if there is one. ``reading`` holds the keywords of ``load``.
    """
    progress("Reading the model")
    given = read_data(data)
    opened = frontends.open(source, read_options(data=given.arrays, **reading))
    progress("Counting")
    survey = Survey(opened.label, opened.graph, opened.relevant(given.arrays if data else None))
    name_of = None
    if html is not None:
        from graphwright.inspection.page import write_page
        from graphwright.inspection.source import Source

        progress("Writing the page")
        sources = [*opened.graph.files, *given.files]
        destination = Destination(Path(os.path.expanduser(html)), False, force, sources)
        emitted = Source(survey.graph)
        write_page(survey, emitted, destination)
        name_of = emitted.name_of
    if as_json:
        return Report(json.dumps(report.as_json(survey, depth), indent=2), opened.notes)
    return Report(report.as_text(survey, depth, width, name_of), opened.notes)
