/* Works out in plain SQL what gpumap must answer, and compares. */
#include "support.h"

/* clang-format off */
const char *const awkward[] = {
    "NULL", "0", "1", "-1", "-2", "7", "10", "127", "128", "-32769", "12345678", "2147483647",
    "-2147483648", "4294967294", "4294967295", "4294967296", "140737488355328", "9007199254740992",
    "9007199254740993", "9223372036854775806", "9223372036854775807", "-9223372036854775808",

    "0.0", "-0.0", "1.0", "1.5", "-1.5", "7.0", "0.1", "1e20", "5e-324", "9e999", "-9e999",
    "9007199254740992.0", "9223372036854775808.0", "-9223372036854775808.0",

    "'0'", "'-0'", "'1'", "'1.0'", "'1.5'", "'7'", "'007'", "' 7'", "'7 '", "'+7'", "'7.'", "'7x'",
    "'1e1'", "'1E1'", "'0x7'", "'.1'", "'-'", "'12345678'", "'1234e567'", "'9007199254740993'",
    "'9223372036854775807'", "'9223372036854775808'", "'-9223372036854775808'", "'Inf'",

    "''", "' '", "'a'", "'A'", "'a '", "'_'", "'é'", "'É'", "'\xef\xbd\x9a'", "'\xf0\x9f\x98\x80'",
    "'deadbeef'", "'DEADBEEF'", "'DeadBeef'", "'deadbeef0'", "'a' || char(0) || 'b'",
    "'a' || char(0) || 'c'",

    "x''", "x'00'", "x'37'", "x'61'",
};
/* clang-format on */

void insert_awkward(const char *table) {
    run("SAVEPOINT awkward");
    for (int i = 0; i < AWKWARD_VALUES; i++)
        run("INSERT INTO %s(k, v) VALUES (%s, %d)", table, awkward[i], i);
    run("RELEASE awkward");
}

const char *numbered(const char *table) {
    return text("(SELECT row_number() OVER () AS rowid, k, v FROM %s)", table);
}

/* Appends the first columns of the statement's row. */
static void show_row(sqlite3_str *out, sqlite3_stmt *statement, int columns) {
    for (int i = 0; i < columns; i++) {
        sqlite3_str_appendall(out, i ? "|" : sqlite3_str_length(out) ? " " : "");
        show_value(out, statement, i);
    }
}

/* What the functions give, all taken from one outer join. */
typedef struct answers {
    const char *semi, *anti, *find, *join, *mask;
    int probes, hits, nulls;
} answers;

static answers answers_of(const char *pairs) {
    sqlite3_stmt *row = prepare("SELECT p.rowid, p.k, m.rowid, m.v FROM %s ORDER BY 1, 3", pairs);
    sqlite3_str *semi = sqlite3_str_new(NULL), *anti = sqlite3_str_new(NULL),
                *find = sqlite3_str_new(NULL), *join = sqlite3_str_new(NULL),
                *mask = sqlite3_str_new(NULL);
    answers a = {0};
    for (bool more = sqlite3_step(row) == SQLITE_ROW; more; a.probes++) {
        int64_t probe = sqlite3_column_int64(row, 0);
        int matches = 0, hit = sqlite3_column_type(row, 2) != SQLITE_NULL;
        a.hits += hit;
        a.nulls += sqlite3_column_type(row, 1) == SQLITE_NULL;
        sqlite3_str_appendall(mask, hit ? "01" : "00");
        show_row(hit ? semi : anti, row, 2);
        show_row(find, row, 4);
        do {
            if (hit)
                show_row(join, row, 4);
            matches += hit;
            more = sqlite3_step(row) == SQLITE_ROW;
        } while (more && sqlite3_column_int64(row, 0) == probe);
        sqlite3_str_appendf(find, "|%d", matches);
    }
    assert_int_equal(sqlite3_finalize(row), SQLITE_OK);
    a.semi = keep(semi), a.anti = keep(anti), a.find = keep(find), a.join = keep(join);
    a.mask = text("x'%s'", keep(mask));
    return a;
}

static void check_pairs(const char *map, const char *keys, const char *probe, const char *pairs) {
    answers a = answers_of(pairs);
    bool equal =
        a.hits + a.nulls == a.probes &&
        number("SELECT count(DISTINCT m.rowid) = (SELECT count(k) FROM %s) FROM %s", keys, pairs);
    const struct {
        const char *call, *expected;
    } checks[] = {
        {"gpumap_count", text("%d", a.hits)},   {"gpumap_all", text("%d", a.hits == a.probes)},
        {"gpumap_any", text("%d", a.hits > 0)}, {"gpumap_none", text("%d", a.hits == 0)},
        {"gpumap_equal", text("%d", equal)},    {"gpumap_mask", a.mask},
        {"* FROM gpumap_semi", a.semi},         {"* FROM gpumap_anti", a.anti},
        {"* FROM gpumap_find", a.find},         {"* FROM gpumap_join", a.join},
    };
    /* Any of them may be the one that meets a stale map. */
    for (size_t first = below(COUNT(checks)), i = first; i < first + COUNT(checks); i++)
        gives(checks[i % COUNT(checks)].expected, "SELECT %s(%Q, %s)",
              checks[i % COUNT(checks)].call, map, probe);
}

void check_probe(const char *map, const char *keys, const char *probe, const char *probes) {
    check_pairs(map, keys, probe, text("%s p LEFT JOIN %s m ON m.k = p.k", probes, keys));
}

/* The plus sign takes away the probe's affinity. */
void check_batch(const char *map, const char *keys, const char *batch, const char *probes) {
    check_pairs(map, keys, batch, text("%s p LEFT JOIN %s m ON m.k = +p.k", probes, keys));
}

void check_bulk(const char *map, const char *keys, const char *probes) {
    check_probe(map, keys, text("%Q, 'k'", probes), probes);
}

const char *with_table(const char *query, const char *table) {
    sqlite3_str *out = sqlite3_str_new(NULL);
    for (; *query; query++)
        if (*query == '@')
            sqlite3_str_appendall(out, table);
        else
            sqlite3_str_appendchar(out, 1, *query);
    return keep(out);
}

void check_query(const char *map, const char *keys, const char *query) {
    agree(with_table(query, map), with_table(query, keys));
}

void check_running(const char *map, const char *keys, const char *op, bool exclusive,
                   const char *init) {
    const char *frame = text("PARTITION BY k ORDER BY id ROWS UNBOUNDED PRECEDING%s",
                             exclusive ? " EXCLUDE CURRENT ROW" : "");
    const char *total = text("%s(v) OVER (%s)", op, frame);
    if (init && (!strcmp(op, "sum") || !strcmp(op, "count")))
        total = text("%s + coalesce(%s, 0)", init, total);
    else if (init)
        total = text("%s(%s, coalesce(%s, %s))", op, init, total, init);
    agree(text("SELECT * FROM gpumap_running(%Q, 'v', %Q, %Q%s%s)", map, op,
               exclusive ? "exclusive" : "inclusive", init ? ", " : "", init ? init : ""),
          text("SELECT id, k, %s FROM (SELECT rowid AS id, k, v FROM %s) ORDER BY k, id", total,
               keys));
}
