PYTHON ?= python3
BIN := .venv/bin

.PHONY: demo test lint broker

demo: .venv/.product
	@$(BIN)/sketchwood demo

# Kernels and bytecode are compiled once, before the processes that share them start. Kafka's tests mostly wait.
test: .venv/.test
	$(BIN)/python -m compileall -q algorithms schemas workers
	$(BIN)/sketchwood compile
	$(BIN)/pytest -n 3 --dist loadfile

lint: .venv/.lint .mypy-path
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy -p sketchwood

broker: .venv/.test
	@exec $(BIN)/python -m tests.support.broker

$(BIN)/python:
	$(PYTHON) -m venv .venv

.venv/.product: pyproject.toml | $(BIN)/python
	$(BIN)/pip install --quiet --editable .
	@touch $@

# .venv/.test installs the extra "test", and so on.
.venv/.%: pyproject.toml | $(BIN)/python
	$(BIN)/pip install --quiet --editable ".[$*]"
	@touch $@

# mypy cannot follow the package-dir mapping, so it gets the installed layout as links.
.mypy-path:
	mkdir -p $@/sketchwood
	for part in algorithms schemas workers; do ln -s ../../$$part $@/sketchwood/$$part; done
