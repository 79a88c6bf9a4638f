/* Runs a statement through gpumap_prepare and through sqlite3_prepare_v2, and compares all that an
 * application can see. */
#ifndef TESTS_STATEMENTS_COMPARISON_H
#define TESTS_STATEMENTS_COMPARISON_H

#include "../support.h"

/* ---- comparison.c ---- */

enum { TOTALS = 1, ROWS = 2, ROW_BY_ROW = 4, WHOLE = 8 };

/* The levels that some rewritten text uses, as those bits. */
int levels_of(const char *sql);

/* A statement that the application runs once it has had so many rows of another. */
typedef struct interruption {
    int after_rows;
    const char *sql;
} interruption;

enum { MOST_INTERRUPTIONS = 4 };

typedef struct trial {
    const char *sql;
    const char *effects; /* for a write, SELECTs that show what it may have changed */
    /* Gives a literal for each parameter, afresh for each run. */
    const char *(*next_value)(void);
    int more_runs;                                 /* after the first */
    interruption between_rows[MOST_INTERRUPTIONS]; /* these need `effects` too */
    int most_steps;        /* if not 0, it is not compared if SQLite takes more, in thousands */
    bool may_be_refused;   /* as given, by a gpumap table, which leaves no answer to compare with */
    const char *new_table; /* that it creates, whose rows count as its own */
    bool is_quiet;         /* a difference is not printed */
    bool needs_rows;       /* it is not run through gpumap if SQLite gives or changes none */
} trial;

typedef struct verdict {
    int levels;
    bool is_valid;            /* SQLite could prepare it */
    bool has_rows;            /* it gave or changed some */
    bool has_error;           /* when it ran */
    bool lacks_rows;          /* that it needs */
    bool is_too_slow;         /* for SQLite */
    bool is_refused_as_given; /* but not as rewritten */
    bool spoils_transaction;  /* SQLite's own run did, and so no more can be compared in that */
    bool gave_way;            /* in some run, SQLite found a fragment's rows after all */
    bool was_prepared_again;  /* as the write asked, and as a driver would */
    bool differs;
    const char *script; /* that shows how it differs */
} verdict;

/* Any write is undone. */
verdict compare_with_sqlite(trial t);

/* A query that is handed over whole is compared again as it is rewritten in parts, which is what
 * SQLite falls back on. The verdict is the second, unless the first differs. */
verdict compare_in_parts_too(trial t);

/* ---- scene.c ---- */

/* Runs SQL, and keeps it for the script that is printed with a difference. */
void set_scene(const char *format, ...);
void analyze_scene(void);
void reverse_scans(void);
void try_to_set_scene(const char *sql); /* keeps it only if it succeeds */
void reopen_read_only(void);
void clear_scene(void);
const char *scene_script(void);

/* Takes the same steps on new files. False if one fails. */
bool replay_scene(void);

/* Drops each step without which a replay still shows the difference. */
void shrink_scene(bool (*still_differs)(void));

/* ---- shrinking.c ---- */

/* Offers `differs` valid statements with some words left out, and goes on from any that it takes.
 */
void shrink_statement(const char *sql, bool (*differs)(const char *sql));

/* ---- exact_sums.c ---- */

/* How many of a statement's SELECTs call sum, total or avg; and how many it has. */
int selects_with_sums(const char *sql, int *all);

/* The statement, with exact aggregates in place of those in the SELECTs that have a bit in `which`.
 * Their names are as long as SQLite's, and the second function puts those back in any text. */
const char *with_exact_sums(const char *sql, unsigned which);
const char *with_own_names(const char *shown);

/* ---- replacements.c ---- */

/* Gives the connection its own count, sum, min, lower, like, NOCASE or RTRIM, which answers
 * differently from SQLite's. */
enum { REPLACEABLE_NAMES = 7 };
extern const char *const replaceable[REPLACEABLE_NAMES];
void replace_builtin(const char *name);

#endif
