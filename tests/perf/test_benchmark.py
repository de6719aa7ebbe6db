"""scripts/benchmark: its random problems, its runs and its tables. PRIMLET_PERF is a built primlet-perf."""

import json
import os
import subprocess
import sys
import tempfile
import unittest
from pathlib import Path

ROOT = Path(__file__).parents[2]
SOURCE = ROOT / "perf/benchmark"
sys.path.insert(0, str(SOURCE))

import figures  # noqa: E402
import model_figures  # noqa: E402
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
            ("--publish Xeon /nothing", "holds no results"),
            ("--publish Z80 /nothing", "expected one of H100, Xeon, Zen 5"),
            ("--short --only=^random", "matches no section"),
            ("--program=/nothing", "expected a built primlet-perf"),
            ("--only=(", "--only"),
            ("--only=nothing", "matches no section"),
        ):
            done = self.benchmark(*argument.split())
            self.assertNotEqual(done.returncode, 0)
            self.assertIn(words, done.stderr)

    def write(self, section, *lines):
        (self.folder / f"{section}.jsonl").write_text("\n".join(map(json.dumps, lines)))

    def test_publishing_fills_one_machine_and_keeps_the_rest(self):
        self.write(
            "matmul-low-precision",
            *(
                {"problem": f"--dt={types} 4x8:8x4", "time_us": 1, "speedup": speedup}
                | {"peer": "onednn", "peer_impl": "brg:avx512 (3.13.4)"}
                for types, speedup in (("bf16", 0.5), ("bf16", 8), ("u8:s8:f32", 30))
            ),
        )
        self.write("matmul-decode", {"problem": "--dt=f32:bf16:f32 1x8:8x4", "time_us": 2500})
        page = (
            "Text\n\n<!-- figures: speedups -->\n| | Peer | A | B |\n|---|---|--:|--:|\n"
            "| bf16 matmul | oneDNN | a | {} |\n| int8 matmul | oneDNN | a | {} |\n| Norms | oneDNN | a | kept |\n\n"
            "<!-- figures: token -->\n| | B |\n|---|--:|\n| bf16 | {} |\n\n"
            "<!-- figures: token -->\n| | A |\n|---|--:|\n| bf16 | a |\n\n"
            "<!-- figures: peers -->\n| | B |\n|---|--:|\n| Cores | 2 |\n| oneDNN | {} |\n| PyTorch | kept |\n"
        )
        self.assertEqual(
            figures.filled(page.format(*["old"] * 4), Results(self.folder), "B"),
            page.format("2.00×", "30.0×", "2.50 ms", "3.13.4"),
        )

    def test_a_mean_is_not_published_unless_every_problem_was_compared(self):
        compared = {"problem": "4x8", "time_us": 1, "speedup": 2}
        self.write("softmax", compared)
        self.assertEqual(figures.cell(Results(self.folder), "speedups", "Softmax"), "2.00×")
        for other in ({"time_us": 1}, {"status": "failed"}):
            self.write("softmax", compared, {"problem": "8x8"} | other)
            self.assertIsNone(figures.cell(Results(self.folder), "speedups", "Softmax"))

    def test_a_mode_is_published_with_its_largest_error(self):
        self.write(
            "matmul-modes",
            *(
                {"problem": f"--matmul{types} --attr-fpmath=relaxed 4x8:8x4", "time_us": 1, "speedup": speedup}
                | {"relative_error": error, "peer_relative_error": error / 2}
                for types, speedup, error in (("", 1, 2e-7), ("", 4, 6e-7), (" --dt=f32:bf16:f32", 9, 1))
            ),
        )
        cells = [
            figures.cell(Results(self.folder), "modes", f"f32 weights, `{mode}`")
            for mode in ("relaxed", "strict", "tf32")
        ]
        self.assertEqual(cells, ["2.00×, 6e-7", "1.00×, 3e-7", None])

    def write_models(self):
        def line(case, contender, seconds, **facts):
            return {"case": case, "contender": contender, "seconds": seconds, "error": 2e-7} | facts

        self.write(
            "models",
            line("A, 1", "primlet", [1, 1, 1], cold_seconds=2, peak_bytes=190),
            line("A, 1", "eager", [6, 6], error=0, peak_bytes=100, weights_bytes=100),
            line("A, 1", "inductor", [2, 2, 50], cold_seconds=10),
            line("A, 1", "engine", [0.8, 0.8, 0.8]),
            line("A, 8", "primlet", [1, 1, 1]),
            line("A, 8", "primlet-high", [2, 2, 2]),
            line("A, 8", "eager", [8, 8, 8], error=0),
            {"case": "A, 8", "contender": "openvino", "failure": "its result is wrong"},
            line("SmolLM2, generate", "primlet", [1]),
            line("SmolLM2, generate", "eager", [3], error=0),
        )
        return Results(self.folder)

    def test_each_target_of_whole_models_has_its_figure(self):
        results = self.write_models()
        self.assertEqual(
            [figures.cell(results, "models", row) for row in model_figures.TARGETS],
            ["4.00×", "6.00× (A, 1)", "4.00× (1 of 2 cases)", None, "3.00×"]
            + ["1.25× (A, 1, `relaxed`)", "0.20× (A, 1)", "0.90× (A, 1)"],
        )
        self.assertIn("- A, 8, openvino: its result is wrong", model_figures.markdown(results))

    def test_publishing_whole_models_rewrites_only_the_tables_that_were_run(self):
        results = self.write_models()
        kept = "\n<!-- models: bf16 on B -->\n| kept |\n\n<!-- models: f32 on A -->\n| kept |\n"
        page = model_figures.filled(f"<!-- models: f32 on B -->\n| old |\n{kept}", results, "B")
        self.assertIn("| A, 8 | 1000 (2e-7) | 2000 (2e-7) | 8000 |  | fails |  |\n", page)
        self.assertNotIn("old", page)
        self.assertTrue(page.endswith(kept))

    def test_every_row_of_the_manual_is_a_figure_with_problems(self):
        pages = [ROOT / "README.md", *ROOT.glob("docs/*.md")]
        tables = [found for page in pages for found in figures.MARKED_TABLE.findall(page.read_text())]
        self.assertEqual({name for name, _, _ in tables}, {"peers", "models", *figures.TABLES})
        for name, _, table in tables:
            rows = {line.split("|")[1].strip() for line in table.splitlines()[2:]}
            if name == "models":
                self.assertLessEqual(rows, {*model_figures.TARGETS, *model_figures.PACKAGES.values()})
            elif name != "peers":
                self.assertLessEqual(rows, set(figures.TABLES[name]))
        for rows in figures.CPU_TABLES.values():
            for row, figure in rows.items():
                command = [PROGRAM, "--json", "--mode=L", f"--batch=suites/{figure.section}"]
                problems = [json.loads(line)["problem"] for line in subprocess.check_output(command).splitlines()]
                covered = sum(map(figure.covers, problems))
                self.assertTrue(covered == 1 if figure.cell is figures.time else covered > 1, row)

    def test_a_short_run_times_only_what_the_manual_shows(self):
        done = self.benchmark("--short", "--only=^matmul-weight-only$", "--max-ms-per-prb=1")
        self.assertEqual(done.returncode, 0, done.stderr)
        results = Results(self.folder)
        self.assertEqual(len(results.lines("matmul-weight-only")), len(figures.WEIGHTS))
        self.assertEqual(results.peer_versions(), {})
        for row in figures.WEIGHTS:
            self.assertRegex(figures.cell(results, "prompt", row), r"^[\d.]+ [µm]s$")


if __name__ == "__main__":
    unittest.main()
