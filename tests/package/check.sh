#!/usr/bin/env bash
# Builds and runs programs that use primlet.
#   check.sh installed BUILD   installs that build, moves it, and uses it through CMake and pkg-config
#   check.sh static BUILD      embeds a static primlet with add_subdirectory, then does the same with that
set -euo pipefail
here=$(cd "$(dirname "$0")" && pwd)
source_dir=$(cd "$here/../.." && pwd)
build=$2
work=$build/package-$1
rm -rf "$work"

consume() { # NAME PROJECT EXPECTED_OUTPUT [CMAKE_OPTION]...
    cmake -S "$here/$2" -B "$work/$1" "${@:4}"
    cmake --build "$work/$1" --parallel "$(nproc)"
    "$work/$1/consumer" | grep -F "$3"
}

if [[ $1 == static ]]; then
    consume embedded cpp "M = 64" -DPRIMLET_SOURCE="$source_dir" -DBUILD_SHARED_LIBS=OFF -DPRIMLET_INSTALL=ON \
        -DCMAKE_INSTALL_LIBDIR=lib -DPRIMLET_CUDA=OFF -DPRIMLET_ROCM=OFF \
        -DCMAKE_BUILD_TYPE=Release -DPRIMLET_WERROR=ON # As scripts/test builds it, so that ccache has the objects.
    build=$work/embedded
fi
cmake --install "$build" --prefix "$work/staged"
prefix=$work/moved
mv "$work/staged" "$prefix"

consume cpp cpp "M = 64" -DCMAKE_PREFIX_PATH="$prefix"
consume c c "19 22 43 50" -DCMAKE_PREFIX_PATH="$prefix"
read -ra flags <<<"$(PKG_CONFIG_PATH=$prefix/lib/pkgconfig pkg-config --cflags --libs primlet)"
"${CC:-cc}" "$source_dir/examples/matmul.c" "${flags[@]}" -o "$work/pkg-config-consumer"
LD_LIBRARY_PATH=$prefix/lib "$work/pkg-config-consumer" | grep -F "19 22 43 50"

if [[ $1 == static ]]; then
    test -f "$prefix/lib/libprimlet.a"
    exit
fi
(cd / && "$prefix/bin/primlet-perf" --matmul --match=minilm --batch=suites/shapes-matmul) | grep -F "2 passed"

# The engine's own test runs this.
cmake -S "$source_dir/examples/engine" -B "$work/engine" -DCMAKE_PREFIX_PATH="$prefix"
cmake --build "$work/engine" --parallel "$(nproc)"

# A module that was built is found beside the moved library.
for backend in cuda rocm; do
    if [[ -f $build/lib/libprimlet-$backend.so ]]; then
        { "$prefix/bin/primlet-perf" --engine=$backend --machine 2>&1 || true; } | grep -E "^primlet [0-9]|$backend found no"
    fi
done

# The library exports only its C ABI, links only oneTBB and hwloc, and stays under 12 MB.
library=$prefix/lib/libprimlet.so
test -z "$(nm -D --defined-only "$library" | grep -v ' primlet_')"
test -z "$(readelf -d "$library" | grep NEEDED | grep -Ev 'lib(tbb|hwloc|stdc\+\+|m|gcc_s|c|pthread|dl)\.so|ld-linux')"
strip "$library" -o "$work/stripped.so"
test "$(stat -c %s "$work/stripped.so")" -lt 12000000
