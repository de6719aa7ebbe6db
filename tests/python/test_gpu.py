"""A transformer's functions on CUDA tensors, against PyTorch in float64. test_torch.py has the others, and streams."""

import copy
import pickle
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import primlet

torch = pytest.importorskip("torch")
F = torch.nn.functional
pytestmark = pytest.mark.skipif(not torch.cuda.is_available(), reason="PyTorch finds no GPU")
floats = pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16, torch.float16])


@pytest.fixture(autouse=True)
def seeded_and_without_reports():
    torch.manual_seed(0)
    yield
    primlet.synchronize()


def randn(*shape, dtype=torch.float32):
    return torch.randn(shape, device="cuda").to(dtype)


def integers(*values):
    return torch.tensor(values, device="cuda")


def assert_rounded(result, exact, dtype):
    torch.testing.assert_close(result, exact.to(dtype))


def assert_near(result, exact, dtype):
    """For sums of products, whose errors follow the largest result rather than each."""
    assert (result.dtype, result.device) == (dtype, exact.device)
    bound = max(2 * torch.finfo(dtype).eps, 1e-5) * exact.abs().max().item()
    torch.testing.assert_close(result.double(), exact, rtol=0, atol=bound)


def rotated(x, positions):
    half = x.shape[-1] // 2
    angles = positions[..., None] * 10000.0 ** (-torch.arange(half, device="cuda").double() / half)
    a, b = x.double().chunk(2, -1)
    return torch.cat([a * angles.cos() - b * angles.sin(), b * angles.cos() + a * angles.sin()], -1)


def attended(q, k, v, **options):
    return F.scaled_dot_product_attention(q.double(), k.double(), v.double(), enable_gqa=True, **options)


@floats
def test_maps(dtype):
    x, y, positions = randn(70, 96, dtype=dtype)[3:, ::2], randn(48, dtype=dtype), torch.arange(67, device="cuda")
    a, b = x.double(), y.double()
    for result, exact in (
        (primlet.eltwise(x, "gelu"), F.gelu(a)),
        (primlet.eltwise(x.T, "softplus"), F.softplus(a.T)),
        (primlet.binary(x, y, "max"), a.maximum(b)),
        (primlet.binary(x, 3, "div"), a / 3),
        (primlet.binary(0.5, x, "sub"), 0.5 - a),
        (primlet.gated_activation(x, x.flip(0)), F.silu(a) * a.flip(0)),
        (primlet.rope(x, positions), rotated(x, positions)),
        (primlet.rope(x, 5), rotated(x, integers(5))),
    ):
        assert_rounded(result, exact, dtype)


@floats
def test_norms(dtype):
    x, residual, (scale, shift) = randn(5, 7, 320, dtype=dtype), randn(5, 7, 320, dtype=dtype), randn(2, 320)
    assert_rounded(primlet.rms_norm(x, scale), F.rms_norm(x.double(), [320], scale.double(), 1e-5), dtype)
    expected = F.layer_norm(x.double(), [320], scale.double(), shift.double())
    assert_rounded(primlet.layer_norm(x, scale, shift), expected, dtype)
    total = torch.empty_like(x)
    norm = primlet.RmsNorm(primlet.Engine("cuda"), src=x, residual=residual, sum=total)
    result = norm.execute(src=x, residual=residual, sum=total)
    assert torch.equal(total, x + residual)
    assert_near(result, F.rms_norm(x.double() + residual, [320], eps=1e-5), dtype)


@floats
def test_gather_scatter_and_top_k(dtype):
    table, rows = randn(50, 24, dtype=dtype), integers([3, 49], [0, 3])
    for indices in (rows, rows.int(), rows.tolist()):
        assert torch.equal(primlet.gather(table, indices), table[rows])

    expected, new = table.clone(), randn(3, 24)
    expected[[9, 2]] = new[::2].to(dtype)
    primlet.scatter(table, [9, -1, 2], new)
    assert torch.equal(table, expected)

    logits = randn(3, 50_000, dtype=dtype)
    in_order = logits.sort(descending=True, stable=True)
    values, indices = primlet.top_k(logits, 40)
    assert torch.equal(values, in_order.values[:, :40]) and torch.equal(indices, in_order.indices[:, :40])


@floats
def test_attention(dtype):
    q, k, v = randn(2, 8, 70, 64, dtype=dtype), randn(2, 2, 70, 64, dtype=dtype), randn(2, 2, 70, 64, dtype=dtype)
    assert_near(primlet.attention(q, k, v, causal=True), attended(q, k, v, is_causal=True), dtype)
    mask, sums = randn(70, 70) > -1, randn(2, 8, 70)
    assert_near(primlet.attention(q, k, v, mask, log_sum_exp=sums), attended(q, k, v, attn_mask=mask), dtype)
    scores = q.double() @ k.double().repeat_interleave(4, 1).mT / 8
    assert_near(sums, scores.masked_fill(~mask, -torch.inf).logsumexp(-1), torch.float32)


@floats
def test_attention_over_a_paged_cache(dtype):
    keys, values = randn(2, 6, 2, 16, 64, dtype=dtype)
    q, pages, lengths = randn(2, 8, 1, 64, dtype=dtype), integers([4, 0, 2], [5, 1, 3]), [40, 17]
    result = primlet.attention(q, keys, values, page_table=pages, key_lengths=lengths)
    for one, length in enumerate(lengths):
        k, v = (each[pages[one]].transpose(0, 1).flatten(1, 2)[:, :length] for each in (keys, values))
        assert_near(result[one], attended(q[one], k, v), dtype)


def test_matmul_takes_any_layout_and_post_op():
    x, w, other = randn(37, 90)[:, ::2], randn(45, 33, dtype=torch.bfloat16), randn(37, 33)
    exact = x.double() @ w.double()
    assert_near(primlet.matmul(x, w), exact, torch.float32)
    layer = primlet.Matmul(primlet.Engine("cuda"), src=x, weights=w, post_ops=["mish", ("min", other)])
    result = layer.execute(src=x, weights=layer.pack_weights(None, w), post_ops=[other])
    assert_near(result, F.mish(exact).minimum(other.double()), torch.float32)


def quantized(weights, kind):
    """The codes, their Quantization, and the numbers that they mean."""
    gpu, (*batch, k, n) = primlet.Engine("cuda"), weights.shape
    groups = primlet.Quantization(("f16", (*batch, k // 32, n)), groups=(*[1] * len(batch), 32, 1))
    codes, found = primlet.Quantize(gpu, src=weights, dst=kind, dst_quantization=groups).execute(src=weights)
    plain = codes
    if kind == "s4":
        plain = (torch.stack([codes.data << 4, codes.data], -1).view(torch.int8) >> 4).view(weights.shape)
    scales = found.scales.double().repeat_interleave(32, -2)
    assert ((plain * scales - weights).abs() <= scales.abs()).all()
    return codes, found, plain * scales


@pytest.mark.parametrize("kind", ["s8", "s4"])
@pytest.mark.parametrize("rows", [1, 16, 200])
def test_compressed_weights(kind, rows):
    x, (codes, found, meant) = randn(rows, 256, dtype=torch.bfloat16), quantized(randn(256, 96), kind)
    layer = primlet.Matmul(primlet.Engine("cuda"), src=x, weights=codes, weights_quantization=found, dst="bf16")
    packed, exact = layer.pack_weights(None, codes, found), x.double() @ meant
    assert_near(layer.execute(src=x, weights=codes, weights_quantization=found), exact, x.dtype)
    assert_near(layer.execute(src=x, weights=packed), exact, x.dtype)
    assert_near(primlet.matmul(x, packed, dtype="bf16"), exact, x.dtype)


@pytest.mark.parametrize("kind", ["s8", "s4"])
def test_a_pack_is_unpacked_to_the_host_and_pickled(kind):
    x, (codes, found, _) = randn(3, 64), quantized(randn(64, 40), kind)
    layer = primlet.Matmul(primlet.Engine("cuda"), src=x, weights=codes, weights_quantization=found)
    packed = layer.pack_weights(None, codes, found)
    weights, held = packed.unpack()
    assert np.array_equal(weights.data if kind == "s4" else weights, codes.data.cpu().numpy())
    assert np.array_equal(held.scales, found.scales.cpu().numpy()) and held.groups == (32, 1)
    for again in (copy.deepcopy(packed), pickle.loads(pickle.dumps(packed))):
        assert torch.equal(primlet.matmul(x, again), primlet.matmul(x, packed))


def mixture(x, weights, down, indices, routing):
    gate, up = torch.einsum("th,tkhi->tki", x.double(), weights.double()[indices]).chunk(2, -1)
    return torch.einsum("tki,tkih,tk->th", F.silu(gate) * up, down.double()[indices], routing.double())


@pytest.mark.parametrize("tokens", [1, 70])
def test_experts(tokens):
    x, weights, down = randn(tokens, 64), randn(6, 64, 192) / 8, randn(6, 96, 64)
    routing, indices = primlet.top_k(primlet.softmax(randn(tokens, 6)), 2)
    exact = mixture(x, weights, down, indices, routing)
    assert_near(primlet.experts(x, weights, down, indices, routing), exact, x.dtype)

    (codes, found, meant), given = quantized(weights, "s4"), {"src": x, "indices": indices, "routing": routing}
    gpu = primlet.Engine("cuda")
    block = primlet.Experts(gpu, weights=codes, weights_quantization=found, down_weights=down, **given)
    packs = block.pack_weights(None, codes, found), block.pack_down_weights(None, down)
    assert_near(primlet.experts(x, *packs, indices, routing), mixture(x, meant, down, indices, routing), x.dtype)


@floats
def test_grouped_matmul(dtype):
    x, weights, sizes = randn(45, 64, dtype=dtype), randn(3, 64, 40, dtype=dtype), [40, 0, 5]
    exact = torch.cat([rows.double() @ each.double() for rows, each in zip(x.split(sizes), weights, strict=True)])
    assert_near(primlet.grouped_matmul(x, weights, integers(*sizes)), exact, dtype)


class Decoder:
    """One step of a layer of two heads, which writes its cache."""

    def __init__(self):
        self.table, self.projection, self.head = randn(50, 128), randn(128, 384) / 11, randn(64, 50)
        self.keys, self.values = randn(1, 2, 32, 64), randn(1, 2, 32, 64)

    def __call__(self, token, position):
        x = primlet.rms_norm(primlet.gather(self.table, token))
        q, k, v = primlet.matmul(x, self.projection).view(3, 1, 2, 64)
        primlet.scatter(self.keys[0].transpose(0, 1), position, primlet.rope(k, position))
        primlet.scatter(self.values[0].transpose(0, 1), position, v)
        y = primlet.attention(primlet.rope(q, position)[:, :, None], self.keys, self.values, key_lengths=position + 1)
        hidden = primlet.gated_activation(primlet.binary(y[0, 0], 2, "mul"), primlet.eltwise(y[0, 1], "tanh"))
        return primlet.top_k(primlet.matmul(primlet.layer_norm(hidden), self.head), 4)[0]


def assert_decodes_like_eager_calls(prepare):
    eager = Decoder()
    other = copy.deepcopy(eager)
    step = prepare(other)
    for position, token in enumerate([7, 3, 49, 0, 7]):
        inputs = integers(token), integers(position)
        assert torch.equal(step(*inputs), eager(*inputs))
    assert torch.equal(other.keys, eager.keys)


def test_decoding_as_a_graph():
    def captured(model):
        token, position, graph = integers(0), integers(0), torch.cuda.CUDAGraph()
        model(token, position)
        with torch.cuda.graph(graph):
            result = model(token, position)

        def step(*inputs):
            token[:], position[:] = inputs
            graph.replay()
            return result

        return step

    assert_decodes_like_eager_calls(captured)


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize(
    "how", [{"backend": "primlet"}, {"backend": "aot_eager"}, {"mode": "reduce-overhead"}], ids=str
)
def test_decoding_compiled(how):
    def compiled(model):
        torch._dynamo.mark_static_address(model.keys)
        torch._dynamo.mark_static_address(model.values)
        return torch.compile(model.__call__, fullgraph=True, **how)

    torch._dynamo.reset()
    with torch.no_grad():
        assert_decodes_like_eager_calls(compiled)


def test_a_graph_captures_a_call_with_a_pack():
    x, (codes, found, meant) = randn(1, 256), quantized(randn(256, 96), "s4")
    layer = primlet.Matmul(primlet.Engine("cuda"), src=x, weights=codes, weights_quantization=found)
    packed, graph = layer.pack_weights(None, codes, found), torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        result = primlet.matmul(x, packed)
    x.normal_()
    graph.replay()
    assert_near(result, x.double() @ meant, x.dtype)


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("options", [{}, {"weights": "int4"}], ids=str)
def test_the_backend_leaves_a_model_on_a_gpu_to_pytorch(options):
    class Block(torch.nn.Module):
        def __init__(self):
            super().__init__()
            self.table, self.stem = torch.nn.Embedding(50, 64), torch.nn.Conv1d(9, 9, 3, padding=1)
            self.norm, self.qkv = torch.nn.LayerNorm(64), torch.nn.Linear(64, 192)

        def forward(self, tokens):
            q, k, v = self.qkv(self.norm(self.stem(self.table(tokens))))[:, None].chunk(3, -1)
            return F.gelu(F.scaled_dot_product_attention(q, k, v, is_causal=True)).softmax(-1).topk(3).values

    torch._dynamo.reset()
    model, tokens = Block().cuda().eval(), torch.randint(50, (2, 9), device="cuda")
    with torch.no_grad():
        torch.testing.assert_close(torch.compile(model, backend="primlet", options=options)(tokens), model(tokens))


def bad_index():
    return pytest.raises(ValueError, match="an earlier gather found a value out of range in indices")


def test_synchronize_reports_an_index_out_of_range_once():
    table = randn(4, 8)
    with torch.cuda.stream(torch.cuda.Stream()):
        torch.cuda.synchronize()
        rows = primlet.gather(table, integers(1, 4))
    with bad_index():
        primlet.synchronize()
    assert torch.equal(rows[0], table[1]) and not rows[1].any()


def test_so_does_a_later_call_on_that_stream():
    table = randn(4, 8)
    assert not primlet.gather(table, -1).any().item()
    with bad_index():
        primlet.softmax(table)
    assert torch.equal(primlet.gather(table, 3), table[3])


def test_a_stream_of_ones_own_reports_when_it_is_waited_for():
    gpu, table, indices = primlet.Engine("cuda"), randn(4, 8), integers(9)
    own = primlet.Stream(gpu)
    primlet.Gather(gpu, table=table, indices=indices).execute(own, table=table, indices=indices)
    with bad_index():
        own.wait()


def test_synchronize_reports_what_a_replay_finds():
    table, index, graph = randn(4, 8), integers(0), torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        primlet.gather(table, index)
    graph.replay()
    primlet.synchronize()
    index.fill_(4)
    graph.replay()
    with bad_index():
        primlet.synchronize()


def test_synchronize_leaves_alone_an_external_stream_that_is_gone():
    owner, table = primlet.Stream(primlet.Engine("cuda")), randn(4, 8)
    with torch.cuda.stream(torch.cuda.ExternalStream(owner.native)):
        primlet.gather(table, 4)
        with bad_index():
            primlet.synchronize()
    del owner


def test_calls_do_not_wait():
    model, token = Decoder(), integers(3)
    model(token, token)
    torch.cuda._sleep(2_000_000_000)
    model(token, token)
    primlet.rope(model.table, 5)
    assert not torch.cuda.current_stream().query()


def test_threads_share_a_stream():
    x = randn(8, 3000)
    with ThreadPoolExecutor(4) as pool:
        results = list(pool.map(lambda _: primlet.rms_norm(x), range(400)))
    assert all(torch.equal(each, results[0]) for each in results)
    assert_rounded(results[0], F.rms_norm(x.double(), [3000], eps=1e-5), x.dtype)
