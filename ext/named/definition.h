/* The arguments of CREATE VIRTUAL TABLE: columns, then options. */
#ifndef GPUMAP_DEFINITION_H
#define GPUMAP_DEFINITION_H

#include "db/convert.h"
#include "gpu/map.h"

typedef struct map_column {
    char *name;
    char *collation; /* NULL for BINARY */
    affinity affinity;
    bool typed, collated; /* by the user; otherwise they are the source's */
    bool any;             /* its type is ANY */
    bool not_null;        /* SQLite has been told that it holds no NULL */
} map_column;

typedef struct definition {
    char *text;          /* all the arguments */
    map_column *columns; /* the key, then the payloads */
    int column_count;
    char *content_schema, *content; /* no content means a stored table */
    device_choice device;
    gm_map_options options;
} definition;

/* It is to be freed even after a failure. */
bool definition_parse(call *c, definition *d, int argc, const char *const *argv);
void definition_free(definition *d);

#endif
