#!/bin/sh
# install.sh cpu|gpu FOLDER: makes an image's environment, with its kernels compiled. Run it in handvox's folder.
set -eu
kind=$1 prefix=$2
python3 -m venv "$prefix"
pip="$prefix/bin/python -m pip --quiet --disable-pip-version-check --no-cache-dir"

if [ "$kind" = gpu ]; then
  $pip install --constraint constraints.txt '.[tensorrt]'
  $pip uninstall --yes onnxruntime  # the two packages overwrite each other's files
  $pip install --constraint constraints.txt 'onnxruntime-gpu[cuda,cudnn]'
else
  $pip install --constraint constraints.txt .
fi
cp deploy/start.sh deploy/processor.sh deploy/healthcheck.py "$prefix"

# An image's layers keep whole seconds, and Numba takes a source file whose time has changed for a new one.
find "$prefix"/lib/*/site-packages/handvox -name '*.py' -exec touch -d @1700000000 {} +
"$prefix/bin/python" -m compileall -q -f "$prefix"/lib/*/site-packages/handvox
cd "$prefix"
export NUMBA_CACHE_DIR="$prefix/kernels"
warm_up='
from handvox.server.service import Service
from handvox.server.settings import Settings
Service(Settings(backend="cpu")).warm_up()'
bin/python -c "$warm_up"
env -u NUMBA_CPU_NAME -u NUMBA_CPU_FEATURES bin/python -c "$warm_up"  # and faster ones, for this very processor
sh processor.sh > built-on
chmod -R a+rX "$prefix"
