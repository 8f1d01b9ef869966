"""The file skeletons in ``graphwright/templates``."""

from __future__ import annotations

from fnmatch import fnmatchcase
from functools import cache
from importlib.metadata import version
from typing import Any

import jinja2


@cache
def _environment() -> jinja2.Environment:
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader("graphwright"),
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        keep_trailing_newline=True,
    )
    environment.globals["has_pread"] = _has_pread
    return environment


def _has_pread() -> bool:
    """Whether the installed safetensors, which will run the emitted code, can read unmapped."""
    return tuple(map(int, version("safetensors").split(".")[:2])) >= (0, 8)


def render(path: str, /, **context: Any) -> str:
    """Fill in the template at ``path``, which is relative to the templates folder."""
    return _environment().get_template(path).render(context)


def list_templates(folder: str) -> list[str]:
    """The names of the files in the folders of templates that match a glob pattern."""
    paths = (path.rpartition("/") for path in _environment().list_templates())
    return [name for parent, _, name in paths if fnmatchcase(parent, folder)]
