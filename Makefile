# `make` builds ./gpumap.so and the command, build/bin/gpumap.
# Also: test, test-gpu, coverage, demo, bench, lint, deps, install, uninstall, clean.
#
#   NVCC=           build the CPU back end alone
#   CUDA_ARCHS=90   compile kernels for these GPUs only; the first also gets PTX, for any later one
#   SANITIZE=...    what -fsanitize gets; use it with a BUILD folder of its own
#   ASSERTIONS=1    give the library the assertions that the suites have, and compile it only once
#   V=1             show each command in full

BUILD ?= build
CFLAGS ?= -O2 -g1

# A single goal gets every core, unless there is a -j. Several are made in order, as in `make test
# install`. Before make 4.4, only the environment shows a -j that came from there.
ifeq ($(word 2,$(MAKECMDGOALS))$(filter -j% --jobs%,$(MAKEFLAGS) $(shell printenv MAKEFLAGS)),)
MAKEFLAGS += -j$(shell nproc)
endif
ifneq ($(filter clean,$(MAKECMDGOALS)),)
.NOTPARALLEL:
endif

# $(call show,TOOL,FILE): the line that stands for a recipe's commands. `make -s` shows neither.
ifneq ($(V),1)
.SILENT:
show = $(if $(findstring s,$(firstword -$(MAKEFLAGS))),,printf '  %-7s %s\n' $1 '$2')
endif

all: gpumap.so command

include .ci/deps.mk

WARNINGS := -Wall -Wextra -Wshadow -Wno-missing-field-initializers
SANITIZER := $(if $(SANITIZE),-fsanitize=$(SANITIZE) -fno-sanitize-recover=all)
C_OPTIONS = -std=c11 -ffp-contract=off -D_GNU_SOURCE -I. -Iext $(DEPS_CFLAGS) $(WARNINGS)
COMPILE = $(CC) $(C_OPTIONS) -fPIC -fvisibility=hidden -MMD -MP $(SANITIZER) $(CPPFLAGS) $(CFLAGS)
LINK = $(CC) $(SANITIZER) $(LDFLAGS)
LIBS := -pthread -lm
AVX2 := -mavx2 -mbmi -mbmi2 -mlzcnt -ftree-vectorize -DGM_AVX2

ENGINE := $(patsubst %.c,$(BUILD)/%.o,$(wildcard gpu/*.c gpu/host/*.c))
EXTENSION := $(patsubst %.c,$(BUILD)/%.o,$(filter-out ext/command/%,$(wildcard ext/*.c ext/*/*.c)))

ifneq ($(filter x86_64-%,$(shell $(CC) -dumpmachine)),)
ENGINE += $(patsubst %,$(BUILD)/gpu/host/%-avx2.o,rows scalars grouping bulk build)
endif

%/gpu/host/append.o: override CFLAGS += -ftree-vectorize

include gpu/cuda/cuda.mk

# The suites and fuzzers link with objects that have their assertions. The CUDA files have none.
CUDA_OBJECTS := $(filter $(BUILD)/gpu/cuda/%,$(ENGINE))
CHECKED_HOST := $(patsubst $(BUILD)/%,$(BUILD)/checked/%,$(filter-out $(CUDA_OBJECTS),$(ENGINE)))
CHECKED_ENGINE := $(CHECKED_HOST) $(CUDA_OBJECTS)
CHECKED_EXTENSION := $(patsubst $(BUILD)/%,$(BUILD)/checked/%,$(EXTENSION))
LIBRARY := $(if $(ASSERTIONS),$(CHECKED_EXTENSION) $(CHECKED_ENGINE),$(EXTENSION) $(ENGINE))

# Copied, so that the one at the top is always the last built.
gpumap.so: $(BUILD)/gpumap.so FORCE
	@cmp -s $< $@ || install $< $@

# The demo and the tests leave ./gpumap.so too, unless theirs is a build that no user would load:
# one in a folder of its own, with a sanitizer, or for another processor.
processor = $(firstword $(subst -, ,$1))
ifeq ($(BUILD)$(SANITIZE) $(call processor,$(shell $(CC) -dumpmachine)),build $(call processor,$(MAKE_HOST)))
demo test test-gpu: gpumap.so
endif

# CUDA cannot be unloaded, hence nodelete. With -Bsymbolic, each copy in a process runs its own code.
$(BUILD)/gpumap.so: $(LIBRARY) ext/exports.map $(BUILD)/nvcc
	@$(WITHOUT_NVCC)
	$(call show,LINK,$@)
	$(LINK) -shared -o $@ $(filter %.o,$^) $(LIBS) -Wl,--version-script=ext/exports.map,-z,nodelete,-Bsymbolic

# Assertions are only in what the tests link with, which is compiled again under checked/.
define C_RULES
$1/%.o: %.c
	@mkdir -p $$(@D)
	$$(call show,CC,$$@)
	$$(COMPILE) $2 -c -o $$@ $$<

$1/%-avx2.o: %.c
	@mkdir -p $$(@D)
	$$(call show,CC,$$@)
	$$(COMPILE) $2 $(AVX2) -c -o $$@ $$<
endef
$(eval $(call C_RULES,$(BUILD)/checked,))
$(eval $(call C_RULES,$(BUILD),-DNDEBUG))

$(EXTENSION) $(CHECKED_EXTENSION): | need-sqlite-headers

include ext/command/command.mk tests/tests.mk bench/bench.mk bench/kernels/kernels.mk ext/install.mk \
    .ci/lint.mk

demo test-programs: $(BUILD)/bin/gpumap

clean:
	rm -rf $(BUILD) gpumap.so libgpumap.a

-include $(shell find $(BUILD)/gpu $(BUILD)/ext $(BUILD)/checked $(BUILD)/tests $(BUILD)/bench -name '*.d' 2>/dev/null)

.PHONY: all clean FORCE
.SECONDARY:
.DELETE_ON_ERROR:
