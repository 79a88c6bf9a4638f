/* Makes the rows of one table of the Star Schema Benchmark, or a part of them.
 *
 *   star TABLE SCALE PART PARTS [FILE]
 *
 * It adds them to that table in FILE, or else prints them with a | between the values. PART counts
 * from 1. harness/star.py has the columns.
 *
 * The sizes, domains and formulas are derived from the benchmark's definition, by O'Neil, O'Neil
 * and Chen. The random numbers and the filler text are our own, so the answers are not those of
 * other generators. A row depends only on its key, so the number of parts changes nothing.
 */
#include <inttypes.h>
#include <sqlite3.h>
#include <stdarg.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>

#include "gpu/core/hash.h"

#define COUNT(array) ((int64_t)(sizeof(array) / sizeof *(array)))
#define ANY_OF(array) ((array)[between(0, COUNT(array) - 1)])

/* The calendar runs from 1992 to 1998, and there are no orders in its last 151 days. */
enum { FIRST_YEAR = 1992, DAYS = 2557, ORDERING_DAYS = DAYS - 151, MOST_LINES = 7 };

static const char *const regions[] = {"AFRICA", "AMERICA", "ASIA", "EUROPE", "MIDDLE EAST"};
static const char *const nations[][5] = {
    {"ALGERIA", "ETHIOPIA", "KENYA", "MOROCCO", "MOZAMBIQUE"},
    {"ARGENTINA", "BRAZIL", "CANADA", "PERU", "UNITED STATES"},
    {"CHINA", "INDIA", "INDONESIA", "JAPAN", "VIETNAM"},
    {"FRANCE", "GERMANY", "ROMANIA", "RUSSIA", "UNITED KINGDOM"},
    {"EGYPT", "IRAN", "IRAQ", "JORDAN", "SAUDI ARABIA"},
};

static int64_t customers, suppliers, parts;
static struct tm calendar[DAYS];
static uint64_t random_state;

/* Where values go. Failure is sticky. */
static sqlite3_stmt *insert;
static int column, code;

static int64_t between(int64_t least, int64_t most) {
    random_state += UINT64_C(0x9e3779b97f4a7c15);
    return least + (int64_t)(gm_mix64(random_state) % (uint64_t)(most - least + 1));
}

static void put_integer(int64_t value) {
    if (insert)
        sqlite3_bind_int64(insert, ++column, value);
    else
        printf(column++ ? "|%" PRId64 : "%" PRId64, value);
}

static void put_text(const char *text) {
    if (insert)
        sqlite3_bind_text(insert, ++column, text, -1, SQLITE_TRANSIENT);
    else
        printf(column++ ? "|%s" : "%s", text);
}

static void put_format(const char *format, ...) {
    char text[64];
    va_list arguments;
    va_start(arguments, format);
    put_text(sqlite3_vsnprintf(sizeof text, text, format, arguments));
    va_end(arguments);
}

static void end_row(void) {
    column = 0;
    if (!insert) {
        putchar('\n');
    } else if (code == SQLITE_OK) {
        sqlite3_step(insert);
        code = sqlite3_reset(insert);
    }
}

/* The columns that customers and suppliers share. A city is nine letters of a nation and a digit.
 */
static void put_company(const char *title, int64_t key) {
    put_integer(key);
    put_format("%s#%09lld", title, key);
    char address[26] = {0};
    for (int64_t i = between(10, 25); i--;)
        address[i] = (char)between('a', 'z');
    put_text(address);
    int64_t region = between(0, 4), nation = between(0, 4);
    put_format("%-9.9s%lld", nations[region][nation], between(0, 9));
    put_text(nations[region][nation]);
    put_text(regions[region]);
    int64_t phone = between(1000000000, 9999999999);
    put_format("%lld-%03lld-%03lld-%04lld", 10 + 5 * region + nation, phone / 10000000,
               phone / 10000 % 1000, phone % 10000);
}

static void make_customer(int64_t key) {
    static const char *const segments[] = {"AUTOMOBILE", "BUILDING", "FURNITURE", "HOUSEHOLD",
                                           "MACHINERY"};
    put_company("Customer", key);
    put_text(ANY_OF(segments));
    end_row();
}

static void make_supplier(int64_t key) {
    put_company("Supplier", key);
    end_row();
}

/* There are 5 makers, each with 5 categories, each with 40 brands. */
static void make_part(int64_t key) {
    static const char *const colours[] = {"amber", "black", "blue",   "coral", "green", "grey",
                                          "ivory", "olive", "orange", "plum",  "red",   "white"};
    static const char *const types[] = {"SMALL PLATED TIN", "LARGE BRUSHED STEEL",
                                        "MEDIUM POLISHED BRASS", "STANDARD ANODIZED COPPER"};
    static const char *const containers[] = {"SM BOX", "MED BAG", "LG CASE", "JUMBO DRUM"};
    int64_t maker = between(1, 5), category = between(1, 5);
    const char *colour = ANY_OF(colours);
    put_integer(key);
    put_format("%s %s", colour, ANY_OF(colours));
    put_format("MFGR#%lld", maker);
    put_format("MFGR#%lld%lld", maker, category);
    put_format("MFGR#%lld%lld%lld", maker, category, between(1, 40));
    put_text(colour);
    put_text(ANY_OF(types));
    put_integer(between(1, 50));
    put_text(ANY_OF(containers));
    end_row();
}

static int64_t date_key(int64_t day) {
    const struct tm *date = &calendar[day];
    return (date->tm_year + 1900) * 10000 + (date->tm_mon + 1) * 100 + date->tm_mday;
}

static void put_date(const char *format, const struct tm *date) {
    char text[32];
    put_text(strftime(text, sizeof text, format, date) ? text : "");
}

static void make_date(int64_t key) {
    static const char *const seasons[] = {"Winter", "Spring", "Summer", "Fall"};
    const struct tm *date = &calendar[key - 1];
    put_integer(date_key(key - 1));
    put_date("%B %d, %Y", date);
    put_date("%A", date);
    put_date("%B", date);
    put_integer(date->tm_year + 1900);
    put_integer(date_key(key - 1) / 100);
    put_date("%b%Y", date);
    put_integer(date->tm_wday + 1);
    put_integer(date->tm_mday);
    put_integer(date->tm_yday + 1);
    put_integer(date->tm_mon + 1);
    put_integer(date->tm_yday / 7 + 1);
    put_text(date->tm_mon >= 10 ? "Christmas" : seasons[date->tm_mon / 3]);
    put_integer(date->tm_wday == 6);
    put_integer(key == DAYS || calendar[key].tm_mday == 1);
    put_integer(date->tm_yday == 0 || (date->tm_mon == 11 && date->tm_mday == 25));
    put_integer(date->tm_wday >= 1 && date->tm_wday <= 5);
    end_row();
}

/* Money is in cents, and discounts and taxes are per cent. */
typedef struct {
    int64_t part, quantity, discount, tax, price, revenue, cost;
} line;

static line any_line(void) {
    line made = {.part = between(1, parts)};
    int64_t retail = 90000 + made.part / 10 % 20001 + 100 * (made.part % 1000);
    made.quantity = between(1, 50);
    made.discount = between(0, 10);
    made.tax = between(0, 8);
    made.price = retail * made.quantity;
    made.revenue = made.price * (100 - made.discount) / 100;
    made.cost = retail * 6 / 10;
    return made;
}

/* A row for each of the order's lines. Every third customer orders nothing, and the orders' keys
 * are the first 8 of each 32. */
static void make_order(int64_t key) {
    static const char *const priorities[] = {"1-URGENT", "2-HIGH", "3-MEDIUM", "4-NOT SPECIFIED",
                                             "5-LOW"};
    static const char *const modes[] = {"AIR", "FOB", "MAIL", "RAIL", "REG AIR", "SHIP", "TRUCK"};
    int64_t count = between(1, MOST_LINES), day = between(0, ORDERING_DAYS - 1), total = 0;
    int64_t buyer = between(0, customers / 3 * 2 - 1);
    const char *priority = ANY_OF(priorities);
    line lines[MOST_LINES];
    for (int64_t i = 0; i < count; i++) {
        lines[i] = any_line();
        total += lines[i].revenue * (100 + lines[i].tax) / 100;
    }
    for (int64_t i = 0; i < count; i++) {
        put_integer(key / 8 * 32 + key % 8);
        put_integer(i + 1);
        put_integer(buyer + buyer / 2 + 1);
        put_integer(lines[i].part);
        put_integer(between(1, suppliers));
        put_integer(date_key(day));
        put_text(priority);
        put_text("0");
        put_integer(lines[i].quantity);
        put_integer(lines[i].price);
        put_integer(total);
        put_integer(lines[i].discount);
        put_integer(lines[i].revenue);
        put_integer(lines[i].cost);
        put_integer(lines[i].tax);
        put_integer(date_key(day + between(30, 90)));
        put_text(ANY_OF(modes));
        end_row();
    }
}

typedef struct {
    const char *name;
    int columns;
    int64_t keys;
    void (*make)(int64_t key);
} table;

static void make_rows(const table *of, int64_t part, int64_t part_count) {
    for (int day = 0; day < DAYS; day++) {
        calendar[day] = (struct tm){.tm_year = FIRST_YEAR - 1900, .tm_mday = 1 + day};
        timegm(&calendar[day]);
    }
    int64_t first = 1 + of->keys * (part - 1) / part_count, last = of->keys * part / part_count;
    for (int64_t key = first; key <= last && code == SQLITE_OK; key++) {
        random_state = gm_mix64((uint64_t)key << 8 | (unsigned char)of->name[0]);
        of->make(key);
    }
}

static bool insert_rows(const char *file, const table *of, int64_t part, int64_t part_count) {
    char sql[128];
    sqlite3_snprintf(sizeof sql, sql, "INSERT INTO %s VALUES (%.*s)", of->name, 2 * of->columns - 1,
                     "?,?,?,?,?,?,?,?,?,?,?,?,?,?,?,?,?");
    sqlite3 *db;
    bool failed = sqlite3_open(file, &db) ||
                  sqlite3_exec(db, "PRAGMA journal_mode=OFF; PRAGMA synchronous=OFF; BEGIN", NULL,
                               NULL, NULL) ||
                  sqlite3_prepare_v2(db, sql, -1, &insert, NULL);
    if (!failed) {
        make_rows(of, part, part_count);
        failed = code || sqlite3_exec(db, "COMMIT", NULL, NULL, NULL);
    }
    if (failed)
        fprintf(stderr, "star: %s: %s\n", file, sqlite3_errmsg(db));
    sqlite3_finalize(insert);
    sqlite3_close(db);
    return !failed;
}

/* Parts grow with the logarithm of the scale, once that is 1. */
static int64_t parts_at(double scale) {
    int64_t count = scale < 1 ? (int64_t)(200000 * scale) : 0;
    for (int64_t rest = (int64_t)scale; rest; rest /= 2)
        count += 200000;
    return count;
}

static int usage(void) {
    fputs("usage: star customer|supplier|part|date|lineorder SCALE PART PARTS [FILE]\n"
          "SCALE is from 0.01 to 1000.\n",
          stderr);
    return 2;
}

int main(int argc, char **argv) {
    if (argc != 5 && argc != 6)
        return usage();
    double scale = strtod(argv[2], NULL);
    int64_t part = strtoll(argv[3], NULL, 10), part_count = strtoll(argv[4], NULL, 10);
    if (!(scale >= 0.01 && scale <= 1000) || part < 1 || part > part_count)
        return usage();
    sqlite3_config(SQLITE_CONFIG_SINGLETHREAD);
    sqlite3_config(SQLITE_CONFIG_MEMSTATUS, 0);
    customers = (int64_t)(30000 * scale);
    suppliers = (int64_t)(2000 * scale);
    parts = parts_at(scale);
    const table tables[] = {
        {"customer", 8, customers, make_customer},
        {"supplier", 7, suppliers, make_supplier},
        {"part", 9, parts, make_part},
        {"date", 17, DAYS, make_date},
        {"lineorder", 17, (int64_t)(1500000 * scale), make_order},
    };
    for (const table *each = tables; each < tables + COUNT(tables); each++) {
        if (strcmp(argv[1], each->name) != 0)
            continue;
        if (argc == 6)
            return !insert_rows(argv[5], each, part, part_count);
        make_rows(each, part, part_count);
        return fflush(stdout) || ferror(stdout);
    }
    return usage();
}
