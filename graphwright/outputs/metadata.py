"""``metadata.json``, in which a folder keeps its model's class names, description and version."""

from __future__ import annotations

import json
from pathlib import Path
from typing import Any

from graphwright.errors import ModelError
from graphwright.outputs import manifest

NAME = "metadata.json"


def write(folder: Path, fields: dict[str, Any]) -> None:
    """Write the fields that are not empty, if there are any."""
    if filled := {key: value for key, value in fields.items() if value}:
        (folder / NAME).write_bytes(
            f"{json.dumps(filled, ensure_ascii=False, indent=2)}\n".encode()
        )


def read(folder: Path) -> dict[str, Any]:
    """The fields. There are none without the file, or if the manifest does not count it ours."""
    if (written := manifest.read(folder)["sha256"]) and NAME not in written:
        return {}
    try:
        return dict(json.loads((folder / NAME).read_bytes()))
    except FileNotFoundError:
        return {}
    except (OSError, ValueError, TypeError, RecursionError) as error:
        raise ModelError(f"{folder / NAME} is not a JSON object: {error}") from None
