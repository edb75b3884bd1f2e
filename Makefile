# Every target sets up what it needs in .venv. The machine needs Python 3.11 or later, and make.
PYTHON ?= python3
BIN := .venv/bin
READY := .venv/.installed

.PHONY: install demo test test-slow test-long test-install test-corpus lint format docs docs-preview soak fuzz bench protos pins

install: $(READY)

$(BIN)/uv:
	test -x $(BIN)/python || $(PYTHON) -m venv .venv
	$(BIN)/python -m pip install --quiet uv

$(READY): pyproject.toml requirements-dev.txt | $(BIN)/uv
	$(BIN)/uv pip install --quiet --python .venv --compile-bytecode \
		--requirements requirements-dev.txt --editable .
	touch $@

demo: $(READY)
	$(BIN)/hornbill serve --demo $(ARGS)

test: $(READY)
	$(BIN)/pytest -n 2 --dist loadfile -m "not slow and not long" $(ARGS)

test-slow: $(READY) build/kserve
	old=$${HORNBILL_TEST_TF28:-$$(scripts/old_tensorflow.sh $(BIN)/uv)} && \
		HORNBILL_TEST_TF28=$$old $(BIN)/pytest -n 2 --dist loadfile -m "slow and not long" $(ARGS)

test-long: $(READY)
	$(BIN)/pytest -n 2 --dist loadfile -m long $(ARGS)

# Only its schemas are read, so none of its dependencies is installed.
build/kserve: | $(BIN)/uv
	$(BIN)/uv pip install --quiet --python $(BIN)/python --python-version 3.11 --no-deps \
		--target $@ kserve==0.21.0

# Other people's models, with the answers of their own libraries. They are not in this repository.
CORPUS ?= ../shared/corpus
EVERY ?= 1
test-corpus: $(READY)
	$(BIN)/python scripts/check_corpus.py $(CORPUS) $(EVERY)

test-install: $(READY)
	$(BIN)/python scripts/check_install.py
	$(BIN)/python -m scripts.check_image

lint: $(READY)
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	$(BIN)/mypy
	$(BIN)/lint-imports --no-logo

format: $(READY)
	$(BIN)/ruff format
	$(BIN)/ruff check --fix

docs: $(READY)
	$(BIN)/zensical build --strict --clean
	$(BIN)/python scripts/check_site.py build/site

docs-preview: $(READY)
	$(BIN)/zensical serve $(ARGS)

soak: $(READY)
	$(BIN)/python -m soak $(ARGS)

fuzz: $(READY)
	$(BIN)/python -m fuzz $(ARGS)

# Needs wrk and h2load: apt-get install wrk nghttp2-client
bench: $(READY)
	$(BIN)/uv pip install --quiet --python .venv --constraints requirements-dev.txt --group bench
	$(BIN)/python -m benchmarks $(ARGS)

PROTOS := src/hornbill/protocol/protos
protos: | $(BIN)/uv
	$(BIN)/uv tool run --from grpcio-tools python -m grpc_tools.protoc --include_imports \
		--proto_path $(PROTOS) --descriptor_set_out $(PROTOS)/descriptors.binpb $(PROTOS)/*.proto

# Keeps the pins that still fit; ARGS=--upgrade moves them all.
pins: | $(BIN)/uv
	$(BIN)/uv pip compile pyproject.toml --group dev --universal --python-version 3.11 \
		--no-header --no-annotate --quiet --output-file requirements-dev.txt $(ARGS)
