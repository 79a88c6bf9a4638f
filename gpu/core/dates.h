/*
 * SQL's date functions, of ISO text and of Unix times, for the years 1000 to 9999. Versions differ
 * on days that a month does not have, which are declined. They also differ on how they round a
 * second's fraction, which the flags say.
 *
 * Each operation's last operand has the call's modifiers: a blob of gm_modifier words, or NULL.
 */
#ifndef GM_DATES_H
#define GM_DATES_H

#include "scalar.h"

/* The flags. */
enum {
    GM_FROM_UNIX_TIME = 1,
    GM_AS_IN_ISO = 2,         /* the format is GM_ISO_FORMAT, up to one of its fields */
    GM_ROUNDS_FRACTION = 4,   /* to the nearest millisecond, and not down; */
    GM_ROUNDS_INTO_SECOND = 8 /* even if that is in the next second */
};

typedef enum gm_modifier_kind {
    GM_START_OF_DAY,
    GM_START_OF_MONTH,
    GM_START_OF_YEAR,
    GM_ADD_SECONDS,
    GM_ADD_MONTHS,
    GM_NEXT_WEEKDAY,
} gm_modifier_kind;

GM_FN int64_t gm_modifier(gm_modifier_kind kind, int64_t amount) {
    return amount * 256 + kind;
}

#define GM_ISO_FORMAT "%Y-%m-%d %H:%M:%S"

enum { GM_DAY_SECONDS = 86400, GM_DAYS_TO_1970 = 719468 /* from 1 March of the year 0 */ };

#define GM_JULIAN_MS_TO_1970 210866760000000

typedef struct gm_moment {
    uint32_t year, month, day, hour, minute, second;
    uint32_t fraction, scale; /* of a second, as written; or with no scale, in milliseconds */
    bool is_as_written;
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

/* Since the start of 1970. A fraction goes through reals as it does in SQLite. */
GM_FN int64_t gm_milliseconds_of(const gm_context *x, const gm_moment *m) {
    const int64_t days = (int64_t)gm_day_number(m->year, m->month, m->day) - GM_DAYS_TO_1970;
    uint32_t in_minute = m->second * 1000 + m->fraction;
    if (m->scale) {
        const double half = x->flags & (GM_ROUNDS_FRACTION | GM_ROUNDS_INTO_SECOND) ? 0.5 : 0;
        in_minute = (uint32_t)((m->second + (double)m->fraction / m->scale) * 1000 + half);
        in_minute -= !(x->flags & GM_ROUNDS_INTO_SECOND) && in_minute / 1000 > m->second;
    }
    return (days * GM_DAY_SECONDS + (m->hour * 3600 + m->minute * 60)) * 1000 + in_minute;
}

/* The reverse of that. False if the year is out of range. */
GM_FN bool gm_set_moment(gm_moment *m, int64_t milliseconds) {
    if (milliseconds < -30610224000000 || milliseconds >= 253402300800000)
        return false;
    const uint64_t all = (uint64_t)(milliseconds + GM_DAYS_TO_1970 * 1000LL * GM_DAY_SECONDS);
    const uint64_t since = all / 1000;
    const uint32_t days = (uint32_t)(since / GM_DAY_SECONDS), in_day = since % GM_DAY_SECONDS;
    const uint32_t century = (4 * days + 3) / 146097, in_century = (4 * days + 3) % 146097 / 4;
    const uint32_t year = (4 * in_century + 3) / 1461, in_year = (4 * in_century + 3) % 1461 / 4;
    m->month = ((5 * in_year + 2) / 153 + 2) % 12 + 1;
    m->day = (5 * in_year + 2) % 153 / 5 + 1;
    m->year = 100 * century + year + (m->month <= 2);
    m->hour = in_day / 3600;
    m->minute = in_day / 60 % 60;
    m->second = in_day % 60;
    m->fraction = all % 1000;
    m->scale = 0;
    m->is_as_written = false;
    return true;
}

GM_FN bool gm_read_unix_time(gm_value seconds, gm_moment *m) {
    if (seconds.kind != GM_INTEGER && seconds.kind != GM_REAL)
        return false;
    const double julian = gm_real_of(seconds) * 1000 + GM_JULIAN_MS_TO_1970;
    return julian > 0 && julian < 1e15 &&
           gm_set_moment(m, (int64_t)(julian + 0.5) - GM_JULIAN_MS_TO_1970);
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

/* Takes `Z`, `+HH:MM` or `-HH:MM` off the end of a time of day, and gives its seconds east. */
GM_FN int32_t gm_take_zone(const uint8_t *p, uint32_t *size) {
    const uint64_t no_seconds = (uint64_t)(':' | '0' << 8 | '0' << 16) << 40;
    const uint8_t sign = *size > 6 ? p[*size - 6] : 0;
    uint32_t hours, minutes, seconds;
    if ((sign != '+' && sign != '-') ||
        !gm_read_pairs(gm_load(p + *size - 5, 5) | no_seconds, ':', &hours, &minutes, &seconds) ||
        hours > 14 || minutes > 59) {
        *size -= *size && p[*size - 1] == 'Z';
        return 0;
    }
    *size -= 6;
    return (sign == '+' ? 60 : -60) * (int32_t)(60 * hours + minutes);
}

/* `HH:MM`, then perhaps `:SS` with a fraction. It refuses the last millisecond of a day, which some
 * versions round into the next for only some of the fields. */
GM_FN bool gm_read_time_of_day(const uint8_t *p, uint32_t size, gm_moment *m) {
    const uint64_t no_seconds = (uint64_t)(':' | '0' << 8 | '0' << 16) << 40;
    if ((size != 5 && size < 8) ||
        !gm_read_pairs(size == 5 ? gm_load(p, 5) | no_seconds : gm_load(p, 8), ':', &m->hour,
                       &m->minute, &m->second))
        return false;
    if (size > 8 && (p[8] != '.' || size == 9 || size > 18))
        return false;
    for (uint32_t at = 9; at < size; at++) {
        if ((uint8_t)(p[at] - '0') > 9)
            return false;
        m->fraction = 10 * m->fraction + (p[at] - '0');
        m->scale = m->scale ? 10 * m->scale : 10;
    }
    return m->hour < 24 && m->minute < 60 && m->second < 60 &&
           (m->hour + m->minute + m->second < 23 + 59 + 59 ||
            1000ULL * m->fraction <= 999ULL * m->scale);
}

GM_FN bool gm_read_iso_time(const gm_context *x, gm_value text, gm_moment *m) {
    const uint8_t *p = text.bytes;
    if (text.kind != GM_TEXT || text.size < 10 || (uint8_t)(p[0] - '1') > 8 ||
        (uint8_t)(p[1] - '0') > 9 ||
        !gm_read_pairs(gm_load(p + 2, 8), '-', &m->year, &m->month, &m->day))
        return false;
    m->year += 1000 * (p[0] - '0') + 100 * (p[1] - '0');
    if (m->month - 1 >= 12 || m->day - 1 >= gm_days_in_month(m->year, m->month))
        return false;
    if (text.size == 10)
        return true;
    uint32_t size = text.size - 11;
    const int64_t east = gm_take_zone(p + 11, &size);
    return (p[10] == ' ' || p[10] == 'T') && gm_read_time_of_day(p + 11, size, m) &&
           (!east || gm_set_moment(m, gm_milliseconds_of(x, m) - 1000 * east));
}

/* From 0 for Sunday. */
GM_FN uint32_t gm_weekday(const gm_moment *m) {
    return (gm_day_number(m->year, m->month, m->day) + 3) % 7;
}

/* A day that a month does not have runs over into the next. False if the year is out of range. */
GM_FN bool gm_modify(const gm_context *x, gm_moment *m, int64_t modifier) {
    const uint32_t kind = modifier & 0xFF;
    const int64_t amount = modifier >> 8;
    if (kind <= GM_START_OF_YEAR) {
        const gm_moment start = {m->year, kind == GM_START_OF_YEAR ? 1 : m->month,
                                 kind == GM_START_OF_DAY ? m->day : 1};
        *m = start;
        return true;
    }
    if (kind == GM_ADD_MONTHS) {
        const int64_t months = 12 * m->year + m->month - 1 + amount;
        if (months < 12 * 1000LL || months >= 12 * 10000LL)
            return false;
        m->year = (uint32_t)months / 12;
        m->month = (uint32_t)months % 12 + 1;
    }
    const int64_t seconds = kind == GM_ADD_SECONDS ? amount
                            : kind == GM_NEXT_WEEKDAY
                                ? (amount + 7 - gm_weekday(m)) % 7 * GM_DAY_SECONDS
                                : 0;
    return gm_set_moment(m, gm_milliseconds_of(x, m) + 1000 * seconds);
}

/* Reads a value and applies the modifiers. False if the result is NULL, or it has declined. */
GM_FN bool gm_read_moment(gm_context *x, gm_value value, gm_value modifiers, gm_moment *m) {
    const gm_moment midnight = {0, 0, 0, 0, 0, 0, 0, 0, true};
    *m = midnight;
    if (value.kind == GM_NULL || (value.kind == GM_TEXT && !value.size))
        return false;
    bool is_known =
        x->flags & GM_FROM_UNIX_TIME ? gm_read_unix_time(value, m) : gm_read_iso_time(x, value, m);
    for (uint32_t at = 0; is_known && modifiers.kind == GM_BLOB && at < modifiers.size; at += 8)
        is_known = gm_modify(x, m, (int64_t)gm_load(modifiers.bytes + at, 8));
    if (!is_known)
        gm_decline(x);
    return is_known;
}

/* Writes one of strftime's fields, and returns its size; or 0 if it is not known here. */
GM_FN uint32_t gm_write_date_field(const gm_moment *m, uint8_t letter, uint8_t *to) {
    uint32_t number, size = 2;
    if (letter == 'j' || letter == 'w' || letter == 'W') {
        const uint32_t days = gm_day_number(m->year, m->month, m->day);
        const uint32_t in_year = days - gm_day_number(m->year, 1, 1);
        number = letter == 'j'   ? in_year + 1
                 : letter == 'w' ? gm_weekday(m)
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
    if (!gm_read_moment(x, a, c, &m))
        return gm_null();
    const uint32_t in_iso = b.size + 2;
    if (x->flags & GM_AS_IN_ISO && m.is_as_written &&
        (in_iso <= 10 ||
         (in_iso <= a.size && a.bytes[10] == ' ' && (in_iso < 19 || a.bytes[16] == ':'))))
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
    if (!gm_read_moment(x, a, b, &m))
        return gm_null();
    return gm_integer((gm_milliseconds_of(x, &m) + GM_JULIAN_MS_TO_1970) / 1000 -
                      GM_JULIAN_MS_TO_1970 / 1000);
}

GM_SCALAR(julian_day) {
    gm_moment m;
    if (!gm_read_moment(x, a, b, &m))
        return gm_null();
    return gm_real((double)(gm_milliseconds_of(x, &m) + GM_JULIAN_MS_TO_1970) /
                   (GM_DAY_SECONDS * 1e3));
}

#define GM_DATES(X) X(format_time, 3) X(unix_time, 2) X(julian_day, 2)

#endif
