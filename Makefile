PYTHON ?= python3
# PyPI's torch for Linux is a CUDA build of several GB. A CPU build of this version does as well.
TORCH ?= torch==2.13.0
BIN := .venv/bin
PYTEST := $(BIN)/pytest -q -n 2 --dist loadfile
INSTALL := $(BIN)/uv pip install --quiet --python $(BIN)/python --constraints constraints.txt
# Packages are installed without bytecode. Unless it is cached, each process compiles torch anew.
unexport PYTHONDONTWRITEBYTECODE

.PHONY: demo test test-slow test-gpu lint docs

demo: .venv/.product
	$(BIN)/accelerate launch --num_processes 1 --num_machines 1 --mixed_precision no \
		--dynamo_backend no harness/run.py recipe=transformer train.minutes=0.5 $(SETTINGS)

test: .venv/.dev
	$(PYTEST) -m "not slow"

test-slow: .venv/.dev
	scripts/install-tools
	$(PYTEST) -m slow
	scripts/check-infra

test-gpu: .venv/.dev
	$(PYTEST) --gpu -m "not slow"

lint: .venv/.dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

docs: .venv/.product
	$(BIN)/python scripts/settings_page.py > docs/settings.md

$(BIN)/uv:
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet --disable-pip-version-check --no-compile $(TORCH) uv

.venv/.product: pyproject.toml constraints.txt | $(BIN)/uv
	$(INSTALL) --editable .
	touch $@

.venv/.dev: pyproject.toml constraints.txt | $(BIN)/uv
	$(INSTALL) --editable ".[dev]"
	touch $@
