/* The GPU's health, and what gpumap leaves on a thread. CUDA starts once in a process and a sticky
 * error lasts as long, so each test runs in a child, and the parent never starts CUDA. */
#include <cuda.h>
#include <dlfcn.h>
#include <initializer_list>
#include <signal.h>
#include <sqlite3.h>
#include <stdio.h>
#include <string>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <thread>
#include <unistd.h>

#include "gpu/backend.h"
#include "gpu/map.h"

extern "C" {
#include "engine_support.h"
}

/* A function of the driver, which the suite does not link with so that it builds anywhere. */
#define QUOTE(name) #name
#define DRIVER(name) decltype (&name)(dlsym(dlopen("libcuda.so.1", RTLD_LAZY), QUOTE(name)))

/* Unlike cmocka's assertions, this says what failed from a child, and from any thread. */
#define REQUIRE(condition) require(condition, #condition, __LINE__)

enum { SKIPPED = 77, NUMBERS = 1000 };

static void require(bool holds, const char *condition, int line) {
    if (holds)
        return;
    fprintf(stderr, "# line %d: %s (status %d: %s)\n", line, condition, call.status,
            gm_ok(&call) ? "" : call.message);
    _exit(1);
}

static gm_device_info gpu_info() {
    gm_device_info info;
    gm_describe(GM_GPU, &info);
    return info;
}

static CUcontext current_context() {
    CUcontext context = nullptr;
    REQUIRE(DRIVER(cuCtxGetCurrent)(&context) == CUDA_SUCCESS);
    return context;
}

static const gm_queue *gpu() {
    return gm_queue_on(&call, GM_GPU);
}

/* Whether the call has a stream, or can get one. */
static bool reaches_gpu() {
    return gpu()->stream && gm_ok(&call);
}

/* Failure is sticky, so what follows one needs a call of its own. */
static void begin_call() {
    gm_call_leave_gpu(&call);
    gm_call_begin(&call, &caller);
}

static void queue_numbers(const gm_queue *on, gm_array numbers) {
    const gm_number_args args = {.numbers = numbers};
    GM_INVOKE(on, step, GM_STEP_number, &args, NUMBERS);
}

/* Whether a queue can allocate, run a kernel and hand back the right result. */
static bool works(const gm_queue *on) {
    gm_heap heap = {};
    gm_array numbers = gm_allocate_array(on, &heap, NUMBERS, true);
    queue_numbers(on, numbers);
    bool right = gm_ok(on->call) && gm_read_word(on, static_cast<uint64_t *>(numbers.data) +
                                                         NUMBERS - 1) == NUMBERS - 1;
    gm_heap_free(&heap);
    return right;
}

/* The thread uses the stream that the first thread made, and then makes one for a call of its own.
 */
static void works_on_threads_with_no_context() {
    gm_team(
        2,
        [](void *) {
            if (gettid() != getpid()) {
                REQUIRE(works(gpu()));
                REQUIRE(!current_context());
                gm_call own;
                gm_call_begin(&own, &caller);
                REQUIRE(works(gm_queue_on(&own, GM_GPU)));
                gm_call_leave_gpu(&own);
                REQUIRE(!current_context());
            }
        },
        nullptr);
}

static void a_thread_with_no_context_is_left_with_none() {
    REQUIRE(reaches_gpu() && works(gpu()));
    REQUIRE(!current_context());
    works_on_threads_with_no_context();
}

static void the_applications_context_stays_current() {
    CUcontext own;
    REQUIRE(DRIVER(cuInit)(0) == CUDA_SUCCESS);
#if CUDA_VERSION >= 13000
    REQUIRE(DRIVER(cuCtxCreate)(&own, nullptr, 0, 0) == CUDA_SUCCESS);
#else
    REQUIRE(DRIVER(cuCtxCreate)(&own, 0, 0) == CUDA_SUCCESS);
#endif
    REQUIRE(reaches_gpu() && works(gpu()));
    REQUIRE(current_context() == own);
    works_on_threads_with_no_context();
    REQUIRE(DRIVER(cuCtxDestroy)(own) == CUDA_SUCCESS);
    REQUIRE(works(gpu()));
}

static void a_second_gpu_makes_no_context_on_the_first() {
    int count, active;
    unsigned flags;
    REQUIRE(cudaGetDeviceCount(&count) == cudaSuccess);
    if (count < 2)
        _exit(SKIPPED);
    REQUIRE(cudaSetDevice(1) == cudaSuccess);
    REQUIRE(reaches_gpu());
    works_on_threads_with_no_context();
    REQUIRE(DRIVER(cuDevicePrimaryCtxGetState)(0, &flags, &active) == CUDA_SUCCESS);
    REQUIRE(!active);
}

/* Returns a process that holds all of the GPU's memory until it is killed. */
static pid_t fill_gpu() {
    int full[2];
    char byte;
    REQUIRE(!pipe(full));
    pid_t holder = fork();
    if (!holder) {
        prctl(PR_SET_PDEATHSIG, SIGKILL);
        void *data;
        for (size_t bytes = size_t(1) << 36; bytes >= 1 << 20; bytes /= 2)
            while (cudaMalloc(&data, bytes) == cudaSuccess)
                continue;
        REQUIRE(write(full[1], "", 1) == 1);
        pause();
    }
    close(full[1]);
    REQUIRE(holder > 0 && read(full[0], &byte, 1) == 1);
    return holder;
}

static void a_gpu_that_was_full_becomes_usable() {
    pid_t holder = fill_gpu();
    REQUIRE(!gpu_info().usable && !gm_started(GM_GPU));
    REQUIRE(*gpu_info().note);
    REQUIRE(!kill(holder, SIGKILL) && waitpid(holder, nullptr, 0) == holder);
    for (int tries = 0; tries < 300 && !gpu_info().usable; tries++)
        usleep(100000);
    REQUIRE(gpu_info().usable && gm_started(GM_GPU));
    REQUIRE(!*gpu_info().note);
    REQUIRE(reaches_gpu() && works(gpu()));
}

static void a_failed_allocation_is_forgotten() {
    gm_heap heap = {};
    REQUIRE(reaches_gpu());
    REQUIRE(!gm_allocate(gpu(), &heap, uint64_t(1) << 45) && call.status == GM_NO_GPU_MEMORY);
    begin_call();
    REQUIRE(gm_started(GM_GPU) && works(gpu()));
}

static void an_error_left_on_the_thread_is_not_ours() {
    void *data;
    REQUIRE(reaches_gpu());
    REQUIRE(cudaMalloc(&data, size_t(1) << 45) == cudaErrorMemoryAllocation);
    REQUIRE(cudaPeekAtLastError() == cudaErrorMemoryAllocation);
    REQUIRE(works(gpu()));
}

static void a_refused_call_leaves_the_gpu_usable() {
    REQUIRE(reaches_gpu());
    GM_INVOKE(gpu(), fill, nullptr, 0, 64);
    REQUIRE(call.status == GM_ERROR);
    begin_call();
    REQUIRE(gm_started(GM_GPU) && works(gpu()));
}

static void only_the_cpu_is_left() {
    REQUIRE(!gm_started(GM_GPU) && !gpu_info().usable);
    REQUIRE(strstr(gpu_info().note, "restarts"));
    REQUIRE(gm_free_bytes(GM_GPU) == 0);
    begin_call();
    REQUIRE(!reaches_gpu() && call.status == GM_GPU_FAILED);
    begin_call();
    REQUIRE(works(&call.host));
}

static void a_sticky_error_makes_the_gpu_unusable() {
    gm_heap heap = {};
    REQUIRE(reaches_gpu() && gm_allocate(gpu(), &heap, 64));
    queue_numbers(gpu(), {.data = reinterpret_cast<void *>(64), .wide = true});
    REQUIRE(!gm_wait(gpu()) && call.status == GM_GPU_FAILED);
    gm_heap_free(&heap);
    REQUIRE(caller.budgets[GM_GPU].used == 0);
    only_the_cpu_is_left();
}

static __global__ void store_kernel(int *place) {
    *place = 1;
}

/* The application shares the device's primary context with gpumap. */
static void fail_in_the_application() {
    REQUIRE(reaches_gpu() && works(gpu()));
    store_kernel<<<1, 1>>>(reinterpret_cast<int *>(64));
    REQUIRE(cudaDeviceSynchronize() == cudaErrorIllegalAddress);
}

static void the_applications_sticky_error_is_noticed_by_a_wait() {
    fail_in_the_application();
    REQUIRE(!gm_wait(gpu()) && call.status == GM_GPU_FAILED);
    only_the_cpu_is_left();
}

static void the_applications_sticky_error_is_noticed_by_an_allocation() {
    gm_heap heap = {};
    fail_in_the_application();
    REQUIRE(!gm_allocate(gpu(), &heap, 64 << 20));
    only_the_cpu_is_left();
}

/* ---- Beside an application. The library is loaded as it ships, with a runtime of its own ---- */

static std::string library;
static sqlite3 *db;

/* The integer in the last row, or -1 after an error. */
static int64_t answer(const char *sql) {
    int64_t last = 0;
    auto keep = [](void *to, int, char **values, char **) {
        *static_cast<int64_t *>(to) = values[0] ? atoll(values[0]) : 0;
        return 0;
    };
    if (!sqlite3_exec(db, sql, keep, &last, nullptr))
        return last;
    fprintf(stderr, "# %s: %s\n", sql, sqlite3_errmsg(db));
    return -1;
}

static void open_database() {
    unlink("application.db");
    REQUIRE(!sqlite3_open("application.db", &db) && !sqlite3_enable_load_extension(db, 1));
    REQUIRE(!sqlite3_load_extension(db, library.c_str(), "sqlite3_gpumap_init", nullptr));
    REQUIRE(answer("PRAGMA synchronous = OFF; CREATE TABLE probes(k INTEGER);"
                   "WITH n(i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM n WHERE i < 300000)"
                   "INSERT INTO probes SELECT i FROM n;"
                   "CREATE TABLE keys AS SELECT k, 1 AS v FROM probes WHERE k % 3 = 0;"
                   "CREATE VIRTUAL TABLE m USING gpumap(k, v, content=keys);"
                   "CREATE VIRTUAL TABLE s USING gpumap(k INTEGER);"
                   "INSERT INTO s SELECT k FROM keys LIMIT 1000;"
                   "SELECT gpumap_config('device', 'gpu'), gpumap_config('rewrite', 'always');"
                   "CREATE VIRTUAL TABLE temp.q USING gpumap_query("
                   "SELECT count(*) AS n FROM probes WHERE k IN (SELECT k FROM keys))") >= 0);
}

/* Three rounds leave maps and a resident column on the GPU, and something in each pool. */
static void answers_are_right() {
    for (int round = 0; round < 3; round++) {
        REQUIRE(answer("SELECT gpumap_count('m', 'probes', 'k')") == 100000);
        REQUIRE(answer("SELECT gpumap_count('s', 'probes', 'k')") == 1000);
        REQUIRE(answer("SELECT count(*) FROM gpumap_anti('m', 'probes', 'k')") == 200000);
        REQUIRE(answer("SELECT count(*) FROM gpumap_running('m', 'v', 'sum')") == 100000);
        REQUIRE(answer("SELECT n FROM q") == 100000);
    }
}

static bool map_is_on_gpu() {
    return answer("SELECT device = 'gpu' FROM gpumap_stats WHERE name = 'm'") == 1;
}

/* After a reset, the application is given the addresses that gpumap had. */
struct application_memory {
    static constexpr int blocks = 64, byte = 0x5A;
    static constexpr size_t bytes = 2 << 20;
    void *data[blocks];

    application_memory() {
        for (void *&block : data)
            REQUIRE(!cudaMalloc(&block, bytes) && !cudaMemset(block, byte, bytes));
        REQUIRE(!cudaDeviceSynchronize());
    }

    void is_neither_written_nor_freed() const {
        const std::string expected(bytes, byte);
        std::string copy(bytes, 0);
        for (void *block : data) {
            REQUIRE(!cudaMemcpy(copy.data(), block, bytes, cudaMemcpyDeviceToHost));
            REQUIRE(copy == expected && !cudaFree(block));
        }
    }
};

static void reset_device() {
    REQUIRE(!cudaSetDevice(0) && !cudaDeviceReset());
}

static void start_on_gpu() {
    open_database();
    answers_are_right();
    REQUIRE(map_is_on_gpu());
}

static void the_gpu_starts_again_after_each_reset() {
    start_on_gpu();
    for (int resets = 0; resets < 2; resets++) {
        reset_device();
        answers_are_right();
        REQUIRE(map_is_on_gpu());
    }
}

static void reset_and_go_on_under(const char *setting) {
    start_on_gpu();
    REQUIRE(answer(setting) >= 0);
    reset_device();
    const application_memory memory;
    answers_are_right();
    REQUIRE(!sqlite3_close(db));
    memory.is_neither_written_nor_freed();
}

static void what_a_reset_destroyed_is_not_used() {
    reset_and_go_on_under("SELECT gpumap_config('device', 'gpu')");
}

static void what_a_reset_destroyed_is_not_used_under_auto() {
    reset_and_go_on_under("SELECT gpumap_config('device', 'auto')");
}

static void what_a_reset_destroyed_is_not_freed() {
    start_on_gpu();
    reset_device();
    const application_memory memory;
    REQUIRE(!sqlite3_close(db));
    memory.is_neither_written_nor_freed();
}

/* Each row's count is a call of its own, and the statement keeps its map from one to the next. */
static void a_statement_that_a_reset_overtakes_is_right_or_says_so() {
    sqlite3_stmt *counts;
    start_on_gpu();
    REQUIRE(!sqlite3_prepare_v2(
        db, "SELECT gpumap_count('m', iif(k = 3, 'keys', 'probes'), 'k') FROM keys LIMIT 2", -1,
        &counts, nullptr));
    REQUIRE(sqlite3_step(counts) == SQLITE_ROW && sqlite3_column_int(counts, 0) == 100000);
    reset_device();
    const application_memory memory;
    REQUIRE(sqlite3_step(counts) == SQLITE_ROW ? sqlite3_column_int(counts, 0) == 100000
                                               : !!strstr(sqlite3_errmsg(db), "reset"));
    sqlite3_finalize(counts);
    answers_are_right();
    memory.is_neither_written_nor_freed();
}

/* The work is done between two nodes of a graph, which must then run. */
template <class Work> static void while_capturing(cudaStreamCaptureMode mode, Work work) {
    cudaStream_t stream;
    cudaGraph_t graph;
    cudaGraphExec_t runnable;
    int *places, stored[2] = {};
    REQUIRE(!cudaMalloc(&places, sizeof stored) && !cudaMemset(places, 0, sizeof stored));
    REQUIRE(!cudaStreamCreate(&stream) && !cudaStreamBeginCapture(stream, mode));
    store_kernel<<<1, 1, 0, stream>>>(places);
    work();
    store_kernel<<<1, 1, 0, stream>>>(places + 1);
    REQUIRE(!cudaStreamEndCapture(stream, &graph) && !cudaGraphInstantiate(&runnable, graph));
    REQUIRE(!cudaGraphLaunch(runnable, stream) && !cudaStreamSynchronize(stream));
    REQUIRE(!cudaMemcpy(stored, places, sizeof stored, cudaMemcpyDeviceToHost));
    REQUIRE(stored[0] == 1 && stored[1] == 1);
}

/* It starts CUDA, loads kernels, allocates, pins, and frees it all. */
static void whole_life() {
    start_on_gpu();
    REQUIRE(!sqlite3_close(db));
}

static void another_threads_capture_goes_on() {
    for (auto mode : {cudaStreamCaptureModeGlobal, cudaStreamCaptureModeThreadLocal})
        while_capturing(mode, [] { std::thread(whole_life).join(); });
}

static void the_calling_threads_capture_goes_on() {
    while_capturing(cudaStreamCaptureModeGlobal, whole_life);
    cudaStreamCaptureMode mode = cudaStreamCaptureModeGlobal;
    REQUIRE(!cudaThreadExchangeStreamCaptureMode(&mode) && mode == cudaStreamCaptureModeGlobal);
}

static void a_capture_outlasts_a_refused_call() {
    while_capturing(cudaStreamCaptureModeGlobal,
                    [] { std::thread(a_refused_call_leaves_the_gpu_usable).join(); });
}

/* The block is kept for reuse, which must wait for a kernel that another queue has on it. */
static __global__ void store_late_kernel(uint64_t *place) {
    for (long long start = clock64(); clock64() - start < 100000000;)
        continue;
    *place = 1;
}

static void a_block_is_not_reused_under_queued_work() {
    gm_heap heap = {};
    gm_call other;
    gm_call_begin(&other, &caller);
    REQUIRE(reaches_gpu() && gm_queue_on(&other, GM_GPU)->stream);
    auto *first = static_cast<uint64_t *>(gm_allocate(gpu(), &heap, 64));
    store_late_kernel<<<1, 1, 0, static_cast<cudaStream_t>(other.gpu.stream)>>>(first);
    REQUIRE(!cudaGetLastError());
    gm_heap_free(&heap);
    auto *second = static_cast<uint64_t *>(gm_allocate_zeros(gpu(), &heap, 64));
    REQUIRE(second == first && gm_wait(gpu()) && gm_wait(&other.gpu));
    REQUIRE(gm_read_word(gpu(), second) == 0 && gm_ok(&call));
}

template <void (*Test)()> static void in_child(void **) {
    assert_int_equal(fflush(nullptr), 0);
    pid_t child = fork();
    assert_true(child >= 0);
    if (!child) {
        /* cmocka's handlers would go on to the next test in the child. */
        for (int crash : {SIGSEGV, SIGBUS, SIGILL, SIGFPE})
            signal(crash, SIG_DFL);
        caller.threads = 4;
        begin_call();
        Test();
        _exit(0);
    }
    int status;
    assert_int_equal(waitpid(child, &status, 0), child);
    if (WIFEXITED(status) && WEXITSTATUS(status) == SKIPPED)
        skip();
    assert_int_equal(status, 0);
}

#define CHILD_TEST(test) (CMUnitTest{#test, in_child<test>})

/* An argument names a library to load in place of this build's. */
int main(int argc, char **argv) {
    const std::string program = argv[0];
    library = argc > 1 ? argv[1] : program.substr(0, program.rfind('/') + 1) + "../../gpumap.so";
    const CMUnitTest tests[] = {
        CHILD_TEST(a_thread_with_no_context_is_left_with_none),
        CHILD_TEST(the_applications_context_stays_current),
        CHILD_TEST(a_second_gpu_makes_no_context_on_the_first),
        CHILD_TEST(a_gpu_that_was_full_becomes_usable),
        CHILD_TEST(a_failed_allocation_is_forgotten),
        CHILD_TEST(an_error_left_on_the_thread_is_not_ours),
        CHILD_TEST(a_refused_call_leaves_the_gpu_usable),
        CHILD_TEST(a_sticky_error_makes_the_gpu_unusable),
        CHILD_TEST(the_applications_sticky_error_is_noticed_by_a_wait),
        CHILD_TEST(the_applications_sticky_error_is_noticed_by_an_allocation),
        CHILD_TEST(the_gpu_starts_again_after_each_reset),
        CHILD_TEST(what_a_reset_destroyed_is_not_used),
        CHILD_TEST(what_a_reset_destroyed_is_not_used_under_auto),
        CHILD_TEST(what_a_reset_destroyed_is_not_freed),
        CHILD_TEST(a_statement_that_a_reset_overtakes_is_right_or_says_so),
        CHILD_TEST(another_threads_capture_goes_on),
        CHILD_TEST(the_calling_threads_capture_goes_on),
        CHILD_TEST(a_capture_outlasts_a_refused_call),
        CHILD_TEST(a_block_is_not_reused_under_queued_work),
    };
    return cmocka_run_group_tests(tests, nullptr, nullptr);
}
