"""Input beyond a limit is refused within a second and in under 200 MB."""

import json
import os
import subprocess
import sys

from harness import EXAMPLE, Engine, InFolder, module_list
from models import Bert, Llama

MIB = 1 << 20
BEYOND = {
    "nested deeper": '{"a":' + "[" * 200_000 + "]" * 200_000 + "}",
    "limit of 64": '{"a":' + "[" * 64 + "]" * 64 + "}",
    "2097152 values": '{"a":[' + "{}," * (3 * MIB) + "0]}",
    "16 MiB": '{"a":"' + "b" * (16 * MIB) + '"}',
}
# A child of this process would start with its peak memory, so a small one starts the command and measures it.
MEASURE = """
import resource, subprocess, sys
status = subprocess.call(sys.argv[1:])
used = resource.getrusage(resource.RUSAGE_CHILDREN)
print(status, used.ru_utime + used.ru_stime, used.ru_maxrss * 1024)
"""


class Limits(InFolder):
    def run_measured(self, command=None, **options):
        """It counts the processor's time, which other tests do not lengthen."""
        command = command or [os.environ["PRIMLET_ENGINE"], self.folder, "stored", "1"]
        done = subprocess.run([sys.executable, "-Sc", MEASURE, *command], capture_output=True, text=True, **options)
        *lines, last = done.stdout.splitlines()
        status, seconds, peak = map(float, last.split())
        if "PRIMLET_SANITIZED" not in os.environ:  # A sanitizer multiplies both.
            self.assertLess(seconds, 1)
            self.assertLess(peak, 200e6)
        self.assertLess(len(done.stderr), 1000)
        return status, [json.loads(line) for line in lines], done.stderr

    def check_quickly_refused(self, *words, command=None):
        status, _, errors = self.run_measured(command, input="")
        self.assertEqual(status, 1, errors)
        for word in words:
            self.assertIn(word, errors)

    def test_a_request_is_refused_and_the_next_is_served(self):
        huge = [
            (Bert, {"embed": [[1]], "repeats": 2**32 + 1}, "repeats is 4294967297"),
            (Bert, {"embed": [[1]] * 65537}, "limit of 65536"),
            (Bert, {"embed": [[2**64 - 1]]}, "token ids"),
            (Llama, {"generate": [[1]], "tokens": 2**64 - 1}, "tokens is"),
            (Llama, {"generate": [[1]], "tokens": 1e30}, "tokens is"),
            (Llama, {"generate": [[1]] * 4097}, "limit of 4096"),
            (Llama, {"generate": [[1]] * 4096, "tokens": 2000}, "limit of 4194304"),
        ]
        cases = [(Bert, line, words) for words, line in BEYOND.items()] + [(Bert, '{"embed": [[1]],}', "line 1")]
        for kind, line, words in cases + [(kind, json.dumps(request), words) for kind, request, words in huge]:
            with self.subTest(words):
                model = kind()
                model.config["max_position_embeddings"] = 200 if kind is Bert else 4000
                model.save(self.folder)
                status, replies, _ = self.run_measured(input=line + '\n{"embed": [[1]], "score": [1, 2]}')
                self.assertEqual((status, len(replies)), (0, 3))
                self.assertIn(words, replies[1]["error"])
                self.assertNotIn("error", replies[2])

    def test_a_request_at_the_limits_is_served(self):
        Bert().save(self.folder)
        line = ('{"embed": [[1]], "a":' + "[" * 63 + "]" * 63).ljust(16 * MIB - 1) + "}"
        replies = self.run_engine(input=f"{line}\n{line} \n{{}}\n").stdout.splitlines()
        self.assertEqual(len(replies), 4)
        for reply, word in zip(replies[1:], ("embeddings", "16 MiB", "can only embed"), strict=True):
            self.assertIn(word, reply)

    def test_an_endless_line_is_refused_before_it_ends(self):
        with Engine(Bert().save(self.folder)) as engine:
            before = engine.resident_bytes()
            for _ in range(256):
                engine.process.stdin.write(" " * MIB)
            self.assertIn("16 MiB", engine.process.stdout.readline())
            self.assertLess(engine.resident_bytes() - before, 64 * MIB)
            engine.process.stdin.write("\n")
            self.assertEqual(len(engine.ask(embed=[[1]])["embeddings"]), 1)

    def test_the_files_of_the_engine(self):
        names = ["config.json", "modules.json", "Pooling/config.json", "model.safetensors.index.json"]
        cases = [(name, words) for name in ("config.json", "model.safetensors") for words in BEYOND]
        for name, words in cases + [(name, "nested deeper") for name in [*names[1:], "generation_config.json"]]:
            with self.case((name, words)):
                (Llama if "generation" in name else Bert)().save(self.folder)
                self.write({"modules.json": module_list("Pooling"), name: BEYOND[words]})
                if name == "model.safetensors":
                    (self.folder / name).write_bytes(len(BEYOND[words]).to_bytes(8, "little") + BEYOND[words].encode())
                elif "index" in name:
                    (self.folder / "model.safetensors").unlink()
                self.check_quickly_refused(name, words)

    def test_an_endless_file_and_huge_sizes(self):
        for kind in (Bert, Llama):
            for name in ("num_hidden_layers", "hidden_size", "vocab_size"):
                model = kind()
                model.config[name] = 10**12
                model.save(self.folder)
                self.check_quickly_refused(f"{name} is 1000000000000")
        (self.folder / "config.json").unlink()
        os.mkfifo(self.folder / "config.json")
        self.check_quickly_refused("cannot open", "config.json")

    def test_the_files_of_the_driver(self):
        cases = [("tokenizer_config.json", text, words) for words, text in BEYOND.items()]
        cases += [(name, BEYOND["nested deeper"], "nested") for name in ("tokenizer.json", "modules.json")]
        for name, text, words in [*cases, ("tokenizer.json", None, "64 MiB"), ("chat_template.jinja", None, "16 MiB")]:
            with self.case((name, words)):
                Bert().save(self.folder)
                self.write({name: text or ""})
                if text is None:
                    os.truncate(self.folder / name, 1 << 30)
                command = [sys.executable, EXAMPLE / "run.py", "embed", "a", "--model", self.folder]
                self.check_quickly_refused(name, words, command=command)
