/* The gpumap table's cursor. */
#ifndef GPUMAP_CURSOR_H
#define GPUMAP_CURSOR_H

#include "guard/hidden_comparison.h"
#include "guard/join_index.h"
#include "named/probe.h"
#include "vtab.h"

/* Rows that a cursor has copied to the host. */
typedef struct host_rows {
    gm_rowset found; /* by a search */
    gm_heap heap;
    /* A walk through a whole map, a portion at a time. */
    const gm_map *walked_map;
    gm_heap order_heap;
    gm_array order;
    gm_column portion;
    uint64_t walked;
    bool backwards;
} host_rows;

/* What a cursor keeps for a BY_PAYLOAD access that is run again and again. */
typedef struct payload_join {
    int access_bits, column_number;
    uint64_t writes;  /* changes with any write by this connection */
    uint64_t scanned; /* the rows that scans have read for want of `rows` */
    bool too_large;
    join_index *rows;
} payload_join;

typedef struct cursor {
    sqlite3_vtab_cursor base;
    use *use;
    uint64_t used; /* columns */
    bool at_end;
    int64_t changes; /* use_changes, when its rows were found */
    number_search search;
    bool may_gain_rows; /* it has one key's, in the order of their rowids, and a write may add more
                         */
    bool searches_copy; /* SQLite would, as it does in a join with no index, and so gain none */

    /* Rows come from a statement on the source, */
    sqlite3_stmt *statement;
    int64_t position;
    int order_wanted;   /* if the statement reads an index of the source */
    int64_t sort_after; /* the position at which a sort of the map takes over, or 0 */

    /* or are entries `next` to `end` of a host column, through `order` if it is set, */
    map_set *set; /* NULL if they came from the source's own index */
    const gm_column *keys;
    gm_array order;
    uint64_t next, end, row;
    host_rows *copied; /* made when first needed */

    /* or start with the first row of a key, which is looked up only if SQLite asks for it, */
    const gm_map *map; /* of the set, on the host */
    variant variant;
    uint64_t slot;
    gm_value key; /* as it is stored, if that is known */

    /* or come from `joined`. */
    bool reads_joined;
    payload_join joined;
} cursor;

int cursor_open(sqlite3_vtab *base, sqlite3_vtab_cursor **out);
int cursor_close(sqlite3_vtab_cursor *base);
int cursor_filter(sqlite3_vtab_cursor *base, int bits, const char *words, int argc,
                  sqlite3_value **argv);
int cursor_next(sqlite3_vtab_cursor *base);
int cursor_eof(sqlite3_vtab_cursor *base);
int cursor_column(sqlite3_vtab_cursor *base, sqlite3_context *context, int column_number);
int cursor_rowid(sqlite3_vtab_cursor *base, sqlite3_int64 *rowid);

static inline host_rows *cursor_host_rows(call *c, cursor *cur) {
    if (!cur->copied)
        cur->copied = allocate(c, sizeof *cur->copied);
    return cur->copied;
}

/* Makes the use's set the one that the cursor's rows are from. */
static inline void cursor_hold_set(cursor *cur) {
    if (cur->set == cur->use->set)
        return;
    map_set_release(&cur->set);
    cur->set = map_set_retain(cur->use->set);
}

/* ---- Every row: scan.c ---- */

/* `order` is 0, IN_ASCENDING_ORDER or IN_DESCENDING_ORDER. */
void scan_rows(call *c, cursor *cur, int order);

/* Goes on from the same position in a sort of the map, if nothing can have changed the rows. */
void change_to_sort(call *c, cursor *cur);

/* Goes back from that sort to the source's index, after the current row. */
void change_from_sort(call *c, cursor *cur);

/* Copies the next portion of a walk to the host, if there is one. */
void next_portion(call *c, cursor *cur);

/* ---- Some rows: search.c. False means that the map cannot find them, so all must be scanned ----
 */

bool search_key(call *c, cursor *cur, sqlite3_value *argument, const char *words,
                bool other_collation);
bool search_keys(call *c, cursor *cur, sqlite3_value *list, const char *words,
                 bool other_collation);

/* After a write, has SQL find a key's rows beyond a rowid, if SQLite's own search would see that
 * write. The key's bytes must last as long as the cursor's rows. */
void search_on_in_source(call *c, cursor *cur, gm_value key, int64_t rowid);

void search_batch(call *c, cursor *cur, sqlite3_value *batch);
void search_rowid(call *c, cursor *cur, sqlite3_value *argument);

#endif
