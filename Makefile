# make run, test, lint, bench or fuzz. Each sets up what it needs, in .venv and build/.

PYTHON ?= python3
VENV ?= .venv
BIN := $(abspath $(VENV))/bin
PIP := "$(BIN)/python" -m pip --disable-pip-version-check --quiet
INSTALL := $(PIP) install --constraint constraints.txt
SOURCES := CMakeLists.txt $(shell find ingest -type f ! -name '*.pyc')

# The commit whose programs and stored files must keep working.
RELEASE := ecc1e1b

.PHONY: run test lint bench fuzz clean
.NOTPARALLEL:

# The paths reach the shell as variables, so that spaces and quotes in them stay text.
export SRC DEST

# The tests start hundreds of processes, and without bytecode files each would compile the package again.
unexport PYTHONDONTWRITEBYTECODE

run: $(VENV)/installed $(if $(SRC),,build/sample)
	"$(BIN)/ingest" convert --engine ray $(if $(DEST),,--overwrite) -- "$${SRC:-build/sample}" "$${DEST:-build/parquet}"
	"$(BIN)/python" examples/first_stream.py "$${SRC:-build/sample}"

# With worksteal, each process starts on a run of neighbouring tests, which share fixtures, and then helps the others.
test: $(VENV)/installed $(VENV)/test-tools
	"$(BIN)/python" -m pytest -n logical --maxprocesses 8 --dist worksteal -m "not (thorough or slow or frameworks or tensorflow)"

lint: $(VENV)/lint-tools
	"$(BIN)/ruff" check
	"$(BIN)/ruff" format --check
	"$(BIN)/mypy"

bench: $(VENV)/installed $(VENV)/bench-tools build/peers/installed build/workloads
	"$(BIN)/python" benchmarks/speed.py build/workloads build/peers/bin/python --chart build/speed.png
	"$(BIN)/python" benchmarks/steps.py build/workloads
	"$(BIN)/python" benchmarks/serial_share.py build/workloads clicks raw --output torch
	"$(BIN)/python" benchmarks/parquet.py build/workloads build/peers/bin/python --only speed,peers,mixing

FUZZ_SECONDS ?= 600
FUZZERS ?= $(basename $(notdir $(wildcard fuzz/*.cpp)))
FUZZ_COMPILE := clang++ -std=c++17 -O1 -g -DINGEST_SANITIZE -fsanitize=fuzzer,address,undefined \
  -fno-sanitize-recover=all -Iingest/native
HEADERS := $(shell find ingest/native fuzz -name '*.h')
KERNEL_OBJECTS := $(patsubst %.cpp,build/fuzz/%.o,$(shell find ingest/native -name '*.cpp' ! -name '*bindings.cpp'))

fuzz: $(FUZZERS:%=build/fuzz/%) $(VENV)/installed $(VENV)/test-tools
	"$(BIN)/python" fuzz/seeds.py build/fuzz/inputs
	set -e; for name in $(FUZZERS); do \
	  build/fuzz/$$name -max_total_time=$(FUZZ_SECONDS) -timeout=20 -artifact_prefix=build/fuzz/ build/fuzz/inputs/$$name; \
	done

$(KERNEL_OBJECTS): build/fuzz/%.o: %.cpp $(HEADERS)
	mkdir -p $(@D)
	$(FUZZ_COMPILE) -c $< -o $@

build/fuzz/%: fuzz/%.cpp $(KERNEL_OBJECTS)
	$(FUZZ_COMPILE) $^ -o $@

# The tools that build the kernel are installed beside the package's dependencies. In the throwaway environment that
# pip would give them, their paths would change each time, and the whole kernel would be compiled again.
$(VENV)/dependencies: pyproject.toml constraints.txt
	@$(PYTHON) -c 'import sys; sys.exit(sys.version_info < (3, 11) and "ingest needs Python 3.11 or later: pass PYTHON=...")'
	test -x "$(BIN)/python" || $(PYTHON) -m venv $(VENV)
	@echo "Installing ingest's dependencies in $(VENV), which takes about a minute"
	@"$(BIN)/python" -c 'import tomllib; toml = tomllib.load(open("pyproject.toml", "rb")); \
	  print(*toml["build-system"]["requires"], *toml["project"]["dependencies"], sep="\n")' >$@.txt
	$(INSTALL) --requirement $@.txt cmake ninja
	touch $@

$(VENV)/installed: $(VENV)/dependencies $(SOURCES)
	@echo "Building ingest, which takes a minute or two the first time"
	rm -rf build/wheel
	$(PIP) wheel --no-deps --no-build-isolation --config-settings build-dir=build/cmake --wheel-dir build/wheel .
	$(PIP) install --no-deps --force-reinstall build/wheel/*.whl
	touch $@

$(VENV)/%-tools: requirements/%.txt $(VENV)/dependencies
	$(INSTALL) --requirement $<
	touch $@

build/release: | $(VENV)/dependencies
	rm -rf $@.source $@.unfinished
	mkdir -p $@.source
	git archive --output $@.source/all.tar $(RELEASE)
	tar -xf $@.source/all.tar -C $@.source
	$(PIP) install --no-deps --target $@.unfinished ./$@.source
	rm -r $@.source
	mv $@.unfinished $@

build/sample: | $(VENV)/installed
	"$(BIN)/python" examples/make_sample.py $@

build/workloads: | $(VENV)/installed
	"$(BIN)/python" benchmarks/workloads.py $@.unfinished
	mv $@.unfinished $@

build/peers/installed: requirements/peers.txt
	$(PYTHON) -m venv build/peers
	build/peers/bin/python -m pip --disable-pip-version-check install --quiet --requirement $<
	touch $@

clean:
	rm -rf build $(VENV)
