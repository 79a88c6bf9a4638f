/* See map_set.h. */
#include "map_set.h"

void map_set_release(map_set **pointer) {
    map_set *set = *pointer;
    *pointer = NULL;
    assert(!set || set->references > 0);
    if (!set || --set->references)
        return;
    for (int i = 0; i < VARIANTS * GM_DEVICES; i++)
        gm_map_release(set->maps[i / GM_DEVICES][i % GM_DEVICES]);
    for (int i = 0; i <= set->column_count; i++)
        gm_rowset_free(&set->payloads[i]);
    sqlite3_free(set->note);
    sqlite3_free(set);
}

const gm_map *map_set_any(const map_set *set) {
    gm_map *const *maps = set->maps[AS_STORED];
    assert(maps[GM_CPU] || maps[GM_GPU]);
    return maps[set->device] ? maps[set->device] : maps[!set->device];
}

const gm_map *map_set_grouped(call *c, map_set *set, variant v, gm_device device) {
    gm_map **held = &set->maps[v][device];
    gm_map *grouped = gm_map_needs_grouping(*held) ? gm_map_group(&c->engine, *held) : NULL;
    if (grouped) {
        gm_map_release(*held);
        *held = grouped;
    }
    return ok(c) ? *held : NULL;
}

int64_t public_rowid(const map_set *set, int64_t rowid) {
    const gm_column *own = set ? &set->payloads[set->column_count].column : NULL;
    assert(!own || !own->rows || (uint64_t)rowid - 1 < own->rows);
    return own && own->rows ? (int64_t)own->words[rowid - 1] : rowid;
}

uint64_t row_with_rowid(const gm_column *values, int64_t rowid) {
    uint64_t low = 0, high = values->rows;
    if (!values->rowids.data) {
        low = (uint64_t)rowid - (uint64_t)values->first_rowid;
        return low < high ? low : GM_NONE;
    }
    while (low < high) {
        uint64_t middle = low + (high - low) / 2;
        if (gm_column_rowid(values, middle) < rowid)
            low = middle + 1;
        else
            high = middle;
    }
    return low < values->rows && gm_column_rowid(values, low) == rowid ? low : GM_NONE;
}

uint64_t map_set_row(const map_set *set, const gm_column *keys, int64_t rowid) {
    gm_column own = set->payloads[set->column_count].column;
    own.rowids = (gm_array){own.words, true};
    return row_with_rowid(own.rows ? &own : keys, rowid);
}
