"""Whole models, eager against compiled, on tiny random configurations."""

import concurrent.futures
import copy
import threading
from collections.abc import Callable
from typing import NamedTuple

import pytest
import torch
import torch._dynamo.testing

import primlet.torch

pytest.importorskip("transformers")
pytest.importorskip("timm")

import architectures as tiny  # noqa: E402
from comparison import assert_lowered, assert_matches  # noqa: E402

pytestmark = pytest.mark.filterwarnings("ignore")


class Architecture(NamedTuple):
    build: Callable
    inputs: Callable
    lowered: str


def encoder(kind, lowered, inputs=tiny.text, **fields):
    return Architecture(lambda: tiny.from_transformers(kind, **fields), inputs, lowered)


def decoder(kind, lowered, **fields):
    return Architecture(lambda: tiny.language_model(kind, **fields), tiny.prompts, lowered)


def vision(name, lowered, inputs=tiny.timm_images, **fields):
    return Architecture(lambda: tiny.from_timm(name, **fields), inputs, lowered)


BERT = "gather layer_norm attention matmul+gelu_erf"
VIT = "layer_norm attention matmul+gelu_erf"
LLAMA = "gather rms_norm rope attention gated_activation"
MIXTURE = "gather rms_norm rope attention softmax experts"
RESNET = "convolution+relu convolution+add+relu pooling"
SPELT_OUT = {"attention": "eager"}

ARCHITECTURES = {
    "bert": encoder("bert", BERT, num_hidden_layers=2),
    "roberta": encoder("roberta", BERT, **SPELT_OUT),
    "distilbert": encoder("distilbert", BERT, hidden_dim=88),
    "mpnet": encoder("mpnet", BERT, **SPELT_OUT),
    "modernbert": encoder(
        "modernbert", "gather layer_norm rope attention gated_activation", num_hidden_layers=2, local_attention=4
    ),
    "gpt2": decoder("gpt2", "gather layer_norm attention matmul+gelu_tanh"),
    "opt": decoder("opt", "gather layer_norm attention matmul+relu", ffn_dim=88),
    "gpt_neox": decoder("gpt_neox", BERT, **SPELT_OUT),
    "llama": decoder("llama", LLAMA, **tiny.GROUPED),
    "qwen3": decoder("qwen3", LLAMA, **tiny.GROUPED, **SPELT_OUT),
    "mistral": decoder("mistral", LLAMA, sliding_window=4, **tiny.GROUPED),
    "gemma2": decoder("gemma2", LLAMA, sliding_window=4, attn_logit_softcapping=0.2, **tiny.GROUPED, **SPELT_OUT),
    "gpt_oss": decoder(
        "gpt_oss",
        "gather rms_norm rope attention",
        sliding_window=4,
        num_local_experts=4,
        experts_implementation="batched_mm",
        **tiny.GROUPED,
        **SPELT_OUT,
    ),
    "bloom": decoder("bloom", "gather layer_norm attention matmul+gelu_tanh", **SPELT_OUT),
    "mpt": decoder("mpt", BERT, max_seq_len=300, **SPELT_OUT),
    "mixtral": decoder("mixtral", MIXTURE, num_local_experts=4, experts_implementation="batched_mm", **tiny.GROUPED),
    "granitemoe": decoder("granitemoe", MIXTURE, num_local_experts=4, num_key_value_heads=2),
    "t5": encoder(
        "t5", "gather rms_norm attention matmul+relu", tiny.translations, d_ff=88, d_kv=16, num_decoder_layers=1
    ),
    "bart": encoder("bart", BERT, tiny.translations, **tiny.DECODER),
    "whisper": encoder(
        "whisper",
        f"{BERT} convolution+gelu_erf",
        tiny.spectrograms,
        num_mel_bins=8,
        max_source_positions=20,
        **tiny.DECODER,
    ),
    "wav2vec2": encoder(
        "wav2vec2",
        f"{VIT} convolution group_norm+gelu_erf",
        tiny.waves,
        conv_dim=(16, 16),
        conv_stride=(5, 2),
        conv_kernel=(10, 3),
        num_conv_pos_embeddings=8,
        num_conv_pos_embedding_groups=2,
    ),
    "vit": encoder("vit", VIT, tiny.images, image_size=32, patch_size=8),
    "swin": vision(
        "swin_tiny_patch4_window7_224", VIT, img_size=32, window_size=4, embed_dim=32, depths=(2,), num_heads=(2,)
    ),
    "convnext": vision(
        "convnext_tiny",
        "convolution layer_norm matmul+gelu_erf",
        depths=(1, 1, 1, 1),
        dims=(16, 16, 32, 32),
        patch_size=2,
    ),
    "resnet": vision("resnet10t", RESNET, channels=(8, 8, 16, 16)),
    "mobilenet_v3": Architecture(
        tiny.mobilenet, tiny.sized_images, "convolution+hardswish convolution+hardsigmoid convolution+add"
    ),
    "xcit": vision(
        "xcit_nano_12_p8_224",
        "convolution+gelu_erf+mul+add softmax",
        img_size=32,
        embed_dim=32,
        depth=1,
        cls_attn_layers=1,
    ),
    "detr": Architecture(tiny.detr, tiny.images, f"{RESNET} attention"),
}
SIZES = [(2, 9), (3, 13), (5, 30)]


@pytest.fixture(autouse=True)
def no_gradients():
    with torch.no_grad():
        yield


def compare(name, sizes, dtype=torch.float32, precision=None, **options):
    build, inputs, lowered = ARCHITECTURES[name]
    model = build().to(dtype)
    compiled = torch.compile(model, backend="primlet", **options)
    for size in sizes:
        given = {key: each.to(dtype) if each.is_floating_point() else each for key, each in inputs(*size).items()}
        with primlet.torch.profile() as report:
            result = compiled(**given)
        assert_matches(result, model(**given), precision)
        assert_lowered(report, *lowered.split())
        assert_matches(compiled(**given), result, precision)  # A call outside a profile may take another path.


def in_ci(*names):
    return [pytest.param(name, marks=() if name in names else pytest.mark.full) for name in ARCHITECTURES]


# What attention must take over in these, beyond its mask.
SCORES = {"gemma2": "soft_cap", "gpt_oss": "sinks"}

# Dynamo is slow to trace these with dynamic sizes.
LARGE = ("xcit", "detr")


@pytest.mark.parametrize("name", in_ci(*ARCHITECTURES.keys() - LARGE))
def test_any_size(name, steps):
    compare(name, SIZES, dynamic=True)
    for call in (step for step in steps if step.op == "attention" and name in SCORES):
        assert {**call.tensors, **call.options}.get(SCORES[name])


@pytest.mark.parametrize("name", LARGE)
def test_a_fixed_size(name):
    compare(name, SIZES[:1])


@pytest.mark.full
@pytest.mark.parametrize("name", ARCHITECTURES)
def test_a_fixed_size_and_then_others(name):
    compare(name, [(1, 9), *SIZES])


@pytest.mark.parametrize("name", in_ci("llama", "t5", "vit", "resnet"))
def test_bf16(name):
    compare(name, SIZES[:1], torch.bfloat16)


@pytest.mark.parametrize("name", in_ci("gpt2", "qwen3"))
def test_f16(name):
    compare(name, SIZES[:1], torch.float16)


@pytest.mark.parametrize("name", in_ci("roberta", "llama"))
def test_autocast(name):
    with torch.autocast("cpu", torch.bfloat16):
        compare(name, SIZES[:1], precision=torch.bfloat16)


@pytest.mark.parametrize(
    "name, cache",
    [
        ("llama", "static"),
        ("gpt2", "dynamic"),
        pytest.param("llama", "dynamic", marks=pytest.mark.full),
        pytest.param("qwen3", "static", marks=pytest.mark.full),
    ],
)
def test_generate(name, cache):
    model = ARCHITECTURES[name].build()
    compiled = copy.deepcopy(model)
    compiled.compile(backend="primlet")
    options = {"max_new_tokens": 6, "min_new_tokens": 6, "output_logits": True, "return_dict_in_generate": True}
    options |= tiny.prompts(2, 9) | {"cache_implementation": cache}
    with primlet.torch.profile() as report:
        result = compiled.generate(**options)
    expected = model.generate(**options)
    assert torch.equal(result.sequences, expected.sequences)
    assert_matches(result.logits, expected.logits)
    assert_lowered(report, *ARCHITECTURES[name].lowered.split())
    assert report.lowered["attention"] == 6


@pytest.mark.full
@pytest.mark.parametrize("name, layers", [("llama", ["q_proj", "v_proj", "down_proj"]), ("gpt2", ["c_attn"])])
def test_merging_a_lora_adapter(name, layers):
    peft = pytest.importorskip("peft")
    adapter = peft.LoraConfig(target_modules=layers, init_lora_weights=False)
    model = peft.get_peft_model(ARCHITECTURES[name].build(), adapter).eval()
    compiled, given = torch.compile(model, backend="primlet"), tiny.prompts(2, 9)
    for change in (model.eval, model.merge_adapter, model.unmerge_adapter):
        change()
        assert_matches(compiled(**given), model(**given))


def test_threads_share_a_model():
    model = ARCHITECTURES["distilbert"].build()
    compiled = torch.compile(model, backend="primlet", dynamic=True)
    problems = [tiny.text(2 + thread, 9 + 5 * thread) for thread in range(4)]
    compiled(**problems[0])
    together = threading.Barrier(len(problems))

    @torch.no_grad()
    def repeat(given):
        together.wait()
        return [compiled(**given) for _ in range(30)]

    with concurrent.futures.ThreadPoolExecutor(len(problems)) as pool:
        for given, results in zip(problems, pool.map(repeat, problems), strict=True):
            assert_matches(results, [model(**given)] * 30)


@pytest.mark.parametrize("name", in_ci("distilbert", "qwen3"))
def test_changing_shapes_compile_no_more_than_dynamo_alone(name):
    model = ARCHITECTURES[name].build()

    def compilations(backend):
        torch.compiler.reset()
        counter = torch._dynamo.testing.CompileCounterWithBackend(backend)
        compiled = torch.compile(model, backend=counter)
        # Sizes that equal a width of the model, or each other, would show a comparison that became a guard.
        for size in (2, 9), (3, 13), (4, 16), (7, 7), (2, 64), (16, 88), (2, 300):
            given = ARCHITECTURES[name].inputs(*size)
            assert_matches(compiled(**given), model(**given))
        return counter.frame_count

    assert 0 < compilations("primlet") <= compilations("eager")
