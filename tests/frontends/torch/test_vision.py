"""torchvision's operators and detection functions. scripts/test-vision runs these."""

import pytest
import torch

import graphwright as gw
from tests.support.models import assert_matches
from tests.support.routes import ROUTES, prepare

ops = pytest.importorskip("torchvision.ops")
heads = pytest.importorskip("torchvision.models.detection.roi_heads")


class Call(torch.nn.Module):
    def __init__(self, function):
        super().__init__()
        self.function = function

    def forward(self, *x):
        y = self.function(*x)
        return y if isinstance(y, tuple) else (y,)


def check(function, draw, counts, free, folder):
    """The first ``free`` inputs have a row for each box."""
    torch.manual_seed(0)
    model, sets = Call(function), [draw(count) for count in counts]
    graph = gw.trace(model, sets[0], dynamic={f"x_{i}": {0: "boxes"} for i in range(free)})
    for route in ROUTES:
        run = prepare(graph, route, folder / route if route == "pytorch" else folder)
        for inputs in sets:
            actual = run({f"x_{i}": x.numpy() for i, x in enumerate(inputs)})
            assert_matches(actual, [y.numpy() for y in model(*inputs)])


def boxes(count, least=0.5):
    corners = torch.rand(count, 2) * 16 - 3
    return torch.cat([corners, corners + least + torch.rand(count, 2) * 12], 1)


@pytest.mark.parametrize("limit", [0.3, 0.5])
def test_nms_with_ties_and_swapped_corners(limit, tmp_path):
    def draw(count):
        return boxes(count, least=-2).round(), torch.randint(-3, 3, (count,)).float()

    check(lambda *x: ops.nms(*x, limit), draw, [9, 0, 1, 300], 2, tmp_path)


def test_batched_nms_on_both_sides_of_its_switch(tmp_path):
    def draw(count):
        return boxes(count), torch.randperm(count).float(), torch.randint(0, 3, (count,)) * 2

    check(lambda *x: ops.batched_nms(*x, 0.4), draw, [9, 0, 1, 1000, 1001], 3, tmp_path)


@pytest.mark.parametrize(
    "pool",
    [
        lambda rois, x: ops.roi_align(x, rois, (3, 2), 0.5),
        lambda rois, x: ops.roi_align(x, rois, 3, 0.5, sampling_ratio=2, aligned=True),
        lambda rois, x: ops.roi_pool(x, rois, (3, 2), 0.5),
    ],
)
def test_pooling_over_regions(pool, tmp_path):
    def draw(count):
        return torch.cat([torch.randint(2, (count, 1)), boxes(count)], 1), torch.randn(2, 3, 9, 8)

    check(pool, draw, [4, 0, 1, 30], 1, tmp_path)


@pytest.mark.parametrize("has_mask", [False, True])
def test_deformable_convolution(has_mask, tmp_path):
    layer = ops.DeformConv2d(4, 6, (3, 2), (2, 1), (1, 0), (1, 2), 2, bias=has_mask)

    def draw(count):
        shapes = [(4, 7, 6), (24, 4, 4), (12, 4, 4)][: 2 + has_mask]
        return tuple(torch.randn(count, *shape) for shape in shapes)

    check(layer.requires_grad_(False), draw, [2, 1], 2 + has_mask, tmp_path)


def test_masks_are_pasted(tmp_path):
    def draw(count):
        return torch.rand(count, 1, 6, 6), boxes(count, least=3)

    check(lambda *x: heads.paste_masks_in_image(*x, (15, 18)), draw, [3, 0, 1, 40], 2, tmp_path)


def test_keypoints_are_found(tmp_path):
    def draw(count):
        return torch.randn(count, 3, 6, 6), boxes(count)

    check(heads.heatmaps_to_keypoints, draw, [3, 0, 1, 20], 2, tmp_path)
