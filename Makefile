# Each target first sets up .venv, so these are all the set-up there is.
PYTHON ?= python3
BIN = .venv/bin

.PHONY: example test lint

example: .venv/installed
	$(BIN)/convloom build projects/fashion_resnet -o out/fashion_resnet
	$(BIN)/convloom eval out/fashion_resnet

# Each core runs its own tests, so NumPy's threads would only wait for one another.
test: .venv/installed
	OPENBLAS_NUM_THREADS=1 $(BIN)/pytest -n auto --dist worksteal

lint: .venv/installed
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	$(BIN)/mypy
	$(BIN)/lint-imports

.venv/installed: pyproject.toml
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet --editable '.[test,lint]'
	touch $@
