/* See join_index.h. */
#include "join_index.h"

#include "gpu/sort.h"

struct join_index {
    converter converter;
    int width, column_number;
    affinity affinity;
    uint64_t used;
    gm_rowset cells; /* row after row */
    gm_rowset words; /* a loose word for each row, with its rowid */
    gm_heap heap;
    gm_array sorted, rows; /* the words in order, and the row of each */
    uint64_t next, end;    /* of those; or with `scans`, of the rows themselves */
    bool scans;
};

/* An IN is left alone, as SQLite scans once for all of it. A row-value IN looks like several
 * equalities, and SQLite checks its rows wrongly unless the column is numeric. But it always asks
 * for a plan without the IN as well, and takes that if it costs less. */
int join_index_constraint(call *c, sqlite3_index_info *info,
                          affinity (*affinity_of)(const void *context, int column_number),
                          const void *context, int *scans) {
    enum { TOLD_FROM_IN = 32 }; /* constraints; a later IN is shown as an equality */
    int any = -1, numeric = -1, equalities = 0;
    for (int i = 0; i < info->nConstraint; i++) {
        const struct sqlite3_index_constraint *constraint = &info->aConstraint[i];
        sqlite3_value *constant;
        if (!constraint->usable || constraint->op != SQLITE_INDEX_CONSTRAINT_EQ ||
            info->aConstraintUsage[i].argvIndex || sqlite3_vtab_in(info, i, -1) ||
            sqlite3_vtab_rhs_value(info, i, &constant) == SQLITE_OK)
            continue;
        equalities++;
        affinity a = affinity_of(context, constraint->iColumn);
        if (a == AFFINITY_NONE || i >= TOLD_FROM_IN ||
            builtin_collation(c, sqlite3_vtab_collation(info, i)) < 0)
            continue;
        any = i;
        numeric = numeric < 0 && is_numeric(a) ? i : numeric;
    }
    *scans = numeric < 0 && equalities > 1 ? equalities : 0;
    return numeric < 0 ? any : numeric;
}

/* A word that is the same for any two values that some comparison finds equal. */
static uint64_t loose_word(call *c, join_index *index, gm_value value) {
    if (value.kind == GM_TEXT) {
        value.size = gm_collated_size(value, GM_NOCASE);
        value.size = gm_collated_size(value, GM_RTRIM);
    }
    gm_value number = convert(c, &index->converter, value, GM_AS_NUMBER);
    return gm_key_word(gm_has_bytes(number.kind) ? value : number, GM_NOCASE, (uintptr_t)index);
}

/* Where a column is among those that are kept. */
static uint64_t place_of(const join_index *index, int column_number) {
    int flagged = column_number < 63 ? column_number : 63;
    return __builtin_popcountll(index->used & ((1ULL << flagged) - 1)) +
           (index->used >> 63) * (column_number - flagged);
}

join_index *join_index_new(call *c, int width, uint64_t used, int column_number,
                           affinity of_column) {
    join_index *index = allocate(c, sizeof *index);
    if (index)
        *index = (join_index){
            .width = width, .column_number = column_number, .affinity = of_column, .used = used};
    return index;
}

void join_index_free(join_index *index) {
    if (!index)
        return;
    converter_close(&index->converter);
    gm_rowset_free(&index->cells);
    gm_rowset_free(&index->words);
    gm_heap_free(&index->heap);
    sqlite3_free(index);
}

void join_index_add(call *c, join_index *index, int64_t rowid,
                    gm_value (*value_of)(call *c, void *cursor, int column_number), void *cursor) {
    for (int i = 0; i < index->width; i++) {
        if (!column_is_used(index->used, i))
            continue;
        gm_value value = value_of(c, cursor, i);
        add_row(c, &index->cells, value, 0);
        if (i == index->column_number)
            add_row(c, &index->words, gm_word_value(GM_INTEGER, loose_word(c, index, value)),
                    rowid);
    }
}

bool join_index_finish(call *c, join_index **pointer) {
    join_index *index = *pointer;
    if (index) {
        const gm_column *words = &index->words.column;
        void *copy = gm_duplicate(host(c), &index->heap, GM_CPU, words->words, words->rows * 8);
        index->sorted = (gm_array){copy, true};
        index->rows = gm_sort_rows(host(c), &index->heap, &index->sorted, words->rows);
    }
    if (ok(c))
        return true;
    if (failed_with(c, GM_NO_MEMORY))
        forget_failure(c);
    join_index_free(index);
    *pointer = NULL;
    return false;
}

void join_index_seek(call *c, join_index *index, gm_value value) {
    uint64_t count = index->words.column.rows;
    index->next = index->end = 0;
    if (value.kind == GM_NULL || !ok(c))
        return;
    /* A real may be compared as its text, which need not read back as the same real. */
    if ((index->scans = value.kind == GM_REAL && index->affinity == AFFINITY_TEXT)) {
        index->end = count;
        return;
    }
    const int64_t word = (int64_t)loose_word(c, index, value), *sorted = index->sorted.data;
    for (uint64_t high = count; index->next < high;) {
        uint64_t middle = index->next + (high - index->next) / 2;
        if (sorted[middle] < word)
            index->next = middle + 1;
        else
            high = middle;
    }
    for (index->end = index->next; index->end < count && sorted[index->end] == word;)
        index->end++;
}

void join_index_next(join_index *index) {
    index->next++;
}

bool join_index_at_end(const join_index *index) {
    return index->next == index->end;
}

static uint64_t row_of(const join_index *index) {
    return index->scans ? index->next : gm_get(index->rows, index->next);
}

gm_value join_index_value(const join_index *index, int column_number) {
    if (!column_is_used(index->used, column_number))
        return (gm_value){0};
    return gm_column_value(&index->cells.column, row_of(index) * place_of(index, index->width) +
                                                     place_of(index, column_number));
}

int64_t join_index_rowid(const join_index *index) {
    return gm_column_rowid(&index->words.column, row_of(index));
}
