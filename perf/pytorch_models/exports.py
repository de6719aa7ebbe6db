"""Exports a model for OpenVINO and ONNX Runtime. One file serves every batch, since each is later told the shape."""

from __future__ import annotations

from pathlib import Path

import torch
import transformers

from .catalog import Case, Model, Settings
from .networks import Classifier, Network, inputs_of, load

ONNX_OPSET = 23  # The first that has Attention and RMSNormalization. The optimiser finds no attention in older ones.


def export_openvino(network: Network, example: torch.Tensor, file: Path) -> None:
    import openvino

    exported = torch.export.export(network, (example,), dynamic_shapes=({0: torch.export.Dim.DYNAMIC},))
    openvino.save_model(openvino.convert_model(exported), file, compress_to_fp16=False)


def export_onnx(network: Network, example: torch.Tensor, file: Path) -> None:
    from onnxruntime.transformers.optimizer import optimize_model

    exported = torch.onnx.export(
        network, (example,), dynamo=True, dynamic_shapes=({0: "batch"},), opset_version=ONNX_OPSET, verbose=False
    )
    if isinstance(network, Classifier):  # ONNX Runtime optimises these when it loads them.
        exported.save(file, external_data=True)
        return
    config = network.model.config
    family = "gpt2" if config.model_type == "llama" else config.model_type  # As ONNX Runtime's own Llama tools do.
    fused = optimize_model(exported.model_proto, family, config.num_attention_heads, config.hidden_size, opt_level=0)
    fused.save_model_to_file(str(file), use_external_data_format=True)


EXPORTERS = {"openvino": (export_openvino, "model.xml"), "onnxruntime": (export_onnx, "model.onnx")}


def exported_file(runtime: str, model: Model, settings: Settings) -> Path:
    versions = (each.__version__.partition("-")[0] for each in (__import__(runtime), torch, transformers))
    return settings.folder(model) / "-".join([runtime, *versions]) / EXPORTERS[runtime][1]


def export(runtime: str, model: Model, settings: Settings) -> None:
    """Does nothing if an earlier run has finished that export."""
    file = exported_file(runtime, model, settings)
    if not (finished := file.with_name("finished")).exists():
        file.parent.mkdir(exist_ok=True)
        example = inputs_of(Case(model, 2))  # An exporter would take a batch of 1 for a constant.
        EXPORTERS[runtime][0](load(model, settings), example, file)
        finished.touch()
