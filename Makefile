# `make` builds ./gpumap.so and the command, build/bin/gpumap.
# Also: test, test-gpu, demo, bench, lint, deps, install, uninstall, clean.
#
#   NVCC=           build the CPU back end alone
#   CUDA_ARCHS=90   compile kernels for these GPUs only; the first also gets PTX, for any later one
#   SANITIZE=...    what -fsanitize gets; use it with a BUILD folder of its own

BUILD ?= build
NVCC ?= $(shell command -v nvcc || ls /usr/local/cuda/bin/nvcc 2>/dev/null)
CUDA_ARCHS ?= 75 80 90 $(patsubst sm_%,%,$(filter sm_100 sm_110 sm_120,$(shell $(NVCC) --list-gpu-code)))
CFLAGS ?= -O2 -g
NVCCFLAGS ?= -O3 -lineinfo

all: gpumap.so command

include .ci/deps.mk

WARNINGS := -Wall -Wextra -Wshadow -Wno-missing-field-initializers
SANITIZER := $(if $(SANITIZE),-fsanitize=$(SANITIZE) -fno-sanitize-recover=all)
C_OPTIONS = -std=c11 -D_GNU_SOURCE -I. -Iext $(DEPS_CFLAGS) $(WARNINGS)
COMPILE = $(CC) $(C_OPTIONS) -fPIC -fvisibility=hidden -MMD -MP $(SANITIZER) $(CPPFLAGS) $(CFLAGS)
LINK = $(CC) $(SANITIZER) $(LDFLAGS)
LIBS := -pthread -lm

ENGINE := $(patsubst %.c,$(BUILD)/%.o,$(wildcard gpu/*.c gpu/host/*.c))
EXTENSION := $(patsubst %.c,$(BUILD)/%.o,$(filter-out ext/shell/%,$(wildcard ext/*.c ext/*/*.c)))

ifneq ($(filter x86_64-%,$(shell $(CC) -dumpmachine)),)
ENGINE += $(patsubst %,$(BUILD)/gpu/host/%-avx2.o,rows bulk build)
endif

ifeq ($(NVCC),)
ENGINE += $(BUILD)/gpu/cuda/absent.o
else
ENGINE += $(patsubst %.cu,$(BUILD)/%.o,$(wildcard gpu/cuda/*.cu))
CUDA_HOME := $(dir $(realpath $(shell command -v $(NVCC))))..
LIBS += -L$(CUDA_HOME)/lib64 -L$(CUDA_HOME)/lib -lcudart_static -Wl,--as-needed -lstdc++ -ldl -lrt
COMPILE_CUDA = $(NVCC) -std=c++17 -I. $(DEPS_CFLAGS) -MMD -MP $(NVCCFLAGS) --threads 0 -Xfatbin -compress-all \
    -Xcompiler -fPIC,-fvisibility=hidden,-Wall \
    $(foreach arch,$(CUDA_ARCHS),-gencode arch=compute_$(arch),code=sm_$(arch)) \
    -gencode arch=compute_$(firstword $(CUDA_ARCHS)),code=compute_$(firstword $(CUDA_ARCHS))
endif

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
$(BUILD)/gpumap.so: $(EXTENSION) $(ENGINE) ext/exports.map $(BUILD)/nvcc
	$(if $(NVCC),,@echo "gpumap: no nvcc, so this build has the CPU back end only")
	$(LINK) -shared -o $@ $(filter %.o,$^) $(LIBS) -Wl,--version-script=ext/exports.map,-z,nodelete,-Bsymbolic

# Changes when nvcc comes or goes, so that whatever has a back end is linked again.
$(BUILD)/nvcc: FORCE
	@mkdir -p $(@D)
	@echo '$(NVCC)' | cmp -s - $@ || echo '$(NVCC)' > $@

# Assertions are only in what the tests link with, which is compiled again under checked/.
define C_RULES
$1/%.o: %.c
	@mkdir -p $$(@D)
	$$(COMPILE) $2 -c -o $$@ $$<

$1/%-avx2.o: %.c
	@mkdir -p $$(@D)
	$$(COMPILE) $2 -mavx2 -mbmi -mbmi2 -mlzcnt -DGM_AVX2 -c -o $$@ $$<
endef
$(eval $(call C_RULES,$(BUILD)/checked,))
$(eval $(call C_RULES,$(BUILD),-DNDEBUG))

$(BUILD)/%.o: %.cu
	@mkdir -p $(@D)
	$(COMPILE_CUDA) -DNDEBUG -c -o $@ $<

$(EXTENSION): | need-sqlite-headers

include ext/shell/shell.mk tests/tests.mk bench/bench.mk bench/kernels/kernels.mk ext/install.mk \
    .ci/lint.mk

demo test-programs: $(BUILD)/bin/gpumap

clean:
	rm -rf $(BUILD) gpumap.so libgpumap.a

-include $(shell find $(BUILD)/gpu $(BUILD)/ext $(BUILD)/checked $(BUILD)/tests $(BUILD)/bench -name '*.d' 2>/dev/null)

.PHONY: all clean FORCE
.SECONDARY:
.DELETE_ON_ERROR:
