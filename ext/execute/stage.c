/* Starts stages, and lowers expressions in them. See stage.h. */
#include "stage.h"

loaded_rows *new_loaded_rows(call *c, execution *x, gm_device device, int width) {
    loaded_rows *rows = execution_allocate(c, x, sizeof *rows);
    if (rows)
        *rows =
            (loaded_rows){.device = device,
                          .width = width,
                          .attributes = execution_allocate(c, x, width * sizeof *rows->attributes),
                          .columns = execution_allocate(c, x, width * sizeof *rows->columns)};
    return ok(c) ? rows : NULL;
}

void set_column(loaded_rows *rows, int place, attribute has, gm_column values) {
    values.rowids = (gm_array){0};
    values.first_rowid = 1;
    values.seen = (values.seen & ~(uint64_t)(GM_SEEN_GAP | GM_SEEN_FAR)) | GM_SEEN_NOT_ROWID;
    rows->attributes[place] = has;
    rows->columns[place] = values;
}

stage *new_stage(call *c, execution *x) {
    stage *s = execution_allocate(c, x, sizeof *s);
    if (s) {
        s->x = x;
        s->reading = new_resource(c, x);
    }
    return ok(c) ? s : NULL;
}

void clear_stage(stage *s, gm_device device) {
    reader_close(s->reading->reader);
    s->reading->reader = NULL;
    s->device = device;
    s->table = NULL;
    s->loaded = NULL;
    s->search = NULL;
    s->found = NULL;
    s->found_rowids = NULL;
    s->row_id = NULL;
    s->is_empty = false;
    s->count = 0;
    s->operations.count = s->operations.is_too_long = 0;
    s->operations.most_bytes = INT32_MAX;
}

attribute *add_attribute(call *c, stage *s, attribute added) {
    if (s->count == s->room) {
        const int room = 2 * s->room + 8;
        attribute *larger = execution_allocate(c, s->x, room * sizeof *larger);
        if (!larger)
            return NULL;
        if (s->count)
            memcpy(larger, s->attributes, s->count * sizeof *larger);
        s->attributes = larger;
        s->room = room;
    }
    s->attributes[s->count] = added;
    return &s->attributes[s->count++];
}

void stage_over_table(call *c, stage *s, const source *from, expression_list columns) {
    clear_stage(s, s->x->device);
    s->table = from;
    for (int i = 0; i < columns.count; i++) {
        const gm_field field =
            from->base ? field_of_stored(from, i) : (gm_field){.column = (uint16_t)i};
        add_attribute(c, s, (attribute){.value = columns.each[i], .field = field});
        s->row_id = is_rowid(from, i) ? columns.each[i] : s->row_id;
    }
}

void stage_over(call *c, stage *s, const loaded_rows *rows) {
    if (!rows)
        return;
    clear_stage(s, rows->device);
    s->loaded = rows;
    s->rows = (double)rows->count;
    s->is_empty = !rows->count;
    s->row_id = rows->row_id;
    for (int i = 0; i < rows->width; i++) {
        attribute has = rows->attributes[i];
        has.field = (gm_field){.column = (uint16_t)i};
        if (has.value || has.link)
            add_attribute(c, s, has);
    }
}

void stage_over_nothing(call *c, stage *s) {
    static const uint64_t zero;
    loaded_rows *one = new_loaded_rows(c, s->x, GM_CPU, 1);
    if (one) {
        one->count = 1;
        set_column(one, 0, (attribute){0},
                   (gm_column){.rows = 1, .words = (uint64_t *)&zero, .seen = GM_SEEN_INTEGER});
    }
    stage_over(c, s, one);
}

void know_position(call *c, stage *s, const expression *e) {
    know_value(c, s, e, gm_add_operation(&s->operations, (gm_operation){.code = GM_ROWID}));
}

/* ---- Finding a value ---- */

/* The latest comes first, and one that has the value before one that links to it. */
static attribute *search_attributes(attribute *all, int count, const expression *e) {
    for (int i = count; i--;)
        if (all[i].value && is_same_expression(all[i].value, e))
            return &all[i];
    for (int i = count; i--;)
        if (all[i].link && search_attributes(all[i].link->attributes, all[i].link->width, e))
            return &all[i];
    return NULL;
}

attribute *attribute_for(const stage *s, const expression *e) {
    return is_constant(e) ? NULL : search_attributes(s->attributes, s->count, e);
}

gm_operand gather_column(stage *s, const gm_column *from, gm_operand row) {
    return gm_add_operation(
        &s->operations,
        (gm_operation){.code = GM_GATHER, .count = 1, .operands = {row}, .column = from});
}

gm_operand gather_value(stage *s, const loaded_rows *rows, gm_operand row, const expression *e) {
    const attribute *has = search_attributes(rows->attributes, rows->width, e);
    const gm_operand value = gather_column(s, &rows->columns[has - rows->attributes], row);
    return has->link ? gather_value(s, has->link, value, e) : value;
}

static bool find_in_stage(call *c, lowering *l, const expression *e, gm_field *field) {
    (void)c;
    stage *s = l->context;
    const attribute *has = attribute_for(s, e);
    if (has)
        *field = has->link ? computed_field(gather_value(
                                 s, has->link, gm_add_field(&s->operations, has->field), e))
                           : has->field;
    return has;
}

/* ---- Lowering ---- */

static gm_operand lower_in_stage(call *c, stage *s, const expression *e, gm_conversion conversion,
                                 bool as_truth) {
    analysis *a = analysis_of(s->x);
    lowering l = {.analysis = a,
                  .operations = &s->operations,
                  .memory = &a->syntax.memory,
                  .may_decline = true,
                  .find_field = find_in_stage,
                  .context = s};
    if (!ok(c))
        return 0;
    lowering_begin(c, &l);
    const gm_operand value =
        as_truth ? lower_truth(c, &l, e) : lower_converted(c, &l, e, conversion);
    converter_close(&l.converter);
    if (l.declined) {
        char *text = l.declined->node ? text_for_message(c, shortened(l.declined->node->text))
                                      : format(c, "%s", l.declined->column);
        fail(c, "the device cannot work out %s", text);
        sqlite3_free(text);
    }
    return value;
}

gm_operand stage_value(call *c, stage *s, const expression *e, gm_conversion conversion) {
    return lower_in_stage(c, s, e, conversion, false);
}

gm_operand stage_truth(call *c, stage *s, const expression *e) {
    return lower_in_stage(c, s, e, GM_AS_IS, true);
}

gm_field stage_field(call *c, stage *s, const expression *e, gm_conversion conversion) {
    const attribute *has = NULL;
    for (const expression *inner = e; inner && !has; inner = inner->stands_for)
        has = attribute_for(s, inner);
    if (!has || has->link || has->field.column >= GM_COMPUTED)
        return computed_field(stage_value(c, s, e, conversion));
    gm_field field = has->field;
    field.as_used = conversion;
    return field;
}

gm_operand stage_integer(call *c, stage *s, int64_t value) {
    lowering l = {.operations = &s->operations, .memory = &analysis_of(s->x)->syntax.memory};
    return add_constant(c, &l, gm_integer(value));
}

gm_operand stage_choice(stage *s, gm_operand test, gm_operand if_so, gm_operand if_not) {
    return gm_add_operation(
        &s->operations,
        (gm_operation){.code = GM_OP_if_else, .count = 3, .operands = {test, if_so, if_not}});
}
