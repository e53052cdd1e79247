PYTHON ?= python3
VENV ?= .venv
PIP ?= pip
export PATH := $(abspath $(VENV))/bin:$(PATH)

.PHONY: run test test-ci test-slow lint docs pictures torch install

# Trains and scores a parser with each smoothing method. `make run DATA=FILE` uses your own rows.
# Unless there is a dvc.lock to update, the run keeps its own in runs/, where git ignores it.
DATA =
LOCK_NOTE = This run keeps its dvc.lock in runs/, so there is nothing to add to git.
run: install
	@test -z "$$DATA" || python -m pipelines --backend none demo.use "$$DATA"
	@test -e .git || dvc config --local core.no_scm true
	@mkdir -p runs; test -e dvc.lock || { \
	  trap 'test ! -e dvc.lock || { mv dvc.lock runs; echo "$(LOCK_NOTE)"; }' EXIT; \
	  trap 'exit 130' INT TERM; \
	  test ! -e runs/dvc.lock || cp runs/dvc.lock .; }; \
	  dvc repro
	@python -m pipelines --backend none demo.summary

# Each of the two processes keeps to one core.
PYTEST = TF_NUM_INTRAOP_THREADS=1 TF_NUM_INTEROP_THREADS=1 pytest -n 2 --dist loadfile --no-loadscope-reorder

test: install
	$(PYTEST) $(TESTS)

# A new install, Keras 3.16, JAX and PyTorch, released files, and the longer runs from end to end.
test-ci: torch
	$(PYTEST) -m 'ci and not slow'

test-slow: install
	pip install --quiet --constraint constraints.txt torch torchmetrics transformers
	$(PYTEST) -m slow

lint: install
	ruff check .
	ruff format --check .
	mypy

# Writes the manual to site/index.html. A broken link or a page outside the menu is an error.
docs: install
	mkdocs build --strict

pictures: install
	python docs/tools/make_pictures.py

torch: install
	pip install --quiet --no-compile --constraint constraints.txt torch

install: $(VENV)/.installed

$(VENV)/.installed: pyproject.toml constraints.txt
	$(PYTHON) -m venv $(VENV)
	$(VENV)/bin/python -m $(PIP) install --constraint constraints.txt --editable '.[dev]'
	touch $@
