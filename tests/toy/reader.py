"""Reads and runs ``.chain`` files, whose first line is the vector's length."""

from pathlib import Path

import numpy as np

from graphwright.frontends.common.cutting import narrowed
from graphwright.frontends.common.source import Source
from graphwright.ir import Graph, TensorType, bind, building
from graphwright.runtime.runner import FunctionRunner

FUNCTIONS = {"Neg": np.negative, "Tanh": np.tanh, "Abs": np.abs}


class ChainSource(Source):
    def __init__(self, path):
        self.label, self.files = path.name, [path]
        self.length, *self.kinds = path.read_text().partition("sha256:")[0].split()

    def read(self):
        graph = Graph()
        x = graph.add_input("x", TensorType(np.dtype(np.float32), (int(self.length),)))
        with building(graph, near=graph.inputs):
            for kind in self.kinds:
                x = bind(kind, x)
        graph.set_outputs([x], ["y"])
        return graph

    def runner(self, options):
        def run(inputs):
            (x,) = inputs
            for kind in self.kinds:
                x = FUNCTIONS[kind](x)
            return [x]

        return FunctionRunner(run, "the toy runtime")


def open(spec, options):
    return narrowed(ChainSource(Path(spec)), options)
