"""Opening a pretrained model. transformers' own model is what verification compares with."""

from __future__ import annotations

from graphwright.errors import InputError
from graphwright.frontends.common.source import DTYPES, ReadOptions, Source
from graphwright.frontends.transformers import checkpoint, split_part, tasks
from graphwright.runtime.extras import require


def open(spec: str, options: ReadOptions) -> Source:
    if options.dtype not in (None, *DTYPES):
        raise InputError(f"there is no dtype {options.dtype!r}; choose {', '.join(DTYPES)}")
    if options.task is not None:
        tasks.parse(options.task)
    whole, part = split_part(spec)
    found = checkpoint.find(whole)
    require("torch", "transformers")
    require("transformers")
    from graphwright.frontends.transformers import loading, tracing

    with loading.quietly():
        loaded = loading.load(found, options.task, options.dtype or DTYPES[0])
        return tracing.open_model(loaded, part, options)
