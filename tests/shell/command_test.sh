#!/bin/bash
# The gpumap command against the plain shell. tests/run starts it in an empty folder, with the
# command as its argument, and reads the TAP that it prints.
set -u
source "${0%/*}/tap.sh"

# Under AddressSanitizer, SQLITE3 has a prefix that preloads its runtime. The command brings that.
sqlite3=$(command -v "${SQLITE3##* }")
gpumap=$1
export GPUMAP_SQLITE3=$sqlite3 GPUMAP_REWRITE=always HOME=$PWD
export ASAN_OPTIONS=verify_asan_link_order=0:detect_leaks=0

RECIPES=${0%/*}/../../sql/examples
KNOWN='user_id IN (SELECT id FROM users)'
QUERY="SELECT * FROM events WHERE $KNOWN;"
ROWS=$'1|mon|10\n2|tue|20\n1|wed|'

"$sqlite3" original.db "
    CREATE TABLE users(id INTEGER PRIMARY KEY, country TEXT);
    CREATE TABLE events(user_id INTEGER, day TEXT, amount INTEGER CHECK (amount < 100));
    INSERT INTO users VALUES (1, 'fr'), (2, 'jp'), (3, NULL);
    INSERT INTO events VALUES (1, 'mon', 10), (9, 'mon', 5), (2, 'tue', 20), (NULL, 'tue', 7),
        (1, 'wed', NULL);" || exit

# Prints all that a shell shows and does, given the script in the file `input`.
outcome() {
    cp original.db shop.db
    "$@" <input >output 2>errors
    echo "exit status $?"
    sed -E 's/^(Run Time:).*/\1/' output errors
    "$sqlite3" shop.db .dump
}

# same SCRIPT ARGUMENT...: the command does as the plain shell does.
same() {
    echo "$1" >input
    shift
    expect "$(outcome "$sqlite3" "$@")" "$(outcome "$gpumap" "$@")"
}

# Whether a trace has a rewritten statement. gpumap's own statements, which are marked, are not.
shows_rewriting() {
    grep -vF '/* gpumap */' "$@" | grep -q gpumap_
}

# rewrites SCRIPT ARGUMENT...: that, and a rewritten statement ran.
rewrites() {
    same "$@" || return
    shift
    outcome "$gpumap" -cmd '.trace stderr' "$@" | shows_rewriting || ! echo 'nothing was rewritten'
}

# A shell with SQLite inside it, as the one from sqlite.org has, is beyond any preload.
is_wrapped() {
    "$gpumap" :memory: 'SELECT gpumap_version()' >/dev/null 2>&1
}

test_statements_from_everywhere() {
    echo "$QUERY" >query.sql
    printf '.trace stderr\n%s\n' "$QUERY" >traced.sql
    rewrites "$QUERY" shop.db
    rewrites '' shop.db "$QUERY"
    rewrites '' -cmd "$QUERY" shop.db
    rewrites '.read query.sql' shop.db
    rewrites "SELECT 1; /* ; */ $QUERY $QUERY SELECT 2; -- the end" shop.db
    same '' -init query.sql shop.db
    "$gpumap" -init traced.sql shop.db .quit 2>&1 | shows_rewriting
}

# Nothing can write between two rows, even on a database that is opened later.
test_rows_that_sqlite_would_stream() {
    local counts='SELECT country, (SELECT count(*) FROM events WHERE user_id = id) FROM users;'
    for open in '' '.open shop.db'; do
        same "$open
$counts BEGIN; DELETE FROM events WHERE day = 'mon'; $counts ROLLBACK; $counts" shop.db
        printf '%s\n.trace trace\n%s\n' "$open" "$counts" | "$gpumap" shop.db
        grep -q 'gpumap_answer_.*, streamed:' trace
        expect 0 "$(grep -c 'left to SQLite' trace)"
    done
}

test_flags() {
    for flag in -readonly -safe -bail -echo -header -deserialize -nofollow; do
        rewrites "$QUERY" "$flag" shop.db
    done
    rewrites "$QUERY" -lookaside 0 0 -mmap 1000000 'file:shop.db?mode=ro'
    same "DELETE FROM events WHERE $KNOWN;" -readonly shop.db
    same '.system echo unsafe' -safe shop.db
    for flag in -version -help -no-such-flag; do same '' "$flag"; done
    same "$QUERY" missing/shop.db
}

test_output_modes() {
    for mode in ascii box column csv html insert json line list markdown quote table tabs; do
        rewrites ".headers on
.mode $mode
SELECT day, amount / 4.0, x'41' AS b, user_id+1 FROM events WHERE $KNOWN;
SELECT day, count( * ) FROM events WHERE $KNOWN GROUP BY day;
SELECT * FROM events WHERE $KNOWN AND amount > 99;" shop.db
    done
}

test_the_text_shown_is_the_users() {
    for setting in 'echo on' 'timer on' 'eqp on' 'eqp trigger' 'eqp full'; do
        rewrites ".$setting
$QUERY" shop.db
    done
    same "EXPLAIN QUERY PLAN $QUERY" shop.db
}

test_parameters() {
    rewrites ".parameter set :least 15
.parameter set @country \"'jp'\"
.parameter set ?3 1
.eqp on
SELECT :least, @country, ?3, \$unset FROM events
WHERE amount > :least AND user_id IN (SELECT id FROM users WHERE country = @country);" shop.db
}

test_a_search_is_judged_by_its_parameters() {
    local report='SELECT v % 3, count(*), sum(v) FROM t WHERE k = :k GROUP BY 1;'
    "$sqlite3" large.db "CREATE TABLE t AS SELECT value % 2 * value AS k, value AS v
        FROM generate_series(1, 200000); CREATE INDEX by_k ON t(k)"
    export GPUMAP_REWRITE=auto
    for each in '1 as typed' '0 rewritten'; do
        expect "${each#* }" "$("$gpumap" large.db ".parameter set :k ${each%% *}" '.trace stdout' \
            "$report" | grep -vF '/* gpumap */' |
            sed -n 's/.*gpumap_totals.*/rewritten/p; s/^SELECT v % 3.*/as typed/p')"
    done
}

test_writes() {
    rewrites ".changes on
DELETE FROM events WHERE user_id NOT IN (SELECT id FROM users) RETURNING day;
UPDATE events SET amount = 1 WHERE $KNOWN;
INSERT INTO events SELECT * FROM events WHERE $KNOWN;
CREATE TABLE known AS SELECT * FROM events WHERE $KNOWN;
CREATE VIEW known_now AS $QUERY" shop.db
}

test_errors() {
    local script="SELECT * FROM events WHERE $KNOWN AND nothing = 1;
SELECT * FROM events WHERE $KNOWN AND AND;
UPDATE events SET amount = amount * 6 WHERE $KNOWN;
SELECT day, json(iif(amount = 20, '{', 1)) FROM events WHERE $KNOWN;
$QUERY"
    rewrites "$script" shop.db
    rewrites "$script" -box shop.db
    for mode in list box insert; do
        rewrites "SELECT json(day) FROM events WHERE $KNOWN;" -cmd ".mode $mode" shop.db
    done
    same "$script" -bail shop.db
    rewrites '' shop.db "UPDATE events SET amount = 100 WHERE $KNOWN"
    same '.exit 7' shop.db
}

test_dot_commands() {
    same $'.schema\n.tables\n.indexes\n.dump\n.lint fkey-indexes\n.sha3sum\n.databases' shop.db
    same "$QUERY"$'\n.databases\n.clone copy.db\n.system rm copy.db' shop.db
}

test_help_and_version() {
    "$gpumap" --help | grep -- '--run PROGRAM'
    expect "gpumap $("$gpumap" :memory: 'SELECT gpumap_version()')
$("$sqlite3" --version)" "$("$gpumap" --version)"
    expect 2 "$("$gpumap" --run 2>errors; echo $?)"
    grep '^usage: gpumap' errors
}

test_each_database_has_gpumap() {
    for opening in '.open shop.db' '.open --readonly shop.db' $'.connection 1\n.open shop.db'; do
        printf '%s\n' 'SELECT 1;' "$opening" '.trace stderr' "$QUERY" >input
        expect $'1\n'"$ROWS" "$("$gpumap" <input 2>errors)"
        shows_rewriting errors
    done
}

test_loading_gpumap_again_changes_nothing() {
    cp "${gpumap%/*}/../gpumap.so" .
    expect "$ROWS" "$("$gpumap" original.db '.load ./gpumap' '.trace stderr' "$QUERY" 2>errors)"
    shows_rewriting errors
    same '.load ./absent' shop.db
}

test_the_setting_is_obeyed() {
    expect $'never\n'"$ROWS" "$("$gpumap" original.db "SELECT gpumap_config('rewrite', 'never')" \
        '.trace stderr' "$QUERY" 2>errors)"
    expect 0 "$(grep -c gpumap_ errors)"
}

# The first connection still has the old schema when it next rewrites.
test_another_connection_changes_the_schema() {
    for change in 'ALTER TABLE events ADD COLUMN note DEFAULT 5;' \
        "DROP TABLE users; CREATE TABLE users(x, id TEXT); INSERT INTO users VALUES (1, '09');" \
        'DROP TABLE events; CREATE TABLE events(user_id PRIMARY KEY, day) WITHOUT ROWID;' \
        'ALTER TABLE events RENAME TO old; CREATE VIEW events AS SELECT * FROM old LIMIT 2;'; do
        for statement in "SELECT *, :p FROM events WHERE $KNOWN;" "DELETE FROM events WHERE $KNOWN;" \
            "SELECT day, count(*), :p FROM events WHERE $KNOWN GROUP BY day;"; do
            rewrites ".headers on
.parameter set :p 42
$QUERY
.connection 1
.open shop.db
$change
.connection 0
$statement" shop.db
        done
    done
}

# SQLite may learn of it while preparing or while stepping, and the shell's first words say which.
test_another_connection_drops_the_table() {
    for statement in "$QUERY" "DELETE FROM events WHERE $KNOWN;"; do
        printf '%s\n' "$QUERY" '.connection 1' '.open shop.db' 'DROP TABLE users;' \
            '.connection 0' "$statement" >input
        expect "$(outcome "$sqlite3" shop.db | sed 's/.*rror near//')" \
            "$(outcome "$gpumap" shop.db | sed 's/.*rror near//')"
        grep -q 'no such table: users' errors
    done
}

# Each statement gives or writes a row before it comes to the part that is rewritten.
test_a_statement_that_is_out_of_date_has_no_effect() {
    local select="SELECT :p UNION ALL SELECT amount FROM events WHERE $KNOWN;"
    for change in 'ALTER TABLE events ADD COLUMN note;' 'CREATE INDEX i ON events(user_id DESC);'; do
        for statement in "$select" "BEGIN; INSERT INTO log $select COMMIT;"; do
            rewrites "CREATE TABLE log(n);
.parameter set :p 42
$select
.connection 1
.open shop.db
$change
.connection 0
$statement" shop.db
        done
    done
}

test_a_triggers_error_is_no_reason_to_run_again() {
    rewrites "CREATE TABLE log(n);
CREATE TRIGGER refuse BEFORE INSERT ON log WHEN new.n = 20 BEGIN
    SELECT raise(FAIL, 'gpumap: rewrite the statement again');
END;
INSERT INTO log SELECT amount FROM events WHERE $KNOWN;" shop.db
}

test_children_see_the_users_environment() {
    local script='.system printenv LD_PRELOAD; ls /proc/self/fd
.output |printenv LD_PRELOAD; cat
SELECT 1;'
    same "$script" shop.db
    LD_PRELOAD=libm.so.6 same "$script" shop.db
    LD_PRELOAD='' same "$script" shop.db
    LD_PRELOAD='libanl.so.1 libm.so.6' "$gpumap" :memory: '.system cat /proc/$PPID/maps' |
        grep -q libanl
}

test_a_script_may_start_the_shell() {
    mkdir -p 'my tools'
    printf '#!/bin/sh\n"%s" -header "$@"\n' "$sqlite3" >'my tools/sqlite3'
    chmod +x 'my tools/sqlite3'
    expect $'user_id|day|amount\n'"$ROWS" \
        "$(GPUMAP_SQLITE3='' PATH="$PWD/my tools:$PATH" "$gpumap" original.db '.trace stderr' \
            "$QUERY" '.system printenv LD_PRELOAD >&2 || true' 2>errors)"
    shows_rewriting errors
    expect 0 "$(grep -c gpumap-shell errors)"
}

# The statement never ends, and its first row says when to interrupt it.
interrupted() {
    rm -f started
    "$@" original.db "WITH RECURSIVE n(i) AS (VALUES (1) UNION ALL SELECT i + 1 FROM n)
        SELECT i FROM n CROSS JOIN events
        WHERE $KNOWN AND iif(i = 1, writefile('started', 'x'), 0) < 0" 2>&1 &
    until [ -e started ] || ! kill -0 $! 2>/dev/null; do sleep 0.01; done
    kill -INT $!
    wait $!
    echo "exit status $?"
}

test_ctrl_c() {
    expect "$(interrupted "$sqlite3")" "$(interrupted "$gpumap")"
    interrupted "$gpumap" -cmd '.trace stderr' >output || true
    grep -q interrupted output
    shows_rewriting output
}

# The limits fall in the rewriting and in the run. An interrupted write ends its transaction.
test_a_progress_limit() {
    local endless="WITH RECURSIVE n(i) AS (VALUES (1) UNION ALL SELECT i + 1 FROM n)
        SELECT i FROM n CROSS JOIN events WHERE $KNOWN AND i + amount < 0"
    for limit in 30 300 100000; do
        for statement in "$endless" "INSERT INTO log $endless"; do
            same "CREATE TABLE log(n); BEGIN; DELETE FROM users WHERE id = 3;
.progress 1 --quiet --limit $limit
$statement;
.progress 0
COMMIT;" shop.db
        done
    done
    shows_rewriting <<<"$(outcome "$gpumap" -cmd '.trace stderr' shop.db)"
}

# Each checks its answer against SQLite's. Those that make no gpumap table must be rewritten.
test_recipes() {
    for recipe in "$RECIPES"/*.sql; do
        "$gpumap" -cmd '.trace trace' <"$recipe"
        grep -q 'USING gpumap' "$recipe" || grep -v gpumap_config trace | shows_rewriting
    done
}

# checks_csv CONTENTS PATTERN: given that file, the recipe says this.
checks_csv() {
    printf '%b' "$1" >given.csv
    sed '/^.import/s/example-orders/given/' "$RECIPES/csv-check.sql" | "$gpumap" >output 2>&1 || true
    grep "$2" output
}

test_the_csv_recipe_names_what_is_wrong_with_a_file() {
    checks_csv '\xef\xbb\xbfcustomer_id,city\r\n007,Oslo\r\n100,Oslo\r\n' '^1 rows have an unknown'
    checks_csv 'order,customer_id\n' 'a header and no rows'
    checks_csv 'order,customer_id\r\n' 'a header and no rows'
    checks_csv 'order,customer_id\rA1,7\r' 'CR alone'
    checks_csv 'customer_id,order\r7,A1\r' 'CR alone'
    checks_csv 'order;customer_id\nA1;7\n' 'as \[order;customer_id\].*\.separator'
    checks_csv 'Orders in May\norder,customer_id\nA1,7\n' 'as \[Orders in May\].*--skip'
    checks_csv 'order,customer_id\nA1,1.23457E+11\n' 'Row 1 .* format the column'
}

# refuses STATUS PATTERN: the command ends so, with a message like this.
refuses() {
    expect "$1" "$("$gpumap" :memory: 'SELECT 1' 2>errors; echo $?)"
    grep "^gpumap: .*$2" errors
}

test_a_bad_setting_is_named() {
    GPUMAP_DEVICE=abacus refuses 1 GPUMAP_DEVICE
}

test_a_shell_that_cannot_be_wrapped() {
    GPUMAP_SQLITE3=absent refuses 127 'cannot run absent.*gpumap_query'
    GPUMAP_SQLITE3=$gpumap refuses 1 'leads back'
    printf '#!/bin/sh\nLD_PRELOAD= exec "%s" "$@"\n' "$sqlite3" >sealed
    chmod +x sealed
    GPUMAP_SQLITE3=./sealed refuses $'1\n0' 'cannot wrap ./sealed.*gpumap_query'
}

tests=$(compgen -A function test_)
if ! is_wrapped && grep -qa 'SQLite format 3' "$sqlite3" && ! grep -qa libsqlite3.so "$sqlite3"; then
    echo "ok # SKIP most of the command's tests, as $sqlite3 is linked statically"
    test_a_static_shell() {
        refuses $'1\n0' 'cannot wrap.*gpumap_query'
    }
    tests='test_a_static_shell test_a_shell_that_cannot_be_wrapped'
fi
run_tests $tests
