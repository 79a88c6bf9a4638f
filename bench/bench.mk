# The demo, and the benchmarks at the level of SQL.
#
#   make bench BENCH='--group all'   passes flags to bench/run.py; see its --help
#   make bench-data                  only makes the data, which later runs reuse
#   make bench-chart BENCH_CSV=...   only draws the chart, from results measured anywhere

BENCH_CSV ?= $(BUILD)/bench/results.csv
BENCH_SVG ?= $(BUILD)/bench/chart.svg
# Some builds of Python cannot load extensions; a distribution's own can.
BENCH_PYTHON ?= $(shell python3 -c 'import sqlite3; sqlite3.Connection.load_extension' 2>/dev/null \
    && echo python3 || echo /usr/bin/python3)

RUN_BENCH = $(BENCH_PYTHON) bench/run.py --extension $(BUILD)/gpumap.so --shell '$(SQLITE3)' \
    --generator $(BUILD)/bench/generate --driver $(BUILD)/bench/driver --command $(BUILD)/gpumap-shell \
    --star $(BUILD)/bench/star --package $(BUILD)/bench/python --data $(BUILD)/bench/data \
    --csv $(BENCH_CSV) $(BENCH)
DRAW_CHART = $(BENCH_PYTHON) bench/chart.py $(BENCH_CSV) > $(BENCH_SVG)

BENCH_PROGRAMS := $(BUILD)/bench/generate $(BUILD)/bench/star $(BUILD)/bench/driver

$(patsubst %.c,$(BUILD)/%.o,$(wildcard bench/*.c)): | need-sqlite-headers

$(BUILD)/bench/generate: $(BUILD)/bench/answers.o
$(BENCH_PROGRAMS): %: %.o | need-sqlite-library
	$(call show,LINK,$@)
	$(LINK) -o $@ $^ $(DEPS_LDFLAGS) -lsqlite3 -ldl -pthread

bench bench-data: $(COMMAND_FILES) $(BENCH_PROGRAMS) | need-sqlite-shell

bench:
	@install -D -t $(BUILD)/bench/python/gpumap $(BUILD)/gpumap.so ext/python/gpumap/*.py
	$(RUN_BENCH)
	if grep -qE '^(tpch|ssb),' $(BENCH_CSV); then $(DRAW_CHART); fi

bench-data:
	$(RUN_BENCH) --generate-only

bench-chart:
	@mkdir -p $(dir $(BENCH_SVG))
	$(DRAW_CHART)

demo: $(BUILD)/gpumap.so $(BUILD)/bin/gpumap | need-sqlite-shell
	@bench/demo '$(SQLITE3)' $(BUILD)

.PHONY: bench bench-data bench-chart demo
