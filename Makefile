PYTHON ?= python3
BIN := .venv/bin

.PHONY: serve test lint bench openapi lock

serve: .venv/.requirements
	exec $(BIN)/cytodist serve $(ARGS)

test: .venv/.requirements-dev
	$(BIN)/python -c "from cytodist.warmup import warm_up; warm_up()"
	$(BIN)/pytest -n 2 --dist loadfile $(ARGS)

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
	uv pip compile -q --universal --python-version 3.11 --no-header --no-annotate --extra gates pyproject.toml -c requirements-dev.lock -o requirements.lock

$(BIN)/pip:
	$(PYTHON) -m venv .venv

.venv/.%: %.lock pyproject.toml | $(BIN)/pip
	$(BIN)/pip install --quiet --no-deps -r $<
	$(BIN)/pip install --quiet --no-deps --editable .
	touch $@
