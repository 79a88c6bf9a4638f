/* A stream runs one plan over one reader, and hands out the partial results in order. */
#ifndef GPUMAP_STREAM_H
#define GPUMAP_STREAM_H

#include "gpu/run.h"
#include "reader.h"

/* ---- Making a plan for a reader ---- */

/* Starts a plan with the reader's filter. Its sink is GM_TOTALS. */
void plan_begin(gm_plan *plan, const reader *r, gm_device device);

/* One of the reader's columns as its source holds it, and then converted. */
gm_field reader_field(const reader *r, int column_number, gm_conversion as_used);

/* Adds a membership as the plan's last condition. The map is on the plan's device. */
void plan_add_membership(gm_plan *plan, gm_field key, const gm_map_view *map, bool accepts_found,
                         bool accepts_missing);

/* ---- Streams ---- */

typedef struct stream {
    reader *reader;
    gm_plan plan;
    gm_totals totals; /* of the partial results that have been handed out */

    gm_partial *partials; /* those from `next` to `count` are waiting */
    uint32_t next, count, room;
    bool exhausted;      /* the reader has no more */
    uint64_t slice_rows; /* for the reader's next partial result, if it is not reading pages */
    gm_rowset *gathered;
    int gathered_count;
    gm_heap constants;
    converter converter;
} stream;

/* Takes over the reader, even after a failure, and copies the plan; what that points to must
 * outlast the stream. `may_stop` says that the first rows may be all that is wanted. Close it
 * either way. */
bool stream_open(call *c, stream *s, reader *r, const gm_plan *plan, bool may_stop);

/* Moves the next partial result to `out`, whose heap the caller then frees. False at the end, once
 * the plan is done, or after a failure. */
bool stream_next(call *c, stream *s, gm_partial *out);

/* Does the work for the next partial result now, if there is one. */
void stream_prefetch(call *c, stream *s);

/* Leaves it as zeros, which may be closed again. */
void stream_close(stream *s);

/* What is left to know of a reader that has been closed. */
typedef struct read_report {
    const char *reader, *note; /* as a reader has them */
    table_version version;
    page_version read; /* for the caller to free, if it asked for one */
    gm_totals totals;
    bool numbered; /* as the plan has it */
} read_report;

/* Loads fields of all a reader's rows into rowsets on a device, and closes the reader. The report
 * is optional. After a failure the rowsets are empty. */
bool load_fields(call *c, reader *r, gm_device device, const gm_field *fields, int count,
                 gm_rowset *sets, read_report *report);

/* The same, for the rows that pass a plan that has been begun, and whose conditions reject none. */
bool load_by_plan(call *c, reader *r, gm_plan plan, const gm_field *fields, int count,
                  gm_rowset *sets, read_report *report);

/* The same, for the reader's first column. */
bool load_column(call *c, reader *r, gm_device device, gm_conversion as_used, gm_rowset *set);

/* ---- For readers, from inside their `read` ---- */

enum {
    MAX_PARTIALS = 1024,
    MAX_WAITING_BYTES = 32 << 20, /* of results, after which SQLite is given them */
};

/* Room for this many partial results, of which the reader sets `count`. None may be waiting. */
gm_partial *stream_room(call *c, stream *s, uint32_t most);

/* Rowsets on the host, one for each of the reader's columns, to add rows to. They are empty, and
 * the same at each call. */
gm_rowset *stream_gather(call *c, stream *s, int count);

/* Whether they should take another row. */
bool stream_wants_row(const stream *s);

/* Runs the plan on the rows that were gathered, and empties the rowsets. The first adds the result
 * to the stream; the second, for rows that are known to need SQLite's help, gives it. */
bool stream_run_gathered(call *c, stream *s);
void stream_help_gathered(call *c, stream *s, gm_partial *out);

/* Runs the plan on columns on the host, with SQLite converting what the engine cannot. */
void stream_help(call *c, stream *s, const gm_column *columns, uint64_t rows, gm_partial *out);

#endif
