"""The installed package as a guest in a process."""

import ast
import importlib.metadata
import importlib.util
import re
import subprocess
import sys
import threading
from pathlib import Path

import numpy as np
import pytest
from programs import run_python

import primlet


@pytest.mark.skipif(not importlib.util.find_spec("torch"), reason="PyTorch is not installed")
@pytest.mark.parametrize("modules", ["torch, primlet", "primlet, torch"])
def test_either_import_order(modules, tmp_path):
    program = f"""
        import {modules}
        x = torch.ones(400, 400)
        print(primlet.matmul(x @ x, x).softmax(0).sum().round().item())
    """
    assert run_python(program, tmp_path) == "400.0"


def test_pytorch_is_not_imported_unasked(tmp_path):
    assert run_python("import sys, primlet; primlet.softmax([1.0]); print('torch' in sys.modules)", tmp_path) == "False"


def test_a_fork_child_after_threads_have_run(tmp_path):
    program = """
        import multiprocessing, warnings, numpy, primlet
        warnings.simplefilter("ignore", DeprecationWarning)  # Python warns of any fork beside threads.
        primlet.set_num_threads(2)
        x = numpy.random.default_rng(0).random((400, 400), numpy.float32)
        def multiply(_): return primlet.matmul(x, x).tobytes()
        before = multiply(0)
        with multiprocessing.get_context("fork").Pool(2) as pool:
            print(len({before, *pool.map(multiply, range(4)), multiply(0)}))
    """
    assert run_python(program, tmp_path) == "1"


def test_a_child_forked_before_any_call_keeps_its_threads(tmp_path):
    program = """
        import os, threading, time, warnings, primlet
        warnings.simplefilter("ignore", DeprecationWarning)
        threading.Thread(target=time.sleep, args=[60], daemon=True).start()
        cpu = primlet.Engine()
        if os.fork() == 0:
            os._exit(cpu.threads - primlet.Stream(cpu).threads)
        print(os.wait()[1])
    """
    assert run_python(program, tmp_path) == "0"


@pytest.mark.parametrize(
    "call",
    [
        "primlet.matmul(x, x)",
        "primlet.softmax(x[0, :4])",
        "primlet.reduce(swapped, 'sum')",
        "primlet.reorder(x, out=swapped)",
        "quantize.execute(src=x)",
        "on.wait()",
    ],
)
def test_exit_under_busy_daemon_threads(call, tmp_path):
    program = f"""
        import atexit, threading, time, numpy
        atexit.register(lambda: print(primlet.matmul(x, x)[0, 0]))
        import primlet
        x, cpu = numpy.ones((300, 300), numpy.float32), primlet.Engine()
        quantize = primlet.Quantize(cpu, src=x, dst="s4", dst_quantization=primlet.Quantization(x[0]))
        def loop(on, swapped):
            while True:
                {call}
        for _ in range(3):
            threading.Thread(target=loop, args=[primlet.Stream(cpu), x.astype(">f4")], daemon=True).start()
        time.sleep(0.05)
    """
    for _ in range(3):
        assert run_python(program, tmp_path) == "300.0"


def test_the_rounding_mode_changes_no_bit(tmp_path):
    program = """
        import ctypes, numpy, primlet
        x, upward = numpy.float32([[1e-3, 2e-3, 4e-3]]), 0x800
        def results():
            return b"".join(it.tobytes() for it in (
                primlet.binary(x, 0.7, "mul"), primlet.eltwise(x, "linear", 0.7), primlet.layer_norm(x, eps=1e-5)))
        expected = results()
        assert ctypes.CDLL("libm.so.6").fesetround(upward) == 0
        print(results() == expected)
    """
    assert run_python(program, tmp_path) == "True"


def test_a_call_on_a_gigabyte_allocates_only_its_result(tmp_path):
    program = """
        import resource, numpy, primlet
        def peak(): return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss >> 10
        x = numpy.ones((16384, 16384), numpy.float32)[::-1].T
        before = peak()
        primlet.reduce(x, "sum", 0), primlet.matmul(x, x[0]), primlet.softmax(x, out=x)
        small = peak() - before
        primlet.softmax(x)
        primlet.masked_select(x, True)
        print(small, peak() - before - 1024)
    """
    assert all(int(megabytes) < 16 for megabytes in run_python(program, tmp_path).split())


def test_other_threads_run_during_a_call():
    x, out = np.ones((1500, 1500), np.float32), np.zeros((1500, 1500), np.float32)
    done = threading.Event()

    def multiply():
        while not done.is_set():
            for value in (x, x * 0):
                primlet.matmul(x, value, out=out)

    worker = threading.Thread(target=multiply)
    worker.start()
    # tobytes holds the GIL, so it can see a half-written result only if matmul does not.
    saw_it_half_written = any(
        len(set(np.frombuffer(out[::700, ::700].tobytes(), np.float32))) > 1 for _ in range(10**6)
    )
    done.set()
    worker.join()
    assert saw_it_half_written


def test_the_thread_count_changes_no_bit():
    x, before = np.random.default_rng(0).random((300, 300), np.float32), primlet.get_num_threads()
    results = set()
    for threads in (1, 3, before):
        primlet.set_num_threads(threads)
        assert primlet.get_num_threads() == threads
        results.add(primlet.matmul(x, x).tobytes())
    assert len(results) == 1


def test_primlet_perf_is_installed_with_its_suites(tmp_path):
    command = [
        Path(sys.executable).with_name("primlet-perf"),
        "--matmul",
        "--match=minilm",
        "--batch=suites/shapes-matmul",
    ]
    assert "2 passed" in subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, check=True).stdout


def test_the_stub_and_the_version_match_the_module():
    folder = Path(primlet.__file__).parent
    assert (folder / "py.typed").exists()
    assert primlet.__version__ == importlib.metadata.version("primlet")

    def public(names):
        return {name for name in names if not name.startswith("_")}

    def declared(body):
        return public(getattr(node, "name", None) or getattr(getattr(node, "target", None), "id", "_") for node in body)

    stub = ast.parse((folder / "_core.pyi").read_text()).body
    assert declared(stub) == public(dir(primlet._core))
    for node in stub:
        if isinstance(node, ast.ClassDef):
            assert declared(node.body) == public(dir(getattr(primlet._core, node.name)))


def test_the_manual_runs(tmp_path):
    examples = re.findall(r"```python\n(.*?)```", (Path(__file__).parents[2] / "docs/python.md").read_text(), re.S)
    assert run_python("\n".join(examples), tmp_path) == "[0.5 0.5]\n(4, 8, 64)\n(7, 768)\n(1, 768)\n(1, 16, 32, 32)"
