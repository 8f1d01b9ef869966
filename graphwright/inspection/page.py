"""One HTML file with a model's graph, its figures and its PyTorch source.

The page lays the graph out as modules fold, with dagre, which is copied into it from its package.
All text from the model travels as JSON, and the scripts only ever show it as text.
"""

from __future__ import annotations

from importlib.resources import files
from typing import Any

import numpy as np

from graphwright.emitters.pytorch.listing import Listing, listing
from graphwright.emitters.templates import render
from graphwright.errors import GraphwrightError
from graphwright.inspection import report, wording
from graphwright.inspection.boxes import Box, box_tree
from graphwright.inspection.modules import is_shown, taken_by
from graphwright.inspection.survey import Survey
from graphwright.ir import Graph, Node, Value, dims
from graphwright.outputs.seals import BLANK_SEAL
from graphwright.outputs.staging import Destination, staged
from graphwright.text import one_line

_LONGEST_TEXT = 200
_MOST_ITEMS = 8
"""A constant with more items is described, not written out."""


def write_page(survey: Survey, destination: Destination) -> None:
    with staged(destination) as stage:
        page = render(
            "inspect/page.html.jinja",
            title=one_line(survey.title),
            model=_Describer(survey).model(),
            dagre=files("xstatic.pkg.dagre").joinpath("data/dagre.js").read_text("utf-8"),
            seal=BLANK_SEAL.decode(),
        )
        stage.path.write_bytes(page.rstrip().encode())
        stage.finish()
        stage.commit()


class _Describer:
    """What the scripts read. Boxes refer to each other by their places in one list."""

    def __init__(self, survey: Survey) -> None:
        self._survey = survey
        self._boxes = list(box_tree(survey.graph, survey.root, survey.names).walk())
        self._places = {box: index for index, box in enumerate(self._boxes)}
        self._makers: dict[Value, int] = {}
        for box, index in self._places.items():
            if box.port is None and not box.children:
                self._makers.update((v, index) for node in box.nodes for v in node.outputs)
            elif box.port is not None and box.kind == "input":
                self._makers[box.port] = index
        try:
            self._listing, self._refusal = listing(survey.graph), ""
        except GraphwrightError as error:
            self._listing, self._refusal = Listing([], {}), str(error)

    def model(self) -> dict[str, Any]:
        survey = self._survey
        return {
            "boxes": list(map(self._box, self._boxes)),
            "totals": list(report.totals(survey).items()),
            "notes": list(filter(None, [survey.basis(), *survey.caveats()])),
            "source": self._listing.lines,
            "refusal": self._refusal,
        }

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
            described["shape"] = wording.shape_text(survey.tally.type_of(result))
        if box.port is not None:
            side = "outputs" if box.kind == "input" else "inputs"
            return described | {"family": "port", side: [self._value(box.port)]}
        figures = survey.figures(box.nodes)
        described["figures"] = report.figure_texts(figures)
        described["share"] = round(figures.macs / (survey.totals.macs or 1), 4)
        if box.children or not box.nodes:
            outputs = [] if result is None else [self._value(result)]
            return described | {"family": "module", "outputs": outputs}
        return described | self._node(box.nodes[0])

    def _node(self, node: Node) -> dict[str, Any]:
        places = self._listing.places.get(node, [])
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
            "computed": sorted({line for place in places for line in place.computed}),
            "declared": sorted({line for place in places for line in place.declared}),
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
            sizes = (dims.label(survey.tally.size(dim)) for dim in value.dims or ())
            note = f"= [{', '.join('?' if size is None else str(size) for size in sizes)}]"
        return {
            "name": one_line(survey.names.get(value, value.name)),
            "type": one_line(wording.type_text(survey.tally.type_of(value))),
            "note": _clipped(note),
            "maker": self._makers.get(value),
        }


def _clipped(text: str) -> str:
    return one_line(text[:_LONGEST_TEXT]) + ("..." if len(text) > _LONGEST_TEXT else "")
