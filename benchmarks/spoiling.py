"""Spoil models one weight or attribute at a time, and count the faults that ``verify`` misses."""

from __future__ import annotations

import sys
import tempfile
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from copy import deepcopy
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import onnx
from onnx import AttributeProto, numpy_helper

import graphwright as gw
from benchmarks.corpus import difference, find_models, input_sets, model_parser
from graphwright.frontends.onnx.surgery import graphs
from graphwright.runtime.frameworks import onnxruntime
from graphwright.runtime.runner import RunOptions

MATTERS = 0.01
"""A fault matters if it moves an output by this share of its largest value, on real inputs."""
_ATTEMPTS_PER_WAY = 30
_SUFFIXES = {"onnx": ".onnx", "ir": ".gw"}


@dataclass(frozen=True)
class Result:
    way: str
    moved: float
    status: str

    @property
    def is_missed(self) -> bool:
        return self.moved >= MATTERS and self.status == "verified"


def spoil(model: onnx.ModelProto, random: np.random.Generator) -> str:
    """Change one weight or attribute in place, in any branch, and say how."""
    inner = list(graphs(model.graph))
    nodes = [node for graph in inner for node in graph.node]
    tensors = [(x.name, x) for graph in inner for x in graph.initializer]
    tensors += [(n.output[0], a.t) for n in nodes for a in n.attribute if a.HasField("t")]
    kinds = AttributeProto.FLOAT, AttributeProto.INT, AttributeProto.INTS
    attributes = [(n, a) for n in nodes for a in n.attribute if a.type in kinds]
    if attributes and random.random() < 0.4:
        node, attribute = attributes[random.integers(len(attributes))]
        return f"{node.op_type} {node.output[0]}: {_spoil_attribute(attribute, random)}"
    name, tensor = tensors[random.integers(len(tensors))]
    array = np.array(numpy_helper.to_array(tensor))
    how = _spoil_array(array.reshape(array.shape or 1), random) if array.size else "nothing"
    tensor.CopyFrom(numpy_helper.from_array(array, tensor.name))
    return f"{name}: {how}"


def _spoil_attribute(attribute: AttributeProto, random: np.random.Generator) -> str:
    if attribute.type == AttributeProto.FLOAT:
        attribute.f *= float(random.choice([0.5, 1.1, 10, 1000]))
    elif attribute.type == AttributeProto.INT:
        attribute.i += int(random.choice([-1, 1]))
    elif len(attribute.ints) > 1:  # The sum stays, so that padding keeps the shape.
        place = int(random.integers(len(attribute.ints) // 2))
        attribute.ints[place] += 1
        attribute.ints[place + len(attribute.ints) // 2] -= 1
    return f"{attribute.name} = {onnx.helper.get_attribute_value(attribute)}"


def _spoil_array(x: Any, random: np.random.Generator) -> str:
    row, item = int(random.integers(len(x))), np.unravel_index(random.integers(x.size), x.shape)
    ways: dict[str, tuple[Any, Callable[[], Any]]] = {
        "zeroed": (..., lambda: 0),
        "reversed": (..., lambda: x[..., ::-1].copy()),
        f"row {row} zeroed": (row, lambda: 0),
        "one item raised": (item, lambda: np.add(x[item], 1, dtype=x.dtype)),
    }
    if x.dtype.kind == "f":
        ways |= {"scaled by 1.05": (..., lambda: x * 1.05), "negated": (..., lambda: -x)}
    how = list(ways)[random.integers(len(ways))]
    x[ways[how][0]] = ways[how][1]()
    return how


def status_of(call: Callable[..., Any], *arguments: Any) -> str:
    try:
        return str(call(*arguments).status)
    except gw.MismatchError:
        return "mismatch"
    except gw.GraphwrightError as error:
        return "not verified" if str(error).startswith("not verified") else "refused"


def trials(path: Path, sets: Sequence[dict[str, Any]], ways: int, seed: int) -> Iterator[Result]:
    """A result for each of ``ways`` spoiled models that ONNX Runtime runs with other results."""
    original, random = onnx.load(path), np.random.default_rng(seed)
    expected, noise = _outputs(path, sets), _outputs(path, sets)
    is_steady = [difference(*pair) == 0 for pair in zip(noise, expected)]
    with tempfile.TemporaryDirectory() as folder:
        for attempt in range(_ATTEMPTS_PER_WAY * ways):
            model, spoiled = deepcopy(original), Path(folder, f"{attempt}.onnx")
            way = spoil(model, random)
            onnx.save(model, spoiled)
            try:
                outputs = zip(_outputs(spoiled, sets), expected, is_steady)
            except Exception:  # It is no longer a model.
                spoiled.unlink()
                continue
            moved = max((difference(a, b) for a, b, steady in outputs if steady), default=np.inf)
            if moved:
                yield Result(way, moved, status_of(gw.verify, path, spoiled))
                ways -= 1
            spoiled.unlink()
            if not ways:
                return


def _outputs(path: Path, sets: Sequence[dict[str, Any]]) -> list[Any]:
    """From ONNX Runtime in a worker process, since a spoiled model can crash it."""
    runner = onnxruntime.start(path, list(sets[0]), RunOptions(threads=1))
    return [output for inputs in sets for output in runner.run([inputs[x] for x in sets[0]])]


def main() -> int:
    parser = model_parser(__doc__)
    parser.add_argument("--ways", type=int, default=25, help="spoiled models for each model")
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--to", action="append", default=[], help="also convert to this target")
    arguments = parser.parse_args()
    results: list[Result] = []
    conversions: Counter[str] = Counter()
    for path in find_models(arguments.folder, arguments.names):
        for result in trials(path, input_sets(path), arguments.ways, arguments.seed):
            results.append(result)
            mark = " MISSED" * result.is_missed
            print(f"{path.stem} {result.way}: moved {result.moved:.1e}, {result.status}{mark}")
        for to in arguments.to:
            with tempfile.TemporaryDirectory() as folder:
                dest = Path(folder, f"model{_SUFFIXES.get(to, '')}")
                statuses = [status_of(gw.convert, path, dest, to), status_of(gw.verify, path, dest)]
            conversions.update(statuses)
            print(f"{path.stem} unspoiled, to {to}: convert and verify say {statuses}")
    for label, matters in (("by 1% or more", True), ("by less", False)):
        counts = Counter(x.status for x in results if (x.moved >= MATTERS) == matters)
        print(f"{counts.total()} faults moved an output {label}: {dict(counts)}")
    print(f"{conversions.total()} verdicts on unspoiled conversions: {dict(conversions)}")
    return int(any(result.is_missed for result in results) or "mismatch" in conversions)


if __name__ == "__main__":
    sys.exit(main())
