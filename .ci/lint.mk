# `make lint` checks every source, or only FILES="...", and reports all that it finds.
# Headers are checked for format alone, and for the rest through the files that include them.

FILES ?= $(wildcard $(shell git ls-files --cached --others --exclude-standard))
CLANG_FORMAT ?= clang-format
CLANG_TIDY ?= clang-tidy
# The files are compiled as for the suites, so a build in this folder need not compile them again.
LINT_BUILD ?= $(BUILD)/lint

LINT_NATIVE = $(filter %.c %.h %.cu %.cuh,$(FILES))
LINT_LIBRARY = $(filter-out ext/command/%,$(filter ext/%.c gpu/%.c,$(FILES)))
LINT_SHELL = $(filter ext/command/%.c,$(FILES))
LINT_C = $(filter %.c,$(FILES))
LINT_AVX2 = $(filter $(ENGINE:$(BUILD)/%=%),$(LINT_C:.c=-avx2.o))
LINT_OBJECTS = $(addprefix checked/,$(LINT_LIBRARY:.c=.o) $(LINT_AVX2)) \
    $(patsubst %.c,%.o,$(filter-out $(LINT_LIBRARY),$(LINT_C)))
LINT_TIDY = $(LINT_C:=.lint-tidy)
LINT_PYTHON = $(filter %.py,$(FILES))
LINT_TYPED = $(filter-out tests/%,$(LINT_PYTHON))

lint:
	@$(MAKE) --silent --keep-going --output-sync --no-print-directory \
	    $(if $(LINT_NATIVE),lint-format) $(if $(filter ext/% gpu/% %.h %.cuh,$(LINT_NATIVE)),lint-layers) \
	    $(if $(LINT_C),lint-cc) $(if $(LINT_LIBRARY)$(LINT_SHELL),lint-calls) \
	    $(if $(LINT_PYTHON),lint-ruff) $(if $(LINT_TYPED),lint-mypy) \
	    lint-tidy

lint-format:
	$(CLANG_FORMAT) --dry-run --Werror $(LINT_NATIVE)

# Always of the whole tree, since a cycle or a shared name has no one file.
lint-layers:
	.ci/layers

# Among FILES alone, as only those are compiled. The shell is a program of its own.
lint-calls: lint-cc
	$(if $(LINT_LIBRARY),.ci/calls $(LINT_BUILD)/checked $(LINT_LIBRARY))
	$(if $(LINT_SHELL),.ci/calls $(LINT_BUILD) $(LINT_SHELL))

lint-ruff: | need-python-tools
	$(VENV)/bin/ruff check --quiet $(LINT_PYTHON)
	$(VENV)/bin/ruff format --quiet --diff $(LINT_PYTHON)

lint-mypy: | need-python-tools
	$(VENV)/bin/mypy --no-error-summary $(LINT_TYPED)

# Optimised, since that is when the compiler finds overflows and uninitialised values.
lint-cc: | need-sqlite-headers need-cmocka need-xxhash
	$(MAKE) --always-make BUILD=$(LINT_BUILD) CFLAGS='-O2 -g1 -Werror' \
	    $(addprefix $(LINT_BUILD)/,$(LINT_OBJECTS))

lint-tidy: $(LINT_TIDY)

# The analyser follows a third as many steps through a function as it would, to save time.
TIDY_OPTIONS = $(C_OPTIONS) -fno-caret-diagnostics -Xclang -analyzer-config -Xclang max-nodes=75000
%.c.lint-tidy: FORCE | need-sqlite-headers need-cmocka need-xxhash
	$(CLANG_TIDY) --quiet $*.c -- $(TIDY_OPTIONS)
	$(if $(filter $*-avx2.o,$(LINT_AVX2)),$(CLANG_TIDY) --quiet $*.c -- $(TIDY_OPTIONS) $(AVX2))

# Whether all that includes SQLite's headers compiles with those that DEPS_CFLAGS names.
check-headers: | need-sqlite-headers need-xxhash
	$(CC) $(C_OPTIONS) -Werror -fsyntax-only $(wildcard ext/*.c ext/*/*.c)

.PHONY: check-headers lint lint-format lint-layers lint-cc lint-calls lint-ruff lint-mypy lint-tidy
