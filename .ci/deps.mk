# What the build and the tests need besides a compiler. A need-* target accepts what the system
# has and otherwise unpacks it into .deps/; `make deps` unpacks it all, for a host with no network.
# To use another SQLite, override DEPS_CFLAGS, DEPS_LDFLAGS and SQLITE3.

DEPS_CFLAGS = -isystem .deps/include
# The run path leads from the target being linked, so that the tree can move. Expand it in recipes.
DEPS_LDFLAGS = -L.deps/lib -Wl,-rpath,'$$ORIGIN/$(shell realpath -m --relative-to=$(or $(@D),.) .deps/lib)'
SQLITE3 ?= $(or $(shell command -v sqlite3),$(CURDIR)/.deps/bin/sqlite3)

# $(call links,HEADER,LIBRARY): whether a program can include the one and link with the other.
links = echo 'int main(void) { return 0; }' | \
    $(CC) $(DEPS_CFLAGS) -include $1 -x c - -o /dev/null $(DEPS_LDFLAGS) -l$2

need-sqlite-headers: PROBE = $(CC) $(DEPS_CFLAGS) -include sqlite3ext.h -fsyntax-only -x c /dev/null
need-sqlite-library: PROBE = $(call links,sqlite3.h,sqlite3)
need-sqlite-shell: PROBE = $(SQLITE3) -version
need-cmocka: PROBE = $(call links,stdarg.h -include stddef.h -include setjmp.h -include cmocka.h,cmocka)
need-xxhash: PROBE = $(call links,xxhash.h,xxhash)

NEEDS := need-sqlite-headers need-sqlite-library need-sqlite-shell need-cmocka need-xxhash

$(NEEDS): need-%:
	@{ $(PROBE); } >/dev/null 2>&1 || .ci/fetch $*

deps:
	@.ci/fetch sqlite-library sqlite-shell cmocka xxhash

.PHONY: deps $(NEEDS)

# The Python tests and linters have an environment of their own, too large for .deps/. It is made
# from the distribution's Python because many others cannot load SQLite extensions.
VENV ?= .venv
VENV_PYTHON ?= /usr/bin/python3

need-python-tools: $(VENV)/requirements.txt

$(VENV)/requirements.txt: .ci/requirements.txt
	$(call show,PIP,$(VENV))
	$(VENV_PYTHON) -m venv $(VENV)
	echo '*' > $(VENV)/.gitignore
	$(VENV)/bin/pip install --quiet --requirement $<
	cp $< $@

.PHONY: need-python-tools
