PYTHON ?= python3
BIN := .venv/bin

.PHONY: run test bench lint reference

# ARGS go to Snakemake: make run ARGS="toy cells"
run: .venv/installed
	$(BIN)/flowsteer run $(ARGS)

test: .venv/installed-dev
	$(BIN)/pytest -q --numprocesses auto --dist loadfile $(ARGS)

bench: .venv/installed-bench
	$(BIN)/python -m benchmarks $(ARGS)

lint: .venv/installed-dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/snakefmt --check Snakefile rules
	$(BIN)/snakemake --lint --config tier=smoke

reference:
	rm -f $(filter-out %/README.md,$(wildcard results/reference/*.md))
	cp results/desk/tables/*.md results/desk/claims.csv results/reference/

.venv/installed: envs/requirements.txt pyproject.toml
	test -x $(BIN)/pip || $(PYTHON) -m venv .venv
	$(BIN)/pip install --requirement envs/requirements.txt --editable .
	touch $@

.venv/installed-dev: .venv/installed envs/requirements-dev.txt
	$(BIN)/pip install --requirement envs/requirements-dev.txt
	touch $@

.venv/installed-bench: .venv/installed-dev envs/requirements-bench.txt
	$(BIN)/pip install --requirement envs/requirements-bench.txt
	touch $@
