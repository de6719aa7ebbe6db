"""The plain functions as PyTorch's operators: they trace, export and compile."""

import inspect
import io
from pathlib import Path

import numpy as np
import pytest
from programs import run_python

import primlet

torch = pytest.importorskip("torch")
pytestmark = pytest.mark.filterwarnings("ignore")

FUNCTIONS = {name for name in primlet.__all__ if inspect.isfunction(getattr(primlet, name))}


class EveryFunction(torch.nn.Module):
    """Calls each function on x of [batch, length, 8], in each way that changes a result's shape or type."""

    def forward(self, x, ids):
        half, row, heads, bytes_ = x.bfloat16(), x[0, 0], x.unflatten(2, (2, 4)).transpose(1, 2), ids.to(torch.int8)
        lengths, table = ids[:, 0] + 1, torch.arange(6.0).view(3, 2)
        filters = torch.arange(48.0).view(8, 2, 3)
        tokens, sums = heads.transpose(1, 2).flatten(0, 1), x.new_empty(heads.shape[:-1])
        starts, scores = torch.arange(x.shape[0] + 1) * x.shape[1], {"alibi_slopes": row[:2], "sinks": row[2:4]}
        codes, scales = torch.zeros(2, 3, 8, dtype=torch.int8), torch.zeros(2, 3, 1)
        primlet.scatter(codes, ids, x, found_scales=scales)
        primlet.scatter(codes[1], 2, row, dst_scales=0.1)
        paged = {"page_table": ids[:, :2] % 2, "key_lengths": lengths, "key_scales": scales[:, None], "value_scales": 2}
        return [
            primlet.matmul(x, half.mT),
            primlet.matmul(half[:1], half.mT, 2, math="bf16"),
            primlet.matmul(x, row, row[0]),
            primlet.matmul(row, x.mT, dtype="f16"),
            primlet.matmul(row, row),
            primlet.matmul(bytes_, bytes_.T),
            primlet.matmul(bytes_, bytes_.T, bias=0.5),
            primlet.masked_select(half, row > 0),
            primlet.masked_select(ids, True),
            primlet.reduce(x, "sum"),
            primlet.reduce(half, "mean", (0, -1), True),
            primlet.reduce(x, "l2", (), dtype=np.float64),
            primlet.reduce(x, "argmax", axis=1),
            primlet.softmax(x.mT, 1),
            primlet.log_softmax(x=half, dtype=torch.float32),
            primlet.softmax_backward(half, x),
            primlet.log_softmax_backward(x, half, 0),
            *primlet.cast_transpose(x[0], "f8_e4m3"),
            *primlet.cast_transpose(half[0].T, "float8_e5m2", 4, saturate=False),
            primlet.reorder(row.expand_as(x)),
            primlet.reorder(x, np.dtype("int8")),
            primlet.eltwise(x, "clip", -1, 0.5),
            primlet.binary(half[:, :1], x[0], "mul"),
            primlet.binary(2, half, "div"),
            primlet.binary(x, x.shape[1] ** -0.5, "add"),
            primlet.gated_activation(row.half(), half, "gelu"),
            primlet.layer_norm(half, row, row, 1e-3),
            primlet.rms_norm(x, eps=0.5),
            primlet.attention(heads, heads, heads[..., :3], causal=True, scale=0.3),
            primlet.attention(heads.half(), heads[:, :1], heads[:, :1], ids[:, None, None] > 0, False),
            primlet.attention(heads[:, :, :1], heads, heads, causal="bottom_right", key_lengths=lengths),
            primlet.attention(heads, heads, heads, window=3, soft_cap=2, log_sum_exp=sums, **scores),
            sums,
            primlet.attention(tokens, tokens, tokens, causal=True, query_offsets=starts, key_offsets=starts),
            primlet.attention(x[:, None], codes[:, None], codes[:, None], None, "top_left", lookahead=1, **paged),
            primlet.attention(heads, heads, heads, invariant=True),
            *primlet.top_k(half, 3),
            *primlet.top_k(x.mT, 2, 1, largest=False),
            primlet.gather(table, ids),
            primlet.gather(x, 1, dtype="bf16"),
            primlet.rope(heads, ids[:, None], pairing="interleaved", base=100),
            primlet.rope(half, 2, rotated=4, cos=table, sin=table),
            primlet.eltwise(x, "hardswish"),
            primlet.convolution(x.mT, filters, row, 2, 1, groups=4, padding_end=2),
            primlet.convolution(heads.bfloat16().contiguous(), filters[..., None].bfloat16(), dtype="f32"),
            primlet.transposed_convolution(x.mT, filters, None, [3], 1, 2, 2, 2),
            primlet.pooling(x.mT, "max", 2, 3, 1, ceil_mode=True),
            primlet.pooling(heads, "average", output_size=(x.shape[1] - 1, 1)),
            primlet.resampling(x.mT, "linear", scale_factor=1.5),
            primlet.resampling(heads, "nearest", x.shape[1:]),
            primlet.group_norm(half.mT, 2, row, eps=0.1),
            primlet.grouped_matmul(half[0, :3], filters.mT.reshape(3, 8, 2), torch.arange(3), 2),
            primlet.experts(half[:, 0], filters.view(3, 8, 2), filters.view(3, 2, 8)[:, :1], ids, x[..., 0], "relu"),
        ]


class WritesInPlace(torch.nn.Module):
    def forward(self, x, ids):
        narrow = torch.zeros(x.shape[::-1], dtype=torch.float16).permute(2, 1, 0)
        primlet.reorder(x, out=narrow)
        primlet.softmax(x[0], out=x[0])
        primlet.scatter(x[1:].transpose(0, 1), ids[0], x[0] + 1)
        return [primlet.eltwise(x, "relu", out=x), narrow]


def inputs(batch, length):
    torch.manual_seed(batch)
    return torch.randn(batch, length, 8), torch.randint(3, (batch, length))


def assert_behaves_as(traced, model, sizes=((4, 5), (6, 7))):
    for size in sizes:
        ours, theirs = inputs(*size), inputs(*size)
        for result, expected in zip([*traced(*ours), *ours], [*model(*theirs), *theirs], strict=True):
            assert (result.dtype, result.stride()) == (expected.dtype, expected.stride())
            torch.testing.assert_close(result.double(), expected.double(), rtol=0, atol=0)


def operators_in(graph):
    return {node.target._opname for node in graph.nodes if getattr(node.target, "namespace", None) == "primlet"}


@pytest.fixture(autouse=True)
def fresh_compiler():
    torch.compiler.reset()


@pytest.fixture(params=[EveryFunction, WritesInPlace])
def model(request):
    return request.param()


def test_each_function_is_an_operator_that_passes_opcheck():
    from torch.fx.experimental.proxy_tensor import make_fx

    class Checker(torch.fx.Interpreter):
        def call_function(self, target, args, kwargs):
            if getattr(target, "namespace", None) == "primlet":
                torch.library.opcheck(target, args, kwargs)
            return super().call_function(target, args, kwargs)

    traced = make_fx(EveryFunction())(*inputs(4, 5))
    assert operators_in(traced.graph) == FUNCTIONS | {"attention_with_log_sum_exp"} and len(FUNCTIONS) == 26
    Checker(traced).run(*inputs(4, 5))


@pytest.mark.parametrize("dynamic", [False, True])
def test_compiling_gives_one_graph(model, dynamic):
    compiled = torch.compile(model, backend="aot_eager", fullgraph=True, dynamic=dynamic)
    assert_behaves_as(compiled, model, [(4, 5)])
    with torch.compiler.set_stance("fail_on_recompile"):
        assert_behaves_as(compiled, model, [(6, 7) if dynamic else (4, 5)])


@pytest.mark.skipif(
    not Path(torch.__file__).with_name("include").joinpath("torch/csrc/inductor").exists(),
    reason="Inductor does not find its headers in this PyTorch",
)
@pytest.mark.full
def test_inductor(model):
    assert_behaves_as(torch.compile(model, fullgraph=True, dynamic=True), model)


def test_a_function_compiles_by_itself():
    x = torch.randn(3, 4)
    with torch._dynamo.config.patch(recompile_limit=1):
        for function in (primlet.softmax, primlet.log_softmax, primlet.rms_norm):
            assert torch.equal(torch.compile(function, backend="eager", fullgraph=True)(x), function(x))


@pytest.mark.parametrize("strict", [False, True])
def test_an_exported_program_is_saved_and_loaded(model, strict):
    sizes = {0: torch.export.Dim.DYNAMIC, 1: torch.export.Dim.DYNAMIC}
    file = io.BytesIO()
    torch.export.save(torch.export.export(model, inputs(4, 5), dynamic_shapes=(sizes, sizes), strict=strict), file)
    file.seek(0)
    assert_behaves_as(torch.export.load(file).module(), model)


@pytest.mark.parametrize("options", [{}, {"pre_dispatch": True}, {"tracing_mode": "symbolic"}], ids=str)
def test_make_fx(model, options):
    from torch.fx.experimental.proxy_tensor import make_fx

    traced = make_fx(model, **options)(*(each.flip(0) for each in inputs(4, 5)))
    assert_behaves_as(traced, model, [(4, 5), (6, 7)] if "tracing_mode" in options else [(4, 5)])


@pytest.mark.skipif(not hasattr(torch.jit, "trace"), reason="this PyTorch has no torch.jit.trace")
def test_jit_trace(model):
    assert_behaves_as(
        torch.jit.trace(model, tuple(each.flip(0) for each in inputs(4, 5)), strict=False), model, [(4, 5)]
    )


@pytest.mark.parametrize("modules", ["torch, primlet", "primlet, torch", "primlet._operators, torch"])
def test_importing_both_registers_the_operators_and_loads_no_compiler(modules, tmp_path):
    program = f"""
        import sys, {modules}
        print(torch.ops.primlet.reduce(torch.ones(3), "sum").item(), "torch._dynamo" in sys.modules)
    """
    assert run_python(program, tmp_path) == "3.0 False"


def test_a_pytorch_without_operators_still_imports(tmp_path):
    (tmp_path / "torch.py").write_text("version = 1")
    assert run_python("import primlet, torch; print(torch.version, primlet.softmax([1.0]))", tmp_path) == "1 [1.]"


def test_derivatives_are_refused():
    x = torch.ones(2, 3, requires_grad=True)
    for function in (
        primlet.softmax,
        torch.ops.primlet.softmax,
        lambda x: primlet.softmax(x.detach(), out=x * 2),
    ):
        for call in (function, torch.compile(function, backend="aot_eager")):
            with pytest.raises(Exception, match="requires a gradient"):
                call(x)
            with torch.no_grad():
                assert torch.equal(call(x), torch.full((2, 3), 1 / 3))
    with pytest.raises(Exception, match="requires a gradient|torch.func transform"):
        torch.compile(torch.func.grad(lambda x: primlet.reduce(x, "sum")), backend="aot_eager")(x.detach())
    with pytest.raises(ValueError, match="has a tangent"):
        torch.func.jvp(torch.ops.primlet.softmax, (x.detach(),), (x.detach(),))


@pytest.mark.parametrize(
    "function, message",
    [
        (lambda x: primlet.softmax(x, out=x.half()), "float16|f16"),
        (lambda x: primlet.softmax(x[:1], out=x), r"expected .*1"),
        (lambda x: primlet.softmax(x, dtype="f17"), "the type is 'f17'"),
        (lambda x: primlet.softmax(x, 0, torch.half), "positional"),
        (lambda x: primlet.softmax(x, x=x), "multiple values"),
        (lambda x: primlet.reduce(x, "median"), "'median', expected one of"),
        (lambda x: primlet.attention(x[None, None, :1], x[None, None], x[None, None], causal=True), "causal is True"),
    ],
)
def test_a_bad_call_fails_when_compiled_too(function, message):
    for call in (function, torch.compile(function, backend="aot_eager")):
        with pytest.raises(Exception, match=message):
            call(torch.ones(2, 3))


def test_what_an_operator_cannot_take_runs_between_graphs_and_is_never_traced():
    from torch.fx.experimental.proxy_tensor import make_fx

    x, weights = torch.ones(2, 3), np.ones((3, 3), np.float32)
    layer = primlet.Softmax(primlet.Engine(), src=x)
    for function in (lambda x: primlet.matmul(x + 1, weights) * 2, lambda x: layer.execute(src=x)):
        assert torch.equal(torch.compile(function, backend="aot_eager")(x), function(x))
        with pytest.raises(RuntimeError, match="src is being traced"):
            make_fx(function)(x)
