"""What a file says about itself: its metadata entries, and the files in the zip at its end."""

from __future__ import annotations

import json
import struct
import zipfile
import zlib
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from itertools import islice
from pathlib import Path

from graphwright.errors import ModelError
from graphwright.files import Archive
from graphwright.frontends.tflite.model import Model, Signature
from graphwright.frontends.tflite.records import recorded_metadata
from graphwright.ir import state
from graphwright.ir.metadata import METADATA_KEY, Metadata
from graphwright.ir.ports import SIZES_KEY

MAX_TEXT_BYTES = 1 << 24
"""The most text that comes along, in all."""

_SCHEMA_ENTRY = "TFLITE_METADATA"
_FOR_THE_RUNTIME = (
    *(_SCHEMA_ENTRY, state.METADATA_KEY, "min_runtime_version", "reduced_precision_support"),
    *("CONVERSION_METADATA", "keep_stablehlo_constant", "model_control_dependencies"),
    *("buffer_location", "OfflineMemoryAllocation", METADATA_KEY, SIZES_KEY),
)
_LABEL_FILES = (2, 3)
"""The types of file that name the places along an axis, or the values."""
_NORMALIZATION = 1
_MOST_ENTRIES = 256
_DAMAGE = (struct.error, ValueError, EOFError, OSError, RuntimeError, ModelError, zlib.error)


def read_metadata(model: Model, entry: Signature, path: Path) -> tuple[Metadata, list[str]]:
    """The metadata, and notes on what is left out. Damage to it does not refuse the model."""
    notes: list[str] = []
    properties, description, own = {}, model.description, Metadata()
    for name, content in islice(model.metadata.items(), _MOST_ENTRIES):
        if name not in _FOR_THE_RUNTIME and content.size <= MAX_TEXT_BYTES // 16:
            with suppress(UnicodeDecodeError):
                properties[name] = content.tobytes().decode()
    try:
        own = recorded_metadata(model)
        properties |= own.properties
        files = dict(_text_files(path, notes))
        properties |= files
        if _SCHEMA_ENTRY in model.metadata:
            root = _Table.at(model.metadata[_SCHEMA_ENTRY].data, 0)
            description = root.text(1) or description
            properties |= {key: text for key, text in _described(root, entry, files) if text}
    except (*_DAMAGE, zipfile.BadZipFile) as error:
        notes.append(f"the metadata of {model.title} is damaged, and is left out: {error}")
    return replace(own, description=description, properties=properties), notes


def _text_files(path: Path, notes: list[str]) -> Iterator[tuple[str, str]]:
    if not zipfile.is_zipfile(path):
        return
    room = MAX_TEXT_BYTES
    with Archive(path) as archive:
        for member in archive.infolist()[:_MOST_ENTRIES]:
            text = None
            if member.file_size <= room:
                room -= member.file_size
                with suppress(UnicodeDecodeError):
                    text = archive.read(member.filename).decode("utf-8-sig")
            if text is None:
                notes.append(f"{member.filename!r} in {path.name} is not a short text: left out")
            else:
                yield member.filename, text


def _described(
    root: _Table, entry: Signature, files: Mapping[str, str]
) -> Iterator[tuple[str, str]]:
    """The numbers are the places of fields in the metadata's schema."""
    for key, field in (("name", 0), ("version", 2), ("author", 4), ("license", 5)):
        yield key, root.text(field)
    for subgraph in root.tables(3)[entry.subgraph.index :][:1]:
        for ports, field in ((entry.inputs, 2), (entry.outputs, 3)):
            for port, tensor in zip(ports, subgraph.tables(field)):
                yield f"{port}.name", tensor.text(0)
                yield f"{port}.description", tensor.text(1)
                for unit in tensor.tables(4):
                    if unit.byte(0) == _NORMALIZATION and (options := unit.table(1)):
                        yield f"{port}.mean", json.dumps(options.floats(0))
                        yield f"{port}.std", json.dumps(options.floats(1))
                labels = (x.text(0) for x in tensor.tables(6) if x.byte(2) in _LABEL_FILES)
                yield f"{port}.labels", next((name for name in labels if name in files), "")


class _Table:
    """A table of a flatbuffer, for the one schema that the tflite package lacks."""

    def __init__(self, content: memoryview, start: int) -> None:
        self._content, self._start = content, start

    @classmethod
    def at(cls, content: memoryview, offset: int) -> _Table:
        """The table that the offset at ``offset`` leads to."""
        return cls(content, offset + struct.unpack_from("<I", content, offset)[0])

    def _read(self, code: str, place: int) -> int:
        if place < 0:
            raise ValueError("an offset is negative")
        return int(struct.unpack_from(f"<{code}", self._content, place)[0])

    def _place(self, field: int) -> int | None:
        fields, slot = self._start - self._read("i", self._start), 4 + 2 * field
        offset = self._read("H", fields + slot) if slot < self._read("H", fields) else 0
        return self._start + offset if offset else None

    def _vector(self, field: int, most: int) -> tuple[int, int]:
        if (place := self._place(field)) is None:
            return 0, 0
        place += self._read("I", place)
        return place + 4, min(self._read("I", place), most)

    def byte(self, field: int) -> int:
        return 0 if (place := self._place(field)) is None else self._read("B", place)

    def text(self, field: int) -> str:
        start, length = self._vector(field, 1 << 14)
        return bytes(self._content[start : start + length]).decode(errors="replace")

    def floats(self, field: int) -> Sequence[float]:
        start, length = self._vector(field, _MOST_ENTRIES)
        return [float(f"{x:.9g}") for x in struct.unpack_from(f"<{length}f", self._content, start)]

    def table(self, field: int) -> _Table | None:
        return None if (place := self._place(field)) is None else self.at(self._content, place)

    def tables(self, field: int) -> list[_Table]:
        start, length = self._vector(field, _MOST_ENTRIES)
        return [self.at(self._content, start + 4 * index) for index in range(length)]
