/* The GPU's health, and what gpumap leaves on a thread. CUDA starts once in a process and a sticky
 * error lasts as long, so each test runs in a child, and the parent never starts CUDA. */
#include <cuda.h>
#include <dlfcn.h>
#include <initializer_list>
#include <signal.h>
#include <stdio.h>
#include <sys/prctl.h>
#include <sys/wait.h>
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

int main() {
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
    };
    return cmocka_run_group_tests(tests, nullptr, nullptr);
}
