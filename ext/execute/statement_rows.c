/* Loads the rows of a statement that SQLite runs. See stage.h. */
#include "stage.h"

static void read_rows(call *c, sqlite3_stmt *select, gm_rowset *sets, int width,
                      uint64_t most_steps) {
    enum { BYTES_PER_STEP = 8 };
    uint64_t steps = 0;
    for (int64_t row = 1; sql_row(c, select); row++) {
        steps += (uint32_t)sqlite3_stmt_status(select, SQLITE_STMTSTATUS_VM_STEP, true);
        for (int i = 0; i < width; i++) {
            const gm_value value = column_value(c, select, i);
            steps += gm_entry_bytes(value, value.kind) / BYTES_PER_STEP;
            add_row(c, &sets[i], value, row);
        }
        if (steps > most_steps)
            fail(c, "one of its inputs takes long to make, and may be endless");
    }
}

loaded_rows *load_statement(call *c, execution *x, sqlite3_stmt *select, uint64_t most_steps) {
    const int width = sqlite3_column_count(select);
    loaded_rows *rows = select ? new_loaded_rows(c, x, GM_CPU, width) : NULL;
    gm_rowset *sets =
        rows && (rows->memory = new_resource(c, x)) ? allocate(c, width * sizeof *sets) : NULL;
    if (sets) {
        read_rows(c, select, sets, width, most_steps);
        rows->count = sets->column.rows;
    }
    sqlite3_finalize(select);
    for (int i = 0; sets && i < width; i++) {
        set_column(rows, i, (attribute){0}, sets[i].column);
        gm_heap_adopt(&rows->memory->heap, &sets[i].heap);
    }
    sqlite3_free(sets);
    return ok(c) ? rows : NULL;
}
