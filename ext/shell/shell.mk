# The gpumap command: a program and a library that lie beside gpumap.so, and $(BUILD)/bin/gpumap.
# That is never at the top, where `.load ./gpumap` would take it for the extension.

COMMAND_FILES := $(addprefix $(BUILD)/,gpumap-shell gpumap-shell.so gpumap.so)
PRELOAD := $(addprefix $(BUILD)/ext/shell/,interrupts.o preload.o progress.o statements.o timing.o)

$(PRELOAD): | need-sqlite-headers

$(BUILD)/gpumap-shell: $(BUILD)/ext/shell/command.o
	$(call show,LINK,$@)
	$(LINK) -o $@ $^ -ldl

$(BUILD)/gpumap-shell.so: $(PRELOAD)
	$(call show,LINK,$@)
	$(LINK) -shared -o $@ $^ -ldl

command-files: $(COMMAND_FILES)

# Unlike the installed command, this one knows of the shell in .deps/.
$(BUILD)/bin/gpumap: ext/shell/shell.mk | $(COMMAND_FILES)
	@mkdir -p $(@D)
	printf '%s\n' '#!/bin/sh' 'here=$$(readlink -f "$$0") && here=$${here%/*}' \
	    'command -v sqlite3 >/dev/null || PATH=$$PATH:$$here/$(shell realpath -m --relative-to=$(@D) .deps/bin)' \
	    'exec "$$here/../gpumap-shell" "$$@"' > $@
	chmod +x $@

# The extension is of use with no shell, so the build goes on if there is none to be had.
command: $(BUILD)/bin/gpumap
	@$(SQLITE3) -version >/dev/null 2>&1 || .ci/fetch sqlite-shell || true

.PHONY: command command-files
