"""What convolutions become, and what they take in: batch norms, padding and activations."""

import pytest
import torch
import torch.nn.functional as F
from compiling import report_of, weight
from image_layers import CHANNELS_LAST, FrozenNorm, Net, both_kinds_of_shape, conv, r, ran, trained
from torch import nn

import primlet.torch

pytestmark = pytest.mark.filterwarnings("ignore")


LAYERS = {
    "1-D": (lambda: nn.Conv1d(6, 10, 5, 2, 3), (2, 6, 19)),
    "2-D": (lambda: nn.Conv2d(6, 10, (3, 2), (1, 2), (2, 0), (2, 1), 2, bias=False), (2, 6, 9, 11)),
    "3-D": (lambda: nn.Conv3d(6, 10, 3, padding=1), (2, 6, 4, 5, 7)),
    "depthwise": (lambda: nn.Conv2d(6, 6, 7, padding=3, groups=6), (2, 6, 9, 11)),
    "same": (lambda: nn.Conv2d(6, 10, (4, 2), padding="same"), (2, 6, 9, 11)),
    "transposed 1-D": (lambda: nn.ConvTranspose1d(6, 10, 4, 2, 1), (2, 6, 19)),
    "transposed 2-D": (lambda: nn.ConvTranspose2d(6, 10, 3, (2, 3), 1, (1, 2), 2, dilation=2), (2, 6, 9, 11)),
}


@pytest.mark.parametrize("name", LAYERS)
def test_a_convolution_takes_its_batch_norm_and_activation(name, steps):
    make, shape = LAYERS[name]
    layer = make()
    norm = trained(getattr(nn, f"BatchNorm{len(shape) - 2}d")(layer.out_channels))
    op = "transposed_convolution" if layer.transposed else "convolution"
    assert ran(nn.Sequential(layer, norm, nn.ReLU(inplace=True)), r(shape), dynamic="2-D" in name) == {f"{op}+relu": 1}
    assert [bool(step.pack) for step in steps] == [True]


@pytest.mark.parametrize("shape", [(8, 9, 11), (0, 8, 9, 11), (1, 8, 1, 1)])
def test_one_image_none_and_one_pixel(shape):
    assert ran(nn.Sequential(conv(), nn.ReLU(), conv()), r(shape)) == {"convolution+relu": 1, "convolution": 1}


def test_weights_that_a_call_brings_are_read_where_they_lie():
    assert ran(lambda x, w, b: F.conv2d(x, w * 2, b), r(2, 4, 7, 7), r(6, 4, 3, 3), r(6)) == {
        "eltwise": 1,
        "convolution": 1,
    }


def test_weights_that_follow_from_parameters_are_computed_once():
    layer = nn.utils.parametrizations.weight_norm(nn.Conv1d(4, 6, 3))
    assert ran(nn.Sequential(layer), r(2, 4, 9)) == {"convolution": 1}


@pytest.mark.parametrize(
    "after",
    [
        lambda: FrozenNorm(8),
        lambda: trained(nn.BatchNorm2d(8, affine=False)),
        lambda: nn.Sequential(trained(nn.BatchNorm2d(8)), FrozenNorm(8)),
        lambda: Net(lambda x, own: (x - own.mean[:, None, None]) / own.variance[:, None, None], FrozenNorm(8)),
    ],
    ids=["frozen", "not affine", "two", "standardised"],
)
def test_scales_and_shifts_of_channels_are_folded(after):
    assert ran(nn.Sequential(conv(), after()), r(2, 8, 5, 7)) == {"convolution": 1}


def test_a_scale_along_another_axis_is_not_folded():
    scale = weight(8, 1)
    assert ran(Net(lambda x, layer: layer(x) * scale, conv()), r(2, 8, 8, 8)) == {"convolution+mul": 1}


def test_a_convolution_that_is_read_twice_keeps_its_value():
    model = Net(lambda x, layer, norm: (y := layer(x), norm(y)), conv(), trained(nn.BatchNorm2d(8)))
    assert ran(model, r(2, 8, 5, 7)) == {"convolution": 1, "binary": 2}


def test_a_batch_norm_after_an_activation_becomes_post_ops():
    model = nn.Sequential(conv(), nn.GELU(), trained(nn.BatchNorm2d(8)))
    assert ran(model, r(2, 8, 5, 7)) == {"convolution+gelu_erf+mul+add": 1}
    model = nn.Sequential(nn.Linear(8, 6), trained(nn.BatchNorm1d(6)), nn.ReLU())
    assert ran(model, r(5, 8)) == {"matmul+mul+add+relu": 1}


@both_kinds_of_shape
def test_a_lone_batch_norm_and_its_activation_are_one_pass(dynamic):
    model, x = nn.Sequential(trained(nn.BatchNorm2d(8)), nn.ReLU()), r(2, 8, 5, 7).to(memory_format=CHANNELS_LAST)
    assert ran(model, x, dynamic=dynamic) == {"convolution+relu": 1}


@pytest.mark.parametrize(
    ("layer", "shape"),
    [(nn.BatchNorm1d(8), (2, 6, 8)), (nn.BatchNorm2d(8), (2, 8, 5, 7)), (nn.MaxPool1d(2), (2, 6, 8))],
)
def test_a_permuted_input_gives_eagers_strides(layer, shape):
    assert ran(nn.Sequential(trained(layer)), r(shape).mT)


def test_statistics_that_a_call_brings():
    vectors = torch.rand(4, 8) + 0.5
    assert ran(lambda x, *given: F.batch_norm(x, *given), r(2, 8, 5), *vectors)
    assert ran(lambda x, *given: F.batch_norm(x, *given), r(2, 8, 5), *vectors[:2])


def test_a_batch_norm_in_training_mode_is_left_to_pytorch():
    assert report_of(nn.Sequential(conv(), nn.BatchNorm2d(8)), r(2, 8, 5, 7)).lowered["convolution"] == 1


@torch.no_grad()
def test_precision_follows_pytorchs_setting_for_convolutions():
    layer, x = conv(32, 32), r(2, 32, 12, 12).to(memory_format=CHANNELS_LAST)
    compiled = torch.compile(layer, backend="primlet")
    try:
        for setting, mode in ("none", "relaxed"), ("tf32", "tf32"), ("bf16", "bf16"), ("ieee", "relaxed"):
            torch.backends.mkldnn.conv.fp32_precision = setting
            assert torch.equal(compiled(x), primlet.convolution(x, layer.weight, layer.bias, padding=1, math=mode))
    finally:
        torch.backends.mkldnn.conv.fp32_precision = "none"


@pytest.mark.parametrize(
    ("pad", "is_folded"),
    [
        (lambda x: F.pad(x, (0, 1, 2, 5)), True),
        (lambda x: F.pad(x, (2, 0)), True),
        (lambda x: F.pad(x, (1, 1), value=1), False),
        (lambda x: F.pad(x, (-1, 1)), False),
        (lambda x: F.pad(x[:, 1:], (0, 0, 0, 0, 0, 1)), False),
    ],
    ids=["uneven", "one axis", "ones", "cropped", "channels"],
)
def test_padding_with_zeros_is_folded(pad, is_folded):
    report = report_of(Net(lambda x, layer: layer(pad(x)), conv(stride=2)), r(2, 8, 5, 7))
    assert (report.lowered, not report.left) == ({"convolution": 1}, is_folded)


SLOPES = weight(8)

ACTIVATIONS = [
    (F.relu6, "clip"),
    (F.hardswish, "hardswish"),
    (lambda x: x * F.relu6(x + 3) / 6, "hardswish"),
    (lambda x: x * ((x + 3).clamp(0, 6) / 6), "hardswish"),
    (lambda x: F.hardsigmoid(x) * x, "hardswish"),
    (F.hardsigmoid, "hardsigmoid"),
    (lambda x: F.relu6(x + 3) / 6, "hardsigmoid"),
    (lambda x: (0.2 * x + 0.5).clamp(0, 1), "hardsigmoid"),
    (lambda x: F.relu6(x + 3) / 5, "linear+clip+div"),
    (F.mish, "mish"),
    (lambda x: x * F.softplus(x).tanh(), "mish"),
    (lambda x: F.elu(x, 0.7), "elu"),
    (lambda x: torch.where(x > 0, x, 0.7 * (x.exp() - 1)), "elu"),
    (lambda x: F.softplus(x, 2), "softplus"),
    (lambda x: x.exp().log1p(), "softplus"),
    (lambda x: F.prelu(x, SLOPES), "prelu"),
    (lambda x: F.prelu(x, SLOPES[:1]), "prelu"),
    (lambda x: torch.where(x < 0, SLOPES[:, None, None] * x, x), "prelu"),
]


@pytest.mark.parametrize(("function", "name"), ACTIVATIONS)
def test_activations_become_post_ops(function, name):
    assert ran(Net(lambda x, layer: function(layer(x)), conv()), 6 * r(2, 8, 5, 7)) == {f"convolution+{name}": 1}


@pytest.mark.parametrize(
    "function",
    [
        F.selu,
        lambda x: F.celu(x, 2.0),
        lambda x: F.softplus(x, threshold=1),
        lambda x: x * F.softplus(x, 2).tanh(),
        lambda x: torch.where(x > 1, x, x.expm1()),
        lambda x: x.T * F.hardsigmoid(x),
    ],
)
def test_what_only_looks_like_an_activation(function):
    assert report_of(lambda x: function(x), 3 * r(8, 8)).rows
