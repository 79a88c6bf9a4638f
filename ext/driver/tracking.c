/* Finds what a driver keeps for a statement, as each of the program's calls on that must. */
#include "driver.h"

#include "db/process.h"

atomic_uint tracked_counts[1 << TRACKING_BITS];

/* A statement is nearly always its slot's only one, and is then found with no lock: only a thread
 * that is using it can be told that it is the first. All changes are under the process's lock. */
static struct slot {
    sqlite3_stmt *_Atomic first_given;
    tracked *first, *others;
} slots[1 << TRACKING_BITS];

tracked *tracked_of(sqlite3_stmt *given) {
    const unsigned place = tracking_slot(given);
    if (!tracked_counts[place] || !given)
        return NULL;
    if (slots[place].first_given == given)
        return slots[place].first;
    process_lock();
    tracked *t = slots[place].others;
    while (t && t->pair.given != given)
        t = t->next_in_slot;
    process_unlock();
    return t;
}

tracked *track(driver *d, sqlite3_stmt *given) {
    tracked *t = malloc(sizeof *t);
    if (!t)
        return NULL;
    *t = (tracked){.pair = {.owner = d->owner, .given = given}, .driver = d};
    struct slot *s = &slots[tracking_slot(given)];
    process_lock();
    if (s->first_given) {
        t->next_in_slot = s->others;
        s->others = t;
    } else {
        s->first = t;
        s->first_given = given;
    }
    tracked_counts[s - slots]++;
    process_unlock();
    return t;
}

void untrack(tracked *t) {
    if (t->link && (*t->link = t->next))
        t->next->link = t->link;
    struct slot *s = &slots[tracking_slot(t->pair.given)];
    process_lock();
    if (s->first_given == t->pair.given) {
        s->first_given = NULL;
    } else {
        tracked **link = &s->others;
        while (*link != t)
            link = &(*link)->next_in_slot;
        *link = t->next_in_slot;
    }
    tracked_counts[s - slots]--;
    process_unlock();
    free(t);
}

/* ---- What a program asks of a statement ---- */

sqlite3_stmt *running_for(sqlite3_stmt *given) {
    const tracked *t = tracked_of(given);
    return t && t->pair.is_under_way && !t->pair.both_run ? t->pair.rewritten : given;
}

sqlite3_stmt *describing_for(sqlite3_stmt *given) {
    const tracked *t = tracked_of(given);
    return t && t->has_new_columns && t->pair.rewritten ? t->pair.rewritten : given;
}

static bool is_gpumaps(const driver *d, sqlite3_stmt *s) {
    for (const tracked *t = d->tracked; t; t = t->next)
        if (t->pair.rewritten == s)
            return true;
    return sqlite3_sql(s) && is_own_statement(s);
}

/* A program may finalize all that it is given. */
sqlite3_stmt *driver_next_stmt(driver *d, sqlite3_stmt *after) {
    const driver_state before = driver_enter(d);
    do
        after = sqlite3_next_stmt(d->owner->db, after);
    while (after && is_gpumaps(d, after));
    driver_leave(d, before);
    return after;
}

/* gpumap goes by the rewritten statement's own counts of its runs and its preparations. */
int driver_stmt_status(driver *d, sqlite3_stmt *given, int counter, int resets) {
    const driver_state before = driver_enter(d);
    tracked *t = tracked_of(given);
    int count = sqlite3_stmt_status(given, counter, resets);
    if (t && counter == SQLITE_STMTSTATUS_RUN) {
        count += t->runs;
        t->runs = resets ? 0 : t->runs;
    } else if (t && t->pair.rewritten && !t->pair.both_run &&
               counter != SQLITE_STMTSTATUS_REPREPARE) {
        count += sqlite3_stmt_status(t->pair.rewritten, counter, resets);
    }
    driver_leave(d, before);
    return count;
}
