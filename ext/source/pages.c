/* The reader that hands a table's pages to the engine, a wave of them at a time. */
#include "reader.h"

enum {
    WAVE_BYTES = 32 << 20,  /* of results, after which SQLite is given them */
    BYTES_PER_ROW = 20,     /* a guess, for a database whose pages cannot be read */
    UNKNOWN_ROWS = 1000000, /* and another, where the authorizer hides even their number */
};

double estimate_rows(const source *s) {
    pager p;
    tree_size size = pager_open(&p, s) ? tree_estimate(&p, s->tree.root) : (tree_size){0};
    pager_close(&p);
    if (size.leaves > 0)
        return size.rows;
    double pages = (double)sql_pragma_integer(s->c, s->schema, "page_count");
    double page_size = (double)sql_pragma_integer(s->c, s->schema, "page_size");
    return pages < 0 || page_size < 0 ? UNKNOWN_ROWS : pages * page_size / BYTES_PER_ROW;
}

/* An index's rows are numbered within their chunk, as only now is it known what came before. */
static void number_rows(const reader *r, gm_part *part) {
    if (!r->tree.is_table)
        part->column.first_rowid += (int64_t)r->read + 1;
}

/* Gives up the parts from `kept` on, and the pages: SQL reads the rest. */
static bool give_up(reader *r, uint32_t kept) {
    while (r->part_count > kept)
        gm_heap_free(&r->parts[--r->part_count].heap);
    read_rest_by_sql(r);
    return true;
}

static bool fill_from_pages(reader *r) {
    if (r->next_entry == r->feed.entries)
        return false;
    if (r->streams && !(pager_resume(&r->pager) && tree_allowed(&r->tree)))
        return give_up(r, 0);
    /* The first chunk may be all that is wanted, and a GPU's readers would take 100 MB at once. */
    bool may_stop = r->streams || r->task.stop_at_hit || r->task.stop_at_miss;
    uint32_t most = may_stop && !r->next_entry ? 1 : MAX_PARTS;
    r->part_count = gm_run_wave(&r->task, &r->feed, r->next_entry, r->parts, most, WAVE_BYTES);
    for (uint32_t i = 0; i < r->part_count && ok(r->c); i++) {
        gm_part *part = &r->parts[i], read = *part;
        if (!(part->tally.seen & GM_SEEN_HARD)) {
            number_rows(r, part);
        } else if (decode_slowly(r, part)) {
            r->tally.visits += part->tally.visits;
            reader_run(r, &r->gathered.column, part);
            gm_rowset_empty(&r->gathered);
        } else {
            gm_rowset_empty(&r->gathered);
            for (uint32_t later = i; later < r->part_count; later++)
                r->tally.visits += r->parts[later].tally.visits;
            return give_up(r, i);
        }
        r->next_entry = read.first_entry + read.entries;
        r->read += read.rows;
        r->last_rowid = read.rows ? read.last_rowid : r->last_rowid;
    }
    return true;
}

/* The table, or an index that is far less to read. */
static tree_column choose_tree(reader *r) {
    const source *s = r->source;
    tree_column best = s->tree;
    double most = r->unordered && s->cover_count && best.field != NO_FIELD
                      ? tree_estimate(&r->pager, best.root).leaves / 2
                      : 0;
    for (int i = 0; i < s->cover_count && most > 0; i++) {
        double leaves = tree_estimate(&r->pager, s->covers[i].root).leaves;
        if (leaves > 0 && leaves < most) {
            best = s->covers[i];
            most = leaves;
        }
    }
    return best;
}

bool read_pages(reader *r) {
    const source *s = r->source;
    if (!pager_open(&r->pager, s))
        return false;
    if (s->tree.field == NO_FIELD)
        return pager_refuse(&r->pager, "the column is computed; make it STORED");
    tree_column chosen = choose_tree(r);
    if (r->pager.refusal || !tree_list(&r->tree, &r->pager, chosen.root))
        return false;
    r->covered = chosen.root != s->tree.root;
    if (r->tree.is_table != (s->kind == ROWID_TABLE && !r->covered))
        return pager_corrupt(&r->pager, chosen.root);
    r->feed = (gm_feed){
        .layout = {.page_size = r->pager.page_size,
                   .field = chosen.field,
                   .has_default = !s->has_default},
        .entries = r->tree.entry_count,
        .parallel = r->pager.parallel,
        .read = tree_read,
        .context = &r->tree,
    };
    return reader_start(r, READS_PAGES, fill_from_pages);
}
