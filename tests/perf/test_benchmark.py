"""scripts/benchmark: its random problems, its runs and its tables. PRIMLET_PERF is a built primlet-perf."""

import json
import os
import subprocess
import sys
import tempfile
import unittest
from pathlib import Path

SOURCE = Path(__file__).parents[2] / "perf/benchmark"
sys.path.insert(0, str(SOURCE))

import tables  # noqa: E402
from problems import random_problems  # noqa: E402
from results import Results  # noqa: E402

PROGRAM = os.environ["PRIMLET_PERF"]


class Benchmark(unittest.TestCase):
    def setUp(self):
        folder = tempfile.TemporaryDirectory()
        self.addCleanup(folder.cleanup)
        self.folder = Path(folder.name)

    def benchmark(self, *arguments):
        command = [sys.executable, SOURCE / "main.py", "--program", PROGRAM, "--output", self.folder, *arguments]
        without_pytorch = os.environ | {"PRIMLET_PERF_PYTHON": "false"}
        return subprocess.run(command, env=without_pytorch, capture_output=True, text=True)

    def test_every_random_problem_is_a_valid_command(self):
        for on_gpu in (False, True):
            batch = self.folder / "batch"
            batch.write_text("\n".join(line for each in random_problems(on_gpu, 1, 200).values() for line in each))
            read = subprocess.run([PROGRAM, f"--batch={batch}", "--version"], capture_output=True, text=True)
            self.assertEqual(read.returncode, 0, read.stderr)

    def test_a_seed_fixes_the_problems(self):
        few, more, others = (random_problems(False, *draw)["matmul"] for draw in ((0, 5), (0, 9), (1, 5)))
        self.assertEqual(few, more[:5])
        self.assertNotEqual(few, others)

    def test_a_run_without_a_peer_says_so_and_still_reports(self):
        done = self.benchmark("--only=^random-rope", "--random=2")
        self.assertEqual(done.returncode, 0, done.stderr)
        self.assertIn("Skipped: --peer=pytorch", done.stdout)
        self.assertEqual(len(Results(self.folder).timed("random-rope")), 2)
        self.assertIn("## random-rope", (self.folder / "report.md").read_text())
        self.assertNotIn("random-rope", self.benchmark("--only=^random-rope", "--random=2", "--resume").stdout)

    def test_bad_input_is_refused(self):
        for argument, words in (
            ("--publish=Xeon", "holds no results"),
            ("--program=/nothing", "expected a built primlet-perf"),
            ("--only=(", "--only"),
            ("--only=nothing", "matches no section"),
        ):
            done = self.benchmark(argument)
            self.assertNotEqual(done.returncode, 0)
            self.assertIn(words, done.stderr)

    def test_publishing_replaces_one_machine_and_keeps_the_rest(self):
        lines = [
            {"problem": f"--softmax {flag} 4x8", "time_us": time, "speedup": speedup, "limit_fraction": 0.5}
            for flag, time, speedup in (("", 12.34, 0.5), ("--dir=BWD_D", 2500, 8))
        ]
        (self.folder / "softmax.jsonl").write_text("\n".join(map(json.dumps, lines)))
        head = "Text\n\n<!-- table: softmax -->\n|  | A | B |\n|---|--:|--:|\n"
        untouched = "\n<!-- table: norm -->\n|  | B |\n|---|--:|\n| 1x1 | kept |\n\n<!-- table: suites -->\n"
        page = f"{head}| 4x8 | theirs | old |\n| 9x9 |  | gone |\n{untouched}"
        self.assertEqual(
            tables.with_columns_replaced(page, Results(self.folder), "B"),
            f"{head}| 4x8 | theirs | 12.3 µs, 0.50×, 50% |\n| 4x8 dir=BWD_D |  | 2.50 ms, 8.00×, 50% |\n{untouched}"
            "|  | B |\n|---|--:|\n| softmax | 2.00×, 0.50× |\n",
        )

    def test_publishing_one_section_keeps_the_summaries_of_the_others(self):
        line = {"problem": "--softmax 4x8", "time_us": 1, "speedup": 2, "limit_fraction": 0.5}
        (self.folder / "softmax.jsonl").write_text(json.dumps(line))
        head = "<!-- table: suites -->\n|  | B |\n|---|--:|\n| norm | kept |\n"
        self.assertEqual(
            tables.with_columns_replaced(f"{head}| softmax | old |\n", Results(self.folder), "B"),
            f"{head}| softmax | 2.00×, 2.00× |\n",
        )


if __name__ == "__main__":
    unittest.main()
