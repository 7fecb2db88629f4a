PYTHON ?= python3
BIN := .venv/bin

.PHONY: demo test calibration

demo: .venv/installed
	$(BIN)/captioner caption data/photos

test: .venv/installed-dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/pytest -q -n 2

calibration: .venv/installed
	$(BIN)/python -c "from captioner.export.int8 import *; write_calibration('resnet50_clip.openai', '$(PICTURES)')"

$(BIN)/pip:
	$(PYTHON) -m venv .venv

.venv/installed: pyproject.toml | $(BIN)/pip
	$(BIN)/pip install -e .
	touch $@

.venv/installed-dev: pyproject.toml | $(BIN)/pip
	$(BIN)/pip install -e ".[dev]"
	touch $@ .venv/installed
