/* Holds each operator and built-in function to the host's SQLite, on columns a, b and c. */
#include "operations/families.h"
#include "operations/watch.h"

enum { ROWS = 300 };

/* ---- Tables ---- */

typedef struct column_plan {
    family *values;
    const char *type;
} column_plan;

static void make_columns(column_plan a, column_plan b, column_plan c) {
    forget_text();
    run("BEGIN; DROP TABLE IF EXISTS t; CREATE TABLE t(id INTEGER, a %s, b %s, c %s)", a.type,
        b.type, c.type);
    sqlite3_str *values = sqlite3_str_new(NULL);
    for (int i = 0; i < ROWS; i++) {
        const char *first = a.values();
        sqlite3_str_appendf(values, "%s(%d, %s, %s, %s)", i ? ", " : "", i + 1, first,
                            a.values == b.values && !below(8) ? first : b.values(), c.values());
    }
    run("INSERT INTO t VALUES %s; COMMIT", keep(values));
    context = text("a %s, b %s, c %s", a.type, b.type, c.type);
}

/* Most have no type, and so keep their values as they are. */
static column_plan any_column_of(family *values) {
    static const char *const types[] = {"INTEGER",
                                        "REAL",
                                        "NUMERIC",
                                        "TEXT",
                                        "COLLATE NOCASE",
                                        "COLLATE RTRIM",
                                        "TEXT COLLATE NOCASE"};
    return (column_plan){values, below(3) ? "" : PICK(types)};
}

/* ---- Statements ---- */

/* The first shows each row's value and its type. In the second, ifnull takes away a column's
 * collation, with which a key that is computed would be left to SQLite. */
static const char *const forms[] = {
    "SELECT id, max(@) FROM t GROUP BY id",
    "SELECT ifnull(@, NULL), count(*), sum(id) FROM t GROUP BY 1",
    "SELECT count(*), sum(id * id) FROM t WHERE @",
};

typedef enum demand {
    SAME_ANSWER,
    IN_GPUMAP, /* too, unless it fails */
    UNHELPED,  /* and SQLite is asked about no value */
} demand;

/* Prints the first row on which two results of the first form differ. */
static void show_difference(const char *expression) {
    const char *ours = watch(with_table(forms[0], expression)).result, *plain;
    attempt(with_table(forms[0], expression), &plain);
    int64_t id = 1;
    for (const char *next;
         (next = strstr(plain, text(" %lld|", id + 1))) && !strncmp(ours, plain, next - plain + 1);)
        id++;
    print_error("%s\n", rows("SELECT id, typeof(a), a, hex(a), typeof(b), b, hex(b), c FROM t"
                             " WHERE id = %lld",
                             id));
}

static void check(const char *expression, const char *form, demand wanted) {
    const char *sql = with_table(form, expression), *expected;
    const watched ours = watch(sql);
    attempt(sql, &expected);
    if (strcmp(ours.result, expected) != 0)
        show_difference(expression);
    expect_text(ours.result, expected, sql);
    if (wanted >= IN_GPUMAP && !ours.has_failed && ours.detour)
        fail_msg("%s\n  %s\n  in: %s", sql, ours.detour, context);
    if (wanted == UNHELPED && (ours.has_failed || ours.questions))
        fail_msg("%s\n  asked SQLite %d questions\n  in: %s", sql, ours.questions, context);
}

/* ---- Expressions, and what they are tried on ---- */

/* Both lists end with NULL. */
typedef const char *const expressions[];
typedef family *const families[];
#define FAMILIES(...) ((families){__VA_ARGS__, NULL})

/* Each pairing of a family for `a` with one for `b` is a table, on which each expression is tried
 * in some form. The tables take the sources in turn. */
static void check_edges(expressions all, families for_a, families for_b, family *for_c,
                        demand wanted) {
    for (int round = 0; round < scaled(1); round++) {
        seed_round(round);
        uint64_t turn = below(ROW_SOURCES);
        for (family *const *a = for_a; *a; a++)
            for (family *const *b = for_b; *b; b++) {
                make_columns(any_column_of(*a), any_column_of(*b), any_column_of(for_c));
                context = text("round %d, %s", round, context);
                read_from(turn++ % ROW_SOURCES, "id, a, b, c");
                for (const char *const *e = all; *e; e++)
                    check(*e, forms[below(2) ? 0 : below(COUNT(forms))], wanted);
            }
    }
}

/* On usual values, each expression is tried from every source, and takes the forms in turn. Text
 * that is taken for a truth needs SQLite, so the filter compares. */
static void check_usual(expressions all, column_plan a, column_plan b, column_plan c) {
    for (row_source source = 0; source < ROW_SOURCES; source++) {
        make_columns(a, b, c);
        read_from(source, "id, a, b, c");
        for (const char *const *e = all; *e; e++) {
            const size_t form = (e - all + source) % COUNT(forms);
            check(form == 2 ? text("+(%s) > +a", *e) : *e, forms[form], UNHELPED);
        }
    }
}

static const column_plan usual_integer = {usual_integers, "INTEGER"},
                         usual_count = {usual_counts, "INTEGER"},
                         usual_unix_time = {usual_unix_times, "INTEGER"},
                         usual_real = {usual_reals, "REAL"}, usual_price = {usual_reals, "NUMERIC"},
                         usual_word = {usual_words, "TEXT"},
                         usual_pattern = {usual_patterns, "TEXT"},
                         usual_time = {usual_times, "TEXT"};

/* clang-format off */

TEST(arithmetic) {
    static expressions of_two = {
        "a + b", "a - b", "a * b", "a / b", "a % b", "a & b", "a | b", "a << b", "a >> b",
        "a * b + c", NULL,
    };
    static expressions of_one = {
        "-a", "+a", "~a", "- -a", "a + 1", "1 - a", "a * -1", "a * 0.0", "a / 0", "a / -1", "1 / a",
        "a % -1", "7 % a", "a % 2.5", "1 << a", "a >> 64", "a + '1'", "a + NULL", "abs(a)",
        "abs(a + 0.0)", NULL,
    };
    check_edges(of_two, FAMILIES(integers, reals, numerals, anything),
                FAMILIES(integers, counts, reals, anything), anything, IN_GPUMAP);
    check_edges(of_one, FAMILIES(integers, counts, reals, numerals, anything), FAMILIES(counts),
                counts, IN_GPUMAP);
    check_usual(of_two, usual_integer, usual_price, usual_real);
    check_usual(of_one, usual_price, usual_count, usual_count);
}

TEST(casts) {
    static expressions to_numbers = {
        "CAST(a AS INTEGER)", "CAST(a AS REAL)", "CAST(a AS NUMERIC)", "typeof(a)",
        "CAST(a AS INTEGER) = b", "CAST(a AS REAL) < b", NULL,
    };
    static expressions to_bytes = {
        "CAST(a AS TEXT)", "CAST(a AS BLOB)", "CAST(a AS VARCHAR(2)) = b", "typeof(CAST(a AS BLOB))",
        "length(CAST(a AS BLOB))", "CAST(CAST(a AS TEXT) AS INTEGER)", NULL,
    };
    family *const *all = FAMILIES(integers, reals, numerals, words, blobs, anything);
    check_edges(to_numbers, all, FAMILIES(numerals, anything), counts, IN_GPUMAP);
    check_edges(to_bytes, all, FAMILIES(integers, anything), counts, IN_GPUMAP);
    check_usual(to_numbers, usual_price, usual_integer, usual_count);
    check_usual(to_bytes, usual_integer, usual_word, usual_count);
}

TEST(comparisons) {
    static expressions of_two = {
        "a = b", "a <> b", "a < b", "a >= b", "+a <= b", "a > +b", "a IS b", "a IS NOT b",
        "a = b COLLATE NOCASE", "a COLLATE RTRIM < b", "a BETWEEN b AND c", "a NOT BETWEEN c AND b",
        "a IN (b, c)", "a NOT IN ('7', b)", "min(a, b)", "max(a, b, c)", "nullif(a, b)", NULL,
    };
    static expressions of_one = {
        "a = 1", "1.0 = a", "a < 9007199254740993", "a >= 9223372036854775808.0", "a = '1'",
        "'a' < a", "a <= 'abcdefghabcdefgh'", "a > 'abcdefghabcdefgha'", "a = ''", "a < x'61'",
        "a = NULL", "a IS NULL", "a NOTNULL", "a IS 0", "a BETWEEN -1 AND '7'", "a IN (1)",
        "(a IN ()) + b",
        "a IN (0, 1.5, '7', 'a', 'A ', x'61')", "a NOT IN (1, 'a', NULL)", "a + 0 IN ('1', 2)",
        "max(a, 0)", "min(1.0, a)", "nullif(a, 'a')", NULL,
    };
    family *const *all = FAMILIES(integers, reals, numerals, words, anything);
    check_edges(of_two, all, all, anything, IN_GPUMAP);
    check_edges(of_one, all, FAMILIES(counts, counts), counts, IN_GPUMAP);
    check_usual(of_two, usual_price, usual_integer, usual_real);
    check_usual(of_two, usual_word, usual_word, usual_word);
}

TEST(logic_and_choices) {
    static expressions all = {
        "NOT a", "a AND b", "a OR b", "NOT (a AND b) OR c", "a IS TRUE", "a IS NOT FALSE",
        "a + b AND 1", "a < b OR NULL", "CASE WHEN a THEN b END", "CASE WHEN a THEN 1 WHEN b THEN c ELSE 'x' END",
        "CASE a WHEN b THEN 'b' WHEN 1 THEN 1.0 ELSE c END", "iif(a, b, c)", "coalesce(a, b, c)",
        "ifnull(a, '')", NULL,
    };
    check_edges(all, FAMILIES(counts, reals, numerals, anything), FAMILIES(counts, anything),
                anything, IN_GPUMAP);
    check_usual(all, usual_count, usual_real, usual_integer);
}

TEST(a_branch_that_is_not_taken_may_fail) {
    static expressions all = {
        "CASE WHEN a > -9223372036854775807 THEN abs(a) END", "iif(a < 0, 0, abs(a))",
        "coalesce(id, abs(a))", "CASE WHEN json_valid(b) THEN json(b) END",
        "CASE WHEN id < 0 THEN abs(-9223372036854775807 - 1) ELSE a END", NULL,
    };
    check_edges(all, FAMILIES(integers, anything), FAMILIES(numerals, words), counts, SAME_ANSWER);
}

TEST(text_functions) {
    static expressions of_one = {
        "length(a)", "lower(a)", "upper(a)", "trim(a)", "ltrim(a)", "rtrim(a, 'a ')", "a || ''",
        "'<' || a || 1", "substr(a, 2)", "substr(a, -2)", "substr(a, 0, 2)", "substring(a, 9, 9)",
        "instr(a, 'a')", "instr(a, '')", "length(upper(a) || lower(a))", "lower(substr(a, 99))", NULL,
    };
    static expressions of_two = {
        "a || b", "instr(a, b)", "trim(a, b)", "ltrim(a, b)", "rtrim(a, b)", NULL,
    };
    static expressions of_counts = {"substr(a, b)", "substr(a, b, c)", "substr(a, c, b)", NULL};
    family *const *all = FAMILIES(words, words, integers, reals, blobs, anything);
    check_edges(of_one, all, FAMILIES(counts), counts, IN_GPUMAP);
    check_edges(of_two, all, FAMILIES(words, counts, anything), counts, IN_GPUMAP);
    check_edges(of_counts, all, FAMILIES(counts, anything), counts, IN_GPUMAP);
    check_usual(of_one, usual_word, usual_count, usual_count);
    check_usual(of_two, usual_word, usual_pattern, usual_count);
    check_usual(of_counts, usual_word, usual_count, usual_count);
}

TEST(like_and_glob) {
    static expressions of_two = {
        "a LIKE b", "a GLOB b", "a NOT LIKE b ESCAPE '\\'", "a LIKE b ESCAPE 'a'",
        "a LIKE '%' || b || '%'", "a GLOB '*' || b || '*'", NULL,
    };
    static expressions of_one = {
        "a LIKE ''", "a LIKE '%'", "a LIKE 'a%'", "a LIKE '%A'", "a LIKE '%a%b%'", "a LIKE '_'",
        "a LIKE '%__é%'", "a LIKE '%BEEF%'", "a LIKE '%@%'", "a LIKE '%\\%%' ESCAPE '\\'",
        "a LIKE NULL", "a NOT GLOB '*[^a-z]*'", "a GLOB '?*[]1]'", "a GLOB '*beef'", NULL,
    };
    static expressions of_other_types = {"a LIKE 1", "a GLOB 1.0", "a LIKE x'61'", "12 LIKE a", NULL};
    family *const *all = FAMILIES(words, words, patterns, integers, anything);
    check_edges(of_two, all, FAMILIES(patterns, patterns, anything), counts, IN_GPUMAP);
    check_edges(of_one, all, FAMILIES(counts), counts, IN_GPUMAP);
    check_edges(of_other_types, all, FAMILIES(counts), counts, IN_GPUMAP);
    check_usual(of_two, usual_word, usual_pattern, usual_count);
    check_usual(of_one, usual_word, usual_count, usual_count);
}

TEST(dates) {
    static expressions of_text = {
        "date(a)", "time(a)", "datetime(a)", "julianday(a)", "unixepoch(a)", "strftime('%s', a)",
        "strftime('%Y-%m', a)", "strftime('%j %w %W', a)", "strftime('%d at %H:%M:%S', a)",
        "date(a, 'start of month')", "datetime(a, 'start of day')", "unixepoch(a, 'start of year')",
        "date(a) || strftime('%Y-%m-%d', a)", "strftime('%Y', a)", "strftime('%Y-%m-%d %H', a)",
        "strftime('%Y-%m-%d %H:%M', a)", "strftime('%Y-%m-%d ', a)", "datetime(a, '+1 month')",
        "datetime(a, 'weekday 0', '-6 days')", "julianday(a, '90 Minutes')", "time(a, '-1 second')",
        "date(a, 'start of month', '-13 months', '-1 day')", "unixepoch(a, '+3 years', '+8 hours')",
        NULL,
    };
    static expressions of_seconds = {
        "date(a, 'unixepoch')", "datetime(a, 'unixepoch')", "julianday(a, 'unixepoch')",
        "strftime('%s', a, 'unixepoch')", "strftime('%Y %j %w %W', a, 'UnixEpoch')",
        "unixepoch(a, 'unixepoch', 'start of month')",
        "datetime(a, 'unixepoch', '-5 hours', 'weekday 6')", NULL,
    };
    static expressions for_sqlite = {
        "strftime('%F %f %%', a)", "strftime('', a)", "strftime(b, a)", "date(a, '+1.5 months')",
        "date(a, 'weekday 7')", "julianday(a, '+1 day', '+1 month')", "date(a, '+999999999 years')",
        "date(a, '-999999999 days')", "date(a, '+1 week')", "date(a, '+ 1 day')", "time(a, 'localtime')",
        "date(a, 'start of day', 'unixepoch')", "datetime(a, 'auto')",
        "date(a, NULL)", NULL,
    };
    check_edges(of_text, FAMILIES(times, times, times, times, reals, anything), FAMILIES(counts),
                counts, IN_GPUMAP);
    check_edges(of_seconds, FAMILIES(unix_times, unix_times, integers, anything), FAMILIES(counts),
                counts, IN_GPUMAP);
    check_edges(for_sqlite, FAMILIES(times, anything), FAMILIES(words), counts, IN_GPUMAP);
    check_usual(of_text, usual_time, usual_count, usual_count);
    check_usual(of_seconds, usual_unix_time, usual_count, usual_count);
}

TEST(other_functions_are_worked_out_by_sqlite) {
    static expressions all = {
        "round(a)", "round(a, 2) + b", "printf('%5.2f|%s', a, b)", "hex(a)", "quote(a)", "unicode(a)",
        "replace(a, b, c)", "char(a & 255)", "sign(a)", "like(b, a)", "json_valid(a)",
        "json_array(hex(a), json_array(id))", "json_object('k', hex(b)) ->> 'k'", "zeroblob(a & 3)",
        "length(hex(a) || upper(b))", NULL,
    };
    check_edges(all, FAMILIES(reals, words, anything), FAMILIES(counts, anything), words, IN_GPUMAP);
}

/* clang-format on */

/* Which of two values that are equal but not the same is a min may be for SQLite to say. */
TEST(keys_and_aggregates_of_any_values) {
    static expressions values = {"a", "a COLLATE NOCASE", "a COLLATE RTRIM", NULL};
    static family *const all[] = {integers, reals, words, words, blobs, anything};
    for (int round = 0; round < scaled(1) * (int)COUNT(all); round++) {
        seed_round(round);
        make_columns(any_column_of(all[round % COUNT(all)]), usual_count, usual_count);
        read_from(below(ROW_SOURCES), "id, a, b, c");
        for (const char *const *e = values; *e; e++) {
            check(*e, "SELECT @, count(*), sum(id) FROM t GROUP BY 1", IN_GPUMAP);
            check(*e, "SELECT b, count(@), count(DISTINCT @) FROM t GROUP BY b", IN_GPUMAP);
            check(*e, "SELECT b, min(@), max(@) FROM t GROUP BY b", SAME_ANSWER);
        }
    }
}

/* They outgrow a page, the room that a tile starts with, and the longest pattern. */
TEST(long_values) {
    static expressions all = {"upper(a) || a", "length(a)",    "substr(a, -3)",
                              "instr(a, 'z')", "trim(a, 'x')", "a LIKE '%z'",
                              "'x' GLOB a",    "hex(a)",       NULL};
    run("CREATE TABLE t AS SELECT i AS id, printf('%%.*c', iif(i %% 250, i %% 90, 60 * i), 'x')"
        " || iif(i %% 3, 'z', 'é') AS a, NULL AS b, NULL AS c FROM %s",
        series(1100));
    read_from(PAGES, "a");
    for (const char *const *e = all; *e; e++)
        EACH (form, forms)
            check(*e, *form, IN_GPUMAP);
}

TEST(a_result_may_be_longer_than_sqlite_allows) {
    static expressions all = {"a || a", "length(upper(a) || a)", "hex(a)", "lower(a)", NULL};
    run("CREATE TABLE t AS SELECT i AS id, printf('%%.*c', 4 * i, 'x') AS a, NULL AS b, NULL AS c"
        " FROM %s",
        series(200));
    read_from(PAGES, "a");
    for (int limit = 1599; limit <= 1601; limit++) {
        sqlite3_limit(db, SQLITE_LIMIT_LENGTH, limit);
        for (const char *const *e = all; *e; e++)
            check(*e, "SELECT count(@), max(length(@)) FROM t", SAME_ANSWER);
    }
}

TEST(aggregates_of_no_rows) {
    static const char *const endings[] = {"", " GROUP BY b"};
    for (row_source source = 0; source < ROW_SOURCES; source++) {
        make_columns(usual_price, usual_word, usual_count);
        read_from(source, "id, a, b, c");
        EACH (ending, endings)
            check(*ending,
                  "SELECT count(*), count(DISTINCT b), sum(a), total(a), avg(c), min(b), max(a + c)"
                  " FROM t WHERE c + 1 < 0@",
                  UNHELPED);
    }
}

static int ignore_function(void *name, int action, const char *first, const char *second,
                           const char *schema, const char *view) {
    (void)first, (void)schema, (void)view;
    return action == SQLITE_FUNCTION && !strcmp(second, name) ? SQLITE_IGNORE : SQLITE_OK;
}

TEST(a_call_that_the_authorizer_ignores_is_null) {
    static const struct {
        char *name;
        const char *expression;
    } calls[] = {{"lower", "lower(b)"},
                 {"like", "b LIKE '%a%'"},
                 {"glob", "b GLOB '*a*'"},
                 {"coalesce", "coalesce(a, 1)"},
                 {"iif", "iif(a, 1, 2)"},
                 {"typeof", "typeof(a)"},
                 {"date", "date(a)"},
                 {"round", "round(a)"},
                 {"min", "min(a, c)"},
                 {"max", "a"},
                 {"sum", "a"},
                 {"count", "a"}};
    make_columns(usual_price, usual_word, usual_count);
    read_from(PAGES, "id, a, b, c");
    EACH (call, calls)
        EACH (form, forms) {
            const char *sql = with_table(*form, call->expression);
            sqlite3_set_authorizer(db, ignore_function, call->name);
            agree(rewritten(sql), sql);
            sqlite3_set_authorizer(db, NULL, NULL);
        }
}

/* Older SQLites spell a negative year differently in these two. */
TEST(functions_that_are_one_operation_do_not_share_a_map) {
    static const char *const keys[] = {"date(k)", "strftime('%Y-%m-%d', k)"};
    make_table("days", "", 200, "'-0001-01-01'", "i");
    make_table("probes", "", 200, "iif(i % 3, '-0001-01-01', '-001-01-01')", "i");
    run("SELECT gpumap_config('rewrite', 'always')");
    EACH (key, keys) {
        const char *sql = text("SELECT sum(v) FROM probes WHERE k IN (SELECT %s FROM days)", *key);
        agree(rewritten(sql), sql);
    }
}

SUITE(CASE(arithmetic), CASE(casts), CASE(comparisons), CASE(logic_and_choices),
      CASE(a_branch_that_is_not_taken_may_fail), CASE(text_functions), CASE(like_and_glob),
      CASE(dates), CASE(other_functions_are_worked_out_by_sqlite),
      CASE(keys_and_aggregates_of_any_values), CASE(long_values),
      CASE(a_result_may_be_longer_than_sqlite_allows), CASE(aggregates_of_no_rows),
      CASE(a_call_that_the_authorizer_ignores_is_null),
      CASE(functions_that_are_one_operation_do_not_share_a_map))
