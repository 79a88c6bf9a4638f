# `make bench-kernels`: the engine's hash table, sort and scan.
# KERNEL_FLAGS picks cases; see main.c.

KERNEL_BENCH := $(patsubst %.c,$(BUILD)/%.o,$(wildcard bench/kernels/*.c)) \
    $(if $(NVCC),$(BUILD)/bench/kernels/cuda.o)

$(BUILD)/bench/kernels/main.o: CPPFLAGS += $(if $(NVCC),-DBENCH_CUDA)
$(BUILD)/bench/kernels/main.o: $(BUILD)/nvcc

$(BUILD)/kernel-bench: $(KERNEL_BENCH) $(ENGINE)
	$(call show,LINK,$@)
	$(LINK) -o $@ $^ $(LIBS)

bench-kernels: $(BUILD)/kernel-bench
	$< --csv $(BUILD)/kernels.csv $(KERNEL_FLAGS)

.PHONY: bench-kernels
