"""Convolutions, pooling, resampling and the norms of images: what each becomes, and how images lie between them."""

import gc
import math
import random

import pytest
import torch
import torch.nn.functional as F
from compiling import assert_same, report_of, weight
from torch import nn

import primlet.torch
from primlet.torch import _segment, _weights, _writes

pytestmark = pytest.mark.filterwarnings("ignore")

r = torch.randn
CHANNELS_LAST = torch.channels_last
both_kinds_of_shape = pytest.mark.parametrize("dynamic", [False, True], ids=["static", "dynamic"])


def ran(function, *inputs, **options):
    """The primitives of a call that leaves nothing to PyTorch."""
    report = report_of(function, *inputs, **options)
    assert report.left.keys() <= {"constants"}, str(report)
    return report.lowered


def trained(norm):
    """Fresh statistics would hide a dropped operand."""
    for each in norm.state_dict().values():
        if each.is_floating_point():
            each.uniform_(0.5, 1.5)
    return norm.eval()


class Net(nn.Module):
    """Calls function(x, *layers)."""

    def __init__(self, function, *layers):
        super().__init__()
        self.function, self.layers = function, nn.ModuleList(layers)

    def forward(self, x):
        return self.function(x, *self.layers)


class FrozenNorm(nn.Module):
    """A batch norm as detection models spell it."""

    def __init__(self, channels):
        super().__init__()
        for name in ("weight", "bias", "mean", "variance"):
            self.register_buffer(name, torch.rand(channels) + 0.5)

    def forward(self, x):
        scale = self.weight.reshape(1, -1, 1, 1) * (self.variance.reshape(1, -1, 1, 1) + 1e-5).rsqrt()
        return x * scale + (self.bias.reshape(1, -1, 1, 1) - self.mean.reshape(1, -1, 1, 1) * scale)


def conv(inputs=8, outputs=8, **options):
    return nn.Conv2d(inputs, outputs, 3, **{"padding": 1} | options)


@pytest.fixture
def steps(monkeypatch):
    """The steps of the graphs that a test compiles."""
    found, create = [], _segment.Segment.__init__

    def record(self, given, read_later):
        found.extend(given)
        create(self, given, read_later)

    monkeypatch.setattr(_segment.Segment, "__init__", record)
    return found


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


def train_once(model):
    model.train()(r(4, 8, 5, 7))
    model.eval()


CHANGES = {
    "load": lambda model: model.load_state_dict(block().state_dict()),
    "statistics of a batch": train_once,
    "one mean": lambda model: model[1].running_mean.data[5].add_(1),
    "one variance through NumPy": lambda model: model[1].running_var.numpy().put(3, 9),
    "new statistics": lambda model: setattr(model[1], "running_var", torch.rand(8) + 1),
    "one scale": lambda model: model[1].weight.detach().numpy().put(6, 9),
    "bias": lambda model: model[0].bias.data.add_(1),
    "one tap": lambda model: model[0].weight.data[3, 5, 1, 2].add_(1),
    "lone norm": lambda model: model[3].running_mean.data[5].add_(1),
    "epsilon": lambda model: setattr(model[1], "eps", 1.0),
}


def block():
    return nn.Sequential(conv(), trained(nn.BatchNorm2d(8)), nn.Tanh(), trained(nn.BatchNorm2d(8)))


@torch.no_grad()
def test_a_change_to_weights_or_statistics_gives_the_new_result():
    model, x = block(), r(2, 8, 5, 7)
    compiled = torch.compile(model, backend="primlet")
    for name, change in CHANGES.items():
        before = compiled(x)
        change(model)
        assert not torch.allclose(compiled(x), before), name
        assert_same(compiled(x), model(x))


@torch.no_grad()
def test_graphs_share_what_is_folded_and_dropping_the_model_frees_it():
    def kept():
        gc.collect()
        return [id(entry.value) for entry in _weights._packs.values()]

    others, model = kept(), block()
    compiled = torch.compile(model, backend="primlet")
    compiled(r(2, 8, 5, 7))
    first = kept()
    assert len(first) == len(others) + 4
    assert not _writes._witnesses.keys() & {_writes.storage_of(each) for each in model.parameters()}
    compiled(r(3, 8, 6, 9))
    assert kept() == first
    del model, compiled
    assert kept() == others


def test_a_model_that_was_made_in_inference_mode_follows_changes():
    with torch.inference_mode():
        model, x = block(), r(2, 8, 5, 7)
        compiled = torch.compile(model, backend="primlet")
        compiled(x)
        model[0].weight[3, 5, 1, 2] = model[1].running_mean[2] = 2
        assert_same(compiled(x), model(x))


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
