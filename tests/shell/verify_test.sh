#!/bin/bash
# --verify and --report, through the shell. tests/run starts it in an empty folder, with the command
# as its argument.
set -u
source "${0%/*}/tap.sh"

sqlite3=$(command -v "${SQLITE3##* }")
gpumap=$1
export GPUMAP_SQLITE3=$sqlite3 HOME=$PWD ASAN_OPTIONS=verify_asan_link_order=0:detect_leaks=0

TOTALS='SELECT k, sum(v) FROM t GROUP BY k'
JOINED='FROM t JOIN names USING (k)'
UNGUARDED='.dbconfig defensive off' # or a newer shell refuses writable_schema and journal_mode = OFF

"$sqlite3" original.db "
    CREATE TABLE t(k INTEGER, v INTEGER, price REAL);
    WITH n(i) AS (VALUES (1) UNION ALL SELECT i + 1 FROM n LIMIT 100000)
    INSERT INTO t SELECT i % 3, i, i % 1000 / 100.0 FROM n;
    CREATE TABLE names(k INTEGER PRIMARY KEY, name TEXT);
    INSERT INTO names VALUES (0, 'none'), (1, 'one');
    CREATE TABLE sums(k, total);
    CREATE TABLE copies(k PRIMARY KEY, total) WITHOUT ROWID;" || exit

# A row is changed behind an index's back. SQLite reads the index, and gpumap the table.
plant_wrong_answer() {
    cp original.db planted.db
    "$sqlite3" planted.db "$UNGUARDED" 'CREATE INDEX covering ON t(k, v); PRAGMA writable_schema = ON' \
        "CREATE TABLE hidden AS SELECT * FROM sqlite_master WHERE name = 'covering'" \
        "DELETE FROM sqlite_master WHERE name = 'covering'"
    "$sqlite3" planted.db "$UNGUARDED" 'UPDATE t SET v = 0 WHERE v = 5; PRAGMA writable_schema = ON' \
        'INSERT INTO sqlite_master SELECT * FROM hidden'
}

# verified FILE SQL...: the output and the file are the plain shell's. It leaves the summary in `told`.
verified() {
    cp "$1" plain.db && cp "$1" ours.db
    shift
    local after='SELECT changes(), last_insert_rowid()'
    expect "$("$sqlite3" plain.db "$@" "$after" 2>errors; echo $?)" \
        "$("$gpumap" --verify ours.db "$@" "$after" 2>told; echo $?)"
    expect "$("$sqlite3" plain.db .dump | cksum)" "$("$sqlite3" ours.db .dump | cksum)"
    cat told
}

test_a_wrong_answer_is_caught_in_a_read() {
    plant_wrong_answer
    export GPUMAP_REWRITE=always
    [ "$("$gpumap" planted.db "$TOTALS")" != "$("$sqlite3" planted.db "$TOTALS")" ]
    verified planted.db "$TOTALS"
    grep '1 run gave a DIFFERENT answer' told
    grep -xF "    $TOTALS" told
    grep 'How: row 3 is not the same' told
}

test_a_wrong_answer_is_caught_in_a_write() {
    plant_wrong_answer
    export GPUMAP_REWRITE=always
    for write in "INSERT INTO sums $TOTALS" "BEGIN; INSERT INTO copies $TOTALS; COMMIT" \
        "CREATE TABLE made AS $TOTALS" "CREATE TEMP TABLE made AS $TOTALS" \
        "CREATE TEMP VIEW v(k, n) AS SELECT 1, 2; CREATE TEMP TRIGGER pass INSTEAD OF INSERT ON v
        BEGIN INSERT INTO sums VALUES (new.k, new.n); END; INSERT INTO v $TOTALS"; do
        verified planted.db "$write"
        grep 'How: the tables that it writes are left with other rows' told
    done
    verified planted.db "INSERT INTO sums $TOTALS"
    cmp plain.db ours.db
    verified planted.db "CREATE TEMP TRIGGER clear AFTER INSERT ON sums BEGIN DELETE FROM sums; END" \
        "INSERT INTO sums $TOTALS RETURNING total"
    grep 'How: its rows, its count of changes' told
}

test_right_answers_are_the_same() {
    verified original.db "$TOTALS" "SELECT name, sum(price), avg(price) $JOINED GROUP BY 1" \
        "INSERT INTO sums SELECT name, sum(price) $JOINED GROUP BY 1" 'PRAGMA journal_mode = WAL' \
        'DELETE FROM t WHERE k NOT IN (SELECT k FROM names WHERE name > 1)'
    grep -E '^gpumap: compared 4 runs, which took gpumap [0-9.]+ m?s and SQLite .* were the same' told
    expect 4 "$(grep -cE 'The same in 1 run: gpumap [0-9.]+ m?s, SQLite [0-9.]*[1-9]' told)"
}

# The exact sums are equal. An older SQLite's are not, and so come in another order.
test_rounded_sums_are_no_difference() {
    "$sqlite3" sums.db "CREATE TABLE t AS WITH n(i) AS (VALUES (0) UNION ALL SELECT i + 1 FROM n
        LIMIT 90000) SELECT i % 9 AS k, (i / 9 + i % 9 * 1111) % 10000 / 10.0 AS v FROM n"
    verified sums.db 'SELECT k, sum(v) FROM t GROUP BY k ORDER BY 2' 'SELECT sum(v) FROM t'
    expect 0 "$(grep -c DIFFERENT told)"
    grep 'were the same' told
}

# cannot_compare PATTERN SQL...
cannot_compare() {
    GPUMAP_REWRITE=always verified original.db "${@:2}"
    grep -A2 'Could not compare 1 run' told | grep "Why: .*$1"
    expect 0 "$(grep -c DIFFERENT told)"
}

test_what_cannot_be_compared_is_named() {
    local known='FROM t WHERE k IN (SELECT k FROM names)'
    cannot_compare 'random()' "SELECT count(*), random() * 0 $known"
    cannot_compare 'changes()' 'INSERT INTO sums VALUES (1, 2)' "INSERT INTO sums SELECT changes(), 1 $known"
    cannot_compare 'journal_mode is OFF' "$UNGUARDED" 'PRAGMA journal_mode = OFF' "DELETE $known"
    cannot_compare 'roll back' BEGIN 'DELETE FROM names WHERE k' \
        "INSERT OR ROLLBACK INTO copies SELECT k, v $known"
    cannot_compare 'virtual table' 'CREATE VIRTUAL TABLE temp.words USING fts5(k, v)' \
        "INSERT INTO words SELECT k, v $known AND v < 9"
    GPUMAP_REWRITE=always "$gpumap" --verify original.db \
        "SELECT count(*), strftime('%f', 'now') $known" 2>told
    expect 0 "$(grep -c DIFFERENT told)"
}

test_a_report_says_who_ran_each_and_why() {
    "$gpumap" --report original.db ".parameter set :p \"'secret'\"" "$TOTALS" "$TOTALS" \
        "SELECT name, count(*) $JOINED WHERE name <> :p GROUP BY 1" \
        "SELECT 1 FROM t WHERE v = 1 OR v = abs(random()) OR k = :p LIMIT 1e9" \
        'SELECT max(name) FROM names' >output 2>told
    cat told
    grep -B1 -xF "    $TOTALS" told | grep -E "ms in 2 runs by gpumap on the ${GPUMAP_DEVICE:-cpu}"
    grep -B1 'name <> :p' told | grep 'in 1 run by gpumap'
    grep -C1 'abs(random())' told | grep 'in 1 run by SQLite'
    grep -A1 'abs(random())' told | grep 'Why not gpumap: .*not deterministic'
    grep -A1 'max(name)' told | grep 'Why not gpumap: it comes to few rows'
    expect 0 "$(grep -c secret told)"
}

test_there_may_be_nothing_to_tell() {
    "$gpumap" --verify original.db 'SELECT 1' 2>&1 | grep 'no run was compared, as'
    "$gpumap" --report --run true 2>&1 | grep 'opened no database'
}

if "$gpumap" :memory: 'SELECT gpumap_version()' >/dev/null 2>&1; then
    run_tests $(compgen -A function test_)
else
    echo "ok # SKIP all, as $sqlite3 is linked statically"
fi
