# `make lint` checks every source, or only FILES="...", and reports all that it finds.
# Headers are checked for format alone, and for the rest through the files that include them.

FILES ?= $(wildcard $(shell git ls-files --cached --others --exclude-standard))
CLANG_FORMAT ?= clang-format
CLANG_TIDY ?= clang-tidy

LINT_NATIVE = $(filter %.c %.h %.cu %.cuh,$(FILES))
LINT_LIBRARY = $(filter-out ext/shell/%,$(filter ext/%.c gpu/%.c,$(FILES)))
LINT_SHELL = $(filter ext/shell/%.c,$(FILES))
LINT_PYTHON = $(filter %.py,$(FILES))
LINT_TYPED = $(filter-out tests/%,$(LINT_PYTHON))

lint:
	@$(MAKE) --silent --keep-going --output-sync --no-print-directory \
	    $(if $(LINT_NATIVE),lint-format) $(if $(filter ext/% gpu/% %.h %.cuh,$(LINT_NATIVE)),lint-layers) \
	    $(if $(LINT_LIBRARY)$(LINT_SHELL),lint-calls) \
	    $(if $(LINT_PYTHON),lint-ruff) $(if $(LINT_TYPED),lint-mypy) \
	    $(foreach tool,cc tidy,$(addsuffix .lint-$(tool),$(filter %.c,$(FILES)))) FORCE

lint-format:
	$(CLANG_FORMAT) --dry-run --Werror $(LINT_NATIVE)

# Always of the whole tree, since a cycle or a shared name has no one file.
lint-layers:
	.ci/layers

# Among FILES alone, as only those are compiled. The shell is a program of its own.
lint-calls: $(addsuffix .lint-cc,$(LINT_LIBRARY) $(LINT_SHELL))
	$(if $(LINT_LIBRARY),.ci/calls $(BUILD)/lint $(LINT_LIBRARY))
	$(if $(LINT_SHELL),.ci/calls $(BUILD)/lint $(LINT_SHELL))

lint-ruff: | need-python-tools
	$(VENV)/bin/ruff check --quiet $(LINT_PYTHON)
	$(VENV)/bin/ruff format --quiet --diff $(LINT_PYTHON)

lint-mypy: | need-python-tools
	$(VENV)/bin/mypy --no-error-summary $(LINT_TYPED)

# Optimised, since that is when the compiler finds overflows and uninitialised values.
%.c.lint-cc: FORCE | need-sqlite-headers need-cmocka need-xxhash
	mkdir -p $(BUILD)/lint/$(*D)
	$(CC) $(C_OPTIONS) -Werror -O2 -c -o $(BUILD)/lint/$*.o $*.c

%.c.lint-tidy: FORCE | need-sqlite-headers need-cmocka need-xxhash
	$(CLANG_TIDY) --quiet $*.c -- $(C_OPTIONS) -fno-caret-diagnostics
	$(if $(filter $(BUILD)/$*-avx2.o,$(ENGINE)),$(CLANG_TIDY) --quiet $*.c -- $(C_OPTIONS) $(AVX2) -fno-caret-diagnostics)

.PHONY: lint lint-format lint-layers lint-calls lint-ruff lint-mypy
