"""One HTML file with a model's graph, its figures and its PyTorch source.

The page lays the graph out as modules fold, with dagre, which is copied into it from its package.
All text from the model travels as JSON, and the scripts only ever show it as text.
"""

from __future__ import annotations

import shlex
from importlib.resources import files
from typing import Any

import numpy as np

from graphwright.emitters.pytorch.listing import Link
from graphwright.emitters.templates import render
from graphwright.inspection import report, wording
from graphwright.inspection.boxes import Box, box_tree
from graphwright.inspection.modules import is_shown, taken_by
from graphwright.inspection.source import Source
from graphwright.inspection.survey import Survey
from graphwright.ir import Graph, Node, Value
from graphwright.outputs.seals import BLANK_SEAL
from graphwright.outputs.staging import Destination, staged
from graphwright.text import one_line

_LONGEST_TEXT = 200
_MOST_ITEMS = 8
"""A constant with more items is described, not written out."""


def write_page(survey: Survey, source: Source, destination: Destination) -> None:
    with staged(destination) as stage:
        page = render(
            "inspect/page.html.jinja",
            title=one_line(survey.title),
            model=_Describer(survey, source).model(),
            dagre=files("xstatic.pkg.dagre").joinpath("data/dagre.js").read_text("utf-8"),
            seal=BLANK_SEAL.decode(),
        )
        stage.path.write_bytes(page.rstrip().encode())
        stage.finish()
        stage.commit()


class _Describer:
    """What the scripts read. Boxes refer to each other by their places in one list."""

    def __init__(self, survey: Survey, source: Source) -> None:
        self._survey, self._source, self._listing = survey, source, source.listing
        self._boxes = list(box_tree(survey.graph, survey.root, survey.names).walk())
        self._places = {box: index for index, box in enumerate(self._boxes)}
        self._makers: dict[Value, int] = {}
        self._leaves: dict[Node, int] = {}
        for box, index in self._places.items():
            if box.port is None and not box.children:
                self._leaves.update(dict.fromkeys(box.nodes, index))
                self._makers.update((v, index) for node in box.nodes for v in node.outputs)
            elif box.port is not None and box.kind == "input":
                self._makers[box.port] = index
        graph = survey.graph
        outermost = [*graph.inputs, *(value for node in graph.nodes for value in node.outputs)]
        self._cuts = survey.activations.intersection(outermost)

    def model(self) -> dict[str, Any]:
        survey = self._survey
        return {
            "boxes": list(map(self._box, self._boxes)),
            "totals": list(report.totals(survey).items()),
            "notes": list(filter(None, [survey.basis(), *survey.caveats()])),
            "source": self._listing.lines,
            "links": [x for x in map(self._link, self._listing.links) if x["leaves"]],
            "refusal": self._source.refusal,
        }

    def _link(self, link: Link) -> dict[str, Any]:
        leaves = sorted(self._leaves[node] for node in link.nodes if node in self._leaves)
        return {"role": link.role, "lines": link.lines, "instance": link.instance, "leaves": leaves}

    def _box(self, box: Box) -> dict[str, Any]:
        survey = self._survey
        described: dict[str, Any] = {
            "label": one_line(box.label),
            "name": one_line(box.name),
            "kind": one_line(box.kind),
            "children": [self._places[child] for child in box.children],
        }
        result = box.port or survey.result(box.nodes)
        if result is not None:
            described["shape"] = self._shape(result)
        if box.port is not None:
            side = "outputs" if box.kind == "input" else "inputs"
            return described | {"family": "port", side: [self._value(box.port)]}
        figures = survey.figures(box.nodes)
        described["figures"] = report.figure_texts(figures)
        described["layer"] = self._source.name_of(box.nodes)
        described["macs"] = figures.macs
        if survey.totals.whole_macs:
            described["share"] = round(figures.macs / (survey.totals.macs or 1), 4)
        if box.children or not box.nodes:
            return described | {"family": "module"}
        return described | self._node(box.nodes[0])

    def _node(self, node: Node) -> dict[str, Any]:
        attributes = [
            (key, _clipped(str(attr)))
            for key, attr in node.attrs.items()
            if attr is not None and not isinstance(attr, Graph)
        ]
        return {
            "family": self._family(node),
            "origin": one_line(node.origin.name),
            "attributes": attributes,
            "inputs": list(map(self._value, taken_by(node))),
            "outputs": list(map(self._value, node.outputs)),
        }

    def _family(self, node: Node) -> str:
        """What decides its colour."""
        figures = self._survey.figures([node])
        if figures.macs or not figures.whole_macs:
            return "product"
        if node.subgraphs:
            return "control"
        if not self._survey.parameters.keys().isdisjoint(node.operands):
            return "weighted"
        return "moving" if node.op.moves_items or node.kind in ("Cast", "Dims") else "arithmetic"

    def _value(self, value: Value) -> dict[str, Any]:
        survey = self._survey
        note = ""
        if value in survey.parameters:
            note = "parameter"
        elif value.data is not None and value.data.size <= _MOST_ITEMS:
            note = "= " + " ".join(np.array2string(value.data, separator=", ").split())
        elif value.data is not None:
            note = "constant"
        elif value.producer is not None and not is_shown(value.producer):
            sizes = (wording.size_text(x, survey.tally.size(x)) for x in value.dims or ())
            note = f"= [{', '.join(sizes)}]"
        name = survey.names.get(value, value.name)
        now = survey.tally.type_of(value)
        described = {
            "name": one_line(self._listing.weights.get(value, name)),
            "type": one_line(wording.named_type_text(value.type, now)),
            "note": _clipped(note),
            "maker": self._makers.get(value),
        }
        if self._listing.weights.get(value, name) != name:
            described["stored"] = one_line(name)
        if self._shape(value) != wording.shape_text(now):
            described["here"] = one_line(wording.shape_text(now))
        if value in self._cuts:
            described["argument"] = shlex.quote(name)
        return described

    def _shape(self, value: Value) -> str:
        return one_line(wording.named_shape_text(value.type, self._survey.tally.type_of(value)))


def _clipped(text: str) -> str:
    return one_line(text[:_LONGEST_TEXT]) + ("..." if len(text) > _LONGEST_TEXT else "")
