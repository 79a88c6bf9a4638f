/* See families.h. */
#include "families.h"

/* Up to `most` of some pieces, end to end. */
#define JOINED(pieces, most) joined(pieces, COUNT(pieces), most)

static const char *joined(const char *const *pieces, size_t count, int most) {
    sqlite3_str *out = sqlite3_str_new(NULL);
    for (uint64_t left = below(most + 1); left; left--)
        sqlite3_str_appendall(out, pieces[below(count)]);
    return keep(out);
}

/* Text of any bytes, where ~ stands for a NUL. */
static const char *as_text(const char *bytes) {
    sqlite3_str *out = sqlite3_str_new(NULL);
    for (; *bytes; bytes++)
        sqlite3_str_appendf(out, "%02x", *bytes == '~' ? 0 : (uint8_t)*bytes);
    return text("CAST(x'%s' AS TEXT)", keep(out));
}

static int64_t between(int64_t least, int64_t most) {
    return least + (int64_t)below(most - least + 1);
}

/* ---- Numbers ---- */

/* Powers of two and their neighbours, and the factors whose product just fits. */
static int64_t any_integer(void) {
    static const int bits[] = {0, 0, 1, 3, 6, 31, 32, 53, 62, 63, 63};
    const uint64_t magnitude = below(8) == 0   ? below(UINT64_MAX) >> below(64)
                               : below(8) == 0 ? 3037000499 + below(2)
                                               : (1ULL << PICK(bits)) + below(3) - 1;
    return (int64_t)(below(2) ? magnitude : 0 - magnitude);
}

const char *integers(void) {
    return text("%lld", any_integer());
}

const char *counts(void) {
    return below(12) ? text("%lld", between(-12, 24)) : integers();
}

/* clang-format off */
const char *reals(void) {
    static const char *const edges[] = {
        "0.0", "0.0", "0.5", "1.0", "1.5", "0.1", "2.675", "63.9", "64.0", "1e15", "1e20", "1e308",
        "5e-324", "9e999", "2460000.5", "1700000000.5", "0.30000000000000004",
        "9223372036854774784.0",
    };
    return below(3) ? text("%s%s", below(3) ? "" : "-", PICK(edges)) : text("%s.0", integers());
}

const char *numerals(void) {
    static const char *const pieces[] = {
        "0", "0", "1", "7", "12", "-", "-", "+", ".", ".5", "e", "E2", "e-", " ", "\t", "0x", "x",
        "~", "99999999", "9007199254740993", "Inf",
    };
    return below(3) ? as_text(JOINED(pieces, 4)) : text("'%s'", below(2) ? integers() : counts());
}

/* ---- Text ---- */

/* Among these are characters of each length, bytes that are not UTF-8, and hex that is packed. */
static const char *const letters[] = {
    "a", "a", "A", "b", "B", "z", "Z", "@", "`", "{", " ", " ", "1", "é", "É", "€", "😀", "abcdefgh",
    "deadbeef", "DEADBEEF", "%", "_", "*", "[", "]", "-", "^", "\\", "~", "\x80", "\xc2\x80", "\xc3",
    "\xc1\xa1", "\xed\xa0\x80", "\xef\xbf\xbd", "\xff",
};

const char *words(void) {
    enum { PLAINEST = 6 };
    return as_text(below(3) ? JOINED(letters, below(4) ? 3 : 12) : joined(letters, PLAINEST, 4));
}

const char *patterns(void) {
    static const char *const pieces[] = {
        "%", "%", "%", "_", "*", "*", "*", "?", "a", "a", "A", "b", "é", "1", " ", "\\", "\\%", "[",
        "]", "^", "-", "[a-b]", "[^a]", "[]a]", "[a-]", "[b-a]", "[--a]", "[a-é]", "[^]]", "beef",
        "~", "\x80", "\xc2\x80", "\xc3", "\xc1\xa1", "\xef\xbf\xbd",
    };
    return as_text(JOINED(pieces, 4));
}

const char *blobs(void) {
    return text("CAST(%s AS BLOB)", below(2) ? words() : below(2) ? numerals() : times());
}

/* ---- Times ---- */

const char *unix_times(void) {
    static const int64_t edges[] = {
        0, 951782400, 1709251200, 4107542400, INT32_MAX, -30610224000, -62167219200, -210866760000,
        253402300800,
    };
    static const char *const fractions[] = {".0", ".5", ".0005", ".9994", ".9995", ".99951", ".123456"};
    return text("%lld%s", below(2) ? PICK(edges) + between(-1, 1) * (below(2) ? 1 : 86400)
                                   : between(-40000000000, 260000000000),
                below(2) ? "" : PICK(fractions));
}

const char *times(void) {
    static const char *const years[] = {
        "0000", "0999", "1000", "1582", "1900", "1969", "1970", "2000", "2023", "2024", "9999", "-0001",
    };
    static const char *const days[] = {
        "01-01", "01-07", "02-28", "02-29", "02-30", "03-01", "04-31", "12-31", "12-32", "00-10",
        "13-01", "06-00", "6-1", "0:-01", "01.01", "01-1/", "0\xb1-01",
    };
    static const char *const clocks[] = {
        "00:00", "12:34", "00:00:00", "12:34:56", "12:59:59", "23:59:59", "23:59:59", "24:00:00",
        "23:60:00", "23:59:60", "1:02", "12", "12:3:", "12;34", "12:34:5", "12:34-56",
    };
    static const char *const fractions[] = {
        ".", ".0", ".5", ".001", ".999", ".9994", ".9995", ".9999", ".999999999", ".9999999999999999",
        ".0005", ".0006", ".007", ".123456", ".9985",
    };
    static const char *const gaps[] = {" ", " ", " ", "T", "T", "  ", "t", ""};
    static const char *const zones[] = {
        "Z", "Z", "z", " Z", "+01:00", "-14:30", " ", "~", "x", "+00:00", "-00:01", "+14:59", "+15:00",
        "-01:60", "+0100", " +01:00", "Z+01:00", "+01:00Z",
    };
    const char *year = below(2) ? PICK(years) : text("%04lld", between(0, 9999));
    const char *day = below(2) ? PICK(days) : text("%02lld-%02lld", between(1, 12), between(1, 31));
    const char *clock = text("%s%s%s", PICK(clocks), below(2) ? "" : PICK(fractions),
                             below(2) ? "" : PICK(zones));
    return as_text(below(20) == 0 ? clock
                   : below(4)     ? text("%s-%s%s%s", year, day, PICK(gaps), clock)
                                  : text("%s-%s", year, day));
}
/* clang-format on */

const char *anything(void) {
    static family *const all[] = {integers, counts,   unix_times, reals, numerals,
                                  words,    patterns, times,      blobs};
    return below(8) ? PICK(all)() : "NULL";
}

/* ---- What is usual ---- */

static const char *or_null(const char *literal) {
    return below(10) ? literal : "NULL";
}

const char *usual_integers(void) {
    return or_null(text("%lld", between(-1000, 1000) * (below(4) ? 1 : 1000003)));
}

const char *usual_counts(void) {
    return or_null(text("%lld", between(0, 12)));
}

const char *usual_unix_times(void) {
    return or_null(text("%lld%s", between(-2000000000, 4000000000), below(2) ? "" : ".123456"));
}

const char *usual_reals(void) {
    return or_null(text("%lld.%02lld", between(-1000, 1000), between(0, 99)));
}

const char *usual_words(void) {
    static const char *const pieces[] = {"a", "B", " ", "name", "é", "€", "12", "deadbeef"};
    return or_null(as_text(JOINED(pieces, 5)));
}

const char *usual_patterns(void) {
    static const char *const pieces[] = {"%", "_", "*", "?", "a", "b", "name", "[a-c]"};
    return or_null(as_text(JOINED(pieces, 4)));
}

const char *usual_times(void) {
    static const char *const formats[] = {"%Y-%m-%d",
                                          "%Y-%m-%d %H:%M",
                                          "%Y-%m-%d %H:%M:%S",
                                          "%Y-%m-%dT%H:%M:%SZ",
                                          "%Y-%m-%d %H:%M:%S.%j%j",
                                          "%Y-%m-%dT%H:%M:%S.%j+05:30",
                                          "%Y-%m-%d %H:%M+00:00",
                                          "%Y-%m-%d %H:%M-08:00"};
    return or_null(text("strftime(%Q, %lld, 'unixepoch')", PICK(formats), between(0, 4000000000)));
}
