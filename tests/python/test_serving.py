"""scatter, and attention's forms for serving, against NumPy in f64."""

import ml_dtypes
import numpy as np
import pytest
from arrays import assert_same, wide
from numpy.testing import assert_allclose, assert_array_equal

import primlet

CPU = primlet.Engine()
HEADS, KEY_HEADS, SIZE = 4, 2, 16
QUERIES, KEYS = [5, 1, 0, 33], [5, 150, 9, 70]  # A prompt, a token, an idle sequence and a chunk.


def normal(*shape):
    return np.random.default_rng(shape).standard_normal(shape, np.float32)


def offsets(lengths):
    return np.cumsum([0, *lengths], dtype=np.int32)


Q, K, V = normal(sum(QUERIES), HEADS, SIZE), *normal(2, sum(KEYS), KEY_HEADS, SIZE)
PACKED = {"query_offsets": offsets(QUERIES), "causal": "bottom_right"}


def reference(q, k, v, *, window=None, lookahead=0, soft_cap=None, alibi_slopes=None, sinks=None):
    """The result and the log-sum-exp of packed sequences, under a causal mask at the bottom right."""
    results, sums = [], []
    parts = (np.split(wide(x), offsets(lengths)[1:-1]) for x, lengths in ((q, QUERIES), (k, KEYS), (v, KEYS)))
    for query, key, value in zip(*parts, strict=True):
        key, value = (each.repeat(HEADS // KEY_HEADS, 1) for each in (key, value))
        scores = np.einsum("qhd,khd->qhk", query, key) / SIZE**0.5
        behind = (np.arange(len(query))[:, None] + len(key) - len(query) - np.arange(len(key)))[:, None]
        if soft_cap:
            scores = soft_cap * np.tanh(scores / soft_cap)
        if alibi_slopes is not None:
            scores = scores - alibi_slopes[:, None] * abs(behind)
        weights = np.exp(scores) * ((behind >= -lookahead) & (behind < (window or np.inf)))
        total = weights.sum(-1) + (0 if sinks is None else np.exp(wide(sinks)))
        results.append(np.einsum("qhk,khd->qhd", weights, value) / total[..., None])
        sums.append(np.log(total))
    return np.concatenate(results), np.concatenate(sums)


def paging(page_size):
    """A table of shuffled pages, the slot of each packed key, and the number of pages."""
    most = -(-max(KEYS) // page_size)
    table = np.random.default_rng(0).permutation(len(KEYS) * most).reshape(len(KEYS), most)
    slots = (table[..., None] * page_size + np.arange(page_size)).reshape(len(KEYS), -1)
    return table, np.concatenate([row[:length] for row, length in zip(slots, KEYS, strict=True)]), table.size


OPTIONS = {
    "window": 20,
    "lookahead": 2,
    "soft_cap": 1.5,
    "alibi_slopes": np.float32([0.5, 0.1, 0.02, 0]),
    "sinks": np.float16([2, -1, 0, 4]),
}


@pytest.mark.parametrize("names", [[], *([name] for name in OPTIONS), list(OPTIONS)], ids="+".join)
def test_packed_tokens_with_each_option(names):
    options = {name: OPTIONS[name] for name in names}
    sums = np.empty(Q.shape[:-1], np.float32)
    result = primlet.attention(Q, K, V, key_offsets=offsets(KEYS), log_sum_exp=sums, **PACKED, **options)
    for have, want in zip((result, sums), reference(Q, K, V, **options), strict=True):
        assert_allclose(have, want, atol=1e-5)


# Each gives a cache of so many pages as attention takes it, and the view through which scatter writes it.
LAYOUTS = {
    "vLLM": (16, lambda pages, size, dtype: (x := np.zeros((pages, KEY_HEADS, 16, size), dtype), x.swapaxes(1, 2))),
    "SGLang": (1, lambda pages, size, dtype: ((x := np.zeros((pages, KEY_HEADS, size), dtype))[:, :, None], x)),
}


@pytest.mark.parametrize("layout", LAYOUTS)
@pytest.mark.parametrize(
    "dtype, scaling", [(ml_dtypes.bfloat16, None), (ml_dtypes.float8_e4m3fn, "given"), (np.int8, "found")]
)
def test_attention_reads_the_cache_that_scatter_writes(layout, dtype, scaling):
    page_size, allocate = LAYOUTS[layout]
    table, slots, pages = paging(page_size)
    caches, stored, options = [], [], {}
    for name, rows in (("key", K), ("value", V)):
        cache, by_slot = allocate(pages, SIZE, dtype)
        scales, scales_by_slot = allocate(pages, 1, np.float32)
        if scaling == "found":
            primlet.scatter(by_slot, slots, rows, found_scales=scales_by_slot)
            options[f"{name}_scales"], factors = scales, scales_by_slot.reshape(-1, KEY_HEADS, 1)[slots]
            assert_same(factors, abs(rows).max(-1, keepdims=True) / np.float32(127.5))
        else:
            options[f"{name}_scales"], factors = scaling and 0.25, 0.25 if scaling else 1
            primlet.scatter(by_slot, slots, rows, dst_scales=options[f"{name}_scales"])
        codes = by_slot.reshape(-1, KEY_HEADS, SIZE)[slots]
        assert_same(
            codes, (np.rint(rows / factors).clip(-128, 127) if dtype is np.int8 else rows / factors).astype(dtype)
        )
        caches.append(cache)
        stored.append(wide(codes) * factors)
    result = primlet.attention(Q, *caches, page_table=table, key_lengths=np.array(KEYS), **PACKED, **options)
    assert_allclose(result, reference(Q, *stored)[0], atol=1e-5)


def test_an_invariant_query_has_the_same_bits_alone_as_in_a_prompt():
    q, k, v = normal(3, 1, HEADS, 200, SIZE)
    options = {"causal": "bottom_right", "invariant": True, "math": "bf16", "window": 150}
    whole = primlet.attention(q, k, v, **options)
    for end in (1, 129, 200):
        alone = primlet.attention(q[:, :, end - 1 : end], k[:, :, :end], v[:, :, :end], **options)
        assert_same(alone, whole[:, :, end - 1 : end])


def test_the_classes_do_as_the_functions():
    table, slots, pages = paging(16)
    cache, scales = np.zeros((pages, 16, KEY_HEADS, SIZE), np.int8), np.zeros((pages, 16, KEY_HEADS, 1), np.float16)
    rows = ("f32", (None, KEY_HEADS, SIZE))
    store = primlet.Scatter(CPU, src=rows, indices=("s64", (None,)), dst=cache, dst_scales=scales, finds_scales=True)
    store.execute(primlet.Stream(CPU), src=K, indices=slots, dst=cache, found_scales=scales)
    assert_allclose((cache * scales).reshape(-1, KEY_HEADS, SIZE)[slots], K, atol=0.03)
    with pytest.raises(ValueError, match="expected found_scales"):
        store.execute(src=K, indices=slots, dst=cache, dst_scales=scales)
    store = primlet.Scatter(CPU, src=rows, indices=("s64", (None,)), dst=cache, dst_scales=scales)
    with pytest.raises(ValueError, match="expected dst_scales"):
        store.execute(src=K, indices=slots, dst=cache, found_scales=scales)

    cache, scales = cache.swapaxes(1, 2), scales.swapaxes(1, 2)
    tensors = {"page_table": table, "key_lengths": np.array(KEYS), "query_offsets": offsets(QUERIES)}
    tensors |= {"key_scales": scales, "value_scales": scales}
    tensors |= {name: each for name, each in OPTIONS.items() if isinstance(each, np.ndarray)}
    options = {"causal": "bottom_right", "invariant": True} | {name: OPTIONS[name] for name in OPTIONS.keys() - tensors}
    layer = primlet.Attention(CPU, query=Q, key=cache, value=cache, log_sum_exp="f32", **tensors, **options)
    result, sums = layer.execute(query=Q, key=cache, value=cache, **tensors)
    filled = np.empty_like(sums)
    assert_same(result, primlet.attention(Q, cache, cache, log_sum_exp=filled, **tensors, **options))
    assert_same(sums, filled)


def test_scatter_skips_minus_one_and_keeps_the_last_of_a_slot():
    dst = np.zeros((3, 2), np.float16)
    assert primlet.scatter(dst, [2, -1, 2], np.float32([[1, 2], [3, 4], [5, 6]])) is None
    primlet.scatter(dst, 0, np.float32([7, 8]))
    assert_array_equal(dst, [[7, 8], [0, 0], [5, 6]])


def test_scatter_keeps_the_other_slots_of_an_unaligned_array():
    dst = np.zeros(13, np.uint8)[1:].view(np.float32)
    dst[:] = 1
    primlet.scatter(dst, [1], np.float32([5]))
    assert_array_equal(dst, [1, 5, 1])


def test_refusals_write_nothing():
    dst, scales, rows = np.zeros((3, 2), np.int8), np.zeros((3, 1), np.float32), np.ones((2, 2), np.float32)
    with pytest.raises(ValueError, match=r"indices\[1\] is 3, expected -1 to 2"):
        primlet.scatter(dst, [0, 3], rows, found_scales=scales)
    with pytest.raises(ValueError, match="scales is described twice"):
        primlet.scatter(dst, [0, 1], rows, dst_scales=1.0, found_scales=scales)
    with pytest.raises((TypeError, ValueError), match="dst"):
        primlet.scatter(dst.tolist(), [0, 1], rows)
    assert not dst.any() and not scales.any()

    table, _, pages = paging(16)
    cache, out = np.zeros((pages, KEY_HEADS, 16, SIZE), np.float32), np.ones_like(Q)
    table[1, 3] = pages
    with pytest.raises(ValueError, match=rf"page_table\[1, 3\] is {pages}"):
        primlet.attention(Q, cache, cache, page_table=table, key_lengths=np.array(KEYS), out=out, **PACKED)
    with pytest.raises(ValueError, match="causal is True"):
        primlet.attention(Q, K, V, causal=True, query_offsets=offsets(QUERIES), key_offsets=offsets(KEYS), out=out)
    assert (out == 1).all()
