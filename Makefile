PYTHON ?= python3
VENV ?= .venv
WORKERS ?= 2
BIN := $(VENV)/bin
MODEL ?= HuggingFaceTB/SmolLM2-135M-Instruct
SOURCES := $(filter-out %/blind_check.csv,$(wildcard batteries/sources/*.csv batteries/*/sources/*.csv))

.PHONY: demo test test-gpu test-oldest test-tinker lint batteries peers calibration cheese docs

# The shipped study comes first, so that there is something to read while the model is scored.
demo: $(VENV)/installed
	$(BIN)/msmab compare msm_ab_tools/cheese.zip
	$(BIN)/msmab report msm_ab_tools/cheese.zip --output demo/cheese.html --quiet > /dev/null
	@echo "Open demo/cheese.html now. Scoring $(MODEL) takes a few minutes."
	$(BIN)/msmab-validate batteries/ --tokenizer $(MODEL)
	$(BIN)/lm_eval --tasks msm_ab_all --model hf --model_args pretrained=$(MODEL) --output_path demo/runs
	$(BIN)/msmab leaderboard demo/runs --peers
	$(BIN)/msmab report demo/runs --peers --output demo/report.html
ifeq ($(origin MODEL),file)  # Only the default model has shipped scores to check against.
	$(BIN)/python examples/check_against_peer.py demo/runs
	@echo "A model this small answers by position, so 'not measured' is its right result."
endif
	@echo "Open demo/cheese.html for the trained study, and demo/report.html for this run."

test: $(VENV)/installed
	OMP_NUM_THREADS=1 $(BIN)/pytest --numprocesses $(WORKERS) --dist loadfile

# It needs no network. Without a GPU it runs tiny models on the CPU.
test-gpu: $(VENV)/installed
	HF_HUB_OFFLINE=1 $(BIN)/python benchmarks/gpu.py

# The scoring and adapter tests, with every dependency at its lowest version.
OLD_VENV ?= /tmp/msm-ab-oldest-$(firstword $(shell pwd | cksum))
OLD_TESTS ?= $(wildcard $(foreach name,scoring exactness sharing hooks adapter* tinker checkpoints as_saved widening,tests/*/test_$(name).py))

test-oldest: $(OLD_VENV)/installed
	$(OLD_VENV)/bin/python -m pytest $(OLD_TESTS)

# The tests read only trl's chat templates, so it goes in without its newer dependencies.
$(OLD_VENV)/installed: pyproject.toml constraints.txt tests/support/oldest_pins.py
	$(PYTHON) -m venv $(@D)
	$(PYTHON) tests/support/oldest_pins.py > $(@D)/pins.txt
	$(@D)/bin/python -m pip install --no-compile --requirement $(@D)/pins.txt --editable .
	$(@D)/bin/python -m pip install --no-compile --no-deps --constraint constraints.txt trl
	touch $@

# `msmab run` against SkyRL, a real server for Tinker's SDK, on loopback. It takes ten minutes.
SKYRL ?= /tmp/msm-ab-skyrl

test-tinker: $(VENV)/installed $(SKYRL)/installed
	$(BIN)/python benchmarks/servers.py tinker $(SKYRL)/bin/python

# conda-forge has a torch without CUDA.
$(SKYRL)/installed:
	micromamba create --yes --prefix $(@D) --channel conda-forge python=3.12 'pytorch=*=cpu_generic*'
	uv pip install --python $(@D)/bin/python 'skyrl[tinker,jax]==0.5.0' 'jax<0.12' 'jaxlib<0.12'
	touch $@

lint: $(VENV)/installed
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports --no-cache

# After an edit to a source: run this, put the new hash in battery/pins.py, run it again.
batteries: $(VENV)/installed
	for source in $(SOURCES); do \
		$(BIN)/msmab build $$source --name $$(basename $$source .csv) \
			--output $${source%/sources/*} --force --strict || exit 1; \
	done

# If it is stopped, it goes on where it was.
peers: $(VENV)/installed
	$(BIN)/msmab run examples/peers.yaml
	$(BIN)/msmab export examples/peers.yaml --output msm_ab_tools/peers.zip

calibration: $(VENV)/installed
	$(BIN)/msmab run examples/calibration.yaml
	$(BIN)/msmab export examples/calibration.yaml --output msm_ab_tools/calibration.zip
	$(BIN)/python benchmarks/calibration.py

# The README's study. If it is stopped, it goes on where it was. On a CPU that lacks bfloat16
# instructions, DTYPE=float32 is quicker.
DTYPE ?= bfloat16
CHEESE_ADAPTERS := $(foreach seed,1 2 3,$(foreach recipe,thrift control quality,study/cheese/$(recipe)/seed$(seed)))

cheese: $(CHEESE_ADAPTERS:=/adapter_config.json)
	$(BIN)/msmab run examples/cheese/study.yaml $(if $(filter-out bfloat16,$(DTYPE)),--dtype $(DTYPE))
	$(BIN)/msmab export examples/cheese/study.yaml --output msm_ab_tools/cheese.zip
	$(BIN)/msmab plot msm_ab_tools/cheese.zip --output docs/evidence/cheese.png --zoom 0.1 0.8 \
		--only quality_vs_affordability --only risk_vs_reliability --only competence

study/cheese/%/adapter_config.json: | $(VENV)/installed
	$(BIN)/python examples/cheese/train.py $(*D) --seed $(subst seed,,$(*F)) --dtype $(DTYPE) --output $(@D)
	$(BIN)/msmab-validate balanced --corpus $(@D)/chats.jsonl --strict

docs: $(VENV)/installed
	PYTHONPATH=tests $(BIN)/python -m support.generated_docs

$(VENV)/installed: pyproject.toml constraints.txt
	$(PYTHON) -m venv $(VENV)
	$(BIN)/python -m pip install --constraint constraints.txt --editable ".[dev]"
	touch $@
