# The gpumap command: a program and two libraries that lie beside gpumap.so, and $(BUILD)/bin/gpumap.
# That is never at the top, where `.load ./gpumap` would take it for the extension.

COMMAND_FILES := $(addprefix $(BUILD)/,gpumap-shell gpumap-shell.so gpumap-sqlite.so gpumap.so)
LAUNCHER := $(patsubst %,$(BUILD)/ext/command/%.o,command files summary)
PRELOAD := $(patsubst %,$(BUILD)/ext/command/%.o,connections copies files loading log preload progress \
    statements unreached)

$(LAUNCHER) $(PRELOAD): | need-sqlite-headers

# Its last call must be a jump.
$(BUILD)/ext/command/loading.o: override CFLAGS += -O2 -fno-sanitize=all -fno-profile-arcs

$(BUILD)/gpumap-shell: $(LAUNCHER)
	$(call show,LINK,$@)
	$(LINK) -o $@ $^

$(BUILD)/gpumap-shell.so: $(PRELOAD)
	$(call show,LINK,$@)
	$(LINK) -shared -o $@ $^ -ldl -Wl,-soname,gpumap-shell.so,--no-undefined

# It has nothing but the names of two libraries. An empty one stands for SQLite's as it is linked.
$(BUILD)/gpumap-sqlite.so: $(BUILD)/gpumap-shell.so
	$(call show,LINK,$@)
	$(CC) -shared -nostdlib -o $@.empty -Wl,-soname,libsqlite3.so.0 -x c /dev/null
	$(CC) -shared -nostdlib -o $@ -Wl,--no-as-needed $< $@.empty
	rm $@.empty

command-files: $(COMMAND_FILES)

# Unlike the installed command, this one has the shell of .deps/ beside it.
$(BUILD)/bin/gpumap: | $(COMMAND_FILES)
	@mkdir -p $(@D)
	ln -sfr .deps/bin/sqlite3 $(BUILD)/sqlite3
	ln -sf ../gpumap-shell $@

# The extension is of use with no shell, so the build goes on if there is none to be had.
command: $(BUILD)/bin/gpumap
	@$(SQLITE3) -version >/dev/null 2>&1 || .ci/fetch sqlite-shell || true

.PHONY: command command-files
