/* The table's values. See sample.h. */
#include "sample.h"

#include <stdio.h>

const gm_value defaults[] = {INTEGER(-1), TEXT("unnamed")};
gm_value (*table)[COLUMNS];

gm_value spelled(gm_kind kind, const char *prefix, uint64_t number) {
    char *bytes = gm_allocate(host, &here, 64);
    return gm_bytes_value(kind, bytes, snprintf(bytes, 64, "%s%u", prefix, (unsigned)number));
}

static gm_value random_mixed(void) {
    uint64_t number = random_word() % 100;
    switch (random_word() % 6) {
    case 0:
        return gm_null();
    case 1:
        return gm_integer((int64_t)number);
    case 2:
        return gm_real((double)number / 2);
    case 3:
        return spelled(GM_BLOB, "name", number);
    case 4:
        return spelled(GM_TEXT, "", number);
    default:
        return gm_bytes_value(GM_TEXT, "", 0);
    }
}

uint32_t fields_in_record(uint32_t row) {
    return row < FIRST_OLD || row >= END_OLD ? COLUMNS : row % 2 ? ADDED : ADDED_LAST;
}

/* Rowids count up, then have gaps, then leap further than 32 bits can say. */
int64_t rowid_of(int64_t row) {
    return row < ROWS / 2 ? row - 5 : row < ROWS - 100 ? 3 * row : row << 33;
}

static void make_row(uint32_t row) {
    static const char *const names[] = {"name", "NAME", "other", "a rather longer name "};
    static const char *const hex[] = {"DA39A3EE5E", "da39a3ee5e6"};
    gm_value *values = table[row];
    values[ID] = gm_integer(rowid_of(row));
    values[SMALL] = random_word() % 10 ? gm_integer((int64_t)(random_word() % 100)) : gm_null();
    values[WIDE] = gm_integer((int64_t)random_word() >> row % 64);
    values[PRICE] = row % 2 ? gm_integer(row % 97) : gm_real(row % 97 + 0.5);
    values[NAME] = row % 11 ? spelled(GM_TEXT, names[random_word() % 4], row % 50) : gm_null();
    values[HEX] = spelled(GM_TEXT, hex[row % 2], row);
    values[MIXED] = random_mixed();
    values[DAY] = gm_integer(19000 + (int64_t)(random_word() % 300));
    values[ADDED] = fields_in_record(row) > ADDED ? values[NAME] : defaults[ADDED_DEFAULT];
    values[ADDED_LAST] = fields_in_record(row) > ADDED_LAST ? gm_integer(row % 3) : gm_null();
}

int set_up_table(void **state) {
    set_up(state);
    table = gm_allocate(host, &here, ROWS * sizeof *table);
    assert_ok();
    for (uint32_t row = 0; row < ROWS; row++)
        make_row(row);
    make_btree(&table_btree, false);
    make_btree(&index_btree, true);
    make_columns();
    assert_ok();
    return 0;
}
