PYTHON ?= python3
VENV := .venv
BIN := $(VENV)/bin
PYTEST := $(BIN)/pytest --quiet --numprocesses auto --maxprocesses 4
INSTALL := -m pip install --quiet --disable-pip-version-check --constraint constraints.txt

.PHONY: help demo check test test-ui lint test-mitm test-monitoring test-ray test-stacks test-agents test-traces test-agent-traces test-wheel constraints

help:
	@sed -n 's/^\([a-z-]*\):.*## /make \1: /p' Makefile

demo: $(VENV)/.core  ## find and fix a fault in a recording, with no model or network
	@$(BIN)/turntap demo

check: lint $(VENV)/.test  ## lint, and the tests that need no server or browser
	$(PYTEST) --quick

test: $(VENV)/.test  ## all tests that need no model or browser
	$(PYTEST)

test-ui: $(VENV)/.browser  ## the page of `turntap ui`, in the chromium on the PATH
	$(BIN)/pytest --quiet -m browser tests/viewer

lint: $(VENV)/.lint  ## style, types and the direction of imports
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

test-stacks: $(VENV)/.browser  ## tests on real Ollama and llama.cpp, which it installs (needs micromamba, chromium)
	$(BIN)/python scripts/stack.py install
	$(BIN)/python scripts/stack.py install --size granite
	$(BIN)/pytest --quiet -m stacks tests/real

test-agents: $(VENV)/.test  ## six real coding agents, which it installs, on a scripted server (needs micromamba)
	$(BIN)/python scripts/agents.py
	$(PYTEST) --dist worksteal -m agents tests/agents

test-mitm: $(VENV)/mitm/.ready  ## tests on real mitmproxy, in an environment of its own (needs micromamba)
	$(VENV)/mitm/bin/pytest --quiet -m mitm tests/proxy/test_mitm.py

test-monitoring: $(VENV)/.test  ## a real Prometheus and receiver of traces, which it installs (needs apt-get, micromamba)
	$(BIN)/python scripts/monitoring.py
	$(BIN)/pytest --quiet -m monitoring tests/metrics tests/otlp

test-ray: $(VENV)/.ray  ## tests on a real Ray cluster, on loopback
	$(BIN)/pytest --quiet -m ray tests/replay/engines/ray

test-traces: $(VENV)/.test  ## episode grouping, on the folder of harness traces in TURNTAP_TRACES
	$(if $(TURNTAP_TRACES),,$(error Name a folder of traces: make test-traces TURNTAP_TRACES=FOLDER))
	$(BIN)/pytest --quiet -m traces

test-agent-traces: $(VENV)/.test  ## diagnoses, on the folder of real agents' recordings in TURNTAP_AGENT_TRACES
	$(if $(TURNTAP_AGENT_TRACES),,$(error Name a folder of recordings: make test-agent-traces TURNTAP_AGENT_TRACES=FOLDER))
	$(BIN)/pytest --quiet -m agent_traces

test-wheel: $(BIN)/pip  ## the demo, from a wheel in a clean environment and another folder
	@set -eu; scratch=$$(mktemp -d); trap 'rm -rf "$$scratch"' EXIT; \
	$(BIN)/pip wheel --quiet --no-deps --wheel-dir "$$scratch" .; \
	$(PYTHON) -m venv "$$scratch/venv"; \
	"$$scratch/venv/bin/python" $(INSTALL) "$$scratch"/turntap-*.whl; \
	cd "$$scratch"; venv/bin/turntap demo

constraints:  ## pin the newest versions; run it with the oldest Python that is supported
	@set -eu; scratch=$$(mktemp -d); trap 'rm -rf "$$scratch"' EXIT; \
	$(PYTHON) -m venv "$$scratch"; \
	"$$scratch/bin/pip" install --quiet '.[test,lint,browser,ray]'; \
	pins=$$("$$scratch/bin/pip" list --format freeze --exclude turntap --exclude pip --exclude setuptools); \
	printf '%s\n' '# Written by `make constraints`.' "$$pins" >constraints.txt

$(BIN)/pip:
	@$(PYTHON) -c 'import sys; sys.exit(sys.version_info < (3, 11))' || \
		{ echo 'turntap needs Python 3.11 or newer. Name one: make PYTHON=python3.11' >&2; exit 2; }
	$(PYTHON) -m venv $(VENV)

# Each stamp is written last, so an interrupted install is done again.
$(VENV)/.core: pyproject.toml constraints.txt | $(BIN)/pip
	$(BIN)/python $(INSTALL) --editable .
	@touch $@

$(VENV)/.test $(VENV)/.lint: $(VENV)/.%: pyproject.toml constraints.txt | $(BIN)/pip
	$(BIN)/python $(INSTALL) --editable '.[$*]'
	@touch $@

# mitmproxy needs Python 3.12, and sets tight bounds that constraints.txt does not fit.
$(VENV)/mitm/.ready: pyproject.toml | $(BIN)/pip
	rm -rf $(VENV)/mitm
	micromamba create --quiet --yes --prefix $(abspath $(VENV)/mitm) --override-channels --channel conda-forge python=3.12 pip
	$(VENV)/mitm/bin/pip install --quiet --disable-pip-version-check --editable '.[mitm]' pytest pytest-timeout trustme
	@touch $@

$(VENV)/.browser $(VENV)/.ray: $(VENV)/.%: $(VENV)/.test
	$(BIN)/python $(INSTALL) --editable '.[$*]'
	@touch $@

# Two pips must not write to one environment at once.
.NOTPARALLEL:
