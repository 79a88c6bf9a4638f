/* Has the connection's SQLite work out what a pipeline's operations decline, once for each set of
 * operands as far as a small memory of its answers allows. */
#ifndef GPUMAP_HELPER_H
#define GPUMAP_HELPER_H

#include "db/convert.h"
#include "gpu/pipeline.h"

typedef struct helper {
    gm_helper base;
    call *call; /* whoever runs the pipeline sets this first */
    /* If not 0, it fails once it has asked this often, if that was for most of the rows so far. */
    uint64_t most_questions;
    uint64_t questions, repeats;
    converter converter;
    struct helper_statement {
        const char *sql;
        sqlite3_stmt *statement;
    } * statements;
    int statement_count;

    /* Each answer is a row that says which operation it was, its operands, and then its value. */
    gm_rowset answers;
    uint32_t *slots; /* by a hash of the question: 0, or one more than its first row */
} helper;

/* It starts as zeros, and must not move. */
gm_helper *helper_open(helper *h);
void helper_close(helper *h);

/* If the call has failed for want of a helper, forgets that, and has pipelines helped until
 * stop_helping. Says whether it has. */
bool start_helping(call *c);
void stop_helping(call *c);

/* An operation has this flag, or else is one of GM_DATES, if the text 'now' would make it read the
 * clock. */
enum { MAY_READ_CLOCK = 1 };

/* Whether a date function would take a value for the present time. */
bool means_now(gm_value value);

#endif
