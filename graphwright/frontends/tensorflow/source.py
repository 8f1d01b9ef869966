"""Frozen graphs and SavedModels as sources."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np

from graphwright.errors import GraphwrightError, UnsupportedError
from graphwright.frontends.common.cutting import narrowed, refuse_unread, split_shapes
from graphwright.frontends.common.layers import recover_layers
from graphwright.frontends.common.refusals import check_input_names
from graphwright.frontends.common.shapes import by_input
from graphwright.frontends.common.source import ReadOptions, Source
from graphwright.frontends.tensorflow import ports
from graphwright.frontends.tensorflow.cutting import PLACEHOLDERS, Part, Whole
from graphwright.frontends.tensorflow.files import read, reporting_damage
from graphwright.frontends.tensorflow.importer import KNOWN_OPS
from graphwright.frontends.tensorflow.loading import load
from graphwright.frontends.tensorflow.nodes import VARIABLES, Ref
from graphwright.frontends.tensorflow.pruning import pruned
from graphwright.frontends.tensorflow.survey import survey
from graphwright.frontends.tensorflow.variables import Variables
from graphwright.ir import TensorType, dims
from graphwright.ir.names import unknown_name
from graphwright.ir.passes.cut import is_plain
from graphwright.ir.passes.frozen_sizes import refuse_frozen_sizes
from graphwright.ir.passes.resize_inputs import refuse_built_in_sizes
from graphwright.ir.types import BOOL, Array
from graphwright.runtime.casting import as_array
from graphwright.runtime.extras import UnavailableError
from graphwright.runtime.frameworks import tensorflow
from graphwright.runtime.runner import FunctionRunner, Runner, RunOptions


class TensorFlowSource(Source):
    """The part of a model that ``options`` ask for, whose cuts all name tensors of the file."""

    def __init__(self, whole: Whole, options: ReadOptions) -> None:
        self._whole, self._stored = whole, Variables(whole.model)
        self.label = whole.model.title
        starts = {name: ref for name in options.inputs if (ref := whole.find(name))}
        ends = {x: ref for x in options.outputs if (ref := whole.find(x, is_output=True))}
        part = whole.part(starts | self._unlisted(options.fix, starts), ends)
        refuse_unread(options.inputs, part.inputs)
        self._part = part
        try:
            self._feeds, changes = self._choose_feeds(part, options)
        except GraphwrightError as error:  # The ops that we lack come first.
            missing = survey(part.nodes, whole.model.library).refusal(KNOWN_OPS, self.label)
            raise missing or error from None
        self._loaded = load(whole.model, part, self._feeds, self._stored)
        self.graph = self._loaded.graph
        self._refuse_old_sizes(changes)
        recover_layers(self.graph)
        self.files = [whole.model.path, *self._stored.files]
        plain = (x.name for x in whole.nodes.values() if x.op in PLACEHOLDERS and options.cuts)
        self.dropped = {*whole.inputs, *plain} - set(self.ports.input_names)
        self.dropped |= {x for x, feed in self._feeds.items() if not isinstance(feed, TensorType)}
        self.notes = self._defaults()

    def _unlisted(self, names: Mapping[str, Any], starts: Mapping[str, Ref]) -> dict[str, Ref]:
        """The placeholders among ``names`` that would otherwise keep their defaults."""
        nodes, listed = self._whole.nodes, {*self._whole.inputs.values(), *starts.values()}
        found = (nodes[name] for name in names if name in nodes and Ref(name) not in listed)
        return {x.name: Ref(x.name) for x in found if x.op == "PlaceholderWithDefault"}

    def _choose_feeds(
        self, part: Part, options: ReadOptions
    ) -> tuple[dict[str, TensorType | Array], list[tuple[str, int, int]]]:
        """What each input is, and the fixed sizes that ``--shape`` changes."""
        free = [name for name in part.inputs if name not in options.fix]
        shapes = by_input(options.shapes, list(options.inputs) or free)
        check_input_names(shapes, part.inputs)
        taken = {size for x in shapes.values() for size in x.dims if isinstance(size, str)}
        feeds: dict[str, TensorType | Array] = {}
        changes = []
        for name, ref in part.fed.items():
            known, given = self._declared(ref, options), shapes.get(name)
            value = options.fix.get(name)
            is_number = isinstance(value, int | float | np.generic) and known.dtype is not None
            if is_number and not (given.dims if given else known.sizes):
                value = bool(value) if known.dtype == BOOL and value in (0, 1) else value
                assert known.dtype is not None
                feeds[name] = as_array(value, known.dtype, f"--fix: the input {name!r}")
                continue
            if value is not None and known.sizes is None:
                known = known._replace(sizes=np.shape(value))
            feeds[name] = ports.input_type(name, known, given, taken)
            for axis, (old, new) in enumerate(zip(known.sizes or (), given.dims if given else ())):
                if isinstance(old, int) and old != new:
                    changes.append((name, axis, old))
        return feeds, changes

    def _declared(self, ref: Ref, options: ReadOptions) -> ports.Declared:
        """A tensor inside the graph has the type that the part before it gives."""
        whole = self._whole
        known = ports.declared(whole, ref)
        if whole.nodes[ref.node].op in PLACEHOLDERS or ref in whole.inputs.values():
            return known
        with suppress(GraphwrightError):
            head = whole.part({}, {"": ref})
            shapes = {k: x for k, x in options.shapes.items() if k in head.inputs}
            feeds, _ = self._choose_feeds(head, ReadOptions(shapes))
            y = load(whole.model, head, feeds, self._stored).graph.outputs[0]
            if not y.has_rank:
                return known._replace(dtype=y.dtype)
            sizes = (dims.label(size) if is_plain(size) else None for size in y.shape)
            return ports.Declared(y.dtype, tuple(sizes))
        return known

    def _refuse_old_sizes(self, changes: list[tuple[str, int, int]]) -> None:
        """The model is read again with the changed sizes free, to see what depends on them."""
        if not changes:
            return
        refuse_built_in_sizes(self.graph, changes)
        feeds = dict(self._feeds)
        for name, axis, old in changes:
            sizes = list(feeds[name].shape or ())
            if isinstance(sizes[axis], int):
                sizes[axis] = dims.symbol(f"{old} made {sizes[axis]}")
            feeds[name] = TensorType(feeds[name].dtype, tuple(sizes))
        try:
            free = load(self._whole.model, self._part, feeds, self._stored).graph
        except GraphwrightError:
            free = self.graph
        refuse_frozen_sizes(free, changes)

    def _defaults(self) -> list[str]:
        free = {x: ref for x, ref in self._part.fed.items() if x not in self.dropped}
        defaults = {name: ports.default_of(self._whole, ref) for name, ref in free.items()}
        return [
            f"the input {name!r} has a default in TensorFlow. To make that a constant, "
            f"add --fix {name}={str(default.item()).lower()}"
            for name, default in defaults.items()
            if default is not None and default.ndim == 0 and default.dtype != object
        ]

    @cached_property
    def _program(self) -> tensorflow.Program:
        model, part, found = self._whole.model, self._part, self._loaded.survey
        if unknown := sorted(found.ops.keys() - KNOWN_OPS):
            raise UnavailableError(
                f"TensorFlow was not given the graph, as an unused branch has {unknown[0]}"
            )
        dtypes = {argument: self._feeds[name].dtype for name, argument in part.inputs.items()}
        variables = [node for node in part.nodes.values() if node.op in VARIABLES]
        return tensorflow.Program(
            pruned(model, part.nodes, found.functions, dtypes),
            list(part.inputs.values()),
            list(map(str, part.outputs.values())),
            part.effects,
            str(model.checkpoint.absolute()),
            {node.name: self._stored.key(node) for node in variables},
            [node.name for node in self._loaded.state],
        )

    @property
    def loads_in_worker(self) -> bool:
        return True

    def runner(self, options: RunOptions) -> Runner:
        """A runner that keeps the state itself if it is given none."""
        call = tensorflow.start(self._program, options)

        def run(inputs: Sequence[Any]) -> list[Any]:
            rest = iter(inputs)
            fed = [next(rest) if isinstance(x, TensorType) else x for x in self._feeds.values()]
            return call(fed, list(rest))

        return FunctionRunner(run, tensorflow.NAME)

    def run_stream(self, calls: Sequence[Sequence[Any]]) -> list[list[Any]] | None:
        if not self.graph.state:
            return None
        try:
            runner = self.runner(RunOptions())
        except UnavailableError:
            return None
        return [runner.run(inputs)[: len(self._part.outputs)] for inputs in calls]


def open(spec: str, options: ReadOptions) -> Source:
    model, names = read(Path(spec), options.signature), [*options.inputs, *options.outputs]
    with reporting_damage(model.title):
        whole = Whole(model, names)
        if not (unknown := [name for name in names if whole.find(name) is None]):
            return TensorFlowSource(whole, options)
        own, new = split_shapes(options)
        try:  # The name may be that of a module, which only the converted graph has.
            source = TensorFlowSource(whole, replace(options, inputs=(), outputs=(), shapes=own))
        except UnsupportedError:
            raise unknown_name(unknown[0], whole.nodes) from None
    return narrowed(source, replace(options, shapes=new))
