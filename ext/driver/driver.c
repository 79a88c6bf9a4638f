/* Makes and finds drivers. */
#include "driver.h"

#include "db/process.h"
#include "fragment/promise.h"

/* Each run of each statement looks for its driver here, on many threads. A driver's memory is never
 * freed, so one that is found may be looked at with no lock. */
static driver *_Atomic recent_drivers[1 << TRACKING_BITS];
static driver *free_drivers; /* under the process's lock */

driver *recent_driver(const sqlite3 *db) {
    driver *d = recent_drivers[tracking_slot(db)];
    return d && db && d->db == db ? d : NULL;
}

driver *keep_as_recent(driver *d) {
    if (d)
        recent_drivers[tracking_slot(d->db)] = d;
    return d;
}

void driver_start(call *c, driver_options *options) {
    if (!ok(c))
        return;
    process_lock();
    driver *d = free_drivers;
    free_drivers = d ? d->next_free : NULL;
    process_unlock();
    if (!d && !(d = allocate_shared(c, sizeof *d)))
        return;
    /* Another thread may be reading the first field. */
    memset(&d->owner, 0, sizeof *d - offsetof(driver, owner));
    d->owner = c->connection;
    d->options = options;
    d->db = c->db;
    d->owner->driver = d;
    d->owner->is_unseen = !options->is_shell;
    if (options->accounts) {
        options->accounts->connections++;
        d->owner->reason = d->reason;
    }
}

void driver_free(driver *d) {
    if (!d)
        return;
    d->db = NULL;
    process_lock();
    d->next_free = free_drivers;
    free_drivers = d;
    process_unlock();
}

driver_state driver_enter(driver *d) {
    sqlite3_mutex_enter(sqlite3_db_mutex(d->owner->db));
    const driver_state before = d->state;
    d->state = (driver_state){.questions = d->authorizer.serial};
    return before;
}

void driver_leave(driver *d, driver_state before) {
    d->state = before;
    sqlite3_mutex_leave(sqlite3_db_mutex(d->owner->db));
}

recent_statement *recent_statement_of(driver *d, sqlite3_stmt *given) {
    recent_statement *r = &d->recent[tracking_slot(given) % RECENT_STATEMENTS];
    if (r->given != given)
        *r = (recent_statement){.given = given};
    return r;
}

void driver_note_interrupt(const sqlite3 *db) {
    driver *d = recent_driver(db);
    if (d)
        d->is_interrupted = true;
}

void driver_note_hook(driver *d, program_hook hook, bool is_set) {
    const driver_state before = driver_enter(d);
    d->hooks = is_set ? d->hooks | hook : d->hooks & ~hook;
    driver_leave(d, before);
}

/* Text from before sqlite3_deserialize may crash SQLite. */
void driver_before_change(driver *d, bool spoils_text) {
    const driver_state before = driver_enter(d);
    d->state.is_working = true;
    announce_write(d->owner);
    d->times_spoilt += spoils_text;
    if (spoils_text)
        history_clear(d->owner);
    driver_leave(d, before);
}

int64_t driver_undone_changes(const driver *d) {
    return d->undone_changes;
}
