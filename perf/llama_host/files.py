"""Writes GGUF files of Llama and of Granite's mixtures of experts, with real weights or with random ones."""

from __future__ import annotations

import json
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

import gguf
import ml_dtypes  # noqa: F401  NumPy learns of bf16 from it.
import numpy as np
import safetensors.numpy
from numpy.typing import NDArray

# The names are those of transformers' config.json.
Config = dict[str, Any]
Tensors = Iterable[tuple[str, NDArray[Any], gguf.GGMLQuantizationType | None]]

LLAMA_1B: Config = {
    "model_type": "llama",
    "num_hidden_layers": 16,
    "hidden_size": 2048,
    "intermediate_size": 8192,
    "num_attention_heads": 32,
    "num_key_value_heads": 8,
    "vocab_size": 128256,
}
GRANITE: Config = {
    "model_type": "granitemoe",
    "num_hidden_layers": 24,
    "hidden_size": 1024,
    "intermediate_size": 512,
    "num_attention_heads": 16,
    "num_key_value_heads": 8,
    "vocab_size": 49155,
    "num_local_experts": 32,
    "num_experts_per_tok": 8,
    "attention_multiplier": 0.015625,
    "embedding_multiplier": 12.0,
    "residual_multiplier": 0.22,
    "logits_scaling": 6.0,
}
DEFAULTS: Config = {"max_position_embeddings": 8192, "rms_norm_eps": 1e-5, "rope_theta": 5e5, "head_dim": 64}
KEYS = {
    "vocab_size": ["vocab_size"],
    "num_hidden_layers": ["block_count"],
    "max_position_embeddings": ["context_length"],
    "hidden_size": ["embedding_length"],
    "intermediate_size": ["feed_forward_length"],
    "num_attention_heads": ["head_count"],
    "num_key_value_heads": ["head_count_kv"],
    "head_dim": ["key_length", "value_length", "rope_dimension_count"],
    "rms_norm_eps": ["layer_norm_rms_eps"],
    "rope_theta": ["rope_freq_base"],
    "num_local_experts": ["expert_count"],
    "num_experts_per_tok": ["expert_used_count"],
    "attention_multiplier": ["attention_scale"],
    "embedding_multiplier": ["embedding_scale"],
    "residual_multiplier": ["residual_scale"],
    "logits_scaling": ["logit_scale"],
}
LONGEST_BLOCK = 256


def start(path: Path, config: Config) -> gguf.GGUFWriter:
    writer = gguf.GGUFWriter(path, config["model_type"])
    for name, value in (DEFAULTS | config).items():
        for key in KEYS.get(name, []):
            getattr(writer, f"add_{key}")(value)
    return writer


def finish(writer: gguf.GGUFWriter, tensors: Tensors) -> None:
    for name, data, kind in tensors:
        writer.add_tensor(name, data, raw_dtype=kind)
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()


def shapes(config: Config) -> Iterator[tuple[str, tuple[int, ...]]]:
    width, inner, size = config["hidden_size"], config["intermediate_size"], (DEFAULTS | config)["head_dim"]
    queries, keys = size * config["num_attention_heads"], size * config["num_key_value_heads"]
    layer: dict[str, tuple[int, ...]] = {"attn_norm": (width,), "ffn_norm": (width,), "attn_output": (width, queries)}
    layer |= {"attn_q": (queries, width), "attn_k": (keys, width), "attn_v": (keys, width)}
    block = {"ffn_gate": (inner, width), "ffn_up": (inner, width), "ffn_down": (width, inner)}
    if experts := config.get("num_local_experts"):
        layer |= {"ffn_gate_inp": (experts, width)} | {f"{name}_exps": (experts, *each) for name, each in block.items()}
    else:
        layer |= block
    yield "token_embd.weight", (config["vocab_size"], width)
    yield "output_norm.weight", (width,)
    for index in range(config["num_hidden_layers"]):
        yield from ((f"blk.{index}.{name}.weight", shape) for name, shape in layer.items())


def write_without_vocabulary(path: Path, config: Config, tensors: Tensors) -> Path:
    writer = start(path, config)
    writer.add_tokenizer_model("none")
    finish(writer, tensors)
    return path


def write_random(path: Path, config: Config) -> Path:
    """In f32."""
    random = np.random.default_rng(0)

    def values(shape: tuple[int, ...]) -> NDArray[np.float32]:
        return np.float32(len(shape) == 1) + np.float32(0.02) * random.standard_normal(shape, np.float32)

    return write_without_vocabulary(path, config, ((name, values(shape), None) for name, shape in shapes(config)))


def write_narrow(path: Path, config: Config) -> Path:
    """A far smaller model with the same layers, the same KV cache, and the same type for each tensor once quantised."""
    sizes = {"hidden_size": LONGEST_BLOCK, "intermediate_size": LONGEST_BLOCK, "vocab_size": 4096}
    fewer = {"num_local_experts": 2, "num_experts_per_tok": 2} if "num_local_experts" in config else {}
    return write_random(path, config | sizes | fewer | {"num_attention_heads": config["num_key_value_heads"]})


def write_widened(path: Path, config: Config, samples: Path) -> Path:
    """Quantising a large model takes minutes, so this draws its blocks at random from a quantised narrow one."""
    random = np.random.default_rng(0)
    known = {tensor.name: tensor for tensor in gguf.GGUFReader(samples).tensors}

    def widened() -> Tensors:
        for name, shape in shapes(config):
            sample = known[name]
            pieces = np.asarray(sample.data).view(np.uint8).reshape(sample.n_elements // LONGEST_BLOCK, -1)
            if name.endswith("ffn_gate_inp.weight"):  # So few pieces would repeat, and make experts tie.
                yield name, np.float32(0.02) * random.standard_normal(shape, np.float32), None
                continue
            drawn = pieces.take(random.integers(len(pieces), size=np.prod(shape) // LONGEST_BLOCK), axis=0)
            yield name, drawn.reshape(*shape[:-1], -1), sample.tensor_type

    return write_without_vocabulary(path, config, widened())


def add_vocabulary(writer: gguf.GGUFWriter, folder: Path, size: int) -> None:
    tokenizer = json.loads((folder / "tokenizer.json").read_text())
    added = {token["id"]: token["content"] for token in tokenizer["added_tokens"]}
    words = {index: word for word, index in tokenizer["model"]["vocab"].items()} | added
    writer.add_tokenizer_model("gpt2")
    writer.add_tokenizer_pre("smollm")  # Granite splits text in the same way.
    writer.add_token_list([words[index] for index in range(size)])
    writer.add_token_types([gguf.TokenType.CONTROL if each in added else gguf.TokenType.NORMAL for each in range(size)])
    gguf.SpecialVocab(folder, load_merges=True).add_to_gguf(writer)


def renamed(config: Config, tensors: dict[str, NDArray[Any]]) -> Iterator[tuple[str, NDArray[Any]]]:
    architecture = gguf.MODEL_ARCH.GRANITE_MOE if "num_local_experts" in config else gguf.MODEL_ARCH.LLAMA
    names = gguf.get_tensor_name_map(architecture, config["num_hidden_layers"])
    for name, data in tensors.items():
        if name.endswith("input_linear.weight"):
            for part, half in zip(("gate", "up"), np.split(data, 2, axis=1), strict=True):
                yield f"blk.{name.split('.')[2]}.ffn_{part}_exps.weight", half
            continue
        if name.endswith(("q_proj.weight", "k_proj.weight")):  # llama.cpp rotates neighbours, and not halves.
            data = data.reshape(-1, 2, DEFAULTS["head_dim"] // 2, data.shape[1]).swapaxes(1, 2).reshape(data.shape)
        yield names.get_name(name, try_suffixes=(".weight",)), data


def write_checkpoint(path: Path, folder: Path) -> Path:
    """From a bf16 checkpoint whose heads have 64 elements."""
    config = json.loads((folder / "config.json").read_text())
    writer = start(path, config)
    add_vocabulary(writer, folder, config["vocab_size"])
    tensors = renamed(config, safetensors.numpy.load_file(folder / "model.safetensors"))
    finish(
        writer,
        (
            (name, data.astype(np.float32), None)
            if data.ndim == 1 or "ffn_gate_inp" in name
            else (name, np.ascontiguousarray(data).view(np.uint8), gguf.GGMLQuantizationType.BF16)
            for name, data in tensors
        ),
    )
    return path
