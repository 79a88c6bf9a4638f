DEPS_CFLAGS :=
DEPS_LDFLAGS :=
SQLITE3 ?= sqlite3
.PHONY: need-sqlite-headers need-sqlite-library need-sqlite-shell need-cmocka need-xxhash
