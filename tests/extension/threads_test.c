/* Connections on several threads, each with gpumap's own workers. `make test-tsan` runs this. */
#include <pthread.h>

#include "support.h"

enum { THREADS = 4 };

static void make_file(void) {
    make_table("keys", "", 40000, "iif(i % 9, scramble(i % 30000), 'key' || i)", "i");
    make_table("probes", "", 40000, "scramble(i * 2)", "printf('%020d', i)");
    run("CREATE VIRTUAL TABLE m USING gpumap(k, v, content=keys);"
        "CREATE VIRTUAL TABLE s USING gpumap(k)");
}

static struct {
    const char *ours, *plain, *answer;
} questions[] = {
    {"SELECT gpumap_count('m', 'probes', 'k')",
     "SELECT count(*) FROM probes WHERE k IN (SELECT k FROM keys)"},
    {"SELECT sum(matches), sum(value) FROM gpumap_find('m', 'probes', 'k')",
     "SELECT sum(n), sum(first) FROM probes JOIN "
     "(SELECT k, count(*) AS n, min(v) AS first FROM keys GROUP BY k) USING (k)"},
    {"SELECT sum(value) FROM gpumap_running('m', 'v', 'sum')",
     "SELECT sum(t) FROM (SELECT sum(v) OVER (PARTITION BY k ORDER BY rowid) AS t FROM keys)"},
    {"SELECT gpumap_equal('m', 'keys', 'k'), gpumap_all('m', 'm', 'k')", "SELECT 1, 1"},
};

static void ask_questions(void) {
    for (int round = 0; round < scaled(2); round++) {
        run("SELECT gpumap_config('threads', 3), gpumap_unload('m')");
        EACH (question, questions)
            gives(question->answer, "%s", question->ours);
    }
}

static void *on_own_connection(void *index) {
    db = open_database("test.db");
    sqlite3_busy_timeout(db, 600000);
    ask_questions();
    for (int i = 0; i < 20; i++)
        gives("1", "INSERT INTO s VALUES ('%p %d'); SELECT gpumap_count('s', '[\"%p %d\"]')", index,
              i, index, i);
    close_database();
    forget_text();
    return NULL;
}

static void *on_shared_connection(void *connection) {
    db = connection;
    ask_questions();
    forget_text();
    return NULL;
}

/* cmocka cannot jump out of another thread, so a failure there aborts. */
static void run_threads(void *(*work)(void *), void *shared) {
    pthread_t threads[THREADS];
    make_file();
    EACH (question, questions)
        question->answer = rows("%s", question->plain);
    setenv("CMOCKA_TEST_ABORT", "1", true);
    EACH (thread, threads)
        assert_int_equal(pthread_create(thread, NULL, work, shared ? shared : thread), 0);
    EACH (thread, threads)
        pthread_join(*thread, NULL);
    unsetenv("CMOCKA_TEST_ABORT");
}

TEST(a_connection_for_each_thread) {
    run_threads(on_own_connection, NULL);
    gives(text("%d", THREADS * 20), "SELECT gpumap_load('s')");
}

TEST(one_connection_for_all) {
    run_threads(on_shared_connection, db);
}

SUITE(CASE(a_connection_for_each_thread), CASE(one_connection_for_all))
