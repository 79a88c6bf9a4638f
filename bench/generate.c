/* Writes one table of benchmark data into a new SQLite file.
 *
 *   generate FILE keys   SPELLING ROWS
 *   generate FILE events SPELLING ROWS KEYS MISS_EVERY
 *   generate FILE shop   PART ROWS
 *
 * keys(id) holds ROWS distinct keys as its primary key. They are scattered over 40 bits, but made
 * in ascending order, so that SQLite only appends.
 *
 * events(user_id, amount) draws on the keys table of KEYS rows, in random order, and takes no key
 * again before it has taken all. The amount of key number i is i % 1000 + 1. In each run of
 * MISS_EVERY rows exactly one holds a value that is no key; 0 means none does.
 *
 * SPELLING is integer, dense, hex or HEX. Dense keys are 1 to ROWS in place of being scattered. The
 * last two have 40 digits, like a SHA-1 digest.
 *
 * PART is one of the shop's tables, or its answers, which answers.c describes. users(id, country)
 * has ids of 40 bits that are skewed: they thin out as they rise, since evenly spread ones would
 * flatter gpumap. events(user_id, day, amount) has one row for each, of which 1% miss.
 * imports(user_id, day) is a copy of that with 1% of the days changed.
 */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "recipe.h"

enum { HEX_DIGITS = 40 };

typedef struct {
    sqlite3_vtab_cursor base;
    uint32_t row, index;
    char text[HEX_DIGITS];
} cursor;

static recipe plan;
static char days[DAYS][DAY_BYTES + 1], countries[COUNTRIES][sizeof "C46"];

static char *put_hex(char *out, uint64_t bits, int count) {
    for (int i = count - 1; i >= 0; i--, bits >>= 4)
        out[i] = plan.digits[bits & 15];
    return out + count;
}

/* The integer comes first, so text sorts as the integers do. */
static void spell(char *out, uint64_t key) {
    out = put_hex(out, key, KEY_BITS / 4);
    for (uint32_t salt = 6; salt < 9; salt++)
        out = put_hex(out, mix(key, salt), 8);
    put_hex(out, mix(key, 9), 6);
}

/* The virtual table `made`, which gives the rows of the plan. */

enum { KEY, AMOUNT, COUNTRY, DAY, IMPORTED_DAY };

static int made_connect(sqlite3 *db, void *table, int argc, const char *const *argv,
                        sqlite3_vtab **out, char **error) {
    (void)argc, (void)argv, (void)error;
    *out = table;
    return sqlite3_declare_vtab(db, "CREATE TABLE made(key, amount, country, day, imported_day)");
}

static int made_disconnect(sqlite3_vtab *table) {
    (void)table;
    return SQLITE_OK;
}

static int made_best_index(sqlite3_vtab *table, sqlite3_index_info *info) {
    (void)table, (void)info;
    return SQLITE_OK;
}

static int made_open(sqlite3_vtab *table, sqlite3_vtab_cursor **out) {
    (void)table;
    cursor *at = calloc(1, sizeof *at);
    *out = (sqlite3_vtab_cursor *)at;
    return at ? SQLITE_OK : SQLITE_NOMEM;
}

static int made_close(sqlite3_vtab_cursor *base) {
    free(base);
    return SQLITE_OK;
}

static int move_to(cursor *at, uint32_t row) {
    at->row = row;
    at->index = place_in_list(&plan, row);
    return SQLITE_OK;
}

static int made_filter(sqlite3_vtab_cursor *base, int number, const char *name, int argc,
                       sqlite3_value **argv) {
    (void)number, (void)name, (void)argc, (void)argv;
    return move_to((cursor *)base, 0);
}

static int made_next(sqlite3_vtab_cursor *base) {
    cursor *at = (cursor *)base;
    return move_to(at, at->row + 1);
}

static int made_eof(sqlite3_vtab_cursor *base) {
    return ((cursor *)base)->row >= plan.rows;
}

static int made_column(sqlite3_vtab_cursor *base, sqlite3_context *context, int column) {
    cursor *at = (cursor *)base;
    if (column == AMOUNT) {
        sqlite3_result_int64(context, amount_of(at->index));
    } else if (column == COUNTRY) {
        sqlite3_result_text(context, countries[country_of(at->index)], -1, SQLITE_STATIC);
    } else if (column == DAY || column == IMPORTED_DAY) {
        uint32_t day = column == DAY ? day_of(at->row) : imported_day_of(at->row);
        sqlite3_result_text(context, days[day], DAY_BYTES, SQLITE_STATIC);
    } else if (plan.digits) {
        spell(at->text, key_of(&plan, at->index, misses(&plan, at->row)));
        sqlite3_result_text(context, at->text, HEX_DIGITS, SQLITE_STATIC);
    } else {
        sqlite3_result_int64(context, key_of(&plan, at->index, misses(&plan, at->row)));
    }
    return SQLITE_OK;
}

static int made_rowid(sqlite3_vtab_cursor *base, sqlite3_int64 *rowid) {
    *rowid = ((cursor *)base)->row;
    return SQLITE_OK;
}

static const sqlite3_module made_module = {
    .xConnect = made_connect,
    .xDisconnect = made_disconnect,
    .xBestIndex = made_best_index,
    .xOpen = made_open,
    .xClose = made_close,
    .xFilter = made_filter,
    .xNext = made_next,
    .xEof = made_eof,
    .xColumn = made_column,
    .xRowid = made_rowid,
};

static bool parse_count(const char *text, uint32_t *count) {
    char *end;
    unsigned long long number = strtoull(text, &end, 10);
    *count = number;
    return end != text && !*end && number <= INT32_MAX;
}

static bool finish_plan(void) {
    if (!plan.keys)
        return false;
    uint32_t span = plan.rows > plan.keys ? plan.rows : plan.keys;
    plan.blocks = span / BLOCK;
    if ((plan.events || plan.skewed) && span % BLOCK != 0)
        return false;
    uint64_t strides = plan.skewed ? plan.keys / ERAS * ((UINT64_C(1) << ERAS) - 1) : plan.keys;
    plan.stride = (UINT64_C(1) << KEY_BITS) / strides;
    return true;
}

static bool parse_plan(int argc, char **argv) {
    plan.events = argc == 7 && !strcmp(argv[2], "events");
    if (!plan.events && (argc != 5 || strcmp(argv[2], "keys") != 0))
        return false;
    if (!strcmp(argv[3], "hex"))
        plan.digits = "0123456789abcdef";
    else if (!strcmp(argv[3], "HEX"))
        plan.digits = "0123456789ABCDEF";
    else if (!strcmp(argv[3], "dense"))
        plan.dense = true;
    else if (strcmp(argv[3], "integer") != 0)
        return false;
    return parse_count(argv[4], &plan.rows) && parse_count(argv[plan.events ? 5 : 4], &plan.keys) &&
           (!plan.events || parse_count(argv[6], &plan.miss_every)) && finish_plan();
}

static bool parse_shop(const char *part, const char *rows) {
    for (uint32_t i = 0; i < DAYS; i++)
        spell_day(days[i], i);
    for (uint32_t i = 0; i < COUNTRIES; i++)
        sqlite3_snprintf(sizeof *countries, countries[i], "C%u", i);
    plan.skewed = true;
    plan.events = strcmp(part, "users") != 0;
    plan.miss_every = plan.events ? ONE_PER_CENT : 0;
    return parse_count(rows, &plan.rows) && parse_count(rows, &plan.keys) && finish_plan();
}

/* NULL if the shop has no such table. */
static const char *shop_statements(const char *table) {
    if (!strcmp(table, "users"))
        return "CREATE TABLE users(id INTEGER PRIMARY KEY, country TEXT);"
               "INSERT INTO users SELECT key, country FROM made";
    if (!strcmp(table, "events"))
        return "CREATE TABLE events(user_id INTEGER, day TEXT, amount INTEGER);"
               "INSERT INTO events SELECT key, day, amount FROM made";
    if (!strcmp(table, "imports"))
        return "CREATE TABLE imports(user_id INTEGER, day TEXT);"
               "INSERT INTO imports SELECT key, imported_day FROM made";
    return NULL;
}

static const char *statements(void) {
    if (plan.events)
        return plan.digits ? "CREATE TABLE events(user_id TEXT, amount INTEGER);"
                             "INSERT INTO events SELECT key, amount FROM made"
                           : "CREATE TABLE events(user_id INTEGER, amount INTEGER);"
                             "INSERT INTO events SELECT key, amount FROM made";
    return plan.digits ? "CREATE TABLE keys(id TEXT PRIMARY KEY) WITHOUT ROWID;"
                         "INSERT INTO keys SELECT key FROM made"
                       : "CREATE TABLE keys(id INTEGER PRIMARY KEY);"
                         "INSERT INTO keys SELECT key FROM made";
}

int main(int argc, char **argv) {
    bool shop = argc == 5 && !strcmp(argv[2], "shop");
    bool answers = shop && !strcmp(argv[3], "answers");
    if (shop ? !(answers || shop_statements(argv[3])) || !parse_shop(argv[3], argv[4])
             : !parse_plan(argc, argv)) {
        fputs("usage: generate FILE keys   integer|dense|hex|HEX ROWS\n"
              "       generate FILE events integer|dense|hex|HEX ROWS KEYS MISS_EVERY\n"
              "       generate FILE shop   users|events|imports|answers ROWS\n"
              "The shop's ROWS, and the larger of an events table's ROWS and KEYS, are multiples\n"
              "of 1000, below 2^31.\n",
              stderr);
        return 2;
    }
    sqlite3 *db;
    sqlite3_vtab table = {0};
    sqlite3_config(SQLITE_CONFIG_SINGLETHREAD);
    sqlite3_config(SQLITE_CONFIG_MEMSTATUS, 0);
    bool failed =
        sqlite3_open(argv[1], &db) || sqlite3_create_module(db, "made", &made_module, &table) ||
        sqlite3_exec(db, "PRAGMA journal_mode=OFF; PRAGMA synchronous=OFF", NULL, NULL, NULL) ||
        (answers
             ? write_answers(db, &plan)
             : sqlite3_exec(db, shop ? shop_statements(argv[3]) : statements(), NULL, NULL, NULL));
    if (failed)
        fprintf(stderr, "generate: %s: %s\n", argv[1], sqlite3_errmsg(db));
    sqlite3_close(db);
    return failed;
}
