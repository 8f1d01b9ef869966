"""Seeded random chains of views and in-place writes, with real torch as the oracle.

A chain is a list of Python statements on ``x``, so that a failure shows a program to paste.
"""

import itertools
import math
import random

import numpy as np
import pytest
import torch

from graphwright.errors import GraphwrightError
from tests.runtime.tensors.strided_runs import assert_same, on_ours, on_torch

CHAINS = {"eager": 300, "traced": 100, "symbolic": 60}


def factors(rng, count):
    sizes = []
    for _ in range(rng.randint(0, 3)):
        sizes.append(rng.choice([n for n in range(1, 9) if count % n == 0]))
        count //= sizes[-1]
    sizes.append(rng.choice([count, count, count, -1, -1, count + 1]))
    rng.shuffle(sizes)
    return sizes


def subscript(rng, shape):
    def bound(size):
        return rng.choice(["", "", rng.randint(-size - 1, size + 1)])

    entries = [
        rng.choice([
            f"{bound(size)}:{bound(size)}:{rng.choice(['', '', '', 2, 3])}", "1:", ":-1", ":",
            str(rng.randint(-size, size)),
        ])
        for size in shape
        if rng.random() < 0.8
    ]  # fmt: skip
    for extra in ("None", "..."):
        if rng.random() < 0.3 or not entries:
            entries.insert(rng.randint(0, len(entries)), extra)
    return ", ".join(entries)


def draw_view(rng, x, symbolic):
    shape, rank = list(x.shape), x.ndim
    a, b = (
        rng.randint(-rank, rank) if rng.random() < 0.2 else rng.randrange(rank or 1) for _ in "ab"
    )
    size = shape[a] if -rank <= a < rank else 1
    n, m = rng.randint(0, size), rng.randint(1, 3)
    stretched = [rng.choice([-1, 2, 3] if s == 1 else [-1, s]) for s in shape]
    views = [
        *[f"x[{subscript(rng, shape)}]"] * 3,
        f"x.view({factors(rng, x.numel())})",
        f"x.permute({rng.sample(range(rank), rank)})",
        f"x.transpose({a}, {b})",
        f"x.movedim({a}, {b})",
        "x.t()",
        f"x.unsqueeze({a})",
        f"x.expand({[m] * rng.randint(0, 1) + stretched})",
        f"x.narrow({a}, {rng.randint(-size, size)}, {n})",
        f"x.select({a}, {n - 1})",
        f"x.unfold({a}, {n or 1}, {m})",
        f"x.diagonal({rng.randint(-2, 2)}, {a}, {b})",
        f"x.unflatten({a}, {factors(rng, size)})",
        f"x.split([{n}, {size - n}], {a})[{m % 2}]",
        f"x.tensor_split({m}, {a})[-1]",
        f"x.as_strided({[m, 2]}, {[rng.randint(0, 4), n]}, {rng.choice([None, 1])})",
        "x.clone()",
    ]
    # Their results turn on whether a size is 1 or how many parts it gives, which a symbol hides.
    by_size = [
        f"x.reshape({factors(rng, x.numel())})",
        f"x.flatten({a}, {b})",
        "x.contiguous()",
        "x.squeeze()",
        f"x.squeeze({a})",
        f"x.split({m}, {a})[-1]",
        f"x.chunk({m}, {a})[-1]",
        f"(x, *x.unbind({a}))[-1]",
    ]
    if symbolic:
        return "x = " + rng.choice([v for v in views if not v.startswith(("x.exp", "x.clone"))])
    return "x = " + rng.choice(views + by_size)


def draw_write(rng, x):
    """Where places overlap, torch defines only the writing of one number to all of them."""
    n = rng.randint(1, 9)
    writes = [f"x.fill_({-n})", "x.zero_()", f"x[{subscript(rng, x.shape)}] = {-n}"]
    steps = itertools.product(*(range(size) for size in x.shape))
    if len({np.dot(step, x.stride()) for step in steps}) == x.numel():
        writes += [
            f"x += {n}",
            "x.mul_(2)",
            f"x.masked_fill_(x > {n}, {-n})",
            f"x[x > {n}] = {n}",
            f"x[x > {n}] += {n}",
            f"x[{subscript(rng, x.shape)}] -= {n}",
            f"x.copy_(torch.arange({x.numel()}).view({list(x.shape)}))",
            f"x[..., [0]] = {n}",
        ]
    elif 0 in x.stride():
        writes.append("x.copy_(x + 1)")
    return rng.choice(writes)


def layout_of(x):
    return tuple(x.shape), x.stride(), x.storage_offset(), x.is_contiguous()


def draw_chain(rng, array, symbolic):
    """Statements, each with the layout that it gives in torch, or the class of its error."""
    scope = {"torch": torch, "x": torch.from_numpy(array.copy())}
    chain = []
    for _ in range(8):
        x = scope["x"]
        line = draw_write(rng, x) if rng.random() < 0.3 else draw_view(rng, x, symbolic)
        try:
            exec(line, scope)
            chain.append((line, layout_of(scope["x"])))
        except (RuntimeError, IndexError, ValueError) as error:
            chain.append((line, type(error)))
    return chain


def program(chain, mode):
    def run(module, x):
        scope, seen = {"torch": module, "x": x}, [x]
        for line, outcome in chain:
            if isinstance(outcome, tuple):
                exec(line, scope)
                seen.append(scope["x"])
                assert mode == "symbolic" or layout_of(scope["x"]) == outcome, line
            elif mode == "eager" or (mode == "traced" and "view" not in line):
                with pytest.raises(outcome) as caught:
                    exec(line, scope)
                assert module is torch or isinstance(caught.value, GraphwrightError)
        return seen

    return run


def check_chain(mode, seed):
    rng = random.Random(seed)
    shape = [rng.choice([1, 2, 3, 4, 4, 6]) for _ in range(rng.randint(1, 4))]
    array = np.arange(math.prod(shape), dtype=np.float32).reshape(shape)
    chain = draw_chain(rng, array, mode == "symbolic")
    try:
        run = program(chain, mode)
        assert_same(on_ours(mode, run, array), on_torch(run, array))
    except BaseException as error:
        error.add_note(f"seed {seed}, shape {shape}:\n" + "\n".join(map(str, chain)))
        raise


@pytest.mark.parametrize("mode", CHAINS)
def test_chains_of_views_and_writes_match_torch(mode):
    for seed in range(CHAINS[mode]):
        check_chain(mode, seed)
