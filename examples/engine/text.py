"""Turns text into token ids and back, with transformers' tokenizer."""

from __future__ import annotations

import contextlib
import os
import tempfile
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Any

from files import MOST_MIB, MOST_VOCABULARY_MIB, parse_json, read_object, read_text, transformer_folder

if TYPE_CHECKING:
    from transformers import PreTrainedTokenizerBase

VOCABULARIES = ["tokenizer*.json", "vocab.json", "vocab.txt", "merges.txt"]
SETTINGS = ["tokenizer_config.json", "special_tokens_map.json", "added_tokens.json", "chat_template.jinja"]
NAMED_TEMPLATES = "additional_chat_templates/*.jinja"


@contextlib.contextmanager
def checked_copy(root: Path) -> Iterator[Path]:
    """Of the tokenizer's files. transformers has no limits, and does not say which file has a fault."""
    folder = transformer_folder(root)
    limits = dict.fromkeys(VOCABULARIES, MOST_VOCABULARY_MIB) | dict.fromkeys([*SETTINGS, NAMED_TEMPLATES], MOST_MIB)
    with tempfile.TemporaryDirectory() as copy:
        for file, most_mib in {file: most for pattern, most in limits.items() for file in folder.glob(pattern)}.items():
            text = read_text(file, most_mib)
            if file.suffix == ".json" and not isinstance(parse_json(text, file, most_mib), dict):
                raise ValueError(f"{file} is not a JSON object")
            target = copy / file.relative_to(folder)
            target.parent.mkdir(exist_ok=True)
            target.write_text(text, encoding="utf-8")
        for file in folder.glob("*.model"):  # SentencePiece's vocabularies are not text.
            Path(copy, file.name).symlink_to(file.resolve())
        yield Path(copy)


def load_tokenizer(model: str, root: Path, copy: Path) -> PreTrainedTokenizerBase:
    """`model` is the name that the user gave, by which transformers corrects the tokenizers of a few models."""
    os.environ.setdefault("TRANSFORMERS_NO_ADVISORY_WARNINGS", "1")  # It would advise installing PyTorch.
    from transformers import AutoConfig, AutoTokenizer, PreTrainedTokenizerFast

    folder = transformer_folder(root)
    config = read_object(folder / "config.json")
    settings = read_object(copy / "tokenizer_config.json") if (copy / "tokenizer_config.json").exists() else {}
    if settings.get("auto_map"):
        raise ValueError(f"{folder / 'tokenizer_config.json'}: auto_map names code, which the engine does not run")
    naming = {key: config[key] for key in ("model_type", "tokenizer_class", "model_name") if key in config}
    try:
        named = AutoConfig.for_model(**naming, name_or_path=model)
        tokenizer = AutoTokenizer.from_pretrained(copy, config=named, trust_remote_code=False)
        # A lone tokenizer.json may not be BERT's, and transformers then adds markers that the model has no rows for.
        is_unnamed = "tokenizer_class" not in settings | config
        if is_unnamed and max(tokenizer.encode(""), default=0) >= config.get("vocab_size", named.vocab_size):
            tokenizer = PreTrainedTokenizerFast.from_pretrained(copy)
    except Exception as error:
        raise ValueError(f"cannot load tokenizer.json or its settings in {folder}: {error!s:.400}") from error
    if not any((copy / name).exists() for name in tokenizer.vocab_files_names.values()):
        raise ValueError(f"{folder} has no tokenizer.json")  # transformers would use an empty vocabulary.
    if named.model_type == "bert" and tokenizer.chat_template and not (root / "modules.json").exists():
        raise ValueError(f"{folder}: the encoder has a chat_template, which the engine does not apply to sentences")
    return tokenizer


def lower_case(tokenizer: PreTrainedTokenizerBase) -> None:
    """It acts within the tokenizer, so that a special token in the text keeps its capitals."""
    from tokenizers.normalizers import Lowercase, Sequence

    if not tokenizer.is_fast:
        raise ValueError(f"do_lower_case is true, which the engine lacks for a {type(tokenizer).__name__}")
    own = tokenizer.backend_tokenizer.normalizer
    steps = [] if own is None else list(own) if isinstance(own, Sequence) else [own]
    if not any(isinstance(step, Lowercase) for step in steps):
        tokenizer.backend_tokenizer.normalizer = Sequence([Lowercase(), *steps])


def embedding_request(
    tokenizer: PreTrainedTokenizerBase, settings: dict[str, Any], sentences: list[str]
) -> dict[str, Any]:
    """The settings are those that the engine reports."""
    if settings["do_lower_case"]:
        lower_case(tokenizer)
    longest = settings["max_seq_length"] or min(tokenizer.model_max_length, settings["max_position_embeddings"])
    texts = [settings["prompt"] + text for text in ["", *sentences]]
    try:
        encoded = tokenizer(texts, truncation=True, max_length=int(longest))
    except Exception as error:
        raise ValueError(f"cannot tokenise the sentences: {error!s:.400}") from error
    if any(map(any, encoded.get("token_type_ids", []))):
        raise ValueError("the tokenizer gives token_type_ids other than 0, which the engine lacks")
    prompt, *tokens = encoded["input_ids"]
    if not settings["prompt"] or not prompt:
        return {"embed": tokens}
    # The marker that ends a text comes after the sentence, so it is no part of the prompt.
    return {"embed": tokens, "prompt_tokens": len(prompt) - (prompt[-1] in tokenizer.all_special_ids)}


def prompt_tokens(tokenizer: PreTrainedTokenizerBase, prompt: str, raw: bool) -> list[int]:
    """The prompt as a user's turn, if the model has a chat template."""
    is_chat = bool(tokenizer.chat_template) and not raw
    try:
        if not is_chat:
            return list(tokenizer.encode(prompt))
        chat = [{"role": "user", "content": prompt}]
        return list(tokenizer.apply_chat_template(chat, add_generation_prompt=True, return_dict=False))
    except Exception as error:
        raise ValueError(f"cannot tokenise the prompt{' in its chat template' * is_chat}: {error!s:.400}") from error


def stream_text(tokenizer: PreTrainedTokenizerBase, tokens: Iterable[int]) -> Iterator[str]:
    """Yields pieces that join into the text of all the tokens, and holds back what a later token may change."""
    special = set(tokenizer.all_special_ids)
    unsettled = 4 if tokenizer.clean_up_tokenization_spaces else 0  # It may yet remove the space in " n't".
    seen: list[int] = []
    shown = 0
    for token in tokens:
        seen.append(token)
        if token in special or str(tokenizer.convert_ids_to_tokens(token)).startswith("<0x"):
            continue  # A run of byte tokens is decoded as a whole.
        text = tokenizer.decode(seen, skip_special_tokens=True).rstrip("\N{REPLACEMENT CHARACTER}")
        if (settled := len(text) - unsettled) > shown:
            yield text[shown:settled]
            shown = settled
    yield tokenizer.decode(seen, skip_special_tokens=True)[shown:]
