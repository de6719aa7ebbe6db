"""The experts of transformers, and what only looks like them."""

import pytest
import torch
from compiling import assert_same, report_of

transformers = pytest.importorskip("transformers")

from transformers.models.mixtral.modeling_mixtral import MixtralExperts  # noqa: E402

import primlet.torch  # noqa: E402

pytestmark = pytest.mark.filterwarnings("ignore")


class Routed(torch.nn.Module):
    def __init__(self, implementation, chosen=2, **fields):
        super().__init__()
        config = transformers.MixtralConfig(hidden_size=32, intermediate_size=16, num_local_experts=4, **fields)
        config._experts_implementation = implementation
        self.experts, self.chosen = MixtralExperts(config), chosen
        for each in self.parameters():
            torch.nn.init.normal_(each, std=0.2)

    def choose(self, x):
        return x[:, :4].float().softmax(-1).topk(self.chosen)

    def forward(self, x):
        routing, indices = self.choose(x)
        return self.experts(x, indices, routing)


@pytest.mark.parametrize(
    ("implementation", "dtype", "tokens", "fields"),
    [
        ("auto", torch.bfloat16, 9, {}),
        ("grouped_mm", torch.float32, 1, {"chosen": 1, "hidden_act": "gelu_pytorch_tanh"}),
        ("batched_mm", torch.bfloat16, 1, {}),
    ],
)
def test_experts_are_one_call(implementation, dtype, tokens, fields):
    report = report_of(Routed(implementation, **fields).to(dtype), torch.randn(tokens, 32, dtype=dtype))
    assert report.lowered["experts"] == 1
    assert not any(word in name for name in report.left for word in ("mm", "sort", "index", "histc"))


def test_experts_take_any_number_of_tokens_and_follow_their_weights():
    model = Routed("grouped_mm")
    compiled = torch.compile(model, backend="primlet", fullgraph=True, dynamic=True)
    with torch.no_grad(), primlet.torch.profile() as report:
        for tokens, weights in zip((5, 40), model.parameters(), strict=True):
            assert_same(compiled(x := torch.randn(tokens, 32)), model(x))
            weights[1].neg_()
            assert_same(compiled(x), model(x))
    assert report.lowered["experts"] == 4


@pytest.mark.parametrize(("name", "least", "most"), [("int8", 1e-3, 0.02), ("int4", 0.02, 0.25)])
@torch.no_grad()
def test_experts_are_compressed(name, least, most):
    model, x = Routed("grouped_mm"), torch.randn(9, 32)
    result = torch.compile(model, backend="primlet", fullgraph=True, options={"weights": name})(x)
    assert least < (result - model(x)).norm() / model(x).norm() < most


def test_near_misses_keep_their_meaning():
    swapped = Routed("grouped_mm")
    swapped.experts._apply_gate = lambda both: torch.nn.functional.silu((halves := both.chunk(2, -1))[1]) * halves[0]
    from_the_end = Routed("batched_mm")
    from_the_end.choose = lambda x: (x[:, :2], -1 - (x[:, :2] > 0).long())
    by_rows = Routed("batched_mm")
    by_rows.experts._apply_gate = (
        lambda both: torch.nn.functional.silu((rows := both.view(-1, 16).chunk(2))[0]) * rows[1]
    )
    for model in (swapped, from_the_end, by_rows):
        assert "experts" not in report_of(model, torch.randn(5, 32)).lowered
