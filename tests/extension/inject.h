/* Counts gpumap's allocations, reads and back-end calls, and makes chosen ones go wrong. */
#ifndef TESTS_EXTENSION_INJECT_H
#define TESTS_EXTENSION_INJECT_H

#include <sqlite3.h>
#include <stdatomic.h>
#include <stdbool.h>
#include <stdint.h>

typedef enum event { OWN_ALLOCATION, SQLITE_ALLOCATION, READ, BACKEND_CALL, THREAD_START } event;

typedef struct fault {
    event event;
    int64_t at;           /* counted from 1; 0 is never */
    bool lasting;         /* so do all the later ones */
    bool on_gpu;          /* only back-end calls on the GPU count, and they report that it failed */
    sqlite3 *interrupted; /* if set, it is interrupted and the event goes ahead */
} fault;

/* Since the last call of `inject`, except for what is held. Bytes are the host's and the GPU's. */
extern struct usage { _Atomic int64_t events, bytes_read, bytes_read_late, held, most_held; } usage;

void inject(fault planned);

/* From now on the host says that so many bytes are free, whatever is allocated; with 0, the truth.
 */
void pretend_free_bytes(uint64_t bytes);

/* Ends the fault, and says whether it was reached. */
bool withdraw(void);

#endif
