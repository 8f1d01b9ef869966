"""The files of a pretrained model. Only JSON, text and safetensors are fetched or read."""

from __future__ import annotations

import json
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from graphwright.errors import ModelError
from graphwright.frontends.common import hub
from graphwright.frontends.transformers import CONFIG, PARTS

_WEIGHTS = "model.safetensors"
_INDEX = "model.safetensors.index.json"
_PREPROCESSOR = "preprocessor_config.json"
_ATTACHMENTS = f"""
    generation_config.json {_PREPROCESSOR} processor_config.json
    tokenizer.json tokenizer_config.json special_tokens_map.json added_tokens.json
    chat_template.jinja chat_template.json normalizer.json vocab.json vocab.txt merges.txt
    tokenizer.model spiece.model sentencepiece.bpe.model spm.model source.spm target.spm"""
"""What generation, tokenizers and preprocessors read, under the names that transformers saves."""

Fetch = Callable[[str], Path | None]


@dataclass(frozen=True)
class Checkpoint:
    """A folder on this machine. ``label`` is what the user called it."""

    label: str
    folder: Path
    config: dict[str, Any]
    weights: list[Path]
    attachments: list[Path]

    @property
    def preprocessor(self) -> dict[str, Any]:
        path = self.folder / _PREPROCESSOR
        return _read_json(path) if path in self.attachments else {}


def find(spec: str) -> Checkpoint:
    """The checkpoint in a folder or a repository."""
    repository = hub.Repository(spec) if spec.startswith(hub.PREFIX) else None

    def local(name: str) -> Path | None:
        return Path(spec, name) if Path(spec, name).is_file() else None

    fetch = repository.fetch if repository else local
    if (path := fetch(CONFIG)) is None:
        raise hub.NoModelError(f"{spec} has no {CONFIG}, and names no model file")
    config = _read_json(path)
    _screen(config, spec)
    weights = _weights(fetch, spec)
    if not weights and (parts := sorted(x for name in PARTS for x in Path(spec).glob(f"{name}*"))):
        names = " or ".join(str(part) for part in parts if part.suffix != ".data")
        raise ModelError(f"{spec} holds two models. Name one of them: {names}")
    if not weights:
        raise hub.NoModelError(
            f"{spec} has no {_WEIGHTS}. Pickled weights can run code, so they are not read: "
            "if you trust them, load the model and call save_pretrained"
        )
    optional = repository.fetch_optional if repository else local
    attachments = [path, *filter(None, map(optional, _ATTACHMENTS.split()))]
    return Checkpoint(spec, path.parent, config, weights, attachments)


def _weights(fetch: Fetch, label: str) -> list[Path]:
    if single := fetch(_WEIGHTS):
        return [single]
    if (index := fetch(_INDEX)) is None:
        return []
    shards = _read_json(index).get("weight_map")
    if not isinstance(shards, dict) or not shards:
        raise ModelError(f"{_INDEX} of {label} lists no weights")
    files = [index]
    for name in sorted(set(map(str, shards.values()))):
        if Path(name).name != name or not name.endswith(".safetensors"):
            raise ModelError(f"{_INDEX} names {name!r}, which is not a safetensors file beside it")
        if (shard := fetch(name)) is None:
            raise ModelError(f"{label} has no file {name}, which holds some of its weights")
        files.append(shard)
    return files


def _read_json(path: Path) -> dict[str, Any]:
    try:
        found = json.loads(path.read_bytes())
    except (OSError, ValueError, RecursionError) as error:
        raise ModelError(f"cannot read {path}: {error}") from None
    if not isinstance(found, dict):
        raise ModelError(f"{path} is not a JSON object")
    return found


def _screen(config: dict[str, Any], label: str) -> None:
    """Refuse the settings with which the libraries would load code, or other files than ours."""
    for key, value in _settings(config):
        if key == "quantization_config":
            raise ModelError(
                f"{label} is stored quantised. Convert the model that it was made from"
            )
        names_kernel = "_implementation" in key and "/" in str(value)
        names_file = key in ("checkpoint_path", "pretrained_cfg_overlay", "gguf_file")
        names_file |= key == "transformers_weights" and value not in (_WEIGHTS, _INDEX)
        names_file |= (
            key in ("architecture", "backbone") and isinstance(value, str) and ":" in value
        )
        if names_kernel or names_file:
            raise ModelError(
                f"{CONFIG} of {label} sets {key} to {value!r:.80}, "
                "but graphwright loads no code and no other file that a model names"
            )


def _settings(config: dict[str, Any]) -> Iterator[tuple[str, Any]]:
    """The entries that are set, at any depth."""
    pending = [config]
    while pending:
        entries = pending.pop()
        yield from ((key, value) for key, value in entries.items() if value)
        pending += [x for key, x in entries.items() if isinstance(x, dict) and key != "label2id"]
