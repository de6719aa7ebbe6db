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


def gated(gate, up):
    return gate / (1 + np.exp(-gate)) * up


def attend(query, key, value, mask=0, scale=None):
    key, value = (each.repeat(len(query) // len(each), 0) for each in (key, value))
    weights = np.exp(log_softmax(query @ key.transpose(0, 2, 1) * (scale or query.shape[-1] ** -0.5) + mask))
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
    embedding_multiplier, attention_multiplier, residual_multiplier, logits_scaling = 1, None, 1, 1

    def __init__(self, dtype=np.float32, tied=False, scaled=False, vocabulary=100):
        super().__init__(dtype)
        self.config = {
            "model_type": "llama",
            "vocab_size": vocabulary,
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
        self.frequencies = 500.0 ** (-np.arange(12) / 12)
        if scaled:
            factors = {"factor": 8, "low_freq_factor": 1, "high_freq_factor": 4}
            self.config["rope_scaling"] = {"rope_type": "llama3", "original_max_position_embeddings": 100, **factors}
            self.frequencies *= np.interp(100 * self.frequencies / (2 * np.pi), [1, 4], [1 / 8, 1])
        self.head = "model.embed_tokens" if tied else "lm_head"
        for name in ("model.embed_tokens", self.head):
            self.add(f"{name}.weight", vocabulary, 64)
        self.add("model.norm.weight", 64, mean=1)
        for layer in ("model.layers.0", "model.layers.1"):
            for name, shape in {"q": (96, 64), "k": (48, 64), "v": (48, 64), "o": (64, 96)}.items():
                self.add(f"{layer}.self_attn.{name}_proj.weight", *shape)
            self.add_feed_forward(layer)
            for name in ("input", "post_attention"):
                self.add(f"{layer}.{name}_layernorm.weight", 64, mean=1)

    def add_feed_forward(self, layer):
        for name, shape in {"gate": (160, 64), "up": (160, 64), "down": (64, 160)}.items():
            self.add(f"{layer}.mlp.{name}_proj.weight", *shape)

    def feed_forward(self, layer, x):
        gate, up = (self.linear(f"{layer}.mlp.{name}_proj", x) for name in ("gate", "up"))
        return self.linear(f"{layer}.mlp.down_proj", gated(gate, up))

    def norm(self, name, x):
        return x / np.sqrt((x * x).mean(-1, keepdims=True) + 1e-5) * self[f"{name}.weight"]

    def logits(self, tokens):
        places = np.arange(len(tokens))
        turns = np.exp(1j * np.outer(places, self.frequencies))

        def turned(x):
            pairs = (x[..., :12] + 1j * x[..., 12:]) * turns
            return np.concatenate([pairs.real, pairs.imag], -1)

        x = self["model.embed_tokens.weight"][tokens] * self.embedding_multiplier
        for layer in ("model.layers.0", "model.layers.1"):
            own = self.norm(f"{layer}.input_layernorm", x)
            query, key, value = (by_heads(self.linear(f"{layer}.self_attn.{name}_proj", own), 24) for name in "qkv")
            causal = np.where(places[:, None] < places, -np.inf, 0)
            context = attend(turned(query), turned(key), value, causal, self.attention_multiplier)
            x = x + self.linear(f"{layer}.self_attn.o_proj", context) * self.residual_multiplier
            own = self.norm(f"{layer}.post_attention_layernorm", x)
            x = x + self.feed_forward(layer, own) * self.residual_multiplier
        return self.linear(self.head, self.norm("model.norm", x)) / self.logits_scaling

    def score(self, tokens):
        return log_softmax(self.logits(tokens))[np.arange(len(tokens) - 1), tokens[1:]]

    def generate(self, prompt, count, steer=lambda logits, tokens: logits):
        tokens = list(prompt)
        for _ in range(count):
            tokens.append(int(steer(self.logits(tokens)[-1], tokens).argmax()))
        return tokens[len(prompt) :]


class Granite(Llama):
    embedding_multiplier, attention_multiplier, residual_multiplier, logits_scaling = 3, 0.125, 0.6, 1.5

    def __init__(self, dtype=np.float32):
        super().__init__(dtype)
        names = ("embedding_multiplier", "attention_multiplier", "residual_multiplier", "logits_scaling")
        self.config |= {"model_type": "granite"} | {name: getattr(self, name) for name in names}


class GraniteMoe(Granite):
    def __init__(self, dtype=np.float32):
        super().__init__(dtype)
        self.config |= {"model_type": "granitemoe", "num_local_experts": 8, "num_experts_per_tok": 3}

    def add_feed_forward(self, layer):
        for name, shape in {
            "router.layer": (8, 64),
            "input_linear": (8, 320, 64),
            "output_linear": (8, 64, 160),
        }.items():
            self.add(f"{layer}.block_sparse_moe.{name}.weight", *shape)

    def feed_forward(self, layer, x):
        scores = self.linear(f"{layer}.block_sparse_moe.router.layer", x)
        routing = np.exp(log_softmax(np.where(scores >= np.sort(scores)[:, -3:-2], scores, -np.inf)))
        first, second = (
            self[f"{layer}.block_sparse_moe.{name}_linear.weight"].swapaxes(1, 2) for name in ("input", "output")
        )
        return (gated(*np.split(x @ first, 2, -1)) @ second * routing.T[..., None]).sum(0)
