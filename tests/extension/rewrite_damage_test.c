/* On a damaged file, a rewritten statement does what plain SQLite does: it gives the same rows and
 * leaves the same ones, or it fails with the same error. */
#include <stdio.h>

#include "statements/shop.h"

enum { PAGE = 512, ROWS_IN_TABLE = 400 };

/* For each of these SQLite scans the b-trees that gpumap reads, or searches them by rowid. Where it
 * reads others, as an index for a table, damage to a value can part them with no sign in either. */
static const struct statement {
    const char *sql, *effects;
} statements[] = {
    {"DELETE FROM events WHERE user_id NOT IN (SELECT id FROM users)", "SELECT * FROM events"},
    {"DELETE FROM events WHERE tag IN (SELECT tag FROM tags)", "SELECT * FROM events"},
    {"DELETE FROM users WHERE id NOT IN (SELECT user_id FROM events)", "SELECT * FROM users"},
    {"SELECT * FROM events WHERE user_id IN (SELECT id FROM users)"},
    {"SELECT count(*) FROM events WHERE note NOT IN (SELECT name FROM users)"},
    {"SELECT k, tag FROM clustered WHERE tag IN (SELECT tag FROM tags)"},
    {"SELECT count(*) FROM wide WHERE last IN (SELECT id FROM users)"},
};

static uint8_t *image;
static sqlite3_int64 size;

/* The users' rowids count up by one, and the events' have gaps and are of several lengths. */
static void make_image(void) {
    const char *numbers = series(ROWS_IN_TABLE);
    run("PRAGMA page_size = %d; CREATE TABLE users(id INTEGER PRIMARY KEY, name TEXT);"
        "CREATE TABLE events(id INTEGER PRIMARY KEY, user_id INT, tag TEXT, note TEXT);"
        "CREATE TABLE tags(tag TEXT); CREATE TABLE clustered(k INT PRIMARY KEY, tag TEXT) WITHOUT "
        "ROWID; CREATE TABLE wide(a, b, c, d, e, f, g, h, last INT)",
        PAGE);
    run("INSERT INTO users SELECT i, 'user ' || i FROM %s", numbers);
    run("INSERT INTO events SELECT i * i, scramble(i) %% %d, 't' || (i %% 300),"
        " printf('%%.*c', iif(i %% 150, i %% 9, 1200), 'n') FROM %s",
        ROWS_IN_TABLE + 20, numbers);
    run("INSERT INTO tags SELECT 't' || (2 * i) FROM %s", numbers);
    run("INSERT INTO clustered SELECT i, 't' || i FROM %s", numbers);
    run("INSERT INTO wide(a, last) SELECT i, 3 * i FROM %s LIMIT 150", numbers);
    image = sqlite3_serialize(db, "main", &size, 0);
    assert_non_null(image);
}

static void open_file(const uint8_t *bytes) {
    close_database();
    FILE *file = fopen("test.db", "wb");
    assert_true(file && fwrite(bytes, 1, size, file) == (size_t)size && !fclose(file));
    db = open_database("test.db");
    rewrite_always();
    run("PRAGMA journal_mode = MEMORY");
}

/* Returns its code, and shows all that it gave and left. It is then undone. */
static int observe(const char *sql, const char *effects, const char **shown) {
    const char *result, *left = "", *unused;
    run("BEGIN");
    int code = attempt(sql, &result), changes = effects && !code ? sqlite3_changes(db) : 0;
    if (effects)
        attempt(effects, &left);
    attempt("ROLLBACK", &unused);
    *shown = text("code %d, %d changes: %s; and then: %s", code, changes, result, left);
    return code;
}

/* Returns how many of the statements SQLite failed. */
static int compare_all(const uint8_t *bytes) {
    int failed = 0;
    open_file(bytes);
    const char *texts[COUNT(statements)], *got, *expected;
    EACH (s, statements)
        assert_string_not_equal(texts[s - statements] = rewritten(s->sql), s->sql);
    EACH (s, statements) {
        observe(texts[s - statements], s->effects, &got);
        /* A write may ask to be rewritten. It has then changed nothing, and is left alone. */
        if (s->effects && strstr(got, "rewrite the statement again")) {
            observe("", s->effects, &expected);
            expect_text(strstr(got, "and then:"), strstr(expected, "and then:"), s->sql);
            observe(rewritten(s->sql), s->effects, &got);
        }
        int code = observe(s->sql, s->effects, &expected);
        failed += code != SQLITE_OK;
        /* A write that meets damage half way keeps its changes only if it has no statement journal,
         * and rewritten text always has one. */
        if (code == SQLITE_CORRUPT && s->effects && strcmp(got, expected) != 0) {
            const char *unchanged;
            observe("", s->effects, &unchanged);
            expected = text("%.*s%s", (int)(strstr(expected, "and then:") - expected), expected,
                            strstr(unchanged, "and then:"));
        }
        expect_text(got, expected, s->sql);
    }
    return failed;
}

static uint8_t *cell_pointer(uint8_t *page, uint64_t cell) {
    return page + (page[0] & 8 ? 8 : 12) + 2 * cell;
}

/* Most bytes of a page are values, so this aims as often at what holds them together. The first
 * pages, which have the schema, are spared. */
static void damage(uint8_t *file) {
    const uint64_t pages = size / PAGE;
    uint8_t *page, *other = file + PAGE * (1 + below(pages - 1));
    do
        page = file + PAGE * (1 + below(pages - 1));
    while (memmem(page, PAGE, "CREATE", 6));
    const uint8_t bytes[] = {0, 1, 2, 5, 10, 13, 0x7F, 0x80, 0xFF, below(pages), below(256)};
    uint8_t *pointer = cell_pointer(page, below(page[4] % 100 + 1));
    uint8_t *cell = page + (pointer[0] << 8 | pointer[1]) % (PAGE - 8);
    switch (below(8)) {
    case 0:
        page[below(12)] = PICK(bytes);
        break;
    case 1:
        pointer[1] = (uint8_t)below(256);
        break;
    case 2:
        memmove(pointer, cell_pointer(page, below(page[4] % 100 + 1)), 2);
        break;
    case 3:
        cell[below(8)] = PICK(bytes);
        break;
    case 4:
        cell[below(8)] ^= 1 << below(8);
        break;
    case 5:
        memmove(page, other, PAGE);
        break;
    default:
        memset(page + below(PAGE - 32), PICK(bytes), 1 << below(6));
    }
}

TEST(random_damage) {
    make_image();
    assert_int_equal(compare_all(image), 0);
    int failed = 0;
    uint8_t *copy = test_malloc(size);
    for (int round = 0; round < scaled(80); round++) {
        forget_text();
        seed_round(round);
        context = text("round %d", round);
        memcpy(copy, image, size);
        for (uint64_t left = 1 + below(3); left; left--)
            damage(copy);
        overrule_choices(round % 2 * 3);
        failed += compare_all(copy);
    }
    assert_true(failed > 0);
    test_free(copy);
    sqlite3_free(image);
}

/* The index is hidden while its table changes, so each has keys that the other lacks. */
static void make_stale_index(void) {
    start_afresh();
    run("CREATE TABLE users(id INTEGER PRIMARY KEY, code INT, filler); CREATE TABLE events(k INT, "
        "v);"
        "INSERT INTO users SELECT 2 * i, 2 * i, zeroblob(300) FROM %s; INSERT INTO events SELECT "
        "i, 1 FROM %s;"
        "CREATE INDEX stale ON users(code); CREATE TABLE hidden AS SELECT * FROM sqlite_master "
        "WHERE name = 'stale';"
        "PRAGMA writable_schema = ON; DELETE FROM sqlite_master WHERE name = 'stale'",
        series(100), series(200));
    reopen("test.db");
    run("UPDATE users SET id = id + 1, code = code + 1 WHERE id %% 10 = 0;"
        "PRAGMA writable_schema = ON; INSERT INTO sqlite_master SELECT * FROM hidden");
    reopen("test.db");
    rewrite_always();
}

/* Whichever of the two SQLite goes by, a row that it leaves alone is left alone. */
TEST(an_index_that_disagrees_with_its_table) {
    static const char *const columns[] = {"id", "code"};
    static const char *const changes[] = {"DELETE FROM events", "UPDATE events SET v = 0"};
    static const char *const conditions[] = {"k IN (SELECT @ FROM users)",
                                             "k NOT IN (SELECT @ FROM users)",
                                             "k NOT IN (SELECT @ FROM users NOT INDEXED)",
                                             "k NOT IN (SELECT @ + 0 FROM users)",
                                             "NOT EXISTS (SELECT 1 FROM users WHERE @ = k)",
                                             "k = 1 OR k NOT IN (SELECT @ FROM users)",
                                             "k NOT IN (SELECT max(@) FROM users GROUP BY @ / 2)"};
    make_stale_index();
    for (int round = 0; round < 4; round++) {
        overrule_choices(round % 2);
        EACH (condition, conditions) {
            const char *where = with_table(*condition, columns[round / 2]);
            run("%s", rewritten(text("SELECT count(*) FROM events WHERE %s", where)));
            EACH (change, changes) {
                const char *sql = context = text("%s WHERE %s", *change, where);
                run("BEGIN; %s", sql);
                const char *kept = rows("SELECT json_group_array(k) FROM events WHERE v");
                run("ROLLBACK; BEGIN; %s", rewritten(sql));
                gives("", "SELECT value FROM json_each(%s) EXCEPT SELECT k FROM events WHERE v",
                      kept);
                run("ROLLBACK");
            }
        }
    }
    overrule_choices(0);
    assert_int_equal(
        levels_of(rewritten("DELETE FROM events WHERE k NOT IN (SELECT code FROM users)")), ROWS);
}

/* An answer compares the index with its table, and leaves the rows to SQLite if they differ. */
TEST(a_whole_write_goes_by_a_damaged_index) {
    static const char *const changes[] = {
        "DELETE FROM events WHERE (SELECT count(*) FROM users WHERE code = k) = 0",
        "UPDATE events SET v = (SELECT count(*) FROM users WHERE code = k)",
        "UPDATE events SET v = code FROM users WHERE code = k + 0"};
    make_stale_index();
    for (int is_mended = 0; is_mended < 2; is_mended++) {
        EACH (sql, changes) {
            const verdict v = compare_with_sqlite((trial){context = *sql, "SELECT * FROM events"});
            assert_true(v.levels == WHOLE && v.has_rows && !v.differs &&
                        !(is_mended && v.gave_way));
        }
        run("REINDEX");
    }
}

SUITE(CASE(a_whole_write_goes_by_a_damaged_index), CASE(an_index_that_disagrees_with_its_table),
      CASE(random_damage))
