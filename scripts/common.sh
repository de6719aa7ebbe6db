# Shared by the scripts in this folder. Source it.
set -euo pipefail
cd "$(dirname "${BASH_SOURCE[0]}")/.."

build_packages=(g++ make cmake libtbb-dev libxsimd-dev libhwloc-dev nlohmann-json3-dev)
rocm_packages=(hipcc libamdhip64-dev rocm-device-libs)
clang_packages=(clang-19 libclang-rt-19-dev)
lint_packages=("${build_packages[@]}" "${rocm_packages[@]}" "${clang_packages[@]}" clang-format-19 clang-tidy-22
    doctest-dev jq libboost-context-dev libomp-19-dev python3-dev python3-venv)
peers_dir=${PRIMLET_PEERS_DIR:-$PWD/build-peers}

# CMake options: for a build with Clang and no peer or GPU module, and for that under sanitizers, with the fuzzers.
clang_options=(-DCMAKE_CXX_COMPILER=clang++-19 -DCMAKE_C_COMPILER=clang-19 -DPRIMLET_TESTS=ON
    -DCMAKE_DISABLE_FIND_PACKAGE_dnnl=ON -DPRIMLET_CUDA=OFF -DPRIMLET_ROCM=OFF)
sanitize_options=("${clang_options[@]}" -DCMAKE_CXX_FLAGS_RELEASE=-O1 -DPRIMLET_SANITIZE=address,undefined
    -DPRIMLET_FUZZ=ON)
# For aarch64, with the libraries that need_arm_tools unpacks.
arm_options=(--toolchain "$PWD/cmake/aarch64.cmake" "-DPRIMLET_SYSROOT=$peers_dir/arm64" -DPRIMLET_TESTS=ON
    -DCMAKE_DISABLE_FIND_PACKAGE_dnnl=ON -DPRIMLET_CUDA=OFF -DPRIMLET_ROCM=OFF)

# Installs those of the given Debian packages that are missing.
need_packages() {
    if ! command -v dpkg-query >/dev/null; then
        echo "This is not Debian or Ubuntu. Make sure that you have the equivalents of: $*" >&2
        return
    fi
    local package missing=() as_root=()
    for package in "$@"; do
        [[ $(dpkg-query -W -f='${db:Status-Status}' "$package" 2>/dev/null) == installed ]] || missing+=("$package")
    done
    ((${#missing[@]} > 0)) || return 0
    echo "Installing the missing packages: ${missing[*]}"
    if ((EUID != 0)); then
        command -v sudo >/dev/null || { echo "As root, run: apt-get install ${missing[*]}" >&2; exit 1; }
        as_root=(sudo)
    fi
    "${as_root[@]}" apt-get update -qq
    "${as_root[@]}" env DEBIAN_FRONTEND=noninteractive apt-get install -y -qq --no-install-recommends "${missing[@]}" \
        >/dev/null
}

# Debian has a cross compiler, and serves arm64 packages from the same archive as its others. Ubuntu does not.
can_cross_build() {
    [[ $(uname -m) == x86_64 ]] && grep -qsx ID=debian /etc/os-release && return
    echo "Skipped: the cross build for aarch64, which needs Debian on x86-64."
    return 1
}

# Installs the cross compiler and qemu, and unpacks the arm64 builds of oneTBB and hwloc. apt gets lists of its own for
# those, so that the system gains no second architecture.
need_arm_tools() {
    need_packages g++-aarch64-linux-gnu qemu-user
    [[ -d $peers_dir/arm64 ]] && return
    echo "Unpacking the arm64 libraries in $peers_dir/arm64/"
    local work=$peers_dir/arm64-download package
    rm -rf "$work"
    mkdir -p "$work/lists/partial"
    local apt=(apt-get -qq -o APT::Architecture=arm64 -o APT::Architectures=arm64 -o "APT::Sandbox::User=$(id -un)"
        -o "Dir::State::Lists=$work/lists" -o Dir::State::Status=/dev/null -o "Dir::Cache=$work")
    "${apt[@]}" update
    (cd "$work" && "${apt[@]}" download libtbb-dev libtbb12 libtbbmalloc2 libtbbbind-2-5 libhwloc-dev libhwloc15 libudev1)
    for package in "$work"/*.deb; do
        dpkg-deb --extract "$package" "$work/root"
    done
    mv "$work/root" "$peers_dir/arm64"
    rm -r "$work"
}

# need_python FOLDER REQUIREMENTS [PYTHON [VENV_OPTION]...]
# Makes a virtual environment there, unless it has those packages from that Python already.
need_python() {
    local wanted
    wanted=$(echo "${@:3}" && cat "$2")
    [[ -f $1/wanted.txt && $(<"$1/wanted.txt") == "$wanted" ]] && return
    need_packages python3-venv
    "${3:-python3}" -m venv --clear "${@:4}" "$1"
    "$1/bin/pip" install --quiet --disable-pip-version-check -r "$2"
    echo "$wanted" >"$1/wanted.txt"
}

# One architecture builds three times as fast: this machine's, if it has a GPU.
cuda_architecture() {
    local capability
    capability=$(nvidia-smi --query-gpu=compute_cap --format=csv,noheader 2>/dev/null | head -n 1 | tr -d .) || true
    [[ $capability =~ ^[0-9]+$ ]] && echo "$capability" || echo 90
}

# build FOLDER [CMAKE_OPTION]...
# Warnings are errors if PRIMLET_WERROR is set.
build() {
    local folder=$1
    shift
    if command -v ccache >/dev/null; then
        export CMAKE_CXX_COMPILER_LAUNCHER=ccache
    fi
    if [[ -d $peers_dir/onednn ]]; then
        set -- "$@" "-Ddnnl_ROOT=$peers_dir/onednn"
    fi
    set -- "$@" "-DPRIMLET_CUDA_ARCHITECTURES=$(cuda_architecture)" ${PRIMLET_WERROR:+-DPRIMLET_WERROR=ON}
    echo "Building in $folder/"
    cmake -S . -B "$folder" -DCMAKE_RULE_MESSAGES=OFF --log-level=WARNING --no-warn-unused-cli "$@"
    cmake --build "$folder" --parallel "$(nproc)"
}

# build_engine [CMAKE_OPTION]...
# Installs primlet under build-engine/, builds examples/engine against that, and sets PRIMLET_ENGINE.
build_engine() {
    need_packages "${build_packages[@]}"
    build build-engine/primlet -DPRIMLET_PERF=OFF -DPRIMLET_CUDA=OFF -DPRIMLET_ROCM=OFF "$@"
    cmake --install build-engine/primlet --prefix build-engine/installed >/dev/null
    cmake -S examples/engine -B build-engine/engine -DCMAKE_BUILD_TYPE=Release -DCMAKE_RULE_MESSAGES=OFF \
        -DCMAKE_PREFIX_PATH="$PWD/build-engine/installed" --log-level=WARNING
    cmake --build build-engine/engine --parallel "$(nproc)"
    export PRIMLET_ENGINE=$PWD/build-engine/engine/primlet-engine
}

if [[ -x $peers_dir/pytorch/bin/python ]]; then
    export PRIMLET_PERF_PYTHON=${PRIMLET_PERF_PYTHON:-$peers_dir/pytorch/bin/python}
fi
