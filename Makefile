PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin

.PHONY: demo test lint

demo: $(VENV)/.installed
	mkdir -p build
	$(BIN)/ids-plugin demo --out build/demo.pcap
	$(BIN)/ids-plugin replay build/demo.pcap --report build/demo-report.html > build/demo-alerts.jsonl
	@echo "The alerts are in build/demo-alerts.jsonl. Open build/demo-report.html in a browser."

test: lint
	OMP_NUM_THREADS=1 OPENBLAS_NUM_THREADS=1 $(BIN)/pytest -n 2 --dist loadfile

# The bulk sink against a real OpenSearch, which the test starts on loopback and stops.
.PHONY: test-siem
test-siem: $(VENV)/.installed-dev
	test -d build/opensearch/libexec/opensearch || micromamba create -qy -p $(CURDIR)/build/opensearch -c conda-forge opensearch
	IDS_PLUGIN_OPENSEARCH=build/opensearch $(BIN)/pytest tests/sinks/test_opensearch.py

lint: $(VENV)/.installed-dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy

$(BIN)/pip:
	$(PYTHON) -m venv $(VENV)

$(VENV)/.installed: pyproject.toml | $(BIN)/pip
	$(BIN)/pip install --quiet --editable .
	touch $@

$(VENV)/.installed-dev: pyproject.toml | $(BIN)/pip
	$(BIN)/pip install --quiet --editable '.[dev]'
	touch $@ $(VENV)/.installed
