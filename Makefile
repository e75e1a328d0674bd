PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin
PIP := $(BIN)/python -m pip install --quiet --disable-pip-version-check --constraint constraints.txt

.PHONY: demo demo-vllm test test-slow test-heavy test-servers test-all-servers catalogue lint bench pages constraints

demo: $(VENV)/.installed
	@$(BIN)/python examples/demo/make_base.py build/demo/base
	$(BIN)/imagepatch build --recipe gemma4.yaml --image oci:build/demo/base \
		--output oci:build/demo/patched:gemma4 --verify static

# Builds the real vLLM for the CPU, then proves a bundled fix on it. It needs an engine, micromamba and g++.
demo-vllm: TAG = localhost/imagepatch-demo-vllm:patched
demo-vllm: $(VENV)/.dev-installed
	base=$$($(BIN)/python -m tests.real_servers.images vllm:0.19.0) && \
	MODEL=/models/gemma4 GPUS=1 $(BIN)/imagepatch build --image "$$base" --tag $(TAG) \
		--recipe tests/real_servers/recipes/vllm-gemma4-mixed-shapes-on-cpu.yaml $(ARGS)

test: $(VENV)/.dev-installed
	$(BIN)/python -m pytest -n 2 -m "not (slow or heavy or servers)" $(ARGS)

# The tests that need an engine, a large wheel or many seconds.
test-slow: $(VENV)/.dev-installed
	$(BIN)/python -m pytest -n 2 -m "slow and not (heavy or servers)" $(ARGS)

# The tests that download PyTorch, a model and vLLM's wheels.
test-heavy: $(VENV)/.dev-installed
	$(BIN)/python -m pytest -n 2 -m heavy $(ARGS)

# Fixes on the real vLLM and SGLang. One test runs at a time, as each server is several busy processes.
test-servers: $(VENV)/.dev-installed
	$(BIN)/python -m pytest -m "servers and not outside_ci" $(ARGS)

# The same, and every other bundled recipe on its server.
test-all-servers: $(VENV)/.dev-installed
	$(BIN)/python -m pytest -m servers $(ARGS)

catalogue: $(VENV)/.dev-installed
	$(BIN)/python -m pytest -n 2 tests/catalogue $(ARGS)

lint: $(VENV)/.dev-installed
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports --no-cache

bench: $(VENV)/.dev-installed
	$(BIN)/python -m benchmarks.build $(ARGS)
	$(BIN)/python -m benchmarks.many_edits

pages: demo
	$(BIN)/python scripts/recipes_page.py > docs/reference/recipes.md
	$(BIN)/python scripts/demo_picture.py

constraints:
	$(PYTHON) -m venv --clear build/constraints
	build/constraints/bin/python -m pip install --quiet ".[dev,bench]"
	{ head -n 1 constraints.txt; build/constraints/bin/python -m pip freeze --exclude imagepatch; } > build/constraints.txt
	mv build/constraints.txt constraints.txt

$(BIN)/pip:
	@$(PYTHON) -c 'import sys; sys.exit(sys.version_info < (3, 11) and "imagepatch needs Python 3.11 or later: make PYTHON=python3.12")'
	$(PYTHON) -m venv $(VENV)

$(VENV)/.installed: pyproject.toml constraints.txt | $(BIN)/pip
	$(PIP) --editable .
	@touch $@

$(VENV)/.dev-installed: pyproject.toml constraints.txt | $(BIN)/pip
	$(PIP) --editable ".[dev,bench]"
	@touch $@ $(VENV)/.installed
