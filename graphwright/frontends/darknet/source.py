"""Darknet's pairs of files as sources."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from graphwright.errors import InputError, ModelError
from graphwright.frontends.common.cutting import narrowed, split_shapes
from graphwright.frontends.common.shapes import by_input
from graphwright.frontends.common.source import CutPoint, ReadOptions, Source
from graphwright.frontends.darknet import oracle
from graphwright.frontends.darknet.cfg import read_cfg
from graphwright.frontends.darknet.importer import INPUT, load
from graphwright.frontends.darknet.weights import Weights
from graphwright.runtime.extras import UnavailableError
from graphwright.runtime.runner import Runner, RunOptions


class DarknetSource(Source):
    """A cfg with its weights. ``path`` is either of them."""

    def __init__(self, path: Path, options: ReadOptions) -> None:
        own_shapes, self.new_shapes = split_shapes(options)
        shapes = by_input(own_shapes, [INPUT])
        if unknown := shapes.keys() - {INPUT}:
            raise InputError(f"the model has no input {min(unknown)!r}. Its input is {INPUT!r}")
        if _is_cfg(path):
            cfg, sections = path, read_cfg(path)
            self._weights = options.weights or _beside(path)
            weights = Weights(self._weights)
        elif options.weights:
            raise InputError(f"--weights goes with the cfg, and {path} is itself the weights")
        else:
            self._weights, weights = path, Weights(path)
            sections = read_cfg(cfg := _beside(path))
        shape = (shapes | by_input(self.new_shapes, options.inputs)).get(INPUT)
        marked = {*options.inputs, *options.outputs}
        self._network = load(path.stem, sections, weights, shape, marked)
        self.label, self.files, self.graph = path.name, [cfg, self._weights], self._network.graph

    @property
    def loads_in_worker(self) -> bool:
        return True

    def runner(self, options: RunOptions) -> Runner:
        return oracle.start(self._network, self._weights, self.graph.output_names, options)

    def part_runner(
        self, fed: Sequence[CutPoint], wanted: Sequence[CutPoint], options: RunOptions
    ) -> Runner:
        if fed:
            raise UnavailableError("OpenCV cannot start in the middle of a network")
        names = [self.graph.output_names[x] if isinstance(x, int) else x[0] for x in wanted]
        return oracle.start(self._network, self._weights, names, options)


def _is_cfg(path: Path) -> bool:
    return path.suffix.lower() != ".weights"


def companions(path: Path) -> list[str]:
    return [path.with_suffix(".weights" if _is_cfg(path) else ".cfg").name]


def _beside(path: Path) -> Path:
    if not (other := path.with_name(*companions(path))).exists():
        form = f"{path} --weights FILE" if _is_cfg(path) else f"NET.cfg --weights {path}"
        raise ModelError(f"{path} needs {other.name} beside it. For another name, write {form}")
    return other


def open(spec: str, options: ReadOptions) -> Source:
    whole = DarknetSource(Path(spec), options)
    return narrowed(whole, replace(options, shapes=whole.new_shapes))
