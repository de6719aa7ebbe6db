"""A model's checkpoint, its inputs, and the module that every contender runs."""

from __future__ import annotations

from pathlib import Path

import safetensors.torch
import torch
import transformers
from client import model_folder

from .catalog import LENGTH, MODELS, PROMPT_TOKENS, Case, Model, Settings

# These imports take seconds, so the process from which the workers fork makes them once.
CLASSES = {
    model.architecture: getattr(transformers, model.architecture) for model in MODELS.values() if not model.is_from_timm
}
transformers.logging.set_verbosity_error()
transformers.logging.disable_progress_bar()


class Network(torch.nn.Module):  # type: ignore[misc]
    """Takes one tensor, and gives an encoder's last states or else all the logits. Every exporter accepts that."""

    def __init__(self, model: transformers.PreTrainedModel) -> None:
        super().__init__()
        self.model, self.generates = model, model.can_generate()
        self.eval()

    def forward(self, inputs: torch.Tensor) -> torch.Tensor:
        if inputs.is_floating_point():
            return self.model(inputs)[0]
        if self.model.config.is_encoder_decoder:
            return self.model(inputs, decoder_input_ids=inputs, use_cache=False)[0]
        # Without a mask, a decoder searches its positions for packed sequences.
        mask = torch.ones_like(inputs) if self.generates else None
        return self.model(inputs, attention_mask=mask, use_cache=False)[0]


class Classifier(Network):
    """A model from timm. It takes row-major images, and each contender may then lay them out as it likes."""

    def __init__(self, model: torch.nn.Module) -> None:
        torch.nn.Module.__init__(self)
        self.model, self.generates = model, False
        self.eval()

    def forward(self, inputs: torch.Tensor) -> torch.Tensor:
        return self.model(inputs)


def from_timm(model: Model) -> torch.nn.Module:
    import timm  # Only now, since the default models do not need it.

    return timm.create_model(model.repository)


def write_random_classifier(model: Model, file: Path) -> None:
    torch.manual_seed(0)
    made = from_timm(model)
    for vector in (each for each in made.parameters() if each.ndim == 1):
        vector.data += 0.1 * torch.randn_like(vector)  # Some gains start at 0, which would hide a whole branch.
    for norm in (each for each in made.modules() if isinstance(each, torch.nn.BatchNorm2d)):
        norm.momentum = 1.0
    # The statistics of a batch keep the activations from vanishing or overflowing, as trained ones do.
    if any(isinstance(each, torch.nn.BatchNorm2d) for each in made.modules()):
        made.train()(torch.randn(4, 3, 96, 96))
    safetensors.torch.save_file(made.state_dict(), file)


def unused_parts(model: Model) -> dict[str, bool]:
    return {"add_pooling_layer": False} if model.architecture == "BertModel" else {}


def write_checkpoint(model: Model, settings: Settings) -> None:
    """Without the other files of a published model, the example engine gives the mean of the last states."""
    folder = settings.folder(model)
    if (folder / "model.safetensors").exists():
        return
    folder.mkdir(parents=True, exist_ok=True)
    if model.is_from_timm:
        write_random_classifier(model, folder / "model.safetensors")
        return
    if not settings.random_weights:
        published = model_folder(model.repository)
        for name in ("config.json", "model.safetensors"):
            (folder / name).unlink(missing_ok=True)
            (folder / name).symlink_to((published / name).resolve())
        return
    kind = CLASSES[model.architecture]
    depth = "num_layers" if model.architecture.startswith("T5") else "num_hidden_layers"
    torch.manual_seed(0)
    made = kind(kind.config_class(**model.sizes, **{depth: settings.layers or model.layers}), **unused_parts(model))
    for vector in (each for each in made.parameters() if each.ndim == 1):
        vector.data += 0.02 * torch.randn_like(vector)  # An exporter would drop biases of 0 and gains of 1.
    made.save_pretrained(folder)


def load(model: Model, settings: Settings, dtype: torch.dtype = torch.float32) -> Network:
    if model.is_from_timm:
        made = from_timm(model)
        made.load_state_dict(safetensors.torch.load_file(settings.folder(model) / "model.safetensors"))
        return Classifier(made.to(dtype))
    kind = CLASSES[model.architecture]
    return Network(kind.from_pretrained(settings.folder(model), dtype=dtype, **unused_parts(model)))


def inputs_of(case: Case, dtype: torch.dtype = torch.float32) -> torch.Tensor:
    generator = torch.Generator().manual_seed(0)
    if case.model.is_from_timm or case.model.architecture.endswith("ImageClassification"):
        return torch.randn(case.batch, 3, 224, 224, generator=generator).to(dtype)
    return torch.randint(1000, 30000, (case.batch, PROMPT_TOKENS if case.generates else LENGTH), generator=generator)
