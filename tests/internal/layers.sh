#!/usr/bin/env bash
# Checks that dependencies run one way, and that each outside library stays in its place.
set -u
cd "$(dirname "$0")/../.."
status=0

# forbid_text RULE PATTERN EXCEPT FOLDER...: no file there, but for paths that match EXCEPT, has such a line.
forbid_text() {
    local found
    found=$(grep -rnIE "$2" "${@:4}")
    (($? < 2)) || status=1
    if found=$(grep -vE "^($3)" <<<"$found" | grep .); then
        printf '%s:\n%s\n' "$1" "$found"
        status=1
    fi
}

# forbid RULE INCLUDED EXCEPT FOLDER...: likewise, none includes such a header.
forbid() { forbid_text "$1" "^\s*#\s*include\s*[\"<]($2)" "${@:3}"; }

forbid "core depends on no backend" 'cpu/|gpu/|api/' : src/core
forbid "cpu depends only on core" 'gpu/|api/' : src/cpu
forbid "gpu depends only on core" 'cpu/|api/' : src/gpu
forbid "api loads gpu as a module" 'gpu/' : src/api
forbid "No path may get around these rules" '\.\./|/|src/' : src include perf python examples integrations
forbid "Only public headers are for users" 'core/|cpu/|api/' : include perf python examples integrations
forbid "Public headers have no third party" '.*(tbb|hwloc|xsimd|cuda|hip/|intrin)' : include
forbid "Only the topology uses hwloc" 'hwloc' src/cpu/runtime/topology src
forbid "Only the pool uses oneTBB" '(oneapi/)?tbb' src/cpu/runtime/tbb_pool src
forbid "Only cpu/simd includes xsimd" 'xsimd' src/cpu/simd/ src
forbid "Only gpu/platform includes a vendor's headers" 'cuda|cublas|hip/' src/gpu/platform/ src
forbid "Kernels start no threads" 'cpu/runtime/(executor|tbb_pool)' : src/cpu/simd src/cpu/*/tier

# Only an architecture's own folder may use its instructions, or ask which ones the compiler has.
in_ports() { forbid_text "$1 outside an architecture's folder" "$2" "[^:]*/(x86|arm)/|$3" src include perf python examples; }
in_ports "An architecture's header" '^\s*#\s*include.*(intrin\.h|cpuid\.h|arm_[a-z0-9]+\.h|hwcap\.h|/(x86|arm)/)' :
in_ports "An intrinsic" '\b(_mm(256|512)?_|_tile_|_(bzhi|pdep|pext)_u|__builtin_(ia32|aarch64|neon|arm|cpu)_)[a-z0-9]' :
in_ports "An intrinsic" '\b(v|sv)[a-z0-9_]+_(s|u|f|p|bf)(8|16|32|64)(_x[234])?\(' :
in_ports "A vendor's vector type" '\b(__m(64|128|256|512|mask)|(u?int|b?float|poly)[0-9]+x[0-9x]+_t\b|xsimd::(sse|avx|neon))' :
in_ports "An instruction in assembly" '\b(asm|__asm|__asm__)\b[a-z_ ]*\(\s*($|[^"]|"[^"])' src/gpu/platform/
in_ports "A test for an architecture" '\b(__(x86_64|aarch64)__|__(SSE|AVX|AMX|ARM_)[A-Z0-9_]*|PRIMLET_TIER_WIDTH)\b' \
    'src/cpu/(runtime/architecture\.hpp|tiers\.cmake)'
exit $status
