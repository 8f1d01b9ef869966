"""``model.bin``, whose format docs/c.md describes. Nothing in it depends on a CPU."""

from __future__ import annotations

import hashlib
from dataclasses import dataclass
from itertools import chain
from pathlib import Path
from typing import BinaryIO

import numpy as np

from graphwright.emitters.c.program import Program
from graphwright.emitters.half import stored as stored_form
from graphwright.ir.mapped import dense_bytes
from graphwright.ir.types import FLOAT16, Array

MAGIC = "GWCMODEL"
VERSION = 1

_HEAD_BYTES = 48
_WORD = np.dtype("<u8")


@dataclass(frozen=True)
class Stored:
    """A weight and its place in the file. ``lasting`` says that runs read it."""

    array: Array
    offset: int
    half: bool
    lasting: bool

    @property
    def nbytes(self) -> int:
        return self.array.nbytes // (2 if self.half else 1)


def lay_out(program: Program, first_state: list[Array], *, half: bool) -> list[Stored]:
    """Place the weights one after another, and then the first values of the state."""
    halved = {
        id(value.data)
        for value in program.graph.constants
        if stored_form(value, half).dtype != value.dtype
    }
    rows = [(x, id(x) in halved, i in program.lasting) for i, x in enumerate(program.weights)]
    rows += [(x, False, True) for x in first_state]
    stored, offset = [], _HEAD_BYTES
    for array, is_half, is_lasting in rows:
        weight = Stored(array, offset, is_half, is_lasting)
        stored.append(weight)
        offset += weight.nbytes + -weight.nbytes % _WORD.itemsize + _WORD.itemsize
    return stored


def write(stored: list[Stored], source: str, path: Path) -> str:
    """Write the file, and return the fingerprint that ties its contents to ``source``."""
    with path.open("wb") as file:
        file.seek(_HEAD_BYTES)
        contents = [(weight.nbytes, weight.half, _write_weight(weight, file)) for weight in stored]
        fingerprint = hashlib.sha256(f"{source}{contents}".encode()).hexdigest()[:32]
        file.seek(0)
        file.write(MAGIC.encode() + VERSION.to_bytes(8, "little") + fingerprint.encode())
    return fingerprint


def _write_weight(weight: Stored, file: BinaryIO) -> int:
    """Write the items, their padding and their checksum, and return the checksum."""
    padding = memoryview(bytes(-weight.nbytes % _WORD.itemsize))
    count, total, rest = 0, 0, b""
    for piece in chain(dense_bytes(weight.array, FLOAT16 if weight.half else None), [padding]):
        data = rest + piece
        words = np.frombuffer(data, _WORD, len(data) // _WORD.itemsize)
        total += int(words @ (2 * np.arange(count, count + words.size, dtype=_WORD) + 1))
        count, rest = count + words.size, data[words.nbytes :]
        file.write(words.data)
    checksum = (total + count) % 2**64
    file.write(checksum.to_bytes(8, "little"))
    return checksum
