"""Opening a model file."""

from __future__ import annotations

import re
from pathlib import Path

import onnx
import onnx.parser
from google.protobuf.message import DecodeError

from graphwright.errors import ModelError
from graphwright.files import guess_kind
from graphwright.frontends.onnx.blocks import MAX_NESTING
from graphwright.frontends.onnx.tensors import Storage, map_file
from graphwright.frontends.onnx.wire import without_weights

_DEPTH = re.compile(r"MaxDepth|(nesting|recursion) depth|too deep", re.IGNORECASE)
"""How the parsers say that they have met their own limits on nesting, which are above ours."""


def read(path: Path) -> tuple[onnx.ModelProto, Storage]:
    """The model in ``path``, and where the data of its tensors is to be found."""
    data = map_file(path)
    model = _parse_text(path, data) if path.suffix.lower() == ".onnxtxt" else _parse(path, data)
    if not model.HasField("graph"):
        raise _not_a_model(path)
    return model, Storage(path, data)


def _parse(path: Path, data: memoryview) -> onnx.ModelProto:
    try:
        return onnx.ModelProto.FromString(without_weights(data))
    except DecodeError as error:
        if _DEPTH.search(str(error)):
            raise _too_deep(path) from None
        raise _not_a_model(path) from None


def _not_a_model(path: Path) -> ModelError:
    guess = guess_kind(path, "an ONNX model")
    return ModelError(f"{path} is truncated or damaged, or is not an ONNX model{guess}")


def _too_deep(path: Path) -> ModelError:
    return ModelError(f"{path} has subgraphs or types that are nested more than {MAX_NESTING} deep")


def _parse_text(path: Path, data: memoryview) -> onnx.ModelProto:
    try:
        return onnx.parser.parse_model(str(data, "utf-8-sig"))
    except (onnx.parser.ParseError, ValueError, IndexError, RuntimeError, DecodeError) as error:
        detail = error.args[0] if isinstance(error, onnx.parser.ParseError) else str(error)
        text = detail.decode(errors="replace") if isinstance(detail, bytes) else detail
        if _DEPTH.search(text):
            raise _too_deep(path) from None
        guess = guess_kind(path, ".onnxtxt")
        reason = guess or f": {text[:400]}"
        raise ModelError(f"{path} is not a model in ONNX's text syntax{reason}") from None
