/*
 * Respells a statement so that any part of it can be copied elsewhere and mean the same. Each
 * parameter becomes `?N` for its place in the text, and a string in double quotes gets single ones.
 * A date function of constants becomes a parameter too, as 'now' is another time in each statement.
 */
#ifndef GPUMAP_SPELLING_H
#define GPUMAP_SPELLING_H

#include "syntax/syntax.h"

/* SQLite's own time to prepare `?N` is quadratic in their number. */
enum { MOST_PARAMETERS = 2000 };

typedef struct spelling {
    char *text;
    struct parameter {
        token written;
        bool is_clock;
        /* If not 0, it is a column of the common table gpumap_values_N, and so may be used again.
         */
        int shared_as;
    } * parameters;
    int parameter_count;
} spelling;

/* Takes one statement that SQLite accepts. False, with no failure, if that cannot be done. Free it
 * either way. */
bool respell(call *c, const char *sql, spelling *out);
void spelling_free(spelling *s);

/* Each gives text for the caller to free: part of the respelled text as it was written; and text
 * that keeps its parameters, for SQLite to run. */
char *as_written(call *c, const spelling *s, span text);
char *as_runnable(call *c, const spelling *s, const char *text);

/* Whether text that is made from all of it would number its parameters as it did. A bare `?` takes
 * the next number, so it must come once and in its place. A date function counts as bare, since a
 * second call might come at another time. */
bool keeps_parameters(const spelling *s, const char *text);
bool has_bare_parameter(const spelling *s, span text);
bool has_parameter(span text);

/* The next parameter in a span, whose start it moves past; TOKEN_END if there are no more. */
token next_parameter(span *text);

/* A parameter token's N. */
int place_of(token t);

#endif
