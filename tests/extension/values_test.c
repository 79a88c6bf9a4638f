/* Keys compare exactly as in SQLite: affinities, collations, encodings, lengths and edge values. */
#include "support.h"

static const char *const types[] = {"INTEGER", "REAL", "NUMERIC", "TEXT", "BLOB", ""};
static const char *const collations[] = {"BINARY", "NOCASE", "RTRIM"};

/* Some versions of SQLite lose RTRIM matches in an automatic index, so the oracle has none. */
static void make_probes(void) {
    run("PRAGMA automatic_index = OFF");
    EACH (type, types) {
        run("CREATE TABLE p%s(k %s, v)", *type, *type);
        insert_awkward(text("p%s", *type));
    }
}

static void make_keys(const char *declaration) {
    run("DROP TABLE IF EXISTS m; DROP TABLE IF EXISTS keys; CREATE TABLE keys(k %s, v);"
        "CREATE VIRTUAL TABLE temp.m USING gpumap(k, v, content=keys)",
        declaration);
    insert_awkward("keys");
}

static void check_single_keys(const char *map, const char *keys) {
    agree(text("SELECT gpumap_contains(%Q, k) FROM pINTEGER UNION ALL "
               "SELECT gpumap_contains(%Q, k) FROM p",
               map, map),
          text("SELECT EXISTS (SELECT 1 FROM %s m WHERE m.k = +p.k) FROM pINTEGER p UNION ALL "
               "SELECT EXISTS (SELECT 1 FROM %s m WHERE m.k = +p.k) FROM p",
               keys, keys));
    EACH (value, awkward)
        check_query(map, keys, text("SELECT rowid, k, v FROM @ WHERE k = %s ORDER BY 1", *value));
}

static void check_every_probe(const char *map, const char *keys) {
    static const char *const queries[] = {
        "SELECT p.rowid, m.rowid FROM %s p CROSS JOIN @ m ON m.k = p.k ORDER BY 1, 2",
        "SELECT p.rowid, m.rowid FROM %s p LEFT JOIN @ m ON p.k = m.k ORDER BY 1, 2",
        "SELECT rowid FROM %s p WHERE NOT EXISTS (SELECT 1 FROM @ m WHERE m.k = p.k) ORDER BY 1",
        "SELECT rowid FROM @ WHERE k IN (SELECT k FROM %s WHERE v %% 3) ORDER BY 1",
        "SELECT rowid FROM @ WHERE k IN (SELECT +k FROM %s WHERE v %% 2) ORDER BY 1",
    };
    check_query(map, keys, "SELECT rowid, k, v FROM @ ORDER BY 1");
    EACH (type, types) {
        check_bulk(map, keys, text("p%s", *type));
        EACH (query, queries)
            check_query(map, keys, text(*query, text("p%s", *type)));
    }
    check_batch(map, keys, "(SELECT gpumap_keys(k) FROM p)", "p");
    agree(text("SELECT rowid FROM %s WHERE k MATCH (SELECT gpumap_keys(k) FROM p WHERE v %% 2) "
               "ORDER BY 1",
               map),
          text("SELECT rowid FROM %s m WHERE EXISTS (SELECT 1 FROM p WHERE v %% 2 AND m.k = +p.k)",
               keys));
    check_single_keys(map, keys);
}

TEST(every_pairing_of_affinities) {
    make_probes();
    EACH (type, types)
        EACH (collation, collations) {
            make_keys(context = text("%s COLLATE %s", *type, *collation));
            check_every_probe("m", "keys");
        }
}

/* The first lookup builds a small map, so the sources here are large and indexed. */
TEST(an_unbuilt_map_answers_alike) {
    make_probes();
    EACH (type, types) {
        make_keys(context = text("%s COLLATE %s", *type, collations[below(2)]));
        run("INSERT INTO keys SELECT 'filler' || i, i FROM %s; CREATE INDEX by_k ON keys(k)",
            series(12000));
        check_single_keys("m", "keys");
        EACH (probe, types) {
            run("SELECT gpumap_unload('m'); DELETE FROM p%s WHERE v %% 7 = %d", *probe,
                (int)(type - types));
            agree(text("SELECT probe_rowid, map_rowid FROM gpumap_join('m', 'p%s', 'k')", *probe),
                  text("SELECT p.rowid, m.rowid FROM p%s p JOIN keys m ON m.k = p.k ORDER BY 1, 2",
                       *probe));
        }
    }
}

/* What a source's index says of order and uniqueness need not hold for the map's key. */
TEST(a_source_index_is_not_over_trusted) {
    static const char *const sources[] = {"(k TEXT UNIQUE, v)",
                                          "(k UNIQUE, v)",
                                          "(k REAL UNIQUE, v)",
                                          "(k INTEGER, v, UNIQUE (k DESC))",
                                          "(k TEXT COLLATE NOCASE, v, UNIQUE (k COLLATE BINARY))",
                                          "(k, v, UNIQUE (k COLLATE NOCASE))",
                                          "(k TEXT PRIMARY KEY, v) WITHOUT ROWID",
                                          "(k, v, PRIMARY KEY (k, v)) WITHOUT ROWID"};
    static const char *const keys[] = {"",     "INTEGER",        "TEXT",
                                       "REAL", "COLLATE NOCASE", "COLLATE RTRIM"};
    make_probes();
    EACH (source, sources) {
        run("CREATE TABLE t%s; INSERT OR IGNORE INTO t SELECT * FROM p;"
            "INSERT INTO t SELECT 'filler' || i, -i FROM %s",
            *source, series(12000));
        EACH (key, keys) {
            context = text("k %s over %s", *key, *source);
            const char *type = strstr(*source, "k TEXT")   ? "TEXT"
                               : strstr(*source, "k REAL") ? "REAL"
                               : strstr(*source, "k INT")  ? "INT"
                                                           : "";
            run("CREATE TEMP TABLE copy(k %s %s %s, v); INSERT INTO copy SELECT * FROM t WHERE v "
                ">= 0;"
                "CREATE VIRTUAL TABLE temp.m USING gpumap(k %s, v, content=t)",
                **key && **key != 'C' ? "" : type, *key,
                **key != 'C' && strstr(*source, "TEXT COLLATE") ? "COLLATE NOCASE" : "", *key);
            for (int built = 0; built < 2; built++) {
                check_query("m", "copy",
                            "SELECT v FROM @ WHERE k IN (7, 'a', 1.0, 'deadbeef') ORDER BY 1");
                check_query("m", "copy",
                            "SELECT p.v, m.v FROM p CROSS JOIN @ m ON m.k = p.k ORDER BY 1, 2");
                check_query(
                    "m", "copy",
                    "SELECT p.v, m.v FROM pINTEGER p CROSS JOIN @ m ON m.k = p.k ORDER BY 1, 2");
                check_query("m", "copy",
                            "SELECT v FROM @ WHERE k = 7 OR k IN (SELECT 'a' UNION SELECT 7) OR k "
                            "= x'37' ORDER BY 1");
                agree("SELECT probe_rowid, value FROM gpumap_join('m', 'pTEXT', 'k') ORDER BY 1, 2",
                      "SELECT p.rowid, m.v FROM pTEXT p JOIN copy m ON m.k = p.k ORDER BY 1, 2");
                agree("SELECT gpumap_load('m')", "SELECT count(DISTINCT k) + 12000 FROM copy");
            }
            run("DROP TABLE m; DROP TABLE copy");
        }
        run("DROP TABLE t");
    }
}

TEST(match_wherever_it_stands) {
    static const char *const conditions[] = {"@", "NOT (@)", "@ OR v = 70", "@ AND k IN (1, 'a')",
                                             "CASE WHEN @ THEN v % 2 END"};
    EACH (type, types) {
        make_keys(context = text("%s COLLATE NOCASE", *type));
        EACH (condition, conditions)
            agree(text("SELECT v FROM m WHERE k NOT NULL AND (%s) ORDER BY 1",
                       with_table(*condition, "k MATCH '[7, \"1\", \"A\", 1.5]'")),
                  text("SELECT v FROM keys WHERE k NOT NULL AND (%s) ORDER BY 1",
                       with_table(*condition, "k IN (7, '1', 'A', 1.5)")));
    }
}

TEST(sources_without_rowids) {
    static const char *const sources[] = {
        "VIEW t AS SELECT k, v FROM pTEXT",
        "TABLE t(k TEXT, v PRIMARY KEY) WITHOUT ROWID; INSERT INTO t SELECT * FROM p"};
    const char *const queries[] = {
        "SELECT k, v FROM @ WHERE k = '7' OR k IN ('a', 7) OR rowid = 9 ORDER BY v",
        text("SELECT p.v, t.v FROM pINTEGER p %s @ t ON t.k = p.k ORDER BY 1, 2", widest_join()),
        "SELECT a.v, b.v FROM @ a JOIN @ b ON b.rowid = a.rowid + 1 ORDER BY a.k, 1",
    };
    make_probes();
    EACH (source, sources) {
        run("CREATE %s; CREATE VIRTUAL TABLE m USING gpumap(k, v, content=t)", context = *source);
        check_every_probe("m", "pTEXT");
        EACH (query, queries)
            check_query("m", "pTEXT", *query);
        check_running("m", "pTEXT", "sum", true, NULL);
        run("DROP TABLE m; DROP %s t", **source == 'V' ? "VIEW" : "TABLE");
    }
}

TEST(another_module_as_source_and_probe) {
    make_probes();
    make_keys("");
    run("CREATE VIRTUAL TABLE words USING fts5(k, v); CREATE VIRTUAL TABLE w USING gpumap(k, v, "
        "content=words);"
        "INSERT INTO words(rowid, k, v) SELECT 500 - v * 7, k, v FROM pTEXT");
    check_every_probe("w", "words");
    check_bulk("m", "keys", "words");
    run("BEGIN; DELETE FROM words WHERE v %% 2");
    check_bulk("w", "words", "p");
    check_running("w", "words", "sum", false, NULL);
}

TEST(a_declared_key_acts_as_a_copy) {
    make_probes();
    EACH (from, types)
        EACH (to, types) {
            const char *key = text("k %s COLLATE %s", *to, PICK(collations));
            context = text("%s over %s", key, *from);
            run("CREATE TABLE copy(k %s %s, v); INSERT INTO copy SELECT k, v FROM p%s;"
                "CREATE VIRTUAL TABLE temp.m USING gpumap(%s, v, content=p%s)",
                **to ? *to : *from, strstr(key, "COLLATE"), *from, key, *from);
            check_query("m", "copy", "SELECT rowid, k, v FROM @ ORDER BY 1");
            check_bulk("m", "copy", "p");
            check_bulk("m", "copy", text("p%s", types[below(4)]));
            run("DROP TABLE copy; DROP TABLE m");
        }
}

TEST(stored_keys_of_each_type) {
    static const char *const strict[] = {"INTEGER", "TEXT", "BLOB", "ANY"};
    make_probes();
    EACH (type, strict)
        EACH (collation, collations) {
            context = text("%s COLLATE %s", *type, *collation);
            run("CREATE TABLE keys(k %s NOT NULL UNIQUE, v ANY) STRICT;"
                "CREATE VIRTUAL TABLE m USING gpumap(k %s COLLATE %s, v); BEGIN",
                context, **type == 'A' ? "" : *type, *collation);
            EACH (value, awkward) {
                const char *insert = text("INSERT INTO @ VALUES (%s, %s)", *value, *value),
                           *message;
                fails_with(attempt(with_table(insert, "keys"), &message), "%s",
                           with_table(insert, "m"));
            }
            run("COMMIT; CREATE TABLE copy(k %s COLLATE %s, v); INSERT INTO copy SELECT * FROM "
                "keys",
                **type == 'A' ? "" : *type, *collation);
            check_every_probe("m", "copy");
            run("DROP TABLE keys; DROP TABLE copy; DROP TABLE m");
        }
}

TEST(another_map_as_the_probe) {
    make_probes();
    EACH (type, types) {
        make_keys(text("%s COLLATE %s", *type, PICK(collations)));
        EACH (probe, types) {
            context = text("%s probed by %s", *type, *probe);
            run("CREATE VIRTUAL TABLE temp.other USING gpumap(k COLLATE %s, v, content=p%s);"
                "SELECT gpumap_load('other')",
                PICK(collations), *probe);
            check_probe("m", "keys", "'other', 'k'", text("p%s", *probe));
            check_probe("m", "keys", "'other', 'v'",
                        text("(SELECT rowid AS rowid, v AS k FROM p)"));
            run("DROP TABLE other");
        }
    }
}

TEST(other_encodings) {
    static const char *const encodings[] = {"UTF-16le", "UTF-16be"};
    static const char *const declarations[] = {"TEXT", "COLLATE NOCASE", "INTEGER COLLATE RTRIM"};
    EACH (encoding, encodings) {
        start_afresh();
        run("PRAGMA encoding = %Q", *encoding);
        make_probes();
        EACH (declaration, declarations) {
            context = text("%s in %s", *declaration, *encoding);
            make_keys(*declaration);
            check_every_probe("m", "keys");
            check_query("m", "keys", "SELECT rowid FROM @ ORDER BY k, rowid");
            agree("SELECT dense_rank() OVER (ORDER BY k) FROM m", /* sorted by the table */
                  "SELECT dense_rank() OVER (ORDER BY k) FROM keys");
            check_running("m", "keys", "sum", false, NULL);
        }
    }
}

TEST(collations_in_the_query) {
    static const char *const conditions[] = {
        "k = 'A' COLLATE NOCASE",
        "k = 'A' COLLATE BINARY",
        "k COLLATE RTRIM = 'a'",
        "k COLLATE NOCASE IN ('A', 'deadbeef')",
        "k COLLATE BINARY IN ('A', 1)",
        "k IN (7, '7', 7.0, NULL, x'37')",
        "k = CAST(7 AS INTEGER)",
        "k = CAST(7 AS TEXT)",
        "k IS NULL",
        "k IS 7",
        "k = 1 OR k = 'a' OR v = 9",
        "k = 7 AND k = '7'",
        "k IN (1, 7) AND k IN (7, 10)",
        "k IN ()",
        "k NOT IN (1, 'a')",
        "k > 1 AND k <= 'a'",
        "k LIKE 'a%'",
        "rowid = '3'",
        "rowid = 3.0",
        "rowid = 3.5",
        "rowid = NULL",
        "rowid IN (2, 3, 999, 'x')",
        "rowid = 6 AND k = 7",
        "rowid = 6 OR k = 7",
        "k = v",
        "k BETWEEN 7 AND 7",
        "v = '5'",
    };
    EACH (type, types)
        EACH (collation, collations) {
            make_keys(context = text("%s COLLATE %s", *type, *collation));
            EACH (condition, conditions)
                check_query("m", "keys",
                            text("SELECT rowid FROM @ WHERE %s ORDER BY 1", *condition));
        }
}

TEST(strict_any_has_no_affinity) {
    make_probes();
    run("CREATE TABLE strict(k ANY, v ANY) STRICT; CREATE TABLE loose(k ANY, v);"
        "CREATE VIRTUAL TABLE temp.s USING gpumap(k, v, content=strict);"
        "CREATE VIRTUAL TABLE temp.l USING gpumap(k, v, content=loose)");
    insert_awkward("strict");
    insert_awkward("loose");
    check_every_probe("s", "strict");
    check_bulk("s", "strict", "loose");
    check_bulk("l", "loose", "strict");
}

TEST(affinity_follows_the_type_name) {
    static const char *const names[] = {"VARCHAR(9)", "floating point", "DOUBLE",  "clob",
                                        "STRING",     "DECIMAL(9, 2)",  "CHARINT", "blobtext"};
    make_probes();
    EACH (name, names) {
        make_keys(context = *name);
        check_bulk("m", "keys", "p");
        check_single_keys("m", "keys");
    }
}

TEST(views_keep_their_affinity_and_collation) {
    static const char *const columns[] = {
        "k",        "+k",         "CAST(k AS TEXT)", "CAST(k AS INTEGER)", "k COLLATE NOCASE",
        "lower(k)", "(SELECT k)",
    };
    make_probes();
    run("CREATE TABLE names(k TEXT COLLATE RTRIM, v);"
        "CREATE VIRTUAL TABLE temp.t USING gpumap(k, v, content=pTEXT)");
    insert_awkward("names");
    static const char *const tables[] = {"names", "pINTEGER"};
    /* Older versions of SQLite lose the collation of +k when they flatten a subquery into the
     * oracle's LEFT JOIN, though not into an inner join. A LIMIT keeps them from flattening it. */
    const char *limit = sqlite3_libversion_number() < 3040000 ? " LIMIT -1" : "";
    EACH (column, columns)
        EACH (table, tables) {
            context = text("%s of %s", *column, *table);
            run("CREATE VIEW seen AS SELECT %s AS k, v FROM %s;"
                "CREATE VIRTUAL TABLE temp.m USING gpumap(k, v, content=seen)",
                *column, *table);
            const char *plain =
                text("(SELECT rowid AS rowid, %s AS k, v FROM %s%s)", *column, *table, limit);
            check_bulk("m", plain, "p");
            /* Only an expression can have no affinity at all; m's key is a column. */
            if (**column != '+')
                check_bulk("m", plain, "pTEXT");
            check_bulk("m", plain, "pINTEGER");
            check_probe("t", "pTEXT", "'seen', 'k'", plain);
            run("DROP TABLE m; DROP VIEW seen");
        }
}

/* Keys end in 0 or 2, probes in 1 or 2. Hex digits are stored packed, other text is not. */
TEST(keys_that_differ_in_their_last_byte) {
    static const char *const forms[] = {
        "substr(hex(zeroblob(2500)), 1, n - 1) || substr(e, 1, n)",
        "substr(replace(hex(zeroblob(2500)), '0', 'F'), 1, n - 1) || substr(e, 1, n)",
        "substr(replace(hex(zeroblob(2500)), '0', 'x'), 1, n - 1) || substr(e, 1, n)",
        "CAST(substr(zeroblob(5000), 1, n - 1) || substr(char(e), 1, n) AS BLOB)",
    };
    run("CREATE TABLE lengths AS SELECT i - 1 AS n FROM %s UNION SELECT 5000;"
        "PRAGMA automatic_index = OFF",
        series(71));
    EACH (form, forms)
        EACH (collation, collations) {
            context = text("%s COLLATE %s", *form, *collation);
            run("CREATE TABLE keys(k COLLATE %s, v); CREATE TABLE probes(k, v);"
                "INSERT INTO keys SELECT %s, n FROM lengths, (SELECT 0 e UNION SELECT 2);"
                "INSERT INTO probes SELECT %s, n FROM lengths, (SELECT 1 e UNION SELECT 2);"
                "CREATE VIRTUAL TABLE temp.m USING gpumap(k, v, content=keys)",
                *collation, *form, *form);
            agree("SELECT gpumap_load('m')", "SELECT count(DISTINCT k) FROM keys");
            check_bulk("m", "keys", "probes");
            check_batch("m", "keys", "(SELECT gpumap_keys(k) FROM probes)", "probes");
            run("DROP TABLE m; DROP TABLE keys; DROP TABLE probes");
        }
}

/* Any of these might mark an empty or erased slot, in a narrow map or a wide one. */
TEST(no_integer_is_reserved) {
    static const char *const edges[] = {
        "0",          "-1",         "-2",         "2147483647",          "-2147483648",
        "4294967295", "4294967294", "4294967301", "9223372036854775807", "-9223372036854775808",
    };
    run("CREATE TABLE keys(k INTEGER, v); CREATE TABLE probes(k, v);"
        "CREATE VIRTUAL TABLE m USING gpumap(k, v, content=keys);"
        "CREATE VIRTUAL TABLE s USING gpumap(k INTEGER, v);"
        "INSERT INTO keys VALUES (5, 5); INSERT INTO s VALUES (5, 5)");
    EACH (edge, edges)
        run("INSERT INTO probes VALUES (%s, 0)", *edge);
    EACH (edge, edges) {
        const char *writes[] = {text("INSERT INTO @ VALUES (%s, 1)", context = *edge),
                                "DELETE FROM @ WHERE v = 1"};
        EACH (write, writes) {
            check_query("s", "keys", *write);
            run("SELECT gpumap_load('m'), gpumap_load('s')");
            check_bulk("m", "keys", "probes");
            check_bulk("s", "keys", "probes");
        }
    }
}

TEST(empty_and_null_tables) {
    static const char *const tables[] = {"empty", "nulls", "one"};
    make_table("empty", "", 0, "i", "i");
    make_table("nulls", "TEXT", 3, "NULL", "i");
    make_table("one", "INTEGER", 1, "i", "i");
    EACH (keys, tables) {
        run("CREATE VIRTUAL TABLE temp.m USING gpumap(k, v, content=%s)", *keys);
        EACH (probes, tables) {
            check_bulk("m", *keys, *probes);
            check_batch("m", *keys, text("(SELECT gpumap_keys(k) FROM %s)", *probes), *probes);
        }
        check_query("m", *keys, "SELECT count(*), min(k), max(k) FROM @ WHERE k IN (1, 2)");
        check_query("m", *keys, "SELECT k FROM @ ORDER BY k DESC");
        check_running("m", *keys, "sum", true, NULL);
        run("DROP TABLE m");
    }
}

TEST(every_hash_and_probing_gives_the_same) {
    static const char *const hashes[] = {"xxhash32", "xxhash64", "murmur3_32", "murmur3_x86_128",
                                         "murmur3_x64_128"};
    static const char *const probings[] = {"linear", "double"};
    static const char *const forms[] = {"i % 1500 * 2", "scramble(i % 1500 * 2)", "'k' || i * 2"};
    static const char *const occupancies[] = {"0.1", "0.5", "0.9"};
    EACH (form, forms) {
        start_afresh();
        make_table("keys", "", 2000, *form, "i");
        run("CREATE TABLE probes AS SELECT %s AS k FROM (SELECT i / 2.0 AS i FROM %s) UNION ALL "
            "SELECT 1 - i FROM %s",
            *form, series(300), series(300));
        EACH (hash, hashes)
            EACH (probing, probings) {
                context =
                    text("hash=%s, probing=%s, occupancy=%s", *hash, *probing, PICK(occupancies));
                run("CREATE VIRTUAL TABLE temp.m USING gpumap(k, v, content=keys, %s)", context);
                check_bulk("m", "keys", "probes");
                run("DROP TABLE m");
            }
    }
}

TEST(a_miss_on_a_full_map_ends) {
    static const char *const probings[] = {"linear", "double"};
    make_table("probes", "", 200, "i", "i");
    run("CREATE TABLE keys(k, v)");
    for (int count = 1; count <= 40; count++) {
        run("INSERT INTO keys VALUES (%d, 0)", count * 3);
        EACH (probing, probings)
            gives(text("%d|0", count),
                  "CREATE VIRTUAL TABLE temp.m USING gpumap(k, content=keys, capacity=%d, "
                  "occupancy=0.9, probing=%s);"
                  "SELECT gpumap_count('m', 'probes', 'k'), gpumap_contains('m', 1); DROP TABLE m",
                  count, *probing);
    }
}

TEST(a_large_resident_probe_may_need_sqlite_to_convert_it) {
    make_table("keys", "INTEGER", 1000, "2 * i", "i");
    make_table("probes", "TEXT", 1100000, "iif(i % 500000 = 1, '4.0', i)", "NULL");
    run("CREATE VIRTUAL TABLE m USING gpumap(k, content=keys);"
        "CREATE VIRTUAL TABLE p USING gpumap(k, content=probes)");
    agree("SELECT gpumap_count('m', 'p', 'k')",
          "SELECT count(*) FROM probes WHERE k IN (SELECT k FROM keys)");
    assert_string_equal(stat_of("m", "last_reader"), "'resident'");
}

SUITE(CASE(a_large_resident_probe_may_need_sqlite_to_convert_it), CASE(every_pairing_of_affinities),
      CASE(an_unbuilt_map_answers_alike), CASE(a_source_index_is_not_over_trusted),
      CASE(match_wherever_it_stands), CASE(sources_without_rowids),
      CASE(another_module_as_source_and_probe), CASE(a_declared_key_acts_as_a_copy),
      CASE(stored_keys_of_each_type), CASE(another_map_as_the_probe), CASE(other_encodings),
      CASE(collations_in_the_query), CASE(strict_any_has_no_affinity),
      CASE(affinity_follows_the_type_name), CASE(views_keep_their_affinity_and_collation),
      CASE(keys_that_differ_in_their_last_byte), CASE(no_integer_is_reserved),
      CASE(empty_and_null_tables), CASE(every_hash_and_probing_gives_the_same),
      CASE(a_miss_on_a_full_map_ends))
