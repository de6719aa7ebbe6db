"""Tiny models with random weights from transformers and timm, and inputs of any size for them."""

import functools

import timm
import torch
import transformers
from timm.models._efficientnet_blocks import SqueezeExcite
from timm.models._efficientnet_builder import decode_arch_def

VOCABULARY = 101

# transformers maps these names to each architecture's own, and keeps those that it has no use for.
TINY = {
    "vocab_size": VOCABULARY,
    "hidden_size": 64,
    "intermediate_size": 88,
    "num_hidden_layers": 1,
    "num_attention_heads": 4,
    "pad_token_id": 0,
    "bos_token_id": 1,
    "eos_token_id": 2,
}
GROUPED = {"num_key_value_heads": 2, "head_dim": 16}
DECODER = {"decoder_layers": 1, "decoder_attention_heads": 4, "encoder_ffn_dim": 88, "decoder_ffn_dim": 88}


def randomised(model):
    """Fresh biases are 0, fresh scales 1 and fresh weights tiny, which would hide a dropped operand or a wrong mask."""
    with torch.no_grad():
        for each in model.parameters():
            if each.ndim > 1:
                each.normal_(std=each[0].numel() ** -0.5)
            else:
                each.add_(torch.randn_like(each) * 0.2)
        for name, each in model.named_buffers():
            if name.endswith(("running_mean", "running_var")):
                each.add_(torch.rand_like(each) * 0.3)
    return model.eval()


def from_transformers(kind, head="AutoModel", attention="sdpa", **fields):
    config = transformers.AutoConfig.for_model(kind, **TINY | fields)
    return randomised(getattr(transformers, head).from_config(config, attn_implementation=attention))


def language_model(kind, attention="sdpa", **fields):
    return from_transformers(kind, "AutoModelForCausalLM", attention, **fields)


def from_timm(name, **fields):
    return randomised(timm.create_model(name, num_classes=10, **fields))


def mobilenet():
    blocks = decode_arch_def([["ds_r1_k3_s1_e1_c16_nre"], ["ir_r2_k5_s2_e3_c24_se0.25"]])
    squeeze = functools.partial(SqueezeExcite, gate_layer="hard_sigmoid")
    return randomised(
        timm.models.MobileNetV3(blocks, 10, num_features=32, act_layer=torch.nn.Hardswish, se_layer=squeeze)
    )


def detr():
    backbone = transformers.ResNetConfig(embedding_size=8, hidden_sizes=[16, 32], depths=[1, 1], out_indices=[2])
    fields = {"backbone_config": backbone, "num_queries": 5}
    return from_transformers("detr", "AutoModelForObjectDetection", "eager", **DECODER, **fields)


def text(batch, length):
    """Each sequence has one more token of padding than the one before, on the right."""
    mask = (torch.arange(length) < length - torch.arange(batch)[:, None]).long()
    return {"input_ids": torch.randint(3, VOCABULARY, (batch, length)) * mask, "attention_mask": mask}


def prompts(batch, length):
    """As `text`, but padded on the left."""
    return {name: each.flip(1) for name, each in text(batch, length).items()}


def targets(batch, length):
    return {"decoder_input_ids": torch.randint(3, VOCABULARY, (batch, length - 3))}


def translations(batch, length):
    return text(batch, length) | targets(batch, length)


def images(batch, _length):
    return {"pixel_values": torch.randn(batch, 3, 32, 32)}


def timm_images(batch, _length):
    return {"x": torch.randn(batch, 3, 32, 32)}


def sized_images(batch, length):
    return {"x": torch.randn(batch, 3, 32 + length, 40 + length)}


def spectrograms(batch, length):
    return {"input_features": torch.randn(batch, 8, 40)} | targets(batch, length)


def waves(batch, length):
    return {"input_values": torch.randn(batch, 20 * length)}
