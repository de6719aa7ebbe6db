"""Programs that mutate, alias or break their graph, and inputs of unusual kinds, mean what they do in eager mode."""

import pytest
import torch
import torch.nn.functional as F
from compiling import assert_same, weight
from programs import run_python

import primlet.torch

pytestmark = pytest.mark.filterwarnings("ignore")

FIRST, SECOND, BIAS, FILTERS = weight(32, 32), weight(32, 32), weight(32), weight(32, 3, 1, 1)


def layer(x, weights=FIRST):
    return F.linear(x, weights, BIAS)


def mutates_its_input(x):
    x.add_(layer(x))
    x[:, 1] = layer(x, SECOND)[:, 0]
    return x[0], F.layer_norm(x, (32,))


def returns_aliases(x):
    y = layer(x)
    return x, y, y.view(-1), y[0], y.transpose(0, 1), F.gelu(y), layer(x), layer(x, SECOND)


def breaks_its_graph(x):
    y = layer(x)
    torch._dynamo.graph_break()
    y.mul_(2)
    return layer(y) if y.sum() > 0 else layer(y, SECOND) * x.sum().item()


def reads_raw_storage(x):
    return layer(x).as_strided((4, 4), (7, 2), 3) + 1, layer(x, SECOND).view(-1) * 2


def uses_channels_last(x):
    y = F.conv2d(x[None].contiguous(memory_format=torch.channels_last), FILTERS)
    return F.gelu(y), y.softmax(1), layer(y.permute(0, 2, 3, 1)).permute(0, 3, 1, 2)


def draws_random_numbers(x):
    return F.dropout(layer(x)) + torch.rand_like(x) - torch.rand_like(x)


def selects_rows(x):
    return layer(x[x[..., 0] > 0]), layer(x).masked_select(x > 0)


def calls_primlet(x):
    return layer(primlet.softmax(layer(x)))


def each_kind_of_step(x):
    y = F.layer_norm(layer(x), (32,))
    return F.gelu(x), x + y, x.softmax(-1), x.sum(0), F.scaled_dot_product_attention(x[None], y[None], y[None])


def plain():
    return torch.randn(3, 5, 32)


def at_an_odd_address():
    return torch.frombuffer(bytearray(b"x" + plain().numpy().tobytes()), dtype=torch.float32, offset=1).view(3, 5, 32)


INPUTS = {
    "no rows": lambda: torch.randn(3, 0, 32),
    "permuted": lambda: torch.randn(32, 5, 3).permute(2, 1, 0),
    "gapped": lambda: torch.randn(4, 10, 64)[1:, ::2, ::2],
    "broadcast": lambda: torch.randn(32).expand(3, 5, 32),
    "unaligned": at_an_odd_address,
}


def sharing(tensors):
    addresses = [each.untyped_storage().data_ptr() for each in tensors if each.numel()]
    return [addresses.index(each) for each in addresses]


def compare(program, make_input, mode, dynamic):
    def outcome(function):
        torch.manual_seed(1)
        x = make_input()
        return torch.utils._pytree.tree_leaves([function(x), x])

    compiled = torch.compile(program, backend="primlet", dynamic=dynamic)
    with mode():
        with primlet.torch.profile() as report:
            first = outcome(compiled)
        ours, theirs = first + outcome(compiled), outcome(program) + outcome(program)
    assert_same(ours, theirs)
    assert sharing(ours) == sharing(theirs)
    assert any(name.startswith("matmul") for name in report.lowered)


MODES = pytest.mark.parametrize("mode, dynamic", [(torch.no_grad, False), (torch.inference_mode, True)])


@MODES
@pytest.mark.parametrize(
    "program",
    [
        mutates_its_input,
        returns_aliases,
        breaks_its_graph,
        reads_raw_storage,
        uses_channels_last,
        draws_random_numbers,
        selects_rows,
        calls_primlet,
    ],
)
def test_programs(program, mode, dynamic):
    compare(program, plain, mode, dynamic)


@MODES
@pytest.mark.parametrize("kind", INPUTS)
def test_inputs(kind, mode, dynamic):
    compare(each_kind_of_step, INPUTS[kind], mode, dynamic)


def test_a_forked_child_runs_a_model_that_its_parent_compiled(tmp_path):
    program = """
        import os, signal, warnings, torch, primlet.torch
        warnings.simplefilter("ignore")  # Python warns of any fork beside threads.
        torch.set_num_threads(2)
        torch.set_grad_enabled(False)
        model, x = torch.compile(torch.nn.Linear(256, 256), backend="primlet"), torch.randn(300, 256)
        before = model(x).numpy()
        if os.fork() == 0:
            signal.alarm(60)
            os._exit(0 if (model(x).numpy() == before).all() else 1)
        print(os.wait()[1])
    """
    assert run_python(program, tmp_path) == "0"


def test_the_installed_backend_is_found_without_an_import(tmp_path):
    program = """
        import torch
        model, x = torch.compile(torch.nn.Linear(8, 8), backend="primlet"), torch.randn(2, 8)
        import primlet.torch
        with torch.no_grad(), primlet.torch.profile() as report:
            model(x)
        print(*report.lowered)
    """
    assert run_python(program, tmp_path) == "matmul"
