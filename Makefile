PYTHON ?= python3
VENV ?= .venv
PIP ?= pip
export PATH := $(abspath $(VENV))/bin:$(PATH)

.PHONY: run test test-slow lint docs pictures install

# Trains and scores a parser with each smoothing method, and writes the report.
run: install
	test -e .git || dvc config --local core.no_scm true
	dvc repro
	dvc metrics show
	@echo "The report: runs/report/index.html"

# Each of the two processes keeps to one core.
test: install
	TF_NUM_INTRAOP_THREADS=1 TF_NUM_INTEROP_THREADS=1 pytest -n 2 --dist loadfile --no-loadscope-reorder

test-slow: install
	pip install --quiet --constraint constraints.txt torch torchmetrics transformers
	pytest -m slow

lint: install
	ruff check .
	ruff format --check .
	mypy

# Writes the manual to site/index.html. A broken link or a page outside the menu is an error.
docs: install
	mkdocs build --strict

pictures: install
	python docs/tools/make_pictures.py

install: $(VENV)/.installed

$(VENV)/.installed: pyproject.toml constraints.txt
	$(PYTHON) -m venv $(VENV)
	$(VENV)/bin/python -m $(PIP) install --constraint constraints.txt --editable '.[dev]'
	touch $@
