PYTHON ?= python3
BIN := .venv/bin
GENERATORS := .venv/generators

.PHONY: serve test lint bench openapi lock

serve: .venv/.requirements
	exec $(BIN)/cytodist serve $(ARGS)

test: .venv/.requirements-dev $(GENERATORS)/.installed
	$(BIN)/python -c "from cytodist.warmup import warm_up; warm_up()"
	$(BIN)/pytest -n 2 --dist loadfile --no-loadscope-reorder $(ARGS)

lint: .venv/.requirements-dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy

bench: .venv/.requirements-dev
	$(BIN)/python -m benchmarks $(ARGS)

openapi: .venv/.requirements
	$(BIN)/python -c "import json, cytodist_service.app as a; print(json.dumps(a.openapi(), indent=1))" > openapi/openapi.json

# Needs uv.
lock:
	uv pip compile -q --universal --python-version 3.11 --no-header --no-annotate --extra dev pyproject.toml -o requirements-dev.lock
	uv pip compile -q --universal --python-version 3.11 --no-header --no-annotate --extra anndata --extra gates pyproject.toml -c requirements-dev.lock -o requirements.lock

# The tools that generate clients from the API's description. Without npm, the TypeScript test is skipped.
$(GENERATORS)/.installed: tests/clients/requirements.txt tests/clients/package.json | $(BIN)/pip
	$(PYTHON) -m venv $(GENERATORS)
	$(GENERATORS)/bin/pip install --quiet -r tests/clients/requirements.txt
	cp tests/clients/package.json $(GENERATORS)
	if command -v npm >/dev/null; then npm install --prefix $(GENERATORS) --no-package-lock --no-audit --no-fund; fi
	touch $@

$(BIN)/pip:
	$(PYTHON) -m venv .venv

.venv/.%: %.lock pyproject.toml | $(BIN)/pip
	$(BIN)/pip install --quiet --no-deps -r $<
	$(BIN)/pip install --quiet --no-deps --editable .
	touch $@
