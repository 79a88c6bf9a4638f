/* The table-valued function that gives a fragment's rows, or an answer's, in one shape. */
#include "fragment/answer.h"
#include "shape.h"
#include "storage/pager.h"

enum { FRAGMENT, PARAMETERS, FIRST_TOTAL };              /* the hidden columns */
enum { BY_ROWID = 1, BY_ROWID_COLUMN = 2, BY_KEYS = 3 }; /* an idxNum, for rows in that order */

typedef struct shape_table {
    sqlite3_vtab base;
    const shape *shape;
} shape_table;

typedef struct shape_cursor {
    sqlite3_vtab_cursor base;
    const shape *shape;
    call call; /* begun once for all its methods */
    fragment fragment;
    fragment_rows *rows; /* it has these, */
    answer *answer;      /* or this */
    bool at_end;
    int64_t position;
    int rowid_place, places[]; /* of each column among those that the rows have; or -1 */
} shape_cursor;

static int connect(sqlite3 *db, void *data, int argc, const char *const *argv, sqlite3_vtab **out,
                   char **error) {
    (void)argc, (void)argv;
    const shape *s = data;
    call frame, *c = call_begin(&frame, s->connection);
    if (sqlite3_declare_vtab(db, s->declaration) != SQLITE_OK)
        fail_as_sqlite_did(c);
    /* Its fragment is run with the application's rights. */
    sqlite3_vtab_config(db, SQLITE_VTAB_DIRECTONLY);
    shape_table *t = allocate(c, sizeof *t);
    if (t) {
        t->shape = s;
        *out = &t->base;
    }
    return call_end(c, error);
}

static int disconnect(sqlite3_vtab *base) {
    sqlite3_free(base->zErrMsg);
    sqlite3_free(base);
    return SQLITE_OK;
}

/* SQLite asks for its groups' rows in the order of their keys. With one row for each, that is the
 * order of the groups, which gpumap sorts sooner. Gives the order as "column descends" for each
 * key. */
static char *order_of_keys(const shape *s, const sqlite3_index_info *info) {
    sqlite3_str *text = sqlite3_str_new(NULL);
    bool is_known = s->is_grouped && info->nOrderBy && info->nOrderBy <= GM_MAX_GROUP_KEYS + 1;
    for (int i = 0; is_known && i < info->nOrderBy; i++) {
        const int number = info->aOrderBy[i].iColumn;
        is_known = number >= 0 && number < s->column_count;
        sqlite3_str_appendf(text, " %d %d", number, info->aOrderBy[i].desc);
    }
    if (!is_known)
        sqlite3_str_reset(text);
    return sqlite3_str_finish(text);
}

/* It is priced as a large table with no index, so that SQLite makes it the outer loop. */
static int best_index(sqlite3_vtab *base, sqlite3_index_info *info) {
    const shape *s = ((shape_table *)base)->shape;
    s->connection->shapes_planned++;
    unsigned given = 0, usable = 0;
    for (int i = 0; i < info->nConstraint; i++) {
        int hidden = info->aConstraint[i].iColumn - s->column_count;
        if (info->aConstraint[i].op != SQLITE_INDEX_CONSTRAINT_EQ || hidden < FRAGMENT ||
            hidden > PARAMETERS)
            continue;
        given |= 1U << hidden;
        if (info->aConstraint[i].usable && !(usable >> hidden & 1)) {
            usable |= 1U << hidden;
            info->aConstraintUsage[i] = (struct sqlite3_index_constraint_usage){hidden + 1, true};
        }
    }
    if (usable != given || !(given & 1U << FRAGMENT))
        return SQLITE_CONSTRAINT;
    if (!s->total_count && info->nOrderBy == 1 && !info->aOrderBy->desc &&
        (info->aOrderBy->iColumn < 0 || info->aOrderBy->iColumn == s->rowid_column))
        info->idxNum = info->aOrderBy->iColumn < 0 ? BY_ROWID : BY_ROWID_COLUMN;
    char *keys = order_of_keys(s, info);
    info->idxNum = keys ? BY_KEYS : info->idxNum;
    info->orderByConsumed = info->idxNum != 0;
    info->estimatedCost = 4e6;
    info->estimatedRows = 100000;
    info->idxStr = sqlite3_mprintf(SHAPE_INDEX_WORD "%llx%z", info->colUsed, keys);
    info->needToFreeIdxStr = true;
    /* By xFilter, SQLite has begun its transaction on main. */
    call frame, *c = call_begin(&frame, s->connection);
    wal_sample_early(c, "main");
    return info->idxStr ? call_end_method(c, base) : SQLITE_NOMEM;
}

static int open_cursor(sqlite3_vtab *base, sqlite3_vtab_cursor **out) {
    const shape *s = ((shape_table *)base)->shape;
    call frame, *c = call_begin(&frame, s->connection);
    shape_cursor *cur = allocate(c, sizeof *cur + s->column_count * sizeof *cur->places);
    if (cur) {
        cur->shape = s;
        call_begin(&cur->call, s->connection)->is_transparent = true;
        *out = &cur->base;
    }
    return call_end_method(c, base);
}

static void close_rows(shape_cursor *cur) {
    if (cur->rows || cur->answer)
        poll_release(cur->shape->connection);
    answer_close(cur->answer);
    cur->answer = NULL;
    rows_close(cur->rows);
    cur->rows = NULL;
    fragment_close(&cur->fragment);
}

static int close_cursor(sqlite3_vtab_cursor *base) {
    close_rows((shape_cursor *)base);
    sqlite3_free(base);
    return SQLITE_OK;
}

static rows_request request_for(call *c, shape_cursor *cur, const char *words, int order) {
    char *rest;
    const uint64_t used = strtoull(words, &rest, 16);
    analysis *a = &cur->fragment.analysis;
    const shape *s = cur->shape;
    const char **names = statement_allocate(c, &a->syntax, (s->column_count + 1) * sizeof *names);
    rows_request request = {.columns = names, .ordered_by = -1, .as_totals = s->total_count};
    for (int i = 0; i < s->column_count && ok(c); i++) {
        bool orders = order == BY_ROWID_COLUMN && i == s->rowid_column;
        cur->places[i] = column_is_used(used, i) || orders ? request.column_count : -1;
        if (cur->places[i] >= 0)
            names[request.column_count++] = s->names[i];
        request.ordered_by = orders ? cur->places[i] : request.ordered_by;
    }
    struct group_order *terms =
        statement_allocate(c, &a->syntax, (GM_MAX_GROUP_KEYS + 1) * sizeof *terms);
    for (request.group_order = terms; *rest && ok(c); request.group_order_count++, terms++) {
        terms->column = cur->places[strtol(rest, &rest, 10)];
        terms->descends = strtol(rest, &rest, 10);
    }
    if (s->total_count) {
        cur->rowid_place = -1;
        return request;
    }
    /* The fragment's result is the rowid, if the statement wants that. */
    const node *result = cur->fragment.arm->next ? NULL : cur->fragment.arm->columns->value;
    request.is_searched_for = !s->column_count || (result && result->kind == NODE_COLLATE);
    cur->rowid_place = ok(c) && result && result->kind == NODE_NAME ? request.column_count : -1;
    if (cur->rowid_place >= 0)
        names[request.column_count++] =
            analysis_format(c, a, "%.*s", result->name.size, result->name.text);
    request.ordered_by = order == BY_ROWID ? cur->rowid_place : request.ordered_by;
    return request;
}

static int next(sqlite3_vtab_cursor *base) {
    shape_cursor *cur = (shape_cursor *)base;
    cur->position++;
    cur->at_end = cur->answer ? !answer_next(&cur->call, cur->answer)
                              : !cur->rows || !rows_next(&cur->call, cur->rows);
    return call_end_method(&cur->call, base->pVtab);
}

static int filter_rows(sqlite3_vtab_cursor *base, int order, const char *words, int argc,
                       sqlite3_value **argv) {
    shape_cursor *cur = (shape_cursor *)base;
    call *c = &cur->call;
    close_rows(cur);
    poll_retain(c->connection);
    int timeout = stop_waiting_for_locks(c);
    share_function_list(c->connection);
    const char *text = name_from(c, argv[FRAGMENT], "fragment");
    const gm_value parameters = argc > PARAMETERS ? value_from(c, argv[PARAMETERS]) : (gm_value){0};
    if (text && cur->shape->is_answer) {
        cur->rowid_place = -1;
        cur->answer = answer_open(c, text, parameters);
    } else if (text && fragment_open(c, &cur->fragment, text, parameters, true)) {
        rows_request request = request_for(c, cur, words + strlen(SHAPE_INDEX_WORD), order);
        cur->rows = ok(c) ? rows_open(c, &cur->fragment, request) : NULL;
    }
    stop_sharing_function_list(c->connection);
    forget_function_list(c->connection);
    wait_for_locks_again(c, timeout);
    if (!cur->rows && !cur->answer)
        poll_release(c->connection);
    cur->position = 0;
    return next(base);
}

static int at_end(sqlite3_vtab_cursor *base) {
    return ((shape_cursor *)base)->at_end;
}

static int read_column_at(sqlite3_vtab_cursor *base, sqlite3_context *context, int i) {
    shape_cursor *cur = (shape_cursor *)base;
    call *c = &cur->call;
    int hidden = i - cur->shape->column_count;
    if (hidden < 0 && cur->answer)
        result_value(c, context, answer_column(c, cur->answer, i));
    else if (hidden < 0 && cur->places[i] >= 0)
        result_value(c, context, rows_column(c, cur->rows, cur->places[i]));
    else if (hidden >= FIRST_TOTAL)
        result_value(c, context, rows_total(c, cur->rows, hidden - FIRST_TOTAL));
    return call_end_method(c, base->pVtab);
}

static int read_rowid(sqlite3_vtab_cursor *base, sqlite3_int64 *rowid) {
    shape_cursor *cur = (shape_cursor *)base;
    *rowid = cur->rowid_place < 0 ? cur->position
                                  : rows_column(&cur->call, cur->rows, cur->rowid_place).integer;
    return call_end_method(&cur->call, base->pVtab);
}

const sqlite3_module shape_module = {
    .xConnect = connect,
    .xBestIndex = best_index,
    .xDisconnect = disconnect,
    .xOpen = open_cursor,
    .xClose = close_cursor,
    .xFilter = filter_rows,
    .xNext = next,
    .xEof = at_end,
    .xColumn = read_column_at,
    .xRowid = read_rowid,
};
