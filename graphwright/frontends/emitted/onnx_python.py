"""An emitted onnx-python folder, read as the ONNX model that its script writes."""

from __future__ import annotations

import weakref
from dataclasses import replace
from pathlib import Path
from tempfile import TemporaryDirectory

from graphwright.frontends.common.source import ReadOptions, Source
from graphwright.frontends.emitted import main_file
from graphwright.frontends.emitted.source import python_files
from graphwright.frontends.onnx import source as onnx_format
from graphwright.frontends.torch.tracer.reporting import reporting
from graphwright.runtime.importing import imported


def open(spec: str, options: ReadOptions) -> Source:
    """The model is written to a folder that lasts as long as the source does."""
    file = main_file(spec, "model.py")
    files = python_files(file, options)
    scratch = TemporaryDirectory(prefix="graphwright-", ignore_cleanup_errors=True)
    path = Path(scratch.name, "model.onnx")
    with reporting(file), imported(file) as script:
        script.save(path)
    source = onnx_format.open(str(path), replace(options, tracer=None))
    weakref.finalize(source, scratch.cleanup)
    source.label, source.files = spec, files
    return source
