"""What pooling, resampling and the group norms become."""

import math

import pytest
import torch
import torch.nn.functional as F
from compiling import report_of
from image_layers import both_kinds_of_shape, r, ran, trained
from torch import nn

pytestmark = pytest.mark.filterwarnings("ignore")


POOLINGS = {
    "max": lambda x: F.max_pool2d(x, 3, 2, 1),
    "dilated, cut short": lambda x: F.max_pool2d(x, (2, 3), (3, 2), dilation=2, ceil_mode=True),
    "max after padding": lambda x: F.max_pool2d(F.pad(x, (0, 1, 0, 1), value=-math.inf), 3, 2),
    "1-D": lambda x: F.max_pool1d(x[:, :, 0], 2),
    "3-D, no batch": lambda x: F.avg_pool3d(x, 2),
    "no batch": lambda x: F.max_pool2d(x[0], 2),
    "average": lambda x: F.avg_pool2d(x, 3, 2, 1, ceil_mode=True),
    "average within": lambda x: F.avg_pool2d(x, 3, 2, 1, count_include_pad=False),
    "average after padding": lambda x: F.avg_pool2d(F.pad(x, (0, 1, 0, 1)), 2),
    "adaptive": lambda x: F.adaptive_avg_pool2d(x, (4, 3)),
    "adaptive max": lambda x: F.adaptive_max_pool2d(x, 1),
}


@pytest.mark.parametrize("name", POOLINGS)
def test_pooling(name):
    assert ran(POOLINGS[name], r(2, 8, 9, 11), dynamic=name in ("max", "average")) == {"pooling": 1}


@pytest.mark.parametrize(
    "function",
    [
        lambda x: F.max_pool2d(x, 2, return_indices=True),
        lambda x: F.avg_pool2d(x, 2, divisor_override=3),
        lambda x: F.interpolate(x, scale_factor=2, mode="bicubic"),
        lambda x: F.interpolate(x, (4, 4), mode="bilinear", antialias=True),
    ],
    ids=["indices", "divisor", "cubic", "antialias"],
)
def test_what_has_no_primitive_is_left_to_pytorch(function):
    assert not report_of(function, r(2, 8, 9, 11)).lowered.keys() & {"pooling", "resampling"}


def test_zeros_before_max_pooling_are_not_its_padding():
    assert report_of(lambda x: F.max_pool2d(F.pad(x, (1, 1)), 2), -torch.rand(2, 8, 9, 11)).left


@pytest.mark.parametrize(
    ("shape", "options"),
    [
        ((2, 8, 5, 7), {"scale_factor": 2}),
        ((2, 8, 5, 7), {"size": (8, 3), "mode": "nearest-exact"}),
        ((2, 8, 5, 7), {"scale_factor": (1.7, 0.6), "mode": "bilinear"}),
        ((2, 8, 5, 7), {"scale_factor": 1.7, "mode": "bilinear", "recompute_scale_factor": True}),
        ((2, 8, 5, 7), {"size": 14, "mode": "bilinear", "align_corners": True}),
        ((2, 8, 5), {"size": 12, "mode": "linear"}),
        ((2, 8, 3, 4, 5), {"scale_factor": 2.0, "mode": "trilinear"}),
    ],
    ids=str,
)
def test_resampling(shape, options):
    assert ran(lambda x: F.interpolate(x, **options), r(shape).movedim(1, -1).contiguous().movedim(-1, 1)) == {
        "resampling": 1
    }


def test_resampling_to_a_size_that_changes():
    def merge(x, skip):
        doubled = F.interpolate(x, [2 * size for size in x.shape[2:]])
        return doubled, F.interpolate(x, skip.shape[2:], mode="bilinear") + skip

    assert ran(merge, r(2, 8, 5, 7), r(2, 8, 9, 13), dynamic=True) == {"resampling": 2, "binary": 1}


def test_a_nearest_pixel_that_pytorch_misses_is_missed_too():
    assert "resampling" not in report_of(lambda x: F.interpolate(x, (46, 4)), r(1, 2, 14, 2)).lowered


@both_kinds_of_shape
def test_group_norm_takes_its_activation(dynamic):
    model = nn.Sequential(trained(nn.GroupNorm(2, 8)), nn.SiLU())
    assert ran(model, r(2, 8, 5, 7), dynamic=dynamic) == {"group_norm+swish": 1}


def test_instance_norm():
    assert ran(nn.Sequential(nn.InstanceNorm2d(8), nn.ReLU()), r(2, 8, 5, 7)) == {"group_norm+relu": 1}
