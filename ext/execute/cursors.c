/* See cursors.h. */
#include "cursors.h"

/* The last few instructions that have read a column into a register. */
typedef struct recent_reads {
    int count;
    struct column_read {
        int into, position;
    } each[2 * MOST_AUTOMATIC_COLUMNS];
    bool is_in_index; /* an automatic index has been opened, and its record not yet made */
} recent_reads;

static void note_direction(call *c, cursor_facts *facts, sqlite3_stmt *program,
                           const char *opcode) {
    const int number = sqlite3_column_int(program, EXPLAIN_P1);
    const bool goes_back = opcode_is(opcode, " Prev ");
    bool is_tree = false;
    if (opcode_is(opcode, " OpenRead ReopenIdx ") &&
        (facts->tree_count < MOST_CURSORS || fail(c, "SQLite's program reads too many b-trees")))
        facts->trees[facts->tree_count++] =
            (struct tree_cursor){number, sqlite3_column_int(program, EXPLAIN_P2)};
    for (int i = 0; (goes_back || opcode_is(opcode, " Next ")) && i < facts->tree_count; i++)
        if (facts->trees[i].number == number)
            is_tree = *(goes_back ? &facts->trees[i].goes_back : &facts->trees[i].goes_on) = true;
    facts->any_goes_back |= goes_back;
    facts->copy_goes_back |= goes_back && !is_tree;
}

/* Its registers are filled one after another, just before the record is made. */
static automatic_index index_of_record(const recent_reads *reads, int first, int count) {
    automatic_index index = {0};
    for (; count <= MOST_AUTOMATIC_COLUMNS && count <= reads->count && index.count < count;
         index.count++) {
        const struct column_read read =
            reads->each[(reads->count - count + index.count) % COUNT_OF(reads->each)];
        if (read.into != first + index.count)
            return (automatic_index){0};
        index.positions[index.count] = read.position;
    }
    return index;
}

static void note_automatic_index(cursor_facts *facts, recent_reads *reads, sqlite3_stmt *program,
                                 const char *opcode) {
    const int p1 = sqlite3_column_int(program, EXPLAIN_P1),
              p2 = sqlite3_column_int(program, EXPLAIN_P2);
    struct column_read *next = &reads->each[reads->count % COUNT_OF(reads->each)];
    if (opcode_is(opcode, " OpenAutoindex ")) {
        facts->automatic_count++;
        *reads =
            (recent_reads){.is_in_index = facts->automatic_count <= COUNT_OF(facts->automatic)};
    } else if (opcode_is(opcode, " Column ")) {
        *next = (struct column_read){sqlite3_column_int(program, EXPLAIN_P3), p2};
        reads->count++;
    } else if (opcode_is(opcode, " Rowid ")) {
        *next = (struct column_read){p2, GM_ROWID_POSITION};
        reads->count++;
    } else if (opcode_is(opcode, " MakeRecord ") && reads->is_in_index) {
        facts->automatic[facts->automatic_count - 1] = index_of_record(reads, p1, p2);
        reads->is_in_index = false;
    } else if (!opcode_is(opcode, " RealAffinity FilterAdd ")) {
        reads->count = 0;
    }
}

const cursor_facts *cursors_of(call *c, execution *x) {
    if (x->cursors || !(x->cursors = execution_allocate(c, x, sizeof *x->cursors)))
        return x->cursors;
    recent_reads reads = {0};
    sqlite3_stmt *program = prepare_query(c, x, "EXPLAIN", "");
    while (sql_row(c, program)) {
        const char *opcode = sql_text(c, program, EXPLAIN_OPCODE);
        note_direction(c, x->cursors, program, opcode);
        note_automatic_index(x->cursors, &reads, program, opcode);
    }
    sqlite3_finalize(program);
    return ok(c) ? x->cursors : NULL;
}

direction direction_of_tree(call *c, const cursor_facts *facts, const table *t, const char *index) {
    if (!facts->any_goes_back)
        return FORWARDS;
    const int64_t root =
        !index
            ? t->root
            : sql_integer(
                  c, "SELECT rootpage FROM \"%w\".sqlite_master WHERE name = %Q AND type = 'index'",
                  t->schema, index);
    bool goes_on = false, goes_back = false;
    for (const struct tree_cursor *each = facts->trees; each < facts->trees + facts->tree_count;
         each++) {
        goes_on |= each->root == root && each->goes_on;
        goes_back |= each->root == root && each->goes_back;
    }
    return !root || (goes_on && goes_back) ? EITHER_WAY : goes_back ? BACKWARDS : FORWARDS;
}

const automatic_index *automatic_index_of(const execution *x, const plan_line *loop) {
    int place = 0, count = 0;
    for (const plan_line *line = x->plan.lines; line < x->plan.lines + x->plan.count; line++) {
        place = line == loop ? count : place;
        count += line_says(line, "SEARCH * USING AUTOMATIC *");
    }
    return count == x->cursors->automatic_count && place < COUNT_OF(x->cursors->automatic) &&
                   x->cursors->automatic[place].count
               ? &x->cursors->automatic[place]
               : NULL;
}
