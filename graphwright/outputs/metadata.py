"""``metadata.json``, in which a folder keeps its model's class names, description and version.

Beside it, ``state.json`` has the model's state as ``ir.state.to_json`` gives it.
"""

from __future__ import annotations

import json
from pathlib import Path
from typing import Any

from graphwright.errors import ModelError
from graphwright.outputs import manifest

NAME = "metadata.json"
STATE_NAME = "state.json"
NAMES = (NAME, STATE_NAME)


def write(folder: Path, fields: dict[str, Any]) -> None:
    """Write the fields that are not empty, if there are any."""
    if filled := {key: value for key, value in fields.items() if value}:
        (folder / NAME).write_bytes(
            f"{json.dumps(filled, ensure_ascii=False, indent=2)}\n".encode()
        )


def is_ours(folder: Path, name: str) -> bool:
    """Whether such a file belongs to the model: the manifest lists it, or there is no manifest."""
    written = manifest.read(folder)["sha256"]
    return not written or name in written


def read(folder: Path) -> dict[str, Any]:
    """The fields. There are none without the file, or if the manifest does not count it ours."""
    if not is_ours(folder, NAME):
        return {}
    try:
        return dict(json.loads((folder / NAME).read_bytes()))
    except FileNotFoundError:
        return {}
    except (OSError, ValueError, TypeError, RecursionError) as error:
        raise ModelError(f"{folder / NAME} is not a JSON object: {error}") from None
