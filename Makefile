PYTHON ?= python$(shell cat .python-version)
BIN := .venv/bin

.PHONY: setup demo docs lint quick test test-lowest

setup: .venv/installed

# The checks run on one known PyTorch. The package itself takes any from 2.11 to this one.
.venv/installed: pyproject.toml
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet torch==2.16.0
	$(BIN)/pip install --quiet --editable '.[dev]'
	touch $@

demo: setup
	$(BIN)/autoctr sample -o studies/synthetic.csv
	$(BIN)/autoctr search --dataset studies/synthetic.csv --refresh 1d --time-budget 60s
	$(BIN)/autoctr export studies/synthetic -o studies/synthetic-model
	$(BIN)/autoctr sample -o studies/synthetic-later.csv --seed 1
	$(BIN)/autoctr update studies/synthetic-model --dataset studies/synthetic-later.csv -o studies/synthetic-model

lint: setup
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

docs: setup
	$(BIN)/python -m autoctr.cli.reference > docs/commands.md

# The maths, the encoders and the search's rules: all that needs neither Ray nor a browser, and is quick.
quick: lint
	PYTHONDONTWRITEBYTECODE= $(BIN)/pytest --numprocesses 2 --quiet tests/model tests/data tests/training/test_metrics.py \
		tests/training/test_optimiser.py tests/study/test_evidence.py tests/study/test_winner.py

# The tests on the oldest release of each dependency that pyproject.toml allows.
test-lowest: setup
	$(BIN)/pip install --quiet uv
	$(BIN)/uv venv --quiet --clear --seed --python $(PYTHON) .venv-lowest
	$(BIN)/uv pip install --quiet --python .venv-lowest --resolution lowest-direct --editable '.[onnx]'
	$(BIN)/uv pip install --quiet --python .venv-lowest --editable '.[dev]'
	.venv-lowest/bin/pytest --numprocesses 2 --dist loadgroup

test: lint
	PYTHONDONTWRITEBYTECODE= $(BIN)/pytest --numprocesses 2 --dist loadgroup
