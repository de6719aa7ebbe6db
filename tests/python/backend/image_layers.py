"""What the tests of images build their models from."""

import pytest
import torch
from compiling import report_of
from torch import nn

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


def block():
    return nn.Sequential(conv(), trained(nn.BatchNorm2d(8)), nn.Tanh(), trained(nn.BatchNorm2d(8)))
