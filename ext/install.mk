# The static library, `make install` and `make uninstall` (PREFIX, DESTDIR), and the tests of
# these and of the pip package.

PREFIX ?= /usr/local
BINDIR ?= $(PREFIX)/bin
LIBDIR ?= $(PREFIX)/lib
INCLUDEDIR ?= $(PREFIX)/include
OBJCOPY ?= objcopy

libgpumap.a: $(BUILD)/libgpumap.a FORCE
	@cmp -s $< $@ || cp $< $@

# One object, with the CUDA runtime inside and every name but the entry points made local, so that
# nothing clashes with the program's own code or with another extension. objcopy can make C++'s
# unique symbols local only after making them weak.
$(BUILD)/libgpumap.o: $(EXTENSION) $(ENGINE) $(BUILD)/nvcc
	$(call show,LINK,$@)
	$(CC) -r -nostdlib -Wl,--force-group-allocation -o $@ $(filter %.o,$^) \
	    $(filter -L% -lcudart_static,$(LIBS))
	$(OBJCOPY) $$(nm $@ | sed -n 's/.* u /--weaken-symbol=/p') $@
	$(OBJCOPY) --keep-global-symbol=sqlite3_gpumap_init --keep-global-symbol=gpumap_prepare \
	    --keep-global-symbol=gpumap_step $@

$(BUILD)/libgpumap.a: $(BUILD)/libgpumap.o
	$(call show,AR,$@)
	$(AR) rcs $@ $<

install: $(COMMAND_FILES) $(BUILD)/libgpumap.a
	$(call show,INSTALL,$(DESTDIR)$(PREFIX))
	install -D -m 755 -t '$(DESTDIR)$(LIBDIR)' $(COMMAND_FILES)
	install -d '$(DESTDIR)$(BINDIR)'
	ln -sfr '$(DESTDIR)$(LIBDIR)/gpumap-shell' '$(DESTDIR)$(BINDIR)/gpumap'
	install -D -m 644 -t '$(DESTDIR)$(LIBDIR)' $(BUILD)/libgpumap.a
	install -D -m 644 -t '$(DESTDIR)$(INCLUDEDIR)' ext/gpumap.h

uninstall:
	rm -f $(foreach file,$(notdir $(COMMAND_FILES)) libgpumap.a,'$(DESTDIR)$(LIBDIR)/$(file)') \
	    '$(DESTDIR)$(BINDIR)/gpumap' '$(DESTDIR)$(INCLUDEDIR)/gpumap.h'

# The package as a wheel would lay it out, around this build's library. Each driver has a process
# to itself, as APSW brings its own SQLite and gpumap serves only one.
TEST_PACKAGE = PYTHONPATH=$(abspath $(BUILD)/python) $(VENV)/bin/pytest -q
test-python: $(COMMAND_FILES) | need-python-tools
	install -D -t $(BUILD)/python/gpumap $^ ext/python/gpumap/*.py
	$(TEST_PACKAGE) tests/python/package -k 'not apsw'
	$(TEST_PACKAGE) tests/python/package -k apsw
	$(TEST_PACKAGE) tests/python/rewriting

test-install: $(COMMAND_FILES) $(BUILD)/libgpumap.a | need-python-tools need-sqlite-library need-sqlite-shell
	BUILD='$(BUILD)' NVCC='$(NVCC)' SQLITE3='$(SQLITE3)' $(VENV)/bin/pytest -q tests/python/install

.PHONY: install uninstall test-python test-install
