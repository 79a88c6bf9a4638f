#!/bin/bash
# The library as it ships, under limits on the process's memory. tests/run starts it in an empty
# folder, with the command as its argument, and reads the TAP that it prints.
set -u

if [[ $SQLITE3 == *asan* ]]; then
    echo 'ok 1 # SKIP AddressSanitizer reserves more addresses than any limit allows'
    exit
fi

sqlite3=$(command -v "${SQLITE3##* }")
library=${1%/bin/*}/gpumap.so
export GPUMAP_DEVICE=cpu GPUMAP_THREADS=8 HOME=$PWD

"$sqlite3" original.db "
    CREATE TABLE users(id INTEGER PRIMARY KEY, name TEXT);
    CREATE TABLE events(user_id INTEGER, name TEXT);
    INSERT INTO users SELECT value * 3, printf('%0300dx', value * 2) FROM generate_series(1, 10000);
    INSERT INTO events SELECT value, printf('%0300dx', value) FROM generate_series(1, 20000);" || exit

cat >script <<EOF
.load '$library'
PRAGMA journal_mode = MEMORY; PRAGMA cache_size = -16000; CREATE TEMP TABLE counts(name, n); BEGIN;
.once rewritten
SELECT gpumap_rewrite(column1) || ';' FROM (VALUES
    ('INSERT INTO counts SELECT name, count(*) FROM events
      WHERE user_id IN (SELECT id FROM users) GROUP BY name'),
    ('INSERT INTO counts SELECT name, 0 FROM events WHERE user_id NOT IN (SELECT id FROM users)'),
    ('DELETE FROM events WHERE name IN (SELECT name FROM users)'));
.read rewritten
SELECT changes(), count(*) FROM counts; ROLLBACK;
EOF

# finishes OPTION MEGABYTES REWRITE
finishes() {
    (ulimit "$1" $(($2 * 1024)) && GPUMAP_REWRITE=$3 "$sqlite3" -bail original.db) <script &>output
    [ "$(<output)" = $'memory\n10000|20000' ]
}

# Tries limits from a little over the least under which SQLite's way finishes.
finishes_where_sqlite_does() {
    local least=16 more
    until finishes "$1" $least never; do
        (((least += 8) < 256)) || { echo "# SQLite's way never finishes" && return 1; }
    done
    for more in 2 6 10 16 24 32 48 96; do
        finishes "$1" $((least + more)) always ||
            { echo "# under ulimit $1 of $((least + more)) MB: $(tail -n 1 output)" && return 1; }
    done
    [ "$(grep -cE "'gpumap_(rows|totals)_" rewritten)" = 3 ]
}

for option in -v -d; do
    finishes_where_sqlite_does $option || printf 'not '
    echo "ok - writes finish under ulimit $option"
done
