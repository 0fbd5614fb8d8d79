PYTHON ?= python3
BIN := .venv/bin

.PHONY: demo test lint compile

demo: .venv/has-product
	$(BIN)/first72 compare earthquake --reps 5

# The workers already use every core, so BLAS threads would only compete with them.
test: .venv/has-test
	OPENBLAS_NUM_THREADS=1 $(BIN)/pytest -n auto --dist worksteal

lint: .venv/has-lint
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

# Fills numba's cache, so that the test workers do not each compile the kernels.
compile: .venv/has-test
	$(BIN)/python -c 'import first72; first72.compare(first72.load_scenario("flood", {"hours": 24, "photos.count": 150}), "all", 1, jobs=1)'

$(BIN)/python:
	$(PYTHON) -m venv .venv

.venv/has-product: pyproject.toml | $(BIN)/python
	$(BIN)/python -m pip install --quiet --editable .
	touch $@

.venv/has-%: pyproject.toml | $(BIN)/python
	$(BIN)/python -m pip install --quiet --editable ".[$*]"
	touch $@
