"""Building a checkpoint's model with transformers' own classes."""

from __future__ import annotations

import warnings
from collections.abc import Collection, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

import torch
import transformers

from graphwright.errors import GraphwrightError, ModelError, describe
from graphwright.frontends.transformers import CONFIG, tasks
from graphwright.frontends.transformers.checkpoint import Checkpoint
from graphwright.runtime.extras import require

_MOST_LISTED = 4


@dataclass(frozen=True)
class Loaded:
    """A model in eval mode. Its ``missing`` weights, which the checkpoint lacks, are NaN."""

    checkpoint: Checkpoint
    model: Any
    task: tasks.Task
    with_past: bool
    missing: Collection[str]
    notes: list[str]

    def lacks(self, names: Collection[str]) -> ModelError:
        saved = ", ".join(map(str, self.checkpoint.config.get("architectures") or ()))
        is_other = saved and saved != type(self.model).__name__
        return ModelError(
            f"{self.checkpoint.label} lacks weights that {self.task.name} needs, so its results "
            f"would be random: {_some(names)}" + f". It was saved from {saved}" * bool(is_other)
        )


def load(checkpoint: Checkpoint, task: str | None, dtype: str) -> Loaded:
    folder, label = str(checkpoint.folder), checkpoint.label
    _check_known(checkpoint)
    with _explained(label), torch.random.fork_rng(devices=[]):
        local = {"local_files_only": True, "trust_remote_code": False}
        config = transformers.AutoConfig.from_pretrained(folder, **local)
        choice = tasks.choose(config, task, label)
        model, report = choice.model_class.from_pretrained(
            folder,
            config=config,
            dtype=getattr(torch, dtype),
            use_safetensors=True,
            output_loading_info=True,
            ignore_mismatched_sizes=True,  # The report has them, and the error would not.
            **local,
        )
    if misfits := report["mismatched_keys"]:
        shapes = [f"{name} is {list(got)}, not {list(wanted)}" for name, got, wanted in misfits]
        raise ModelError(f"the weights of {label} do not fit its {CONFIG}: {_some(shapes)}")
    weights = model.state_dict()
    missing = [name for name in report["missing_keys"] if weights[name].is_floating_point()]
    for name in missing:
        weights[name].fill_(torch.nan)
    notes = []
    unused = [name for name in report["unexpected_keys"] if "num_batches_tracked" not in name]
    if unused and type(model).__name__ in (config.architectures or ()):
        notes.append(f"the model does not use the weights {_some(unused)}")
    with_past = choice.with_past and model.can_generate()
    return Loaded(checkpoint, model.eval(), choice.task, with_past, missing, notes)


def _check_known(checkpoint: Checkpoint) -> None:
    config, label = checkpoint.config, checkpoint.label
    kind = config.get("model_type")
    if "pretrained_cfg" in config or kind == "timm_wrapper":
        require("timm")
    elif not isinstance(kind, str):
        raise ModelError(f"{CONFIG} of {label} has no model_type: it is not a transformers model")
    elif kind not in transformers.CONFIG_MAPPING:
        way = "Upgrade transformers"
        if "auto_map" in config:
            way = "It needs the repository's own code, and graphwright runs no remote code"
        version = transformers.__version__
        raise ModelError(f"{label} is a {kind!r} model, which transformers {version} lacks. {way}")


def _some(names: Collection[str]) -> str:
    more = len(names) - _MOST_LISTED
    return ", ".join(sorted(names)[:_MOST_LISTED]) + f" and {more} more" * (more > 0)


@contextmanager
def quietly() -> Iterator[None]:
    """Keep transformers' progress bars, reports and warnings off the terminal."""
    logging = transformers.utils.logging
    verbosity, has_bars = logging.get_verbosity(), logging.is_progress_bar_enabled()
    try:
        with warnings.catch_warnings(action="ignore"):
            logging.set_verbosity(logging.CRITICAL)
            logging.disable_progress_bar()
            yield
    finally:
        logging.set_verbosity(verbosity)
        if has_bars:
            with warnings.catch_warnings(action="ignore"):
                logging.enable_progress_bar()


@contextmanager
def _explained(label: str) -> Iterator[None]:
    try:
        yield
    except (GraphwrightError, MemoryError):
        raise
    except Exception as error:
        if isinstance(error, ImportError) and "timm" in str(error):
            require("timm")
        raise ModelError(f"transformers cannot load {label}: {describe(error)}") from error
