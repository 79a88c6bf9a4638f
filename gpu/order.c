/*
 * See order.h. Rows are sorted in rounds. In each, a row's word is the number of its run of ties so
 * far, and then as many more bits of its keys as fit (core/sort_words.h).
 *
 * Before a round, each row is compared with the one that it follows in its run. If none is out of
 * order the sort is over, and otherwise the round starts at the first part in which any differ.
 * Short runs, and values that words cannot tell apart, are finished by comparing them.
 */
#include "order.h"

#include "backend.h"

typedef struct sorter {
    const gm_queue *queue;
    gm_heap work;
    gm_scratch scratch;
    gm_sort_column *keys; /* on the host. The ties have them all on the device */
    gm_ties ties;         /* its order has no data until there has been a round */
    gm_sort sort;

    /* The next bits to be packed: those of `unpacked`, in a part of a key. */
    uint32_t key, part;
    uint64_t unpacked;

    bool has_survey; /* of that key */
    uint32_t first_surveyed_word;
    gm_survey survey;
} sorter;

static uint32_t bits_in(uint64_t number) {
    return number ? 64 - (uint32_t)gm_leading_zeros(number) : 0;
}

static uint64_t low_bits(uint32_t count) {
    return count < 64 ? (1ULL << count) - 1 : UINT64_MAX;
}

/* A dictionary's codes are in the order of its values under BINARY, and only reals can be equal
 * to others in it. */
static gm_sort_column sort_column_of(const gm_sort_key *key) {
    gm_sort_column column = {*key->column, key->collation, key->descends, key->nulls_are_greatest};
    const uint64_t unsuited = 1 << GM_REAL | (key->collation == GM_BINARY ? 0 : GM_SEEN_TEXT) |
                              (key->nulls_are_greatest ? GM_SEEN_NULL : 0);
    if (column.values.codes.encoding == GM_DICTIONARY && !(column.values.seen & unsuited))
        column.values.codes.encoding = GM_OFFSETS;
    return column;
}

/* ---- The bits that can differ ---- */

static void go_to(sorter *s, uint32_t key, uint32_t part) {
    s->has_survey &= key == s->key;
    s->key = key;
    s->part = part;
    s->unpacked = UINT64_MAX;
}

static uint32_t word_of_part(uint32_t part) {
    return part < GM_FIRST_BYTES_PART ? 0 : part - GM_FIRST_BYTES_PART;
}

static bool is_surveyed(const sorter *s) {
    return s->has_survey && word_of_part(s->part) < s->first_surveyed_word + GM_SURVEYED_WORDS;
}

static void survey_key(sorter *s) {
    gm_survey *found = gm_allocate_zeros(s->queue, &s->work, sizeof *found);
    s->first_surveyed_word = word_of_part(s->part);
    GM_EACH(s->queue, survey_key, gm_stretches(s->sort.count), .key = s->keys[s->key],
            .first_word = s->first_surveyed_word, .survey = found);
    s->has_survey = gm_fetch(s->queue, &s->survey, found, sizeof *found);
    gm_release(&s->work, found);
}

static uint64_t class_mask(const sorter *s) {
    uint32_t ones = 0, zeros = 0;
    for (gm_kind kind = GM_NULL; kind <= GM_HEX_LOWER; kind++)
        if (s->survey.seen >> kind & 1) {
            ones |= gm_class_part(&s->keys[s->key], kind);
            zeros |= ~gm_class_part(&s->keys[s->key], kind);
        }
    /* If there are two classes, the highest bit in which they differ is enough. */
    const uint64_t seen = s->survey.seen;
    const int classes = !!(seen & GM_SEEN_NULL) + !!(seen & GM_SEEN_NUMBER) +
                        !!(seen & GM_SEEN_TEXT) + !!(seen & GM_SEEN_BLOB);
    return classes == 2 && (ones & zeros) == 3 ? 2 : ones & zeros;
}

static bool has_both_kinds_of_number(const gm_survey *survey) {
    return (survey->seen & GM_SEEN_NUMBER) == GM_SEEN_NUMBER;
}

/* If there are any reals, integers are taken as reals too. */
static gm_extremes extremes_of_numbers(const gm_survey *survey) {
    if (!has_both_kinds_of_number(survey))
        return survey->seen & GM_SEEN_INTEGER ? survey->integers : survey->reals;
    const uint64_t ends[] = {~survey->integers.not_least, survey->integers.greatest};
    gm_extremes all = survey->reals;
    for (int i = 0; i < 2; i++)
        gm_note_extremes(&all,
                         gm_number_part(gm_word_value(GM_INTEGER, ends[i] ^ GM_SIGN_BIT), true));
    all.ones = UINT64_MAX;
    return all;
}

static uint64_t number_mask(const gm_survey *survey) {
    const gm_extremes numbers = extremes_of_numbers(survey);
    if (numbers.greatest <= ~numbers.not_least)
        return 0;
    return low_bits(bits_in(numbers.greatest - ~numbers.not_least)) &
           ~low_bits((uint32_t)gm_trailing_zeros(numbers.ones));
}

static uint64_t bytes_mask(const sorter *s) {
    const uint32_t word = word_of_part(s->part), k = word - s->first_surveyed_word;
    const bool some_have_ended = 8ULL * word >= ~s->survey.sizes.not_least;
    return s->survey.ones[k] & (some_have_ended ? UINT64_MAX : s->survey.zeros[k]);
}

static uint64_t mask_of_part(const sorter *s) {
    return s->part == GM_CLASS_PART    ? class_mask(s)
           : s->part == GM_NUMBER_PART ? number_mask(&s->survey)
                                       : bytes_mask(s);
}

static bool key_is_packed(const sorter *s) {
    return s->part >= GM_FIRST_BYTES_PART + gm_ceil_div(s->survey.sizes.greatest, 8);
}

/* Whether values that have the same parts are equal. */
static bool parts_are_exact(const gm_survey *survey) {
    const uint64_t exact = 1ULL << 53;
    return !(survey->seen & GM_SEEN_NUL) && (!has_both_kinds_of_number(survey) ||
                                             (~survey->integers.not_least >= GM_SIGN_BIT - exact &&
                                              survey->integers.greatest <= GM_SIGN_BIT + exact));
}

/* Takes up to `room` of the next bits of the key, as far as it is surveyed. */
static gm_key_fields take_fields(sorter *s, uint32_t room) {
    gm_key_fields fields = {.first_word = s->first_surveyed_word,
                            .least_number = ~extremes_of_numbers(&s->survey).not_least,
                            .as_reals = s->survey.seen >> GM_REAL & 1};
    uint8_t count = 0;
    while (!key_is_packed(s) && is_surveyed(s)) {
        uint64_t mask = mask_of_part(s) & s->unpacked;
        while (mask && fields.bits < room) {
            const uint32_t top = bits_in(mask);
            const uint32_t bits =
                (uint32_t)gm_min(top - bits_in(~mask & low_bits(top)), room - fields.bits);
            fields.each[count++] = (gm_bit_field){(uint8_t)(top - bits), (uint8_t)bits};
            fields.bits += bits;
            mask &= s->unpacked = low_bits(top - bits);
        }
        const uint32_t part = s->part - (s->part < GM_FIRST_BYTES_PART ? 0 : fields.first_word);
        memset(fields.ends + part, count, GM_SURVEYED_PARTS - part);
        if (mask)
            break;
        go_to(s, s->key, s->part + 1);
    }
    return fields;
}

/* ---- Rounds ---- */

/* A word seldom has bits of more keys than this. */
enum { MOST_PACKED_KEYS = 16 };

typedef struct packed_keys {
    uint32_t count, bits; /* the bits include those of the run's number */
    uint32_t keys[MOST_PACKED_KEYS];
    gm_key_fields fields[MOST_PACKED_KEYS];
} packed_keys;

static void choose_bits(sorter *s, packed_keys *packed) {
    packed->count = 0;
    packed->bits = bits_in(s->ties.runs.count - 1);
    const uint32_t most_bits =
        packed->bits +
        (uint32_t)gm_choose_size("bits of keys in a word", GM_MOST_PACKED_BITS - packed->bits);
    while (s->key < s->ties.key_count && packed->count < MOST_PACKED_KEYS &&
           packed->bits < most_bits) {
        if (!is_surveyed(s))
            survey_key(s);
        if (!gm_ok(s->queue->call))
            return;
        const gm_key_fields fields = take_fields(s, most_bits - packed->bits);
        packed->keys[packed->count] = s->key;
        packed->fields[packed->count] = fields;
        packed->count += fields.bits > 0;
        packed->bits += fields.bits;
        if (!key_is_packed(s) || !parts_are_exact(&s->survey))
            return;
        go_to(s, s->key + 1, GM_CLASS_PART);
    }
}

static void number_rows(sorter *s) {
    if (!s->ties.order.data)
        GM_EACH(s->queue, number, s->sort.count, .numbers = s->sort.values);
    s->ties.order = s->sort.values;
}

static void sort_by_words(sorter *s, const packed_keys *packed) {
    const gm_queue *queue = s->queue;
    gm_sort *sort = &s->sort;
    gm_heap words = {0};
    sort->keys =
        gm_allocate_array(queue, &words, sort->count, packed->bits > 31 || sort->values.wide);
    sort->spare_keys = gm_allocate_array(queue, &words, sort->count, sort->keys.wide).data;
    /* Keys are read in the order in which they lie, and only their words in that of the rows. */
    const gm_array of_rows = {s->ties.order.data ? sort->spare_keys : sort->keys.data,
                              sort->keys.wide};
    for (uint32_t i = 0; i < packed->count; i++)
        GM_EACH(queue, pack_key, sort->count, .key = s->keys[packed->keys[i]],
                .fields = packed->fields[i], .is_first = !i, .words = of_rows);
    if (s->ties.order.data)
        GM_EACH(queue, place_words, sort->count, .runs = s->ties.runs, .order = s->ties.order,
                .of_rows = of_rows, .of_places = sort->keys,
                .bits = packed->bits - bits_in(s->ties.runs.count - 1));
    number_rows(s);
    GM_INVOKE(queue, sort, sort, 0, (int)packed->bits, &s->scratch);
    s->ties.order = sort->values;
    if (s->key < s->ties.key_count) {
        GM_EACH(queue, split_words, gm_stretches(sort->count), .runs = s->ties.runs,
                .words = sort->keys);
        gm_count_runs(queue, &s->ties.runs);
    }
    gm_heap_free(&words);
}

/* If there is any, it also passes over the parts that are the same throughout each run. */
static bool find_disorder(sorter *s) {
    const uint64_t next_part = gm_key_part(s->key, s->part);
    gm_disorder disorder = {0}, *found = gm_allocate_zeros(s->queue, &s->work, sizeof *found);
    GM_EACH(s->queue, find_disorder, gm_stretches(s->sort.count), .ties = s->ties,
            .next_part = next_part, .disorder = found);
    gm_fetch(s->queue, &disorder, found, sizeof *found);
    gm_release(&s->work, found);
    const uint64_t first_part = ~disorder.not_first_part;
    if (disorder.is_found && first_part > next_part)
        go_to(s, (uint32_t)(first_part >> 32), (uint32_t)first_part);
    return disorder.is_found;
}

static bool prefers_a_round(const sorter *s, uint32_t rounds) {
    const gm_runs *runs = &s->ties.runs;
    const bool runs_are_short =
        s->queue->device == GM_CPU && runs->rows < runs->count * GM_CPU_SHORT_RUN;
    return gm_prefers("a round of radix sort",
                      !runs_are_short && rounds < GM_SPARE_SORT_ROUNDS + 2 * s->ties.key_count);
}

static void sort_rows(sorter *s) {
    for (uint32_t rounds = 0; s->key < s->ties.key_count && find_disorder(s); rounds++) {
        const uint64_t next_part = gm_key_part(s->key, s->part);
        packed_keys packed = {0};
        if (prefers_a_round(s, rounds))
            choose_bits(s, &packed);
        if (packed.count) {
            sort_by_words(s, &packed);
        } else if (gm_key_part(s->key, s->part) == next_part) {
            number_rows(s);
            gm_list_runs(s->queue, &s->work, &s->ties.runs);
            GM_INVOKE(s->queue, break_ties, &s->ties, &s->scratch);
            return;
        }
    }
}

gm_array gm_order_by(const gm_queue *queue, gm_heap *heap, const gm_sort_key *keys,
                     uint32_t count) {
    const uint64_t rows = keys->column->rows;
    const bool wide = rows > GM_NARROW_ROWS;
    gm_heap on_host = {0};
    sorter s = {.queue = queue,
                .sort = {.count = rows, .values = gm_allocate_array(queue, heap, rows, wide)},
                .unpacked = UINT64_MAX};
    if (rows > 1 && (s.keys = gm_allocate(&queue->call->host, &on_host, count * sizeof *s.keys))) {
        for (uint32_t k = 0; k < count; k++)
            s.keys[k] = sort_column_of(&keys[k]);
        s.ties =
            (gm_ties){.keys = gm_duplicate(queue, &s.work, GM_CPU, s.keys, count * sizeof *s.keys),
                      .key_count = count,
                      .runs = gm_one_run(queue, &s.work, rows)};
        s.sort.spare_values = gm_allocate_array(queue, heap, rows, wide).data;
        sort_rows(&s);
    }
    number_rows(&s);
    gm_release(heap, s.sort.spare_values);
    gm_heap_free(&s.scratch.heap);
    gm_heap_free(&s.work);
    gm_heap_free(&on_host);
    return s.sort.values;
}

gm_array gm_order_rows(const gm_queue *queue, gm_heap *heap, const gm_column *column,
                       gm_collation collation) {
    return gm_order_by(queue, heap, &(gm_sort_key){.column = column, .collation = collation}, 1);
}
