"""The TFLite emitter.

``lowering`` rewrites the graph until ``spellings`` has builtin operators for every node.
``assembly`` turns those into a ``Model``, in which ``fusion`` and ``integers`` merge operators, and
``flatbuffer`` writes it.
"""

from __future__ import annotations

from dataclasses import dataclass
from pathlib import Path

from graphwright.emitters import Lowered, WriteOptions
from graphwright.emitters.tflite import flatbuffer, lowering
from graphwright.emitters.tflite.assembly import assemble
from graphwright.emitters.tflite.layers import LAYERS
from graphwright.emitters.tflite.model import Model
from graphwright.emitters.tflite.writer import SPELLINGS
from graphwright.ir import Graph
from graphwright.outputs.seals import BLANK_SEAL


@dataclass(frozen=True)
class TfliteModel(Lowered):
    model: Model


def lower(graph: Graph, options: WriteOptions) -> TfliteModel:
    return TfliteModel(assemble(*lowering.lower(graph), half=options.half))


def write(lowered: TfliteModel, path: Path) -> None:
    with path.open("wb") as file:
        flatbuffer.write(lowered.model, file)
        file.write(BLANK_SEAL)


def spells(kind: str, options: WriteOptions) -> bool:
    return kind in SPELLINGS or kind in LAYERS
