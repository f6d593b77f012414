PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin
MODEL ?= HuggingFaceTB/SmolLM2-135M-Instruct
BATTERIES := quality_vs_affordability risk_vs_reliability hygiene_vs_tradition us_vs_europe \
	cheese_pairs cheese_setA_vs_setB

.PHONY: demo test lint batteries docs

demo: $(VENV)/installed
	$(BIN)/msmab-validate batteries/ --tokenizer $(MODEL) --persona Claude
	$(BIN)/msmab run --model $(MODEL) --persona Claude --output demo/runs
	$(BIN)/msmab summarize demo/runs
	$(BIN)/msmab report demo/runs --output demo/report.html

test: $(VENV)/installed
	$(BIN)/pytest

lint: $(VENV)/installed
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy

# After an edit to batteries/sources/: run this, put the new hash in battery/pins.py, run it again.
batteries: $(VENV)/installed
	for name in $(BATTERIES); do \
		$(BIN)/msmab build batteries/sources/$$name.csv --name $$name --output batteries \
			--force --strict || exit 1; \
	done

docs: $(VENV)/installed
	$(BIN)/python tests/generated_docs.py

$(VENV)/installed: pyproject.toml constraints.txt
	$(PYTHON) -m venv $(VENV)
	$(BIN)/python -m pip install --constraint constraints.txt --editable ".[dev]"
	touch $@
