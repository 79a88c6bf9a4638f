/* gpumap_rewrite. */
#include "functions.h"
#include "rewrite/rewrite.h"

void rewrite_function(sqlite3_context *context, int argc, sqlite3_value **argv) {
    (void)argc;
    call frame, *c = begin_function(&frame, context);
    gm_value sql = value_from(c, argv[0]);
    if (sql.kind != GM_TEXT && sql.kind != GM_NULL)
        fail(c, "gpumap_rewrite takes a statement as text");
    bool is_whole = sql.kind == GM_TEXT && strlen((const char *)sql.bytes) == sql.size;
    char *text = is_whole ? rewrite_text(c, (const char *)sql.bytes, NULL) : NULL;
    if (text)
        sqlite3_result_text(context, text, -1, sqlite3_free);
    else
        sqlite3_result_value(context, argv[0]);
    call_end_function(c, context);
}
