/* The command's progress line. Both functions are for the shell's thread. */
#ifndef GPUMAP_PROGRESS_H
#define GPUMAP_PROGRESS_H

#include <stdatomic.h>
#include <stdbool.h>

/* Begins a step, which is shown with whose work it is if it is slow. Returns whether progress_end
 * must follow: it need not if there is no terminal, or if this step is inside another. */
bool progress_begin(const atomic_bool *is_gpumaps);

void progress_end(void);

#endif
