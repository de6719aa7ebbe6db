"""PyTorch's tensors, on the CPU and on a GPU."""

import copy
import pickle

import numpy as np
import pytest
from programs import run_python

import primlet

torch = pytest.importorskip("torch")
needs_gpu = pytest.mark.skipif(not torch.cuda.is_available(), reason="PyTorch finds no GPU")


@pytest.fixture(params=["cpu", pytest.param("cuda", marks=needs_gpu)])
def device(request):
    torch.manual_seed(0)
    return request.param


@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16, torch.float16])
def test_functions_match_pytorch(device, dtype):
    x = torch.randn(70, 96, device=device).to(dtype)[3:, ::2].T
    exact = x.double()
    for result, expected in (
        (primlet.softmax(x, 0), exact.softmax(0)),
        (primlet.log_softmax(x), exact.log_softmax(-1)),
        (primlet.reduce(x, "sum", 1, True), exact.sum(1, True)),
        (primlet.matmul(x, x.T, 2.0), exact @ exact.T + 2),
        (primlet.matmul(x, x[0]), exact @ exact[0]),
        (primlet.masked_select(x, x[0] > 0), exact.masked_select(x[0] > 0)),
        (primlet.reorder(x[:1].expand(5, -1)), exact[:1].expand(5, -1)),
        (primlet.reorder(x[:0]), exact[:0]),
    ):
        torch.testing.assert_close(result, expected.to(dtype))
    torch.testing.assert_close(primlet.reduce(x, "argmax"), x.argmax())


@pytest.mark.parametrize("name", ["float8_e4m3fn", "float8_e5m2", "float8_e4m3fnuz", "float8_e5m2fnuz"])
def test_fp8(device, name):
    x, dtype = torch.randn(32, 48, device=device), getattr(torch, name)
    for scale in (8, torch.tensor(8.0, device=device)):
        cast, transposed, amax, inverse = primlet.cast_transpose(x, dtype, scale)
        assert cast.dtype == transposed.dtype == dtype
        torch.testing.assert_close(
            primlet.reorder(transposed, torch.float32).T, (x * 8).to(dtype).float(), rtol=0, atol=0
        )
        assert (amax.device, amax, inverse) == (x.device, x.abs().max(), 0.125)


def test_out_is_written_in_place_and_autograd_notices(device):
    x, weight = torch.randn(4, 8, device=device), torch.ones(8, device=device, requires_grad=True)
    loss, expected, address = (x * weight).sum(), x.softmax(-1), x.data_ptr()
    assert primlet.softmax(x, out=x) is x and x.data_ptr() == address
    torch.testing.assert_close(x, expected)
    with pytest.raises(RuntimeError, match="modified by an inplace operation"):
        loss.backward()


def test_a_gradient_is_never_dropped_silently(device):
    weights = torch.nn.Parameter(torch.eye(8, device=device))
    layer = primlet.Matmul(primlet.Engine(device), src=weights, weights=weights)
    with pytest.raises(ValueError, match="requires a gradient"):
        layer.pack_weights(None, weights)
    with torch.inference_mode():
        result = torch.empty(8, 8, device=device)
        layer.execute(src=weights, weights=layer.pack_weights(None, weights), dst=result)
        assert torch.equal(result, weights)


def test_a_negated_view_keeps_its_sign(device):
    assert primlet.reorder(torch.tensor([1 + 2j], device=device).conj().imag).tolist() == [-2]


def test_synchronize_needs_no_gpu():
    assert primlet.synchronize() is None


def test_the_result_is_like_the_first_array():
    tensor, array = torch.ones(2, 2), np.ones((2, 2), np.float32)
    assert isinstance(primlet.matmul(tensor, array), torch.Tensor)
    assert isinstance(primlet.matmul(array, tensor), np.ndarray)
    assert primlet.binary(2, tensor.bfloat16(), "mul").dtype == torch.bfloat16


def test_tensors_without_plain_elements_are_refused():
    for tensor in (torch.eye(2).to_sparse(), torch.eye(2, device="meta"), torch.eye(2, dtype=torch.complex64)):
        with pytest.raises((TypeError, ValueError), match="^src is"):
            primlet.softmax(tensor)


def test_symbolic_trace_is_an_error():
    with pytest.raises((TypeError, ValueError)):
        torch.fx.symbolic_trace(lambda x: primlet.softmax(x))


@pytest.mark.filterwarnings("ignore")
def test_tensors_that_mean_more_than_their_elements_are_refused():
    x = torch.ones(2, 3)
    with torch.no_grad(), torch.autograd.forward_ad.dual_level():
        with pytest.raises(ValueError, match="src has a tangent"):
            primlet.softmax(torch.autograd.forward_ad.make_dual(x, x))
        assert primlet.reduce(x, "sum") == 6
    for transformed in (
        torch.func.vmap(primlet.softmax),
        torch.func.functionalize(primlet.softmax),
        torch.func.jacfwd(primlet.softmax),
        torch.func.jacrev(primlet.softmax),
    ):
        with pytest.raises(TypeError, match="torch.func transform"):
            transformed(x)
    for tensor in (
        torch.masked.masked_tensor(x, x > 0),
        torch.nested.nested_tensor([x, x[:1]], layout=torch.jagged),
    ):
        with pytest.raises(TypeError, match="redefines its elements"):
            primlet.softmax(tensor)


def test_modes_that_record_nothing_change_nothing():
    from torch.utils.flop_counter import FlopCounterMode

    class Tagged(torch.Tensor):
        pass

    for mode in (FlopCounterMode(display=False), torch.device("cpu"), torch.autocast("cpu")):
        with mode:
            assert primlet.reduce(torch.ones(3).as_subclass(Tagged), "sum") == 3


@pytest.mark.filterwarnings("ignore")
def test_torch_compile_runs_calls_between_its_graphs():
    x, cpu = torch.randn(4, 4), primlet.Engine()
    layer, on = primlet.Matmul(cpu, src=x, weights=x), primlet.Stream(cpu)

    def model(x):
        on.reserve_scratch(layer.scratch_size(on.threads))
        y = layer.execute(on, src=x * 2, weights=layer.pack_weights(on, x))
        on.wait()
        return primlet.softmax(y + 1) * 3

    compiled = torch.compile(model, backend="aot_eager")
    for scale in (1, 2):
        assert torch.equal(compiled(x * scale), model(x * scale))


@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16, torch.float64])
def test_tensors_at_odd_addresses_are_copied(dtype):
    def odd(values):
        return torch.frombuffer(bytearray(b"x" + values.view(torch.uint8).numpy().tobytes()), dtype=dtype, offset=1)

    x = torch.arange(12).to(dtype)
    out = odd(x * 0)[::2]
    assert primlet.reorder(odd(x)[6:], out=out) is out
    assert out.tolist() == [6, 7, 8, 9, 10, 11]
    assert primlet.reduce(odd(x).view(3, 4).T, "max", 0).tolist() == [3, 7, 11]


def test_a_module_that_holds_a_layer_can_be_copied(device):
    module, x = torch.nn.Module(), torch.randn(16, 32, device=device).bfloat16()
    module.layer = primlet.Matmul(primlet.Engine(device), src=x, weights=x.T)
    module.packed = module.layer.pack_weights(None, x.T)
    for each in (copy.deepcopy(module), pickle.loads(pickle.dumps(module))):
        assert torch.equal(
            each.layer.execute(src=x, weights=each.packed), module.layer.execute(src=x, weights=module.packed)
        )


@needs_gpu
def test_engines_may_not_mix():
    x = torch.ones(2, 2, device="cuda")
    with pytest.raises(ValueError, match="weights is on cpu, expected cuda:0"):
        primlet.matmul(x, x.cpu())
    with pytest.raises(ValueError, match="src is on cuda:0, expected cpu"):
        primlet.Softmax(primlet.Engine(), src=x).execute(src=x)
    with pytest.raises(primlet.UnsupportedError):
        primlet.pooling(x[None], "max", 2)


@needs_gpu
@pytest.mark.parametrize("has_own_stream", [False, True])
@pytest.mark.parametrize("on_side_stream", [False, True])
def test_calls_are_ordered_with_the_current_stream(has_own_stream, on_side_stream):
    gpu = primlet.Engine("cuda")
    own = primlet.Stream(gpu) if has_own_stream else None
    with torch.cuda.stream(torch.cuda.Stream() if on_side_stream else None):
        x = torch.zeros(1 << 26, device="cuda")
        total = primlet.Reduction(gpu, src=x)
        for value in (0, 1, 2):  # The first turn loads kernels and allocates, either of which may wait.
            torch.cuda._sleep(100_000_000)
            x.fill_(value)
            result = total.execute(own, src=x)
            x.zero_()
            assert result.item() == value << 26


@needs_gpu
def test_a_graph_captures_calls():
    x = torch.zeros(1 << 20, device="cuda")
    primlet.reduce(x, "sum")
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        total = primlet.reduce(x, "sum")
    x.fill_(2)
    graph.replay()
    assert total.item() == 2 << 20


@needs_gpu
def test_stream_ordered_memory_works_under_capture(tmp_path):
    program = """
        import torch, primlet
        x, total = torch.zeros(4, 1 << 18, device="cuda"), torch.zeros((), device="cuda")
        def model(): return primlet.reduce(primlet.softmax(x * 2), "sum", out=total)
        print(model().item())
        graph = torch.cuda.CUDAGraph()
        with torch.cuda.graph(graph):
            model()
        total.zero_()
        graph.replay()
        print(total.item())
    """
    assert run_python(program, tmp_path, PYTORCH_CUDA_ALLOC_CONF="backend:cudaMallocAsync").split() == ["4.0", "4.0"]
