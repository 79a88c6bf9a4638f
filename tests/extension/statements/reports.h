/* A seeded generator of reports on one table, and of that table. It builds on generator.h.
 *
 * Only an aggregate or a key may fail for one row and not for another, since gpumap may test a
 * condition, or work out a result, for fewer rows. */
#ifndef TESTS_STATEMENTS_REPORTS_H
#define TESTS_STATEMENTS_REPORTS_H

#include "generator.h"

/* ---- ledger.c ---- */

/*
 * Makes new files. The table `ledger`, and the views `kept`, `computed` and `stacked` over it, have
 *
 *     id      a distinct integer                 qty     integers, perhaps near the limit
 *     k       integers, of which some are common price   reals, or numbers of both kinds
 *     label   a few texts, alike but for case    day     times, as text or as numbers
 *     mixed   any kind, some equal to others     note    longer text, which may be JSON
 *
 * Memberships go to chosen(k, label), and writes to sink(a, b, c). The views from summary1 on are
 * reports, with the columns c1 and c2.
 */
enum { SUMMARIES = 3 };
void make_ledger(int rows);

const char *ledger_value(void); /* a literal that is like the table's values */
void add_ledger_writes(trial *t);

/* ---- report_expressions.c. Each is of the columns of a table that is called r ---- */

const char *report_column(void);
const char *report_value(void);
const char *report_key(void);
const char *report_condition(void);
const char *report_aggregate(void);

/* ---- reports.c ---- */

trial any_report(void);

#endif
