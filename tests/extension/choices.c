/* Overrules gpumap's choices by cost at random. See gpu/choice.h. */
#include <stdio.h>

#include "gpu/choice.h"
#include "support.h"

enum { MOST_NAMES = 256 };

/* Workers make choices too, so all of this is used through atomics. */
static struct record {
    const char *name;
    int zeros, others;
} records[MOST_NAMES];
static uint64_t draws;
static uint64_t rarity;
static bool ignores_sizes;

static struct record *record_of(const char *name) {
    EACH (r, records) {
        const char *known = NULL;
        if (__atomic_compare_exchange_n(&r->name, &known, name, false, __ATOMIC_ACQ_REL,
                                        __ATOMIC_ACQUIRE) ||
            !strcmp(known, name))
            return r;
    }
    abort();
}

static uint64_t draw(void) {
    uint64_t x = __atomic_add_fetch(&draws, 0x9E3779B97F4A7C15ULL, __ATOMIC_RELAXED);
    x = (x ^ x >> 32) * 0xD6E8FEB86659FD93ULL;
    return (x ^ x >> 32) * 0xD6E8FEB86659FD93ULL >> 1;
}

/* Of a wide range, each order of magnitude is as likely as another. */
static uint64_t any_up_to(uint64_t most) {
    int bits = most > 1 ? 1 + (int)(draw() % (64 - __builtin_clzll(most))) : 1;
    uint64_t any = draw() & UINT64_MAX >> (64 - bits);
    return any < most ? any : most;
}

static uint64_t choose_without_clock(const char *name, uint64_t by_cost, uint64_t most) {
    (void)most;
    return !strcmp(name, "a form that has been trusted for long") ||
                   !strcmp(name, "an end to a trial that is slow") ||
                   !strcmp(name, "SQLite for a query that it may be the quicker at")
               ? false
               : by_cost;
}

void ignore_the_clock(void) {
    gm_overrule = choose_without_clock;
}

static uint64_t choose_at_random(const char *name, uint64_t by_cost, uint64_t most) {
    if (ignores_sizes && !strcmp(name, "SQLite for a statement with few rows"))
        return false;
    if (ignores_sizes && !strcmp(name, "a form that has been trusted for long"))
        return true;
    if (!rarity)
        return choose_without_clock(name, by_cost, most);
    uint64_t chosen = draw() % rarity ? by_cost : any_up_to(most);
    struct record *r = record_of(name);
    __atomic_add_fetch(chosen ? &r->others : &r->zeros, 1, __ATOMIC_RELAXED);
    return chosen;
}

void overrule_choices(int one_in) {
    rarity = one_in;
    draws = one_in ? below(UINT64_MAX) : 0;
    ignores_sizes = false;
    gm_overrule = one_in ? choose_at_random : NULL;
}

void rewrite_whatever_the_size(void) {
    ignores_sizes = true;
    gm_overrule = choose_at_random;
}

static uint64_t (*choose_the_rest)(const char *name, uint64_t by_cost, uint64_t most);

static uint64_t choose_parts(const char *name, uint64_t by_cost, uint64_t most) {
    return !strcmp(name, "a query whole") ? false
           : choose_the_rest              ? choose_the_rest(name, by_cost, most)
                                          : by_cost;
}

void rewrite_in_parts(bool only) {
    if (only && gm_overrule != choose_parts) {
        choose_the_rest = gm_overrule;
        gm_overrule = choose_parts;
    } else if (!only && gm_overrule == choose_parts) {
        gm_overrule = choose_the_rest;
    }
}

int choices_made_one_way(void) {
    int count = 0;
    for (struct record *r = records; r < records + MOST_NAMES && r->name; r++) {
        printf("# %s: %d times no or none, %d otherwise\n", r->name, r->zeros, r->others);
        count += !r->zeros || !r->others;
    }
    memset(records, 0, sizeof records);
    return count;
}
