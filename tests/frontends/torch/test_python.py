"""Python that could tell a traced size or tensor from a real one is right, or is refused."""

import itertools
import numbers

import numpy as np
import pytest
import torch

import graphwright as gw


class Net(torch.nn.Module):
    def __init__(self, function):
        super().__init__()
        self.function = function

    def forward(self, x):
        return self.function(x)


def trace(function):
    return gw.trace(Net(function), torch.ones(4), dynamic={"x": {0: "n"}})


@pytest.mark.parametrize(
    "test",
    [
        lambda n: isinstance(n, int),
        lambda n: isinstance(n // 2, numbers.Integral),
        lambda n: isinstance(n / 2, float) and not isinstance(n / 2, int),
    ],
)
def test_a_size_is_an_instance_of_its_plain_type(test):
    graph = trace(lambda x: x + 1 if test(x.shape[0]) else x - 1)
    np.testing.assert_array_equal(gw.compile(graph, "numpy")(np.ones(3, "f")), [2, 2, 2])


def zipped(x):
    total = x[0]
    for item, weight in zip(x, [1.0] * 6):
        total = total + item * weight
    return total


def cycled(x):
    total, weights = x[0], itertools.cycle([1.0] * 5 + [3.0])
    for index in range(x.shape[0]):
        total = total + x[index] * next(weights)
    return total


@pytest.mark.parametrize("function", [zipped, cycled])
def test_a_loop_that_reads_an_iterator_fixes_its_length(function):
    with pytest.raises(gw.GraphwrightError, match="fixes it at 4"):
        trace(function)


def fills_its_array_late(x):
    array = np.zeros(1, "f")
    tensor = torch.from_numpy(array)
    array[0] = 3
    return x + tensor


def writes_through_numpy(x):
    tensor = torch.zeros(1)
    tensor.numpy()[0] = 3
    return x + tensor


@pytest.mark.parametrize("function", [fills_its_array_late, writes_through_numpy])
def test_a_write_that_only_numpy_sees_is_refused(function):
    with pytest.raises(gw.GraphwrightError, match=r"(?i)numpy"):
        trace(function)
