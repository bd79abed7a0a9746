#!/bin/sh
# An image's entry point. Numba reads only a cache that it may also write, so the compiled kernels are copied to /tmp.
set -eu
prefix=$(dirname "$0")
export NUMBA_CACHE_DIR="${TMPDIR:-/tmp}/handvox-kernels"
mkdir -p "$NUMBA_CACHE_DIR"
cp -R "$prefix/kernels/." "$NUMBA_CACHE_DIR"
exec "$prefix/bin/handvox" "$@"
