/* Queries on the table, and a model of them that takes a row at a time and shares no code with the
 * kernels. */
#ifndef TESTS_MODEL_H
#define TESTS_MODEL_H

#include "sample.h"

enum { MOST_KEYS = 120 };

typedef struct key_list {
    uint32_t count;
    gm_value values[MOST_KEYS];
    const gm_map *map;
} key_list;

/* A pipeline without its sink, and on the host what it refers to. */
typedef struct query {
    gm_pipeline pipeline;
    key_list keys[2];
    gm_operand answer; /* of a lookup in map 0, if it gives slots to mark and note; or else 0 */
    gm_loader loader;
} query;

/* ---- queries.c: each of these adds to a query's operations ---- */

gm_operand column(query *q, int number);
gm_operand constant(query *q, gm_value value);
gm_operand unary(query *q, gm_opcode code, uint8_t flags, gm_operand a);
gm_operand binary(query *q, gm_opcode code, uint8_t flags, gm_operand a, gm_operand b);
gm_operand compared(query *q, gm_operand a, uint8_t orders, gm_value b);
gm_operand in_list(query *q, gm_operand a, const gm_value *list, uint32_t size);
gm_operand matched(query *q, gm_operand a, uint8_t flags, const char *pattern);
gm_operand looked_up(query *q, gm_operand key, uint16_t map, uint8_t flags);
void keep_if(query *q, gm_operand truth);
void count_rows(query *q);

/* Builds a map of a column's values in some consecutive rows, and groups it if some repeat. */
void set_map(query *q, uint32_t number, int column_number, uint32_t first, uint32_t count);
void release_maps(query *q);

/* ---- model.c ---- */

/* GM_LESS, GM_EQUAL or GM_GREATER. */
int order_of(gm_value a, gm_value b, gm_collation collation);

/* What a field or a computed output has in a row. */
gm_value output_in(const query *q, uint32_t row, gm_field output);

typedef struct expected_row {
    gm_verdict verdict;
    int key; /* the first of map 0's that it found, or -1 */
    gm_tally tally;
} expected_row;

const expected_row *expect(const query *q);
uint32_t count_verdicts(const expected_row *expected, gm_verdict verdict);

/* ---- checks.c ---- */

/* The query's pipeline with a sink. Unless the query has outputs, those are EVERY_COLUMN of
 * `every_column`. If it gives slots, GM_TALLY marks them, and GM_MATCHES notes their rows. */
gm_pipeline pipeline_for(query *q, gm_sink sink);
enum { EVERY_COLUMN = 11 };
extern const gm_field every_column[EVERY_COLUMN];

uint64_t mark_bytes(const gm_map *map);
void assert_same_tally(gm_tally got, gm_tally expected);

/* Merges the chunks, holds all that the sink gave against the model, and frees them. */
void check_chunks(const query *q, const gm_pipeline *pipeline, source from,
                  const expected_row *expected, chunk_list *chunks);

bool suits(const query *q, gm_sink sink, const expected_row *expected);

/* Checks a query with every sink that suits it, from every source, and releases its maps. */
const expected_row *check(query *q);

#endif
