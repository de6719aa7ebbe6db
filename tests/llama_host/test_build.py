"""The CMake file stops the build of a host that it does not support, and says why."""

import subprocess
from pathlib import Path

import pytest

BACKEND = Path(__file__).parents[2] / "integrations/ggml/backend.cmake"
TARGETS = "add_subdirectory(src)\nadd_library(llama INTERFACE)\nadd_library(ggml-cpu INTERFACE)\n"
CURRENT = "#define GGML_BACKEND_API_VERSION 3\nadd_alloc_dep ggml_prec_get_src GGML_TENSOR_FLAG_COMPUTE"


def configure(tmp_path, project, interface):
    for name, text in {
        "CMakeLists.txt": f"cmake_minimum_required(VERSION 3.14)\nproject(host NONE)\n{project}",
        "src/CMakeLists.txt": "add_library(ggml-base INTERFACE)",
        "src/ggml-backend-impl.h": interface,
        "include/ggml.h": "",
    }.items():
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).write_text(text)
    command = ["cmake", "-S", tmp_path, "-B", tmp_path / "build", f"-DCMAKE_PROJECT_INCLUDE={BACKEND}"]
    return subprocess.run(command, capture_output=True, text=True)


@pytest.mark.parametrize(
    ("project", "interface", "words"),
    [
        ("", CURRENT, "belongs in a build of llama.cpp"),
        (TARGETS, CURRENT.replace("3", "4"), "this ggml has '4'"),
        (TARGETS, CURRENT.replace("add_alloc_dep", ""), "needs add_alloc_dep"),
        (TARGETS + "set(GGML_BACKEND_DL ON)", CURRENT, "GGML_BACKEND_DL=OFF"),
        (TARGETS, CURRENT, "GGML_OPENMP=ON"),
    ],
)
def test_refusals(tmp_path, project, interface, words):
    ended = configure(tmp_path, project, interface)
    assert ended.returncode != 0
    assert words in " ".join(ended.stderr.split())


def test_the_host_keeps_its_policies(tmp_path):
    ended = configure(tmp_path, 'cmake_policy(GET CMP0126 value)\nmessage("policy [${value}]")', CURRENT)
    assert "policy []" in ended.stderr
