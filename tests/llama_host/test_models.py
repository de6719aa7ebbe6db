"""Whole models with random weights, with the backend and without it."""

import concurrent.futures
import contextlib
import os
import re
import subprocess
import sys
from pathlib import Path
from unittest import mock

import gguf
import numpy as np
import pytest
from llama_host import files, host

SMALL = {"num_hidden_layers": 2, "hidden_size": 256, "intermediate_size": 512, "vocab_size": 500}
SMALL |= {"num_attention_heads": 4, "num_key_value_heads": 2}
CONFIGS = {
    "llama": files.LLAMA_1B | SMALL,
    "granite": files.GRANITE | SMALL | {"num_local_experts": 6, "num_experts_per_tok": 3},
}
WIDE = CONFIGS["llama"] | {"hidden_size": 1024, "intermediate_size": 4096}
TOKENS = np.random.default_rng(1).integers(500, size=300).tolist()


@pytest.fixture(scope="module")
def file_of(tmp_path_factory):
    folder = tmp_path_factory.mktemp("models")

    def file(name, kind="F32"):
        path = folder / f"{name}-{kind}.gguf"
        if path.exists():
            return path
        config = WIDE if name == "wide" else CONFIGS[name]
        return files.write_random(path, config) if kind == "F32" else host.quantize(file(name), path, kind)

    return file


@pytest.fixture(scope="module")
def processes():
    settings = {"off": host.OFF, "on": host.ON, "invariant": host.INVARIANT}
    with contextlib.ExitStack() as stack:
        with mock.patch.dict(os.environ, PRIMLET_VERBOSE="0"):
            started = {name: stack.enter_context(host.process(setting)) for name, setting in settings.items()}
        yield started


def prompt_and_token(model):
    return np.concatenate([model.logits(TOKENS[:40], rows=40), model.logits(TOKENS[40:41], 40)])


def difference(ours, theirs):
    """The median over the tokens, since rounding may send a few of them to other experts."""
    return np.median(np.linalg.norm(ours - theirs, axis=1) / np.linalg.norm(theirs, axis=1))


def assert_agree(processes, path, tolerance, run=prompt_and_token, **options):
    ours, theirs = (run(processes[side].load(path, **options)) for side in ("on", "off"))
    assert difference(ours, theirs) < tolerance
    assert not np.array_equal(ours, theirs)


@pytest.mark.parametrize("name", CONFIGS)
@pytest.mark.parametrize("kind", ["F32", "F16", "BF16", "Q8_0", "Q4_0", "Q4_K_M", "Q5_K_M", "IQ4_NL", "Q3_K_M"])
def test_logits_agree(processes, file_of, name, kind):
    assert_agree(processes, file_of(name, kind), 2e-3 if kind in ("F32", "F16") else 3e-2)


@pytest.mark.parametrize(
    "options",
    [
        {"flash_attn_type": 0},
        {"repack": False},
        {"type_k": int(gguf.GGMLQuantizationType.Q8_0), "type_v": int(gguf.GGMLQuantizationType.Q8_0)},
        {"n_ubatch": 16},
        {"threads": 1},
    ],
    ids=str,
)
def test_llama_cpps_options_keep_working(processes, file_of, options):
    assert_agree(processes, file_of("llama", "Q4_0"), 3e-2, **options)


def test_sequences_that_share_a_cache(processes, file_of):
    def run(model):
        for start in (0, 50):
            for sequence in range(2):
                last = model.logits(TOKENS[100 * sequence + start :][:50], start, 50, sequence)
        return last

    assert_agree(processes, file_of("llama"), 2e-3, run, kv_unified=True, n_seq_max=2)


@pytest.mark.parametrize(("name", "calls"), [("llama", {"matmul": 15}), ("granite", {"matmul": 11, "experts": 2})])
def test_a_token_is_one_split_and_these_calls(file_of, capfd, name, calls):
    host.LOG.clear()
    model = host.Model(file_of(name, "Q4_K_M"))
    assert re.search(r"splits = 1\b", model.log()) and "Flash Attention enabled" in model.log()
    capfd.readouterr()
    model.logits(TOKENS[:1])
    made = re.findall(r"^primlet: (\w+) ", capfd.readouterr().err, re.MULTILINE)
    assert {each: made.count(each) for each in made} == calls | {"attention": 2, "rms_norm": 5}
    model.close()


def test_a_lora_adapter_applies(processes, file_of, tmp_path):
    random, writer = np.random.default_rng(2), gguf.GGUFWriter(tmp_path / "lora.gguf", "llama")
    writer.add_type("adapter")
    writer.add_string("adapter.type", "lora")
    writer.add_float32("adapter.lora.alpha", 8.0)
    files.finish(
        writer,
        (
            (f"{name}.lora_{part}", np.float16(0.05 * random.standard_normal(size)), None)
            for name, shape in files.shapes(CONFIGS["llama"])
            if name.startswith("blk") and len(shape) == 2
            for part, size in (("a", (8, shape[1])), ("b", (shape[0], 8)))
        ),
    )

    def run(model):
        without = prompt_and_token(model)
        model.add_lora(tmp_path / "lora.gguf")
        adapted = prompt_and_token(model)
        assert difference(adapted, without) > 0.1
        return adapted

    assert_agree(processes, file_of("llama", "Q4_K_M"), 3e-2, run)


@pytest.mark.parametrize(("name", "kind"), [("llama", "BF16"), ("llama", "Q4_K_M"), ("granite", "Q4_K_M")])
def test_invariant_logits_depend_on_neither_batches_nor_threads_nor_the_cache(processes, file_of, name, kind, tmp_path):
    first, second = (processes["invariant"].load(file_of(name, kind), threads=threads) for threads in (2, 3))
    whole = first.logits(TOKENS, rows=len(TOKENS))
    first.save_cache(tmp_path / "cache")
    ends = [0, 1, 2, 7, 23, 24, 100, 255, 256, 257, 300]
    for start, end in zip(ends, ends[1:], strict=False):
        assert np.array_equal(second.logits(TOKENS[start:end], start, end - start), whole[start:end])
    second.logits(TOKENS[:1])
    second.load_cache(tmp_path / "cache")
    assert np.array_equal(second.logits(TOKENS[290:], 290), whole[-1:])


@pytest.mark.skipif("amx_bf16" in Path("/proc/cpuinfo").read_text(), reason="AMX has a faster way for prompts")
def test_the_default_is_invariant_without_amx(processes, file_of):
    on, invariant = (processes[side].load(file_of("granite", "Q4_K_M")) for side in ("on", "invariant"))
    assert np.array_equal(prompt_and_token(on), prompt_and_token(invariant))


def test_a_model_can_be_measured_without_memory(file_of):
    """llama.cpp's programs do this before they load it."""
    parameters = host.llama_cpp.llama_model_default_params()
    parameters.no_alloc, parameters.load_mode = True, host.llama_cpp.LLAMA_LOAD_MODE_NONE
    model = host.llama_cpp.llama_model_load_from_file(bytes(file_of("granite", "Q4_K_M")), parameters)
    context = host.llama_cpp.llama_init_from_model(model, host.llama_cpp.llama_context_default_params())
    assert context
    host.llama_cpp.llama_free(context)
    host.llama_cpp.llama_model_free(model)


def test_contexts_run_at_once(processes, file_of):
    models = [processes["on"].load(file_of("granite", "Q4_K_M"), threads=2) for _ in range(3)]
    expected = prompt_and_token(models[0])
    with concurrent.futures.ThreadPoolExecutor(3) as threads:
        for logits in threads.map(lambda model: [prompt_and_token(model) for _ in range(3)], models):
            assert all(np.array_equal(each, expected) for each in logits)


FORKING = """
import os, signal, sys
from llama_host import host

model = host.Model(host.Path(sys.argv[1]), threads=2)
if os.fork() == 0:
    signal.alarm(10)
    model.logits(range(40))
    os._exit(0)
sys.exit(os.waitstatus_to_exitcode(os.wait()[1]))
"""


def test_a_process_may_fork_once_it_has_loaded_a_model(file_of):
    """Servers do that for their workers, and ggml starts no thread as it loads."""
    ended = subprocess.run([sys.executable, "-c", FORKING, file_of("wide")], capture_output=True, text=True)
    assert ended.returncode == 0, ended.stderr


def test_a_model_is_freed_while_another_runs_on(processes, file_of):
    first, second = (processes["on"].load(file_of("granite", "Q4_K_M")) for _ in range(2))
    expected = prompt_and_token(first)
    first.close()
    prompt_and_token(processes["on"].load(file_of("llama", "Q8_0")))
    assert np.array_equal(prompt_and_token(second), expected)


def test_packed_weights_are_resident_once(file_of):
    path = file_of("wide")
    with host.process(host.OFF) as off, host.process(host.ON) as on:
        theirs, ours = (side.load(path).resident_bytes() for side in (off, on))
    assert ours - theirs < 0.15 * path.stat().st_size


def test_zero_leaves_no_trace(processes, file_of):
    assert "primlet" not in processes["off"].load(file_of("llama")).log()


def test_an_unknown_setting_is_named(file_of):
    code = f"from llama_host import host; host.Model(host.Path('{file_of('llama')}'))"
    ended = subprocess.run([sys.executable, "-c", code], env=os.environ | {"PRIMLET_GGML": "on"}, capture_output=True)
    assert ended.returncode == 1
    assert b"PRIMLET_GGML is 'on', expected 0, 1 or invariant" in ended.stderr
