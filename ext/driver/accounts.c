/* Adds up the runs that --report and --verify tell of, in memory that the command shares. */
#include "driver.h"

#include "syntax/form.h"

enum { MOST_PROBES = 64 };

/* The literals of one that only stores them are data, as bound values are. */
static void keep_text(form_account *account, const char *sql, bool hides_literals) {
    char *out = account->sql;
    const char *cursor = sql;
    for (token t; hides_literals && (t = next_token(&cursor)).kind != TOKEN_END;)
        if (is_literal(t)) {
            sqlite3_snprintf((int)(account->sql + sizeof account->sql - out), out, "%.*s?",
                             (int)(t.text - sql), sql);
            out += strlen(out);
            sql = cursor;
        }
    sqlite3_snprintf((int)(account->sql + sizeof account->sql - out), out, "%s", sql);
}

form_account *account_for(accounts *all, const char *sql, bool may_gain) {
    const uint64_t form = digest_of_form(sql);
    for (int probe = 0; probe < MOST_PROBES; probe++) {
        const uint64_t place = 1 + (form + probe) % (MOST_ACCOUNTS - 1);
        form_account *account = &all->each[place];
        uint64_t found = all->forms[place];
        if (!found && atomic_compare_exchange_strong(&all->forms[place], &found, form))
            keep_text(account, sql, !may_gain);
        if (!found || found == form)
            return account;
    }
    return all->each;
}

/* An account has the reason for its slowest run. */
static void keep_reason_for(tracked *t, uint64_t ns) {
    form_account *account = t->account;
    char *reason = t->driver->reason;
    if (*reason && ns >= account->reason_ns) {
        account->reason_ns = ns;
        sqlite3_snprintf(sizeof account->reason, account->reason, "%s", reason);
    }
    *reason = '\0';
}

void keep_reason(tracked *t) {
    keep_reason_for(t, 0);
}

/* Under --verify a run counts as it would have been without. */
void account_for_run(tracked *t) {
    form_account *account = t->account;
    const bool is_rewritten = t->way != AS_GIVEN && t->work.has_run_rewritten_text;
    const uint64_t ns = as_ns(t->rewritten_ms + (is_rewritten ? 0 : t->given_ms));
    const unsigned devices = t->work.devices & TIMED_SQLITE ? 0 : t->work.devices;
    account->runs++;
    account->ns += ns;
    if (is_rewritten && devices)
        ++*(devices >> GM_GPU & 1 ? &account->gpu_runs : &account->cpu_runs);
    if (t->driver->steps > 1 && t->form && !*account->reason)
        sqlite3_snprintf(sizeof account->reason, account->reason,
                         "a callback runs it inside another statement");
    else if (t->driver->steps <= 1)
        keep_reason_for(t, ns);
}
