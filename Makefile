PYTHON ?= python3
BIN := .venv/bin
PIP := $(BIN)/python -m pip install --quiet --constraint constraints.txt

.PHONY: demo dev test lint docs

# `make demo FLAVOUR=rtx` takes TensorRT-RTX on a host with a GPU too.
demo:
	extra=$$(scripts/choose-extra $(FLAVOUR)) && $(MAKE) --no-print-directory .venv/with-$$extra
	$(BIN)/python examples/make_model.py examples/convnet.onnx
ifneq ($(shell nvidia-smi -L 2>/dev/null | grep ^GPU),)
	$(BIN)/trtq submit examples/convnet.onnx
else
	$(BIN)/trtq build examples/convnet.onnx
	@echo "This host has no GPU to run that engine on. ONNX Runtime verifies and measures the model instead."
	$(BIN)/trtq submit examples/convnet.onnx --runtime onnxruntime
endif

dev: .venv/with-dev

# The tests start thousands of processes. Without cached bytecode, each would compile trtq anew.
test: dev
	scripts/get-servers $(if $(findstring -m slow,$(ARGS)),--slow)
	PATH="$(CURDIR)/.tools/bin:$$PATH" PYTHONDONTWRITEBYTECODE= $(BIN)/pytest -n 3 --dist worksteal $(ARGS)

lint: dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

docs: dev
	$(BIN)/python scripts/option_reference.py > docs/options.md

$(BIN)/python:
	$(PYTHON) -m venv .venv

.venv/with-dev: pyproject.toml constraints.txt | $(BIN)/python
	$(PIP) --editable '.[dev,postgres,rtx,s3,web]'
	touch $@

.venv/with-%: pyproject.toml constraints.txt | $(BIN)/python
	$(PIP) --editable '.[$*]'
	touch $@
