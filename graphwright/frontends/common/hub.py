"""``hf://`` sources: files of the Hugging Face Hub, fetched into its client's own cache."""

from __future__ import annotations

import os
import posixpath
from contextlib import suppress
from pathlib import Path
from typing import Any

from graphwright.errors import ModelError
from graphwright.runtime.extras import require

PREFIX = "hf://"

_SUFFIXES = (".onnx", ".onnxtxt", ".keras", ".h5", ".hdf5", ".pt2", ".gw")
"""The sources that are data. Python is never fetched, because reading it would run it."""
FORM = f"{PREFIX}OWNER/REPO[@REVISION]/PATH"
_MOST_LISTED = 20


def download(url: str) -> Path:
    """The model that ``url`` names, on this machine, with its external data beside it."""
    hub = require("huggingface_hub")
    try:
        place = hub.parse_hf_uri(url)
    except ValueError as error:
        raise ModelError(f"{error}\nA source on the Hub has the form {FORM}") from None
    if not place.is_repo:
        raise ModelError(f"{url} is not in a repository. A source on the Hub has the form {FORM}")
    name = place.path_in_repo
    if ".py:" in name or name.endswith(".py"):
        raise ModelError(
            f"{url} is Python, and graphwright runs no code that it downloads. "
            "If you trust it, download it yourself and give its path"
        )
    if not name.lower().endswith(_SUFFIXES):
        raise ModelError(f"{url} names no model file ({', '.join(_SUFFIXES)}){_choices(place)}")
    path = _fetch(place, name, place.revision)
    # A branch may move between two downloads. The cache names its folder for the commit.
    commit = path.parents[name.count("/")].name
    for location in _external_files(path):
        _fetch(place, posixpath.join(posixpath.dirname(name), location), commit)
    return path


def _external_files(path: Path) -> list[str]:
    """What the model names within its own folder. Reading it refuses any other place."""
    if path.suffix.lower() not in (".onnx", ".onnxtxt"):
        return []
    from graphwright.frontends.onnx.reader import read
    from graphwright.frontends.onnx.surgery import external_files

    names = {posixpath.normpath(os.fsdecode(name)) for name in external_files(read(path)[0])}
    return sorted(name for name in names if name.split("/")[0] not in ("", ".", ".."))


def _fetch(place: Any, name: str, revision: str | None) -> Path:
    hub = require("huggingface_hub")
    try:
        path = Path(hub.hf_hub_download(place.id, name, repo_type=place.type, revision=revision))
    except hub.errors.RemoteEntryNotFoundError:
        path = None
    except Exception as error:  # The client passes on the errors of its transports.
        raise ModelError(f"cannot download {name}: {_explain(error, place)}") from error
    if path is not None and path.is_file():
        return path
    if name != place.path_in_repo:
        raise ModelError(f"{place.id} has no file {name}, the model's external data")
    raise ModelError(f"{place.id} has no file {name}{_choices(place)}")


def _explain(error: Exception, place: Any) -> str:
    hub = require("huggingface_hub")
    log_in = "log in with `hf auth login`, or set HF_TOKEN"
    match error:
        case hub.errors.GatedRepoError():
            return f"{place.id} is gated. Ask for access on its page, then {log_in}"
        case hub.errors.RepositoryNotFoundError():
            return f"there is no repository {place.id}. If it is private, {log_in}"
        case hub.errors.RevisionNotFoundError():
            return f"{place.id} has no revision {place.revision}"
        case hub.errors.LocalEntryNotFoundError() if hub.is_offline_mode():
            return "it is not in the cache, and HF_HUB_OFFLINE is set"
        case hub.errors.LocalEntryNotFoundError(__cause__=hub.errors.HfHubHTTPError() as answer):
            return _explain(answer, place)
        case hub.errors.LocalEntryNotFoundError():
            return f"it is not in the cache, and the Hub cannot be reached ({error.__cause__})"
        case hub.errors.HfHubHTTPError():
            status = f"{error.response.status_code} {error.response.reason_phrase}"
            return f"the Hub answers {status} for {place.id}"
    return str(error).strip()


def _choices(place: Any) -> str:
    """The end of a message: the repository's models, if they can be listed."""
    hub = require("huggingface_hub")
    with suppress(Exception):
        try:
            files = hub.list_repo_files(place.id, repo_type=place.type, revision=place.revision)
        except (hub.errors.RepositoryNotFoundError, hub.errors.RevisionNotFoundError) as error:
            return f", and {_explain(error, place)}"
        models = [name for name in files if name.lower().endswith(_SUFFIXES)]
        models.sort(key=lambda name: (not name.startswith(place.path_in_repo), name))
        more = [f"and {len(models) - _MOST_LISTED} more"] * (len(models) > _MOST_LISTED)
        heading = ". Its models are" if models else ". It holds no model that graphwright reads"
        return "\n  ".join([heading, *models[:_MOST_LISTED], *more])
    return ""
