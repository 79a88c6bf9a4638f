/* The gpumap command: runs the user's sqlite3 shell with gpumap-shell.so preloaded. That library
 * and gpumap.so are in the folder of this program, so what is on the PATH is a link to it. */
#include <dlfcn.h>
#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

enum {
    NOT_EXECUTABLE = 126, /* these two are the exit statuses that sh gives */
    NOT_FOUND = 127,
    SPARE_DESCRIPTOR = 100 /* above those that scripts take for themselves */
};

static const char OTHER_WAYS[] =
    "Set GPUMAP_SQLITE3 to a shell that is linked dynamically with SQLite, as Debian's and "
    "conda-forge's are. In any other shell or driver, load gpumap and use "
    "CREATE VIRTUAL TABLE temp.q USING gpumap_query(SELECT ...).";

static _Noreturn void give_up(const char *action, const char *name) {
    fprintf(stderr, "gpumap: cannot %s %s: %s\n", action, name, strerror(errno));
    exit(EXIT_FAILURE);
}

/* Returns a descriptor for the library, which the shell will inherit. */
static int open_library(void) {
    char program[PATH_MAX], library[PATH_MAX + sizeof ".so"];
    if (!realpath("/proc/self/exe", program))
        give_up("read", "/proc/self/exe");
    snprintf(library, sizeof library, "%s.so", program);
    int opened = open(library, O_RDONLY), moved = -1;
    if (opened < 0 || (moved = fcntl(opened, F_DUPFD, SPARE_DESCRIPTOR)) < 0)
        give_up("open", library);
    close(opened);
    return moved;
}

/* Sets LD_PRELOAD to the library and then `others`, which may be NULL. The library is named by its
 * descriptor, because the variable cannot hold a path with a space or a colon. */
static void preload(int library, const char *others) {
    char *list;
    if (asprintf(&list, "/proc/self/fd/%d%s%s", library, others ? ":" : "", others ? others : "") <
            0 ||
        setenv("LD_PRELOAD", list, 1))
        give_up("set", "LD_PRELOAD");
    free(list);
}

/* Tries the shell on an empty database. Nothing short of that tells whether the library reaches
 * it, as `sqlite3` may be a script that starts the real one. Exits if gpumap was reached and
 * refused, as it does a bad setting. */
static bool can_be_wrapped(void) {
    static const char trial[] = "exec \"${GPUMAP_SQLITE3:-sqlite3}\" -batch -init /dev/null "
                                ":memory: \"SELECT upper('wrapped'), gpumap_version()\" "
                                "</dev/null 2>&1";
    FILE *shell = popen(trial, "r"); /* NOLINT(cert-env33-c): the command is a constant. */
    if (!shell)
        give_up("run", "/bin/sh");
    char output[4096] = "";
    output[fread(output, 1, sizeof output - 1, shell)] = '\0';
    int status = pclose(shell);
    if (strstr(output, "WRAPPED"))
        return true;
    const char *refusal = strstr(output, "gpumap: ");
    if (refusal) {
        fprintf(stderr, "%.*s\n", (int)strcspn(refusal, "\n"), refusal);
        exit(EXIT_FAILURE);
    }
    /* Where there is no shell to wrap, exec gives the reason. */
    return WIFEXITED(status) &&
           (WEXITSTATUS(status) == NOT_FOUND || WEXITSTATUS(status) == NOT_EXECUTABLE);
}

int main(int argc, char **argv) {
    (void)argc;
    char *shell = getenv("GPUMAP_SQLITE3");
    if (!shell || !*shell)
        shell = "sqlite3";
    if (dlsym(RTLD_DEFAULT, "gpumap_is_preloaded")) {
        fprintf(stderr, "gpumap: %s leads back to this command. %s\n", shell, OTHER_WAYS);
        return EXIT_FAILURE;
    }

    const char *others = getenv("LD_PRELOAD");
    int library = open_library();
    preload(library, others);
    if (!can_be_wrapped()) {
        fprintf(stderr, "gpumap: cannot wrap %s, so it runs without gpumap. %s\n", shell,
                OTHER_WAYS);
        close(library);
        if (others ? setenv("LD_PRELOAD", others, 1) : unsetenv("LD_PRELOAD"))
            give_up("set", "LD_PRELOAD");
    }

    argv[0] = shell;
    execvp(shell, argv);
    int reason = errno;
    fprintf(stderr, "gpumap: cannot run %s: %s. %s\n", shell, strerror(reason), OTHER_WAYS);
    return reason == ENOENT ? NOT_FOUND : NOT_EXECUTABLE;
}
