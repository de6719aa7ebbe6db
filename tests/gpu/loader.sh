#!/usr/bin/env bash
# Checks what a program is told when a module is absent, broken or from another build.
#   loader.sh EXAMPLE FOLDER    FOLDER holds the library and the emulator's module
set -euo pipefail
example=$1
work=$(mktemp -d)
trap 'rm -r "$work"' EXIT
mkdir "$work/lib"
cp "$2"/libprimlet.so.* "$work/lib"
module=libprimlet-rocm.so
cp "$2/$module" "$work"
cd "$work"

says() { { LD_LIBRARY_PATH=lib:. "$example" rocm:1 2>&1 || true; } | grep -F "$1"; }

says "the rocm module is missing: there is no $(pwd -P)/lib/$module" # Although the working directory has one.
echo "not a library" >"lib/$module"
says "the rocm module cannot be loaded"
sed -E 's/build [0-9](\.[0-9]+\.[0-9]+\+)/build 9\1/' "$module" >"lib/$module"
says "is from build 9."
cp "$module" lib
says "rocm:1: 0.25 0.75"
