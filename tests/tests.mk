# test        the cmocka suites, sql/tests, sql/examples and the SQL in the docs; see tests/run
# test-gpu    the same with GPUMAP_DEVICE=gpu, and the suites in CUDA
# test-tsan   the suites with threads under ThreadSanitizer
# test-controls  the freshness suite without each of the cache's rules in turn, which must fail
# test-fuzz   each libFuzzer target for FUZZ_SECONDS
# coverage    the branches of ext/ and the CPU engine that the C suites take, file by file
#
#   TESTS=...   only these source files

FUZZ_SECONDS ?= 5

ENGINE_SUITES := $(patsubst %.c,$(BUILD)/%,$(wildcard tests/engine/*_test.c)) \
    $(if $(NVCC),$(patsubst %.cu,$(BUILD)/%,$(wildcard tests/engine/*_test.cu)))
EXTENSION_SUITES := $(patsubst %.c,$(BUILD)/%,$(wildcard tests/extension/*_test.c))
FAULT_SUITE := $(BUILD)/tests/extension/faults_test
THREADED_SUITES := $(patsubst %,tests/extension/%_test.c,threads cache_sharing cache_stress)
FUZZERS := $(patsubst %.c,$(BUILD)/%,$(wildcard tests/fuzz/*_fuzz.c))

# The shell is not built with AddressSanitizer, whose runtime must be loaded first.
TEST_PRELOAD = $(if $(findstring address,$(SANITIZE)),env LD_PRELOAD=$(shell $(CC) -print-file-name=libasan.so))
RUN_TESTS = SQLITE3='$(TEST_PRELOAD) $(SQLITE3)' tests/run $(BUILD) $(TESTS)
LINK_TEST = $(LINK) -o $@ $(filter %.o,$^) $(DEPS_LDFLAGS)

SUITES := $(ENGINE_SUITES) $(EXTENSION_SUITES)
WANTED_SUITES := $(if $(TESTS),$(filter $(addprefix $(BUILD)/,$(basename $(TESTS))),$(SUITES)),$(SUITES))
# Programs that know nothing of gpumap, for tests/shell to give to the command.
PLAIN_PROGRAMS := $(addprefix $(BUILD)/tests/shell/,program loader own_sqlite.so)
WANTED_PROGRAMS := $(if $(filter tests/shell/%,$(or $(TESTS),tests/shell/)),$(PLAIN_PROGRAMS))
test-programs: $(BUILD)/gpumap.so $(WANTED_SUITES) $(WANTED_PROGRAMS) | need-sqlite-shell

test: test-programs
	@$(RUN_TESTS)

test-gpu: test-programs
	@GPUMAP_DEVICE=gpu $(RUN_TESTS)

# The engine's loops force their parts inline, and take several times as long to instrument so.
NO_FORCED_INLINING := -Dalways_inline=unused

test-tsan:
	$(MAKE) NVCC= SANITIZE=thread CPPFLAGS=$(NO_FORCED_INLINING) BUILD=$(BUILD)/tsan \
	    $(THREADED_SUITES:%.c=$(BUILD)/tsan/%)
	@GPUMAP_DEVICE=cpu tests/run $(BUILD)/tsan $(THREADED_SUITES)

test-fuzz:
	$(MAKE) NVCC= CC=clang CFLAGS='-O1 -g1' SANITIZE=address,undefined,fuzzer-no-link \
	    CPPFLAGS=$(NO_FORCED_INLINING) BUILD=$(BUILD)/fuzz fuzzers
	@GPUMAP_DEVICE=cpu FUZZ_SECONDS=$(FUZZ_SECONDS) tests/run $(BUILD)/fuzz tests/fuzz/*_fuzz.c

fuzzers: $(FUZZERS)

# Each run adds to the counts of earlier ones, for as long as the sources stay as they are. Nothing
# is inlined, or a branch would be counted once for each copy of it.
COVERED := $(BUILD)/coverage
COVERED_CFLAGS := -Og -g1 --coverage -fno-inline $(NO_FORCED_INLINING)
REPORT_BRANCHES = $(VENV)/bin/gcovr --json-add-tracefile $(COVERED)/counts.json --merge-lines \
    --txt-metric branch
coverage: | need-python-tools
	$(MAKE) NVCC= BUILD=$(COVERED) CFLAGS='$(COVERED_CFLAGS)' LDFLAGS=--coverage \
	    TESTS='$(or $(TESTS),$(wildcard tests/extension/*_test.c tests/engine/*_test.c))' test
	$(VENV)/bin/gcovr $(COVERED)/checked $(COVERED)/tests --filter ext/ --filter gpu/ \
	    --exclude-branches-by-pattern '.*\bassert\(.*' --merge-mode-functions merge-use-line-min \
	    --gcov-ignore-parse-errors all --json $(COVERED)/counts.json
	$(REPORT_BRANCHES) --html-details $(COVERED)/index.html
	$(REPORT_BRANCHES) --filter ext/ --txt -
	$(REPORT_BRANCHES) --filter gpu/ --txt -

$(ENGINE_SUITES): %: %.o $(BUILD)/tests/engine/support.o $(CHECKED_ENGINE) $(BUILD)/nvcc
	$(call show,LINK,$@)
	$(LINK_TEST) $(SUITE_LIBS) -lcmocka -lxxhash $(LIBS)

PIPELINE_PARTS := $(patsubst %.c,$(BUILD)/%.o,$(wildcard tests/engine/pipelines/*.c))
$(patsubst %,$(BUILD)/tests/engine/%_test,pipeline codes groups joins): $(PIPELINE_PARTS)

# It also loads the library, as an application that uses CUDA would.
$(BUILD)/tests/engine/device_test: SUITE_LIBS := -lsqlite3
$(BUILD)/tests/engine/device_test.o: | need-sqlite-headers need-sqlite-library

# It also hashes on the GPU, where there is one.
$(BUILD)/tests/engine/hash_test: $(if $(NVCC),$(BUILD)/tests/engine/digests.o)

$(filter-out $(FAULT_SUITE),$(EXTENSION_SUITES)): $(CHECKED_EXTENSION) $(CHECKED_ENGINE)
$(EXTENSION_SUITES): %: %.o $(addprefix $(BUILD)/tests/extension/,support.o oracle.o choices.o) $(BUILD)/nvcc
	$(call show,LINK,$@)
	$(LINK_TEST) -lsqlite3 -lcmocka -lxxhash $(LIBS)

STATEMENT_PARTS := $(patsubst %.c,$(BUILD)/%.o,$(wildcard tests/extension/statements/*.c))
$(filter $(BUILD)/tests/extension/rewrite_% %/statements_test %/reports_test %/queries_test,$(EXTENSION_SUITES)): $(STATEMENT_PARTS)

CACHE_PARTS := $(patsubst %.c,$(BUILD)/%.o,$(wildcard tests/extension/cache/*.c)) $(STATEMENT_PARTS)
$(filter $(BUILD)/tests/extension/cache_% %/wal_writes_test,$(EXTENSION_SUITES)): $(CACHE_PARTS)

OPERATION_PARTS := $(patsubst %.c,$(BUILD)/%.o,$(wildcard tests/extension/operations/*.c))
$(patsubst %,$(BUILD)/tests/extension/%_test,operations sums): $(OPERATION_PARTS)

PROGRAM_PARTS := $(patsubst %.c,$(BUILD)/%.o,$(wildcard tests/shell/program*.c))
$(PROGRAM_PARTS) $(BUILD)/tests/shell/loader.o $(BUILD)/tests/shell/own_sqlite.o: | need-sqlite-headers
$(BUILD)/tests/shell/program: $(PROGRAM_PARTS) | need-sqlite-library
	$(call show,LINK,$@)
	$(LINK_TEST) -lsqlite3 -pthread

$(BUILD)/tests/shell/loader: %: %.o
	$(call show,LINK,$@)
	$(LINK_TEST) -ldl '-Wl,-rpath,$$ORIGIN,--enable-new-dtags'

$(BUILD)/tests/shell/own_sqlite.so: %.so: %.o
	$(call show,LINK,$@)
	$(LINK_TEST) -shared

CONTROL_SUITE := tests/extension/cache_freshness_test
test-controls: $(BUILD)/$(CONTROL_SUITE)-control

# The target is the program that tests/controls links again for each rule.
$(BUILD)/$(CONTROL_SUITE)-control: $(BUILD)/$(CONTROL_SUITE) FORCE
	@GPUMAP_DEVICE=cpu tests/run $(BUILD) $(CONTROL_SUITE).c
	@GPUMAP_DEVICE=cpu COMPILE='$(COMPILE)' LINK='$(LINK)' tests/controls $(BUILD) $@ $<.o \
	    $(addprefix $(BUILD)/tests/extension/,support.o oracle.o choices.o) $(CACHE_PARTS) \
	    $(CHECKED_EXTENSION) $(CHECKED_ENGINE) $(DEPS_LDFLAGS) -lsqlite3 -lcmocka -lxxhash $(LIBS)

# Wrapped in a partial link, so that only gpumap's own calls fail, never the CUDA runtime's.
WRAPPED := malloc calloc realloc posix_memalign free pthread_create gm_host_backend gm_cuda_backend
$(FAULT_SUITE): $(BUILD)/tests/extension/fallible.o $(CUDA_OBJECTS)
$(BUILD)/tests/extension/fallible.o: $(BUILD)/tests/extension/inject.o $(CHECKED_EXTENSION) $(CHECKED_HOST)
	$(call show,LINK,$@)
	$(LD) -r -o $@ $^ $(addprefix --wrap=,$(WRAPPED))

$(FUZZERS): %: %.o $(BUILD)/tests/fuzz/support.o $(CHECKED_EXTENSION) $(CHECKED_ENGINE) | need-sqlite-library
	$(call show,LINK,$@)
	$(LINK_TEST) -fsanitize=fuzzer -lsqlite3 $(LIBS)

$(addsuffix .o,$(ENGINE_SUITES)) $(BUILD)/tests/engine/support.o $(PIPELINE_PARTS): | \
    need-cmocka need-xxhash
$(patsubst %.c,$(BUILD)/%.o,$(wildcard tests/extension/*.c tests/fuzz/*.c)) $(CACHE_PARTS) \
    $(OPERATION_PARTS): | need-cmocka need-xxhash need-sqlite-headers need-sqlite-library

.PHONY: test-programs test test-gpu test-tsan test-controls test-fuzz fuzzers coverage
