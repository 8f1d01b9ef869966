"""Reading a ``.pt2`` archive without running anything in it.

``torch.export.load`` unpickles weights, constants and sample inputs without restriction, and
evaluates the program's text. Here the tensors are read directly, the sample inputs are left alone,
and torch's deserialiser sees only a program that ``screening`` has passed.
"""

from __future__ import annotations

import io
import json
import zipfile
from pathlib import Path
from typing import Any

from graphwright.errors import GraphwrightError, ModelError
from graphwright.files import Archive, check_file, guess_kind
from graphwright.frontends.torch.pt2.screening import screen
from graphwright.frontends.torch.pt2.sizes import build_sizes
from graphwright.frontends.torch.versions import require_export


def read_program(path: Path) -> tuple[Any, list[str]]:
    """The ``ExportedProgram`` in an archive, with its tensors on the CPU, and its guards.

    The guards are Python text that torch would run, so the program itself is left without them.
    """
    check_file(path)
    if not zipfile.is_zipfile(path):
        guess = guess_kind(path, "zip", "PyTorch")
        raise ModelError(f"{path} is truncated or damaged, or is not a .pt2 archive{guess}")
    try:
        with Archive(path) as file:
            require_export()
            return _program(_Archive(file))
    except MemoryError:
        raise
    except GraphwrightError as error:
        raise ModelError(f"cannot read {path}: {error}") from None
    except Exception as error:  # torch reports damage with errors of many classes.
        reason = str(error).strip().rpartition("\n")[2]
        raise ModelError(
            f"{path} is damaged, or not from torch.export.save: {type(error).__name__}: {reason}"
        ) from error


class _Archive:
    """The members of an archive, without the folder that they all lie in."""

    def __init__(self, file: Archive) -> None:
        self._file = file
        self.members = {name.partition("/")[2]: name for name in file.namelist()}

    def read(self, name: str) -> bytes:
        return self._file.read(self.members[name])


def _program(archive: _Archive) -> tuple[Any, list[str]]:
    from torch._export.serde import schema, serialize

    models = [n for n in archive.members if n.startswith("models/") and n.endswith(".json")]
    if not models and "data.pkl" in archive.members:
        raise ModelError("it is a checkpoint from torch.save or torch.jit.save, not a program")
    if len(models) != 1:
        raise ModelError(
            f"it holds {len(models)} programs in the layout of torch 2.8 and later, not one. "
            "Save it again with torch.export.save"
        )
    if "byteorder" in archive.members and archive.read("byteorder") != b"little":
        raise ModelError("its numbers are big-endian")
    name = Path(models[0]).stem
    text = json.loads(archive.read(models[0]))
    guards = [str(guard) for guard in text.get("guards_code", ())]
    program = serialize._dict_to_dataclass(schema.ExportedProgram, screen(text))
    build_sizes(program)
    weights, constants = (_tensors(archive, name, kind) for kind in ("weights", "constants"))
    return serialize.ExportedProgramDeserializer().deserialize(program, weights, constants), guards


def _tensors(archive: _Archive, model: str, kind: str) -> dict[str, Any]:
    """The weights or the constants. Those that share a member share memory, and so stay tied."""
    import torch
    from torch._export.serde.serialize import deserialize_scalar_type

    folder = f"data/{kind}"
    if f"{folder}/{model}.pt" in archive.members:
        return dict(_unpickle(archive.read(f"{folder}/{model}.pt"), kind))
    config = json.loads(archive.read(f"{folder}/{model}_{kind}_config.json"))["config"]
    tensors, storages = {}, {}
    for name, entry in config.items():
        member, meta = f"{folder}/{entry['path_name']}", entry["tensor_meta"]
        if entry["use_pickle"]:
            tensors[name] = _unpickle(archive.read(member), repr(name))
            continue
        if member not in storages:
            storages[member] = bytearray(archive.read(member))
        dtype = deserialize_scalar_type(meta["dtype"])
        shape, strides = ([n["as_int"] for n in meta[key]] for key in ("sizes", "strides"))
        if 0 in shape:
            tensor = torch.empty(shape, dtype=dtype)
        elif not storages[member]:
            raise ModelError(f"it holds no values for {name!r}")
        else:
            flat = torch.frombuffer(storages[member], dtype=dtype)
            tensor = flat.as_strided(shape, strides, meta["storage_offset"]["as_int"])
        tensors[name] = torch.nn.Parameter(tensor, False) if entry["is_param"] else tensor
    return tensors


def _unpickle(data: bytes, what: str) -> Any:
    import torch

    try:
        return torch.load(io.BytesIO(data), map_location="cpu", weights_only=True) if data else {}
    except Exception:
        raise ModelError(
            f"{what} must be unpickled without restriction, which could run code. "
            "Export the model with plain tensors only"
        ) from None
