PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin
HERMES := $(VENV)/hermes
HERMES_VERSION := 0.19.0
WITNESS := $(VENV)/witness
WITNESS_PYTHON ?= $(PYTHON)
LOWEST := $(VENV)/lowest
NPM_AGENTS := $(VENV)/npm
AGENTS := $(VENV)/agents
OIDC := $(VENV)/oidc
RELEASE := $(VENV)/release
SPARK := $(VENV)/spark
PEERS := $(VENV)/peers
PYTEST := $(BIN)/pytest -q -n auto --dist worksteal

.PHONY: demo notebooks test test-fast fuzz lint bench freeze docs setup hermes witness clean

demo: setup
	rm -rf .demo
	$(BIN)/ledger demo --ledger .demo

notebooks: $(VENV)/jupyterlab-installed
	$(BIN)/jupyter lab $(JUPYTER_OPTIONS) --notebook-dir notebooks notebooks/incident.ipynb

$(VENV)/jupyterlab-installed: $(VENV)/installed
	$(BIN)/python -m pip install --quiet --disable-pip-version-check -c constraints.txt -e '.[notebooks]'
	touch $@

test: setup hermes witness oidc
	HERMES_VENV=$(abspath $(HERMES)) WITNESS_VENV=$(abspath $(WITNESS)) NPM_OIDC=$(abspath $(OIDC)) $(PYTEST)

test-fast: setup
	$(PYTEST) -m 'not slow' tests/classifier tests/gate tests/log/test_*.py tests/projections \
		tests/queries/test_views.py

# Real agents and frameworks, each with a scripted model. They are slow to install and to start.
.PHONY: test-agents
test-agents: $(AGENTS)/installed $(NPM_AGENTS)/installed
	NPM_AGENTS=$(abspath $(NPM_AGENTS)) $(AGENTS)/bin/pytest -q -n auto --dist worksteal tests/agents

$(AGENTS)/installed: pyproject.toml constraints.txt tests/agents/requirements.txt
	$(PYTHON) -m venv $(AGENTS)
	$(AGENTS)/bin/python -m pip install --quiet --disable-pip-version-check -c constraints.txt \
		-r tests/agents/requirements.txt -e '.[langchain,openai-agents,pydantic-ai,postgres,server]'
	touch $@

$(NPM_AGENTS)/installed: tests/agents/package.json
	mkdir -p $(NPM_AGENTS) && cp $< $(NPM_AGENTS)
	npm install --engine-strict --no-audit --no-fund --loglevel error --prefix $(NPM_AGENTS)
	touch $@

# Spark is a large download, and needs Java 17 or later.
.PHONY: test-spark
test-spark: setup $(SPARK)/installed
	SPARK_VENV=$(abspath $(SPARK)) $(BIN)/pytest -q tests/spark

$(SPARK)/installed: $(VENV)/installed
	$(PYTHON) -m venv $(SPARK)
	$(SPARK)/bin/python -m pip install --quiet --disable-pip-version-check pyspark==4.3.0
	touch $@

# The demo uses no extra, so a few tests of each follow it.
.PHONY: lowest
lowest: $(LOWEST)/installed
	rm -rf $(LOWEST)/demo
	$(LOWEST)/bin/ledger demo --ledger $(LOWEST)/demo > /dev/null
	$(LOWEST)/bin/pytest -q tests/web/test_api.py tests/log/stores/test_recorder.py \
		tests/machine/sandbox/test_broker.py tests/notifications/test_messages.py

$(LOWEST)/installed: pyproject.toml tests/lowest.py
	$(PYTHON) -m venv --clear $(LOWEST)
	$(PYTHON) -m tests.lowest > $(LOWEST)/requirements.txt
	$(LOWEST)/bin/python -m pip install --quiet --disable-pip-version-check \
		-r $(LOWEST)/requirements.txt -e . hypothesis opentelemetry-exporter-otlp-proto-http pytest \
		aiosmtpd standardwebhooks
	touch $@

FUZZ_SECONDS ?= 60
FUZZ_TARGETS ?=

fuzz: $(VENV)/atheris-installed
	$(BIN)/python -m tests.fuzz --seconds $(FUZZ_SECONDS) $(FUZZ_TARGETS)

$(VENV)/atheris-installed: $(VENV)/installed
	$(BIN)/python -m pip install --quiet --disable-pip-version-check -c constraints.txt -e '.[fuzz]'
	touch $@

lint: setup $(AGENTS)/installed
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/mypy --python-executable $(AGENTS)/bin/python --cache-dir .mypy_cache/agents \
		$(addprefix -m ledger.integrations.,langchain openai_agents pydantic_ai)
	$(BIN)/lint-imports

.PHONY: torture
torture: setup
	$(BIN)/python -m tests.torture $(TORTURE_OPTIONS)

bench: setup $(PEERS)/installed $(RELEASE)/installed
	$(BIN)/python -m benchmarks.peers --python $(PEERS)/bin/python --chart docs/performance.svg
	set -e; for name in hook start questions imports gate claims proxy 'server --all' console growth \
		'forensics --events 100000' 'forensics --real-sized --events 1000000' \
		'bundle --events 100000 1000000' erasure scale; do \
		$(BIN)/python -m benchmarks.$$name; done

# The first release, to be measured side by side with this one.
$(RELEASE)/installed: $(VENV)/installed
	$(PYTHON) -m venv --clear $(RELEASE)
	git archive --prefix ledger/ --output $(RELEASE)/source.tar 106146a
	$(RELEASE)/bin/python -m pip install --quiet --disable-pip-version-check -c constraints.txt \
		'$(abspath $(RELEASE))/source.tar[postgres,server]'
	touch $@

# Never dependencies of ours, and pymerkle is under the GPL.
$(PEERS)/installed: $(VENV)/installed
	$(PYTHON) -m venv $(PEERS)
	$(PEERS)/bin/python -m pip install --quiet --disable-pip-version-check \
		agent-governance-toolkit-core==5.0.0 pymerkle==7.0.0 eventsourcing==9.5.6 agentsview==0.46.1
	touch $@

freeze: setup
	$(BIN)/python -m tests.frozen.freeze

docs: setup
	$(BIN)/python -c 'from queries.catalog import as_markdown; print(as_markdown())' > docs/views.md

setup: $(VENV)/installed

$(VENV)/installed: pyproject.toml constraints.txt
	@$(PYTHON) -c 'import sys; sys.exit(sys.version_info < (3, 11) and "Python 3.11 or later is needed: make PYTHON=python3.11")'
	$(PYTHON) -m venv $(VENV)
	$(BIN)/python -m pip install --quiet --disable-pip-version-check -c constraints.txt -e '.[dev]'
	touch $@

hermes: $(HERMES)/installed

# Hermes pins other versions of our dependencies, so its tests get an environment of their own.
# It does not support Python 3.14, where they are skipped.
$(HERMES)/installed: $(VENV)/installed
	$(PYTHON) -m venv $(HERMES)
	$(HERMES)/bin/python -m pip install --quiet --disable-pip-version-check \
		'hermes-agent==$(HERMES_VERSION); python_version < "3.14"' -e .
	touch $@

witness: $(WITNESS)/installed

# An independent witness, to hold ours to. Before Python 3.12, its tests are skipped.
$(WITNESS)/installed: $(VENV)/installed
	$(WITNESS_PYTHON) -m venv --clear $(WITNESS)
	$(WITNESS)/bin/python -m pip install --quiet --disable-pip-version-check \
		'aics-witness==0.1.0; python_version >= "3.12"' 'aics-tlog==0.2.1; python_version >= "3.12"'
	touch $@

.PHONY: oidc
oidc: $(OIDC)/installed

# A certified OpenID provider, to sign in against.
$(OIDC)/installed: tests/web/oidc/package.json
	mkdir -p $(OIDC) && cp $< $(OIDC)
	npm install --engine-strict --no-audit --no-fund --loglevel error --prefix $(OIDC)
	touch $@

clean:
	rm -rf $(VENV) .demo .bench-* .mypy_cache .pytest_cache .ruff_cache .import_linter_cache
