#!/usr/bin/env python3
"""Runs the engine's driver beside sentence-transformers and transformers, on real checkpoints and on tiny variants."""

from __future__ import annotations

import json
import pydoc_data.topics
import shutil
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import safetensors.torch
import torch
import transformers
from client import DECODER, ENCODER, model_folder
from sentence_transformers import SentenceTransformer

RUN = Path(__file__).resolve().parents[2] / "examples/engine/run.py"
TEXT = "".join(pydoc_data.topics.topics.values())
SENTENCES = ["Hi", "", "  Ünïcode, 你好 and [SEP] In CAPITALS \n", TEXT[:1900], TEXT[:9000]]
PROMPT = "Greet me with three emoji, and in Chinese: 你好 你好 你好"
REAL_ENCODERS = [
    ENCODER,
    "sentence-transformers/paraphrase-multilingual-MiniLM-L12-v2",
    "intfloat/e5-small-v2",
    "cross-encoder/ms-marco-MiniLM-L6-v2",
    "google-bert/bert-base-uncased",
]
TINY = {"hidden_size": 32, "num_attention_heads": 4, "num_hidden_layers": 2, "intermediate_size": 64}
MODES = ["lasttoken", "max", "cls", "weightedmean", "mean", "mean_sqrt_len_tokens"]
FLAGS = ["lasttoken", "max_tokens", "cls_token", "weightedmean_tokens", "mean_tokens", "mean_sqrt_len_tokens"]
POOLING, TRANSFORMER, MODEL = "1_Pooling/config.json", "sentence_bert_config.json", "config_sentence_transformers.json"
GRANITE = "ibm-granite/granite-3.1-1b-a400m-instruct"
LLAMA3 = {"rope_type": "llama3", "factor": 8.0, "low_freq_factor": 1.0, "high_freq_factor": 4.0}
PROMPTED = {"prompts": {"query": "A question: "}, "default_prompt_name": "query"}

# For each file: None deletes it, a dictionary updates it, and anything else replaces it. An Ellipsis deletes a key.
Edits = dict[str, Any]


def modules(first: str, *kinds: str) -> list[dict[str, str]]:
    paths = {"Transformer": first} | {kind: f"{index + 1}_{kind}" for index, kind in enumerate(kinds)}
    return [
        {"name": kind, "path": path, "type": f"sentence_transformers.models.{kind}"} for kind, path in paths.items()
    ]


ENCODER_EDITS: list[Edits] = [
    {},
    {"modules.json": None},
    {"modules.json": None, "tokenizer_config.json": {"model_max_length": 20, "truncation_side": "left"}},
    {"modules.json": None, "tokenizer_config.json": None, "config.json": {"architectures": ["BertForCausalLM"]}},
    {"modules.json": modules("", "Pooling"), POOLING: {"pooling_mode": MODES}},
    {POOLING: {f"pooling_mode_{flag}": True for flag in FLAGS}},
    {POOLING: {"pooling_mode_mean_tokens": False}, TRANSFORMER: None},
    {POOLING: {"pooling_mode": "cls"}, MODEL: {"truncate_dim": 8}},
    {POOLING: {"pooling_mode": MODES}, MODEL: PROMPTED},
    {POOLING: {"pooling_mode": MODES, "include_prompt": False}, MODEL: PROMPTED},
    {"tokenizer_config.json": {"do_lower_case": False}},
    {"tokenizer_config.json": {"do_lower_case": False}, TRANSFORMER: {"do_lower_case": True}},
    {"tokenizer_config.json": {"model_max_length": 9}, TRANSFORMER: {"max_seq_length": 300}},
    {"tokenizer_config.json": {"model_max_length": 9}, TRANSFORMER: {"max_seq_length": None}},
    {"tokenizer.json": None, "config.json": {"layer_norm_eps": 0.1, "vocab_size": ..., "max_position_embeddings": ...}},
]


def decoder_edits(usual: list[int]) -> list[Edits]:
    """`usual` is what the unchanged model answers."""
    rules: list[dict[str, Any]] = [
        {"eos_token_id": [7, usual[4]]},
        {"eos_token_id": usual[2], "min_new_tokens": 5},
        {"eos_token_id": usual[2], "min_length": 200},
        {"eos_token_id": usual[2], "min_length": 200, "min_new_tokens": 1},
        {"eos_token_id": usual[3], "bad_words_ids": [[usual[3]], [1, 2, 3]]},
        {"bad_words_ids": [usual[1:3], usual[6:7]]},
        {"suppress_tokens": usual[2:4], "begin_suppress_tokens": usual[:1]},
        {"repetition_penalty": 0.3},
        {"repetition_penalty": 0.3, "no_repeat_ngram_size": 2},
        {"do_sample": True, "temperature": 0.6, "top_p": 0.9, "max_length": 5},
    ]
    template = "{{ bos_token }}{% for m in messages %}\n{{ m | tojson }}{% endfor %}{{ strftime_now('%Y') }}"
    return [{"generation_config.json": each} for each in rules] + [
        {"generation_config.json": None, "config.json": {"eos_token_id": usual[5], "repetition_penalty": 0.7}},
        {"generation_config.json": {"eos_token_id": ...}, "config.json": {"eos_token_id": usual[1]}},
        {"chat_template.jinja": template},
        {"tokenizer_config.json": {"chat_template": [{"name": "default", "template": template}]}},
        {"tokenizer_config.json": {"chat_template": ...}},
        {"config.json": {"rope_parameters": ..., "rope_theta": 50, "rms_norm_eps": ...}},
        {"config.json": {"rope_parameters": {"rope_theta": 7, "rope_type": "default"}, "rope_theta": 50}},
        {"config.json": {"rope_scaling": {"rope_type": "default"}, "rope_parameters": {"rope_theta": 7}}},
        {"config.json": {"rope_scaling": LLAMA3 | {"original_max_position_embeddings": 64}, "rope_theta": 50}},
        {"config.json": {"tie_word_embeddings": True, "sliding_window": 4096}},
    ]


def edited(source: Path, edits: Edits) -> Path:
    folder = source.with_name("edited")
    shutil.rmtree(folder, ignore_errors=True)
    shutil.copytree(source, folder)
    for name, edit in edits.items():
        file = folder / name
        if edit is None:
            file.unlink()
        elif isinstance(edit, dict):
            merged = json.loads(file.read_text()) | edit
            file.write_text(json.dumps({key: value for key, value in merged.items() if value is not ...}))
        else:
            file.write_text(edit if isinstance(edit, str) else json.dumps(edit))
    return folder


def tiny_copy(name: str, model: Any, folder: Path) -> Path:
    """The named model's tokenizer and settings, with the weights of `model`."""
    shutil.copytree(model_folder(name), folder, ignore=shutil.ignore_patterns("*.safetensors"))
    with torch.no_grad():
        for weights in model.parameters():
            weights.add_(torch.randn_like(weights), alpha=0.2)
    model.save_pretrained(folder)
    return folder


def run(*arguments: object) -> str:
    return subprocess.run([sys.executable, RUN, *map(str, arguments)], stdout=subprocess.PIPE).stdout.decode()


def embeds_alike(model: str | Path) -> bool:
    expected = torch.tensor(SentenceTransformer(str(model), device="cpu").encode(SENTENCES))
    ours = torch.tensor(
        [json.loads(line)["embedding"] for line in run("embed", "--model", model, *SENTENCES).splitlines()]
    )
    return bool(ours.shape == expected.shape and ((ours - expected).norm(dim=1) < 5e-5 * expected.norm(dim=1)).all())


def answer(model: str | Path) -> tuple[list[int], str]:
    tokenizer = transformers.AutoTokenizer.from_pretrained(model)
    chat = [{"role": "user", "content": PROMPT}]
    if tokenizer.chat_template:
        prompt = tokenizer.apply_chat_template(chat, add_generation_prompt=True, return_tensors="pt")
    else:
        prompt = tokenizer(PROMPT, return_tensors="pt")
    reference = transformers.AutoModelForCausalLM.from_pretrained(model, dtype=torch.float32)
    tokens = reference.generate(**prompt, do_sample=False, max_new_tokens=40)[0, prompt.input_ids.shape[1] :].tolist()
    return tokens, tokenizer.decode(tokens, skip_special_tokens=True)


def answers_alike(model: str | Path) -> bool:
    return run("generate", "--model", model, "--tokens", 40, PROMPT) == answer(model)[1] + "\n"


def check_encoders(scratch: Path) -> Iterator[tuple[object, bool]]:
    yield from ((name, embeds_alike(name)) for name in REAL_ENCODERS)
    tiny = tiny_copy(ENCODER, transformers.BertModel(transformers.BertConfig(**TINY)), scratch / "bert")
    yield from ((edits, embeds_alike(edited(tiny, edits))) for edits in ENCODER_EDITS)

    SentenceTransformer(str(tiny), device="cpu", truncate_dim=20).save(str(scratch / "saved"))
    yield "as the installed library saves it", embeds_alike(scratch / "saved")
    nested = edited(tiny, {"modules.json": modules("0_BERT", "Pooling"), "config.json": None, TRANSFORMER: None})
    shutil.copytree(tiny, nested / "0_BERT")
    yield "the encoder in a subfolder", embeds_alike(nested)


def check_decoders(scratch: Path) -> Iterator[tuple[object, bool]]:
    yield from ((name, answers_alike(name)) for name in (DECODER, GRANITE))
    factors = {"embedding_multiplier": 3.0, "attention_multiplier": 0.2, "residual_multiplier": 0.5}
    for kind in ("granite", "granitemoe"):
        config = transformers.AutoConfig.for_model(kind, **TINY, **factors, vocab_size=49152)
        yield (
            kind,
            answers_alike(tiny_copy(DECODER, transformers.AutoModelForCausalLM.from_config(config), scratch / kind)),
        )

    shape = {"vocab_size": 49152, "num_key_value_heads": 2, "head_dim": 12, "attention_bias": True, "mlp_bias": True}
    tiny = tiny_copy(
        DECODER, transformers.LlamaForCausalLM(transformers.LlamaConfig(**TINY, **shape)), scratch / "llama"
    )
    yield from ((edits, answers_alike(edited(tiny, edits))) for edits in decoder_edits(answer(tiny)[0]))

    tensors = safetensors.torch.load_file(tiny / "model.safetensors")
    for left_out, prefix in (("lm_head.weight", "model."), ("model.embed_tokens.weight", "")):
        folder = edited(tiny, {"config.json": {"tie_word_embeddings": True}})
        kept = {name.removeprefix(prefix): each for name, each in tensors.items() if name != left_out}
        safetensors.torch.save_file(kept, folder / "model.safetensors")
        yield f"tied, without {left_out}", answers_alike(folder)


if __name__ == "__main__":
    transformers.logging.set_verbosity_error()
    transformers.logging.disable_progress_bar()
    torch.manual_seed(0)
    results = []
    with tempfile.TemporaryDirectory() as temporary:
        for check in (check_encoders, check_decoders):
            for case, agrees in check(Path(temporary)):
                print("agrees " if agrees else "DIFFERS", case, flush=True)
                results.append(agrees)
    print(f"{sum(results)} of {len(results)} agree")
    sys.exit(not all(results))
