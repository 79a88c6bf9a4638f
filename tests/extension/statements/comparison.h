/* Runs a statement through gpumap_prepare and through sqlite3_prepare_v2, and compares all that an
 * application can see. */
#ifndef TESTS_STATEMENTS_COMPARISON_H
#define TESTS_STATEMENTS_COMPARISON_H

#include "../support.h"

/* ---- comparison.c ---- */

enum { TOTALS = 1, ROWS = 2, ROW_BY_ROW = 4 };

/* The levels that some rewritten text uses, as those bits. */
int levels_of(const char *sql);

typedef struct trial {
    const char *sql;
    bool any_order;      /* nothing promises the order of its rows */
    const char *effects; /* for a write, SELECTs that show what it may have changed */
    /* Gives a literal for each parameter. Statements that have any are run twice. */
    const char *(*next_value)(void);
    bool may_doubt_sqlite; /* see `is_sqlite_wrong` */
} trial;

typedef struct verdict {
    int levels;
    bool is_valid;        /* SQLite could prepare it */
    bool has_rows;        /* it gave or changed some */
    bool has_error;       /* when it ran */
    bool is_sqlite_wrong; /* by its own word: with no indexes, it gives what gpumap gave */
    bool differs;         /* and a script that shows how has been printed */
} verdict;

/* Any write is undone. */
verdict compare_with_sqlite(trial t);

/* Runs SQL, and keeps it for the script that is printed with a difference. */
void set_scene(const char *format, ...);
void clear_scene(void);

/* ---- replacements.c ---- */

/* Gives the connection its own count, sum, min, lower, like, NOCASE or RTRIM, which answers
 * differently from SQLite's. */
enum { REPLACEABLE_NAMES = 7 };
extern const char *const replaceable[REPLACEABLE_NAMES];
void replace_builtin(const char *name);

#endif
