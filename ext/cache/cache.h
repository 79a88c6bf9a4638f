/*
 * The process's cache. An entry has the latest map set that was made in one way from one b-tree,
 * and the version of the pages that it was read from. Any connection may take a set that it can
 * prove current, which entry_current does.
 *
 * An entry that a gpumap table owns stays. The others share `cache_limit` on each device, and one
 * that no statement is using may be dropped at any time, by any thread.
 */
#ifndef GPUMAP_CACHE_H
#define GPUMAP_CACHE_H

#include "gpu/pipeline.h"
#include "map_set.h"
#include "storage/page_version.h"

typedef struct cache_entry cache_entry;

/* What an entry is found by, and what gpumap_cache says of it. */
typedef struct entry_name {
    file_id file;
    const void *key; /* all that decides the rows, but the file and its version */
    size_t key_bytes;
    uint64_t inputs[GM_MAX_MAPS]; /* the serials of sets that the key names, or zeros */
    const char *path, *table, *columns;
} entry_name;

/* ---- Entries. Closing, disowning, peeking, storing, using and entry_set take NULL, which stands
 * for an entry that is always empty ---- */

/* The entry, which may be new and empty. It stays until it is closed. NULL after a failure. */
cache_entry *entry_open(call *c, const entry_name *name);
void entry_close(cache_entry *e);

/* Closes an entry, and opens the next; or given NULL, the first. */
cache_entry *entry_after(cache_entry *e);

/* Owning an entry keeps it open too. When the last owner lets go, the set is dropped unless it is
 * to be `kept`. */
void entry_own(cache_entry *e);
void entry_disown(cache_entry *e, bool kept);

turn *entry_turn(cache_entry *e);

/* What an entry had at one moment. Both are references, and either may be missing. */
typedef struct entry_contents {
    map_set *set;
    page_version version;
} entry_contents;

entry_contents entry_peek(cache_entry *e);
void contents_free(entry_contents *contents);

/* A reference to its set, if that has this serial; else NULL. */
map_set *entry_set(cache_entry *e, uint64_t serial);

/* Replaces its contents, and gives the set a serial. With no set, it leaves an entry that has one
 * as it is. `rows_read` says how much work making the set was. */
void entry_store(cache_entry *e, map_set *set, const page_version *version, double rows_read);

/* Each does nothing unless the entry still has the contents that were peeked at. */
void entry_update(cache_entry *e, const entry_contents *peeked);
void entry_clear(cache_entry *e, const entry_contents *peeked);

/* Counts a use of the entry's set. */
void entry_use(cache_entry *e);

/* For an entry with no set. The first counts a read that one would have saved, as the first if it
 * `starts_again`. The second says whether, with so many more, there have been enough to make one.
 * Each try at that doubles the number, and every few uses of the set halve it again. A `run`
 * other than 0 is counted only once. */
void entry_count_read(cache_entry *e, bool starts_again, uint64_t run);
bool entry_is_wanted(cache_entry *e, uint32_t more_reads, uint64_t run);
void entry_count_try(cache_entry *e);

typedef struct entry_facts {
    const entry_name *name;
    uint64_t uses;
    int owners;
} entry_facts;

entry_facts entry_describe(cache_entry *e);

/* ---- Proving that contents are current: current.c ---- */

/* Peeks, and compares the version with a held table. The contents are left empty unless the result
 * is SAME_ROWS or MORE_ROWS; and if they are OUT_OF_DATE, so is the entry. */
page_state entry_current(call *c, cache_entry *e, const table *t, entry_contents *contents);

/* Drops the entries with no owner whose paths no longer lead to their files. */
void drop_entries_of_lost_files(void);

/* Drops those, and whatever is out of date in the file of a held table. */
void drop_dead_entries(call *c, const table *t);

/* The same for each of the connection's files that has entries and is not locked. */
void drop_all_dead_entries(call *c);

/* ---- The whole ---- */

/* What entries with no owner may hold on a device. */
uint64_t cache_limit(gm_device device);

/* Drops entries until the rest are within the limit. Call it after using one that has no owner. */
void cache_trim(void);

/* A gm_caller's `make_room`. */
bool cache_make_room(gm_device device, const gm_budget *budget);

/* When no connection is left: drops everything, and gives the memory back. */
void cache_empty(void);

#endif
