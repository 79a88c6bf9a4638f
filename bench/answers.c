/* Works out what the shop's statements must give from the recipe alone, with no join, so that
 * answers can be checked at sizes where plain SQLite would take many minutes.
 *
 * orphans(user_id, day, amount) has the events with no user, and changed(user_id, day) the imports
 * that are no event; both are in their tables' order. days has the count and the sum of each day's
 * events that have a user, and the same for the users in country C7.
 */
#include <stddef.h>

#include "recipe.h"

enum { FILTERED_COUNTRY = 7 };

typedef struct {
    int64_t events, amount;
} totals;

/* Each statement's first parameter is the day. Failure is sticky. */
static void insert(int *code, sqlite3_stmt *statement, uint32_t day, const int64_t *numbers) {
    char text[DAY_BYTES + 1];
    if (*code != SQLITE_OK)
        return;
    spell_day(text, day);
    sqlite3_bind_text(statement, 1, text, DAY_BYTES, SQLITE_TRANSIENT);
    for (int i = 2; i <= sqlite3_bind_parameter_count(statement); i++)
        sqlite3_bind_int64(statement, i, numbers[i - 2]);
    sqlite3_step(statement);
    *code = sqlite3_reset(statement);
}

static sqlite3_stmt *prepare(int *code, sqlite3 *db, const char *sql) {
    sqlite3_stmt *statement = NULL;
    if (*code == SQLITE_OK)
        *code = sqlite3_prepare_v2(db, sql, -1, &statement, NULL);
    return statement;
}

static void add(totals *to, int64_t amount) {
    to->events++;
    to->amount += amount;
}

int write_answers(sqlite3 *db, const recipe *plan) {
    int code = sqlite3_exec(db,
                            "BEGIN; CREATE TABLE orphans(user_id, day, amount);"
                            "CREATE TABLE changed(user_id, day);"
                            "CREATE TABLE days(day, events, amount, c7_events, c7_amount)",
                            NULL, NULL, NULL);
    sqlite3_stmt *orphans = prepare(&code, db, "INSERT INTO orphans VALUES (?2, ?1, ?3)"),
                 *changed = prepare(&code, db, "INSERT INTO changed VALUES (?2, ?1)"),
                 *days = prepare(&code, db, "INSERT INTO days VALUES (?1, ?2, ?3, ?4, ?5)");
    totals all[DAYS] = {0}, filtered[DAYS] = {0};
    for (uint32_t row = 0; row < plan->rows; row++) {
        uint32_t index = place_in_list(plan, row), day = day_of(row);
        bool miss = misses(plan, row);
        const int64_t event[] = {key_of(plan, index, miss), amount_of(index)};
        /* No two events have one user_id, so a changed day cannot match another event. */
        if (imported_day_of(row) != day)
            insert(&code, changed, imported_day_of(row), event);
        if (miss)
            insert(&code, orphans, day, event);
        else
            add(&all[day], amount_of(index));
        if (!miss && country_of(index) == FILTERED_COUNTRY)
            add(&filtered[day], amount_of(index));
    }
    for (uint32_t day = 0; day < DAYS; day++)
        insert(&code, days, day,
               (const int64_t[]){all[day].events, all[day].amount, filtered[day].events,
                                 filtered[day].amount});
    sqlite3_finalize(orphans);
    sqlite3_finalize(changed);
    sqlite3_finalize(days);
    return code == SQLITE_OK ? sqlite3_exec(db, "COMMIT", NULL, NULL, NULL) : code;
}
