/* See rewrite.h. */
#include "rewrite.h"

char *rewrite_text(call *c, const char *sql, gm_rowset *steps) {
    (void)sql;
    if (steps)
        add_row(c, steps, text_value("SQLite runs the statement as it is"), 0);
    return NULL;
}
