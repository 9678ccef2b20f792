PYTHON ?= python3
BIN := .venv/bin
PIP := $(BIN)/python -m pip --disable-pip-version-check --quiet install --constraint constraints.txt
# Even a quiet pip passes on setuptools' notices, so its output shows only if it fails.
QUIETLY := 2>.venv/pip.log || { cat .venv/pip.log >&2; exit 1; }
SOURCE := agent client collectors db delivery query sdk sinks

# The editable install links file by file, so it is redone whenever the list of files changes.
LINKED := .venv/linked-$(shell find $(SOURCE) -type f -not -name '*.pyc' | sort | cksum | cut -d' ' -f1)

.PHONY: run dev test test-mysql bench image lint format

run: $(LINKED) ## Start the agent on SQLite
	@exec $(BIN)/spystats run

dev: .venv/dev $(LINKED) ## Install the project with its test tools

test: dev ## Run the tests, on a throwaway MariaDB
	$(BIN)/pytest -n 3 --dist worksteal $(ARGS)

test-mysql: dev ## Run the database tests on MySQL 8.4, which needs micromamba
	$(BIN)/pytest -n 3 --dist worksteal --server mysql $(ARGS)

bench: dev ## Run every benchmark
	$(BIN)/python -m benchmarks $(ARGS)

image: dev ## Build the container image with buildah, and try it
	scripts/check-image

lint: dev ## Check style, types and layers
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

format: dev
	$(BIN)/ruff check --fix-only --quiet .
	$(BIN)/ruff format --quiet .

$(BIN)/pip:
	@scripts/make-venv $(PYTHON) .venv

.venv/runtime: pyproject.toml constraints.txt | $(BIN)/pip
	@echo 'Installing spystats into .venv' >&2
	@$(PIP) 'setuptools>=77' --editable . $(QUIETLY)
	@rm -f .venv/linked-*; touch $@

.venv/dev: .venv/runtime
	@echo 'Installing the test tools into .venv' >&2
	@$(PIP) --editable '.[dev]' $(QUIETLY)
	@rm -f .venv/linked-*; touch $@

$(LINKED): .venv/runtime $(wildcard .venv/dev)
	@$(PIP) --no-deps --no-build-isolation --config-settings editable_mode=strict --editable . $(QUIETLY)
	@rm -f .venv/linked-*; touch $@
