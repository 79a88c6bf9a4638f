/* Says in plain words how a side would be read. */
#include "db/settings.h"
#include "side.h"

const char *why_not_from_pages(const side *s) {
    const source *from = s->source;
    if (from->note || !from->base)
        return from->note ? from->note : "it does more than pick and filter rows";
    const char *why = reason_not_to_decode(from, from->stored_count);
    return why ? why
               : "its pages cannot be read, as it is not in a plain file or has changes that are "
                 "not committed";
}

static void explain_reading(call *c, const side *s, gm_device device, gm_rowset *steps) {
    const source *from = s->source;
    const relation *rows = &s->relation;
    char *name =
        text_for_message(c, is_one_table(rows) ? rows->input->item->table
                                               : span_of(rows->from ? rows->from : "the subquery"));
    if (s->reads_pages)
        add_step(c, steps, "gpumap reads about %lld rows of %s from its pages%s on the %s",
                 (int64_t)s->rows, from->base->name,
                 has_conditions(from) ? " and tests its conditions" : "", device_names[device]);
    else
        add_step(c, steps, "SQLite reads the rows of %s for gpumap: %s", name,
                 why_not_from_pages(s));
    sqlite3_free(name);
}

void lookup_explain(call *c, const lookup *l, gm_device device, gm_rowset *steps) {
    if (l->use) {
        add_step(c, steps, "gpumap uses the map of %s", l->use->named->name);
        return;
    }
    if (l->set) {
        add_step(c, steps, "gpumap has kept a map of %lld rows of %s, and uses it on the %s",
                 (int64_t)l->map->view.column.rows, l->inner->source->base->name,
                 device_names[device]);
        return;
    }
    side_explain(c, l->inner, device, steps);
    add_step(c, steps, "gpumap builds a map of those rows' keys on the %s", device_names[device]);
}

void side_explain(call *c, const side *s, gm_device device, gm_rowset *steps) {
    for (int i = 0; i < s->lookup_count; i++)
        lookup_explain(c, &s->lookups[i], device, steps);
    explain_reading(c, s, device, steps);
    for (const lookup *l = s->lookups; l < s->lookups + s->lookup_count; l++) {
        char *key = text_for_message(
            c, span_of(text_of_expression(c, s->analysis, l->membership.keys->outer)));
        add_step(c, steps, "gpumap keeps the rows whose %s%s is%s in %s", key,
                 l->membership.width > 1 ? ", with the rest of its key," : "",
                 l->membership.negated ? " not" : "", s->lookup_count > 1 ? "its map" : "the map");
        sqlite3_free(key);
    }
}
