PYTHON ?= python3
VENV := .venv
BIN := $(VENV)/bin
PY36 := .venv36
DEVICE_TESTS := tests/edge tests/wifiloc/test_device_commands.py

.PHONY: setup demo test lint test-py36

setup: $(VENV)/.installed

$(VENV)/.installed: setup.cfg constraints.txt
	@$(PYTHON) -c 'import sys; sys.exit(sys.version_info < (3, 11) and \
	  "Training needs Python 3.11 or later: make PYTHON=python3.11 ...")'
	$(PYTHON) -m venv $(VENV)
	$(BIN)/pip install --quiet -c constraints.txt -e '.[train,dev]'
	touch $@

demo: setup
	$(BIN)/wifiloc demo

test: setup
	$(BIN)/pytest

lint: setup
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

# The Jetson Nano's Python, numpy and ONNX Runtime. Needs micromamba.
$(PY36)/.installed:
	micromamba create --quiet -y -p $(CURDIR)/$(PY36) -c conda-forge python=3.6 'numpy=1.19' pip
	$(PY36)/bin/python -m pip install --quiet onnxruntime==1.10.0 pytest hypothesis
	touch $@

test-py36: setup $(PY36)/.installed
	$(BIN)/python -m tests.trained
	$(PY36)/bin/python -m pytest -p no:cacheprovider $(DEVICE_TESTS)
