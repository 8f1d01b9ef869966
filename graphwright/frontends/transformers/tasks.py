"""Tasks, under optimum's names. Which class serves a task is looked up in transformers' tables."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

from graphwright.errors import InputError

WITH_PAST = "-with-past"


@dataclass(frozen=True)
class Task:
    """``heads`` name transformers' tables, as ``CTC`` does ``MODEL_FOR_CTC_MAPPING``."""

    name: str
    heads: tuple[str, ...]
    outputs: tuple[str, ...] = ("logits",)
    """The fields of the model's result that are outputs, where it has them."""
    generates: bool = False


_FEATURES = ("last_hidden_state", "pooler_output", "text_embeds", "image_embeds")
_SIMILARITIES = ("logits_per_image", "logits_per_text", "text_embeds", "image_embeds")
_MASKS = ("logits", "pred_boxes", "pred_masks", "class_queries_logits", "masks_queries_logits")
_SEGMENTERS = ("IMAGE_SEGMENTATION", "UNIVERSAL_SEGMENTATION", "SEMANTIC_SEGMENTATION")

TASKS = {
    task.name: task
    for task in (  # A class that serves several tasks has the first as its default.
        Task("text2text-generation", ("SEQ_TO_SEQ_CAUSAL_LM",), generates=True),
        Task("automatic-speech-recognition", ("SPEECH_SEQ_2_SEQ", "CTC"), generates=True),
        Task("text-generation", ("CAUSAL_LM",), generates=True),
        Task("image-to-text", ("IMAGE_TEXT_TO_TEXT",), generates=True),
        Task("fill-mask", ("MASKED_LM",)),
        Task("text-classification", ("SEQUENCE_CLASSIFICATION",)),
        Task("token-classification", ("TOKEN_CLASSIFICATION",)),
        Task("question-answering", ("QUESTION_ANSWERING",), ("start_logits", "end_logits")),
        Task("image-classification", ("IMAGE_CLASSIFICATION",)),
        Task("zero-shot-image-classification", ("ZERO_SHOT_IMAGE_CLASSIFICATION",), _SIMILARITIES),
        Task("object-detection", ("OBJECT_DETECTION",), ("logits", "pred_boxes")),
        Task("semantic-segmentation", ("SEMANTIC_SEGMENTATION",)),
        Task("image-segmentation", _SEGMENTERS, _MASKS),
        Task("depth-estimation", ("DEPTH_ESTIMATION",), ("predicted_depth",)),
        Task("audio-classification", ("AUDIO_CLASSIFICATION",)),
        Task("audio-frame-classification", ("AUDIO_FRAME_CLASSIFICATION",)),
        Task("audio-xvector", ("AUDIO_XVECTOR",), ("logits", "embeddings")),
        Task("feature-extraction", ("", "TEXT_ENCODING"), _FEATURES),
    )
}
_SYNONYMS = {
    "translation": "text2text-generation",
    "summarization": "text2text-generation",
    "zero-shot-classification": "text-classification",
    "sentence-similarity": "feature-extraction",
    "image-feature-extraction": "feature-extraction",
}


@dataclass(frozen=True)
class Choice:
    """A task for one model. It has a cache ``with_past``, if that model generates."""

    task: Task
    model_class: Any
    with_past: bool


def parse(name: str) -> tuple[Task, bool]:
    """The task of this name, and whether the name asks for a cache."""
    plain = name.removesuffix(WITH_PAST)
    task = TASKS.get(_SYNONYMS.get(plain, plain))
    if task is None or (plain != name and not task.generates):
        names = (x.name + f"[{WITH_PAST}]" * x.generates for x in TASKS.values())
        raise InputError(f"there is no task {name!r}. The tasks are {', '.join(sorted(names))}")
    return task, plain != name


def choose(config: Any, name: str | None, label: str) -> Choice:
    """The task ``name``, or else that of the class which the model was saved from."""
    served = {task: names for task in TASKS.values() if (names := _class_names(task, config))}
    saved = [x for x in config.architectures or () if isinstance(x, str)]
    offer = f"A {config.model_type} model has the tasks {', '.join(x.name for x in served)}"
    if not served:
        raise InputError(f"graphwright has no task for {label}, a {config.model_type} model")
    if name is not None:
        task, with_past = parse(name)
        if task not in served:
            raise InputError(f"{label} has no head for {task.name}. {offer}")
    elif default := _default(config, saved, served):
        task, with_past = default, default.generates
    else:
        raise InputError(f"the config of {label} does not say what it does: give --task. {offer}")
    import transformers

    chosen = next((x for x in served[task] if x in saved), served[task][0])
    return Choice(task, getattr(transformers, chosen), with_past)


def _default(config: Any, saved: list[str], served: dict[Task, list[str]]) -> Task | None:
    for task, names in served.items():
        if not set(names).isdisjoint(saved):
            return task
    if config.model_type == "timm_wrapper":
        return TASKS["image-classification" if config.num_labels else "feature-extraction"]
    return next(iter(served)) if len(served) == 1 else None


def _class_names(task: Task, config: Any) -> list[str]:
    from transformers.models.auto import modeling_auto

    names: list[str] = []
    for head in task.heads:
        table = getattr(modeling_auto, f"MODEL{f'_FOR_{head}' * bool(head)}_MAPPING_NAMES")
        found = table.get(config.model_type, ())
        names += [found] if isinstance(found, str) else found
    # The other models of that table also take a prompt, of which the image is a part.
    return names if task.name != "image-to-text" or config.is_encoder_decoder else []
