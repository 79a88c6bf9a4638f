/* See command.h. */
#include "command.h"

#include <fcntl.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

bool file_has_text(const char *path, const char *text, size_t most_bytes) {
    const int file = open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK);
    struct stat status;
    if (file < 0)
        return false;
    const size_t whole = fstat(file, &status) ? 0 : status.st_size;
    const size_t size = whole < most_bytes ? whole : most_bytes;
    void *bytes = mmap(NULL, size, PROT_READ, MAP_PRIVATE, file, 0);
    close(file);
    if (bytes == MAP_FAILED)
        return false;
    const bool has = memmem(bytes, size, text, strlen(text));
    munmap(bytes, size);
    return has;
}
