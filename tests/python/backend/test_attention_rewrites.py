"""Soft caps, sinks, ALiBi, windows and the log-sum-exp: what each becomes, and the near misses that must not."""

import math

import pytest
import torch
import torch.nn.functional as F
from compiling import report_of

import primlet

r = torch.randn
LOWEST = torch.finfo(torch.float32).min
both_kinds_of_shape = pytest.mark.parametrize("dynamic", [False, True], ids=["static", "dynamic"])


def calls_in(steps):
    return [step for step in steps if step.op == "attention"]


def heads(queries=5, keys=7):
    return r(2, 3, queries, 8), r(2, 3, keys, 8), r(2, 3, keys, 8)


@pytest.mark.parametrize(
    "capped",
    [
        lambda s, b: torch.tanh(s * 0.35 / 2.0) * 2.0 + b,
        lambda s, b: torch.tanh(s),
        lambda s, b: -3 * torch.tanh(s * 0.1),
        lambda s, b: (torch.tanh(s) * 4).masked_fill(b > 1, -math.inf),
    ],
    ids=["as in Gemma", "bare", "negative", "filled"],
)
def test_a_soft_cap(capped, steps):
    report = report_of(lambda q, k, v, b: capped(q @ k.mT, b).softmax(-1) @ v, *heads(), r(5, 7).clamp(max=1.1))
    assert report.lowered == {"attention": 1}
    assert calls_in(steps)[0].options["soft_cap"] > 0


@pytest.mark.parametrize(
    "capped", [lambda s, b: torch.tanh((s + b) / 2) * 2, lambda s, b: torch.tanh(s + b), lambda s, b: s.tanh().tanh()]
)
def test_a_cap_over_a_mask_or_another_cap_is_not_the_primitives(capped):
    report = report_of(lambda q, k, v, b: capped(q @ k.mT, b).softmax(-1) @ v, *heads(), r(5, 7))
    assert "attention" not in report.lowered


def with_sinks(q, k, v, sinks, shift=lambda x: x.max(-1, keepdim=True).values, kept=slice(-1)):
    joined = torch.cat([q @ k.mT * 0.3, sinks.expand(*q.shape[:-1], 1)], -1)
    return (joined - shift(joined) if shift else joined).softmax(-1)[..., kept] @ v


@pytest.mark.parametrize(
    "options, dynamic", [({}, True), ({"shift": None}, False), ({"shift": lambda x: x.amax(3, True)}, False)]
)
def test_sinks(options, dynamic, steps):
    report = report_of(lambda *given: with_sinks(*given, **options), *heads(), r(3, 1, 1), dynamic=dynamic)
    assert report.lowered == {"attention": 1} and not report.left
    assert "sinks" in calls_in(steps)[0].tensors


@pytest.mark.parametrize(
    "shape, options",
    [((3, 5, 1), {}), ((3, 1, 1), {"kept": slice(1, None)}), ((3, 1, 1), {"shift": lambda x: x.amax(-2, True)})],
    ids=["one for each query", "another column is dropped", "another axis is shifted"],
)
def test_what_only_looks_like_sinks(shape, options):
    assert "attention" not in report_of(lambda *given: with_sinks(*given, **options), *heads(), r(shape)).lowered


def behind(q, k):
    """How far each key is behind each query, as after a cache."""
    return torch.arange(k.shape[2] - q.shape[2], k.shape[2])[:, None] - torch.arange(k.shape[2])


BIASES = {
    "distance": (True, lambda q, k, slopes: -slopes * behind(q, k).abs()),
    "factors": (True, lambda q, k, slopes: (behind(q, k).abs().float()[None] * -0.5 * slopes * 3)[None]),
    "signed": (False, lambda q, k, slopes: -slopes * behind(q, k)),
    "shifted": (
        False,
        lambda q, k, slopes: slopes * (torch.arange(q.shape[2])[:, None] - torch.arange(k.shape[2])).abs(),
    ),
    "rounded": (False, lambda q, k, slopes: slopes * behind(q, k).abs().bfloat16()),
    "for each sequence": (False, lambda q, k, slopes: q[:, :, :1, :1] * behind(q, k).abs()),
}


@pytest.mark.parametrize("name, dynamic", [("distance", True), *((name, False) for name in BIASES)])
def test_a_bias_becomes_slopes_only_if_it_is_alibi(name, dynamic, steps):
    is_alibi, bias = BIASES[name]

    def attend(q, k, v, slopes):
        added = bias(q, k, slopes)
        return (q @ k.mT + added).softmax(-1) @ v, F.scaled_dot_product_attention(q, k, v, added.expand(2, 3, -1, -1))

    assert report_of(attend, *heads(), torch.rand(3, 1, 1), dynamic=dynamic).lowered["attention"] == 2
    for call in calls_in(steps):
        assert call.tensors.keys() & {"mask", "alibi_slopes"} == {"alibi_slopes" if is_alibi else "mask"}


def test_layers_share_the_sum_of_their_masks():
    def layers(q, k, v, bias, hidden):
        for _ in range(3):
            q = (q @ k.mT + bias).masked_fill(hidden, LOWEST).softmax(-1) @ v
        return q

    report = report_of(layers, *heads(), r(3, 1, 7), torch.ones(5, 7, dtype=torch.bool).triu(3))
    assert report.lowered == {"attention": 3, "binary": 1}


@pytest.mark.parametrize(
    "masked", [lambda s, seen: s + torch.where(seen, 0.0, LOWEST), lambda s, seen: s.masked_fill(~seen, LOWEST)]
)
def test_a_window_of_the_lowest_number_hides_with_infinity_unless_a_query_sees_nothing(masked):
    q, k, v = heads(9, 7)
    seen = (behind(q, k) >= 0) & (behind(q, k) < 3)
    report = report_of(lambda q, k, v, seen: masked(q @ k.mT, seen).softmax(-1) @ v, q, k, v, seen)
    assert report.lowered == {"attention": 1}
    assert report.left["aten.any"] == 1


@pytest.mark.parametrize(
    "masked",
    [
        lambda s, seen, pad: s.masked_fill(~seen, LOWEST).masked_fill(pad, LOWEST),
        lambda s, seen, pad: torch.where(seen, s + torch.where(pad, -1e9, 0.0), -1e9),
        lambda s, seen, pad: s.masked_fill(pad, -math.inf).masked_fill(~seen, -1e9).masked_fill(pad.flip(0), -1e9),
        lambda s, seen, pad: s.masked_fill(~seen, LOWEST) + torch.where(pad, LOWEST, 0.0),
    ],
    ids=["two fills", "a fill over a sum", "three fills", "a sum over a fill"],
)
def test_a_fill_replaces_the_masks_before_it_for_a_query_that_sees_nothing(masked):
    def layers(q, k, v, seen, pad):
        for _ in range(2):
            q = masked(q @ k.mT, seen, pad).softmax(-1) @ v
        return q

    q, k, v = heads(7, 7)
    assert report_of(layers, q, k, v, behind(q, k) >= 0, torch.arange(7) < 2).lowered["attention"] == 2


@both_kinds_of_shape
@pytest.mark.parametrize("results", [slice(2), slice(1, 2)], ids=["both", "alone"])
def test_the_log_sum_exp_of_the_fused_operator(results, dynamic):
    def attend(q, k, v):
        return torch.ops.aten._scaled_dot_product_flash_attention_for_cpu(q, k, v, is_causal=True)[results]

    report = report_of(attend, *heads(), dynamic=dynamic)
    assert report.lowered == {"attention": 1} and not report.left


def test_the_option_invariant(steps):
    q, k, v = heads(150, 150)
    attend = torch.compile(F.scaled_dot_product_attention, backend="primlet", options={"invariant": True})
    with torch.no_grad():
        assert torch.equal(attend(q[:, :, 7:8], k, v), attend(q, k, v)[:, :, 7:8])
        assert [call.options["invariant"] for call in calls_in(steps)] == [True, True]
        with pytest.raises(Exception, match="'invariant' is 'no', expected True or False"):
            torch.compile(lambda x: x + 1, backend="primlet", options={"invariant": "no"})(q)


def test_scatter_writes_a_cache_without_copying_it():
    def step(cache, slots, rows):
        primlet.scatter(cache.transpose(1, 2), slots, rows * 2)
        return cache.sum((0, 2))

    cache, slots, rows = torch.zeros(3, 2, 4, 8), torch.tensor([5, 0]), r(2, 2, 8)
    with torch.no_grad(), primlet.torch.profile() as report:
        total = torch.compile(step, backend="primlet", fullgraph=True)(cache, slots, rows)
    assert torch.equal(cache[1, :, 1], rows[0] * 2) and torch.equal(total, rows.sum(0) * 2)
    assert report.left == {"scatter": 1}
