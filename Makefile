# The test oracle, PyRadiomics, builds only on Python 3.11, so that one is preferred.
PYTHON ?= $(shell python3.11 -c 'print("python3.11")' 2>/dev/null || echo python3)
BIN := .venv/bin
INSTALL := $(BIN)/python -m pip install --quiet --disable-pip-version-check --constraint constraints.txt
BENCHMARKS ?= $(patsubst tests/benchmarks/bench_%.py,%,$(wildcard tests/benchmarks/bench_*.py))

.PHONY: install demo test test-slow test-cluster test-platforms lint bench compliance docs pictures site

install: .venv/.installed

demo: .venv/.installed
	$(BIN)/radlake demo

test: .venv/.test-tools
	$(BIN)/python -m pytest

test-slow: .venv/.test-tools
	$(BIN)/python -m pytest -m slow

test-cluster: .venv/.test-tools
	$(BIN)/python -m pytest -m cluster

test-platforms: .venv/.test-tools .tools/spark-3.5 .tools/azurite
	$(BIN)/python -m pytest -m platforms

.tools/spark-3.5: | .venv/.installed
	$(BIN)/python -m pip install --quiet --disable-pip-version-check --target $@ 'pyspark==3.5.*'

.tools/azurite:
	npm install --silent --no-audit --no-fund --prefix $@ azurite@3.35.0

lint: .venv/.test-tools
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy

bench: .venv/.test-tools .venv-peers/.installed
	$(INSTALL) --no-deps combatlearn neuroHarmonize
	set -e; for name in $(BENCHMARKS); do $(BIN)/python -m tests.benchmarks.bench_$$name; done

compliance: .venv/.test-tools
	@$(BIN)/python -m tests.features.compliance

docs: .venv/.test-tools
	$(BIN)/python -m docs.generate

pictures: demo
	$(BIN)/python -m docs.generate.pictures radlake-demo

site: .venv/.installed
	$(INSTALL) --editable '.[site]'
	$(BIN)/zensical build --strict

.venv/.installed: pyproject.toml constraints.txt
	test -x $(BIN)/python || $(PYTHON) -m venv .venv
	$(INSTALL) --editable .
	touch $@

.venv/.test-tools: .venv/.installed
	$(INSTALL) --editable '.[test]'
	$(INSTALL) --no-build-isolation pyradiomics \
	  || echo "PyRadiomics did not build (it needs Python 3.11 and a C compiler): comparisons on real scans will skip."
	touch $@

PEERS_PYTHON ?= python3.12
# antspyx asks for an older SciPy than pictologics allows, and runs with the newer one.
.venv-peers/.installed: tests/benchmarks/peers.txt
	$(PEERS_PYTHON) -m venv .venv-peers && .venv-peers/bin/python -m pip install --quiet -r $< \
	  && .venv-peers/bin/python -m pip install --quiet --no-deps antspyx==0.6.3 && touch $@ \
	  || echo "The peers that need Python 3.12 are skipped; set PEERS_PYTHON to include them."
