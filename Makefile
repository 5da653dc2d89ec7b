PYTHON ?= python3
BIN := .venv/bin
REQUIRED := $(shell cat .python-version)
IS_NEW_ENOUGH := -c 'import sys; sys.exit(sys.version_info[:2] < tuple(map(int, "$(REQUIRED)".split("."))))' 2>/dev/null

# A .venv that is missing, or that an older Python made, is made afresh. gpu-check alone needs none.
ifneq ($(MAKECMDGOALS),gpu-check)
ifeq ($(shell $(BIN)/python $(IS_NEW_ENOUGH) && echo yes),)
ifeq ($(shell $(PYTHON) $(IS_NEW_ENOUGH) && echo yes),)
$(error rlnlp needs Python $(REQUIRED) or newer, and $(PYTHON) is not. Name one with: make PYTHON=python$(REQUIRED))
endif
.PHONY: .venv/pyvenv.cfg
endif
endif

.PHONY: run test bench gpu-check

run: .venv/installed
	$(BIN)/python run.py task=dcnplus $(ARGS)

test: .venv/installed-dev
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	$(BIN)/mypy
	$(BIN)/lint-imports
	$(BIN)/pytest --numprocesses 2 --dist loadfile $(ARGS)

bench: .venv/installed-peers
	$(BIN)/python benchmarks/bench.py $(ARGS)

# It installs nothing, because a GPU machine often has no network and comes with its own Python and PyTorch.
gpu-check:
	PYTHONPATH="$(CURDIR)/src$${PYTHONPATH:+:$$PYTHONPATH}" $(or $(wildcard $(BIN)/python),$(PYTHON)) benchmarks/gpu_check.py $(ARGS)

.venv/pyvenv.cfg:
	$(PYTHON) -m venv --clear .venv

.venv/installed: pyproject.toml constraints.txt .venv/pyvenv.cfg
	$(BIN)/pip install --quiet --constraint constraints.txt --editable .
	touch $@

.venv/installed-%: pyproject.toml constraints.txt .venv/pyvenv.cfg
	$(BIN)/pip install --quiet --constraint constraints.txt --editable '.[$*]'
	touch $@ .venv/installed
