"""Check the PyTorch source of each model as its user would use it, and time it.

Every model is checked for formatting, gradients, ``.double()``, the meta device, export with its
free sizes, deepcopy, pickle, and a fresh ``Model()`` with finite gradients. A model that
``ORIGINALS`` knows is also compared with its transformers module: in its gradients, and in time.
"""

from __future__ import annotations

import copy
import importlib
import pickle
import subprocess
import sys
import tempfile
from collections.abc import Callable
from pathlib import Path
from typing import Any

import torch

import graphwright as gw
from benchmarks.corpus import find_models, input_sets, model_parser
from graphwright.ir import Graph
from graphwright.runtime.timing import median_seconds

ORIGINALS = {
    "minilm": ("sentence-transformers/all-MiniLM-L6-v2", "AutoModel", "", {}),
    "resnet50": ("microsoft/resnet-50", "AutoModelForImageClassification", "model.", {}),
    "vit": ("google/vit-base-patch16-224", "AutoModelForImageClassification", "model.", {}),
    "distilgpt2": ("distilbert/distilgpt2", "AutoModelForCausalLM", "model.", {"use_cache": False}),
}
"""By file name: the repository, its class, the prefix of its keys in the file, and call options."""


def loss(result: Any) -> torch.Tensor:
    outputs = result if isinstance(result, tuple) else (result,)
    return sum(y.square().mean() for y in outputs)


def gradients(model: Any, inputs: list[torch.Tensor]) -> str:
    loss(model(*inputs)).backward()
    reached = [parameter.grad is not None for parameter in model.parameters()]
    return f"{sum(reached)}/{len(reached)}"


def fresh(model: Any, inputs: list[torch.Tensor]) -> str:
    """Whether a model with its initial values gives finite results and gradients."""
    model = type(model)()
    total = loss(model(*inputs))
    total.backward()
    found = [total, *(x.grad for x in model.parameters() if x.grad is not None)]
    return "ok" if all(x.isfinite().all() for x in found) else "NOT FINITE"


def exported(model: Any, graph: Graph, inputs: list[torch.Tensor]) -> str:
    """Export with the graph's free sizes, and count those that stay free.

    A scalar integer, such as a sample rate, picks a branch. It is given as a number.
    """
    given, free = [], []
    for value, x in zip(graph.inputs, inputs):
        axes = [axis for axis, size in enumerate(value.shape) if type(size) is not int]
        for axis in axes:
            # torch would fix a size that is 1 in the example.
            x = x if x.shape[axis] > 1 else torch.cat([x, x], axis)
        given.append(x if x.ndim or x.is_floating_point() else x.item())
        free.append(dict.fromkeys(axes, torch.export.Dim.AUTO) or None)
    program = torch.export.export(model, tuple(given), dynamic_shapes=free)
    program.module()(*given)
    return f"ok with {len(program.range_constraints)} free"


def try_out(load: Callable[[], Any], graph: Graph, inputs: list[torch.Tensor]) -> dict[str, str]:
    """How each use went: ok, a count, or the class of the error."""
    wide = [x.double() if x.is_floating_point() else x for x in inputs]
    uses = {
        "gradients": lambda: gradients(load(), inputs),
        "double": lambda: load().double()(*wide),
        "meta": lambda: load().to("meta")(*(x.to("meta") for x in inputs)),
        "export": lambda: exported(load(), graph, inputs),
        "fresh": lambda: fresh(load(), inputs),
        "compile": lambda: torch.compile(load(), backend="eager")(*inputs),
        "copies": lambda: pickle.loads(pickle.dumps(copy.deepcopy(load()))),
    }
    outcomes = {}
    for name, use in uses.items():
        try:
            result = use()
            outcomes[name] = result if isinstance(result, str) else "ok"
        except Exception as error:
            outcomes[name] = type(error).__name__
    return outcomes


def folded_like(model: Any, original: Any, prefix: str) -> Any:
    """A copy of ``original`` whose convolutions have absorbed their BatchNorms as in the file."""
    folded = copy.deepcopy(original)
    for name, norm in original.named_modules():
        if isinstance(norm, torch.nn.BatchNorm2d):
            layer = name.replace("normalization", "convolution")
            folded.set_submodule(name, torch.nn.Identity())
            for slot, weight in model.get_submodule(prefix + layer).named_parameters():
                setattr(folded.get_submodule(layer), slot, copy.deepcopy(weight))
    return folded


def gradient_gap(model: Any, original: Any, prefix: str) -> float:
    """The largest difference of any gradient, as a share of the largest gradient."""
    pairs = [
        (parameter.grad, original.get_parameter(key.removeprefix(prefix)).grad)
        for key, parameter in model.named_parameters()
    ]
    return float(max((a - b).abs().max() for a, b in pairs) / max(b.abs().max() for _, b in pairs))


def compare(name: str, model: Any, inputs: list[torch.Tensor], rounds: int) -> dict[str, str]:
    import transformers

    repository, kind, prefix, options = ORIGINALS[name]
    original = folded_like(model, getattr(transformers, kind).from_pretrained(repository), prefix)
    runners = [lambda: model(*inputs), lambda: original(*inputs, **options)[0]]
    for run in runners:
        loss(run()).backward()
    outcomes = {"gradient gap": f"{gradient_gap(model, original, prefix):.1e}"}
    with torch.no_grad():
        ours, theirs = median_seconds(runners, rounds)
    return outcomes | {"time ratio": f"{ours / theirs:.2f}"}


def main() -> None:
    parser = model_parser(__doc__)
    parser.add_argument("--rounds", type=int, default=7, help="turns for each side (default: 7)")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        sys.path.insert(0, folder)
        for index, path in enumerate(find_models(options.folder, options.names)):
            graph, source = gw.load(path), Path(folder, f"net{index}", "model.py")
            gw.emit(graph, source.parent)
            importlib.invalidate_caches()
            load = importlib.import_module(f"net{index}.model").load
            inputs = [torch.from_numpy(input_sets(path)[0][value.name]) for value in graph.inputs]
            ruff = [sys.executable, "-m", "ruff", "--isolated", "-s"]
            faults = [
                subprocess.call([*ruff, *x, source]) for x in (["check"], ["format", "--check"])
            ]
            row = {
                "lines": str(source.read_text().count("\n")),
                "ruff": "FAILED" if any(faults) else "ok",
            }
            row |= try_out(load, graph, inputs)
            if path.stem in ORIGINALS:
                row |= compare(path.stem, load(), inputs, options.rounds)
            print(f"{path.stem:<12}", ", ".join(" ".join(pair) for pair in row.items()), flush=True)


if __name__ == "__main__":
    main()
