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

static void open_file(const uint8_t *bytes, size_t length) {
    close_database();
    FILE *file = fopen("test.db", "wb");
    assert_true(file && fwrite(bytes, 1, length, file) == length && !fclose(file));
    db = open_database("test.db");
}

/* Returns how many calls found the damage. */
static int try_file(const uint8_t *bytes, size_t length) {
    open_file(bytes, length);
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

static uint8_t *pointer_to(uint8_t *page, int cell) {
    return page + (page[0] & 8 ? 8 : 12) + 2 * (size_t)cell;
}

static uint8_t *cell_in(uint8_t *page, int cell) {
    return page + (pointer_to(page, cell)[0] << 8 | pointer_to(page, cell)[1]);
}

static uint8_t *root_of(uint8_t *file, const char *table) {
    return file + PAGE * (number("SELECT rootpage FROM sqlite_schema WHERE name = %Q", table) - 1);
}

/* The file has under 256 pages. */
static uint8_t *child_of(uint8_t *file, uint8_t *page, int cell) {
    return file + (size_t)PAGE * (cell_in(page, cell)[3] - 1);
}

static uint8_t *first_overflow_page(uint8_t *file) {
    uint8_t *page = file + PAGE;
    while (page[0] || !page[3] || page[4] != 'a')
        page += PAGE;
    return page;
}

/* Returns what it has done, or NULL if there are no more ways. A cell of `t` begins with a byte
 * each for its size, its rowid, its header's size and the types of k and v. */
static const char *damage_in_one_way(uint8_t *file, int way) {
    uint8_t *root = root_of(file, "t"), *leaf = child_of(file, root, 1), *cell = cell_in(leaf, 3);
    uint8_t *index = root_of(file, "clustered");
    switch (way) {
    case 0:
        cell[1]++;
        return "a rowid twice";
    case 1:
        cell_in(leaf, 0)[1]--;
        return "a rowid of the leaf before";
    case 2:
        cell_in(root, 1)[4]--;
        return "a key below its leaf's rowids";
    case 3:
        cell_in(root, 1)[4]++;
        return "a key among the next leaf's rowids";
    case 4:
        leaf[4] = 0;
        return "an empty leaf";
    case 5:
        root[4] = 0;
        return "an empty interior page";
    case 6:
        leaf[5] = 0, leaf[6] = 10;
        return "pointers among the cells";
    case 7:
        cell[4] = 8;
        return "a record that its fields do not fill";
    case 8:
        cell[0] = cell[2] = 1;
        return "a record with no fields";
    case 9:
        cell_in(index, 1)[3] = cell_in(index, 0)[3];
        return "a leaf of an index twice";
    case 10:
        memcpy(pointer_to(child_of(file, index, 0), 3), (uint8_t[]){0, 8}, 2);
        return "a cell among the pointers";
    case 11:
        cell[0] = 3, cell[3] = 10, cell[4] = 8;
        return "a reserved type";
    case 12:
        leaf[5] = 0x7F;
        return "cells that start beyond the page";
    case 13:
        memcpy(pointer_to(root, 0), (uint8_t[]){0, 12}, 2);
        return "an interior cell among the pointers";
    case 14:
        memcpy(pointer_to(root, 0), (uint8_t[]){1, 0xFE}, 2);
        return "an interior cell at the end of the page";
    case 15:
        memcpy(pointer_to(leaf, 0), (uint8_t[]){0, 8}, 2);
        return "a first cell among the pointers";
    case 16:
        root[0] = 2;
        return "an index's page above a table's leaves";
    case 17:
        child_of(file, index, 0)[0] = 13;
        return "a table's leaf in an index";
    case 18:
        memcpy(first_overflow_page(file), (uint8_t[]){0, 0, 0, 1}, 4);
        return "the schema as an overflow page";
    case 19:
        memcpy(first_overflow_page(file), (uint8_t[]){0, 0, 0, 0}, 4);
        return "too few overflow pages";
    case 20:
        memset(cell_in(root, 0) + 4, 0x80,
               file + PAGE * ((root - file) / PAGE + 1) - cell_in(root, 0) - 4);
        return "a key that runs off the page";
    case 21:
        cell_in(root, 0)[3] = (uint8_t)((root - file) / PAGE + 1);
        return "the root as its own first child";
    case 22:
        cell_in(root, 0)[3] = 1;
        return "the schema as a leaf";
    case 23:
        cell_in(root, 0)[2] = 0x7F;
        return "a leaf beyond the file";
    case 24:
        memcpy(pointer_to(leaf, leaf[4] - 1), (uint8_t[]){1, 0xFF}, 2);
        return "a last cell at the end of the page";
    default:
        return NULL;
    }
}

TEST(damage_that_a_scan_could_pass_over) {
    make_image();
    uint8_t *copy = test_malloc(size);
    for (int way = 0; (context = damage_in_one_way(memcpy(copy, image, size), way)); way++)
        if (!try_file(copy, size))
            fail_msg("nothing found %s", context);
    assert_int_equal(try_file(image, size), 0);
    test_free(copy);
    sqlite3_free(image);
}

/* A map of such rowids is made without decoding them. */
TEST(a_wrong_rowid_among_those_that_count_up) {
    run("PRAGMA page_size = %d; CREATE TABLE t(id INTEGER PRIMARY KEY, v); INSERT INTO t SELECT i, "
        "i FROM %s",
        PAGE, series(400));
    image = sqlite3_serialize(db, "main", &size, 0);
    assert_non_null(image);
    uint8_t *rowid = cell_in(child_of(image, root_of(image, "t"), 0), 3) + 1;
    assert_int_equal(*rowid, 4);
    *rowid = 5;
    open_file(image, size);
    make_table("probes", "INTEGER", 400, "i", "i");
    run("SELECT gpumap_config('rewrite', 'always')");
    static const char sql[] = "SELECT count(*) FROM probes WHERE k IN (SELECT id FROM t)";
    sqlite3_stmt *ours = prepare("SELECT gpumap_rewrite(%Q)", sql);
    assert_int_equal(sqlite3_step(ours), SQLITE_ROW);
    const char *rewritten = text("%s", sqlite3_column_text(ours, 0));
    sqlite3_finalize(ours);
    assert_string_not_equal(rewritten, sql);
    agree(rewritten, sql);
    sqlite3_free(image);
}

TEST(a_root_of_the_wrong_kind) {
    make_image();
    run("PRAGMA writable_schema = ON; UPDATE sqlite_schema SET rootpage = (SELECT sum(rootpage) "
        "FROM sqlite_schema WHERE name IN ('t', 'clustered')) - rootpage WHERE name IN ('t', "
        "'clustered')");
    reopen("test.db");
    fails_with(SQLITE_CORRUPT, "SELECT k FROM t");
    EACH (call, calls)
        fails_with(SQLITE_CORRUPT, "%s", *call);
    sqlite3_free(image);
}

SUITE(CASE(random_damage), CASE(damage_that_a_scan_could_pass_over),
      CASE(a_wrong_rowid_among_those_that_count_up), CASE(a_tree_that_holds_itself),
      CASE(a_root_of_the_wrong_kind))
