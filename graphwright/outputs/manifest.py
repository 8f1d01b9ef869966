"""``.graphwright.json``, in which an emitted folder describes itself.

``sha256``             the digest of each file as it was written
``target``             the target that wrote the folder last
``inputs``, ``outputs``  that model's ports, as (name, dtype, sizes)
``kernels``            for NumPy source, the functions that were copied into it
``attachments``        the config and tokenizer files that were copied here, and for which outputs

Folders of release 0.1 have only the first.
"""

from __future__ import annotations

import json
from collections.abc import Mapping
from pathlib import Path
from typing import Any

NAME = ".graphwright.json"


def read(folder: Path) -> dict[str, Any]:
    """The entries. A manifest that is missing or damaged lists no files, and says nothing else."""
    try:
        entries = json.loads((folder / NAME).read_bytes())
        return {**entries, "sha256": dict(entries["sha256"])}
    except (OSError, ValueError, KeyError, TypeError, RecursionError):
        return {"sha256": {}}


def write(folder: Path, entries: Mapping[str, Any]) -> None:
    text = json.dumps(entries, indent=2, sort_keys=True)
    (folder / NAME).write_text(text + "\n", encoding="utf-8")
