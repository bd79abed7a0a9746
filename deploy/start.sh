#!/bin/sh
# An image's entry point. Numba reads only a cache that it may also write, so the compiled kernels are copied to /tmp.
set -eu
prefix=$(dirname "$0")
export NUMBA_CACHE_DIR="${TMPDIR:-/tmp}/handvox-kernels"
mkdir -p "$NUMBA_CACHE_DIR"
cp -R "$prefix/kernels/." "$NUMBA_CACHE_DIR"
if [ "$(sh "$prefix/processor.sh")" = "$(cat "$prefix/built-on")" ]; then
  unset NUMBA_CPU_NAME NUMBA_CPU_FEATURES
fi
exec "$prefix/bin/handvox" "$@"
