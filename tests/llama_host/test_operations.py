"""Each operation that the backend claims, against ggml's CPU backend, with a count of primlet's calls."""

import collections
import ctypes
import re
import resource
from pathlib import Path

import numpy as np
import pytest
from graphs import BLOCKS, FLOATS, Graph, block_of, contents, encoded, ggml, packing_type

CASES = 6
FAILED, ALLOC_FAILED = -1, -2
PRECISIONS = {"F32": 10, "BF16": 15, "Q8": 30}


def tolerance_of(kind):
    """Each side rounds the activations in its own way."""
    return {"F32": 1e-5, "F16": 2e-3, "BF16": 1e-2}.get(kind, 2e-2)


def results(device, build, seed):
    with Graph(device, seed) as graph:
        outputs = build(graph, lambda low, high: int(graph.random.integers(low, high + 1)))
        outputs = outputs if isinstance(outputs, tuple) else (outputs,)
        assert graph.compute(*outputs) == 0
        return np.concatenate([contents(output).view(np.float32) for output in outputs])


@pytest.fixture
def compare(capfd):
    def run(build, tolerance, cases=CASES, **calls):
        for seed in range(cases):
            ours, theirs = (results(device, build, seed) for device in ("primlet", "CPU"))
            assert np.linalg.norm(ours - theirs) <= tolerance * np.linalg.norm(theirs), f"seed {seed}"
        counts = collections.Counter(re.findall(r"^primlet: (\w+) ", capfd.readouterr().err, re.MULTILINE))
        assert counts == {name: count * cases for name, count in calls.items()}

    return run


def depth(kind, pick):
    return pick(1, 3) * block_of(kind) if kind not in FLOATS else pick(8, 200)


@pytest.mark.parametrize("kind", FLOATS + BLOCKS)
def test_products_by_packs(compare, kind):
    def build(graph, pick):
        k = depth(kind, pick)
        src = graph.rows("F32", k, [1, 5, 70][pick(0, 2)], pick(1, 2), pick(1, 2))
        return graph.mul_mat(graph.weights(kind, k, pick(8, 150)), src)

    compare(build, tolerance_of(kind), matmul=1)


@pytest.mark.parametrize("kind", FLOATS + BLOCKS)
def test_products_by_plain_weights_that_heads_share(compare, kind):
    def build(graph, pick):
        k, heads, batch = depth(kind, pick), pick(1, 3), pick(1, 2)
        weights = graph.rows(kind, k, pick(1, 70), heads, pick(1, batch))
        return graph.mul_mat(weights, graph.rows("F32", k, pick(32, 50), heads * pick(1, 3), batch))

    compare(build, tolerance_of(kind), matmul=1)


@pytest.mark.parametrize("kind", ["F16", "BF16"])
@pytest.mark.parametrize("packed", [False, True])
def test_products_of_two_16_bit_tensors(compare, kind, packed):
    def build(graph, pick):
        k = depth(kind, pick)
        return graph.mul_mat(graph.tensor(kind, k, pick(1, 70), packed=packed), graph.rows(kind, k, pick(32, 50)))

    compare(build, tolerance_of(kind), matmul=1)


@pytest.mark.parametrize("kind", ["F32", "BF16", "Q4_K"])
def test_a_deep_product_is_added_over_its_addend(compare, kind):
    def build(graph, pick):
        rows = [1, 9, 70][pick(0, 2)]
        state = graph.expand(graph.scale(graph.tensor("F32", 40, rows), 2.0))
        return graph.add_inplace(state, graph.mul_mat(graph.weights(kind, 8192, 40), graph.tensor("F32", 8192, rows)))

    compare(build, tolerance_of(kind), matmul=1)


@pytest.mark.parametrize("reader", ["sqr", "transpose"])
def test_a_node_that_another_reads_keeps_its_value(compare, reader):
    def build(graph, pick):
        src = graph.scale(graph.tensor("F32", 64, pick(1, 40)), 2.0)
        norm = graph.rms_norm(src, 1e-5)
        product = graph.mul_mat(graph.weights("F32", 64, 64), graph.mul(norm, graph.tensor("F32", 64)))
        return graph.add(product, src), *(graph.cont(getattr(graph, reader)(each)) for each in (norm, product))

    compare(build, 1e-5, matmul=1)


@pytest.mark.parametrize("kind", ["F32", "BF16", "Q4_K"])
def test_a_sum_joins_its_product(compare, kind):
    def build(graph, pick):
        rows = pick(1, 40)
        state = graph.scale(graph.tensor("F32", 256, rows), 2.0)
        state = graph.add(graph.mul_mat(graph.weights(kind, 256, 256), state), graph.tensor("F32", 256))
        return graph.add(state, graph.mul_mat(graph.weights(kind, 256, 256), state))

    compare(build, tolerance_of(kind), matmul=2)


def test_joined_nodes_are_post_ops(capfd):
    with Graph("primlet") as graph:
        src = graph.scale(graph.tensor("F32", 64, 3), 2.0)
        gated = graph.swiglu_split(*(graph.mul_mat(graph.weights("F32", 64, 64), src) for _ in range(2)))
        assert graph.compute(graph.add(graph.mul_mat(graph.weights("F32", 64, 64), gated), src)) == 0
    assert re.findall(r"\b(swish|mul|add)\b", capfd.readouterr().err) == ["swish", "mul", "add"]


@pytest.mark.parametrize("function", ["swiglu", "geglu", "geglu_erf", "reglu", "geglu_quick"])
@pytest.mark.parametrize("shows_gate", [False, True])
def test_gated_products(compare, function, shows_gate):
    def build(graph, pick):
        k, n = pick(8, 90), pick(1, 90)
        src = graph.scale(graph.tensor("F32", k, pick(1, 40)), 2.0)
        gate, up = (graph.mul_mat(graph.weights("F32", k, n), src) for _ in range(2))
        if pick(0, 1):
            graph.expand(up)
        gated = getattr(graph, f"{function}_split")(gate, up)
        return (gated, gate) if shows_gate else gated

    compare(build, 2e-3, matmul=2)  # ggml's GELU is a table of f16.


def test_a_norm_with_its_weights(compare):
    def build(graph, pick):
        width = pick(2, 300)
        src = graph.rows("F32", width, pick(1, 40), pick(1, 3), pick(1, 2))
        for epsilon in (1e-5, 0.5):
            src = graph.mul(graph.rms_norm(src, epsilon), graph.tensor("F32", width))
        return src

    compare(build, 1e-6, rms_norm=2)


def choices(graph, experts, chosen, tokens):
    ids = np.argsort(graph.random.random((tokens, experts)))
    ids[graph.random.random(ids.shape) < 0.1] = -1
    return graph.view_2d(graph.tensor("I32", experts, tokens, values=ids), chosen, tokens, 4 * experts, 0)


@pytest.mark.parametrize("kind", FLOATS + BLOCKS)
def test_products_by_chosen_experts(compare, kind):
    def build(graph, pick):
        k, experts, chosen, tokens = depth(kind, pick), pick(3, 6), pick(2, 3), [1, 9, 120][pick(0, 2)]
        src = graph.tensor("F32", k, [1, chosen][pick(0, 1)], tokens)
        weights = graph.weights(kind, k, pick(1, 70), experts)
        return graph.mul_mat_id(weights, src, choices(graph, experts, chosen, tokens))

    compare(build, tolerance_of(kind), grouped_matmul=1, gather=2)


def mixture(graph, pick, kind, down_kind, joined):
    width, inner, experts, chosen, tokens = 256, 256, pick(4, 6), pick(2, 4), [1, 9, 60][pick(0, 2)]
    ids = choices(graph, experts, chosen, tokens)
    routing = graph.expand(graph.scale(graph.tensor("F32", 1, chosen, tokens), 0.5))
    src = graph.reshape_3d(graph.scale(graph.tensor("F32", width, tokens), 2.0), width, 1, tokens)
    if joined:
        both = graph.mul_mat_id(graph.weights(kind, width, 2 * inner, experts), src, ids)
        strides = 8 * inner, 8 * inner * chosen
        gate, up = (graph.view_3d(both, inner, chosen, tokens, *strides, offset) for offset in (0, 4 * inner))
    else:
        gate, up = (graph.mul_mat_id(graph.weights(kind, width, inner, experts), src, ids) for _ in range(2))
    down = graph.mul_mat_id(graph.weights(down_kind, inner, width, experts), graph.swiglu_split(gate, up), ids)
    weighted = graph.mul(down, routing)
    total, *parts = (graph.view_2d(weighted, width, tokens, 4 * width * chosen, 4 * width * n) for n in range(chosen))
    for part in parts:
        total = graph.add(total, part)
    return total, down


@pytest.mark.parametrize("kinds", [("F32", "F32"), ("BF16", "BF16"), ("Q4_K", "Q6_K"), ("MXFP4", "Q5_K")])
@pytest.mark.parametrize("joined", [False, True])
def test_a_mixture_is_one_call(compare, kinds, joined):
    compare(lambda graph, pick: mixture(graph, pick, *kinds, joined)[0], 1.5 * tolerance_of(kinds[0]), experts=1)


def test_a_mixture_whose_parts_are_wanted_is_not_joined(compare):
    compare(lambda graph, pick: mixture(graph, pick, "F32", "F32", False), 1e-5, grouped_matmul=3, gather=6)


def test_tokens_that_choose_no_expert_give_zeros():
    with Graph("primlet") as graph:
        ids = graph.tensor("I32", 2, 5, values=np.full((5, 2), -1))
        product = graph.mul_mat_id(graph.weights("Q4_0", 32, 8, 3), graph.tensor("F32", 32, 1, 5), ids)
        assert graph.compute(product) == 0
        assert not contents(product).any()


def test_a_wrong_expert_fails_the_graph():
    with Graph("primlet") as graph:
        ids = graph.tensor("I32", 1, values=np.array([3]))
        assert graph.compute(graph.mul_mat_id(graph.weights("F32", 8, 8, 3), graph.tensor("F32", 8), ids)) == FAILED


def attention(graph, pick, kind, form, alibi=0.0):
    size, key_heads, batch, keys = 32 * pick(1, 3), pick(1, 2), pick(1, 2), pick(1, 300)
    heads, queries, shares = key_heads * pick(1, 4), [1, 3, 70][pick(0, 2)], form == "shared cache"
    query = graph.rows("F32", size, queries, heads, batch)
    key, value = (graph.rows(kind, each, keys, key_heads, 1 if shares else batch) for each in (size, 32 * pick(1, 2)))
    spare = 5 * (form == "padded mask")
    shape = batch if shares else pick(1, batch), [1, heads][pick(0, 1)], queries + spare, keys + spare
    hidden = graph.random.random(shape) < 0.3
    hidden[..., 0] = False
    rows = graph.random.integers(keys, size=(batch, keys))
    if shares:
        rows[:, 1:][graph.random.random((batch, keys - 1)) < 0.2] = -1
        hidden |= rows[:, None, None] < 0
    values = np.where(hidden, -np.inf, graph.random.standard_normal(shape))
    mask = graph.tensor("F16", *shape[::-1], values=values) if form != "no mask" else None
    numbers = size**-0.5, alibi, 2.0 * (form == "soft cap")
    if shares:
        return graph.flash_attn_ext_rows(
            query, key, value, mask, graph.tensor("I32", keys, batch, values=rows), *numbers
        )
    result = graph.flash_attn_ext(query, key, value, mask, *numbers)
    if form == "sinks":
        ggml("flash_attn_ext_add_sinks", result, graph.tensor("F32", heads))
    return result


@pytest.mark.parametrize("kind", FLOATS)
@pytest.mark.parametrize("form", ["no mask", "mask", "padded mask", "soft cap", "sinks", "shared cache"])
def test_flash_attention(compare, kind, form):
    tolerance = 1e-4 if kind == "F32" else 1e-2  # ggml adds up f16 values in f16.
    compare(lambda graph, pick: attention(graph, pick, kind, form), tolerance, attention=1)


@pytest.mark.parametrize(
    "build",
    [
        lambda graph, pick: attention(graph, pick, "Q8_0", "mask"),
        lambda graph, pick: attention(graph, pick, "F16", "mask", alibi=8.0),
        lambda graph, pick: graph.mul_mat(graph.weights("Q3_K", 256, 8), graph.tensor("F32", 256, 40)),
        lambda graph, pick: graph.mul_mat(graph.tensor("F16", 64, 64), graph.tensor("F32", 64, 2)),
        lambda graph, pick: graph.get_rows(graph.weights("Q4_K", 256, 9), graph.tensor("I32", 2, values=np.ones(2))),
        lambda graph, pick: graph.cont(graph.transpose(graph.weights("F32", 40, 50))),
    ],
)
def test_ggml_runs_what_primlet_declines(compare, build):
    compare(build, 1e-6, cases=2)


def test_weights_that_ggml_has_needed_still_serve_products(compare):
    def build(graph, pick):
        weights, src = graph.weights("Q8_0", 64, 48), graph.tensor("F32", 64, 40)
        part = graph.view_2d(weights, 64, 8, 68, 68 * 16)
        return graph.mul_mat(weights, src), graph.mul_mat(part, graph.tensor("F32", 64)), graph.mul_mat(weights, src)

    compare(build, 2e-2, matmul=2)


@pytest.mark.parametrize("kind", ["BF16", "Q4_0", "Q6_K"])
@pytest.mark.parametrize(("least", "tolerance"), [("F32", 1e-5), ("BF16", 4e-3), ("Q8", 2e-2)])
def test_activations_keep_their_least_precision(kind, least, tolerance):
    with Graph("primlet") as graph:
        weights, src = graph.weights(kind, 512, 64), graph.tensor("F32", 512, 3)
        product = graph.mul_mat(weights, src)
        ggml("prec_set_src", product, PRECISIONS[least], 1)
        values = graph.get_rows(weights, graph.tensor("I32", 64, values=np.arange(64)))
        assert graph.compute(product, values) == 0
        got, x, w = (contents(each).view(np.float32).astype(np.float64) for each in (product, src, values))
    expected = (x.reshape(3, -1) @ w.reshape(64, -1).T).ravel()
    assert np.linalg.norm(got - expected) <= tolerance * np.linalg.norm(expected)


@pytest.mark.parametrize("kind", FLOATS + BLOCKS)
def test_a_buffer_gives_back_what_was_written(kind):
    with Graph("primlet") as graph:
        values = graph.random.standard_normal((3, 37, 256))
        weights, data = graph.tensor(kind, 256, 37, 3, values=values, packed=True), encoded(kind, values)
        assert np.array_equal(contents(weights), data)
        row = data.nbytes // (3 * 37)
        part = np.empty(row, np.uint8)
        ggml("backend_tensor_get", weights, part, 5 * row, row)
        assert np.array_equal(part, data[5 * row : 6 * row])
        ggml("backend_tensor_set", weights, part, row, row)
        data[row : 2 * row] = part
        assert np.array_equal(contents(weights), data)
        ggml("backend_tensor_set", weights, data, 0, data.nbytes)
        ggml("backend_tensor_memset", weights, 0, 2 * row, row)
        data[2 * row : 3 * row] = 0
        assert np.array_equal(contents(weights), data)


def test_a_lack_of_memory_is_ggmls_ordinary_failure():
    assert ggml("backend_buft_alloc_buffer", packing_type(), 1 << 55) is None
    with Graph("primlet") as graph:
        # The rows that are gathered for this product take 2 GiB, though its own tensors are small.
        ids = graph.tensor("I32", 1 << 15, values=np.zeros(1 << 15))
        product = graph.mul_mat_id(graph.weights("F16", 1 << 14, 1, 2), graph.tensor("F32", 1 << 14), ids)
        before = resource.getrlimit(resource.RLIMIT_AS)
        mapped = int(Path("/proc/self/statm").read_text().split()[0]) * resource.getpagesize()
        graph.callback(resource.setrlimit, resource.RLIMIT_AS, before)
        resource.setrlimit(resource.RLIMIT_AS, (mapped + (1 << 30), before[1]))
        assert graph.compute(product) == ALLOC_FAILED


def test_primlet_is_the_first_cpu_and_no_gpu():
    cpu_type = 0
    names = [ggml("backend_dev_name", ggml("backend_dev_get", index), result=ctypes.c_char_p) for index in range(2)]
    assert names == [b"primlet", b"CPU"]
    assert ggml("backend_dev_by_type", cpu_type) == ggml("backend_dev_get", 0)
