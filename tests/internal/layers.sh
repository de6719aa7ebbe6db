#!/usr/bin/env bash
# Checks that dependencies run one way, and that each outside library stays in its place.
set -u
cd "$(dirname "$0")/../.."
status=0

# forbid RULE INCLUDED EXCEPT FOLDER...: no file there, but for paths that match EXCEPT, includes such a header.
forbid() {
    local found
    found=$(grep -rnE "^\s*#\s*include\s*[\"<]($2)" "${@:4}")
    (($? < 2)) || status=1
    if found=$(grep -vE "^($3)" <<<"$found" | grep .); then
        printf '%s:\n%s\n' "$1" "$found"
        status=1
    fi
}

forbid "core depends on no backend" 'cpu/|gpu/|api/' : src/core
forbid "cpu depends only on core" 'gpu/|api/' : src/cpu
forbid "gpu depends only on core" 'cpu/|api/' : src/gpu
forbid "api loads gpu as a module" 'gpu/' : src/api
forbid "No path may get around these rules" '\.\./|/|src/' : src include perf python examples
forbid "Only public headers are for users" 'core/|cpu/|api/' : include perf python examples
forbid "Public headers have no third party" '.*(tbb|hwloc|xsimd|cuda|hip/|intrin)' : include
forbid "Only the topology uses hwloc" 'hwloc' src/cpu/runtime/topology src
forbid "Only the pool uses oneTBB" '(oneapi/)?tbb' src/cpu/runtime/tbb_pool src
forbid "Only cpu/simd includes xsimd" 'xsimd' src/cpu/simd/ src
forbid "Only these folders assume x86" '.*intrin\.h|cpuid\.h' 'src/cpu/(simd|runtime)/' src
forbid "Only gpu/platform includes a vendor's headers" 'cuda|cublas|hip/' src/gpu/platform/ src
forbid "Kernels start no threads" 'cpu/runtime/(executor|tbb_pool)' : src/cpu/simd src/cpu/*/tier
exit $status
