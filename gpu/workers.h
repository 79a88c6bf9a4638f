/* Worker threads, which last for one call. With no pool, there is nothing to lose in a fork. */
#ifndef GM_WORKERS_H
#define GM_WORKERS_H

#include "queue.h"

GM_BEGIN_C

/* Runs `work` on up to `workers` threads, of which the caller is one, and joins them. The work must
 * not poll. It returns once gm_may_continue is false, so that the caller can. */
void gm_team(int workers, void (*work)(void *context), void *context);

/* Whether nothing has failed and no poll is due. Any thread may ask. */
bool gm_may_continue(const gm_queue *queue);

/* A queue for a worker: it does host work on the thread that uses it, and never polls. */
gm_queue gm_worker_queue(gm_call *call);

/* Runs `work` over 0 to `count`, `grain` at a time, on the queue's threads. Stops on a failure. */
typedef void gm_range_work(void *context, uint64_t first, uint64_t end);
void gm_for(const gm_queue *queue, uint64_t count, uint64_t grain, gm_range_work *work,
            void *context);

/* The grain for work that may be cut anywhere, which is at most the `usual` one. */
uint64_t gm_grain(uint64_t count, uint64_t usual);

/* gm_for, with that grain. */
void gm_for_about(const gm_queue *queue, uint64_t count, uint64_t usual_grain, gm_range_work *work,
                  void *context);

GM_END_C

#endif
