BIN := .venv/bin
INSTALL := $(BIN)/python -m pip install --quiet --no-compile --disable-pip-version-check --constraint constraints.txt

# Modules are compiled as they are first imported. Without that cache, each process that a test starts is seconds slower.
unexport PYTHONDONTWRITEBYTECODE

.PHONY: demo view test lint bench gpu-check stubs

demo: .venv/.base
	$(BIN)/handvox demo

view: .venv/.base
	$(BIN)/handvox stream demo --view

test: .venv/.dev
	$(BIN)/pytest --numprocesses 2 --dist loadfile --no-loadscope-reorder

lint: .venv/.dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy

bench: .venv/.dev
	$(BIN)/handvox bench

# Uses the environment that PYTHON is in, and installs nothing, so it needs no network.
gpu-check: PYTHON ?= python3
gpu-check:
	$(PYTHON) -c "import sys, torch; sys.exit(None if torch.cuda.is_available() else 'torch finds no GPU')"
	$(PYTHON) -m pytest -rP tests/gpu
	$(PYTHON) benchmarks/gpu.py

# With the oldest protobuf and grpcio that handvox supports, since stubs refuse to run on older ones than made them.
stubs: PYTHON ?= python3.12
stubs:
	$(PYTHON) -m venv build/protoc
	build/protoc/bin/pip install --quiet grpcio-tools==1.71.2 mypy-protobuf==3.6.0
	PATH="$(CURDIR)/build/protoc/bin:$$PATH" python -m grpc_tools.protoc -Iproto \
		--python_out=service --grpc_python_out=service --mypy_out=service proto/handvox/v1/hand_service.proto

$(BIN)/python: PYTHON ?= python$(shell cat .python-version)
$(BIN)/python:
	$(PYTHON) -m venv .venv

.venv/.base: pyproject.toml constraints.txt | $(BIN)/python
	$(INSTALL) --editable .
	touch $@

# uv unpacks torch's gigabytes much faster than pip.
.venv/.dev: pyproject.toml constraints.txt | $(BIN)/python
	$(INSTALL) uv
	$(BIN)/uv pip install --quiet --python $(BIN)/python --constraint constraints.txt --editable '.[dev]'
	touch $@ .venv/.base
