PYTHON ?= python3
VENV ?= .venv
# With EXTRAS=dev,torch the back-end tests also run on torch, which is a large download.
EXTRAS ?= dev
# On Windows an environment keeps its programs in Scripts.
BIN := $(VENV)/$(if $(or $(wildcard $(VENV)/Scripts),$(filter Windows_NT,$(OS))),Scripts,bin)
INSTALL := $(BIN)/python -m pip install --quiet --constraint constraints.txt --editable

# What `make versions` runs, and where it keeps its two environments.
TESTS ?= -n 2 --dist worksteal
VERSIONS ?= build/versions
# The newest releases of some libraries need a newer Python than the oldest one that is supported.
NEWEST_PYTHON ?= $(PYTHON)

.PHONY: demo test docs bench versions wheel lowest newest

demo: $(VENV)/.core
	$(BIN)/unmar demo -o unmar-demo --force

test: $(VENV)/.$(EXTRAS)
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports
	$(BIN)/pytest -q -n 2 --dist worksteal

docs: $(VENV)/.docs
	$(BIN)/sphinx-build --quiet --fail-on-warning --fresh-env docs docs/_build
	@echo "The manual is at docs/_build/index.html"

# ONLY names some of the benchmarks, as in: make bench ONLY="pcp noisy"
bench: $(VENV)/.bench
	$(BIN)/python -m benchmarks $(ONLY)

# The wheel, with the lowest versions that it allows and with the newest.
versions: lowest newest

wheel:
	rm -f $(VERSIONS)/*.whl
	$(PYTHON) -m pip wheel --quiet --no-deps --wheel-dir $(VERSIONS) .

# The oldest matplotlib calls pyparsing by names that it has since deprecated.
lowest: EXCUSED = -W ignore::pyparsing.PyparsingDeprecationWarning
lowest: wheel
	$(PYTHON) -m venv $(VERSIONS)/$@
	grep -oE '"[^"]+>=[0-9.]+"' pyproject.toml | sed -E 's/"//g; s/(\[.*\])?>=/==/' > $(VERSIONS)/floors.txt
	$(call test_wheel,--constraint $(VERSIONS)/floors.txt)

newest: wheel
	$(NEWEST_PYTHON) -m venv $(VERSIONS)/$@
	$(call test_wheel,--upgrade --upgrade-strategy eager)

define test_wheel
$(VERSIONS)/$@/$(notdir $(BIN))/python -m pip uninstall --quiet --yes unmar
$(VERSIONS)/$@/$(notdir $(BIN))/python -m pip install --quiet $(1) "$$(ls $(VERSIONS)/*.whl)[test]"
cd $(VERSIONS) && $@/$(notdir $(BIN))/unmar demo --force
$(VERSIONS)/$@/$(notdir $(BIN))/pytest -q -W error::DeprecationWarning -W error::FutureWarning $(EXCUSED) $(TESTS)
endef

$(VENV)/pyvenv.cfg:
	$(PYTHON) -m venv $(VENV)

$(VENV)/.core: pyproject.toml constraints.txt | $(VENV)/pyvenv.cfg
	$(INSTALL) .
	touch $@

$(VENV)/.$(EXTRAS) $(VENV)/.docs $(VENV)/.bench: $(VENV)/.%: pyproject.toml constraints.txt | $(VENV)/pyvenv.cfg
	$(INSTALL) ".[$*]"
	touch $@
