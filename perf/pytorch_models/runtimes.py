"""Makes each runtime ready to run a case, as a call that gives the result."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import torch

from .catalog import NEW_TOKENS, Case, Contender, Settings
from .exports import exported_file
from .networks import Network, inputs_of

Call = Callable[[], Any]


def generation(network: Network, prompt: torch.Tensor, **options: str) -> Call:
    """The call gives the logits of every step."""
    return lambda: torch.stack(
        network.model.generate(
            prompt,
            attention_mask=torch.ones_like(prompt),
            do_sample=False,
            min_new_tokens=NEW_TOKENS,
            max_new_tokens=NEW_TOKENS,
            pad_token_id=0,
            output_logits=True,
            return_dict_in_generate=True,
            **options,
        ).logits,
        dim=1,
    )


def pytorch_call(network: Network, case: Case, contender: Contender, settings: Settings) -> Call:
    inputs = inputs_of(case, next(network.parameters()).dtype)
    torch.set_float32_matmul_precision("high" if contender.precision == "high" else "highest")
    if contender.precision == "high":
        torch.backends.mkldnn.conv.fp32_precision = "tf32"
    if case.model.is_from_timm and contender.is_peer:  # It is PyTorch's advice for speed on a CPU.
        network.to(memory_format=torch.channels_last)
    if not contender.compiles:
        eager: Call = torch.inference_mode()(generation(network, inputs) if case.generates else lambda: network(inputs))
        return eager
    backend = settings.backend if contender.runtime == "primlet" else "inductor"
    if case.generates:
        network.model.forward = torch.compile(network.model.forward, backend=backend)
        return generation(network, inputs, **({"cache_implementation": "static"} if settings.static_cache else {}))
    compiled = torch.compile(network, backend=backend)
    return lambda: compiled(inputs)


def openvino_call(case: Case, contender: Contender, settings: Settings) -> Call:
    import openvino

    core, inputs = openvino.Core(), inputs_of(case).numpy()
    if contender.precision == "bf16" and "BF16" not in core.get_property("CPU", "OPTIMIZATION_CAPABILITIES"):
        raise RuntimeError("OpenVINO has no bf16 on this processor")
    model = core.read_model(exported_file("openvino", case.model, settings))
    model.reshape(list(inputs.shape))
    hints = {
        "PERFORMANCE_HINT": "LATENCY",
        "INFERENCE_NUM_THREADS": settings.threads,
        "ENABLE_HYPER_THREADING": True,  # Otherwise it may take fewer threads than the others have.
        "INFERENCE_PRECISION_HINT": contender.precision,
    }
    request = core.compile_model(model, "CPU", hints).create_infer_request()
    request.set_input_tensor(openvino.Tensor(inputs))
    return lambda: request.infer(share_outputs=True)[0]


def onnxruntime_call(case: Case, _: Contender, settings: Settings) -> Call:
    import onnxruntime

    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = settings.threads
    options.add_free_dimension_override_by_name("batch", case.batch)
    file = exported_file("onnxruntime", case.model, settings)
    session = onnxruntime.InferenceSession(file, options, providers=["CPUExecutionProvider"])
    feed = {session.get_inputs()[0].name: inputs_of(case).numpy()}
    return lambda: session.run(None, feed)[0]


EXPORTED_CALLS = {"openvino": openvino_call, "onnxruntime": onnxruntime_call}
