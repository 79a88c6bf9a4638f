/* See clock.h. */
#include "clock.h"

#include "db/process.h"
#include "program.h"

/* ---- The tables that read the clock, under the process's lock ---- */

typedef struct clock_reader {
    struct clock_reader *next;
    const sqlite3_vtab *table;
} clock_reader;

static clock_reader *readers;

void forget_clock_reader(const sqlite3_vtab *table) {
    process_lock();
    clock_reader **link = &readers;
    while (*link && (*link)->table != table)
        link = &(*link)->next;
    clock_reader *found = *link;
    if (found)
        *link = found->next;
    process_unlock();
    sqlite3_free(found);
}

static bool opens_clock_reader(const instruction *in) {
    process_lock();
    const clock_reader *r = readers;
    while (r && !is_on_table(in, r->table))
        r = r->next;
    process_unlock();
    return r;
}

/* ---- Programs ---- */

static bool calls(const instruction *in, const char *spaced_names) {
    char name[sizeof "current_timestamp"];
    size_t size = in->p4 && has_opcode(in, "Function") ? strcspn(in->p4, "(") : sizeof name;
    return size < sizeof name &&
           opcode_is(sqlite3_snprintf((int)size + 1, name, "%s", in->p4), spaced_names);
}

/* A call's P2 is its first argument, or 0. The last is loaded just before it. */
static bool is_given_no_time(const instruction *call_in) {
    const instruction *last = call_in - 1;
    return !call_in->p2 ||
           (calls(call_in, " strftime ") && has_opcode(last, "String8") && last->p2 == call_in->p2);
}

/* A date function reads the clock if it is given no time, or one of these words. */
static bool calls_the_clock(const program *p) {
    static const char *const words[] = {"now", "subsec", "subsecond", NULL};
    bool has_word = false, has_call = false;
    for (int i = 0; i < p->count; i++) {
        const instruction *in = &p->each[i];
        has_word |= in->p4 && has_opcode(in, "String8") && place_in_list(in->p4, words) >= 0;
        if (!calls(in, " date time datetime julianday unixepoch strftime timediff current_date "
                       "current_time current_timestamp "))
            continue;
        if (is_given_no_time(in))
            return true;
        has_call = true;
    }
    return has_word && has_call;
}

/* How many different times a program may see. A trigger opens its tables afresh for each row. */
static int times_in(const program *p) {
    int times = calls_the_clock(p);
    bool has_loop = false;
    for (int i = 0; i < p->count; i++) {
        const instruction *in = &p->each[i];
        has_loop |= i < p->own_count &&
                    opcode_is(in->opcode, " Next Prev VNext SorterNext Yield RowSetRead ");
        if (has_opcode(in, "VOpen") && opens_clock_reader(in))
            times += i >= p->own_count && has_loop ? 2 : 1;
    }
    return times;
}

bool note_clock_reader(call *c, const sqlite3_vtab *table, const char *select) {
    forget_clock_reader(table);
    program p = program_of(c, select);
    clock_reader *r = times_in(&p) ? allocate(c, sizeof *r) : NULL;
    program_free(&p);
    if (r) {
        process_lock();
        *r = (clock_reader){.next = readers, .table = table};
        readers = r;
        process_unlock();
    }
    return r;
}

/* The same text with its parameters' values, any of which may be 'now'. */
static bool is_given_the_clock(call *c, sqlite3_stmt *running) {
    char *sql = sqlite3_bind_parameter_count(running) && sqlite3_expanded_sql
                    ? sqlite3_expanded_sql(running)
                    : NULL;
    program p = sql ? program_of(c, sql) : (program){0};
    bool is_given = calls_the_clock(&p);
    program_free(&p);
    sqlite3_free(sql);
    return is_given;
}

bool check_one_now(call *c, const sqlite3_vtab *table) {
    for (sqlite3_stmt *running = NULL; ok(c) && (running = next_busy_statement(c->db, running));) {
        program p = program_of(c, sqlite3_sql(running));
        bool reads_table = false;
        for (int i = 0; i < p.count; i++)
            reads_table |= has_opcode(&p.each[i], "VOpen") && is_on_table(&p.each[i], table);
        if (reads_table && (times_in(&p) > 1 || is_given_the_clock(c, running)))
            fail_for_second_now(c);
        program_free(&p);
    }
    return ok(c);
}
