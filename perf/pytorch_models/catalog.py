"""The models that are timed, and the contenders that run them."""

from __future__ import annotations

from dataclasses import dataclass
from pathlib import Path
from typing import Any

LENGTH = 128
PROMPT_TOKENS = NEW_TOKENS = 32
TIMM = "timm"


@dataclass(frozen=True)
class Model:
    name: str
    repository: str
    architecture: str  # A class of transformers, or TIMM.
    layers: int
    sizes: dict[str, Any]  # Where the published configuration differs from the class's default.

    @property
    def is_from_timm(self) -> bool:
        """Its repository is then timm's name for it, and its weights are always random."""
        return self.architecture == TIMM


MINILM_SIZES = {"hidden_size": 384, "intermediate_size": 1536}
SMOLLM2_SIZES = {
    "hidden_size": 576,
    "intermediate_size": 1536,
    "num_attention_heads": 9,
    "num_key_value_heads": 3,
    "vocab_size": 49152,
    "tie_word_embeddings": True,
}
MODELS = {
    each.name: each
    for each in (
        Model("MiniLM", "sentence-transformers/all-MiniLM-L6-v2", "BertModel", 6, MINILM_SIZES),
        Model("BERT-base", "google-bert/bert-base-uncased", "BertModel", 12, {}),
        Model("ViT-base", "google/vit-base-patch16-224", "ViTForImageClassification", 12, {"num_labels": 1000}),
        Model("GPT-2", "openai-community/gpt2", "GPT2LMHeadModel", 12, {}),
        Model("T5-small", "google-t5/t5-small", "T5ForConditionalGeneration", 6, {}),
        Model("SmolLM2", "HuggingFaceTB/SmolLM2-135M-Instruct", "LlamaForCausalLM", 30, SMOLLM2_SIZES),
        Model("ResNet-18", "resnet18", TIMM, 8, {}),
        Model("ResNet-50", "resnet50", TIMM, 16, {}),
        Model("MobileNetV3", "mobilenetv3_large_100", TIMM, 15, {}),
        Model("ConvNeXt-tiny", "convnext_tiny", TIMM, 18, {}),
        Model("XCiT-large", "xcit_large_24_p8_224", TIMM, 24, {}),
    )
}
DEFAULT_MODELS = [name for name, model in MODELS.items() if not model.is_from_timm]


@dataclass(frozen=True)
class Contender:
    name: str
    runtime: str
    precision: str  # f32, high or bf16.

    @property
    def is_peer(self) -> bool:
        return self.runtime not in ("primlet", "engine")

    @property
    def compiles(self) -> bool:
        return self.runtime in ("primlet", "inductor")

    @property
    def needs_export(self) -> bool:
        return self.runtime in ("openvino", "onnxruntime")


# ONNX Runtime has no bf16 product on x86-64.
PRECISIONS = {
    "primlet": ("f32", "high", "bf16"),
    "eager": ("f32", "bf16"),
    "inductor": ("f32", "bf16"),
    "openvino": ("f32", "bf16"),
    "onnxruntime": ("f32",),
    "engine": ("f32", "high", "bf16"),
}
CONTENDERS = {
    name: Contender(name, runtime, precision)
    for runtime, precisions in PRECISIONS.items()
    for precision in precisions
    for name in [runtime if precision == "f32" else f"{runtime}-{precision}"]
}
REFERENCE = CONTENDERS["eager"]


@dataclass(frozen=True)
class Case:
    model: Model
    batch: int
    generates: bool = False

    def __str__(self) -> str:
        return f"{self.model.name}, {'generate' if self.generates else self.batch}"

    def admits(self, contender: Contender) -> bool:
        if self.generates:
            return contender.name in ("primlet", "eager")
        return contender.runtime != "engine" or self.model.architecture == "BertModel"


@dataclass(frozen=True)
class Settings:
    """What every process of a run shares."""

    threads: int
    cache: Path
    random_weights: bool
    layers: int | None
    backend: str
    static_cache: bool

    def folder(self, model: Model) -> Path:
        """Holds the model's checkpoint and exports."""
        if model.is_from_timm:
            return self.cache / f"{model.name}-random"
        return self.cache / (
            f"{model.name}-random-{self.layers or model.layers}" if self.random_weights else model.name
        )
