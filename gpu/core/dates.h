/*
 * SQL's date functions, of ISO text and of Unix times, for the years 1000 to 9999. Versions differ
 * on days that a month does not have, and on how they round a second's fraction.
 */
#ifndef GM_DATES_H
#define GM_DATES_H

#include "scalar.h"

/* The flags. All but the last stand for modifiers. */
enum {
    GM_FROM_UNIX_TIME = 1,
    GM_START_OF_DAY = 2,
    GM_START_OF_MONTH = 4,
    GM_START_OF_YEAR = 8,
    GM_STARTS = GM_START_OF_DAY | GM_START_OF_MONTH | GM_START_OF_YEAR,
    GM_AS_IN_ISO = 16, /* the format is GM_ISO_FORMAT, up to one of its fields */
};

#define GM_ISO_FORMAT "%Y-%m-%d %H:%M:%S"

enum { GM_DAY_SECONDS = 86400, GM_DAYS_TO_1970 = 719468 /* from 1 March of the year 0 */ };

typedef struct gm_moment {
    uint32_t year, month, day, hour, minute, second;
    bool has_fraction, may_round_up; /* to the next second */
} gm_moment;

/* Since 1 March of the year 0. A year that starts then has its leap day last. */
GM_FN uint32_t gm_day_number(uint32_t year, uint32_t month, uint32_t day) {
    year -= month <= 2;
    return year * 365 + year / 4 - year / 100 + year / 400 + (153 * ((month + 9) % 12) + 2) / 5 +
           day - 1;
}

/* Long and short months alternate, and start again in August. */
GM_FN uint32_t gm_days_in_month(uint32_t year, uint32_t month) {
    return month != 2 ? 30 + (month + month / 8) % 2 : 28 + (year % (year % 100 ? 4 : 400) == 0);
}

GM_FN int64_t gm_unix_seconds(const gm_moment *m) {
    return ((int64_t)gm_day_number(m->year, m->month, m->day) - GM_DAYS_TO_1970) * GM_DAY_SECONDS +
           (m->hour * 3600 + m->minute * 60 + m->second);
}

GM_FN bool gm_read_unix_time(int64_t seconds, gm_moment *m) {
    if (seconds < -30610224000 || seconds > 253402300799)
        return false;
    const uint64_t since = (uint64_t)(seconds + (int64_t)GM_DAYS_TO_1970 * GM_DAY_SECONDS);
    const uint32_t days = (uint32_t)(since / GM_DAY_SECONDS), in_day = since % GM_DAY_SECONDS;
    const uint32_t century = (4 * days + 3) / 146097, in_century = (4 * days + 3) % 146097 / 4;
    const uint32_t year = (4 * in_century + 3) / 1461, in_year = (4 * in_century + 3) % 1461 / 4;
    m->month = ((5 * in_year + 2) / 153 + 2) % 12 + 1;
    m->day = (5 * in_year + 2) % 153 / 5 + 1;
    m->year = 100 * century + year + (m->month <= 2);
    m->hour = in_day / 3600;
    m->minute = in_day / 60 % 60;
    m->second = in_day % 60;
    return true;
}

/* Reads eight bytes that are three pairs of digits with a separator between, as `23:59:07` is. */
GM_FN bool gm_read_pairs(uint64_t word, uint8_t separator, uint32_t *first, uint32_t *second,
                         uint32_t *third) {
    const uint64_t between = 1ULL << 16 | 1ULL << 40, in_pairs = GM_EACH_BYTE(1) - between;
    const uint64_t digits = word ^ ('0' * in_pairs + separator * between);
    const uint64_t pairs = 10 * digits + (digits >> 8);
    *first = (uint8_t)pairs;
    *second = (uint8_t)(pairs >> 24);
    *third = (uint8_t)(pairs >> 48);
    return !((digits | (digits + GM_EACH_BYTE(0x7F) - 9 * in_pairs)) & GM_EACH_BYTE(0x80));
}

/* `HH:MM`, then perhaps `:SS` with a fraction, then perhaps `Z`. */
GM_FN bool gm_read_time_of_day(const uint8_t *p, uint32_t size, gm_moment *m) {
    const uint64_t no_seconds = (uint64_t)(':' | '0' << 8 | '0' << 16) << 40;
    size -= size && p[size - 1] == 'Z';
    if ((size != 5 && size < 8) ||
        !gm_read_pairs(size == 5 ? gm_load(p, 5) | no_seconds : gm_load(p, 8), ':', &m->hour,
                       &m->minute, &m->second))
        return false;
    if (size > 8 && (p[8] != '.' || size == 9 || size > 18))
        return false;
    for (uint32_t at = 9; at < size; at++) {
        if ((uint8_t)(p[at] - '0') > 9)
            return false;
        m->has_fraction |= p[at] != '0';
    }
    m->may_round_up = size > 12 && p[9] == '9' && p[10] == '9' && p[11] == '9';
    return m->hour < 24 && m->minute < 60 && m->second < 60;
}

GM_FN bool gm_read_iso_time(gm_value text, gm_moment *m) {
    const uint8_t *p = text.bytes;
    if (text.kind != GM_TEXT || text.size < 10 || (uint8_t)(p[0] - '1') > 8 ||
        (uint8_t)(p[1] - '0') > 9 ||
        !gm_read_pairs(gm_load(p + 2, 8), '-', &m->year, &m->month, &m->day))
        return false;
    m->year += 1000 * (p[0] - '0') + 100 * (p[1] - '0');
    if (m->month - 1 >= 12 || m->day - 1 >= gm_days_in_month(m->year, m->month))
        return false;
    return text.size == 10 ||
           ((p[10] == ' ' || p[10] == 'T') && gm_read_time_of_day(p + 11, text.size - 11, m));
}

/* Reads a value and applies the modifiers. False if the result is NULL, or it has declined. */
GM_FN bool gm_read_moment(gm_context *x, gm_value value, gm_moment *m) {
    const gm_moment midnight = {0, 0, 0, 0, 0, 0, false, false};
    *m = midnight;
    if (value.kind == GM_NULL)
        return false;
    const bool is_read = x->flags & GM_FROM_UNIX_TIME
                             ? value.kind == GM_INTEGER && gm_read_unix_time(value.integer, m)
                             : gm_read_iso_time(value, m);
    if (!is_read || (m->may_round_up && m->hour == 23 && m->minute == 59 && m->second == 59)) {
        gm_decline(x);
        return false;
    }
    if (x->flags & GM_STARTS) {
        m->hour = m->minute = m->second = 0;
        m->has_fraction = m->may_round_up = false;
        m->day = x->flags & (GM_START_OF_MONTH | GM_START_OF_YEAR) ? 1 : m->day;
        m->month = x->flags & GM_START_OF_YEAR ? 1 : m->month;
    }
    return true;
}

/* Writes one of strftime's fields, and returns its size; or 0 if it is not known here. */
GM_FN uint32_t gm_write_date_field(const gm_moment *m, uint8_t letter, uint8_t *to) {
    uint32_t number, size = 2;
    if (letter == 'j' || letter == 'w' || letter == 'W') {
        const uint32_t days = gm_day_number(m->year, m->month, m->day);
        const uint32_t in_year = days - gm_day_number(m->year, 1, 1);
        number = letter == 'j'   ? in_year + 1
                 : letter == 'w' ? (days + 3) % 7
                                 : (in_year + 7 - (days + 2) % 7) / 7;
        size = letter == 'j' ? 3 : letter == 'w' ? 1 : 2;
    } else if (letter == 'Y') {
        number = m->year;
        size = 4;
    } else {
        number = letter == 'm'   ? m->month
                 : letter == 'd' ? m->day
                 : letter == 'H' ? m->hour
                 : letter == 'M' ? m->minute
                 : letter == 'S' ? m->second
                                 : UINT32_MAX;
    }
    if (number == UINT32_MAX)
        return 0;
    for (uint32_t at = size; at--; number /= 10)
        to[at] = (uint8_t)('0' + number % 10);
    return size;
}

/* `b` is strftime's format. No field takes more than twice its room there, and of ISO's only the
 * year takes more than that room. */
GM_SCALAR(format_time) {
    gm_moment m;
    if (b.kind != GM_TEXT || !b.size)
        return gm_decline(x);
    if (!gm_read_moment(x, a, &m))
        return gm_null();
    const uint32_t in_iso = b.size + 2;
    if (x->flags == GM_AS_IN_ISO && (in_iso <= 10 || (in_iso <= a.size && a.bytes[10] == ' ')))
        return gm_bytes_value(GM_TEXT, a.bytes, in_iso);
    uint8_t *bytes = gm_take_bytes(x, 2ULL * b.size);
    if (!bytes)
        return gm_null();
    uint32_t size = 0;
    for (uint32_t at = 0, written; at < b.size; at++, size += written) {
        bytes[size] = b.bytes[at];
        written = b.bytes[at] != '%' ? b.bytes[at] != 0
                  : ++at < b.size    ? gm_write_date_field(&m, b.bytes[at], bytes + size)
                                     : 0;
        if (!written)
            return gm_decline(x);
    }
    return gm_bytes_value(GM_TEXT, bytes, size);
}

GM_SCALAR(unix_time) {
    gm_moment m;
    if (!gm_read_moment(x, a, &m))
        return gm_null();
    return m.may_round_up ? gm_decline(x) : gm_integer(gm_unix_seconds(&m));
}

GM_SCALAR(julian_day) {
    gm_moment m;
    if (!gm_read_moment(x, a, &m))
        return gm_null();
    const int64_t milliseconds = (gm_unix_seconds(&m) + 210866760000) * 1000;
    return m.has_fraction ? gm_decline(x) : gm_real((double)milliseconds / (GM_DAY_SECONDS * 1e3));
}

#define GM_DATES(X) X(format_time, 2) X(unix_time, 1) X(julian_day, 1)

#endif
