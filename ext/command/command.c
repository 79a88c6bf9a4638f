/* The gpumap command: runs the sqlite3 shell, or any program, with gpumap-shell.so preloaded. That
 * library and gpumap.so are in the folder of this program, so what is on the PATH is a link to it.
 */
#include "command.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <signal.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#include "gpumap.h"
#include "summary.h"

enum {
    BAD_USAGE = 2,
    NOT_EXECUTABLE = 126, /* these two are the exit statuses that sh gives */
    NOT_FOUND = 127,
    SPARE_DESCRIPTOR = 100 /* above those that scripts take for themselves */
};

static const char USAGE[] =
    "usage: gpumap [--verify] [--report] [SQLITE3'S ARGUMENT...]\n"
    "       gpumap [--verify] [--report] --run PROGRAM [ARGUMENT...]\n"
    "\n"
    "gpumap runs SQLite's joins, groups, sums and top tens on a GPU or on all cores, with\n"
    "the same answers. By itself it starts your sqlite3 shell; -help lists that one's options.\n"
    "\n"
    "  --run      Run any program that uses the system's SQLite, and those that it starts.\n"
    "  --verify   Run each statement that gpumap would take both ways. The program gets\n"
    "             SQLite's result. At exit, print both times and any difference.\n"
    "  --report   At exit, print the statements that took longest, who ran each, and why.\n"
    "  --version  Print the versions of gpumap and of the shell.\n"
    "\n"
    "GPUMAP_DEVICE is auto, cpu or gpu. GPUMAP_SQLITE3 names another shell.\n";

typedef struct options {
    bool runs_program, verifies, reports;
} options;

static _Noreturn void give_up(const char *action, const char *name) {
    fprintf(stderr, "gpumap: cannot %s %s: %s\n", action, name, strerror(errno));
    exit(EXIT_FAILURE);
}

/* The text lasts as long as the process. */
static __attribute__((format(printf, 1, 2))) char *text_of(const char *format, ...) {
    char *text;
    va_list args;
    va_start(args, format);
    if (vasprintf(&text, format, args) < 0)
        give_up("allocate", "memory");
    va_end(args);
    return text;
}

/* A name for a file that is open, for as long as this process lasts. */
static char *name_of_descriptor(int descriptor) {
    return text_of("/proc/%d/fd/%d", (int)getpid(), descriptor);
}

/* ---- The program ---- */

/* The file that execvp would run, or NULL. */
static const char *find_program(const char *name) {
    if (strchr(name, '/'))
        return name;
    for (const char *folder = getenv("PATH"); folder; folder = strchr(folder, ':')) {
        folder += *folder == ':';
        const int size = (int)strcspn(folder, ":");
        char *path = text_of("%.*s%s%s", size, folder, size ? "/" : "", name);
        if (!access(path, X_OK))
            return path;
        free(path);
    }
    return NULL;
}

/* The build leaves a link to a shell beside this program, for a system that has none. That shell
 * finds its libraries by its own path, so it is not run through the link. can_be_wrapped takes it
 * from the environment. */
static char *choose_shell(const char *self) {
    char *named = getenv("GPUMAP_SQLITE3");
    if (named && *named)
        return named;
    const char *link = text_of("%.*ssqlite3", (int)(strrchr(self, '/') + 1 - self), self);
    char *beside = find_program("sqlite3") ? NULL : realpath(link, NULL);
    if (beside)
        putenv(text_of("GPUMAP_SQLITE3=%s", beside));
    return beside ? beside : "sqlite3";
}

static bool is_compiled(const char *path) {
    return file_has_text(path, "\177ELF", strlen("\177ELF"));
}

/* The preloaded library finds this out for itself when a file is locked. But it is not loaded into
 * a program that is linked statically, and so names no loader. */
static bool is_static_with_sqlite(const char *path) {
    enum { HEADER_BYTES = 4096 };
    return is_compiled(path) && !file_has_text(path, "/ld-", HEADER_BYTES) &&
           !needs_system_library(path) && file_has_text(path, "SQLite format 3", SIZE_MAX);
}

/* Nothing short of a try tells whether a script passes the library on to such a shell. A shell that
 * was reached and refused, as for a bad setting, will say so again. */
static bool can_be_wrapped(const char *path) {
    static const char trial[] = "exec \"${GPUMAP_SQLITE3:-sqlite3}\" -batch -init /dev/null "
                                ":memory: \"SELECT 'gpumap' || ': ', gpumap_version()\" "
                                "</dev/null 2>&1";
    if (is_compiled(path))
        return needs_system_library(path) || !file_has_text(path, "SQLite format 3", SIZE_MAX);
    FILE *shell = popen(trial, "r"); /* NOLINT(cert-env33-c): the command is a constant. */
    if (!shell)
        give_up("run", "/bin/sh");
    char output[4096] = "";
    output[fread(output, 1, sizeof output - 1, shell)] = '\0';
    pclose(shell);
    return strstr(output, "gpumap: ") || access(path, X_OK);
}

/* LD_PRELOAD cannot hold a path with a space or a colon, so such a one is named by a descriptor. */
static void preload(const char *self, const char *others) {
    const char *library = text_of("%s.so", self);
    if (access(library, R_OK))
        give_up("open", library);
    if (strpbrk(library, " :")) {
        const int opened = open(library, O_RDONLY | O_CLOEXEC);
        library = name_of_descriptor(fcntl(opened, F_DUPFD, SPARE_DESCRIPTOR));
    }
    putenv(text_of("LD_PRELOAD=%s%s%s", library, others ? ":" : "", others ? others : ""));
}

static int execute(char **arguments, const options *o) {
    execvp(*arguments, arguments);
    const int reason = errno;
    fprintf(stderr, "gpumap: cannot run %s: %s%s\n", *arguments, strerror(reason),
            o->runs_program ? ""
                            : ". Install it, or set GPUMAP_SQLITE3 to a shell; or in any driver, "
                              "load gpumap and use gpumap_query.");
    return reason == ENOENT ? NOT_FOUND : NOT_EXECUTABLE;
}

/* ---- Waiting for it, to tell of its statements ---- */

static accounts *share_accounts(const options *o) {
    const int file = memfd_create("gpumap", MFD_CLOEXEC);
    accounts *all = file < 0 || ftruncate(file, sizeof *all)
                        ? MAP_FAILED
                        : mmap(NULL, sizeof *all, PROT_READ | PROT_WRITE, MAP_SHARED, file, 0);
    if (all == MAP_FAILED)
        give_up("share", "memory with the program");
    all->verifies = o->verifies;
    putenv(text_of(ACCOUNTS_VARIABLE "=%s", name_of_descriptor(file)));
    return all;
}

/* It passes on the signals that are sent to it. The terminal's go to both already. */
static int wait_for(pid_t child, const sigset_t *signals) {
    int status = 0;
    for (siginfo_t sent; !waitpid(child, &status, WNOHANG);)
        if (sigwaitinfo(signals, &sent) > 0 && sent.si_signo != SIGCHLD &&
            sent.si_code != SI_KERNEL)
            kill(child, sent.si_signo);
    return status;
}

/* The command ends as the program did. */
static int execute_and_tell(char **arguments, const options *o) {
    static const int for_job_control[] = {SIGTSTP, SIGTTIN, SIGTTOU, SIGCONT};
    accounts *all = share_accounts(o);
    sigset_t signals, before;
    sigfillset(&signals);
    for (size_t i = 0; i < sizeof for_job_control / sizeof *for_job_control; i++)
        sigdelset(&signals, for_job_control[i]);
    sigprocmask(SIG_BLOCK, &signals, &before);
    const sighandler_t on_child = signal(SIGCHLD, SIG_DFL);
    const pid_t child = fork();
    if (child < 0)
        give_up("run", *arguments);
    if (!child) {
        prctl(PR_SET_PDEATHSIG, SIGKILL);
        signal(SIGCHLD, on_child);
        sigprocmask(SIG_SETMASK, &before, NULL);
        _exit(execute(arguments, o));
    }
    close(STDIN_FILENO);
    close(STDOUT_FILENO);
    const int status = wait_for(child, &signals);
    if (WIFSIGNALED(status) || WEXITSTATUS(status) < NOT_EXECUTABLE || all->connections)
        print_summary(all, o->reports);
    if (WIFSIGNALED(status)) {
        signal(WTERMSIG(status), SIG_DFL);
        sigprocmask(SIG_UNBLOCK, &signals, NULL);
        raise(WTERMSIG(status));
    }
    return WEXITSTATUS(status);
}

/* ---- Starting ---- */

/* Returns the arguments that follow them. */
static char **take_options(char **rest, options *o) {
    for (; *rest; rest++) {
        bool *flag = !strcmp(*rest, "--run")      ? &o->runs_program
                     : !strcmp(*rest, "--verify") ? &o->verifies
                     : !strcmp(*rest, "--report") ? &o->reports
                                                  : NULL;
        if (!flag)
            break;
        *flag = true;
    }
    return rest + (o->runs_program && *rest && !strcmp(*rest, "--"));
}

static int start(int argc, char **argv) {
    options o = {0};
    char **arguments = take_options(argv + (argc > 0), &o), self[PATH_MAX];
    const char *first = *arguments ? *arguments : "";
    if (!strcmp(first, "--help") || (o.runs_program && !*first)) {
        fputs(USAGE, *first ? stdout : stderr);
        return *first ? EXIT_SUCCESS : BAD_USAGE;
    }
    if (!realpath("/proc/self/exe", self))
        give_up("read", "/proc/self/exe");
    if (!o.runs_program)
        *--arguments = choose_shell(self);
    if (!o.runs_program && !strcmp(first, "--version")) {
        dprintf(STDOUT_FILENO, "gpumap " GPUMAP_VERSION "\n");
        return find_program(*arguments) ? execute(arguments, &o) : EXIT_SUCCESS;
    }
    if (!o.runs_program && (o.verifies || o.reports) && *first && access(first, F_OK) &&
        !strchr(first, '/') && find_program(first)) {
        fprintf(stderr, "gpumap: to run %s, put --run before it. For a new database, write ./%s\n",
                first, first);
        return BAD_USAGE;
    }
    if (!o.runs_program && getenv(SHELL_VARIABLE)) {
        fprintf(stderr, "gpumap: %s leads back to this command. Set GPUMAP_SQLITE3 to a shell.\n",
                *arguments);
        return EXIT_FAILURE;
    }
    const char *path = find_program(*arguments), *others = getenv("LD_PRELOAD");
    preload(self, others);
    if (o.runs_program && path && is_static_with_sqlite(path))
        fprintf(stderr, HAS_OWN_SQLITE, *arguments);
    if (!o.runs_program)
        putenv(SHELL_VARIABLE "=1");
    if (!o.runs_program && path && !can_be_wrapped(path)) {
        fprintf(stderr,
                "gpumap: cannot wrap %s, so it runs without gpumap. Set GPUMAP_SQLITE3 to a shell "
                "that is linked dynamically with SQLite; or load gpumap, and use gpumap_query.\n",
                *arguments);
        unsetenv(SHELL_VARIABLE);
        if (others ? setenv("LD_PRELOAD", others, 1) : unsetenv("LD_PRELOAD"))
            give_up("set", "LD_PRELOAD");
        return execute(arguments, &o);
    }
    return o.verifies || o.reports ? execute_and_tell(arguments, &o) : execute(arguments, &o);
}

/* Its texts are never freed. A leak checker would run at exit, and replace the program's status. */
int main(int argc, char **argv) {
    const int status = start(argc, argv);
    fflush(NULL);
    _exit(status);
}
