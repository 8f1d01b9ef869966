"""Models of transformers and timm: a repository on the Hub, or a ``save_pretrained`` folder.

This module only recognises such a source, and imports neither library.
"""

from __future__ import annotations

import os
from pathlib import Path

from graphwright.frontends.common import hub
from graphwright.outputs import c_files, manifest

CONFIG = "config.json"
ENCODER, DECODER = PARTS = ("encoder_model", "decoder_model")
"""The two graphs of an encoder-decoder. ``SOURCE/encoder_model`` is a source of its own."""

_CODE = ("model.py", "Model.cs")
_HEADER = b"Its weights are in model.safetensors, beside this file."


def split_part(spec: str) -> tuple[str, str | None]:
    """The model that ``spec`` names, and the part of it if it names one."""
    whole, last = os.path.split(spec.rstrip("/"))
    if last in PARTS and not os.path.exists(spec) and _is_model(whole or "."):
        return whole or ".", last
    return spec, None


def is_pretrained(spec: object) -> bool:
    return isinstance(spec, str) and _is_model(split_part(spec)[0])


def _is_model(spec: str) -> bool:
    if spec.startswith(hub.PREFIX):
        return hub.is_repository(spec)
    return os.path.isfile(os.path.join(spec, CONFIG)) and not _is_emitted(Path(spec))


def _is_emitted(folder: Path) -> bool:
    """A folder that we wrote has the config too. Anybody else's ``model.py`` is remote code."""
    written = manifest.read(folder)["sha256"].keys()
    c_code = c_files.find_code(folder)
    if not written.isdisjoint(_CODE) or (c_code and c_code.name in written):
        return True
    code = folder / _CODE[0]
    if os.path.isfile(code) and os.access(code, os.R_OK):
        with code.open("rb") as file:
            return _HEADER in file.readline(200)
    return bool(c_code) or any(os.path.isfile(folder / name) for name in _CODE)
