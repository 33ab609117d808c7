PYTHON ?= python3
BIN := .venv/bin

.PHONY: quickstart test lint bench bench-steps accelerator-check robustness requirements

quickstart: .venv/installed
	$(BIN)/python launch/main.py --config=configs/quickstart.py

test: .venv/installed
	$(BIN)/python -m pytest --numprocesses=2 --dist=loadfile --no-loadscope-reorder $(ARGS)

lint: .venv/installed
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy

bench: .venv/torch
	$(BIN)/python -m benchmarks.jobs.run $(ARGS)

bench-steps: .venv/torch
	$(BIN)/python -m benchmarks.steps.run $(ARGS)

accelerator-check: .venv/torch
	$(BIN)/python -m benchmarks.accelerator.run $(ARGS)

robustness: .venv/installed
	$(BIN)/python -m benchmarks.robustness $(ARGS)

requirements: .venv/installed
	$(BIN)/python -m pip install --quiet uv
	$(BIN)/uv pip compile pyproject.toml --extra=dev --extra=tfds --universal --python-version=3.11 --no-annotate \
		--custom-compile-command="make requirements" --quiet --output-file=requirements.txt

.venv/installed: requirements.txt
	@$(PYTHON) -c 'import sys; sys.exit(sys.version_info < (3, 11) and "Python 3.11 or later is needed: make PYTHON=python3.11")'
	$(PYTHON) -m venv .venv
	$(BIN)/python -m pip install --quiet --requirement requirements.txt
	touch $@

.venv/torch: .venv/installed
	$(BIN)/python -m pip install --quiet accelerate==1.16.0 onnx onnxruntime peft torch==2.13.0
	touch $@
