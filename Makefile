PYTHON ?= python3
BIN := .venv/bin
PACKAGES := api models controllers synthesis identification onboard simulation cli data
export OMP_NUM_THREADS := 1
export OPENBLAS_NUM_THREADS := 1

.PHONY: demo test lint bench install FORCE

demo: .venv/installed
	$(BIN)/intervalq demo --out out

test: install
	$(BIN)/pytest --numprocesses auto --maxprocesses 4 --dist loadfile

lint: install
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy -p intervalq

# Each script prints a table. One that fails does not keep the others from running.
bench: .venv/peers
	@status=0; for script in $(sort $(filter-out benchmarks/_%,$(wildcard benchmarks/*.py))); do \
		printf '\n## %s\n\n' $$script; $(BIN)/python $$script || status=1; \
	done; exit $$status

install: .venv/extras

INSTALL = $(BIN)/pip install --quiet --disable-pip-version-check --constraint constraints.txt \
	--config-settings editable_mode=strict --editable

$(BIN)/pip:
	@$(PYTHON) -c 'import sys; sys.exit(sys.version_info < (3, 11) and "Python 3.11+ is needed: make PYTHON=python3.11")'
	$(PYTHON) -m venv .venv

# A strict editable install links each file, so it is redone whenever this list of the files changes.
.venv/files: FORCE | $(BIN)/pip
	@find $(PACKAGES) -type f ! -path '*/__pycache__/*' ! -name '.*' | sort > $@.new
	@if cmp -s $@.new $@; then rm $@.new; else mv $@.new $@; fi

.venv/installed: .venv/files pyproject.toml constraints.txt
	$(INSTALL) .
	@touch $@

.venv/extras: .venv/files pyproject.toml constraints.txt
	$(INSTALL) '.[dev,jobqueue,control,gymnasium,jsbsim,px4,ardupilot]'
	@touch .venv/installed $@

.venv/peers: .venv/extras
	$(INSTALL) '.[peers]'
	@touch $@
