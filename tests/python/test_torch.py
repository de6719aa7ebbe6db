"""PyTorch's tensors, on the CPU and on a GPU."""

import numpy as np
import pytest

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


def test_the_result_is_like_the_first_array():
    tensor, array = torch.ones(2, 2), np.ones((2, 2), np.float32)
    assert isinstance(primlet.matmul(tensor, array), torch.Tensor)
    assert isinstance(primlet.matmul(array, tensor), np.ndarray)
    assert primlet.binary(2, tensor.bfloat16(), "mul").dtype == torch.bfloat16


def test_tensors_without_plain_elements_are_refused():
    for tensor in (torch.eye(2).to_sparse(), torch.eye(2, device="meta"), torch.eye(2, dtype=torch.complex64)):
        with pytest.raises((TypeError, ValueError), match="^src is"):
            primlet.softmax(tensor)


@needs_gpu
def test_engines_may_not_mix():
    x = torch.ones(2, 2, device="cuda")
    with pytest.raises(ValueError, match="weights is on cpu, expected cuda:0"):
        primlet.matmul(x, x.cpu())
    with pytest.raises(ValueError, match="src is on cuda:0, expected cpu"):
        primlet.Softmax(primlet.Engine(), src=x).execute(src=x)
    with pytest.raises(primlet.UnsupportedError):
        primlet.layer_norm(x)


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
