/*
 * Batches: JSON arrays, and the BLOBs that gpumap_keys and gpumap_array make.
 *
 * A BLOB is a batch_header and then its elements. An array's are as they were given. A list's are
 * each a byte for the gm_kind, plus HAS_ID; the id if so; and then 8 bytes for a number, or a
 * 32-bit size and the bytes. SQL can forge a BLOB, so none of it is trusted.
 */
#ifndef GPUMAP_BATCH_H
#define GPUMAP_BATCH_H

#include <stdint.h>

#define BATCH_MAGIC "\0gpumap1"

typedef enum batch_element {
    INT32,
    UINT32,
    INT64,
    FLOAT64,
    FIXED_BLOB,
    FIXED_TEXT,
    LISTED
} batch_element;

enum { HAS_ID = 0x80 };

typedef struct batch_header {
    char magic[8];
    uint32_t element, width;
    uint64_t count;
    uint64_t digest; /* of the elements, so that two batches are told apart without reading them */
} batch_header;

/* The width that an element must have; 0 if any will do. */
static inline uint32_t element_width(batch_element element) {
    return element <= UINT32 ? 4 : element <= FLOAT64 ? 8 : 0;
}

#endif
