"""Reading a TorchScript archive: its code, its constants, and the tree of its modules."""

from __future__ import annotations

import ast
import io
import pickle
import pickletools
import re
import zipfile
from contextlib import suppress
from dataclasses import dataclass
from itertools import pairwise
from pathlib import Path
from typing import Any

import numpy as np

from graphwright.errors import GraphwrightError, ModelError, UnsupportedError
from graphwright.files import Archive, check_file, first_bytes, guess_kind
from graphwright.frontends.common.pickles import ArchiveUnpickler
from graphwright.frontends.torch.script.syntax import ROOT, Class, Code, parse
from graphwright.frontends.torch.script.values import CPU, Device, Instance, Member, rebuilt, walk
from graphwright.runtime.tensors.complex_numbers.tensor import as_pairs
from graphwright.runtime.torch import Tensor, view_as_complex

_LISTS = ("build_intlist", "build_doublelist", "build_boollist", "build_tensorlist")
_VERSIONS = (".data/version", "version")
_PLAIN = (type(None), bool, int, float, complex, str, Device, Member)


@dataclass(frozen=True)
class Saved:
    """What a file holds. No ``__setstate__`` has run yet."""

    code: Code
    root: Instance
    constants: tuple[Any, ...]
    states: list[tuple[Instance, Any]]
    """Each object that has a ``__setstate__``, with its argument, in the order of loading."""
    version: int
    example: list[Any] | None
    """The arguments that ``forward`` was traced with, which newer versions of torch record."""
    members: dict[str, bytes]
    """The parts of the archive that were read."""


def read_file(path: Path) -> Saved:
    check_file(path)
    if first_bytes(path)[4:8] == b"PTMF":
        raise UnsupportedError(f"{path} is a mobile flatbuffer, which holds bytecode and no code")
    if first_bytes(path).startswith(pickle.PROTO):
        raise _not_torchscript(path)
    try:
        with _Recording(path) as archive:
            names = {name.partition("/")[2] for name in archive.namelist()}
            if "data.pkl" not in names or "constants.pkl" in names:
                return _read(archive)
    except zipfile.BadZipFile as error:
        hint = guess_kind(path, "zip", "PyTorch") or f". {_needs_code(path)}"
        raise ModelError(f"{path} is not a whole TorchScript archive: {error}{hint}") from None
    except MemoryError:
        raise
    except GraphwrightError as error:
        raise type(error)(f"cannot read the TorchScript file {path}: {error}") from None
    except RecursionError:
        raise ModelError(f"the modules of {path} are nested too deeply") from None
    except Exception as error:  # A damaged pickle can raise anything.
        raise ModelError(f"{path} is damaged: {type(error).__name__}: {error}") from None
    raise _not_torchscript(path)


def _not_torchscript(path: Path) -> ModelError:
    """``torch.save`` uses the same suffixes, but writes no ``constants.pkl``."""
    return ModelError(f"{path} is a PyTorch checkpoint, not TorchScript. {_needs_code(path)}")


def _needs_code(path: Path) -> str:
    return f"Weights need their module's code: net.py:Name --weights {path}"


def repacked(members: dict[str, bytes]) -> bytes:
    """An archive of these members alone, so that torch cannot see what we have not."""
    packed = io.BytesIO()
    with zipfile.ZipFile(packed, "w") as archive:
        for name, content in members.items():
            archive.writestr(f"model/{name}", content)
    return packed.getvalue()


class _Recording(Archive):
    """Keeps what is read, by its name inside the archive's one folder."""

    def __init__(self, path: Path) -> None:
        super().__init__(path)
        self.members: dict[str, bytes] = {}

    def read(self, name: Any, pwd: bytes | None = None) -> bytes:
        inner = name.partition("/")[2]
        if inner not in self.members:
            self.members[inner] = super().read(name)
        return self.members[inner]


def _read(archive: _Recording) -> Saved:
    listed = [name for name in archive.namelist() if not name.endswith("/")]
    names = {name.partition("/")[2]: name for name in listed}
    if len({name.lower() for name in names if not name.startswith("code/")}) < sum(
        not name.partition("/")[2].startswith("code/") for name in listed
    ):
        raise ModelError("two of its members have one name")
    if "constants.pkl" not in names:
        if "model.json" in names:
            raise UnsupportedError("it is from before PyTorch 1.3. Load it and save it again")
        raise ModelError("it has no constants.pkl, so torch.jit.save did not write it")
    sources = (name for name in names if re.fullmatch(r"code/[\w/]+\.py", name, re.ASCII))
    code = parse({name: archive.read(names[name]) for name in sources})
    version = next((int(archive.read(names[name])) for name in _VERSIONS if name in names), 1)
    constants, root = _Unpickler(archive, "constants", code), _Unpickler(archive, "data", code)
    (tensors, top), states = _values([constants, root])
    if not (isinstance(top, Instance) and top.is_module and isinstance(tensors, tuple)):
        raise ModelError("it holds no module")
    members, example = dict(archive.members), None
    if "traced_inputs.pkl" in names:
        with suppress(Exception):  # The model is whole without it.
            example = list(_values([_Shapes(archive, "traced_inputs", code)])[0][0]["forward"])
    return Saved(code, top, tensors, states, version, example, members)


def _values(unpicklers: list[_Unpickler]) -> tuple[list[Any], list[tuple[Instance, Any]]]:
    """What the pickles hold as the interpreter's values, and the arguments of ``__setstate__``."""
    loaded = [unpickler.load() for unpickler in unpicklers]
    states = [pair for unpickler in unpicklers for pair in unpickler.states]
    for _ in walk([loaded, states], into_objects=True):
        pass
    values, states = rebuilt([loaded, states], _leaf)
    return values, states


def _leaf(x: Any) -> Any:
    if isinstance(x, np.ndarray):
        tensor = Tensor.from_array(as_pairs(x))
        return view_as_complex(tensor) if x.dtype.kind == "c" else tensor
    if not isinstance(x, _PLAIN):
        raise ModelError(f"it holds a {type(x).__name__}, which is no value of TorchScript")
    return x


def _with_tuples(stream: bytes) -> bytes:
    """torch calls an enum's class on a bare value, where Python's pickles need a tuple."""
    steps = pairwise(pickletools.genops(stream))
    cuts = [
        at for (last, *_), (op, _, at) in steps if op.name == "REDUCE" and "TUPLE" not in last.name
    ]
    return pickle.TUPLE1.join(stream[start:end] for start, end in pairwise([0, *cuts, None]))


class _Unpickler(ArchiveUnpickler):
    """Also builds objects of the classes in ``code``, without running any of their methods."""

    def __init__(self, archive: Archive, name: str, code: Code) -> None:
        super().__init__(archive, name)
        self._code = code
        if any(isinstance(x, Class) and x.base == "Enum" for x in code.definitions.values()):
            stream = _with_tuples(archive.read(f"{self._folder}.pkl"))
            pickle.Unpickler.__init__(self, io.BytesIO(stream))
        self.states: list[tuple[Instance, Any]] = []

    def find_other(self, module: str, name: str) -> Any:
        match module, name:
            case "torch.jit._pickle", "restore_type_tag":
                return lambda value, _: value
            case "torch.jit._pickle", _ if name in _LISTS:
                return lambda items: list(items)
            case "torch", "device":
                return lambda *_: CPU
            case "builtins", "complex":
                return lambda real, imaginary: complex(real, imaginary)
        if isinstance(class_ := self._code.definitions.get(f"{module}.{name}"), Class):
            return self._constructor(class_)
        if module.startswith(f"{ROOT}.torch.classes.") or name.startswith(("Q", "_rebuild_q")):
            raise UnsupportedError(
                f"it needs {module.removeprefix(ROOT + '.')}.{name}, which is part of a quantised "
                "or mobile build, or of a C++ extension. Convert the model from before that step"
            )
        return super().find_other(module, name)

    def _constructor(self, class_: Class) -> Any:
        if class_.base == "Enum":
            names = {ast.literal_eval(node): name for name, node in class_.constants.items()}
            return lambda value: Member(names[value], value)
        states = self.states

        class Pickled(Instance):
            def __new__(cls) -> Pickled:
                made = super().__new__(cls)
                made.class_, made.attributes = class_, {}
                return made

            def __setstate__(self, state: Any) -> None:
                if "__setstate__" in class_.methods:
                    states.append((self, state))
                elif isinstance(state, dict) and all(isinstance(key, str) for key in state):
                    self.attributes = dict(state)
                else:
                    raise ModelError(f"the attributes of a {class_.name} are damaged")

        return Pickled


class _Shapes(_Unpickler):
    """Reads tensors of which torch has written only the shapes and dtypes."""

    def find_class(self, module: str, name: str) -> Any:
        if (module, name) != ("torch._utils", "_rebuild_tensor_v2"):
            return super().find_class(module, name)
        return lambda storage, _, shape, *__: np.broadcast_to(np.zeros((), storage[1]), shape)
