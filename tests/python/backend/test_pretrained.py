"""Whole models with their published weights, which are downloaded by name."""

import copy

import pytest
import torch

import primlet.torch

transformers = pytest.importorskip("transformers")

from comparison import assert_lowered, assert_matches  # noqa: E402

pytestmark = [pytest.mark.full, pytest.mark.filterwarnings("ignore")]

SENTENCES = [
    "The capital of France is",
    "A compiler turns a program that people can read into one that a processor can run, and",
    "translate English to German: The house is small.",
    "Rain fell all night, so",
]


@pytest.fixture(autouse=True)
def no_gradients():
    with torch.no_grad():
        yield


def tokens(name, sentences, side="right"):
    tokenizer = transformers.AutoTokenizer.from_pretrained(name, padding_side=side)
    tokenizer.pad_token = tokenizer.pad_token or tokenizer.eos_token
    return tokenizer(sentences, padding=True, return_tensors="pt")


def compare(modules, call, problems, lowered):
    """`call` takes a problem to its results, through the modules. They are compiled in place, as `generate` needs."""
    expected = [call(each) for each in problems]
    for each in modules:
        each.compile(backend="primlet")
    for problem, wanted in zip(problems, expected, strict=True):
        with primlet.torch.profile() as report:
            result = call(problem)
        assert_matches(result, wanted)
        assert_lowered(report, *lowered.split())


def test_minilm_through_sentence_transformers():
    library = pytest.importorskip("sentence_transformers")
    model = library.SentenceTransformer("sentence-transformers/all-MiniLM-L6-v2", device="cpu")
    compare(
        [model],
        lambda sentences: model.encode(sentences, convert_to_tensor=True),
        [SENTENCES[:1], SENTENCES],
        "gather layer_norm attention matmul+gelu_erf",
    )


def test_bert():
    name = "google-bert/bert-base-uncased"
    model = transformers.AutoModel.from_pretrained(name)
    problems = [tokens(name, SENTENCES[:1]), tokens(name, SENTENCES)]
    compare([model], lambda given: model(**given), problems, "gather layer_norm attention matmul+gelu_erf")


def test_vit():
    model = transformers.AutoModelForImageClassification.from_pretrained("google/vit-base-patch16-224")
    problems = [torch.rand(batch, 3, 224, 224) * 2 - 1 for batch in (1, 2)]
    compare([model], model, problems, "layer_norm attention matmul+gelu_erf")


@pytest.mark.parametrize("name", ["resnet18.a1_in1k", "resnet50.a1_in1k"])
def test_resnet(name):
    model = pytest.importorskip("timm").create_model(f"hf_hub:timm/{name}", pretrained=True).eval()
    problems = [torch.randn(1, 3, 224, 224), torch.randn(2, 3, 160, 203)]
    compare([model], model, problems, "convolution+relu convolution+add+relu pooling")


def test_detr():
    model = transformers.AutoModelForObjectDetection.from_pretrained("facebook/detr-resnet-50")
    mask = torch.ones(2, 200, 264, dtype=torch.long)
    mask[1, :, 190:] = 0
    problems = [{"pixel_values": torch.randn(2, 3, 200, 264) * mask[:, None], "pixel_mask": mask}]
    compare([model], lambda given: model(**given), problems, "convolution+relu convolution+add+relu pooling attention")


def test_whisper():
    name = "openai/whisper-tiny"
    model = transformers.AutoModelForSpeechSeq2Seq.from_pretrained(name, dtype=torch.float32)
    chirp = torch.linspace(0, 100, 48000).square().sin()
    extract = transformers.AutoFeatureExtractor.from_pretrained(name)
    x = extract(chirp, sampling_rate=16000, return_tensors="pt").input_features
    exact = copy.deepcopy(model.get_encoder()).double()(x.double()).last_hidden_state
    errors = []

    def logits(features):
        result = model(features, decoder_input_ids=torch.tensor([[50258, 50259, 50359, 50363]]))
        errors.append((result.encoder_last_hidden_state - exact).norm())
        return result.logits

    compare([model], logits, [x], "convolution+gelu_erf attention matmul+gelu_erf")
    # Eager's own rounding in the encoder's states exceeds the usual tolerance, so f64 judges both.
    assert errors[1] <= 2 * errors[0]


@pytest.mark.parametrize(
    "name, cache, lowered",
    [
        ("openai-community/gpt2", "dynamic", "layer_norm matmul+gelu_tanh"),
        ("google-t5/t5-small", "dynamic", "rms_norm matmul+relu"),
        ("HuggingFaceTB/SmolLM2-135M-Instruct", "dynamic", "rms_norm rope gated_activation"),
        ("HuggingFaceTB/SmolLM2-135M-Instruct", "static", "rms_norm rope gated_activation"),
    ],
)
def test_generate(name, cache, lowered):
    has_encoder = transformers.AutoConfig.from_pretrained(name).is_encoder_decoder
    head = transformers.AutoModelForSeq2SeqLM if has_encoder else transformers.AutoModelForCausalLM
    model = head.from_pretrained(name, dtype=torch.float32)

    def generate(given):
        options = {"max_new_tokens": 8, "do_sample": False, "output_logits": True, "return_dict_in_generate": True}
        result = model.generate(**given, **options, cache_implementation=cache)
        return result.sequences, result.logits

    problems = [tokens(name, SENTENCES, "right" if has_encoder else "left")]
    compare([model, model.encoder] if has_encoder else [model], generate, problems, f"gather attention {lowered}")
