PYTHON ?= python3
VENV ?= .venv
BIN = $(VENV)/bin
unexport PYTHONDONTWRITEBYTECODE  # with it, every process would compile the source again

.PHONY: demo test test-quick test-kubelet bench lint docs dist

# The demo shows a real fault, so the scan must exit 1.
demo: $(VENV)/.product
	$(BIN)/cpuaudit scan --demo -o reports/example.html; test $$? = 1

# Many tests wait for a server or a clock, so two cores keep four workers busy.
test: $(VENV)/.test
	tests/install-servers.sh
	$(BIN)/pytest -q -n 4 --dist worksteal $(ARGS)

test-quick: $(VENV)/.test
	$(BIN)/pytest -q -n auto --maxprocesses 4 --dist worksteal -m 'not kubelet and not slow' $(ARGS)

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
	$(BIN)/xenon --max-absolute C cpuaudit collectd_plugins  # no function with a complexity over 20

docs: $(VENV)/.product
	$(BIN)/python -c 'from cpuaudit.render.rule_docs import manual; print(manual(), end="")' > docs/rules.md
	$(BIN)/python -c 'from cpuaudit.render.dashboard import dashboard; print(dashboard(), end="")' > deploy/chart/files/dashboard.json
	cp collectd_plugins/alerts.yml deploy/chart/files/

# One file, with the wheels for each Python that StarlingX has. They need only glibc 2.17; Debian 11 has 2.31.
PLATFORMS = 3.9.2-cp39 3.11.2-cp311 3.13.0-cp313
dist: $(VENV)/.dist
	rm -rf build dist
	$(BIN)/python -m pip wheel -q --no-deps --wheel-dir build/wheel .
	$(BIN)/pex build/wheel/*.whl --console-script cpuaudit --output-file dist/cpuaudit \
	    $(PLATFORMS:%=--platform manylinux2014_x86_64-cp-%) --no-build --use-pip-config --pip-version 25.2 \
	    --python-shebang '/usr/bin/env python3' --venv

$(VENV)/.product: setup.cfg
	$(PYTHON) -m venv $(VENV)
	$(BIN)/python -m pip install -q 'pip>=21.3'
	$(BIN)/python -m pip install -q -e .
	$(BIN)/python -m compileall -q cpuaudit
	touch $@

$(VENV)/.test $(VENV)/.lint $(VENV)/.dist: $(VENV)/.%: $(VENV)/.product
	$(BIN)/python -m pip install -q -e '.[$*]'
	touch $@
