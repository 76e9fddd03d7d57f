PYTHON ?= python3
BIN := .venv/bin
PIP := $(BIN)/python -m pip install --quiet --constraint constraints.txt
# TensorRT needs a GPU to build an engine; TensorRT-RTX does not. `make demo FLAVOUR=rtx` chooses.
FLAVOUR ?= $(shell nvidia-smi -L 2>/dev/null | grep -q '^GPU' && echo tensorrt || echo rtx)

.PHONY: demo test lint docs

demo: .venv/with-$(FLAVOUR)
	$(BIN)/python examples/make_model.py examples/convnet.onnx
	$(BIN)/trtq submit examples/convnet.onnx

test: .venv/with-dev
	scripts/get-servers
	PATH="$(CURDIR)/.tools/bin:$$PATH" $(BIN)/pytest -n 3 --dist worksteal $(ARGS)

lint: .venv/with-dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

docs: .venv/with-dev
	$(BIN)/python scripts/option_reference.py > docs/options.md

$(BIN)/python:
	$(PYTHON) -m venv .venv

.venv/with-dev: pyproject.toml constraints.txt | $(BIN)/python
	$(PIP) --editable '.[dev,postgres,rtx,s3,web]'
	touch $@

.venv/with-%: pyproject.toml constraints.txt | $(BIN)/python
	$(PIP) --editable '.[$*]'
	touch $@
