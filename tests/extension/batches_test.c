/* The three kinds of batch: JSON, gpumap_keys and gpumap_array. */
#include "support.h"

static void make_map(const char *type) {
    run("DROP TABLE IF EXISTS m; DROP TABLE IF EXISTS keys; CREATE TABLE keys(k %s, v);"
        "CREATE VIRTUAL TABLE m USING gpumap(k, v, content=keys); PRAGMA automatic_index = OFF",
        type);
    insert_awkward("keys");
}

static void check_json(const char *json) {
    check_batch("m", "keys", json,
                text("(SELECT key + 1 AS rowid, value AS k FROM json_each(%s))", json));
}

TEST(json_values_are_those_of_json_each) {
    static const char *const arrays[] = {
        "[]",
        " [ ] ",
        "[1]",
        "[ 7 ,\n\t\"7\" ,7.0, 7e0, 70E-1,\"007\",7, 1.5,0.1 ]",
        "[null, true, false, -0, -0.0, -1, 1e20, 9e999, -9e999, 5e-324]",
        "[9223372036854775807, 9223372036854775808, -9223372036854775808, -9223372036854775809]",
        "[9007199254740993, 100000000000000000000, 18446744073709551617]",
        "[\"\", \" \", \"a\", \"\\u0061\", \"é\", \"\\u00e9\", \"\\ud83d\\ude00\", \"a \"]",
        "[\"\\\"\", \"\\\\\", \"\\/\\b\\f\\n\\r\\t\", \"[1]\", \",\", \"a\\u0000b\", \"\\ud83d\"]",
    };
    static const char *const types[] = {"", "INTEGER", "REAL", "TEXT COLLATE NOCASE"};
    EACH (type, types) {
        make_map(*type);
        EACH (array, arrays)
            check_json(text("%Q", *array));
    }
}

TEST(large_batches) {
    make_table("keys", "", 30000, "iif(i % 2, scramble(i), 'key' || i)", "i");
    make_table("probes", "", 50000, "iif(i % 3, scramble(i), 'key' || i)", "i");
    run("CREATE VIRTUAL TABLE m USING gpumap(k, v, content=keys); CREATE INDEX by_k ON keys(k)");
    check_batch("m", "keys", "(SELECT gpumap_keys(k) FROM probes)", "probes");
    agree("SELECT * FROM gpumap_anti('m', (SELECT json_group_array(k) FROM probes))",
          "SELECT rowid, k FROM probes WHERE k NOT IN (SELECT k FROM keys)");
    agree("SELECT rowid FROM m WHERE k MATCH (SELECT json_group_array(k) FROM probes) ORDER BY 1",
          "SELECT rowid FROM keys WHERE k IN (SELECT k FROM probes) ORDER BY 1");
    check_query("m", "keys", "SELECT rowid FROM @ WHERE k IN (SELECT k FROM probes) ORDER BY 1");
}

TEST(keys_carry_ids_and_survive_as_blobs) {
    make_map("");
    check_batch("m", "keys", "(SELECT gpumap_keys(k, v * 3 - 50) FROM keys WHERE v % 2)",
                "(SELECT v * 3 - 50 AS rowid, k FROM keys WHERE v % 2)");
    gives("9|7 9|1 -4|7", "SELECT * FROM gpumap_semi('m', (SELECT gpumap_keys(column1, column2) "
                          "FROM (VALUES (7, 9), (1, 9), (555, 2), (7, -4)))) ");
    gives("7 1", "SELECT key FROM gpumap_semi('m', (SELECT gpumap_keys(column1, column2) "
                 "FROM (VALUES (7, 9), (10, 3), (1, 9)))) WHERE probe_rowid = 9");
    run("CREATE TABLE saved AS SELECT v %% 4 AS part, gpumap_keys(k) AS batch FROM keys GROUP BY "
        "1");
    reopen("test.db");
    agree("SELECT gpumap_count('m', batch) FROM saved", "SELECT count(k) FROM keys GROUP BY v % 4");
    agree("SELECT part, key FROM saved, gpumap_semi('m', batch) ORDER BY part, probe_rowid",
          "SELECT v % 4, k FROM keys WHERE k NOT NULL ORDER BY 1, rowid");
    refuses("gpumap_keys", "SELECT gpumap_keys(1, 'one')");
}

TEST(conditions_on_results) {
    static const char *const clauses[] = {
        "WHERE probe_rowid = -6",
        "WHERE probe_rowid = -6.0",
        "WHERE probe_rowid IN (-3, -6.5, -9, NULL) ORDER BY 1",
        "WHERE key = 7 OR probe_rowid = -2 ORDER BY 1",
        "WHERE probe_rowid < -70 OR probe_rowid = -2 ORDER BY 1",
        "ORDER BY probe_rowid",
        "ORDER BY probe_rowid DESC LIMIT 3 OFFSET 2",
    };
    const char *call = "gpumap_semi('m', (SELECT gpumap_keys(k, -rowid) FROM keys))";
    make_map("");
    EACH (clause, clauses)
        check_query(call, "(SELECT -rowid AS probe_rowid, k AS key FROM keys WHERE k NOT NULL)",
                    text("SELECT * FROM @ %s", *clause));
}

TEST(arrays_of_each_type) {
    static const struct {
        const char *arguments, *values;
    } arrays[] = {
        {"x'07000000ffffffff00000080', 'int32'", "(7), (-1), (-2147483648)"},
        {"x'07000000ffffffff00000080', 'uint32'", "(7), (4294967295), (2147483648)"},
        {"x'0700000000000000ffffffffffffff7f', 'INT64'", "(7), (9223372036854775807)"},
        {"x'0000000000001c40000000000000f83f000000000000f87f', 'float64'", "(7.0), (1.5), (NULL)"},
        {"x'370061', 'blob', 1", "(x'37'), (x'00'), (x'61')"},
        {"x'610000', 'blob', 3", "(x'610000')"},
        {"x'610000000000303037610062', 'text', 3", "('a'), (''), ('007'), ('a' || char(0) || 'b')"},
    };
    static const char *const types[] = {"", "INTEGER", "TEXT"};
    EACH (type, types) {
        make_map(*type);
        EACH (array, arrays)
            check_batch(
                "m", "keys", text("gpumap_array(%s)", array->arguments),
                numbered(text("(SELECT column1 AS k, 0 AS v FROM (VALUES %s))", array->values)));
    }
    gives("0|1|x''", "SELECT gpumap_count('m', a), gpumap_all('m', a), gpumap_mask('m', a) "
                     "FROM (SELECT gpumap_array(x'', 'int64') AS a)");
}

TEST(bound_memory_may_be_unaligned) {
    static const int64_t keys[] = {7, 8, INT64_MIN};
    char buffer[sizeof keys + 8];
    make_map("");
    sqlite3_stmt *mask = prepare("SELECT gpumap_mask('m', gpumap_array(?, 'int64'))");
    for (int offset = 0; offset < 8; offset++) {
        sqlite3_bind_blob(mask, 1, memcpy(buffer + offset, keys, sizeof keys), sizeof keys, NULL);
        assert_int_equal(sqlite3_step(mask), SQLITE_ROW);
        assert_int_equal(sqlite3_column_bytes(mask, 0), 3);
        assert_memory_equal(sqlite3_column_blob(mask, 0), "\1\0\1", 3);
        sqlite3_reset(mask);
    }
    sqlite3_finalize(mask);
}

TEST(what_is_no_batch_is_refused) {
    static const char *const batches[] = {
        "NULL",         "7",       "1.5",     "''",      "'keys'",       "'7'",
        "'{\"a\": 1}'", "'[1, 2'", "'[1 2]'", "'[1] x'", "'[[1], 2]'",   "'[1, {}]'",
        "'[\"a]'",      "'[tru]'", "x''",     "x'00'",   "zeroblob(64)", "CAST('[1]' AS BLOB)",
    };
    static const struct {
        const char *arguments, *naming;
    } arrays[] = {
        {"x'010203', 'int32'", "4"},       {"x'010203', 'text', 2", "2"},
        {"x'01', 'int7'", "int7"},         {"x'01', 'blob'", "width"},
        {"x'01', 'blob', 0", "width"},     {"x'01', 'blob', -1", "width"},
        {"x'01', 'blob', 4294967297", ""}, {"x'01020304', 'int32', 2", "width"},
        {"NULL, 'int32'", "blob"},         {"1234, 'int32'", "blob"},
        {"x'01', NULL", "type"},
    };
    make_map("");
    run("BEGIN");
    EACH (batch, batches) {
        refuses("", "SELECT gpumap_count('m', %s)", *batch);
        refuses("", "SELECT * FROM gpumap_anti('m', %s)", *batch);
        refuses("", "SELECT * FROM m WHERE k MATCH %s", *batch);
    }
    EACH (array, arrays)
        refuses(array->naming, "SELECT gpumap_count('m', gpumap_array(%s))", array->arguments);
}

TEST(a_batch_too_large_points_to_the_table_form) {
    make_table("keys", "", 5000, "scramble(i)", "i");
    run("CREATE VIRTUAL TABLE m USING gpumap(k, content=keys); BEGIN");
    int limit = sqlite3_limit(db, SQLITE_LIMIT_LENGTH, 4000);
    refuses("column", "SELECT gpumap_count('m', (SELECT gpumap_keys(k) FROM keys))");
    refuses("", "SELECT gpumap_mask('m', 'keys', 'k')");
    gives("5000", "SELECT gpumap_count('m', 'keys', 'k')");
    sqlite3_limit(db, SQLITE_LIMIT_LENGTH, limit);
}

static const char *hex_of(const char *value) {
    const char *quoted = rows("SELECT hex(%s)", value);
    return text("%.*s", (int)strlen(quoted) - 2, quoted + 1);
}

/* A batch's header has 8 bytes of magic, 4 each for the element and its width, and 16 more. */
TEST(a_damaged_batch_is_refused) {
    static const struct {
        const char *batch;
        int at;
        const char *bytes; /* which replace one byte */
    } damaged[] = {
        {"gpumap_array(x'01000000', 'int32')", 1, "01"},
        {"gpumap_array(x'01000000', 'int32')", 9, "07"},
        {"gpumap_array(x'01000000', 'int32')", 13, "02"},
        {"gpumap_array(x'01000000', 'int32')", 13, "00"},
        {"gpumap_array(x'01000000', 'int32')", 36, ""},
        {"gpumap_keys(7)", 41, ""},
        {"gpumap_keys(7)", 33, "7f"},
        {"gpumap_keys('abc')", 34, "04"},
        {"gpumap_keys('abc')", 37, "ff"},
        {"gpumap_keys(NULL, 1)", 41, ""},
    };
    make_map("");
    EACH (d, damaged)
        refuses("BLOB", "SELECT gpumap_count('m', x'%s')",
                text("%.*s%s%s", 2 * (d->at - 1), hex_of(d->batch), d->bytes,
                     hex_of(d->batch) + 2 * (size_t)d->at));
    refuses("width", "SELECT gpumap_array(x'01', 'blob', 'one')");
}

TEST(more_batches_than_are_kept_in_a_match) {
    make_map("INTEGER");
    make_table("few", "INTEGER", 12, "i", "i");
    agree(
        "SELECT f.k, m.rowid FROM few f CROSS JOIN m WHERE f.k = 0 OR m.k MATCH json_array(f.k, "
        "-f.k) ORDER BY 1, 2",
        "SELECT f.k, m.rowid FROM few f CROSS JOIN keys m WHERE m.k IN (f.k, -f.k) ORDER BY 1, 2");
    const char *many = "";
    for (int i = 0; i < 17; i++)
        many = text("%s v <> %d AND", many, i + 20);
    agree(text("SELECT rowid FROM m WHERE %s k MATCH '[7, 1]' ORDER BY 1", many),
          text("SELECT rowid FROM keys WHERE %s k IN (7, 1) ORDER BY 1", many));
    refuses("only to the key", "SELECT * FROM m WHERE v MATCH '[1]'");
}

SUITE(CASE(json_values_are_those_of_json_each), CASE(large_batches),
      CASE(keys_carry_ids_and_survive_as_blobs), CASE(conditions_on_results),
      CASE(arrays_of_each_type), CASE(bound_memory_may_be_unaligned),
      CASE(what_is_no_batch_is_refused), CASE(a_batch_too_large_points_to_the_table_form),
      CASE(a_damaged_batch_is_refused), CASE(more_batches_than_are_kept_in_a_match))
