PYTHON ?= python3
BIN := .venv/bin
PIP := $(BIN)/python -m pip install --quiet
PYTEST := $(BIN)/pytest -n 2

.PHONY: install demo test test-slow lint bench results lock docker-train

install: .venv/installed

.venv/installed: requirements.txt pyproject.toml
	$(PYTHON) -m venv .venv
	$(PIP) -r requirements.txt
	$(PIP) --no-deps -e .
	touch $@

.venv/installed-dev: .venv/installed requirements-dev.txt
	$(PIP) -r requirements-dev.txt
	touch $@

demo: .venv/installed
	$(BIN)/python train.py -m data=digits loss=ce,focal,logit_adjusted seed=0,1,2 logger=csv

test: .venv/installed-dev
	$(PYTEST) -m "not slow"

test-slow: .venv/installed-dev
	$(PYTEST) -m slow

lint: .venv/installed-dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

bench: .venv/installed-dev
	$(BIN)/python -m benchmarks $(ARGS)

results: .venv/installed
	$(BIN)/python -m benchmarks.results $(ARGS)

# Needs uv. Pins stay as they are unless ARGS says otherwise, as in ARGS="--upgrade-package wandb".
# torch chooses its own CUDA packages, so the files also install on macOS and Arm.
LOCK = uv pip compile --quiet --universal --python-version 3.11 --no-header --no-annotate pyproject.toml $(ARGS)
NO_CUDA = sed -i.bak -E '/^(nvidia-|cuda-|triton)/d' $(1) && rm $(1).bak
lock:
	$(LOCK) -o requirements.txt && $(call NO_CUDA,requirements.txt)
	$(LOCK) --extra dev -c requirements.txt -o requirements-dev.txt && $(call NO_CUDA,requirements-dev.txt)

SERVICE ?= gpu
DATA ?= data
COMPOSE ?= docker compose
HOST_USER ?= $(shell id -u):$(shell id -g)
DATA_FOLDER = $(DATA:~/%=$(HOME)/%)
# Docker would make missing folders as root, and Compose would look for a relative DATA in docker/.
docker-train:
	mkdir -p "$(DATA_FOLDER)" runs
	DATA="$$(CDPATH= cd "$(DATA_FOLDER)" && pwd)" HOST_USER=$(HOST_USER) \
		$(COMPOSE) -f docker/compose.yaml run --build --rm $(SERVICE) $(ARGS)
