/* See hidden_comparison.h. */
#include "hidden_comparison.h"

#include "program.h"

/* It lasts as long as the prepared statement, whose program is therefore read only once. It lies
 * behind the text, so it is packed. */
typedef struct __attribute__((packed)) search_note {
    uint64_t plan_number;
    int column_number;
    affinity of_column;
    bool is_whole_in, is_known;

    bool is_one_of_an_in, hides_collation;
    bool may_be_numeric, may_be_other; /* the affinity of that IN */
    char collation[];                  /* that SQLite named */
} search_note;

/* If a plan's equality is part of an IN, SQLite at once asks for another without it. So a plan made
 * since the last such request needs no checking, which keeps `key = ?` quick to prepare and run. */
void count_plan(call *c, const sqlite3_index_info *info) {
    connection *owner = c->connection;
    for (int i = 0; i < info->nConstraint; i++)
        if (!info->aConstraint[i].usable)
            owner->plans_in_doubt = owner->plans_made;
    owner->plans_made++;
}

void note_search(call *c, sqlite3_index_info *info, int constraint, affinity of_column) {
    const char *collation = sqlite3_vtab_collation(info, constraint);
    size_t size = ok(c) ? strlen(info->idxStr) + 1 : 0, collation_size = strlen(collation) + 1;
    char *words = allocate(c, size + sizeof(search_note) + collation_size);
    if (!words)
        return;
    sqlite3_value *constant;
    search_note *note = (search_note *)((char *)memcpy(words, info->idxStr, size) + size);
    *note =
        (search_note){.plan_number = c->connection->plans_made,
                      .column_number = info->aConstraint[constraint].iColumn,
                      .of_column = of_column,
                      .is_whole_in = sqlite3_vtab_in(info, constraint, -1),
                      .is_known = of_column == AFFINITY_NONE ||
                                  sqlite3_vtab_rhs_value(info, constraint, &constant) == SQLITE_OK};
    memcpy(note->collation, collation, collation_size);
    if (info->needToFreeIdxStr)
        sqlite3_free(info->idxStr);
    info->idxStr = words;
    info->needToFreeIdxStr = true;
}

static search_note *note_behind(const char *words) {
    return (search_note *)(words + strlen(words) + 1);
}

/* ---- Reading the program ---- */

static bool is_named_collation(const search_note *note, const char *name, size_t size) {
    if (!size || (size == 1 && *name == 'B'))
        return !sqlite3_stricmp(note->collation, "BINARY");
    return size == strlen(note->collation) && !sqlite3_strnicmp(note->collation, name, (int)size);
}

/* A key is listed as "k(2,B,-NOCASE)", where B is BINARY and the sign marks a descending part. */
static bool has_other_collation(const search_note *note, const instruction *opening, int part) {
    const char *name = opening && opening->p4 && *opening->p4 == 'k' ? opening->p4 : NULL;
    for (int i = 0; name && i <= part; i++)
        name = strchr(name + 1, ',');
    if (!name)
        return false;
    name += 1 + (name[1] == '-');
    return !is_named_collation(note, name, strcspn(name, ",)"));
}

/* The letter for the affinity under which an IN's own table was filled; 0 if it has no such table.
 */
static int affinity_letter(const instruction *opening, const instruction *end, int part) {
    for (const instruction *in = opening; in && in + 1 < end; in++)
        if (has_opcode(in, "MakeRecord") && has_opcode(in + 1, "IdxInsert") &&
            in[1].p1 == opening->p1)
            return in->p4 && (int)strlen(in->p4) > part ? in->p4[part] : 'A';
    return 0;
}

/* A comparison's collation is listed as "NOCASE-8". */
static bool is_other_equality(const search_note *note, const instruction *in) {
    const char *dash = in->p4 ? strrchr(in->p4, '-') : NULL;
    return dash && opcode_is(in->opcode, " Eq Ne ") &&
           !is_named_collation(note, in->p4, dash - in->p4);
}

/* An OR is worked out again for each row. */
static bool is_compared_otherwise(const search_note *note, const instruction *filter,
                                  const instruction *end) {
    int loaded = 0;
    for (const instruction *in = filter; in < end; in++) {
        if (has_opcode(in, "VColumn") && in->p1 == filter->p1 && in->p2 == note->column_number)
            loaded = in->p3;
        if ((in->p1 == loaded || in->p3 == loaded) && is_other_equality(note, in))
            return true;
    }
    return false;
}

/* For any part of a row value, SQLite names the first part's collation. But it checks each row that
 * is found under the collation of that part's left side, having loaded what is sought again. */
static bool is_checked_otherwise(const search_note *note, const instruction *load,
                                 const instruction *filter, const instruction *end) {
    bool is_loaded = false;
    for (const instruction *in = filter; in < end; in++) {
        is_loaded |= has_opcode(in, "Column") && in->p1 == load->p1 && in->p3 == load->p3;
        if (is_loaded && opcode_is(in->opcode, " Eq Ne "))
            return is_other_equality(note, in);
    }
    return false;
}

/* The last argument of a VFilter is what is sought, and the instruction before gives their number.
 * An IN loads it by VInitIn if it is taken whole, and otherwise reads it and skips a NULL. */
static void read_search(search_note *note, const program *p, const instruction *filter) {
    int sought = filter->p3 + 1 + filter[-1].p1;
    for (const instruction *in = filter - 1; in > p->each && !has_opcode(in, "VFilter"); in--) {
        if (has_opcode(in, "VInitIn") && in->p2 == sought) {
            note->hides_collation |= has_other_collation(note, opening_of(p, in, in->p1), 0) ||
                                     is_compared_otherwise(note, filter, p->each + p->count);
            return;
        }
        bool is_rowid = has_opcode(in, "Rowid") && in->p2 == sought;
        if (!is_rowid && !(has_opcode(in, "Column") && in->p3 == sought))
            continue;
        if (!has_opcode(in + 1, "IsNull") || in[1].p1 != sought)
            return;
        const instruction *opening = opening_of(p, in, in->p1);
        int letter = is_rowid ? 'D' : affinity_letter(opening, in, in->p2);
        note->is_one_of_an_in = true;
        note->hides_collation |=
            !is_rowid && (has_other_collation(note, opening, in->p2) ||
                          is_checked_otherwise(note, in, filter, p->each + p->count));
        note->may_be_numeric |= !letter || letter >= 'C';
        note->may_be_other |= letter < 'C';
        return;
    }
}

/* A statement's searches of one table in one way are not told apart. */
static void read_programs(call *c, const sqlite3_vtab *table, const char *words,
                          search_note *note) {
    bool is_found = false;
    for (sqlite3_stmt *running = NULL; (running = next_busy_statement(c->db, running));) {
        program p = program_of(c, sqlite3_sql(running));
        for (int i = 0; i < p.count; i++) {
            const instruction *in = &p.each[i];
            if (has_opcode(in, "VFilter") && has_operand(in, words) &&
                is_on_table(opening_of(&p, in, in->p1), table)) {
                is_found = true;
                read_search(note, &p, in);
            }
        }
        program_free(&p);
    }
    note->hides_collation |= note->is_whole_in && !is_found;
    note->is_known = ok(c);
}

static void complete(call *c, const sqlite3_vtab *table, const char *words, search_note *note) {
    if (!note->is_known && !note->is_whole_in && note->plan_number > c->connection->plans_in_doubt)
        note->is_known = true;
    if (!note->is_known)
        read_programs(c, table, words, note);
}

/* ---- The checks ---- */

bool hides_collation(call *c, const sqlite3_vtab *table, const char *words) {
    search_note *note = note_behind(words);
    complete(c, table, words, note);
    return note->hides_collation;
}

number_search check_sought(call *c, const sqlite3_vtab *table, const char *words, gm_value value) {
    search_note *note = note_behind(words);
    if (gm_is_text(value.kind) && hides_collation(c, table, words))
        fail(c, "SQLite would lose the COLLATE in this row-value IN; use EXISTS, or write + before "
                "the column");
    if (gm_rank(value.kind) != 1 || is_numeric(note->of_column) ||
        (note->is_known && !note->is_one_of_an_in))
        return (number_search){0};
    return (number_search){.words = words, .column_number = note->column_number, .number = value};
}

/* SQLite's check turns the number into text for a TEXT column, and otherwise converts nothing. */
void check_found_text(call *c, const sqlite3_vtab *table, const number_search *search,
                      gm_value text) {
    search_note *note = note_behind(search->words);
    complete(c, table, search->words, note);
    if (!note->is_one_of_an_in)
        return;
    converter v = {0};
    bool is_same_number =
        !gm_compare(convert(c, &v, text, GM_AS_NUMBER), search->number, GM_BINARY);
    bool passes_check = note->of_column == AFFINITY_TEXT &&
                        !gm_compare(convert(c, &v, search->number, GM_AS_TEXT), text, GM_BINARY);
    converter_close(&v);
    if ((note->may_be_numeric && is_same_number != passes_check) ||
        (note->may_be_other && passes_check))
        fail(c, "SQLite would lose the affinity of this row-value IN, which compares text with "
                "numbers; use EXISTS, or CAST one side");
}
