/* Keeps from SQLite's log of errors those that gpumap brings about on purpose, as it finds out what
 * SQLite takes. */
#include "preload.h"

#include <stdarg.h>

typedef void log_callback(void *, int, const char *);

THREAD_LOCAL driver *current_driver;

static log_callback *programs_log; /* which is set before any thread uses SQLite */

static void on_message(void *argument, int code, const char *message) {
    const bool is_expected = code == SQLITE_ERROR || code == SQLITE_SCHEMA || code == SQLITE_AUTH ||
                             code == SQLITE_WARNING_AUTOINDEX || code == SQLITE_ROW ||
                             code == SQLITE_DONE;
    if (!is_expected || !current_driver || !gpumap->is_working(current_driver))
        programs_log(argument, code, message);
}

/* No option has more than three arguments, and each is passed as a pointer is. */
EXPORTED int sqlite3_config(int option, ...) {
    const sqlite_copy *sqlite = copy_for_caller(CALLER);
    va_list args;
    va_start(args, option);
    void *first = va_arg(args, void *), *second = va_arg(args, void *),
         *third = va_arg(args, void *);
    va_end(args);
    const bool is_log =
        option == SQLITE_CONFIG_LOG && first && sqlite->is_systems && !options.is_shell;
    const int code = sqlite->config(option, is_log ? (void *)on_message : first, second, third);
    if (is_log && code == SQLITE_OK)
        programs_log = (log_callback *)first;
    return code;
}
