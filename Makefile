BIN := .venv/bin
# uv finds the Python of .python-version, or downloads it. Without a uv on PATH, a private one is used.
PRIVATE_UV := .tiergate/uv/bin/uv
UV := $(or $(shell command -v uv),$(PRIVATE_UV))

.PHONY: install demo test check bench wide quality chaos soak

install: .venv/installed

demo: install
	$(BIN)/tiergate demo

# Keep the files in order: xdist would start those with the most tests first, and leave the slow
# files of one test for the end.
test: install
	$(BIN)/pytest --numprocesses 2 --dist loadfile --no-loadscope-reorder

check: install
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	$(BIN)/mypy
	$(BIN)/lint-imports --no-cache

# CHATS, if given, is the directory of real chats that docs/benchmarks.md names.
bench: install .tiergate/peers/installed
	$(BIN)/python -m tests.bench.sale --peers-python .tiergate/peers/bin/python --chats '$(CHATS)'

wide: install
	$(BIN)/python -m tests.bench.wide

# DATA is a directory of the public sets that docs/benchmarks.md names.
quality: install
	$(BIN)/python tests/bench/routing.py $(DATA)
	$(BIN)/python tests/bench/cache.py $(DATA)

chaos: install
	$(BIN)/python -m tests.chaos.long_storm

soak: install
	$(BIN)/python -m tests.bench.soak

.tiergate/peers/installed: tests/bench/peers.txt .python-version | $(UV)
	$(UV) venv --quiet --clear $(@D)
	$(UV) pip install --python $(@D) --requirement $<
	touch $@

.venv/installed: pyproject.toml .python-version | $(UV)
	@echo 'Installing Tiergate and its dependencies into .venv...'
	$(UV) venv --quiet --clear .venv
	$(UV) pip install --quiet --python .venv --compile-bytecode --editable '.[dev]'
	touch $@

# Runs outside the checkout: inside it, pyenv's python3 fails unless pyenv has .python-version's.
$(PRIVATE_UV):
	cd / && python3 -m venv '$(CURDIR)/.tiergate/uv'
	.tiergate/uv/bin/python -m pip install --quiet uv
