/*
 * An operation is one step that a tile of rows takes: it gives each row a value, or does something
 * with the values that it has. gpu/pipeline.h lists them, and gpu/compile.h makes a program of
 * that.
 */
#ifndef GM_OPERATION_H
#define GM_OPERATION_H

#include "arithmetic.h"
#include "column.h"
#include "dates.h"
#include "logic.h"
#include "lookup.h"
#include "patterns.h"
#include "text.h"

/* The scalar operations, by what they mostly take. */
#define GM_ON_NUMBERS(X) GM_ARITHMETIC(X) GM_LOGIC(X)
#define GM_ON_TEXT(X) GM_TEXT_FUNCTIONS(X) GM_PATTERNS(X) GM_DATES(X)
#define GM_SCALARS(X) GM_ON_NUMBERS(X) GM_ON_TEXT(X)

#define GM_OPCODE_OF(name, arity) GM_OP_##name,

typedef enum gm_opcode {
    /* These give a value that depends only on their operands. */
    GM_ON_NUMBERS(GM_OPCODE_OF) GM_FIRST_ON_TEXT,
    GM_BEFORE_TEXT = GM_FIRST_ON_TEXT - 1,
    GM_ON_TEXT(GM_OPCODE_OF) GM_ASK_SQLITE, /* it always declines */
    GM_CONSTANT,

    /* These give one that depends on the row, or on a map. */
    GM_READ,        /* the source's column `number`; in a program, that input */
    GM_FIND,        /* the first row of `map` that has the operands as its key: see gm_found_row */
    GM_GATHER,      /* what `column` has in the row with that number, from 1; or NULL for no row */
    GM_ROWID,       /* or the row's number, if it is from a column that has no rowids */
    GM_TEST_CODE,   /* 1 or 0: whether input `number` has one of some codes */
    GM_LOOK_UP,     /* the operands in map `number`: see gm_lookup_answer */
    GM_MATCH_COUNT, /* the rows of map `number` that a lookup found */

    /* These have effects. */
    GM_COUNT_ROWS,     /* the rows that come this far are the source's */
    GM_MARK,           /* sets the bit in `marks` for the slot that a lookup found */
    GM_NOTE_MATCH,     /* notes the rows of map `number` that it found */
    GM_OUTPUT,         /* stores its operand as computed output `number` */
    GM_GROUP,          /* gives the number of the row's group in table `number`, by these keys */
    GM_GROUP_BY_CODES, /* the same, where the operands are the numbers of inputs with codes */
    GM_ADD_TO_TOTAL,   /* of table 0. `flags` is a gm_total_kind, and `size` its limbs */
} gm_opcode;

enum {
    GM_MAX_OPERANDS = 8,
    GM_MAX_OPERATIONS = 255,
    GM_MAX_REGISTERS = 32, /* in a program, any greater operand stands for one of its constants */
    GM_NO_REGISTER = 255,
};

typedef struct gm_operation {
    uint8_t code, flags, collation;
    bool keeps;      /* its value is 1, 0 or NULL, and only the rows with 1 go on */
    uint8_t count;   /* of operands */
    uint8_t result;  /* in a program: a register, or GM_NO_REGISTER */
    uint16_t number; /* of a column, a map or the like; or the first word of a total */
    /* In a pipeline, each is the number of an earlier operation. In a program it is a register. */
    uint8_t operands[GM_MAX_OPERANDS];
    uint32_t live; /* in a program: a bit for each register that later operations read */
    uint32_t first, size;
    union {
        const gm_value *list; /* of `size` values. A constant's is just itself */
        const uint8_t *bytes; /* for GM_TEST_CODE: one for each code; or else `size` from `first` */
        const char *sql;      /* if it may decline: what it is to SQLite, with `?1` and so on */
        /* In a pipeline these two are on the host, and describe what is on its device. In a
         * program, an operation on the pipeline's map `number` has that here too. */
        const gm_map_view *map;
        const gm_column *column;
    };
} gm_operation;

GM_FN bool gm_is_scalar(uint32_t code) {
    return code <= GM_ASK_SQLITE;
}

GM_FN bool gm_has_effect(uint32_t code) {
    return code >= GM_COUNT_ROWS;
}

GM_FN bool gm_uses_numbered_map(uint32_t code) {
    return code == GM_LOOK_UP || code == GM_MATCH_COUNT || code == GM_MARK || code == GM_NOTE_MATCH;
}

GM_FN bool gm_may_make_text(uint32_t code) {
    return gm_is_scalar(code) && code >= GM_FIRST_ON_TEXT && code != GM_OP_match_plain_pattern;
}

GM_FN bool gm_has_list(uint32_t code) {
    return code == GM_CONSTANT || code == GM_OP_in_list || code == GM_OP_type_name;
}

/* What an operation is to SQLite; or nothing, if it never has to be asked. */
GM_FN const char *gm_sql_of(const gm_operation *op) {
    return gm_is_scalar(op->code) && !gm_has_list(op->code) && op->sql ? op->sql : "";
}

/* What a scalar operation reports if it declines. One with a `number` converts a column, and the
 * chunk can be run again once SQLite has done that. */
GM_FN uint32_t gm_seen_if_declined(const gm_operation *op) {
    return op->number ? GM_SEEN_NEEDS_SQLITE : GM_SEEN_DECLINED;
}

/* Readies a context for an operation. It keeps its room. */
GM_FN void gm_begin_operation(gm_context *x, const gm_operation *op) {
    x->flags = op->flags;
    x->collation = (gm_collation)op->collation;
    x->list = op->list;
    x->list_size = op->size;
}

/* Whether GM_GATHER's operand is the number of one of so many rows. 0 and NULL are no row. */
GM_FN bool gm_names_row(gm_value number, uint64_t rows) {
    return (number.kind == GM_INTEGER) & (number.word - 1 < rows);
}

/* GM_LOOK_UP's flags. For tuples, its `first` has a bit for each key in which NULL equals NULL, and
 * so has GM_FIND's. */
enum {
    GM_TRUE_IF_MISSING = 1,
    GM_TRUE_IF_NULL = 2, /* for a key that is NULL, or has one that equals nothing */
    GM_FALSE_IF_FOUND = 4,
};

/* A key that is found gives one more than its slot, which serves for true. Half of all lookups may
 * miss, which no processor could predict, so this has no branch. */
GM_FN uint64_t gm_lookup_answer(uint32_t flags, bool is_null, uint64_t slot) {
    const uint64_t if_missing = flags >> is_null & 1, found = 0 - (uint64_t)(slot != GM_NONE);
    return (flags & GM_FALSE_IF_FOUND ? 0 : (slot + 1) & found) | (if_missing & ~found);
}

#endif
