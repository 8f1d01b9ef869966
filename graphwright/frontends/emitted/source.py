"""What emitted folders share: they have ports and a runner, even if they give no graph."""

from __future__ import annotations

import re
from abc import abstractmethod
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import replace
from functools import cached_property
from pathlib import Path

from graphwright.errors import GraphwrightError, InputError, ModelError, UnsupportedError, describe
from graphwright.files import check_file
from graphwright.frontends.common.source import ReadOptions, Source
from graphwright.frontends.emitted import main_file
from graphwright.ir import Graph
from graphwright.ir.metadata import Metadata
from graphwright.ir.ports import PortRecord, Ports
from graphwright.ir.state import State, from_json
from graphwright.outputs import manifest, metadata, seals
from graphwright.runtime.extras import UnavailableError
from graphwright.runtime.importing import imported

TYPED_NAME = r"(.*): (\w+)\[([^\[\]]*)\]"
"""How a comment lists a port: ``image: float32[batch, 3]``."""


class EmittedSource(Source):
    """A folder whose code is in ``file``."""

    def __init__(self, spec: str, name: str) -> None:
        self.label, self.file = spec, main_file(spec, name)

    @cached_property
    def ports(self) -> Ports:
        if self.unreadable is None:
            return Ports.of(self.graph)
        with self.loading():
            return self.with_state(self.declared_ports())

    def recorded_state(self) -> list[State]:
        file = self.file.with_name(metadata.STATE_NAME)
        if not (file.is_file() and metadata.is_ours(file.parent, file.name)):
            return []
        return from_json(file.read_bytes(), str(file))

    def with_state(self, ports: Ports) -> Ports:
        """Comments may spell names in other ways, but there too the last ports are the state."""
        state = self.recorded_state()
        if replace(ports, state=state).state_fault():
            last = zip(ports.output_names[::-1], ports.input_names[::-1], state[::-1])
            state = [State(output, name, pair.first) for output, name, pair in last][::-1]
        return replace(ports, state=state)

    @abstractmethod
    def declared_ports(self) -> Ports:
        """The ports that the folder says it has."""

    @contextmanager
    def loading(self) -> Iterator[None]:
        """The user may have edited the code, so it can fail in any way."""
        try:
            yield
        except (UnavailableError, MemoryError):
            raise
        except (Exception, SystemExit) as error:
            raise ModelError(f"{self.label} does not load: {describe(error)}") from None


class PythonSource(EmittedSource):
    """A ``model.py`` that lists its ports in ``INPUTS`` and ``OUTPUTS``."""

    def __init__(self, spec: str, options: ReadOptions) -> None:
        super().__init__(spec, "model.py")
        self.files, self.options = python_files(self.file, options), options
        if b"INPUTS" not in self.file.read_bytes():
            raise ModelError(
                f"{self.file} has no INPUTS, as emitted source does. "
                f"Name the module to trace: {self.file}:Name"
            )

    def with_metadata(self, graph: Graph) -> Graph:
        """``graph``, given the metadata and the state that the folder keeps."""
        try:
            Metadata(**metadata.read(self.file.parent)).attach(graph)
        except TypeError as error:
            path = self.file.with_name(metadata.NAME)
            raise ModelError(f"{path} has a key that is not known: {error}") from None
        graph.state = self.recorded_state()
        return graph

    def declared_ports(self) -> Ports:
        with imported(self.file) as module:
            for name in {"INPUTS", "OUTPUTS"} - vars(module).keys():
                raise ModelError(f"{self.file.name} has no {name}, as emitted source does")
            return Ports.parse(module.INPUTS, module.OUTPUTS)


def python_files(file: Path, options: ReadOptions) -> list[Path]:
    """The files of a Python target's folder, once it is clear that they can be read so."""
    if options.tracer == "torch":
        raise InputError("emitted source is read by our own tracer. For torch's, give FILE.py:load")
    check_file(file)
    check_weights(file.parent)
    return [file, file.with_name("model.safetensors")]


def check_weights(folder: Path, stem: str = "model") -> None:
    """Name a Git LFS pointer, which the folder's own code would only call a damaged file."""
    for path in (folder / f"{stem}.{suffix}" for suffix in ("safetensors", "bin", "dat")):
        if path.is_file():
            check_file(path, may_be_empty=True)


class CompiledSource(EmittedSource):
    """Code that only its compiler reads. Comments in the file ``listing`` describe its ports."""

    target: str
    listing: str

    def __init__(self, spec: str, name: str) -> None:
        super().__init__(spec, name)
        check_weights(self.file.parent)

    def read(self) -> Graph:
        raise UnsupportedError(
            f"{self.label} was written by the {self.target} target, and cannot be read as a model. "
            "Start from its source, or compare the two with "
            f"`graphwright verify SOURCE {self.label}`"
        )

    def declared_ports(self) -> Ports:
        """Those of the manifest, unless it has none or an edit may have changed them."""
        file, entries = self.file.with_name(self.listing), manifest.read(self.file.parent)
        text = file.read_text("utf-8", "replace")
        if entries.get("target") != self.target:
            return self.commented_ports(text)
        if entries["sha256"].get(file.name) != seals.digest(file):
            with suppress(GraphwrightError):
                return self.commented_ports(text)
        return Ports.parse(entries["inputs"], entries["outputs"])

    @abstractmethod
    def commented_ports(self, text: str) -> Ports: ...


def find_ports(pattern: str, text: str) -> list[PortRecord]:
    """The ports in each match of ``pattern``, which holds ``TYPED_NAME``."""
    ports: dict[str, PortRecord] = {}
    for name, dtype, listed in re.findall(pattern, text):
        while name in ports:  # A comment cannot hold every character of a name.
            name += "_"
        sizes = [_size(size) for size in listed.split(", ") if size]
        ports[name] = name, dtype, None if listed == "..." else sizes
    return list(ports.values())


def _size(text: str) -> int | str | None:
    return int(text) if text.isdecimal() else None if text in ("?", "any") else text
