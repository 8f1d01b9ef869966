"""TFLite files as sources."""

from __future__ import annotations

from pathlib import Path

from graphwright.frontends.common.cutting import narrowed
from graphwright.frontends.common.layers import recover_layers
from graphwright.frontends.common.roles import assign_roles
from graphwright.frontends.common.source import ReadOptions, Source
from graphwright.frontends.tflite.importer import Importer
from graphwright.frontends.tflite.reader import read
from graphwright.ir import Graph, TensorType, building, dims
from graphwright.runtime.frameworks import litert
from graphwright.runtime.runner import Runner, RunOptions


class TFLiteSource(Source):
    """A ``.tflite`` file."""

    def __init__(self, path: Path, options: ReadOptions) -> None:
        self.label, self.files, self.model = path.name, [path], read(path)

    def read(self) -> Graph:
        main, graph = self.model.subgraphs[0], Graph(self.files[0].stem)
        signature = next(iter(self.model.signatures.values()), None)
        ports = {**signature.inputs, **signature.outputs} if signature else {}
        names = {tensor: name for name, tensor in ports.items()}
        for x in main.inputs:
            sizes = (
                n if n >= 0 else dims.symbol(f"size_{i}" if i else "batch")
                for i, n in enumerate(x.signature)
            )
            assert x.dtype is not None
            graph.add_input(names.get(x, x.name), TensorType(x.dtype, tuple(sizes)))
        with building(graph, near=graph.inputs):
            given = dict(zip(main.inputs, graph.inputs))
            results = Importer(self.model).run(main.operators, given, main.outputs)
        graph.set_outputs(results, [names.get(y, y.name) for y in main.outputs])
        assign_roles(graph)
        recover_layers(graph)
        return graph

    @property
    def loads_in_worker(self) -> bool:
        return True

    def runner(self, options: RunOptions) -> Runner:
        return litert.start(self.files[0], self.ports.input_names, options)


def open(spec: str, options: ReadOptions) -> Source:
    return narrowed(TFLiteSource(Path(spec), options), options)
