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
# sm_110 comes only with an ARM processor.
CUDA_ARCHS := $(or $(LOCAL_ARCHS),75 80 90 \
    $(filter 100 $(if $(filter x86_64-%,$(MAKE_HOST)),,110) 120,$(NVCC_ARCHS)))
IS_FOR_EVERY_GPU := $(if $(LOCAL_ARCHS),,yes)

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
CUDA_FILES := $(wildcard gpu/cuda/*.cu)
# CUB's headers take seconds for each file and each PTX. So a build for every GPU joins the files
# into three, which take about as long as each other.
ifdef IS_FOR_EVERY_GPU
JOINED_TO_hashtable := $(patsubst %,gpu/cuda/%.cu,binned_insert binned_probe build streams)
CUDA_UNITS := $(patsubst %,gpu/cuda/%.cu,tiles hashtable backend)
JOINED_TO_backend := $(filter-out $(CUDA_UNITS) $(JOINED_TO_hashtable),$(CUDA_FILES))
endif
ENGINE += $(patsubst %.cu,$(BUILD)/%.o,$(or $(CUDA_UNITS),$(CUDA_FILES)))
NVCC_PATH := $(realpath $(shell command -v $(NVCC)))
CUDA_HOME := $(dir $(NVCC_PATH))..
LIBS += -L$(CUDA_HOME)/lib64 -L$(CUDA_HOME)/lib -lcudart_static -Wl,--as-needed -lstdc++ -ldl -lrt
endif

# Much of nvcc's time goes on making PTX. So a build for every GPU makes the machine code for them
# all from the oldest's. Only the tuning of CUB's sorts and scans goes by that version, so the file
# that has those makes a second, for sm_90 and later. Nor has such a build the line numbers that
# profilers use.
ptx_for = $(if $(IS_FOR_EVERY_GPU),$(if $(filter 75 80,$1)$(filter tiles hashtable,$(notdir $*)),75,90),$1)
NVCCFLAGS ?= -O3 $(if $(IS_FOR_EVERY_GPU),,-lineinfo)
COMPILE_CUDA = $(NVCC) -std=c++17 -I. $(DEPS_CFLAGS) -MMD -MP $(NVCCFLAGS) --fmad=false --threads 0 -Xfatbin -compress-all \
    -Xcompiler -fPIC,-fvisibility=hidden,-Wall \
    $(foreach arch,$(CUDA_ARCHS),-gencode arch=compute_$(call ptx_for,$(arch)),code=sm_$(arch)) \
    -gencode arch=compute_$(firstword $(CUDA_ARCHS)),code=compute_$(firstword $(CUDA_ARCHS))

$(BUILD)/%.o: %.cu $(BUILD)/kernel-options
	@mkdir -p $(@D)
	$(call show,NVCC,$@ for $(addprefix sm_,$(CUDA_ARCHS)))
	$(COMPILE_CUDA) -DNDEBUG $(addprefix -include ,$(JOINED_TO_$(notdir $*))) -c -o $@ $<

# $(call record,WORDS): writes the shell's words to the target, unless it has them already.
record = @mkdir -p $(@D) && { echo $1 | cmp -s - $@ || echo $1 > $@; }

# Changes when nvcc comes or goes, so that whatever has a back end is linked again.
$(BUILD)/nvcc: FORCE
	$(call record,'$(NVCC_PATH)')

# Changes when the kernels must be compiled again. A build without nvcc leaves it, and them, alone.
$(BUILD)/kernel-options: FORCE
	$(call record,'$(NVCC_PATH)' $$($(NVCC) --version) $(CUDA_ARCHS) $(IS_FOR_EVERY_GPU) $(NVCCFLAGS))
