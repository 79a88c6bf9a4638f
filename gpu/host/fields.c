/* Reading the small text files of /proc and /sys. */
#include <limits.h>
#include <stdlib.h>

#include "host.h"

FILE *gm_open_in(const char *folder, const char *name) {
    char path[PATH_MAX];
    return snprintf(path, sizeof path, "%s/%s", folder, name) < PATH_MAX ? fopen(path, "re") : NULL;
}

const char *gm_read_text(const char *folder, const char *name, const char *label,
                         char line[GM_FIELD_BYTES]) {
    FILE *file = gm_open_in(folder, name);
    bool found = false;
    while (file && !found && fgets(line, GM_FIELD_BYTES, file))
        found = !strncmp(line, label, strlen(label));
    if (file)
        (void)fclose(file);
    if (!found)
        return "";
    line[strcspn(line, "\n")] = 0;
    return line + strlen(label);
}

uint64_t gm_read_number(const char *folder, const char *name, const char *label) {
    char line[GM_FIELD_BYTES], *end;
    const char *field = gm_read_text(folder, name, label, line);
    uint64_t number = strtoull(field, &end, 10);
    return end > field ? number : UINT64_MAX;
}
