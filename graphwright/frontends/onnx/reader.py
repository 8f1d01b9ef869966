"""Opening a model file."""

from __future__ import annotations

from pathlib import Path

import onnx
import onnx.parser
from google.protobuf.message import DecodeError

from graphwright.errors import ModelError
from graphwright.frontends.onnx.tensors import Storage, map_file
from graphwright.frontends.onnx.wire import without_weights

_LFS_POINTER = b"version https://git-lfs"


def read(path: Path) -> tuple[onnx.ModelProto, Storage]:
    """The model in ``path``, and where the data of its tensors is to be found."""
    data = map_file(path)
    if not data:
        raise ModelError(f"{path} is empty")
    if data[: len(_LFS_POINTER)] == _LFS_POINTER:
        raise ModelError(f"{path} is a Git LFS pointer, not a model. Fetch it with `git lfs pull`.")
    model = _parse_text(path, data) if path.suffix.lower() == ".onnxtxt" else _parse(path, data)
    if not model.HasField("graph"):
        raise ModelError(f"{path} is truncated, or is not an ONNX model: it holds no graph")
    return model, Storage(path, data)


def _parse(path: Path, data: memoryview) -> onnx.ModelProto:
    try:
        return onnx.ModelProto.FromString(without_weights(data))
    except DecodeError as error:
        if "depth" in str(error).lower() or "deep" in str(error):
            raise ModelError(f"{path} has subgraphs that are nested too deeply") from None
        raise ModelError(f"{path} is truncated or damaged, or is not an ONNX model") from None


def _parse_text(path: Path, data: memoryview) -> onnx.ModelProto:
    try:
        return onnx.parser.parse_model(str(data, "utf-8-sig"))
    except (onnx.parser.ParseError, ValueError, IndexError, RuntimeError, DecodeError) as error:
        detail = error.args[0] if isinstance(error, onnx.parser.ParseError) else str(error)
        text = detail.decode(errors="replace") if isinstance(detail, bytes) else detail
        raise ModelError(f"{path} is not a model in ONNX's text syntax: {text[:400]}") from None
