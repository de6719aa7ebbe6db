"""Whose threads a call on PyTorch's tensors runs on."""

import importlib.util

import pytest
from programs import run_python

import primlet

pytestmark = [
    pytest.mark.skipif(not importlib.util.find_spec("torch"), reason="PyTorch is not installed"),
    pytest.mark.skipif(primlet.get_num_threads() < 2, reason="the process has one CPU"),
]

# `threads_of(call)` prints how many threads the call's stream has, by its trace, and whether it started any.
PRELUDE = """
        import os, re, tempfile, warnings, numpy, torch
        warnings.simplefilter("ignore", DeprecationWarning)  # Python warns of any fork beside threads.
        torch.set_num_threads(2)
        x = torch.ones(512, 512)
        assert (x @ x).exp().isinf().all()
        def threads_of(call):
            before, errors = set(os.listdir("/proc/self/task")), os.dup(2)
            with tempfile.TemporaryFile("w+") as trace:
                os.dup2(trace.fileno(), 2)
                assert call().numpy().sum() == 512**3
                os.dup2(errors, 2)
                trace.seek(0)
                has_started = bool(set(os.listdir("/proc/self/task")) - before)
                print(re.search(r" threads=(\\d+)", trace.read())[1], has_started)
"""


def test_calls_on_tensors_share_pytorchs_threads_and_honour_both_counts(tmp_path):
    program = f"""{PRELUDE}
        import primlet
        layer = primlet.Matmul(primlet.Engine(), src=x, weights=x)
        packed = layer.pack_weights(None, x)
        for theirs, ours in ((2, None), (1, None), (2, 1), (2, 2), (1, 2)):
            torch.set_num_threads(theirs)
            if ours:
                primlet.set_num_threads(ours)
            threads_of(lambda: layer.execute(src=x, weights=packed))
    """
    printed = run_python(program, tmp_path, PRIMLET_VERBOSE="1")
    assert printed.split("\n") == ["2 False", "1 False", "1 False", "2 False", "2 True"]


def test_a_given_stream_is_used(tmp_path):
    program = f"""{PRELUDE}
        import primlet
        layer, on = primlet.Matmul(primlet.Engine(), src=x, weights=x), primlet.Stream(primlet.Engine(), threads=2)
        threads_of(lambda: layer.execute(on, src=x, weights=x))
    """
    assert run_python(program, tmp_path, PRIMLET_VERBOSE="1") == "2 True"


@pytest.mark.parametrize("in_parent", ["import primlet; primlet.matmul(x, x)", "import primlet", "pass"])
def test_a_forked_child_does_not_wait_for_pytorchs_threads(in_parent, tmp_path):
    program = f"""{PRELUDE}
        {in_parent}
        if os.fork() == 0:
            import signal, primlet
            signal.alarm(60)
            os._exit(int(primlet.matmul(x, x).numpy().sum() != 512**3))
        print(os.wait()[1])
    """
    assert run_python(program, tmp_path) == "0"


@pytest.mark.parametrize("in_parent", ["", "import primlet"])
def test_a_child_that_was_forked_before_any_work_shares_pytorchs_threads(in_parent, tmp_path):
    program = f"""
        import os, torch
        {in_parent}
        if os.fork() == 0:
            import primlet
            x = torch.ones(512, 512) + 0
            before = set(os.listdir("/proc/self/task"))
            is_right = all(primlet.matmul(x, x)[0, 0] == 512 for _ in range(20))
            os._exit(int(not is_right or set(os.listdir("/proc/self/task")) != before))
        print(os.wait()[1])
    """
    assert run_python(program, tmp_path) == "0"


def test_binding_the_main_thread_leaves_every_cpu(tmp_path):
    program = """
        import os, torch, numpy, primlet
        x, threads = numpy.ones((512, 512), numpy.float32), primlet.Stream(primlet.Engine()).threads
        def free(): return sum(len(os.sched_getaffinity(int(id))) >= threads for id in os.listdir("/proc/self/task"))
        torch.get_num_threads()
        print(threads, any(primlet.matmul(x, x).all() and free() >= threads - 1 for _ in range(5000)))
    """
    expected = f"{primlet.Engine().threads} True"
    assert run_python(program, tmp_path, OMP_PROC_BIND="close", OPENBLAS_NUM_THREADS="1") == expected
