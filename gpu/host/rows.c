/* The CPU's loops over rows. It takes a block of them through one step at a time. */
#include "conditions.h"
#include "grouping.h"

/* ---- Running a plan ---- */

/* The same as gm_sink_row does without slots, in loops that compilers can vectorise. */
static gm_totals sink_verdicts(const progress *rows, uint32_t count, uint8_t *restrict verdicts) {
    uint8_t own[GM_CPU_BATCH];
    uint32_t skipped = 0, accepted = 0;
    for (uint32_t i = 0; i < GM_CPU_BATCH; i++)
        own[i] = (uint8_t)gm_verdict_at(rows->next[i]);
    memset(own + count, GM_REJECTED, GM_CPU_BATCH - count);
    for (uint32_t i = 0; i < GM_CPU_BATCH; i += 8) {
        uint64_t eight = gm_load(own + i, 8);
        accepted += gm_count_ones(eight & GM_EACH_BYTE(GM_ACCEPTED));
        skipped += gm_count_ones(eight & GM_EACH_BYTE(GM_SKIPPED));
    }
    if (verdicts)
        memcpy(verdicts, own, count);
    return (gm_totals){.rows = count - skipped, .accepted = accepted};
}

static gm_totals sink_block(const gm_pass *pass, const gm_row_block *block, const progress *rows,
                            uint64_t first) {
    const gm_results results = pass->results;
    if (!uses_slots(&pass->plan))
        return sink_verdicts(rows, block->count,
                             results.verdicts ? results.verdicts + first : NULL);
    const gm_plan plan = pass->plan; /* a copy, which the compiler knows that no store changes */
    gm_totals totals = {0};
    for (uint32_t i = 0, count = block->count, problems = block->problems; i < count; i++) {
        /* A stand-in NULL can send a row the wrong way, and a mark cannot be taken back. */
        gm_outcome outcome = {.verdict = gm_verdict_at(rows->next[i]),
                              .slot = problems ? GM_NONE : rows->slots[i]};
        gm_sink_row(&plan, results, first + i, outcome, &totals);
    }
    return totals;
}

static void run(void *context, uint64_t first, uint64_t end) {
    const gm_pass *pass = context;
    gm_row_block block;
    block.long_blocks = 0;
    progress rows;
    tabulation tables;
    grouper groups;
    gm_totals totals = {0};
    assert(!pass->rows.selection.picks.data && !pass->rows.selection.order.data);
    memset(rows.bloom_rests, 0, sizeof rows.bloom_rests);
    tabulate(pass, &tables);
    if (pass->results.groups)
        start_grouping(&groups, pass);
    for (; first < end; first += block.count) {
        gm_read_block(&block, pass->results.groups ? rows_to_test(&groups) : &pass->rows, first,
                      end, false, tables.unread_fields);
        totals = gm_add_totals(totals, apply_conditions(pass, &tables, &block, first, &rows));
        totals = gm_add_totals(totals, sink_block(pass, &block, &rows, first));
        if (pass->results.groups && !block.problems)
            totals = gm_add_totals(totals, group_block(&groups, &block, &rows, first));
    }
    gm_publish_totals(pass->results.totals, totals);
}

/* ---- Copying rows to columns ---- */

/* Whether a field is all text that is stored as it is. A character among the first 8 that is no hex
 * digit is enough to tell, and nearly all text that will not pack has one. */
static bool is_plain_text(const gm_copy *copy, gm_row_block *block, uint32_t f) {
    const gm_row values = gm_block_row(block, block->stride, f, 0);
    if (!gm_is_padded_text(block, f))
        return false;
    for (uint32_t i = 0, count = block->count; copy->packs && i < count; i++) {
        uint64_t start = gm_padded_word(gm_block_value(values, i), 0);
        uint64_t is_digit_or_letter = (start >> 4 & start >> 5) | (start >> 6 & ~start >> 4);
        if ((is_digit_or_letter & GM_EACH_BYTE(1)) == GM_EACH_BYTE(1) &&
            gm_packed_kind(gm_block_value(values, i)) != GM_TEXT)
            return false;
    }
    return true;
}

static uint64_t plain_text_bytes(gm_row values, uint32_t count) {
    uint64_t bytes = 0;
    for (uint32_t i = 0; i < count; i++)
        bytes += gm_entry_bytes(gm_block_value(values, i), GM_TEXT);
    return bytes;
}

/* What gm_measure_value finds of the rowids, which is the same for every field. */
static uint64_t measure_rowids(const gm_copy *copy, gm_row_block *block, const uint32_t *numbers) {
    const uint64_t first = (uint64_t)copy->rows.first_rowid;
    uint64_t offsets = 0, gaps = 0;
    for (uint32_t i = 0, count = block->count; copy->numbers && i < count; i++)
        block->rowids[i] = numbers[i];
    for (uint32_t i = 0, count = block->count; i < count; i++) {
        uint64_t offset = (uint64_t)block->rowids[i] - first;
        offsets |= offset;
        gaps |= offset ^ numbers[i];
    }
    return (gaps ? GM_SEEN_GAP : 0) | (offsets >> 31 ? GM_SEEN_FAR : 0);
}

/* The rest of what it finds, with loops of their own for the usual blocks. */
static gm_extent measure_field(const gm_copy *copy, gm_row_block *block, uint32_t f,
                               const uint32_t *numbers) {
    const gm_row values = gm_block_row(block, block->stride, f, 0);
    const uint32_t count = block->count;
    gm_extent extent = {.seen = block->problems | block->seen[f]};
    if (block->seen[f] == GM_SEEN_INTEGER) {
        uint64_t bits = 0, differences = 0;
        for (uint32_t i = 0; i < count; i++) {
            bits |= values.words[i];
            differences |= values.words[i] ^ (uint64_t)block->rowids[i];
        }
        extent.seen |= (bits >> 32 ? GM_SEEN_WIDE : 0) | (differences ? GM_SEEN_NOT_ROWID : 0);
    } else if (is_plain_text(copy, block, f)) {
        extent.seen |= GM_SEEN_NOT_ROWID;
        extent.bytes = plain_text_bytes(values, count);
    } else {
        for (uint32_t i = 0; i < count; i++)
            gm_measure_value(copy, numbers[i], gm_block_value(values, i), block->rowids[i],
                             &extent);
    }
    return extent;
}

/* Lists up to `most` rows to be measured, from `*next` on, and moves that past them. */
static uint32_t list_measured(const uint8_t *verdicts, uint64_t *next, uint64_t end, uint32_t most,
                              uint32_t *restrict numbers) {
    uint64_t row = *next;
    uint32_t count = 0;
    if (verdicts) {
        for (; row < end && count < most; row++) {
            numbers[count] = (uint32_t)row;
            count += verdicts[row] == GM_ACCEPTED;
        }
    } else {
        for (uint32_t i = 0; i < GM_CPU_BATCH; i++)
            numbers[i] = (uint32_t)row + i;
        count = (uint32_t)gm_min(most, end - row);
        row += count;
    }
    *next = row;
    return count;
}

/* Only the rows that are to be measured are decoded. */
static void measure(void *context, uint64_t first, uint64_t end) {
    const gm_copy *copy = context;
    gm_rows picked = copy->rows;
    gm_row_block block;
    block.long_blocks = 0;
    uint32_t numbers[GM_CPU_BATCH + 1];
    const uint32_t most = gm_block_rows(&picked);
    assert(!copy->verdicts || !picked.selection.picks.data);
    if (copy->verdicts)
        picked.selection.picks = (gm_array){.data = numbers};
    for (uint64_t next = first; next < end;) {
        first = copy->verdicts ? 0 : next;
        uint32_t count = list_measured(copy->verdicts, &next, end, most, numbers);
        if (!count)
            break;
        gm_read_block(&block, &picked, first, first + count, true, 0);
        uint64_t seen = measure_rowids(copy, &block, numbers);
        for (uint32_t f = 0; f < picked.field_count; f++) {
            gm_extent extent = measure_field(copy, &block, f, numbers);
            extent.seen |= seen;
            gm_publish_extent(&copy->extents[f], extent);
        }
    }
}

static void store_with_bytes(const gm_copy *copy, gm_row_block *block, uint32_t f, uint64_t first) {
    const gm_row values = gm_block_row(block, block->stride, f, 0);
    const gm_column target = copy->targets[f];
    const uint32_t count = block->count;
    gm_kind kinds[GM_CPU_BATCH];
    uint64_t bytes = 0;
    for (uint32_t i = 0; i < count; i++) {
        kinds[i] = gm_stored_kind(copy, gm_block_value(values, i));
        bytes += gm_entry_bytes(gm_block_value(values, i), kinds[i]);
    }
    uint64_t offset = gm_atomic_add(&copy->extents[f].bytes_stored, bytes);
    for (uint32_t i = 0; i < count; i++) {
        gm_value value = gm_block_value(values, i);
        gm_store_value(copy, &target, first + i, value, kinds[i], block->rowids[i], offset);
        offset += gm_entry_bytes(value, kinds[i]);
    }
}

/* As gm_column_set does for each row, but an array at a time. */
static void store_words(const gm_copy *copy, gm_row_block *block, uint32_t f, uint64_t first) {
    const gm_row values = gm_block_row(block, block->stride, f, 0);
    const gm_column target = copy->targets[f];
    const uint32_t count = block->count;
    memcpy(target.words + first, values.words, count * sizeof *values.words);
    if (target.kinds)
        memcpy(target.kinds + first, values.kinds, count);
    for (uint32_t i = 0; target.rowids.data && target.rowids.data != target.words && i < count; i++)
        gm_set(target.rowids, first + i,
               (uint64_t)gm_stored_rowid(copy, first + i, block->rowids[i]) -
                   (uint64_t)target.first_rowid);
}

/* Moves the text to the arena, and leaves its offsets as the block's words. Short text is written
 * as two words where the next entries will cover what is too much. */
static void store_plain_text(const gm_copy *copy, gm_row_block *block, uint32_t f, uint64_t first) {
    const gm_row values = gm_block_row(block, block->stride, f, 0);
    uint8_t *const arena = copy->targets[f].arena;
    const uint64_t bytes = plain_text_bytes(values, block->count);
    uint64_t offset = gm_atomic_add(&copy->extents[f].bytes_stored, bytes), end = offset + bytes;
    if (end > copy->targets[f].arena_bytes)
        return;
    for (uint32_t i = 0, count = block->count; i < count; i++) {
        const gm_value text = gm_block_value(values, i);
        uint32_t *entry = (uint32_t *)(arena + offset);
        const uint64_t words[] = {gm_padded_word(text, 0), gm_padded_word(text, 8)};
        entry[0] = text.size;
        if (text.size <= sizeof words && offset + 4 + sizeof words <= end) {
            memcpy(entry + 1, words, 8);
            memcpy(entry + 3, words + 1, 8);
        } else {
            gm_write_bytes(entry + 1, text, GM_TEXT);
        }
        values.words[i] = offset;
        offset += gm_entry_bytes(text, GM_TEXT);
    }
    store_words(copy, block, f, first);
}

/* Also adds the block's kinds to the copy's extents. */
static bool has_only_numbers(const gm_copy *copy, const gm_row_block *block) {
    uint32_t seen = block->problems;
    for (uint32_t f = 0; f < copy->rows.field_count; f++) {
        gm_publish_extent(&copy->extents[f], (gm_extent){.seen = block->seen[f] | block->problems});
        seen |= block->seen[f];
    }
    return gm_only_numbers(seen);
}

static void store(void *context, uint64_t first, uint64_t end) {
    const gm_copy *copy = context;
    gm_row_block block;
    block.long_blocks = 0;
    for (; first < end; first += block.count) {
        gm_read_block(&block, &copy->rows, first, end, true, 0);
        if (copy->unmeasured && !has_only_numbers(copy, &block))
            return;
        for (uint32_t f = 0; f < copy->rows.field_count; f++)
            (!copy->targets[f].arena_bytes    ? store_words
             : is_plain_text(copy, &block, f) ? store_plain_text
                                              : store_with_bytes)(copy, &block, f, first);
    }
}

const gm_row_kernels GM_FOR_ISA(gm_row_kernels) = {.run = run, .measure = measure, .store = store};
