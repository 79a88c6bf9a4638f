/* What the CPU back end's files share. */
#ifndef GM_HOST_H
#define GM_HOST_H

#include <stdio.h>

#include "../backend.h"

typedef struct gm_bulk_work {
    const gm_hashtable *hashtable;
    const gm_bulk *bulk;
} gm_bulk_work;

/* build.c. It returns false, having done nothing, where it would not pay. */
typedef bool gm_bulk_build(const gm_queue *queue, const gm_hashtable *hashtable,
                           const gm_bulk *bulk, gm_scratch *scratch);

typedef struct gm_queued_pass {
    gm_queue queue; /* for any one thread */
    const gm_pass *pass;
} gm_queued_pass;

/* The hot loops of rows.c, bulk.c and build.c, which are compiled once for each instruction set. */
typedef struct gm_row_kernels {
    gm_range_work *run;             /* of a gm_queued_pass */
    gm_range_work *measure, *store; /* of a gm_copy */
} gm_row_kernels;

typedef struct gm_bulk_kernels {
    gm_range_work *lookup, *insert, *erase; /* of a gm_bulk_work */
    gm_bulk_build *build;
} gm_bulk_kernels;

#ifdef GM_AVX2
#define GM_FOR_ISA(name) name##_avx2
#else
#define GM_FOR_ISA(name) name##_plain
#endif

extern const gm_row_kernels gm_row_kernels_plain, gm_row_kernels_avx2;
extern const gm_bulk_kernels gm_bulk_kernels_plain, gm_bulk_kernels_avx2;
gm_bulk_build gm_host_build_plain, gm_host_build_avx2;

/* Calls a loop with the hash table restated, so that the usual kinds each get code of their own. */
#define GM_SPECIALISE(loop, hashtable, ...)                                                        \
    (!gm_hashtable_is_usual(&(hashtable)) ? loop(hashtable, __VA_ARGS__)                           \
     : (hashtable).keys.wide ? loop(gm_hashtable_as(hashtable, true, true), __VA_ARGS__)           \
                             : loop(gm_hashtable_as(hashtable, false, true), __VA_ARGS__))

/* fields.c. A field is what follows `label` on the first line of a file that starts with it. If
 * there is none, its text is "" and its number UINT64_MAX. The text lies in `line`. */
enum { GM_FIELD_BYTES = 200 };
FILE *gm_open_in(const char *folder, const char *name);
const char *gm_read_text(const char *folder, const char *name, const char *label,
                         char line[GM_FIELD_BYTES]);
uint64_t gm_read_number(const char *folder, const char *name, const char *label);

/* cgroup.c. `root` is the folder that holds proc/ and sys/, which is "" except in tests. Both give
 * UINT64_MAX if there is no limit. A CPU quota is rounded up to whole cores. */
uint64_t gm_cgroup_free_bytes(const char *root);
uint64_t gm_cgroup_cores(const char *root);

/* machine.c. The process's own limits are RLIMIT_AS and RLIMIT_DATA. With neither, asking is quick,
 * and UINT64_MAX bytes are free. */
bool gm_process_has_limits(void);
uint64_t gm_process_free_bytes(void);
uint64_t gm_free_bytes_under(const char *root);
int gm_usable_cores_under(const char *root);
uint64_t gm_host_free_bytes(void);
void gm_host_describe(gm_device_info *info);

gm_range_work gm_host_append; /* of a gm_append_args */

uint64_t gm_host_varying_bits(const gm_queue *queue, gm_array keys, uint64_t count,
                              gm_scratch *scratch);
void gm_host_sort(const gm_queue *queue, gm_sort *sort, int first_bit, int end_bit,
                  gm_scratch *scratch);
void gm_host_break_ties(const gm_queue *queue, const gm_ties *ties, gm_scratch *scratch);
void gm_host_scan(const gm_queue *queue, const gm_scan *scan, gm_scratch *scratch);

#endif
