"""Make a Core ML package from an ONNX file, by way of PyTorch source and Apple's coremltools.

    python examples/core_ml.py model.onnx Model.mlpackage --shape x=1..8,3,48,192

An input with free sizes needs a --shape, in which LOW..HIGH keeps a size free within that range.
An input that chooses a branch needs its value, as in --fix sr=16000.

The PyTorch source is verified against the ONNX file. The package is not: Core ML runs only on
Apple's systems, so on Linux it can be written but not run.
"""

import argparse
import json
import runpy
import sys
import tempfile
from pathlib import Path

import coremltools as ct
import numpy as np
import torch

import graphwright as gw


def parse_shape(text):
    """The lowest and the highest size of each axis: x=1..8,3 gives ("x", [(1, 8), (3, 3)])."""
    name, _, sizes = text.rpartition("=")
    bounds = [size.split("..") for size in sizes.split(",")]
    return name, [(int(ends[0]), int(ends[-1])) for ends in bounds]


def parse_value(text):
    name, _, value = text.rpartition("=")
    return name, json.loads(value)


def bounds_of(port, shapes):
    if port.name in shapes:
        return shapes[port.name]
    if not all(isinstance(size, int) for size in port.shape):
        sys.exit(f"the input {port.name} has free sizes: give them with --shape")
    return [(size, size) for size in port.shape]


def example(port, sizes):
    """Integers are ones, which suit a mask and an index alike."""
    if port.dtype.kind != "f":
        return torch.from_numpy(np.ones(sizes, port.dtype))
    return torch.from_numpy(np.random.default_rng(0).random(sizes).astype(port.dtype))


def input_type(port, bounds):
    sizes = [low if low == high else ct.RangeDim(low, high) for low, high in bounds]
    dtype = np.float32 if port.dtype.kind == "f" else np.int32  # Core ML has no int64.
    return ct.TensorType(port.name, shape=sizes or [1], dtype=dtype)


def to_core_ml(source, package, shapes, fix):
    known = {
        name: [low if low == high else f"size_{i}_{j}" for j, (low, high) in enumerate(bounds)]
        for i, (name, bounds) in enumerate(shapes.items())
    }
    graph = gw.load(source, shapes=known, fix=fix)
    if any(node.subgraphs for node in graph.nodes):
        sys.exit("a trace would keep one path of this model: settle it with --fix or --shape")
    with tempfile.TemporaryDirectory() as folder:
        print(gw.convert(source, Path(folder, "model"), to="pytorch", shapes=known, fix=fix))
        module = runpy.run_path(str(Path(folder, "model", "model.py")))["load"]()

    ports = [(port, bounds_of(port, shapes)) for port in graph.inputs]
    smallest = [example(port, [low for low, _ in bounds]) for port, bounds in ports]
    largest = [example(port, [high for _, high in bounds]) for port, bounds in ports]
    traced = torch.jit.trace(module, largest, check_trace=False)
    torch.testing.assert_close(traced(*smallest), module(*smallest))  # No free size was frozen.

    model = ct.convert(
        traced,
        inputs=[input_type(port, bounds) for port, bounds in ports],
        outputs=[ct.TensorType(name) for name in graph.output_names],
        minimum_deployment_target=ct.target.iOS18,
        compute_precision=ct.precision.FLOAT32,  # The default is float16.
        skip_model_load=True,
    )
    model.save(package)
    print(f"wrote {package}, which has not been run: that takes macOS or iOS")


parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
parser.add_argument("source")
parser.add_argument("package")
parser.add_argument("--shape", type=parse_shape, action="append", default=[])
parser.add_argument("--fix", type=parse_value, action="append", default=[])
arguments = parser.parse_args()
try:
    to_core_ml(arguments.source, arguments.package, dict(arguments.shape), dict(arguments.fix))
except gw.GraphwrightError as error:
    sys.exit(str(error))
