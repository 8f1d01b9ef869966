"""Functions of a [rows, 3] tensor whose control flow depends on its items or on its size."""

import math

import torch


def branches(x):
    if x.sum() > 2:
        y, scale = x * 2, 1
    elif x.sum() > 0 and not x.shape[0] > 3:
        y, scale = x - 1, 2.5
    else:
        y, scale = x[:1], 3
    return y * scale


def early_returns(x):
    if x.max() > 0:
        if 2 < len(x) <= 4 or x.min() > 0:
            return x + 1, x.sum()
        y = x * 3
    else:
        y = -x
    with torch.no_grad():
        if y.mean() > 0.5:
            return y, y.min()
    return (y if y[0, 0] > 0 else y.abs()), y.max()


def writes_in_branches(x):
    y = x.clone()
    column = y[:, 1]
    if x.sum() > 0:
        column += 5
    else:
        y[0] = 7
    return y, column * 2


def writes_in_a_loop(x):
    y = torch.zeros_like(x)
    for i in range(1, x.shape[0]):
        y[i] = y[i - 1] + x[i]
    return y


def rows(x):
    total, steps = 0, []
    for i, row in enumerate(x):
        total = total + row * i
        steps.append(total)
    return torch.stack(steps), total, torch.cat(steps, dim=0), steps[-1] * len(steps)


def skips_and_breaks(x):
    total, kept = torch.zeros(3), [x[0]]
    for i in reversed(range(len(x))):
        if x[i, 0] < -0.5:
            continue
        total += x[i]
        kept.append(x[i])
        if total.sum() > 1:
            break
    else:
        total = total - 100
    return total, torch.stack(kept, 1)


def halving(x):
    count = 0
    while x.abs().max() > 0.1 and count < 6:
        x = x / 2
        count += 1
    return x + count


def endless(x):
    while True:
        x = torch.cat([x, x * 0.5])
        if x.shape[0] > 9:
            break
    return x


def exits_of_python_loops(x):
    for scale in (1, 2, 3):
        x = x * scale
        if x.max() > 4:
            break
    for shift in (1.0, 2.0):
        if x.mean() > shift:
            return x * scale
        x = x + shift
    return -x


def nested_loops_and_containers(x):
    state = {"sum": x[0] * 0, "pairs": 0}

    def add(a, b):
        if (a * b).sum() > 0:
            state["sum"] = state["sum"] + a * b
            state["pairs"] += 1

    for i in range(x.size(0)):
        for j in range(i):
            add(x[i], x[j])
    return state["sum"] + state["pairs"], torch.stack([row.max() for row in x])


def numbers(x):
    n = x.shape[0]
    assert isinstance(n, int) and all(size > 0 for size in x.shape)
    whole = int(n * 0.7) + round(n / 2) + math.ceil(math.log2(n)) + max(n, 3) + min([n, 2])
    return x / math.sqrt(n) + whole + float(x[0, 0]) + int(x[0, 1] * 3) + max(x[0, 0], x[0, 2])


def powers_and_bits_of_sizes(x):
    n = x.shape[0]
    return x * 2**-n + (n & 1) + (n | 2) + ((n > 1) & (n < 5))


def compared_shapes(x):
    assert x.shape != (len(x), 4)
    return x + 1 if x.shape == (2, 3) else x


def comprehension_that_unpacks(x):
    return torch.stack([row * index for index, row in enumerate(x)])


def copy_by_asarray(x):
    y = torch.asarray(x, copy=True)
    y += 1
    return x * y
