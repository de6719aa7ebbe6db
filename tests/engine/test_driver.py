"""The driver tokenises as the checkpoint says."""

import json
import os
import subprocess
import sys
from unittest import mock

import numpy as np
from harness import EXAMPLE, Engine, InFolder, generated, module_list
from models import Bert, Llama
from tokenizers import Tokenizer, decoders, models, pre_tokenizers, processors

# isort: split
from client import model_folder
from text import stream_text
from transformers import PreTrainedTokenizerFast

CLS, SEP, UNK = 97, 98, 99
AS_IT_IS = {"tokenizer_class": "PreTrainedTokenizerFast", "sep_token": "[SEP]"}
TEMPLATE = "{{ bos_token }} {{ messages[0].content }}{% if add_generation_prompt %} w8{% endif %}"


def words(ids):
    return " ".join(f"w{each}" for each in ids)


def word_tokenizer(markers=None):
    vocabulary = {f"w{index}": index for index in range(97)}
    vocabulary |= {"[CLS]": CLS, "[SEP]": SEP, "[UNK]": UNK} if markers else {f"w{each}": each for each in (97, 98, 99)}
    tokenizer = Tokenizer(models.WordLevel(vocabulary, "[UNK]"))
    tokenizer.pre_tokenizer = pre_tokenizers.WhitespaceSplit()
    if markers:
        tokenizer.post_processor = processors.TemplateProcessing(
            markers, special_tokens=[("[CLS]", CLS), ("[SEP]", SEP)]
        )
    return tokenizer.to_str()


class Embedding(InFolder):
    def save(self, files):
        Bert().save(self.folder)
        self.write({"tokenizer.json": word_tokenizer("[CLS] $A [SEP]"), "tokenizer_config.json": AS_IT_IS} | files)

    def check(self, sentence, ids, skipped=0):
        line = json.loads(self.drive("embed", sentence))
        self.assertEqual(line["sentence"], sentence)
        np.testing.assert_allclose(line["embedding"], Bert().states(ids)[skipped:].mean(0), atol=1e-5)

    def test_a_long_text_is_truncated_and_keeps_its_markers(self):
        text = [index % 97 for index in range(300)]
        modules = {"modules.json": module_list("Pooling"), "Pooling/config.json": {}}
        short = {"tokenizer_config.json": AS_IT_IS | {"model_max_length": 6}}
        for files, kept in (
            ({}, text[:198]),
            (short, text[:4]),
            (short | modules, text[:4]),
            (short | modules | {"sentence_bert_config.json": {"max_seq_length": 12}}, text[:10]),
            (modules | {"sentence_roberta_config.json": {"max_seq_length": 12}}, text[:10]),
            ({"tokenizer_config.json": "\ufeff" + json.dumps(AS_IT_IS | {"truncation_side": "left"})}, text[-198:]),
        ):
            with self.case(files):
                self.save(files)
                self.check(words(text), [CLS, *kept, SEP])

    def test_lower_case_and_a_default_prompt(self):
        self.save({"modules.json": module_list("Pooling"), "Pooling/config.json": {}})
        self.check("W1 [SEP]", [CLS, UNK, SEP, SEP])
        self.write({"sentence_bert_config.json": {"do_lower_case": True}})
        self.check("W1 [SEP]", [CLS, 1, SEP, SEP])
        self.write({"config_sentence_transformers.json": {"prompts": {"q": "w5 w6 "}, "default_prompt_name": "q"}})
        self.check("w1", [CLS, 5, 6, 1, SEP])
        self.write({"Pooling/config.json": {"include_prompt": False}})
        self.check("w1", [CLS, 5, 6, 1, SEP], skipped=3)

    def test_the_math_mode_reaches_the_engine(self):
        self.save({})
        strict, rounded = (
            json.loads(self.drive("embed", "w1", "--math", math))["embedding"] for math in ("strict", "bf16")
        )
        self.assertNotEqual(rounded, strict)
        np.testing.assert_allclose(rounded, strict, atol=0.1)

    def test_a_lone_tokenizer_file_through_the_command_line(self):
        Bert().save(self.folder)
        self.write({"tokenizer.json": word_tokenizer()})
        command = [sys.executable, EXAMPLE / "run.py", "embed", "w1 w2", "w3", "--model", self.folder]
        done = subprocess.run(command, capture_output=True, text=True, check=False)
        self.assertEqual((done.returncode, done.stderr), (0, ""))
        embeddings = [json.loads(line)["embedding"] for line in done.stdout.splitlines()]
        np.testing.assert_allclose(embeddings, [Bert().states(ids).mean(0) for ids in ([1, 2], [3])], atol=1e-5)

    def test_refusals(self):
        typed = AS_IT_IS | {"model_input_names": ["input_ids", "token_type_ids"]}
        for files, pattern in (
            ({"tokenizer.json": word_tokenizer("[CLS] $A:1 [SEP]"), "tokenizer_config.json": typed}, "token_type_ids"),
            ({"tokenizer_config.json": {"auto_map": {"AutoTokenizer": ["a.B", None]}}}, "auto_map"),
            ({"tokenizer_config.json": '{\n"a" 1}'}, "tokenizer_config.json: Expecting ':' delimiter: line 2"),
            ({"chat_template.jinja": TEMPLATE}, "chat_template"),
        ):
            with self.case(pattern):
                self.save(files)
                self.assertRaisesRegex(SystemExit, pattern, self.drive, "embed", "w1")
        with self.case("no vocabulary"):
            Bert().save(self.folder)
            self.assertRaisesRegex(SystemExit, "has no tokenizer.json", self.drive, "embed", "w1")
            self.save({})
            self.assertRaisesRegex(SystemExit, "is an encoder", self.drive, "generate", "w1")


class Generating(InFolder):
    def save(self, files):
        Llama().save(self.folder)
        self.write({"tokenizer.json": word_tokenizer()} | files)

    def check(self, expected, *flags, special=()):
        printed = self.drive("generate", "w1 w2", "--tokens=6", *flags)
        self.assertEqual(printed, words(each for each in expected if each not in special) + "\n")

    def test_the_template_and_special_tokens_in_each_form(self):
        named = [{"name": "tools", "template": "w3"}, {"name": "default", "template": TEMPLATE}]
        as_object = {"__type": "AddedToken", "content": "w70", "special": True}
        for files in (
            {"tokenizer_config.json": {"chat_template": TEMPLATE, "bos_token": "w70"}},
            {"tokenizer_config.json": {"chat_template": named, "bos_token": as_object}},
            {"tokenizer_config.json": {"chat_template": "w3", "bos_token": "w70"}, "chat_template.jinja": TEMPLATE},
            {"special_tokens_map.json": {"bos_token": {"content": "w70"}}, "chat_template.jinja": TEMPLATE},
        ):
            with self.case(files):
                self.save(files)
                self.check(Llama().generate([70, 1, 2, 8], 6), special=[70])
                self.check(Llama().generate([1, 2], 6), "--raw", special=[70])

    def test_stops_come_from_the_generation_settings_if_there_are_any(self):
        usual = Llama().generate([1, 2], 6)
        self.assertEqual(len(set(usual[:3])), 3)
        self.save({"config.json": Llama().config | {"eos_token_id": usual[1]}})
        self.check(usual[:2])
        self.write({"generation_config.json": {"eos_token_id": [1000, usual[2]]}})
        self.check(usual[:3])

    def test_sampling_and_the_options_of_the_cache_reach_the_engine(self):
        self.save({})
        with Engine(self.folder) as engine:
            [expected] = generated(engine, [[1, 2]], 6, temperature=3, top_k=30, top_p=0.8, seed=4)
        self.assertNotEqual(expected, Llama().generate([1, 2], 6))
        self.check(expected, "--temperature=3", "--top-k=30", "--top-p=0.8", "--seed=4", "--step-tokens", "1")
        self.check(Llama().generate([1, 2], 6), "--no-invariant")
        self.assertRaisesRegex(SystemExit, "at most 32", self.drive, "generate", "w1", "--cache-tokens=32")

    def test_refusals(self):
        self.save({"chat_template.jinja": "{{ raise_exception('a system turn is needed') }}"})
        self.assertRaisesRegex(SystemExit, "chat template: a system turn", self.drive, "generate", "w1")
        self.assertRaisesRegex(SystemExit, "is a decoder", self.drive, "embed", "w1")

    def test_streamed_pieces_join_into_the_whole_text(self):
        as_bytes = decoders.Sequence([decoders.ByteFallback(), decoders.Fuse()])
        for pieces, decoder, cleans in (
            (["a", "Ġ", "Ċ", "ä", "½", "ł", "Ã", "©"], decoders.ByteLevel(), False),
            (["a", " ", "<0xE4>", "<0xBD>", "<0xA0>", "<0x0A>"], as_bytes, False),
            (["a", "n", "'", "t", "s", "."], None, True),
        ):
            backend = Tokenizer(models.WordLevel({piece: index for index, piece in enumerate(pieces)}))
            if decoder:
                backend.decoder = decoder
            tokenizer = PreTrainedTokenizerFast(tokenizer_object=backend, clean_up_tokenization_spaces=cleans)
            for ids in np.random.default_rng(0).integers(0, len(pieces), (200, 12)).tolist():
                self.assertEqual("".join(stream_text(tokenizer, ids)), tokenizer.decode(ids))
            self.assertGreater(len(list(stream_text(tokenizer, [0] * 12))), 6)


class Fetching(InFolder):
    def test_it_fetches_every_setting_and_only_the_weights_in_use(self):
        from huggingface_hub.utils import filter_repo_objects

        names = ["config.json", "generation_config.json", "adapter_config.json", "sentence_bert_config.json"]
        names += ["tokenizer.json", "tokenizer_config.json", "special_tokens_map.json", "chat_template.jinja"]
        wanted = dict.fromkeys([f"own/{name}" for name in [*names, "part.safetensors"]], "")
        wanted |= {"config_sentence_transformers.json": "", "Pooling/config.json": ""}
        wanted["modules.json"] = module_list("Pooling", first="own")
        wanted["own/model.safetensors.index.json"] = {"weight_map": {"a": "part.safetensors"}}
        published = wanted | dict.fromkeys(["pytorch_model.bin", "onnx/model.onnx", "step-9/model.safetensors"], "")

        def download(_, allow_patterns, revision=None):
            self.write(
                {name: published[name] for name in filter_repo_objects(published, allow_patterns=allow_patterns)}
            )
            return self.folder

        with mock.patch("huggingface_hub.snapshot_download", download):
            folder = model_folder("someone/model")
        self.assertEqual({os.path.relpath(file, folder) for file in folder.rglob("*.*")}, set(wanted))
