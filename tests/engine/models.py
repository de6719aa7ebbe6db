"""Tiny random checkpoints, and what they should compute, in f64 NumPy."""

import json
import math

import numpy as np
from safetensors.numpy import save_file


class Model:
    def __init__(self, dtype):
        self.dtype = dtype
        self.tensors = {}
        self.random = np.random.default_rng(1)

    def add(self, name, *shape, mean=0.0):
        self.tensors[name] = self.random.normal(mean, 1.5 / math.sqrt(shape[-1]), shape).astype(self.dtype)

    def __getitem__(self, name):
        return self.tensors[name].astype(np.float64)

    def save(self, folder):
        (folder / "config.json").write_text(json.dumps(self.config))
        save_file(self.tensors, folder / "model.safetensors")
        return folder

    def linear(self, name, x):
        return x @ self[f"{name}.weight"].T + (self[f"{name}.bias"] if f"{name}.bias" in self.tensors else 0)


def log_softmax(x):
    x = x - x.max(-1, keepdims=True)
    return x - np.log(np.exp(x).sum(-1, keepdims=True))


def by_heads(x, size):
    return x.reshape(len(x), -1, size).transpose(1, 0, 2)


def attend(query, key, value, mask=0):
    key, value = (each.repeat(len(query) // len(each), 0) for each in (key, value))
    weights = np.exp(log_softmax(query @ key.transpose(0, 2, 1) / math.sqrt(query.shape[-1]) + mask))
    return (weights @ value).transpose(1, 0, 2).reshape(query.shape[1], -1)


class Bert(Model):
    def __init__(self, dtype=np.float32):
        super().__init__(dtype)
        self.config = {
            "model_type": "bert",
            "vocab_size": 100,
            "hidden_size": 64,
            "num_attention_heads": 4,
            "intermediate_size": 96,
            "num_hidden_layers": 2,
            "max_position_embeddings": 200,
        }
        for name, rows in (("word", 100), ("position", 200), ("token_type", 2)):
            self.add(f"embeddings.{name}_embeddings.weight", rows, 64)
        norms = ["embeddings"]
        for layer in ("encoder.layer.0", "encoder.layer.1"):
            square = ["attention.self.query", "attention.self.key", "attention.self.value", "attention.output.dense"]
            shapes = dict.fromkeys(square, (64, 64)) | {"intermediate.dense": (96, 64), "output.dense": (64, 96)}
            for name, shape in shapes.items():
                self.add(f"{layer}.{name}.weight", *shape)
                self.add(f"{layer}.{name}.bias", shape[0])
            norms += [f"{layer}.attention.output", f"{layer}.output"]
        for name in norms:
            self.add(f"{name}.LayerNorm.weight", 64, mean=1)
            self.add(f"{name}.LayerNorm.bias", 64)

    def norm(self, name, x):
        x = (x - x.mean(-1, keepdims=True)) / np.sqrt(x.var(-1, keepdims=True) + 1e-12)
        return x * self[f"{name}.LayerNorm.weight"] + self[f"{name}.LayerNorm.bias"]

    def embed(self, tokens):
        mean = self.states(tokens).mean(0)
        return mean / np.linalg.norm(mean)

    def states(self, tokens):
        x = self["embeddings.word_embeddings.weight"][tokens] + self["embeddings.token_type_embeddings.weight"][0]
        x = self.norm("embeddings", x + self["embeddings.position_embeddings.weight"][: len(tokens)])
        for layer in ("encoder.layer.0", "encoder.layer.1"):
            heads = (
                by_heads(self.linear(f"{layer}.attention.self.{name}", x), 16) for name in ("query", "key", "value")
            )
            x = self.norm(
                f"{layer}.attention.output", x + self.linear(f"{layer}.attention.output.dense", attend(*heads))
            )
            wide = self.linear(f"{layer}.intermediate.dense", x)
            wide *= (1 + np.vectorize(math.erf)(wide / math.sqrt(2))) / 2
            x = self.norm(f"{layer}.output", x + self.linear(f"{layer}.output.dense", wide))
        return x


class Llama(Model):
    def __init__(self, dtype=np.float32, tied=False):
        super().__init__(dtype)
        self.config = {
            "model_type": "llama",
            "vocab_size": 100,
            "hidden_size": 64,
            "num_attention_heads": 4,
            "num_key_value_heads": 2,
            "head_dim": 24,
            "intermediate_size": 160,
            "num_hidden_layers": 2,
            "max_position_embeddings": 1000,
            "rope_theta": 500,
            "rms_norm_eps": 1e-5,
            "tie_word_embeddings": tied,
        }
        self.head = "model.embed_tokens" if tied else "lm_head"
        for name in ("model.embed_tokens", self.head):
            self.add(f"{name}.weight", 100, 64)
        self.add("model.norm.weight", 64, mean=1)
        for layer in ("model.layers.0", "model.layers.1"):
            for name, shape in {"q": (96, 64), "k": (48, 64), "v": (48, 64), "o": (64, 96)}.items():
                self.add(f"{layer}.self_attn.{name}_proj.weight", *shape)
            for name, shape in {"gate": (160, 64), "up": (160, 64), "down": (64, 160)}.items():
                self.add(f"{layer}.mlp.{name}_proj.weight", *shape)
            for name in ("input", "post_attention"):
                self.add(f"{layer}.{name}_layernorm.weight", 64, mean=1)

    def norm(self, name, x):
        return x / np.sqrt((x * x).mean(-1, keepdims=True) + 1e-5) * self[f"{name}.weight"]

    def logits(self, tokens):
        places = np.arange(len(tokens))
        turns = np.exp(1j * np.outer(places, 500.0 ** (-np.arange(12) / 12)))

        def turned(x):
            pairs = (x[..., :12] + 1j * x[..., 12:]) * turns
            return np.concatenate([pairs.real, pairs.imag], -1)

        x = self["model.embed_tokens.weight"][tokens]
        for layer in ("model.layers.0", "model.layers.1"):
            own = self.norm(f"{layer}.input_layernorm", x)
            query, key, value = (by_heads(self.linear(f"{layer}.self_attn.{name}_proj", own), 24) for name in "qkv")
            causal = np.where(places[:, None] < places, -np.inf, 0)
            x = x + self.linear(f"{layer}.self_attn.o_proj", attend(turned(query), turned(key), value, causal))
            own = self.norm(f"{layer}.post_attention_layernorm", x)
            gate, up = (self.linear(f"{layer}.mlp.{name}_proj", own) for name in ("gate", "up"))
            x = x + self.linear(f"{layer}.mlp.down_proj", gate / (1 + np.exp(-gate)) * up)
        return self.linear(self.head, self.norm("model.norm", x))

    def score(self, tokens):
        return log_softmax(self.logits(tokens))[np.arange(len(tokens) - 1), tokens[1:]]

    def generate(self, prompt, count, steer=lambda logits, tokens: logits):
        tokens = list(prompt)
        for _ in range(count):
            tokens.append(int(steer(self.logits(tokens)[-1], tokens).argmax()))
        return tokens[len(prompt) :]
