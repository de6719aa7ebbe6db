"""Each pattern on its own: what it becomes, and the near misses that must not become it."""

import math

import pytest
import torch
import torch.nn.functional as F
from compiling import report_of, weight

r = torch.randn
BF16 = torch.bfloat16
both_kinds_of_shape = pytest.mark.parametrize("dynamic", [False, True], ids=["static", "dynamic"])


def gelu_new(x, cube=0.044715):
    return 0.5 * x * (1.0 + torch.tanh(math.sqrt(2 / math.pi) * (x + cube * torch.pow(x, 3.0))))


@pytest.mark.parametrize(
    ("function", "name"),
    [
        (F.gelu, "gelu_erf"),
        (lambda x: F.gelu(x, approximate="tanh"), "gelu_tanh"),
        (gelu_new, "gelu_tanh"),
        (lambda x: 0.5 * x * (1.0 + torch.tanh(x * 0.7978845608 * (1.0 + 0.044715 * x * x))), "gelu_tanh"),
        (lambda x: x * 0.5 * (1.0 + torch.erf(x / math.sqrt(2.0))), "gelu_erf"),
        (lambda x: x * torch.sigmoid(1.702 * x), "swish"),
        (lambda x: torch.relu(x).square(), "relu+square"),
        (lambda x: F.leaky_relu(x, 0.2), "relu"),
        (F.relu6, "clip"),
        (lambda x: 1 - x.clamp(min=0.1), "clip+linear"),
        (lambda x: x / 3, "div"),
    ],
)
def test_activations_become_post_ops(function, name):
    report = report_of(lambda x, w, b: function(F.linear(x, w, b)), 3 * r(2, 5, 16), weight(24, 16), weight(24))
    assert report.lowered == {f"matmul+{name}": 1}


def test_another_polynomial_is_not_gelu():
    assert not any("gelu" in name for name in report_of(lambda x: gelu_new(x, 0.05), r(4, 8)).lowered)


@both_kinds_of_shape
def test_a_layer_scale_and_a_residual_become_post_ops(dynamic):
    inputs = r(2, 5, 16), weight(16, 16), weight(16)
    report = report_of(lambda x, w, scale: x + F.linear(x, w) * scale, *inputs, dynamic=dynamic)
    assert report.lowered == {"matmul+mul+add": 1}


def test_a_product_that_is_read_twice_keeps_its_value():
    assert report_of(lambda x, w: (y := x @ w, y.relu()), r(5, 8), weight(8, 8)).lowered == {"matmul": 1, "eltwise": 1}


def test_a_product_that_is_subtracted_is_no_post_op():
    assert report_of(lambda x, w: x - x @ w, r(5, 8), weight(8, 8)).lowered == {"matmul": 1, "binary": 1}


@pytest.mark.parametrize(
    ("function", "shapes"),
    [
        (torch.mm, [(3, 4), (4, 5)]),
        (torch.matmul, [(2, 1, 3, 4), (6, 4, 5)]),
        (torch.mv, [(3, 4), (4,)]),
        (torch.dot, [(4,), (4,)]),
        (torch.addmv, [(3,), (3, 4), (4,)]),
        (torch.addmm, [(3, 1), (3, 4), (4, 5)]),
        (lambda c, a, b: torch.baddbmm(c, a, b, alpha=0.5), [(2, 1, 5), (2, 3, 4), (2, 4, 5)]),
        (lambda c, a, b: torch.addmm(c * math.nan, a, b, beta=0), [(5,), (3, 4), (4, 5)]),
        (lambda a, b: torch.einsum("bik,jk->bji", a, b), [(2, 3, 4), (5, 4)]),
        (torch.mm, [(3, 0), (0, 5)]),
    ],
)
def test_other_products(function, shapes):
    report = report_of(function, *map(r, shapes))
    assert not report.left
    assert any(name.startswith("matmul") for name in report.lowered)


def heads(x, count):
    return x.unflatten(-1, (count, -1)).transpose(1, 2)


@both_kinds_of_shape
def test_query_key_and_value_are_one_product(dynamic):
    def layer(x, q, k, v):
        q, k, v = heads(F.linear(x, q), 4), heads(F.linear(x, k), 2), heads(F.linear(x, v), 2)
        return F.scaled_dot_product_attention(q, k, v, enable_gqa=True)

    report = report_of(layer, r(3, 5, 16), weight(32, 16), weight(16, 16), weight(16, 16), dynamic=dynamic)
    assert report.lowered == {"matmul": 1, "attention": 1}


def test_joined_products_that_are_returned_are_dense():
    inputs = r(5, 8), weight(6, 8), weight(6), weight(4, 8), weight(4)
    assert report_of(lambda x, a, b, c, d: (F.linear(x, a, b), F.linear(x, c, d)), *inputs).lowered["matmul"] == 1


@pytest.mark.parametrize("function", [F.silu, gelu_new])
def test_gate_and_up_are_one_product(function):
    inputs = r(2, 5, 16), weight(24, 16), weight(24, 16)
    report = report_of(lambda x, gate, up: function(F.linear(x, gate)) * F.linear(x, up), *inputs)
    assert report.lowered == {"matmul": 1, "gated_activation": 1}


def padding(batch, keys):
    return (torch.arange(keys) < keys - torch.arange(batch)[:, None])[:, None, None]


def repeated(x, times):
    return x[:, :, None].expand(-1, -1, times, -1, -1).flatten(1, 2)


LOWEST = torch.finfo(torch.float32).min

ATTENTIONS = {
    "fused": lambda q, k, v, m, b: F.scaled_dot_product_attention(q, k, v, m),
    "causal": lambda q, k, v, m, b: F.scaled_dot_product_attention(q, k, v, is_causal=True, scale=0.3),
    "plain": lambda q, k, v, m, b: (q @ k.transpose(-1, -2) / 4).softmax(-1) @ v,
    "scaled query": lambda q, k, v, m, b: (q * 0.2 @ k.mT + b).softmax(-1, dtype=torch.float32).to(q.dtype) @ v,
    "filled": lambda q, k, v, m, b: (q @ k.mT * 0.3).masked_fill(~m, -math.inf).softmax(-1) @ v,
    "chosen": lambda q, k, v, m, b: torch.where(m, q @ k.mT + b, LOWEST).softmax(-1) @ v,
    "three axes": lambda q, k, v, m, b: torch.bmm((torch.bmm(q[0], k[0].mT) + b[0]).softmax(-1), v[0]),
    "einsum": lambda q, k, v, m, b: torch.einsum(
        "bhqk,bhkd->bhqd", (torch.einsum("bhqd,bhkd->bhqk", q, k) + b).softmax(-1), v
    ),
    "narrow values": lambda q, k, v, m, b: F.scaled_dot_product_attention(q, k, v[..., :4], b),
}


@both_kinds_of_shape
@pytest.mark.parametrize("name", ATTENTIONS)
def test_attention(name, dynamic):
    q, k, v = heads(r(2, 5, 24), 3), heads(r(2, 7, 24), 3), heads(r(2, 7, 24), 3)
    report = report_of(ATTENTIONS[name], q, k, v, padding(2, 7), r(1, 3, 5, 7), dynamic=dynamic)
    assert report.lowered["attention"] == 1
    assert not report.lowered.keys() & {"matmul", "softmax", "reorder"}


@pytest.mark.parametrize("name", ["fused", "plain"])
def test_repeated_heads_are_not_copied(name):
    def layer(q, k, v, mask):
        return ATTENTIONS[name](q, repeated(k, 3), repeated(v, 3), mask, None)

    assert report_of(layer, r(2, 6, 5, 8), r(2, 2, 7, 8), r(2, 2, 7, 8), padding(2, 7)).lowered == {"attention": 1}


def test_heads_that_are_tiled_are_not_taken_for_repeats():
    def layer(q, k):
        tiled = k[:, None].expand(-1, 3, -1, -1, -1).flatten(1, 2)
        return F.scaled_dot_product_attention(q, tiled, tiled)

    assert report_of(layer, r(2, 6, 5, 8), r(2, 2, 7, 8)).lowered["attention"] == 1


@pytest.mark.parametrize("dtype", [torch.float32, BF16])
def test_a_query_with_every_key_at_the_lowest_bias_averages_the_values(dtype):
    bias = torch.zeros(1, 1, 40, 40, dtype=dtype)
    bias[..., :3, :] = torch.finfo(dtype).min
    q, k, v = r(3, 2, 3, 40, 8, dtype=dtype)
    assert report_of(ATTENTIONS["scaled query"], q, k, v, None, bias).lowered["attention"] == 1


@pytest.mark.parametrize(
    "function",
    [
        lambda q, k, m: ((p := (q @ k.mT).softmax(-1)) @ k, p),
        lambda q, k, m: (q @ k.mT).softmax(-2) @ k,
        lambda q, k, m: (q @ k.mT).masked_fill(~m, -3.0).softmax(-1) @ k,
        lambda q, k, m: ((q @ k.mT + m.float()) * 2).softmax(-1) @ k,
        lambda q, k, m: (q @ k.mT + m).softmax(-1) @ k,
        lambda q, k, m: (q @ k.mT).softmax(-1).mT @ k,
        lambda q, k, m: (q @ k.mT).flip(0).softmax(-1) @ k,
        lambda q, k, m: (q @ k.mT).transpose(0, 1).softmax(-1) @ k.transpose(0, 1),
    ],
    ids=[
        "weights are returned",
        "other axis",
        "small fill",
        "scaled mask",
        "ones",
        "transposed",
        "flipped",
        "swapped",
    ],
)
def test_what_only_looks_like_attention(function):
    lowered = report_of(function, r(2, 3, 7, 8), r(2, 3, 7, 8), padding(2, 7)).lowered
    assert lowered["softmax"] == 1
    assert "attention" not in lowered


@pytest.mark.parametrize(("norm_first", "activation"), [(False, "relu"), (True, "gelu")])
@pytest.mark.parametrize("masks", ["none", "padding", "both"])
def test_the_fast_path_of_pytorchs_encoder(norm_first, activation, masks):
    layer = torch.nn.TransformerEncoderLayer(16, 2, 32, activation=activation, batch_first=True, norm_first=norm_first)
    hidden = ~padding(3, 5)[:, 0, 0] if masks != "none" else None
    causal = torch.ones(5, 5, dtype=torch.bool).triu(1) if masks == "both" else None
    lowered = report_of(layer.eval(), r(3, 5, 16), causal, hidden).lowered
    assert (lowered["attention"], lowered["layer_norm"], lowered["matmul+add"]) == (1, 2, 2)


@pytest.mark.parametrize("results", [1, 2])
def test_the_fast_path_of_pytorchs_attention(results):
    layer = torch.nn.MultiheadAttention(16, 2, batch_first=True).eval()

    # Under Dynamo, some releases take the module's slow path, whose strides differ.
    def attend(x, hidden):
        return [each.contiguous() for each in layer(x, x, x, hidden)[:results]]

    report = report_of(attend, r(3, 5, 16), ~padding(3, 5)[:, 0, 0])
    assert ("attention" if results == 1 else "softmax") in report.lowered


def llama_norm(x, scale, shift):
    wide = x.float()
    return scale * (wide * torch.rsqrt(wide.pow(2).mean(-1, keepdim=True) + 1e-6)).to(x.dtype)


def centred_norm(x, scale, shift):
    mean = x.mean(-1, keepdim=True)
    return scale * ((x - mean) / torch.sqrt((x - mean).pow(2).mean(-1, keepdim=True) + 1e-5)) + shift


def variance_norm(x, scale, shift, unbiased=False):
    return (x - x.mean(-1, keepdim=True)) * torch.rsqrt(x.var(-1, keepdim=True, unbiased=unbiased) + 1e-5) * scale


@pytest.mark.parametrize("dtype", [torch.float32, BF16])
@pytest.mark.parametrize(
    ("norm", "name"),
    [
        (lambda x, scale, shift: F.layer_norm(x, (16,), scale, shift), "layer_norm"),
        (lambda x, scale, shift: F.rms_norm(x, (16,), scale, 1e-6), "rms_norm"),
        (llama_norm, "rms_norm"),
        (centred_norm, "layer_norm"),
        (variance_norm, "layer_norm"),
    ],
)
def test_a_norm_takes_its_residual(norm, name, dtype):
    inputs = (each.to(dtype) for each in (r(2, 5, 16), r(5, 16), r(16), r(16)))
    assert report_of(lambda x, y, scale, shift: norm(x + y, scale, shift), *inputs).lowered == {name: 1}


def test_a_norm_passes_its_sum_on():
    report = report_of(lambda x, y: F.layer_norm(total := x + y, (16,)) * total, r(5, 16), r(5, 16))
    assert report.lowered == {"layer_norm": 1, "binary": 1}


def test_a_norm_over_two_axes():
    inputs = r(3, 4, 6), r(4, 6), r(4, 6)
    assert report_of(lambda x, a, b: F.layer_norm(x, (4, 6), a, b), *inputs).lowered == {"layer_norm": 1}


def test_an_unbiased_variance_is_no_layer_norm():
    assert "layer_norm" not in report_of(lambda x: variance_norm(x, x[0], None, unbiased=True), r(5, 16)).lowered


def test_a_module_keeps_its_norm_when_all_is_dynamic():
    class Norm(torch.nn.Module):
        def __init__(self):
            super().__init__()
            self.epsilon = 0.5

        def forward(self, x):
            return x * torch.rsqrt(x.pow(2).mean(-1, keepdim=True) + self.epsilon)

    model = torch.nn.Sequential(Norm())
    assert report_of(model, r(5, 16), dynamic=True).lowered == {"rms_norm": 1}
    model[0].epsilon = 3.0
    assert report_of(model, r(5, 16), dynamic=True).lowered == {"rms_norm": 1}


def rotated(x, cos, sin):
    first, second = x.chunk(2, -1)
    return x * cos[:, None] + torch.cat([-second, first], -1) * sin[:, None]


@both_kinds_of_shape
def test_rope(dynamic):
    def layer(x, angles):
        doubled = torch.cat([angles, angles], -1)
        return rotated(heads(x.unflatten(-1, (3, 8)).flatten(-2), 3), doubled.cos() * 1.1, doubled.sin() * 1.1)

    assert report_of(layer, r(2, 5, 24), r(2, 5, 4), dynamic=dynamic).lowered["rope"] == 1


@both_kinds_of_shape
@pytest.mark.parametrize("interleaves_angles", [True, False])
def test_interleaved_rope(interleaves_angles, dynamic):
    def layer(x, angles):
        x, angles = x.unflatten(-1, (3, 8)), angles.unflatten(-1, (1, 4))
        doubled = angles.repeat_interleave(2, -1) if interleaves_angles else torch.cat([angles, angles], -1)
        return x * doubled.cos() + torch.stack([-x[..., 1::2], x[..., ::2]], -1).flatten(-2) * doubled.sin()

    assert report_of(layer, r(2, 5, 24), r(5, 4), dynamic=dynamic).lowered["rope"] == interleaves_angles


def test_rope_from_half_tables():
    def layer(x, cos, sin):
        a, b = x.chunk(2, -1)
        return torch.cat([a * cos - b * sin, b * cos + a * sin], -1)

    assert report_of(layer, r(2, 3, 5, 8), r(5, 4), r(5, 4)).lowered == {"rope": 1}


def test_tables_whose_halves_differ_are_no_rope():
    assert "rope" not in report_of(rotated, r(2, 3, 5, 8), r(2, 5, 8), r(2, 5, 8)).lowered


@pytest.mark.parametrize(
    ("function", "name"),
    [
        (lambda x: x.softmax(1), "softmax"),
        (lambda x: x.log_softmax(-1), "softmax"),
        (lambda x: x.sum(), "reduction"),
        (lambda x: x.mean((0, 2), keepdim=True), "reduction"),
        (lambda x: x.amax(1), "reduction"),
        (lambda x: x.min(1).indices, "reduction"),
        (lambda x: x.argmax(), "reduction"),
        (lambda x: x.norm(dim=-1), "reduction"),
        (lambda x: x.prod(0), "reduction"),
        (lambda x: F.glu(x), "gated_activation"),
        (lambda x: x.permute(2, 0, 1).contiguous().half(), "reorder"),
    ],
)
def test_single_primitives(function, name):
    report = report_of(function, r(3, 5, 8))
    assert (report.lowered, report.left) == ({name: 1}, {})


def test_a_scalar_operand_is_a_kept_constant():
    report = report_of(lambda x: x / 3, r(3, 5, 8))
    assert (report.lowered, report.left) == ({"binary": 1}, {"constants": 1})


def test_lookups():
    table, ids = weight(20, 8), torch.randint(20, (3, 4))
    assert report_of(lambda ids, table: F.embedding(ids, table), ids, table).lowered == {"gather": 1}
    assert report_of(lambda x, ids: x.index_select(1, ids), r(3, 20, 2), ids[0]).lowered == {"gather": 1}
    with torch.no_grad(), pytest.raises(IndexError, match="is 20, expected 0 to 19"):
        torch.compile(lambda ids: F.embedding(ids, table), backend="primlet")(torch.full_like(ids, 20))


def route(x):
    scores, ids = x.softmax(-1).topk(3)
    return scores / scores.sum(-1, keepdim=True), ids + 1, ids.clone(), x.gather(-1, ids)


@both_kinds_of_shape
@pytest.mark.parametrize(
    "function", [route, lambda x: x.topk(2, 0, largest=False).values.exp(), lambda x: x.mT.topk(4).indices]
)
def test_top_k_is_one_call_whichever_results_are_read(function, dynamic):
    report = report_of(function, r(6, 9), dynamic=dynamic)
    assert (report.lowered["top_k"], report.left["aten.topk"]) == (1, 0)


def test_the_indices_of_top_k_are_ready_before_a_later_copy_of_its_values():
    def embed_and_join(x, table):
        values, indices = x.topk(4)
        return torch.nn.functional.embedding(indices, table), indices + 1, torch.cat([values, x], 1)

    assert report_of(embed_and_join, r(5, 16), r(16, 8)).lowered["top_k"] == 1


def test_top_k_of_integers_or_with_a_changing_k_stays_in_pytorch():
    assert "aten.topk" in report_of(lambda x: x.topk(2), torch.randperm(9)).left
    assert "aten.topk" in report_of(lambda x: x.topk(len(x) // 2), r(9), dynamic=True).left


@pytest.mark.parametrize("select", [torch.masked_select, lambda x, mask: x[mask]])
def test_masked_select(select):
    with torch._dynamo.config.patch(capture_dynamic_output_shape_ops=True):
        assert report_of(lambda x: select(x, x > 0).exp(), r(6, 7)).lowered["masked_select"] == 1


def test_rounding_to_16_bits_is_kept():
    x = r(4, 8)
    assert torch.equal(
        torch.compile(lambda x: (x * 3).bfloat16().float(), backend="primlet")(x), (x * 3).bfloat16().float()
    )


def test_a_cache_is_written_in_place():
    def layer(cache, rows, x):
        cache.index_copy_(1, rows, x * 2)
        return cache.sum(1)

    cache, rows, x = r(2, 9, 4), torch.tensor([3, 4]), r(2, 2, 4)
    expected = cache.index_copy(1, rows, x * 2)
    assert report_of(layer, cache, rows, x).left == {"aten.index_copy_": 1}
    assert torch.equal(cache, expected)


def test_a_cache_that_is_read_before_its_update_is_not():
    def layer(cache, rows, x):
        before = cache.clone()
        cache.index_copy_(1, rows, x)
        return before * cache

    cache, rows, x = r(2, 9, 4), torch.tensor([3, 4]), r(2, 2, 4)
    expected = layer(cache.clone(), rows, x)
    assert torch.equal(torch.compile(layer, backend="primlet")(cache, rows, x), expected)


def test_equal_results_stay_apart():
    def twice(x):
        return x.exp(), x.exp(), torch.ones(3)

    compiled = torch.compile(twice, backend="primlet")
    first, second, ones = compiled(r(3))
    ones += 1
    assert first.data_ptr() != second.data_ptr()
    assert compiled(r(3))[2].tolist() == [1, 1, 1]


def test_a_constant_that_is_returned_as_a_view_is_made_anew():
    compiled = torch.compile(lambda x: (x + 1, torch.ones(4).as_strided((2,), (2,))), backend="primlet")
    compiled(r(3))[1].zero_()
    assert compiled(r(3))[1].tolist() == [1, 1]


@pytest.mark.parametrize(
    "function",
    [
        torch.tanh,
        torch.sigmoid,
        F.silu,
        torch.exp,
        lambda x: x.abs().log(),
        lambda x: x.clamp(2, 1),
        lambda x: x * -0.0,
        lambda x: 3 / x,
    ],
)
def test_small_and_large_values_keep_their_digits(function):
    x = torch.tensor([-80, -20, -1e-3, -1e-20, 0, 1e-30, 1e-5, 0.3, 15, 80, math.nan])
    actual = torch.compile(lambda x: function(x), backend="primlet")(x)
    torch.testing.assert_close(actual, function(x), rtol=1e-5, atol=0, equal_nan=True)


def test_random_numbers_are_drawn_as_in_eager_mode():
    def noisy(x):
        return x + torch.rand(3) - torch.rand(3)

    results = []
    for function in (noisy, torch.compile(noisy, backend="primlet")):
        torch.manual_seed(1)
        results.append([function(torch.ones(3)), function(torch.ones(3))])
    torch.testing.assert_close(*results)


def test_buckets_of_positions_are_left_to_pytorch():
    report = report_of(lambda n: (torch.log(n.float() / 8) / math.log(16) * 8).long(), torch.arange(8, 200))
    assert not report.lowered
