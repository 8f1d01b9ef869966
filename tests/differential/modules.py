"""Random torch modules, grown a line at a time. A line stays if torch runs it at every size.

In a template, ``$x`` and ``$z`` are earlier tensors, ``$y`` is a new one, and ``$layer`` is one of
``LAYERS``.
"""

from random import Random
from string import Template

import torch

from tests.differential.templates import choose, is_exact, is_tame, quarters

SIZES = ((3, 5), (1, 1), (1, 7), (2, 1), (4, 18))
"""Batches and lengths. The module is traced at the first."""
SHAPES = {"x": ("batch", "length", 6)}

EXACT = """
$y = $x[{0|-1|:|:, -1|:, ::2|..., 1:4|None|:, :, None|..., [2, 0]|:, -2:|: x.shape[1] // 2 + 1}]
$y = $x.{transpose($dim, -1)|movedim($dim, 0)|flatten($dim)|unsqueeze($dim)|unflatten(-1, (2, -1))}
$y = $x.{reshape(-1, 6)|reshape(x.shape[0], -1)|expand_as($z)|contiguous()|clone()}
$y = $x.{chunk(2, -1)[1]|split(4, -1)[-1]|unbind(-1)[1]|flip($dim)|roll({1|-2}, $dim)|tril(1)}
$y = torch.{cat|stack}([$x, $z], $dim)
$y = F.pad($x, ({0|1}, {2|-1}{|, 1, 0}), value={0|1})
$y = $x {+|-|*} {$z|$z|2|-0.5|x.shape[1]}
$y = $x.{sum|amax|amin}($dim, keepdim={True|False})
$y = $x.{cumsum($dim)|abs()|relu()|clamp(-1, 1)|repeat_interleave(2, $dim)}
$y = $x + torch.arange($x.shape[-1])
$x[{0|:, -1|..., ::2|..., 1:3}] {=|+=|*=} {2|-1}
$x.{add_($z.clone())|mul_(2)|clamp_(min=0)|neg_()|copy_($z.clone())}
"""
DECISIONS = """
$y = $x {>|==|<=} {0|1|0.5}
$y = $x {//|%} {2|-3|1.5}
$y = $x.{round()|floor()|sign()|long()|int()|bool()|double()|argmax($dim)|any($dim)}
$y = $x.sort(dim=$dim, stable=True, descending={True|False}).{values|indices}
$y = torch.where($x > 0, $z, {0|-1.5|$x})
$y = $x.gather(-1, $x.long() % $x.shape[-1])
$x[$x {<|>} 0] = {0|1}
"""
ROUNDED = """
$y = $layer($x)
$y = $layer($x) + $x
$y = $layer($x.mT).mT
$y = F.{gelu|silu|softplus|elu|hardswish|logsigmoid|tanh}($x)
$y = $x.{softmax|log_softmax|mean|logsumexp}($dim)
$y = $x / ($z.abs() + 1).{sqrt()|square()}
$y = $x @ $z.mT
$y = F.scaled_dot_product_attention($x.tanh(), $x.tanh(), $x, is_causal={True|False})
$y = F.interpolate($x, scale_factor=2, mode="{nearest|linear}")
"""
LAYERS = """
nn.Linear(6, {6|4}, bias={True|False})
nn.{LayerNorm|RMSNorm|BatchNorm1d}(6, eps=0.1)
nn.Conv1d(6, 6, 3, padding=1, stride={1|2}, groups={1|2|6})
nn.ConvTranspose1d(6, 6, 2, stride=2)
nn.{Max|Avg}Pool1d(3, 2, padding=1)
"""
SOURCE = """import torch
import torch.nn.functional as F
from torch import nn


class Net(nn.Module):
    def __init__(self):
        super().__init__()
        self.layers = nn.ModuleList([{layers}])

    def forward(self, x):
        {body}
"""


def random_module(seed):
    """The source of a class ``Net``, its weights, and its inputs at each of ``SIZES``."""
    random = Random(seed)
    feeds = [{"x": quarters((*sizes, 6), random)} for sizes in SIZES]
    layers = [choose(line, random) for line in random.sample(LAYERS.strip().splitlines(), 3)]
    lines, names, exact = ["y0 = x.clone()"], ["y0"], {"y0"}

    def source_of(lines, names):
        body = "\n        ".join([*lines, f"return {', '.join(names)},"])
        return SOURCE.format(layers=", ".join(layers), body=body)

    weights = {
        name: torch.from_numpy(abs(quarters(x.shape, random))) if "running" in name else x
        for name, x in instantiate(source_of(lines, names), seed=seed).state_dict().items()
    }
    length = random.randint(5, 10)
    while len(lines) < length:
        x, z, y = random.choice(names[-3:]), random.choice(names), f"y{len(names)}"
        table = random.choice([EXACT, ROUNDED, DECISIONS if x in exact else EXACT])
        template = choose(random.choice(table.strip().splitlines()), random)
        layer, dim = f"self.layers[{random.randrange(3)}]", random.randint(-2, 1)
        line = Template(template).substitute(x=x, y=y, z=z, layer=layer, dim=dim)
        is_new = line.startswith(y)
        if not (is_new or {x, z} <= exact):  # A write must not round what counts as exact.
            continue
        try:
            module = instantiate(source_of([*lines, line], names + [y] * is_new), weights)
            results = [run_torch(module, feed) for feed in feeds]
        except (RuntimeError, IndexError, ValueError, TypeError):  # The line does not fit.
            continue
        if all(is_tame(result) for outputs in results for result in outputs):
            lines.append(line)
            names += [y] * is_new
            if is_new and table is not ROUNDED and {x, z} <= exact:
                exact |= {y} if all(is_exact(outputs[-1]) for outputs in results) else set()
    return source_of(lines, names), weights, feeds


def instantiate(source, weights=None, seed=0):
    exec(source, scope := {})
    with torch.random.fork_rng([]):
        torch.manual_seed(seed)
        module = scope["Net"]().eval()
    if weights is not None:
        module.load_state_dict(weights)
    return module


def run_torch(module, feed):
    with torch.no_grad():
        return [y.numpy() for y in module(torch.from_numpy(feed["x"]))]
