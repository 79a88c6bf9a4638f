/* Every tuned number. They were set on an H100 and on x86-64 servers; none changes an answer. */
#ifndef GM_TUNING_H
#define GM_TUNING_H

enum {
    /* Pages read at once. The CPU's stay in its L2 cache; the GPU's repay a launch. */
    GM_CPU_CHUNK_BYTES = 256 << 10,
    GM_GPU_CHUNK_BYTES = 3328 << 10, /* with its segments and results, two huge pages */
    GM_MAX_GPU_READERS = 16,         /* enough to fill PCIe; this bounds the pinned memory */
    GM_STAGED_COPY_BYTES = 16 << 20, /* from here, copies go through pinned buffers in parallel */

    GM_HUGE_PAGE_BYTES = 2 << 20, /* both devices give out large allocations in these */

    /* Workers go on this long after a poll is due, as replacing them takes a millisecond. */
    GM_TEAM_POLL_DELAY_MS = 56,

    /* An expression is worked out for each code of a column that has this many rows for each. */
    GM_CPU_ROWS_PER_CODE = 16,
    GM_GPU_ROWS_PER_CODE = 4096,
    GM_MOST_CODE_PLACES = 1 << 22, /* in an array that has one for each code, or each combination */
    GM_MOST_DICTIONARY_VALUES = 1 << 16, /* that one table takes while a column is loaded */

    /* A sort compares its rows after this many rounds, and two for each key; or on the CPU, once
     * its runs of ties average fewer rows than the second. */
    GM_SPARE_SORT_ROUNDS = 4,
    GM_CPU_SHORT_RUN = 3,

    /* A join's keys are ranked if they span no more than this for each row, with some to spare. */
    GM_RANKED_SPAN_PER_ROW = 256,
    GM_RANKED_SPARE_ROWS = 2048,

    /* The CPU back end. */
    GM_CPU_GRAIN = 32768,          /* elements that a thread takes at a time */
    GM_CPU_BATCH = 512,            /* keys looked up together */
    GM_CPU_AHEAD = 48,             /* how many keys a prefetch runs ahead of its use */
    GM_BLOOM_LEAST_KEYS = 1 << 15, /* a map of integers has a Bloom filter from here, */
    GM_BLOOM_MOST_ROWS = 1 << 22,  /* to here */
    GM_BLOOM_KEYS_PER_BITSET = 8,  /* at most */
    GM_CPU_RADIX_BITS = 11,
    GM_CPU_BINNED_BUCKETS = 1 << 17, /* a hash table this large is built a bin at a time */
    GM_CPU_BUILD_BINS = 4096,        /* at most: each is a line that the L2 cache must hold */
    GM_CPU_BIN_BUCKETS = 4096,       /* at least */

    /* The CUDA back end. */
    GM_MOST_REUSED_BYTES = 128 << 20, /* of an allocation that is kept once it has been freed */
    GM_BLOCK_THREADS = 256,
    GM_TILE_THREADS = 512,       /* at most, in a block that runs a program */
    GM_ROWS_PER_THREAD = 8,      /* of a tile: 4, 8 or 16 */
    GM_PAGE_TILE_THREADS = 64,   /* the same on pages */
    GM_THREAD_TEXT_BYTES = 2048, /* for what a thread's operations make of its rows of a tile */
    GM_PARTITION_THREADS = 512,
    GM_PARTITION_ITEMS = 8,              /* a thread's keys in a partition pass */
    GM_SECTIONED_BUILD_BYTES = 10 << 20, /* a hash table this large is built in sections, */
    GM_SECTIONED_BUILD_SPARSITY = 16,    /* unless it has more slots than this for each key */
    GM_CACHED_HASHTABLE_BYTES =
        40 << 20,        /* a larger hash table outgrows L2, and its other inserts take */
    GM_INSERT_GROUP = 4, /* this many threads a key. Elsewhere one is fastest */
    GM_BINNED_PROBE_BYTES = 128 << 20, /* from this many bytes of keys, probes go by bins */
    GM_BINNED_PROBE_BINS = 256,
    GM_BINNED_INSERT_SPARSITY = 4, /* inserts do too, unless there are more buckets for each key */
    GM_SHARED_HASHTABLE_BYTES = 32 << 10, /* keys that a block copies to shared memory */
    GM_SHARED_HASHTABLE_PROBES = 1 << 22, /* given this many probes */
    GM_NARROWED_SORT_BYTES = 128 << 20, /* from here, finding the bits that vary repays its wait */
};

#endif
