PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin
# Without bytecode, each worker would compile every test again at each run.
PYTEST := PYTHONDONTWRITEBYTECODE= $(BIN)/pytest

.PHONY: run test test-all lint bench chaos fuzz mutants

run: $(VENV)/.run
	$(BIN)/channelkit start $(ARGS)

# Many tests wait for another process, so there are more workers than a small machine has cores.
test: $(VENV)/.light
	$(PYTEST) -n 6 --dist worksteal -m "not full" $(ARGS)

# With ARGS="-m full", only the tests that `make test` leaves out.
test-all: $(VENV)/.dev
	$(PYTEST) -n 4 --dist worksteal $(ARGS)

lint: $(VENV)/.dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/mypy examples tests/typing/api.py
	$(BIN)/lint-imports

bench: $(VENV)/.dev .tools/bun/receiver.ts
	$(BIN)/python -m devtools.bench $(ARGS)

chaos: $(VENV)/.dev
	$(BIN)/python -m devtools.chaos $(ARGS)

# mutmut takes a module's name from its path, so it runs in a folder of links where the package is at the top.
# It never deletes its copy of a test that was renamed or removed, so each run copies the tests afresh.
# TESTS (paths) and K (for pytest's -k) narrow the tests that it learns from and runs, which saves most of the time.
# SLACK_S is how much longer than usual a test may take: see tests/support/mutant_runs.py.
mutants: TESTS = tests/core tests/framework/test_core_policy.py tests/tasks tests/apps tests/incidents/test_on_call.py \
	tests/fakechat/test_access.py tests/fakechat/test_push.py tests/fakechat/test_sign_in*.py
mutants: $(VENV)/.dev
	$(BIN)/pip install --quiet -c constraints.txt mutmut
	mkdir -p .mutmut
	ln -sf ../channels/channelkit ../bridges/channelkit_bridges ../channels ../tests ../pyproject.toml .mutmut/
	rm -rf .mutmut/mutants/tests
	cd .mutmut && PYTEST_ADDOPTS="-o testpaths='$(TESTS)' -k '$(K)'" PYTHONDONTWRITEBYTECODE= \
		$(abspath $(BIN))/mutmut run $(ARGS)

fuzz: $(VENV)/.dev
	$(BIN)/pip install --quiet -c constraints.txt atheris
	$(BIN)/python -m devtools.fuzz $(ARGS)

.tools/bun/receiver.ts: devtools/bench/baselines/receiver.ts devtools/bench/baselines/package.json
	mkdir -p .tools/bun
	cp devtools/bench/baselines/package.json .tools/bun
	npm install --silent --prefix .tools/bun
	cp $< $@

# The accessibility check in the tests of the page.
.tools/axe:
	npm install --silent --prefix $@ axe-core@4.14.1

# Slack's description of its messages, and its emoji, for the tests.
.tools/slack:
	npm install --silent --ignore-scripts --prefix $@ @slack/types@3.4.0 emoji-datasource@16.0.0

# The released versions, for the tests of upgrades.
.tools/release-1: | $(VENV)/.dev
	$(BIN)/pip install --quiet --no-deps --target $@ "git+file://$(CURDIR)@000ead0"

.tools/release-2: | $(VENV)/.dev
	$(BIN)/pip install --quiet --no-deps --target $@ "git+file://$(CURDIR)@601f8a3"

# A real speech model for the tests. The converter needs PyTorch, so it has an environment of its own.
.tools/whisper-base:
	$(PYTHON) -m venv .tools/converter
	.tools/converter/bin/pip install --quiet -c constraints.txt torch transformers ctranslate2
	.tools/converter/bin/ct2-transformers-converter --model openai/whisper-base --output_dir $@.new --force \
	  --copy_files tokenizer.json preprocessor_config.json --quantization int8
	mv $@.new $@
	rm -rf .tools/converter

# GitHub's description of its API, for the tests of the github bridge.
.tools/octokit:
	npm install --silent --ignore-scripts --prefix $@ @octokit/openapi@24.0.0 || { rm -rf $@; exit 1; }

# A Matrix homeserver, for the tests of examples/matrix.py. It has its own environment, apart from our pins.
.tools/synapse:
	$(PYTHON) -m venv $@
	$@/bin/pip install --quiet matrix-synapse==1.163.2 || { rm -rf $@; exit 1; }

$(BIN)/python:
	$(PYTHON) -m venv $(VENV)

$(VENV)/.run: pyproject.toml constraints.txt | $(BIN)/python
	$(BIN)/pip install --quiet -c constraints.txt -e .
	touch $@

$(VENV)/.light: pyproject.toml constraints.txt | $(BIN)/python
	$(BIN)/pip install --quiet -c constraints.txt -e '.[dev-light]'
	touch $@ $(VENV)/.run

$(VENV)/.dev: pyproject.toml constraints.txt | $(BIN)/python
	$(BIN)/pip install --quiet -c constraints.txt -e '.[dev]'
	touch $@ $(VENV)/.light $(VENV)/.run
