"""What a model says about itself, such as its class names. None of it affects a result."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field

from graphwright.errors import ModelError
from graphwright.ir.graph import Graph

METADATA_KEY = "graphwright.metadata"
"""The key under which a format without these fields, such as TFLite, keeps them as JSON."""


@dataclass(frozen=True)
class Metadata:
    """The fields of an ONNX model, under the names that ONNX Runtime gives most of them."""

    description: str = ""
    graph_description: str = ""
    domain: str = ""
    version: int = 0
    properties: Mapping[str, str] = field(default_factory=dict)

    def __post_init__(self) -> None:
        if not isinstance(self.properties, Mapping):
            raise ModelError("the metadata's properties must map names to texts")
        texts = [self.description, self.graph_description, self.domain]
        for text in (*texts, *self.properties, *self.properties.values()):
            if not isinstance(text, str) or text.encode(errors="replace").decode() != text:
                raise ModelError(f"the metadata is damaged: {text!r:.80} is not UTF-8 text")
        if type(self.version) is not int or not -(2**63) <= self.version < 2**63:
            raise ModelError(f"the model's version must be an int64, not {self.version!r:.80}")

    @classmethod
    def of(cls, graph: Graph) -> Metadata:
        return cls(graph.doc, graph.graph_doc, graph.domain, graph.version, graph.metadata)

    def attach(self, graph: Graph) -> None:
        graph.doc, graph.graph_doc = self.description, self.graph_description
        graph.domain, graph.version = self.domain, self.version
        graph.metadata = dict(self.properties)
