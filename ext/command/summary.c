/* See summary.h. */
#include "summary.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>

enum { MOST_LISTED = 10, SHORT_SQL_BYTES = 300 };

/* ---- Words ---- */

typedef struct phrase {
    char text[48];
} phrase;

static phrase time_of(uint64_t ns) {
    const double ms = (double)ns / 1e6, shown = ms < 1000 ? ms : ms / 1000;
    phrase p;
    snprintf(p.text, sizeof p.text, "%.*f %s", (shown < 10) + (shown < 1), shown,
             ms < 1000 ? "ms" : "s");
    return p;
}

static phrase count_of(uint64_t count, const char *noun) {
    phrase p;
    snprintf(p.text, sizeof p.text, "%" PRIu64 " %s%s", count, noun, count == 1 ? "" : "s");
    return p;
}

/* On one line, with no control characters. It is cut between characters. */
static void print_text(const char *label, const char *text, size_t most_bytes) {
    enum { CONTINUATION_MASK = 0xC0, CONTINUATION = 0x80, DELETE = 0x7F, LONGEST_CHARACTER = 4 };
    fprintf(stderr, "    %s", label);
    size_t at = 0;
    for (bool needs_space = false, has_begun = false; at < most_bytes && text[at]; at++) {
        const unsigned char byte = text[at];
        if (at + LONGEST_CHARACTER >= most_bytes && (byte & CONTINUATION_MASK) != CONTINUATION) {
            fputs(" ...", stderr);
            break;
        }
        const bool is_space = byte <= ' ' || byte == DELETE;
        if (!is_space)
            fprintf(stderr, needs_space ? " %c" : "%c", byte);
        has_begun |= !is_space;
        needs_space = is_space && has_begun;
    }
    fputc('\n', stderr);
}

static void print_sql(const form_account *a, size_t most_bytes) {
    print_text("", *a->sql ? a->sql : "(statements of other forms)", most_bytes);
}

/* ---- Lists ---- */

typedef struct account_list {
    const form_account *each[MOST_ACCOUNTS];
    int count;
} account_list;

static int by_time(const void *first, const void *second) {
    const form_account *a = *(const form_account *const *)first,
                       *b = *(const form_account *const *)second;
    return (a->ns < b->ns) - (a->ns > b->ns);
}

/* Prints the first `most` of those that `print` takes, which it says by its result. */
static void print_some(const account_list *list, int most,
                       bool (*print)(const form_account *, bool)) {
    int count = 0;
    for (int i = 0; i < list->count; i++)
        count += print(list->each[i], count < most);
    if (count > most)
        fprintf(stderr, "\n  And %d more.\n", count - most);
}

/* ---- --report ---- */

static bool print_runs(const form_account *a, bool is_shown) {
    const uint64_t runs[] = {a->gpu_runs, a->cpu_runs, a->runs - a->gpu_runs - a->cpu_runs};
    static const char *const runners[] = {"gpumap on the gpu", "gpumap on the cpu", "SQLite"};
    if (!is_shown)
        return true;
    fprintf(stderr, "\n  %s in %s", time_of(a->ns).text, count_of(a->runs, "run").text);
    for (size_t i = 0; i < sizeof runs / sizeof *runs; i++)
        if (runs[i] == a->runs)
            fprintf(stderr, " by %s", runners[i]);
        else if (runs[i])
            fprintf(stderr, ", %" PRIu64 " by %s", runs[i], runners[i]);
    fputc('\n', stderr);
    print_sql(a, SHORT_SQL_BYTES);
    if (*a->reason)
        print_text(runs[2] ? "Why not gpumap: " : "Why not all of it: ", a->reason,
                   sizeof a->reason);
    return true;
}

static void print_report(const account_list *list, bool verifies) {
    uint64_t ns = 0, runs = 0, gpumaps_runs = 0;
    for (int i = 0; i < list->count; i++) {
        ns += list->each[i]->ns;
        runs += list->each[i]->runs;
        gpumaps_runs += list->each[i]->cpu_runs + list->each[i]->gpu_runs;
    }
    fprintf(stderr, "gpumap: %s of %s took %s. gpumap did %" PRIu64 " of the runs.\n",
            count_of(runs, "run").text, count_of(list->count, "statement").text, time_of(ns).text,
            gpumaps_runs);
    print_some(list, MOST_LISTED, print_runs);
    if (gpumaps_runs && !verifies)
        fputs("\nAdd --verify to see what SQLite would have taken.\n", stderr);
}

/* ---- --verify ---- */

static bool print_difference(const form_account *a, bool is_shown) {
    if (a->different_runs && is_shown) {
        fprintf(stderr, "\n  DIFFERENT in %" PRIu64 " of %s: gpumap %s, SQLite %s\n",
                (uint64_t)a->different_runs, count_of(a->compared_runs, "run").text,
                time_of(a->gpumap_ns).text, time_of(a->sqlite_ns).text);
        print_sql(a, sizeof a->sql);
        print_text("How: ", a->difference, sizeof a->difference);
    }
    return a->different_runs;
}

static bool print_agreement(const form_account *a, bool is_shown) {
    const bool agrees = a->compared_runs && !a->different_runs;
    if (agrees && is_shown) {
        fprintf(stderr, "\n  The same in %s: gpumap %s, SQLite %s\n",
                count_of(a->compared_runs, "run").text, time_of(a->gpumap_ns).text,
                time_of(a->sqlite_ns).text);
        print_sql(a, SHORT_SQL_BYTES);
    }
    return agrees;
}

static bool print_uncompared(const form_account *a, bool is_shown) {
    if (a->uncompared_runs && is_shown) {
        fprintf(stderr, "\n  Could not compare %s\n", count_of(a->uncompared_runs, "run").text);
        print_sql(a, SHORT_SQL_BYTES);
        print_text("Why: ", a->why_uncompared, sizeof a->why_uncompared);
    }
    return a->uncompared_runs;
}

static void print_comparisons(const account_list *list) {
    uint64_t compared = 0, different = 0, uncompared = 0, gpumap_ns = 0, sqlite_ns = 0;
    for (int i = 0; i < list->count; i++) {
        const form_account *a = list->each[i];
        compared += a->compared_runs;
        different += a->different_runs;
        uncompared += a->uncompared_runs;
        gpumap_ns += a->gpumap_ns;
        sqlite_ns += a->sqlite_ns;
    }
    if (!compared)
        fprintf(stderr, "gpumap: no run was compared%s.\n",
                uncompared ? "" : ", as gpumap would have left every statement to SQLite");
    else
        fprintf(stderr, "gpumap: compared %s, which took gpumap %s and SQLite %s. %s%s\n",
                count_of(compared, "run").text, time_of(gpumap_ns).text, time_of(sqlite_ns).text,
                different ? count_of(different, "run").text : "The answers were the same.",
                different ? " gave a DIFFERENT answer. The program had SQLite's." : "");
    print_some(list, MOST_ACCOUNTS, print_difference);
    print_some(list, MOST_LISTED, print_agreement);
    print_some(list, MOST_ACCOUNTS, print_uncompared);
}

void print_summary(const accounts *all, bool reports) {
    static account_list list;
    static char buffer[BUFSIZ];
    setvbuf(stderr, buffer, _IOLBF, sizeof buffer);
    if (!all->connections) {
        fputs("gpumap: the program opened no database that gpumap could serve.\n", stderr);
        return;
    }
    for (int i = 0; i < MOST_ACCOUNTS; i++)
        if ((!i || all->forms[i]) && all->each[i].runs)
            list.each[list.count++] = &all->each[i];
    qsort(list.each, list.count, sizeof(form_account *), by_time);
    if (reports)
        print_report(&list, all->verifies);
    if (reports && all->verifies)
        fputc('\n', stderr);
    if (all->verifies)
        print_comparisons(&list);
}
