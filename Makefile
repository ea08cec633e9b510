PYTHON ?= python3
VENV ?= .venv
BIN = $(VENV)/bin

.PHONY: demo test test-kubelet bench lint docs

# The demo shows a real fault, so the scan must exit 1.
demo: $(VENV)/.product
	$(BIN)/cpuaudit scan --demo -o reports/example.html; test $$? = 1

test: $(VENV)/.test
	tests/install-servers.sh
	$(BIN)/pytest -q -n auto --maxprocesses 4 $(ARGS)

test-kubelet: $(VENV)/.test
	tests/install-servers.sh --guest
	$(BIN)/pytest -v -m kubelet tests/kubelet

bench: $(VENV)/.test
	tests/install-servers.sh
	$(BIN)/python -m compileall -q cpuaudit
	$(BIN)/python -m bench $(ARGS)

lint: $(VENV)/.lint
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

docs: $(VENV)/.product
	$(BIN)/python -c 'from cpuaudit.render.rule_docs import manual; print(manual(), end="")' > docs/rules.md

$(VENV)/.product: setup.cfg
	$(PYTHON) -m venv $(VENV)
	$(BIN)/python -m pip install -q 'pip>=21.3'
	$(BIN)/python -m pip install -q -e .
	$(BIN)/python -m compileall -q cpuaudit
	touch $@

$(VENV)/.test $(VENV)/.lint: $(VENV)/.%: $(VENV)/.product
	$(BIN)/python -m pip install -q -e '.[$*]'
	touch $@
