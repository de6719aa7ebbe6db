#!/usr/bin/env bash
# Runs a fuzzer from its seeds: run.sh BUILD command|descriptors [LIBFUZZER_OPTION]...
# What it finds stays in BUILD/fuzz/.
set -euo pipefail
here=$(cd "$(dirname "$0")" && pwd)
corpus=$1/fuzz/$2
rm -rf "$corpus"
mkdir -p "$corpus"
options=(-max_len=256 -len_control=0)
if [[ $2 == command ]]; then
    # Each line of the suites is a seed, and each option that --help names is a word.
    cat "$here/commands.txt" "$here"/../../perf/suites/* | split --lines=1 - "$corpus/seed-"
    "$1/bin/primlet-perf" --help | grep -oE -- '--[a-z-]+=?' | sort -u | sed 's/.*/" &"/' >"$corpus.dict"
    options+=("-dict=$corpus.dict")
fi
exec "$1/bin/primlet-fuzz-$2" "${options[@]}" -timeout=20 "-artifact_prefix=$corpus-" -verbosity=0 -print_final_stats=1 \
    "${@:3}" "$corpus"
