PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin
PIP_INSTALL := -m pip install --quiet --no-compile
OTHER_PYTHONS ?= 3.12 3.13 3.14
NEWEST_PYTHON ?= 3.14
NEWEST := build/python$(NEWEST_PYTHON)/venv
# The lowest versions of the dependencies have no wheels for later Pythons.
OLDEST := build/python3.11/venv
LOWEST := build/lowest
SLOW_TESTS := tests/definitions/test_limits.py tests/generator/test_build_faults.py \
    tests/generator/test_generated_code.py tests/runtime/test_load.py \
    tests/runtime/test_signals_in_kernels.py
OWN_TESTS := $(addprefix --ignore tests/,cuda gpu native packaging peers) \
    $(addprefix --ignore ,$(SLOW_TESTS))
JAX_TESTS := tests/peers/test_jax_*.py
# Between them, these use every dependency in every way that we do.
DEPENDENCY_TESTS := tests/definitions tests/nn tests/ops tests/profiler tests/runtime tests/tools \
    tests/generator/test_building.py tests/generator/test_new_project.py \
    tests/native/test_launcher_source.py \
    --ignore-glob "*/test_load.py" --ignore-glob "*/test_limits.py"
KERNEL_TESTS := tests/formulas tests/ops tests/recurrences tests/sparse/test_functors.py \
    tests/language/test_c_bodies.py tests/language/test_split.py tests/nn/test_layer_ops.py \
    tests/runtime/test_engine.py tests/runtime/test_in_place.py tests/runtime/test_operands.py \
    tests/runtime/test_stages.py tests/runtime/test_stage_services.py tests/indexed

RANDOM_TESTS := tests/formulas/test_random_formulas.py tests/indexed/test_random_formulas.py
# Python is not built with the sanitizer, so its library is preloaded; but not into the compiler.
SANITIZED = LD_PRELOAD="$$(gcc -print-file-name=libasan.so) $$(gcc -print-file-name=libstdc++.so)" \
    CC="env -u LD_PRELOAD gcc" CXX="env -u LD_PRELOAD g++" \
    GRADSMITH_CFLAGS="-O0 -fsanitize=address,undefined -fno-sanitize-recover=all" \
    ASAN_OPTIONS=detect_leaks=0:allocator_may_return_null=1 PYTHONMALLOC=malloc
# A machine with a GPU may have no network, so its own interpreter runs the checkout as it is.
SOURCES := $(addprefix $(CURDIR)/,api bridges cli codegen generated runtime standard)
ON_GPU = PYTHONPATH="$$(printf %s: $(SOURCES))$$PYTHONPATH" XLA_PYTHON_CLIENT_PREALLOCATE=false $(PYTHON)

# Many tests start Python anew, and would compile every module each time.
unexport PYTHONDONTWRITEBYTECODE

.PHONY: demo test test-lowest test-native test-newest test-packaging test-peers test-pythons
.PHONY: test-cuda test-gpu test-oldest-torch test-sanitized test-slow install lint fuzz generate check bench clean

# A checkout compiles the standard kernels on its first import, and -O1 keeps that short.
demo: export GRADSMITH_CFLAGS ?= -O1
demo: $(VENV)/.examples
	$(BIN)/gradsmith generate examples/digits/ops.yaml --out build/demo/digit_ops
	PYTHONPATH=build/demo $(BIN)/python examples/digits/train.py

test: $(VENV)/.test
	$(BIN)/pytest -n auto $(OWN_TESTS)

test-slow: $(VENV)/.test
	$(BIN)/pytest -n auto $(SLOW_TESTS)

# `make test` compiles indexed formulas without optimising, and draws other random ones.
test-native: $(VENV)/.test
	$(BIN)/pytest -n auto tests/native
	GRADSMITH_CFLAGS= RANDOM_FORMULAS=2:15 $(BIN)/pytest -n auto \
	    tests/indexed/test_language.py tests/indexed/test_random_formulas.py

test-sanitized: $(VENV)/.test
	$(SANITIZED) $(BIN)/pytest -n auto --capture=sys $(KERNEL_TESTS) \
	    -k "not (type_checker or nist or threads)"

# CUDA without a GPU: compiled by NVRTC, and run by the emulator.
test-cuda: $(VENV)/.test $(VENV)/.peers
	$(BIN)/pytest -n auto tests/cuda
	$(SANITIZED) RANDOM_FORMULAS=20:4 $(BIN)/pytest -n auto --capture=sys --device emulated-cuda \
	    tests/cuda/test_kernels.py $(RANDOM_TESTS) -k "not (threads or cover)"

test-gpu:
	$(ON_GPU) -m pytest -n 8 --device cuda tests/gpu tests/cuda/test_kernels.py \
	    tests/cuda/test_verify.py $(RANDOM_TESTS) -k "not threads"

test-packaging: $(VENV)/.test
	$(BIN)/pytest tests/packaging

test-peers: $(VENV)/.test $(VENV)/.peers
	$(BIN)/pytest -n auto --dist loadgroup tests/peers

# The newest Python, NumPy and JAX. The JAX tests fail if a kernel falls back to the callback.
test-newest: $(NEWEST)/.newest
	$(NEWEST)/bin/pytest -n auto --dist loadgroup $(DEPENDENCY_TESTS) $(JAX_TESTS)

# The lowest versions that pyproject.toml allows.
test-lowest: $(LOWEST)/.lowest
	$(LOWEST)/bin/pytest -n auto --dist loadgroup $(DEPENDENCY_TESTS) tests/peers/test_jax_ops.py

# It is a download of several gigabytes, since PyPI has only the build for CUDA.
test-oldest-torch: | $(OLDEST)/bin/python
	$(OLDEST)/bin/python -m venv build/oldest-torch
	build/oldest-torch/bin/python $(PIP_INSTALL) "torch==2.11.*" expecttest onnxruntime onnxscript \
	    --editable ".[jax,test]"
	build/oldest-torch/bin/pytest -n auto --dist loadgroup tests/peers/test_torch_*.py \
	    tests/peers/test_halves.py tests/peers/test_other_devices.py

test-pythons:
	set -e; for version in $(OTHER_PYTHONS); do \
	    $(MAKE) build/python$$version/venv/bin/python; \
	    $(MAKE) test test-slow VENV=build/python$$version/venv; \
	done

lint: $(VENV)/.test $(VENV)/.lint $(VENV)/.peers
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

# All that CI needs, in one run of pip.
install: | $(BIN)/python
	$(BIN)/python $(PIP_INSTALL) --editable ".[lint,peers,test]"
	touch $(addprefix $(VENV)/.,examples lint peers test)

fuzz: $(VENV)/.fuzz
	for parser in args output forward layout formula indexed lengths recurrence invoke file; do \
		$(BIN)/python tests/fuzz.py $$parser -max_total_time=60 || exit; \
	done

generate: $(VENV)/.examples
	$(BIN)/gradsmith generate

check: $(VENV)/.test
	$(BIN)/gradsmith generate --check
	$(BIN)/python tools/fit_coefficients.py --check
	$(BIN)/gradsmith verify --strict generated/gradsmith_ops
	$(BIN)/gradsmith generate examples/indexed/more_ops.yaml --out build/check/more_ops
	$(BIN)/gradsmith verify --strict build/check/more_ops
	$(BIN)/gradsmith generate examples/indexed/recurrences.yaml --out build/check/recurrences
	$(BIN)/gradsmith verify --strict build/check/recurrences

ifeq ($(firstword $(ONLY)),gpu)
bench:
	$(ON_GPU) -m benchmarks $(ONLY) --peers eager,compile
else
bench: $(VENV)/.examples $(VENV)/.bench
	$(BIN)/python -m benchmarks $(ONLY)
endif

clean:
	rm -rf $(VENV) build dist generated/gradsmith_ops/_build

$(BIN)/python:
	$(PYTHON) -m venv $(VENV)

# An interpreter on PATH is tried, not only looked for: pyenv has shims that do not run.
build/python%/venv/bin/python:
	@if python$* -c "import ensurepip" 2>/dev/null; then \
	    python$* -m venv build/python$*/venv; \
	elif command -v micromamba >/dev/null; then \
	    micromamba create --quiet --yes --prefix "$(CURDIR)/build/python$*/conda" \
	        --override-channels --channel conda-forge python=$* && \
	    build/python$*/conda/bin/python -m venv build/python$*/venv; \
	else \
	    echo "Put python$* or micromamba on PATH." >&2; exit 1; \
	fi

$(NEWEST)/.newest: pyproject.toml | $(NEWEST)/bin/python
	$(NEWEST)/bin/python $(PIP_INSTALL) --upgrade jax --editable ".[jax,test]"
	touch $@

$(LOWEST)/.lowest: pyproject.toml tools/lowest_versions.py | $(OLDEST)/bin/python
	$(OLDEST)/bin/python -m venv --clear $(LOWEST)
	$(LOWEST)/bin/python tools/lowest_versions.py > $(LOWEST)/constraints.txt
	$(LOWEST)/bin/python $(PIP_INSTALL) --constraint $(LOWEST)/constraints.txt \
	    --editable ".[jax,test]"
	touch $@

# One stamp for each extra of pyproject.toml.
$(VENV)/.%: pyproject.toml | $(BIN)/python
	$(BIN)/python $(PIP_INSTALL) --editable ".[$*]"
	touch $@
