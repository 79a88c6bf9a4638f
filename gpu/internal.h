/* What the engine's own files share. */
#ifndef GM_INTERNAL_H
#define GM_INTERNAL_H

#include <signal.h>

#include "backend.h"
#include "tuning.h"

/* Rows beyond this need 64-bit positions: narrow ones are sorted as signed. */
#define GM_NARROW_ROWS ((uint64_t)INT32_MAX)

/* A thread starts with its creator's signal mask. Threads that are started between these two calls
 * therefore never run the application's handlers. */
sigset_t gm_block_signals(void);
void gm_restore_signals(sigset_t before);

/* The bytes that a column needs for its rows, arena_bytes and seen. */
uint64_t gm_column_bytes(const gm_column *column);

/* Points such a column into that much memory. With none, it is left empty. */
void gm_column_place(gm_column *column, void *memory);

/* Queues a copy of `from` to the place in `to` that the offsets give. */
void gm_column_append(const gm_queue *queue, const gm_column *to, uint64_t first_row,
                      uint64_t arena_offset, const gm_column *from);

/* gm_gather of rows that the host queue can read. `kinds` includes every kind that they hold. */
gm_column gm_gather_here(gm_heap *heap, const gm_queue *queue, const gm_rows *rows, uint64_t kinds);

/* Sizes a piece by a survey's tally, and queues the job that fills it. Any thread may call it. */
gm_column gm_loader_fill(gm_loader *loader, const gm_queue *queue, gm_job job,
                         const gm_tally *survey);

/* The job that starts a task, less its rows, tally and outputs. */
gm_job gm_task_job(const gm_task *task);

/* How many bytes a task's job answers for each row. */
uint32_t gm_answer_bytes(const gm_task *task);

void gm_set_answers(const gm_task *task, gm_job *job, void *answers);

/* Completes a probe's part from its answers. `rows` are on `engine`; `queue` is the host's. */
void gm_collect(const gm_task *task, const gm_queue *queue, gm_engine *engine, gm_rows rows,
                const void *answers, gm_part *part);

#endif
