"""Which files of a folder are emitted C. They start with the model's name, which may be any."""

from __future__ import annotations

import os
from collections.abc import Collection
from pathlib import Path

from graphwright.outputs import manifest

_DEFAULT = "model.c"
_MAIN = "_main.c"
BUILD_FILE = "CMakeLists.txt"


def find_code(folder: Path) -> Path | None:
    """The model's ``.c`` file: the one in the manifest, else the default, else the only one."""
    names = _listed(folder)
    written = _stems(manifest.read(folder)["sha256"].keys())
    for found in (
        [f"{stem}.c" for stem in written if f"{stem}.c" in names],
        [_DEFAULT] if _DEFAULT in names else [],
        [f"{stem}.c" for stem in _stems(names)],
    ):
        if len(found) == 1:
            return folder / found[0]
    return None


def is_code(file: Path) -> bool:
    """Whether ``file`` is the ``.c`` file of an emitted model."""
    if file.suffix != ".c" or not os.path.isfile(file):
        return False
    return file.name == _DEFAULT or file.stem in _stems(_listed(file.parent))


def superseded(old: Collection[str], new: Collection[str]) -> list[str]:
    """The files of the C among ``old`` that have no use once the C among ``new`` is there."""
    if not _stems(new):
        return []
    names = {stem + end for stem in _stems(old) for end in (".c", ".h", ".bin", _MAIN)}
    names |= {BUILD_FILE} if names else set()
    names -= {f"{Path(name).stem}.bin" for name in old if name.endswith(".wasm")}
    return sorted(name for name in names if name in old and name not in new)


def _stems(names: Collection[str]) -> list[str]:
    stems = (name.removesuffix(_MAIN) for name in names if name.endswith(_MAIN))
    return [
        stem
        for stem in stems
        if stem.isidentifier() and f"{stem}.c" in names and f"{stem}.h" in names
    ]


def _listed(folder: Path) -> set[str]:
    try:
        return {path.name for path in folder.iterdir() if path.suffix in (".c", ".h")}
    except OSError:
        return set()


def is_freestanding(code: Path) -> bool:
    """Whether a model's C holds its own weights, as its header then says."""
    header = code.with_suffix(".h")
    return (
        header.is_file()
        and f"#define {code.stem.upper()}_ARENA_BYTES ".encode() in header.read_bytes()
    )
