# `make demo` and `make test` set up all that they need in .venv.
# To use an environment of your own instead: make test PYTHON=python3

VENV := .venv
PYTHON ?= $(VENV)/bin/python
ifeq ($(PYTHON),$(VENV)/bin/python)
EXAMPLES := $(VENV)/has-examples
DEV := $(VENV)/has-dev
endif

# What this machine needs besides: NVIDIA's libraries for its GPU, or a C++ compiler.
comma := ,
EXTRAS := $(if $(wildcard /dev/nvidiactl),$(comma)cuda)$(if $(shell command -v c++),,$(comma)cpu)

# The tests that `make sanitize` runs under each tool.
SAMPLE ?= tests/tools/test_catalogue.py

.PHONY: demo test lint sanitize conformance

demo: $(EXAMPLES)
	$(PYTHON) examples/quantize_colors.py $(if $(PHOTO),"$(PHOTO)")

test: $(DEV)
	$(PYTHON) -m pytest -q -n auto --dist worksteal $(ARGS)

lint: $(DEV)
	$(PYTHON) -m ruff check .
	$(PYTHON) -m ruff format --check .
	$(PYTHON) -m mypy
	$(PYTHON) -c "from importlinter.cli import lint_imports_command as run; run()"

# The standard's own suite, on the default device. ARRAY_API_TESTS names a checkout of
# data-apis/array-api-tests with its submodule.
conformance: $(DEV)
	@test -d "$(ARRAY_API_TESTS)/array-api/spec" || { echo "Set ARRAY_API_TESTS to a checkout of" \
		"data-apis/array-api-tests, cloned with --recurse-submodules." >&2; exit 1; }
	$(if $(DEV),$(PYTHON) -m pip install --quiet -r "$(ARRAY_API_TESTS)/requirements.txt")
	python=$$($(PYTHON) -c "import sys; print(sys.executable)") && cd "$(ARRAY_API_TESTS)" && \
		PYTHONPATH="$(CURDIR):$$PYTHONPATH" ARRAY_API_TESTS_MODULE=rocarray \
		ARRAY_API_TESTS_VERSION=2025.12 "$$python" -m pytest array_api_tests -q -n auto \
		--dist worksteal --max-examples 20 --disable-deadline --derandomize $(ARGS)

# NVIDIA only. Without the pool, every array has an allocation of its exact size.
# initcheck misses some writes by cuBLAS and cuSOLVER, and would blame the copies of their results.
sanitize: $(DEV)
	for tool in memcheck racecheck synccheck "initcheck --check-api-memory-access no"; do \
		ROCARRAY_POOL=0 compute-sanitizer --tool $$tool --error-exitcode 1 \
			$(PYTHON) -m pytest -q --devices cuda:0 $(SAMPLE) || exit; \
	done

$(VENV)/has-%: pyproject.toml
	test -x $(VENV)/bin/pip || python3 -m venv $(VENV)
	$(VENV)/bin/pip install --quiet --editable ".[$*$(EXTRAS)]"
	touch $@
