"""Choosing a target by ``--to`` or by the name of the output."""

from __future__ import annotations

from dataclasses import asdict
from pathlib import Path

from graphwright.emitters import TARGETS, Target, WriteOptions
from graphwright.errors import InputError
from graphwright.frontends import data_suffixes

_FOREIGN_SUFFIXES = """
    .caffemodel .ckpt .dlc .engine .ggml .gguf .jit .joblib .litert .mlmodel .mlmodelc .mlpackage
    .mnn .ncnn .nnef .ort .param .pb .pbtxt .pdmodel .pdparams .pkl .pmml .pnnx .prototxt .pt .pte
    .pth .ptl .rknn .safetensors .torchscript .trt .ubj .vmfb .weights .xml .xmodel"""
"""Model formats that no target writes, besides some of those that are read."""
_FILE_SUFFIXES = (".py", ".npz", ".npy", ".json", ".html")


def choose_target(dest: Path, to: str | None, options: WriteOptions) -> Target:
    """The target called ``to``, or else the one that the name of ``dest`` suggests."""
    if to is not None and to not in TARGETS:
        raise InputError(f"there is no target {to!r}. The targets are {', '.join(TARGETS)}")
    suffix = dest.suffix.lower()
    by_suffix = next((target for target in TARGETS.values() if target.suffix == suffix), None)
    target = TARGETS[to] if to else by_suffix or TARGETS["pytorch"]
    if by_suffix is None and suffix in {*_FOREIGN_SUFFIXES.split(), *data_suffixes()}:
        raise InputError(
            f"{dest} is named like a file in a format that graphwright does not write. "
            f"For the {target.name} target, try {dest.with_suffix(target.suffix or '')}"
        )
    by_code = next((other for other in TARGETS.values() if suffix in other.code_suffixes), None)
    if (
        not target.suffix
        and (by_suffix or by_code or suffix in _FILE_SUFFIXES)
        and not dest.is_dir()
    ):
        meant = f" --to {by_code.name}" if by_code and not to else ""
        raise InputError(
            f"the {target.name} target writes a folder, and {dest} is named like a file. "
            f"Try {dest.with_suffix('')}{meant}"
        )
    if target.suffix and by_suffix not in (None, target):
        raise InputError(
            f"{dest} would be read back as another format than {target.name}. "
            f"Try {dest.with_suffix(target.suffix)}"
        )
    check_options(target.name, target.takes, options)
    return target


def check_options(name: str, takes: tuple[str, ...], options: WriteOptions) -> None:
    for option, value in asdict(options).items():
        if value is not None and value is not False and option not in takes:
            raise InputError(f"the {name} target has no option {option!r}")
