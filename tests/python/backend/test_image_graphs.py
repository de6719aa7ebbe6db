"""Graphs of several layers on images: how images lie between them, narrow types, and random graphs."""

import random

import pytest
import torch
import torch.nn.functional as F
from compiling import assert_same, report_of, weight
from image_layers import CHANNELS_LAST, FrozenNorm, Net, block, conv, r, ran, trained
from torch import nn

import primlet.torch

pytestmark = pytest.mark.filterwarnings("ignore")


def residual(x, stem, first, second):
    x = F.max_pool2d(stem(x).relu(), 3, 2, 1)
    return (second(first(x).relu()) + x).relu().mean((2, 3))


def excited(x, stem, squeeze, excite):
    x = stem(x)
    scale = F.hardsigmoid(excite(squeeze(F.adaptive_avg_pool2d(x, 1)).relu()))
    return F.adaptive_avg_pool2d(x * scale, 1).flatten(1)


def with_a_skip(x, stem, norm, last):
    skip = stem(x)
    up = F.interpolate(F.silu(norm(F.avg_pool2d(skip, 2))), scale_factor=2.0)
    return last(torch.cat([up, skip], 1)).amax((2, 3))


def in_halves(x, stem, half, last):
    first, second = stem(x).chunk(2, 1)
    return last(torch.cat([first, half(second).relu()], 1)).amax((2, 3))


NETS = {
    "residual": (
        lambda: Net(residual, conv(3), conv(), conv()),
        {"convolution+relu": 2, "pooling": 1, "convolution+add+relu": 1, "reduction": 1},
    ),
    "excited": (
        lambda: Net(excited, conv(3), nn.Conv2d(8, 4, 1), nn.Conv2d(4, 8, 1)),
        {"convolution": 1, "reduction": 2, "convolution+relu": 1, "convolution+hardsigmoid": 1, "binary": 1},
    ),
    "with a skip": (
        lambda: Net(with_a_skip, conv(3), nn.GroupNorm(2, 8), conv(16)),
        {"convolution": 2, "pooling": 1, "group_norm+swish": 1, "resampling": 1, "reorder": 1, "reduction": 1},
    ),
    "in halves": (
        lambda: Net(in_halves, conv(3), conv(4, 4), conv()),
        {"convolution": 2, "convolution+relu": 1, "reorder": 1, "reduction": 1},
    ),
}


@pytest.mark.parametrize("kind", ["row-major", "channels-last", "dynamic"])
@pytest.mark.parametrize("name", NETS)
def test_images_are_channels_last_between_layers(name, kind, steps):
    make, lowered = NETS[name]
    x = r(2, 3, 10, 14).to(memory_format=CHANNELS_LAST if kind == "channels-last" else torch.contiguous_format)
    assert ran(make(), x, dynamic=kind == "dynamic") == lowered
    assert {step["dst"].inner_axis for step in steps} == {1}


@pytest.mark.parametrize(
    "after",
    [
        lambda y: y.view(2, -1).cumsum(1),
        lambda y: y.view(2, -1).softmax(1),
        lambda y: y.sin().view(-1),
        lambda y: y[:, 1:, 2:, ::2] * 2,
        lambda y: y.as_strided((3, 4), (7, 2), 5) + 1,
        lambda y: F.layer_norm(y, (7,)),
        lambda y: F.pixel_shuffle(y, 2).relu(),
        lambda y: y.view(2, 2, 4, 5, 7).transpose(1, 2).reshape(2, 8, 5, 7).relu(),
        lambda y: torch.stack([y, y.relu()], 2).amax(1),
        lambda y: (y, y.relu().flatten(2).mT),
    ],
)
def test_any_view_of_an_image_has_its_elements(after):
    assert report_of(Net(lambda x, layer: after(layer(x)), conv()), r(2, 8, 5, 7)).lowered


def test_patches_are_written_among_the_tokens():
    token = weight(1, 1, 8)

    def embed(x, layer):
        return torch.cat([token.expand(2, -1, -1), layer(x).flatten(2).mT], 1)

    assert ran(Net(embed, nn.Conv2d(3, 8, 4, 4)), r(2, 3, 8, 12)) == {"convolution": 1, "reorder": 1}


@pytest.mark.parametrize("dtype", [torch.bfloat16, torch.float16])
def test_narrow_types(dtype):
    assert ran(block().to(dtype), r(2, 8, 5, 7, dtype=dtype)) == {"convolution+tanh+mul+add": 1}


@torch.no_grad()
def test_autocast():
    model, x = (
        nn.Sequential(block(), nn.Upsample(scale_factor=2, mode="bilinear"), conv(), FrozenNorm(8)),
        r(2, 8, 5, 7),
    )
    with torch.autocast("cpu"), primlet.torch.profile() as report:
        assert_same(torch.compile(model, backend="primlet")(x), model(x), torch.bfloat16)
    assert report.lowered == {"reorder": 1, "convolution+tanh+mul+add": 1, "resampling": 1, "convolution": 1}


def random_layer(draw, values):
    """A function of a pair, and the places of its two inputs among the values so far."""
    place = len(values) - 1 if draw.random() < 0.7 else draw.randrange(len(values))
    other = draw.choice([index for index, each in enumerate(values) if each.shape == values[place].shape])
    _, channels, height, width = values[place].shape
    is_small, axis, slopes = min(height, width) < 4, draw.randrange(4), weight(channels)
    layers = [conv(channels, draw.choice([1, 4, 6])), conv(channels, channels, groups=channels)] * 3 + [
        nn.ConvTranspose2d(channels, 4, 2),
        trained(nn.BatchNorm2d(channels)),
        FrozenNorm(channels),
        trained(nn.GroupNorm(1, channels, 0.5)),
        nn.Upsample(scale_factor=2, mode="bilinear") if is_small else nn.MaxPool2d(2),
        nn.Linear(width, 5),
    ]
    functions = [
        lambda x, y: x + y,
        lambda x, y: x.tanh() * y,
        lambda x, y: F.prelu(x, slopes),
        lambda x, y: x.sin(),
        lambda x, y: x * F.adaptive_avg_pool2d(y, 1),
        lambda x, y: torch.cat([x, y], axis),
        lambda x, y: x.chunk(2, axis)[-1],
        lambda x, y: x.transpose(axis, 2),
        lambda x, y: x.contiguous(),
        lambda x, y: x.contiguous(memory_format=CHANNELS_LAST),
        lambda x, y: x.flatten(2).softmax(axis % 3).unflatten(2, x.shape[2:]),
        lambda x, y: F.layer_norm(x.permute(0, 2, 3, 1), (channels,), eps=0.5).permute(0, 3, 1, 2),
        lambda x, y: F.pad(x, (1, 0)),
    ]
    chosen = draw.choice(layers + functions)
    if chosen in layers:
        return Net(lambda pair, layer: layer(pair[0]), chosen), place, other
    return lambda pair: chosen(*pair), place, other


@pytest.mark.parametrize("seed", [pytest.param(each, marks=[pytest.mark.full] * (each > 8)) for each in range(1, 41)])
def test_random_graphs(seed):
    draw, values, layers = random.Random(seed), [r(2, 3, 6, 7)], []
    while len(layers) < 12:
        layer, place, other = random_layer(draw, values)
        layers.append((layer, place, other))
        values.append(layer((values[place], values[other])).detach())
    returned = [-1, -2, draw.randrange(1, len(values))]

    def graph(x):
        values = [x]
        for layer, place, other in layers:
            values.append(layer((values[place], values[other])))
        return [values[place] for place in returned]

    assert report_of(graph, values[0], dynamic=seed % 10 == 0).rows
