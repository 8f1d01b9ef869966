"""Running a Caffe or Darknet model on the dnn module of OpenCV 4."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from importlib.util import find_spec
from pathlib import Path
from typing import Any, Literal

import numpy as np

from graphwright.runtime.extras import RejectedError, UnavailableError, require
from graphwright.runtime.frameworks.isolation import Isolated
from graphwright.runtime.runner import FunctionRunner, Runner, RunOptions

NAME = "OpenCV"


def library() -> Any:
    cv2 = require("cv2", "opencv")
    if not cv2.__version__.startswith("4."):
        raise UnavailableError(
            f"{NAME} {cv2.__version__} is installed, and Caffe and Darknet files need version 4 "
            "(pip install 'graphwright[opencv]')"
        )
    return cv2


def start(
    kind: Literal["Caffe", "Darknet"],
    network: Path | bytes,
    weights: Path | bytes,
    input_names: Sequence[str],
    layers: Sequence[str | tuple[str, int]],
    options: RunOptions,
) -> Runner:
    """Load a model in a worker process, since a damaged one can crash OpenCV.

    ``network`` is the prototxt or the cfg. The outputs are the results of ``layers``, by OpenCV's
    names for them: the first result of each, or the one whose index is given with the name.
    """
    if find_spec("cv2") is None:
        library()
    files = [file.absolute() if isinstance(file, Path) else file for file in (network, weights)]
    wanted = [(layer, 0) if isinstance(layer, str) else layer for layer in layers]
    size = weights.stat().st_size if isinstance(weights, Path) else len(weights)
    isolated = Isolated(NAME, _load, kind, files, list(input_names), wanted, options, size=size)
    return FunctionRunner(isolated, NAME)


def _load(
    kind: str,
    files: Sequence[Path | bytes],
    input_names: Sequence[str],
    wanted: Sequence[tuple[str, int]],
    options: RunOptions,
) -> Callable[[Sequence[Any]], list[Any]]:
    cv2 = library()
    cv2.setNumThreads(options.threads or 1)
    names = list(dict.fromkeys(name for name, _ in wanted))

    def read() -> Any:
        contents = (file.read_bytes() if isinstance(file, Path) else file for file in files)
        try:
            net = getattr(cv2.dnn, f"readNetFrom{kind}")(
                *(np.frombuffer(content, np.uint8) for content in contents)
            )
        except cv2.error as error:
            raise RejectedError(f"{NAME} cannot load it: {_reason(error)}") from None
        # Winograd's algorithm rounds coarsely, and a fused layer's own result is lost.
        net.enableWinograd(False)
        net.enableFusion(False)
        return net

    net, shapes = read(), None

    def run(arrays: Sequence[Any]) -> list[Any]:
        nonlocal net, shapes
        given = [np.shape(array) for array in arrays]
        if shapes not in (None, given):  # Some layers keep what they derived from the first sizes.
            net = read()
        shapes = given
        try:
            for name, array in zip(input_names, arrays, strict=True):
                net.setInput(np.ascontiguousarray(array), name)
            results = dict(zip(names, net.forwardAndRetrieve(names)))
        except cv2.error as error:
            raise RuntimeError(_reason(error)) from None
        return [np.array(results[name][index]) for name, index in wanted]

    return run


def _reason(error: Exception) -> str:
    """The message on one line, without the place in OpenCV's source."""
    return " ".join(str(error).split(" error: ", 1)[-1].split())
