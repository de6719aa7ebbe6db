# Shared by the scripts in this folder. Source it.
set -euo pipefail
cd "$(dirname "${BASH_SOURCE[0]}")/.."

build_packages=(g++ make cmake libtbb-dev libxsimd-dev libhwloc-dev nlohmann-json3-dev)
rocm_packages=(hipcc libamdhip64-dev rocm-device-libs)
peers_dir=${PRIMLET_PEERS_DIR:-$PWD/build-peers}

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

# need_python FOLDER REQUIREMENTS: makes a virtual environment there, unless it has those packages already.
need_python() {
    cmp -s "$2" "$1/requirements.txt" && return
    need_packages python3-venv
    python3 -m venv "$1"
    "$1/bin/pip" install --quiet --disable-pip-version-check -r "$2"
    cp "$2" "$1/requirements.txt"
}

# build FOLDER [CMAKE_OPTION]...
build() {
    local folder=$1
    shift
    if command -v ccache >/dev/null; then
        export CMAKE_CXX_COMPILER_LAUNCHER=ccache
    fi
    if [[ -d $peers_dir/onednn ]]; then
        set -- "$@" "-Ddnnl_ROOT=$peers_dir/onednn"
    fi
    # One architecture builds three times as fast: this machine's, if it has a GPU.
    local capability
    capability=$(nvidia-smi --query-gpu=compute_cap --format=csv,noheader 2>/dev/null | head -n 1 | tr -d .) || true
    [[ $capability =~ ^[0-9]+$ ]] || capability=90
    set -- "$@" "-DPRIMLET_CUDA_ARCHITECTURES=$capability"
    echo "Building in $folder/"
    cmake -S . -B "$folder" -DCMAKE_RULE_MESSAGES=OFF --log-level=WARNING --no-warn-unused-cli "$@"
    cmake --build "$folder" --parallel "$(nproc)"
}

if [[ -x $peers_dir/pytorch/bin/python ]]; then
    export PRIMLET_PERF_PYTHON=${PRIMLET_PERF_PYTHON:-$peers_dir/pytorch/bin/python}
fi
