/* See run_digest.h. */
#include "run_digest.h"

#include <math.h>

/* An older SQLite's sum of a billion reals is off by less than this share of it. */
#define ROUNDING 1e-9

void digest_row(call *c, run_digest *d, sqlite3_stmt *s) {
    const int count = sqlite3_column_count(s);
    d->digest = gm_mix64(d->digest + count);
    for (int i = 0; i < count && ok(c); i++) {
        /* Reading text as UTF-8 would change the value that the program is about to read. */
        sqlite3_value *copy = sqlite3_column_type(s, i) == SQLITE_TEXT
                                  ? sqlite3_value_dup(sqlite3_column_value(s, i))
                                  : NULL;
        gm_value value = copy ? value_from(c, copy) : column_value(c, s, i);
        if (value.kind == GM_REAL && d->allows_for_rounding &&
            grow(c, &d->reals, d->real_count, sizeof *d->reals)) {
            d->reals[d->real_count++] = value.real;
            value.word = 0;
        }
        d->digest = digest_value(d->digest, value);
        sqlite3_value_free(copy);
    }
}

static void digest_rows(call *c, run_digest *d, sqlite3_stmt *s) {
    while (sql_row(c, s))
        digest_row(c, d, s);
    sqlite3_finalize(s);
}

static void digest_table(call *c, run_digest *d, const char *schema, const char *name) {
    const char *select = "SELECT %s* FROM \"%w\".\"%w\" NOT INDEXED";
    sqlite3_stmt *rows = sql_prepare(c, select, "_rowid_, ", schema, name);
    if (!rows && forget_rejection(c))
        rows = sql_prepare(c, select, "", schema, name);
    digest_rows(c, d, rows);
}

/* A list of the root pages that are written in a schema, and whether a table is created there. */
static char *written_roots(call *c, const program *p, int schema, bool *creates) {
    enum { P2_IS_REGISTER = 0x10, SCHEMA_ROOT = 1 };
    sqlite3_str *roots = sqlite3_str_new(NULL);
    sqlite3_str_appendall(roots, "0");
    for (const instruction *in = p->each; in < p->each + p->count; in++) {
        *creates |= has_opcode(in, "CreateBtree") && in->p1 == schema;
        if (has_opcode(in, "OpenWrite") && in->p3 == schema && !(in->p5 & P2_IS_REGISTER) &&
            in->p2 != SCHEMA_ROOT)
            sqlite3_str_appendf(roots, ",%d", in->p2);
    }
    return finish_text(c, roots);
}

static void digest_schema(call *c, run_digest *d, const program *p, int number,
                          const char *schema) {
    bool creates = false;
    char *roots = written_roots(c, p, number, &creates);
    sqlite3_stmt *tables =
        ok(c) && (creates || strchr(roots, ','))
            ? sql_prepare(
                  c,
                  "SELECT name, sql FROM \"%w\".sqlite_master WHERE type = 'table' AND name "
                  "IN (SELECT tbl_name FROM \"%w\".sqlite_master WHERE rootpage IN (%s) OR "
                  "%d AND rowid = (SELECT max(rowid) FROM \"%w\".sqlite_master)) AND rootpage",
                  schema, schema, roots, creates, schema)
            : NULL;
    while (sql_row(c, tables)) {
        digest_row(c, d, tables);
        digest_table(c, d, schema, sql_text(c, tables, 0));
    }
    sqlite3_finalize(tables);
    sqlite3_free(roots);
}

void digest_written_tables(call *c, run_digest *d, const program *p) {
    enum { NUMBER, NAME };
    sqlite3_stmt *schemas = sql_pragma(c, "main", "database_list", NULL);
    while (sql_row(c, schemas))
        digest_schema(c, d, p, sqlite3_column_int(schemas, NUMBER), sql_text(c, schemas, NAME));
    sqlite3_finalize(schemas);
}

bool digests_agree(const run_digest *a, const run_digest *b) {
    bool agree = a->digest == b->digest && a->real_count == b->real_count;
    for (uint64_t i = 0; agree && i < a->real_count; i++)
        agree = a->reals[i] == b->reals[i] ||
                (isfinite(a->reals[i]) &&
                 fabs(a->reals[i] - b->reals[i]) <= ROUNDING * fmax(fabs(a->reals[i]), 1));
    return agree;
}

bool reals_are_far_apart(const run_digest *a, const run_digest *b) {
    bool are = false;
    for (uint64_t i = 0; a->digest == b->digest && i < gm_min(a->real_count, b->real_count); i++)
        are |= fabs(a->reals[i] - b->reals[i]) > 1 + ROUNDING * fabs(a->reals[i]);
    return are;
}

void digest_clear(run_digest *d) {
    sqlite3_free(d->reals);
    *d = (run_digest){.allows_for_rounding = d->allows_for_rounding};
}
