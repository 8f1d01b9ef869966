"""``hf://`` sources: models on the Hugging Face Hub, fetched into its client's own cache."""

from __future__ import annotations

import posixpath
import re
from collections.abc import Callable
from contextlib import suppress
from http.client import responses
from pathlib import Path
from typing import NamedTuple
from urllib.parse import unquote

from graphwright.errors import ModelError
from graphwright.runtime.extras import require

PREFIX = "hf://"

FORM = f"{PREFIX}OWNER/REPO[@REVISION][/PATH]"
_MOST_LISTED = 20
_URL = re.compile(
    r"hf://(?:(model|dataset|space|kernel|bucket)s/)?([^/@]+/[^/@]+)"
    r"(?:@(refs/pr/\d+|refs/convert/[^/]+|[^/]+))?((?:/[^/]+)*)/?"
)


class _Place(NamedTuple):
    """The parts of a URL. huggingface_hub has a parser, but not in the releases that many pin."""

    type: str
    id: str
    revision: str | None
    path_in_repo: str


def _parse(url: str) -> _Place:
    if not (found := _URL.fullmatch(url)) or found[1] == "bucket":
        raise ModelError(f"{url} is not in a repository. A source on the Hub has the form {FORM}")
    revision = found[3] and unquote(found[3])
    return _Place(found[1] or "model", found[2], revision, found[4].removeprefix("/"))


def is_repository(url: str) -> bool:
    """Whether ``url`` names a whole repository, and no file in one."""
    found = _URL.fullmatch(url)
    return found is not None and not found[4]


class Repository:
    """Fetches the files at the top of a repository, all from one commit."""

    def __init__(self, url: str) -> None:
        self._place = _parse(url)
        self._revision = self._place.revision

    def fetch(self, name: str) -> Path | None:
        """The file on this machine, or None if the repository has none of that name."""
        path = _fetch(self._place, name, self._revision)
        if path is not None:
            self._revision = path.parent.name
        return path

    def fetch_optional(self, name: str) -> Path | None:
        """``fetch``, which makes do with what is in the cache if the Hub cannot be reached."""
        try:
            return self.fetch(name)
        except ModelError as error:
            if isinstance(error.__cause__, require("huggingface_hub").errors.EntryNotFoundError):
                return None
            raise


class NoModelError(ModelError):
    """A repository or a folder is not a model as a whole, though files in it may be."""


def model_files(url: str, suffixes: tuple[str, ...]) -> str:
    """The end of a message: the model files of the repository that ``url`` is in."""
    return _choices(_parse(url), suffixes)


def download(url: str, suffixes: tuple[str, ...], companions: Callable[[Path], list[str]]) -> Path:
    """The model that ``url`` names, on this machine, with the files that it names beside it."""
    place = _parse(url)
    name = place.path_in_repo
    if ".py:" in name or name.endswith(".py"):
        raise ModelError(
            f"{url} is Python, and graphwright runs no code that it downloads. "
            "If you trust it, download it yourself and give its path"
        )
    if not name.lower().endswith(suffixes):
        raise ModelError(
            f"{url} names no model file ({', '.join(suffixes)}){_choices(place, suffixes)}"
        )
    path = _fetch(place, name, place.revision)
    if path is None:
        raise ModelError(f"{place.id} has no file {name}{_choices(place, suffixes)}")
    # A branch may move between two downloads. The cache names its folder for the commit.
    commit = path.parents[name.count("/")].name
    for location in sorted(set(map(posixpath.normpath, companions(path)))):
        beside = posixpath.join(posixpath.dirname(name), location)
        is_inside = location.split("/")[0] not in ("", ".", "..")  # Reading refuses the others.
        if is_inside and _fetch(place, beside, commit) is None:
            raise ModelError(f"{place.id} has no file {beside}, the model's external data")
    return path


def _fetch(place: _Place, name: str, revision: str | None) -> Path | None:
    hub = require("huggingface_hub")
    try:
        path = Path(hub.hf_hub_download(place.id, name, repo_type=place.type, revision=revision))
    except Exception as error:  # The client passes on the errors of its transports.
        is_local = isinstance(error, hub.errors.LocalEntryNotFoundError)
        if isinstance(error, hub.errors.EntryNotFoundError) and not is_local:
            return None
        raise ModelError(f"cannot download {name}: {_explain(error, place)}") from error
    return path if path.is_file() else None


def _explain(error: Exception, place: _Place) -> str:
    hub = require("huggingface_hub")
    log_in = "log in with `hf auth login`, or set HF_TOKEN"
    match error:
        case hub.errors.GatedRepoError():
            return f"{place.id} is gated. Ask for access on its page, then {log_in}"
        case hub.errors.RepositoryNotFoundError():
            return f"there is no repository {place.id}. If it is private, {log_in}"
        case hub.errors.RevisionNotFoundError():
            return f"{place.id} has no revision {place.revision}"
        case hub.errors.LocalEntryNotFoundError() if hub.constants.HF_HUB_OFFLINE:
            return "it is not in the cache, and HF_HUB_OFFLINE is set"
        case hub.errors.LocalEntryNotFoundError(__cause__=hub.errors.HfHubHTTPError() as answer):
            return _explain(answer, place)
        case hub.errors.LocalEntryNotFoundError():
            return f"it is not in the cache, and the Hub cannot be reached ({error.__cause__})"
        case hub.errors.HfHubHTTPError():
            code = error.response.status_code
            return f"the Hub answers {code} {responses.get(code, 'Error')} for {place.id}"
    return str(error).strip()


def _choices(place: _Place, suffixes: tuple[str, ...]) -> str:
    """The end of a message: the repository's models, if they can be listed."""
    hub = require("huggingface_hub")
    with suppress(Exception):
        try:
            files = hub.list_repo_files(place.id, repo_type=place.type, revision=place.revision)
        except (hub.errors.RepositoryNotFoundError, hub.errors.RevisionNotFoundError) as error:
            return f", and {_explain(error, place)}"
        models = [name for name in files if name.lower().endswith(suffixes)]
        models.sort(key=lambda name: (not name.startswith(place.path_in_repo), name))
        more = [f"and {len(models) - _MOST_LISTED} more"] * (len(models) > _MOST_LISTED)
        heading = ". Its models are" if models else ". It holds no model that graphwright reads"
        return "\n  ".join([heading, *models[:_MOST_LISTED], *more])
    return ""
