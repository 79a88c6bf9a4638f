/* A damaged file gives an answer or SQLITE_CORRUPT. Unlike the fuzzers, this also runs on a GPU. */
#include <stdio.h>

#include "support.h"

enum { PAGE = 512 };

static const char *const calls[] = {
    "SELECT gpumap_count('c', 't', 'k')",
    "SELECT * FROM gpumap_find('m', 'clustered', 'k')",
    "SELECT * FROM gpumap_anti('c', 't', 'v')",
    "SELECT * FROM gpumap_running('m', 'v', 'count')",
};

static uint8_t *image;
static sqlite3_int64 size;

static void make_image(void) {
    run("PRAGMA page_size = %d", PAGE);
    make_table("t", "", 400, "iif(i % 3, scramble(i), printf('%.*c', i % 50 / 49 * 1500 + 9, 'a'))",
               "i");
    run("CREATE TABLE clustered(k, v PRIMARY KEY) WITHOUT ROWID;"
        "INSERT INTO clustered SELECT * FROM t LIMIT 200;"
        "CREATE VIRTUAL TABLE m USING gpumap(k, v, content=t);"
        "CREATE VIRTUAL TABLE c USING gpumap(k, content=clustered)");
    image = sqlite3_serialize(db, "main", &size, 0);
    assert_non_null(image);
}

/* Returns how many calls found the damage. */
static int try_file(const uint8_t *bytes, size_t length) {
    close_database();
    FILE *file = fopen("test.db", "wb");
    assert_true(file && fwrite(bytes, 1, length, file) == length && !fclose(file));
    db = open_database("test.db");
    int found = 0;
    EACH (call, calls) {
        const char *result;
        int code = attempt(*call, &result);
        if (code && code != SQLITE_CORRUPT)
            fail_msg("%s\n  failed (%d): %s\n  in: %s", *call, code, result, context);
        found += code != SQLITE_OK;
    }
    return found;
}

/* The first page is spared: it holds the schema, damage to which can be any error. */
TEST(random_damage) {
    make_image();
    int found = 0, pages = (int)(size / PAGE);
    uint8_t *copy = test_malloc(size);
    for (int round = 0; round < scaled(on_gpu() ? 300 : 1000); round++) {
        forget_text();
        seed_round(round);
        context = text("round %d", round);
        memcpy(copy, image, size);
        for (uint64_t left = 1 + below(4); left; left--) {
            const uint8_t bytes[] = {0,         1, 2, 5, 10, 13, 0x7F, 0x80, 0xFF, below(pages),
                                     below(256)};
            uint64_t offset = below(below(2) ? 20 : PAGE - 8);
            memset(copy + PAGE * (1 + below(pages - 1)) + offset, PICK(bytes), below(4) ? 1 : 8);
        }
        found += try_file(copy, size);
    }
    assert_true(found > 0);
    test_free(copy);
    sqlite3_free(image);
}

TEST(a_tree_that_holds_itself) {
    make_image();
    int root = (int)number("SELECT rootpage FROM sqlite_schema WHERE name = 't'");
    uint8_t *page = image + (size_t)(root - 1) * PAGE;
    assert_int_equal(page[0], 5);
    page[11] = root;
    for (int cell = 0; cell < page[4]; cell++)
        page[(page[12 + 2 * cell] << 8 | page[13 + 2 * cell]) + 3] = root;
    assert_int_equal(try_file(image, size), COUNT(calls));
    sqlite3_free(image);
}

SUITE(CASE(random_damage), CASE(a_tree_that_holds_itself))
