/* A reader takes rows from pages, SQL, a batch or a column, and runs a stream's pipeline on them.
 */
#ifndef GPUMAP_READER_H
#define GPUMAP_READER_H

#include "gpu/map.h"
#include "source.h"
#include "storage/page_version.h"
#include "storage/version.h"

typedef struct reader reader;
struct stream;

typedef struct reader_methods {
    /* Runs the pipeline on some more rows, and adds the partial results to the stream. False once
     * there are no more to read, even if it added some. */
    bool (*read)(call *c, reader *r, struct stream *s);
    /* Optional, before that: the same for about so many rows from all over, all at once. */
    void (*sample)(call *c, reader *r, struct stream *s, uint64_t rows);
    void (*close)(reader *r); /* frees it */
} reader_methods;

/* The start of each kind of reader. */
struct reader {
    const reader_methods *methods;
    const char *name; /* for gpumap_stats */
    const char *note; /* why it is not reading pages; it lasts as long as the source */
    double rows;      /* a guess at how many it will look at */
    bool must_drain;  /* its rows can be had only while SQLite is kept waiting */
    bool is_optional; /* as its request has it */

    /* What a pipeline for it must allow for. */
    const source *source; /* NULL for a batch or a column */
    bool gives_base;      /* its columns and rows are the stored ones, and not yet the source's */
    bool numbered;        /* its rows are known by position, which the pipeline must count */

    table_version version; /* of the source's base */
    bool has_rowids;       /* that ascend in the source's order: what GM_ROWID gives */
    uint32_t root;         /* of the b-tree that it reads; 0 if it reads none */
    page_version read;     /* once it has read all its pages, if the request asked for that */
};

static inline bool is_through_sql(const reader *r) {
    return !strcmp(r->name, "sql");
}

/* A b-tree's first rows, or all, already decoded. */
typedef struct resident_rows {
    page_version version;
    gm_device device;
    const gm_column *columns; /* one for each stored column that is read; they may have more rows */
    uint64_t count;
} resident_rows;

/* Whatever keeps columns from one reader to the next. */
typedef struct column_keeper column_keeper;
struct column_keeper {
    /* The rows that it has of this b-tree, as the connection sees it; or NULL. */
    const resident_rows *(*find)(call *c, column_keeper *k, uint32_t root);
    /* Hears that it had none, and that this many rows have now been read from pages. */
    void (*pages_were_read)(call *c, column_keeper *k, const page_version *read, uint64_t rows);
    void (*close)(column_keeper *k);
};

typedef enum row_order {
    ANY_ORDER,    /* neither order nor rowids matter */
    STABLE_ORDER, /* a table's own; for a view, any in which its rows are numbered from 1 */
    SQL_ORDER,    /* likewise, but a view's must be the one that a SELECT gives */
} row_order;

typedef struct read_request {
    const source *source; /* it must stay held until the reader is closed */
    int column_count;     /* the first so many of the source's; for a view, all */
    row_order order;
    bool streams;     /* SQLite may get control, and write, between reads */
    bool rowids_last; /* a virtual table's rows are numbered, and its rowids are one more column */
    bool is_optional; /* after a failure, SQLite's own plan would take no longer than a scan */
    bool is_search_slow;          /* an index has been tried for the view's conditions */
    uint64_t most_overflow_pages; /* if not 0, reading more fails with GM_OVER_CAPACITY */
    uint64_t run;         /* if not 0, all the reads that have it count as one towards residence */
    double sqlite_row_ns; /* if not 0, about what SQLite would spend on a row once it had read it */

    /* These are optional, and only for reading pages. */
    uint64_t sample_rows;    /* if not 0, it will only be asked for a sample of about so many */
    uint32_t root;           /* the b-tree to read */
    const tree_pages *after; /* its first rows, which are left out */
    const gm_column *rowids; /* of the only rows that are needed; it may give others too */
    bool wants_page_version;
    column_keeper *keeper; /* which the reader takes over, even after a failure */
} read_request;

/* Each of these returns a reader for the caller to close, or NULL after a failure. */

/* From pages where that is safe, and otherwise through SQL. */
reader *read_source(call *c, read_request request);

/* One column. The value must last until the reader has given all its rows. */
reader *read_batch(call *c, sqlite3_value *batch);

/* One column, which must outlast the reader. */
reader *read_column(call *c, gm_device device, const gm_column *values);

/* The first rows of several, likewise. They must be on the pipeline's device. */
reader *read_columns(call *c, gm_device device, const gm_column *columns, int count, uint64_t rows);

/* The pairs that a join makes, in order of their left rows and then their right. Its two columns
 * have those rows' numbers, from 1, and its `rows` is exact. A left row with no match comes once if
 * it `keeps_unmatched`, with the right row 0. gm_count_pairs describes the rest. */
reader *read_pairs(call *c, gm_device device, const gm_column *found, const gm_map *grouped,
                   uint64_t all_rows, bool keeps_unmatched);

static inline void reader_close(reader *r) {
    if (r)
        r->methods->close(r);
}

/* A guess at the rows that reading a held source would look at. */
double estimate_rows(call *c, const source *s);

/* The same, with the leaves that they would be read from. With no leaves they would come through
 * SQL, and the guess may be just from the file's size. */
tree_size estimate_size(call *c, const source *s);

/* Why the first so many of a source's stored columns cannot be read from any pages; or NULL. */
const char *reason_not_to_decode(const source *s, int width);

/* The root of the b-tree in whose order SQL gives a simple view's rows; 0 if there is none. */
uint32_t root_in_sql_order(call *c, const source *s);

/* ---- Between the readers' own files ---- */

/* How many of the source's stored columns a request reads, from the first. */
static inline int stored_columns_read(const read_request *request) {
    const source *s = request->source;
    return s->base == s->table ? request->column_count : s->stored_count;
}

/* A SELECT of some columns of a table, and then of its rowid if that is named. The caller frees it.
 */
char *select_text(call *c, const table *t, const column *columns, int count, const char *rowid);

/* Selects from the source as SQL shows it. `last_rowid` bounds a rowid table's rows. */
reader *read_by_sql(call *c, read_request request, int64_t last_rowid);

/* Selects from the base, after its first `records` rows, of which the last had `rowid`. The rows
 * are not filtered. */
reader *read_rest_by_sql(call *c, read_request request, uint64_t records, int64_t rowid,
                         int64_t last_rowid);

#endif
