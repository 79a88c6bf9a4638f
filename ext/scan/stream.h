/* A stream runs one pipeline over one reader, and hands out the partial results in order. */
#ifndef GPUMAP_STREAM_H
#define GPUMAP_STREAM_H

#include "gpu/run.h"
#include "helper.h"
#include "reader.h"

/* ---- Making a pipeline for a reader ---- */

/* Starts a pipeline that keeps the source's rows. Its sink is GM_TALLY. */
void pipeline_begin(gm_pipeline *pipeline, const reader *r, gm_device device);

/* One of the source's columns as it holds it, and then converted. This may add to the pipeline. */
gm_field reader_field(gm_pipeline *pipeline, const reader *r, int column_number,
                      gm_conversion as_used);

static inline gm_operand reader_value(gm_pipeline *pipeline, const reader *r, int column_number,
                                      gm_conversion as_used) {
    return gm_add_field(&pipeline->operations, reader_field(pipeline, r, column_number, as_used));
}

/* Ends a pipeline by counting its rows, and keeping those that a lookup of one key in a map on its
 * device accepts. It has its sink and any marks already. */
void pipeline_add_membership(gm_pipeline *pipeline, gm_operand key, const gm_map_view *map,
                             bool accepts_found, bool accepts_missing);

/* ---- Streams ---- */

typedef struct stream {
    reader *reader;
    gm_tally tally; /* of the partial results that have been handed out */

    gm_partial *partials; /* those from `next` to `count` are waiting */
    uint32_t next, count, room;
    bool exhausted;      /* the reader has no more */
    uint64_t slice_rows; /* for the reader's next partial result, if it is not reading pages */
    gm_rowset *gathered;
    int gathered_count;
    helper helper;
    gm_pipeline pipeline;
} stream;

/* Takes over the reader, even after a failure, and copies the pipeline; what that points to must
 * outlast the stream. `may_stop` says that the first rows may be all that is wanted. Close it
 * either way. */
bool stream_open(call *c, stream *s, reader *r, const gm_pipeline *pipeline, bool may_stop);

/* Moves the next partial result to `out`, whose heap the caller then frees. False at the end, once
 * the pipeline is done, or after a failure. */
bool stream_next(call *c, stream *s, gm_partial *out);

/* Runs the pipeline on a sample of a reader's rows, which is left as it was, and loads the rows
 * that it accepts. There are none if the reader cannot take samples. */
bool load_sample(call *c, reader *r, const gm_pipeline *pipeline, uint64_t rows, gm_rowset *sets);

/* Reads the rest of a stream with outputs into a rowset on the host for each. */
bool load_rows(call *c, stream *s, gm_rowset *sets);

/* Does the work for the next partial result now, if there is one. */
void stream_prefetch(call *c, stream *s);

/* Leaves it as zeros, which may be closed again. */
void stream_close(stream *s);

/* What is left to know of a reader that has been closed. */
typedef struct read_report {
    const char *reader, *note; /* as a reader has them */
    table_version version;
    page_version read; /* for the caller to free, if it asked for one */
    gm_tally tally;
    bool numbered; /* as the pipeline has it */
} read_report;

/* Loads fields of the rows that pass a pipeline into rowsets on its device, and closes the reader.
 * The report is optional. After a failure the rowsets are empty. */
bool load_by_pipeline(call *c, reader *r, gm_pipeline *pipeline, const gm_field *fields, int count,
                      gm_rowset *sets, read_report *report);

/* The same, for the first columns of all a reader's rows. It takes NULL for the reader. */
bool load_columns(call *c, reader *r, gm_device device, gm_conversion as_used, int count,
                  gm_rowset *sets, read_report *report);

static inline bool load_column(call *c, reader *r, gm_device device, gm_conversion as_used,
                               gm_rowset *set) {
    return load_columns(c, r, device, as_used, 1, set, NULL);
}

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

/* Runs the pipeline on the rows that were gathered, and empties the rowsets. The first adds the
 * result to the stream; the second, for rows that are known to need SQLite's help, gives it. */
bool stream_run_gathered(call *c, stream *s);
void stream_help_gathered(call *c, stream *s, gm_partial *out);

/* Runs the pipeline on columns on the host, with SQLite converting what the engine cannot. */
void stream_help(call *c, stream *s, const gm_column *columns, int count, gm_partial *out);

#endif
