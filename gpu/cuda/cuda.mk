# Whether there are kernels, for which GPUs, and how they are compiled.

# What is built only to be run here needs kernels only for the GPUs that are here. Any other goal,
# such as `install` or a wheel's, may leave this host.
LOCAL_GOALS := all gpumap.so command demo test test-gpu test-programs test-python bench bench-data bench-kernels

ifeq ($(origin NVCC),undefined)
NVCC := $(shell command -v nvcc || ls /usr/local/cuda/bin/nvcc 2>/dev/null)
endif

ifneq ($(NVCC),)
ifndef CUDA_ARCHS
NVCC_ARCHS := $(patsubst sm_%,%,$(shell $(NVCC) --list-gpu-code))
ifeq ($(filter-out $(LOCAL_GOALS),$(MAKECMDGOALS)),)
LOCAL_ARCHS := $(filter $(NVCC_ARCHS),$(shell nvidia-smi --query-gpu=compute_cap --format=csv,noheader \
    2>/dev/null | awk '$$1 >= 7.5 { print $$1 * 10 }' | sort -nu))
endif
CUDA_ARCHS := $(or $(LOCAL_ARCHS),75 80 90 $(filter 100 110 120,$(NVCC_ARCHS)))

# With no GPU the demo does without kernels, but it does not take them out of a library that has them.
ifeq ($(MAKECMDGOALS)$(LOCAL_ARCHS),demo)
ifeq ($(shell grep -lsF .nv_fatbin $(BUILD)/gpumap.so),)
$(info gpumap: found no GPU to compile for, so the demo does not wait for nvcc. `make` adds the kernels.)
override NVCC :=
WITHOUT_NVCC :=
endif
endif
endif
endif

ifeq ($(NVCC),)
ENGINE += $(BUILD)/gpu/cuda/absent.o
WITHOUT_NVCC ?= echo 'gpumap: no nvcc, so this build has the CPU back end only'
else
ENGINE += $(patsubst %.cu,$(BUILD)/%.o,$(wildcard gpu/cuda/*.cu))
NVCC_PATH := $(realpath $(shell command -v $(NVCC)))
CUDA_HOME := $(dir $(NVCC_PATH))..
LIBS += -L$(CUDA_HOME)/lib64 -L$(CUDA_HOME)/lib -lcudart_static -Wl,--as-needed -lstdc++ -ldl -lrt
endif

NVCCFLAGS ?= -O3 -lineinfo
COMPILE_CUDA = $(NVCC) -std=c++17 -I. $(DEPS_CFLAGS) -MMD -MP $(NVCCFLAGS) --fmad=false --threads 0 -Xfatbin -compress-all \
    -Xcompiler -fPIC,-fvisibility=hidden,-Wall \
    $(foreach arch,$(CUDA_ARCHS),-gencode arch=compute_$(arch),code=sm_$(arch)) \
    -gencode arch=compute_$(firstword $(CUDA_ARCHS)),code=compute_$(firstword $(CUDA_ARCHS))

$(BUILD)/%.o: %.cu $(BUILD)/kernel-options
	@mkdir -p $(@D)
	$(call show,NVCC,$@ for $(addprefix sm_,$(CUDA_ARCHS)))
	$(COMPILE_CUDA) -DNDEBUG -c -o $@ $<

# $(call record,WORDS): writes the shell's words to the target, unless it has them already.
record = @mkdir -p $(@D) && { echo $1 | cmp -s - $@ || echo $1 > $@; }

# Changes when nvcc comes or goes, so that whatever has a back end is linked again.
$(BUILD)/nvcc: FORCE
	$(call record,'$(NVCC_PATH)')

# Changes when the kernels must be compiled again. A build without nvcc leaves it, and them, alone.
$(BUILD)/kernel-options: FORCE
	$(call record,'$(NVCC_PATH)' $$($(NVCC) --version) $(CUDA_ARCHS) $(NVCCFLAGS))
