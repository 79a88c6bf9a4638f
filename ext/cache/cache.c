/*
 * See cache.h. All here is under the process's lock, except that sets are released after it.
 *
 * What goes first is what has the least worth, by the rule called Greedy Dual: the work that an
 * entry has saved for each of its bytes, on top of the worth of the last entry that had been
 * dropped when it was last used. So an entry that is no longer used is overtaken in the end.
 */
#include "cache.h"

#include "db/settings.h"

enum {
    MAX_ENTRIES = 256,
    FREE_BYTES_PER_CACHED_BYTE = 4, /* by default */
    BYTES_WORTH_GIVING_BACK = 1 << 20,
};

struct cache_entry {
    cache_entry *next;
    entry_name name; /* its bytes and text follow the entry */
    int holders, owners;
    turn making;

    entry_contents contents;
    bool has_lost_input;
    double rows_read, base_worth;
    uint64_t uses;
    unsigned reads, tries;
    uint64_t last_run; /* that counted a read */
};

static struct {
    cache_entry *entries;
    uint64_t serials;
    double last_worth;
    uint64_t default_limits[GM_DEVICES]; /* atomic; 0 until first needed */
    bool has_held_much;
} cache;

/* ---- Opening and closing ---- */

static bool is_named(const cache_entry *e, const entry_name *name) {
    return is_same_file(e->name.file, name->file) && e->name.key_bytes == name->key_bytes &&
           !memcmp(e->name.key, name->key, name->key_bytes);
}

static const void *put(char **end, const void *bytes, size_t size) {
    *end += size;
    return memcpy(*end - size, bytes, size);
}

static cache_entry *new_entry(call *c, const entry_name *name) {
    size_t path = strlen(name->path) + 1, table_name = strlen(name->table) + 1,
           columns = strlen(name->columns) + 1;
    cache_entry *e = allocate_shared(c, sizeof *e + name->key_bytes + path + table_name + columns);
    if (!e)
        return NULL;
    char *end = (char *)(e + 1);
    e->name = *name;
    e->name.key = put(&end, name->key, name->key_bytes);
    e->name.path = put(&end, name->path, path);
    e->name.table = put(&end, name->table, table_name);
    e->name.columns = put(&end, name->columns, columns);
    return e;
}

cache_entry *entry_open(call *c, const entry_name *name) {
    cache_entry *fresh = new_entry(c, name);
    if (!fresh)
        return NULL;
    process_lock();
    cache_entry **link = &cache.entries;
    while (*link && !is_named(*link, name))
        link = &(*link)->next;
    cache_entry *e = *link = *link ? *link : fresh;
    e->holders++;
    process_unlock();
    if (e != fresh)
        free(fresh);
    return e;
}

static void free_if_unwanted(cache_entry *e) {
    if (e->holders || e->contents.version.pages)
        return;
    cache_entry **link = &cache.entries;
    while (*link && *link != e)
        link = &(*link)->next;
    *link = e->next;
    free(e);
}

static void let_go(cache_entry *e) {
    assert(e->holders > 0);
    e->holders--;
    free_if_unwanted(e);
}

void entry_close(cache_entry *e) {
    if (!e)
        return;
    process_lock();
    let_go(e);
    process_unlock();
}

cache_entry *entry_after(cache_entry *e) {
    process_lock();
    cache_entry *next = e ? e->next : cache.entries;
    if (next)
        next->holders++;
    if (e)
        let_go(e);
    process_unlock();
    return next;
}

turn *entry_turn(cache_entry *e) {
    return &e->making;
}

entry_facts entry_describe(cache_entry *e) {
    process_lock();
    entry_facts facts = {.name = &e->name, .uses = e->uses, .owners = e->owners};
    process_unlock();
    return facts;
}

/* ---- Contents ---- */

void contents_free(entry_contents *contents) {
    map_set_release(&contents->set);
    page_version_free(&contents->version);
}

/* Empties an entry. The caller frees the result once it has unlocked. */
static entry_contents take_contents(cache_entry *e) {
    entry_contents taken = e->contents;
    e->contents = (entry_contents){0};
    e->has_lost_input = false;
    for (cache_entry *other = cache.entries; other && taken.set; other = other->next)
        for (int i = 0; i < GM_MAX_MAPS; i++)
            other->has_lost_input |= other->name.inputs[i] == taken.set->serial;
    return taken;
}

/* Takes what a change has left to be freed, and so must come after the lock. */
static void finish_change(entry_contents taken) {
    contents_free(&taken);
    cache_trim();
}

entry_contents entry_peek(cache_entry *e) {
    if (!e)
        return (entry_contents){0};
    process_lock();
    entry_contents now = {map_set_retain(e->contents.set), page_version_copy(&e->contents.version)};
    process_unlock();
    return now;
}

map_set *entry_set(cache_entry *e, uint64_t serial) {
    if (!e)
        return NULL;
    process_lock();
    map_set *set = e->contents.set;
    set = set && set->serial == serial ? map_set_retain(set) : NULL;
    process_unlock();
    return set;
}

void entry_store(cache_entry *e, map_set *set, const page_version *version, double rows_read) {
    if (!e)
        return;
    process_lock();
    if (!set && e->contents.set) {
        process_unlock();
        return;
    }
    entry_contents old = take_contents(e);
    e->contents = (entry_contents){map_set_retain(set), page_version_copy(version)};
    e->rows_read = rows_read;
    e->base_worth = cache.last_worth;
    if (set) {
        set->serial = ++cache.serials;
        cache.has_held_much |= map_set_bytes(set, GM_CPU, NULL) >= BYTES_WORTH_GIVING_BACK;
    }
    process_unlock();
    finish_change(old);
}

static bool still_has(const cache_entry *e, const entry_contents *peeked) {
    return e->contents.set == peeked->set && e->contents.version.pages == peeked->version.pages;
}

void entry_update(cache_entry *e, const entry_contents *peeked) {
    process_lock();
    if (still_has(e, peeked))
        e->contents.version = peeked->version;
    process_unlock();
}

void entry_clear(cache_entry *e, const entry_contents *peeked) {
    process_lock();
    entry_contents old = still_has(e, peeked) ? take_contents(e) : (entry_contents){0};
    process_unlock();
    finish_change(old);
}

void entry_own(cache_entry *e) {
    process_lock();
    e->holders++;
    e->owners++;
    process_unlock();
}

void entry_disown(cache_entry *e, bool kept) {
    if (!e)
        return;
    process_lock();
    entry_contents old = --e->owners || kept ? (entry_contents){0} : take_contents(e);
    let_go(e);
    process_unlock();
    finish_change(old);
}

void entry_use(cache_entry *e) {
    enum { USES_THAT_REPAY_A_TRY = 4 };
    if (!e)
        return;
    process_lock();
    e->base_worth = cache.last_worth;
    if (++e->uses % USES_THAT_REPAY_A_TRY == 0 && e->tries)
        e->tries--;
    process_unlock();
}

void entry_count_read(cache_entry *e, bool starts_again, uint64_t run) {
    process_lock();
    e->reads = starts_again ? 1 : e->reads + (!run || run != e->last_run);
    e->last_run = run;
    process_unlock();
}

bool entry_is_wanted(cache_entry *e, uint32_t more_reads, uint64_t run) {
    process_lock();
    bool is_wanted = (e->reads + (run && run == e->last_run ? 0 : more_reads)) >> e->tries > 1;
    process_unlock();
    return is_wanted;
}

void entry_count_try(cache_entry *e) {
    enum { MOST_TRIES = 16 };
    process_lock();
    e->reads = 0;
    e->tries += e->tries < MOST_TRIES;
    process_unlock();
}

/* ---- Dropping ---- */

static uint64_t unowned_bytes(const cache_entry *e, gm_device device, const gm_budget *budget) {
    return e->contents.set && !e->owners ? map_set_bytes(e->contents.set, device, budget) : 0;
}

static double worth_of(const cache_entry *e) {
    double bytes = (double)(unowned_bytes(e, GM_CPU, NULL) + unowned_bytes(e, GM_GPU, NULL));
    return e->base_worth + (bytes > 0 ? (double)(e->uses + 1) * e->rows_read / bytes : 0);
}

static bool is_idle(const cache_entry *e) {
    return !e->owners && !(e->contents.set && map_set_is_shared(e->contents.set));
}

/* Of the idle entries with bytes on a device; or for GM_DEVICES, of those that nobody has open. */
static cache_entry *least_worth(gm_device device, const gm_budget *budget) {
    cache_entry *least = NULL;
    for (cache_entry *e = cache.entries; e; e = e->next)
        if (is_idle(e) &&
            (device == GM_DEVICES ? !e->holders : unowned_bytes(e, device, budget) > 0) &&
            (!least || worth_of(e) < worth_of(least)))
            least = e;
    return least;
}

/* Unlocks, and drops what an entry has, if there is one. Unless it is `forgotten`, a column's keeps
 * its version, and with it the count of its tries. */
static bool drop_and_unlock(cache_entry *e, bool forgotten) {
    entry_contents old = {0};
    if (e) {
        cache.last_worth = e->has_lost_input ? cache.last_worth : worth_of(e);
        old = take_contents(e);
        if (!forgotten && e->tries)
            e->contents.version = page_version_copy(&old.version);
        free_if_unwanted(e);
    }
    process_unlock();
    contents_free(&old);
    return e;
}

bool cache_make_room(gm_device device, const gm_budget *budget) {
    process_lock();
    return drop_and_unlock(least_worth(device, budget), false);
}

uint64_t cache_limit(gm_device device) {
    int64_t configured = configured_cache_limit();
    uint64_t *known = &cache.default_limits[device];
    if (configured >= 0)
        return configured;
    if (!gm_atomic_load(known) && gm_started(device))
        gm_atomic_max(known, gm_free_bytes(device) / FREE_BYTES_PER_CACHED_BYTE);
    return gm_atomic_load(known);
}

static bool drop_one(const uint64_t limits[GM_DEVICES]) {
    uint64_t bytes[GM_DEVICES] = {0};
    int count = 0;
    process_lock();
    for (cache_entry *e = cache.entries; e; e = e->next) {
        if (e->has_lost_input && e->contents.set)
            return drop_and_unlock(e, true);
        count += !e->holders;
        for (gm_device device = 0; device < GM_DEVICES; device++)
            bytes[device] += unowned_bytes(e, device, NULL);
    }
    cache_entry *least = NULL;
    for (gm_device device = 0; device < GM_DEVICES && !least; device++)
        least = bytes[device] > limits[device] ? least_worth(device, NULL) : NULL;
    return least || count <= MAX_ENTRIES ? drop_and_unlock(least, false)
                                         : drop_and_unlock(least_worth(GM_DEVICES, NULL), true);
}

void cache_trim(void) {
    const uint64_t limits[GM_DEVICES] = {cache_limit(GM_CPU), cache_limit(GM_GPU)};
    while (drop_one(limits))
        continue;
}

void cache_empty(void) {
    do
        process_lock();
    while (drop_and_unlock(least_worth(GM_DEVICES, NULL), true));
    process_lock();
    bool has_held_much = cache.has_held_much;
    cache.has_held_much = false;
    process_unlock();
    gm_trim(GM_GPU);
    if (has_held_much)
        gm_trim(GM_CPU);
}
