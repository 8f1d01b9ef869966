"""``--input``, ``--output`` and ``--shape`` for ONNX, applied before the model is imported.

What is cut off may then hold any operator, and ONNX Runtime can run what is left.
"""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from copy import deepcopy
from dataclasses import replace
from functools import cache

from onnx import ModelProto

from graphwright.errors import GraphwrightError, InputError, UnsupportedError
from graphwright.frontends.common.cutting import narrowed, refuse_unread, split_shapes
from graphwright.frontends.common.locating import Locator
from graphwright.frontends.common.shapes import ShapeSpec, by_input
from graphwright.frontends.common.source import ReadOptions, Source
from graphwright.frontends.onnx import surgery
from graphwright.frontends.onnx.blocks import graph_block
from graphwright.frontends.onnx.declarations import declared_state
from graphwright.frontends.onnx.scopes import Scopes
from graphwright.ir import Graph, TensorType
from graphwright.ir.modules import Request, Work, module_calls, module_paths
from graphwright.ir.names import unknown_name
from graphwright.ir.passes.cut import is_plain
from graphwright.ir.passes.frozen_sizes import refuse_frozen_sizes
from graphwright.ir.passes.resize_inputs import Changes, refuse_built_in_sizes

Opener = Callable[[ModelProto], Source]


def open_edited(model: ModelProto, options: ReadOptions, open_model: Opener) -> Source:
    """The source that ``open_model`` makes of ``model``, once that is cut and reshaped in place."""
    own_shapes, new_shapes = split_shapes(options)
    changes = _reshape(model, by_input(own_shapes, surgery.input_names(model)))
    whole, notes = cache(lambda: open_model(model)), list[str]()
    starts, ends = (
        _find(model, names, whole, notes) for names in (options.inputs, options.outputs)
    )
    if starts is None or ends is None:
        _refuse_old_sizes(model, whole().graph, changes, open_model)
        return narrowed(whole(), replace(options, shapes=new_shapes))

    offered = {*surgery.input_names(model), *starts}
    new_shapes = by_input(new_shapes, list(starts))
    if starts or ends:
        surgery.name_values(model, starts, ends)
        ends = _with_state(model, starts, ends) if ends else ends
        needed, _ = surgery.reach(model, starts, list(ends))
        refuse_unread(options.inputs, needed.intersection(starts))
        starts = {name: value for name, value in starts.items() if name in needed}
        types = {name: _describe(model, name, new_shapes.get(name), open_model) for name in starts}
        checks, lost = _checks_within(model, list(starts), list(ends))
        notes += [f"this is no longer checked: {text}" for text in lost if starts]
        surgery.cut(model, types, list(ends), checks)
    changes += _reshape(model, new_shapes)
    source = open_model(model)
    if not (changes or starts or ends):
        return source
    _refuse_old_sizes(model, source.graph, changes, open_model)
    source.notes = notes
    if starts and len(source.graph.inputs) > len(starts):
        # The old inputs may be read for their sizes alone, which the new ones can tell.
        source = narrowed(source, ReadOptions(inputs=list(starts)))
    source.dropped = offered - {value.name for value in source.graph.inputs}
    return source


def _with_state(model: ModelProto, starts: dict[str, str], ends: dict[str, str]) -> dict[str, str]:
    """``ends``, and the outputs that carry on the state which the part before them reads."""
    state = declared_state(model)
    while state:
        needed, _ = surgery.reach(model, starts, list(ends))
        more = {x.output: x.output for x in state if x.input in needed and x.output not in ends}
        if not more:
            break
        ends = ends | more
    return ends


def _checks_within(
    model: ModelProto, starts: Sequence[str], ends: Sequence[str]
) -> tuple[list[str], list[str]]:
    """The results of the checks that a cut keeps, and the messages of those that it loses.

    It keeps those before its last node, or all if it goes on to the end, that need no other input.
    """
    needed, nodes = surgery.reach(model, starts, ends)
    spare = set(surgery.input_names(model)) - needed
    last = max(nodes, default=0) if ends else len(model.graph.node)
    before = {name for node in model.graph.node[:last] for name in node.output}
    kept, lost = [], []
    for step in graph_block(model.graph).steps:
        if step.checks and before.intersection(step.outputs):
            if spare & surgery.reach(model, starts, step.outputs)[0]:
                lost += [check.message for check in step.checks]
            else:
                kept += step.outputs
    return kept, lost


def _refuse_old_sizes(
    model: ModelProto, graph: Graph, changes: Changes, open_model: Opener
) -> None:
    """Refuse ``model``, which gave ``graph``, if it holds a number made from a size that changed.

    It is read again with those sizes free, which shows the axes that depend on them.
    """
    refuse_built_in_sizes(graph, changes)
    free = deepcopy(model) if changes else model
    shapes = {info.name: info.type.tensor_type.shape for info in free.graph.input}
    changes = [change for change in changes if change[0] in shapes]
    for name, axis, old in changes:
        size = shapes[name].dim[axis]
        if size.HasField("dim_value"):
            size.dim_param = f"{old} made {size.dim_value}"
    if changes:
        source = open_model(free)
        refuse_frozen_sizes(graph if source.unreadable else source.graph, changes)


def _reshape(model: ModelProto, shapes: Mapping[str, ShapeSpec]) -> Changes:
    """Give inputs these shapes, and list the fixed sizes that this changes."""
    before = {name: surgery.declared(model, name)[0] or () for name in shapes}
    if shapes:
        surgery.reshape_inputs(model, {name: (s.dims, s.dtype) for name, s in shapes.items()})
    return [
        (name, axis, old)
        for name, sizes in before.items()
        for axis, (old, new) in enumerate(zip(sizes, shapes[name].dims))
        if isinstance(old, int) and old != new
    ]


def _find(
    model: ModelProto, names: Sequence[str], whole: Callable[[], Source], notes: list[str]
) -> dict[str, str] | None:
    """The values that ``names`` stand for, by what to call each; None if only the IR has one."""
    defined = surgery.defined(model.graph) if names else set()
    found: dict[str, str] = {}
    for name in names:
        found |= {name: name} if name in defined else _find_elsewhere(model, name, whole, notes)
    return found if defined.issuperset(found.values()) else None


def _find_elsewhere(
    model: ModelProto, name: str, whole: Callable[[], Source], notes: list[str]
) -> dict[str, str]:
    """Look among the modules that the file records, and then in the imported graph."""
    block, request = graph_block(model.graph), Request.parse(name)
    scopes = Scopes(block)
    works = [
        Work(scopes.of(step), () if step.op_type in ("Shape", "Size") else step.reads, step.outputs)
        for step in block.steps
    ]
    if calls := module_calls(request.path, works, block.inputs, block.outputs):
        return request.choose(calls, notes)
    try:
        locator = Locator(whole().graph)
    except UnsupportedError:
        modules = module_paths(work.scope for work in works)
        raise unknown_name(name, surgery.defined(model.graph) | modules) from None
    found = {label: value.name for label, value in locator.find(name).items()}
    notes += locator.notes
    return found


def _describe(
    model: ModelProto, name: str, given: ShapeSpec | None, open_model: Opener
) -> surgery.Description:
    """The type of a value that becomes an input: as inferred, or else as declared or given."""
    head = deepcopy(model)
    surgery.cut(head, {}, [name])
    try:
        type_ = open_model(head).graph.outputs[0].type
    except GraphwrightError:
        type_ = None
    if isinstance(type_, TensorType) and type_.shape is not None:
        plain = [size if is_plain(size) else None for size in type_.shape]
        return [n if isinstance(n, int | None) else n.name for n in plain], type_.dtype
    dims, dtype = surgery.declared(model, name)
    dtype = type_.dtype if isinstance(type_, TensorType) else dtype
    if given is not None:
        dims, dtype = given.dims, dtype if given.dtype is None else given.dtype
    if dims is None or dtype is None:
        raise InputError(
            f"the shape and dtype of {name!r} are not known. "
            f"Give them as in --shape {name}=batch,64:float32"
        )
    return dims, dtype
