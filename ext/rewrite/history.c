/* See history.h. */
#include "history.h"

#include <time.h>

#include "syntax/form.h"
#include "syntax/token.h"

/* SQLite's work is measured in the pages that it fetches, from its cache or not. It takes longer
 * over PAGES_FOR_A_LOOK than gpumap does over a look. */
enum { FEW_PAGES = 50, PAGES_FOR_A_LOOK = 1000, MOST_LOOKS = 8 };

/* Pages that are mapped into memory are not counted, and a form may have been blamed for others'
 * work. So each has another look once it has had this many runs or pages, and this long; or after
 * the longer time in any case. */
enum { TRUSTED_RUNS = 32, TRUSTED_PAGES = 200000, TRUSTED_MS = 1000, MOST_TRUSTED_MS = 30000 };

/* So many changed rows may have made a small table large. */
enum { MANY_CHANGES = 10000 };

/* A shorter run may have been a wait for a lock, a disk or another thread. */
enum { SURELY_SLOW_MS = 50 };

/* The first runs of rewritten text fill the cache, so it may be the slower for a few. */
enum { MOST_SLOWER_RUNS = 3 };

enum { CHANGES_SCHEMA = 2 }; /* stands for a form, whose digest would be odd */

enum { FEWEST_FORMS = 16, MOST_FORMS = 4096 }; /* that there is room for */

typedef struct form {
    uint64_t digest; /* 0 in an empty slot */
    int looks;       /* that are due before it is trusted to be left alone */

    /* Since it was last left alone. */
    double since_ms;
    int64_t last_change; /* the sqlite3_total_changes64 up to which that holds */
    int64_t runs, pages;
    int most_pages; /* in one run; -1 before the first */

    /* From a caller that times it. */
    bool is_slow;
    int slower_runs; /* in a row, as rewritten */
    int short_runs;  /* as rewritten, with parameters, since it was last left alone */
    double sqlite_ms;
    double thread_ms; /* of work that its thread had done by its last slow run; or 0 */
} form;

struct history {
    form *running; /* the last that was asked about, if any; and from that moment: */
    bool is_rewritten;
    unsigned pages_before;
    int count, room;
    form forms[]; /* a hash table, at most half full */
};

/* ---- Finding a form ---- */

static form *slot_for(struct history *h, uint64_t digest) {
    uint64_t at = digest >> 1;
    while (h->forms[at %= h->room].digest && h->forms[at].digest != digest)
        at++;
    return &h->forms[at];
}

/* False if memory has run out. At the largest size, all is forgotten. */
static bool make_room(connection *owner) {
    struct history *old = owner->history;
    if (old && 2 * old->count < old->room)
        return true;
    const bool grows = old && old->room < MOST_FORMS;
    const int room = grows ? 2 * old->room : old ? MOST_FORMS : FEWEST_FORMS;
    struct history *h = calloc(1, sizeof *h + room * sizeof(form));
    if (!h)
        return false;
    h->room = room;
    for (int i = 0; grows && i < old->room; i++)
        if (old->forms[i].digest) {
            *slot_for(h, old->forms[i].digest) = old->forms[i];
            h->count++;
        }
    free(old);
    owner->history = h;
    return true;
}

void history_clear(connection *owner) {
    free(owner->history);
    owner->history = NULL;
}

/* ---- Learning from a run ---- */

static unsigned pages_fetched(sqlite3 *db) {
    int hits = 0, misses = 0, unused;
    sqlite3_db_status(db, SQLITE_DBSTATUS_CACHE_HIT, &hits, &unused, false);
    sqlite3_db_status(db, SQLITE_DBSTATUS_CACHE_MISS, &misses, &unused, false);
    return (unsigned)hits + (unsigned)misses;
}

static void leave_alone(connection *owner, form *f, outcome why) {
    f->since_ms = gm_now_ms();
    f->last_change =
        why == LEFT_FOR_GOOD ? INT64_MAX : sqlite3_total_changes64(owner->db) + MANY_CHANGES;
    f->runs = f->pages = f->slower_runs = f->short_runs = 0;
    f->is_slow = false;
}

/* SQLite was the quicker after all. */
static void take_back(connection *owner, form *f, int pages) {
    leave_alone(owner, f, LEFT_FOR_ITS_SIZE);
    f->looks = 0;
    f->most_pages = pages;
}

static bool was_in_vain(const connection *owner) {
    return owner->work.has_run_rewritten_text && !owner->work.devices;
}

/* A run that does far more than the others have may have other literals, or a table that has grown,
 * or have lost an index. */
static void note_sqlites_run(form *f, int pages) {
    if (f->most_pages < 0) {
        f->most_pages = pages;
    } else if (pages > 2LL * f->most_pages + FEW_PAGES) {
        f->most_pages = pages;
        f->looks = (int)gm_min(1 + pages / PAGES_FOR_A_LOOK, MOST_LOOKS);
    }
    f->runs++;
    f->pages += pages;
}

/* Ends the run of the last form, and begins one of this statement's. NULL if memory has run out. */
static form *begin_run(connection *owner, uint64_t digest) {
    struct history *h = owner->history;
    const unsigned now = pages_fetched(owner->db);
    if (h && h->running) {
        /* The application may have reset the counts. */
        const int pages = (int)(now - h->pages_before > INT32_MAX ? 0 : now - h->pages_before);
        if (!h->is_rewritten)
            note_sqlites_run(h->running, pages);
        else if (was_in_vain(owner))
            take_back(owner, h->running, pages);
        h->running = NULL;
    }
    owner->work = (work_done){0};
    if (!make_room(owner))
        return NULL;
    h = owner->history;
    form *f = h->running = slot_for(h, digest);
    if (!f->digest) {
        *f = (form){.digest = digest, .looks = 1, .most_pages = -1};
        h->count++;
    }
    h->pages_before = now;
    h->is_rewritten = false;
    return f;
}

/* ---- Advising ---- */

static bool has_lapsed(const connection *owner, const form *f) {
    const bool is_much_used = f->runs >= TRUSTED_RUNS || f->pages >= TRUSTED_PAGES;
    return sqlite3_total_changes64(owner->db) > f->last_change ||
           gm_prefers("a form that has been trusted for long",
                      gm_now_ms() - f->since_ms >= (is_much_used ? TRUSTED_MS : MOST_TRUSTED_MS));
}

uint64_t history_form(const char *sql) {
    static const char *const verbs[] = {"CREATE", "DROP", "ALTER", "ATTACH", "DETACH", "ANALYZE"};
    const token first = next_token(&(const char *){sql});
    for (int i = 0; i < COUNT_OF(verbs); i++)
        if (token_is(first, verbs[i]))
            return CHANGES_SCHEMA;
    return digest_of_form(sql);
}

bool history_is_changed_by(uint64_t digest) {
    return digest == CHANGES_SCHEMA;
}

advice history_advise(connection *owner, uint64_t digest) {
    if (owner->rewrite != REWRITE_AUTO)
        return LOOK;
    if (history_is_changed_by(digest)) {
        history_clear(owner);
        return LOOK;
    }
    form *f = begin_run(owner, digest);
    if (!f)
        return LOOK;
    if (!f->looks && has_lapsed(owner, f)) {
        f->looks = 1;
        f->most_pages = -1;
    }
    if (f->is_slow)
        return f->short_runs ? LOOK_AT_VALUES : LOOK_AS_SLOW;
    return f->looks ? LOOK : LEAVE_ALONE;
}

/* Other literals may well be worth rewriting, if these were. */
void history_note(connection *owner, outcome what) {
    struct history *h = owner->history;
    form *f = h ? h->running : NULL;
    if (!f)
        return;
    h->pages_before = pages_fetched(owner->db);
    h->is_rewritten = what == REWRITTEN;
    if (h->is_rewritten) {
        f->looks = MOST_LOOKS;
        return;
    }
    f->looks -= f->looks > 0;
    f->sqlite_ms = f->short_runs ? 0 : f->sqlite_ms;
    leave_alone(owner, f, what);
}

/* A run that is only a little slow counts if its thread has worked for as long since the last. */
static bool has_proved_slow(form *f, double ms) {
    struct timespec clock;
    if (ms < SLOW_MS || clock_gettime(CLOCK_THREAD_CPUTIME_ID, &clock))
        return false;
    const double before_ms = f->thread_ms;
    f->thread_ms = 1e3 * (double)clock.tv_sec + 1e-6 * (double)clock.tv_nsec;
    return ms >= SURELY_SLOW_MS || (before_ms && f->thread_ms - before_ms >= SLOW_MS);
}

/* After a rewriting that was in vain, the next waits for a while or for a far slower run. */
static bool is_worth_rewriting(form *f, double ms) {
    return has_proved_slow(f, ms) &&
           (ms >= 2 * f->sqlite_ms ||
            gm_now_ms() - f->since_ms >= TRUSTED_MS + TRUSTED_RUNS * f->sqlite_ms);
}

/* Its parameters may have come to find so few rows that SQLite would be quicker still. Or its
 * columns may be resident, so each look that rewrites it again is trusted for longer. */
static bool is_due_after_short_run(form *f) {
    enum { MOST_TRUSTED_RUNS = 64 };
    const int runs = f->short_runs + 1;
    f->short_runs = runs == 2 * MOST_TRUSTED_RUNS ? MOST_TRUSTED_RUNS : runs;
    return !(runs & (runs - 1));
}

bool history_take_time(connection *owner, uint64_t digest, run_kind kind, double ms) {
    const bool has_done_nothing = was_in_vain(owner);
    form *f = owner->rewrite == REWRITE_AUTO && !history_is_changed_by(digest)
                  ? begin_run(owner, digest)
                  : NULL;
    if (!f)
        return false;
    owner->history->running = NULL;
    if (kind == RUN_AS_GIVEN) {
        if (gm_prefers("a rewriting after a slow run", is_worth_rewriting(f, ms))) {
            f->is_slow = true;
            f->sqlite_ms = ms;
        }
        return f->is_slow;
    }
    f->slower_runs = f->is_slow && ms > f->sqlite_ms ? f->slower_runs + 1 : 0;
    if (f->looks && (has_done_nothing || f->slower_runs >= MOST_SLOWER_RUNS))
        take_back(owner, f, -1);
    /* A run that was given back was SQLite's, and its slowness is no reason to try again. */
    if (!f->looks && !f->sqlite_ms)
        f->sqlite_ms = ms;
    return !f->looks || (kind == RUN_WITH_PARAMETERS && ms < SLOW_MS && is_due_after_short_run(f));
}
