"""Runs $PRIMLET_ENGINE, and the driver in examples/engine, on a temporary folder."""

import contextlib
import io
import json
import os
import subprocess
import sys
import tempfile
import unittest
from pathlib import Path
from unittest import mock

import numpy as np

EXAMPLE = Path(__file__).resolve().parents[2] / "examples/engine"
sys.path.insert(0, str(EXAMPLE))
os.environ["TRANSFORMERS_NO_ADVISORY_WARNINGS"] = "1"
import run  # noqa: E402
from client import Engine, EngineError  # noqa: E402

__all__ = ["EXAMPLE", "Engine", "EngineError", "InFolder", "field_of", "generated", "module_list", "replies", "tokens"]


def tokens(count, seed=0):
    return np.random.default_rng([count, seed]).integers(0, 100, count).tolist()


def generated(engine, prompts, count, stops=(), **sampling):
    outputs = [[] for _ in prompts]
    for sequence, token in engine.generate(prompts, count, list(stops), **sampling):
        outputs[sequence].append(token)
    return outputs


def replies(engine, prompts, count, **settings):
    """Returns the messages for the tokens, in the order in which they came, and the last reply."""
    messages = [engine.ask(generate=prompts, tokens=count, **settings)]
    while "token" in messages[-1]:
        messages.append(engine.receive())
    return messages[:-1], messages[-1]


def field_of(messages, name, sequence=0):
    return [each[name] for each in messages if each["sequence"] == sequence]


def module_list(*kinds, first="", package="sentence_transformers.models"):
    """What modules.json holds. Each module after the Transformer has a folder of its own name."""
    paths = [("Transformer", first), *zip(kinds, kinds, strict=True)]
    return [{"name": kind, "path": path, "type": f"{package}.{kind}"} for kind, path in paths]


class InFolder(unittest.TestCase):
    def setUp(self):
        temporary = tempfile.TemporaryDirectory()
        self.addCleanup(temporary.cleanup)
        self.folder = Path(temporary.name)

    @contextlib.contextmanager
    def case(self, label):
        """A subtest with a folder of its own."""
        self.setUp()
        with self.subTest(str(label)[:200]):
            yield

    def write(self, files):
        """A string is written as it is, and anything else as JSON."""
        for name, content in files.items():
            (self.folder / name).parent.mkdir(parents=True, exist_ok=True)
            (self.folder / name).write_bytes((content if isinstance(content, str) else json.dumps(content)).encode())

    def run_engine(self, *arguments, **options):
        command = [os.environ["PRIMLET_ENGINE"], self.folder, *arguments]
        return subprocess.run(command, capture_output=True, text=True, check=False, **{"input": "", **options})

    def count_allocations(self, request, *arguments):
        """How often the engine allocates, in a run that generates all the tokens of this request."""
        counter, source = self.folder / "counter.so", Path(__file__).with_name("count_allocations.c")
        if not counter.exists():
            subprocess.run(["cc", "-shared", "-fPIC", source, "-o", counter], check=True)
        done = self.run_engine(*arguments, input=json.dumps(request), env=os.environ | {"LD_PRELOAD": str(counter)})
        self.assertEqual(done.stdout.count('"token"'), len(request["generate"]) * request["tokens"])
        return int(done.stderr)

    def check_refused(self, *words, arguments=()):
        done = self.run_engine(*arguments)
        self.assertEqual((done.returncode, done.stdout), (1, ""), done.stderr)
        for word in words:
            self.assertIn(word, done.stderr)

    def drive(self, *arguments):
        """Returns what the driver prints. It runs in this process, since importing transformers takes a second."""
        with (
            mock.patch.object(sys, "argv", ["run.py", *arguments, "--model", str(self.folder)]),
            contextlib.redirect_stdout(io.StringIO()) as output,
        ):
            run.main()
        return output.getvalue()
