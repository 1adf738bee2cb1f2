BIN := .venv/bin
# uv finds or downloads the interpreter that .python-version names. Where uv is absent, pip installs it in .uv.
UV ?= $(or $(shell uv --version >/dev/null 2>&1 && command -v uv),.uv/bin/uv)
INSTALL = $(UV) pip install --quiet --system-certs --python $(BIN)/python --constraint constraints.txt

.PHONY: install ldap demo test lint bench viewers fhir-server models constraints

install: .venv/installed

.uv/bin/uv:
	@python3 -m venv .uv && .uv/bin/pip install --quiet uv || \
	    { echo "uv is missing, and python3 could not install it: see https://docs.astral.sh/uv/."; exit 1; }

.venv/installed: pyproject.toml constraints.txt .python-version | $(UV)
	@$(BIN)/python --version 2>/dev/null | grep -qF " $$(cat .python-version)." || \
	    $(UV) venv --quiet --system-certs --clear --seed .venv || \
	    { echo "Python $$(cat .python-version) is missing, and uv could not download it: install it, then run make again."; exit 1; }
	$(INSTALL) --editable '.[dev]'
	touch $@

# Adds directory sign-in, which is compiled against Debian's libldap-dev and libsasl2-dev.
ldap: install
	$(INSTALL) --editable '.[dev,ldap]'

# Pins the latest release of each library that pyproject.toml allows.
constraints: | $(UV)
	echo "# The releases that the tests run with. \`make constraints\` writes this file." > constraints.txt
	$(UV) pip compile --quiet --system-certs --extra dev --extra ldap --no-header --no-annotate pyproject.toml >> constraints.txt

demo: install
	$(BIN)/gbm-cds demo

test: install
	OMP_NUM_THREADS=1 $(BIN)/pytest --numprocesses 2 --dist loadgroup

lint: install
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

bench: install
	$(BIN)/python -m benchmarks

# The FHIR server and validator to which the tests send our bundles.
fhir-server: .venv/fhir-server/node_modules

.venv/fhir-server/node_modules:
	npm install --silent --prefix .venv/fhir-server $(foreach name,core definitions fhir-router,@medplum/$(name)@5.2.13)

# The viewers in which the tests open our results.
viewers: .venv/viewers/ohif .venv/viewers/microscopy

.venv/viewers/ohif: PACKAGE = @ohif/app@3.12.10
.venv/viewers/microscopy: PACKAGE = dicom-microscopy-viewer@0.48.24
.venv/viewers/%:
	mkdir -p $@.partial
	cd $@.partial && tar xzf "$$(npm pack --silent $(PACKAGE))" --strip-components 1
	mv $@.partial $@

# Trains every shipped model again, from the public data in DATA.
DATA ?= ../shared/data
models: install
	PATH="$(CURDIR)/$(BIN):$$PATH" recipes/shipped_models.sh $(DATA) build/models $(BRATS2023)
