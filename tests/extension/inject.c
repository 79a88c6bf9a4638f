/* The hooks behind inject.h. tests.mk links gpumap's calls to the __wrap_ names here. */
#include "inject.h"

#include <errno.h>
#include <malloc.h>
#include <unistd.h>

#include "gpu/backend.h"

struct usage usage;
static fault plan;

void inject(fault planned) {
    plan = planned;
    usage.events = usage.bytes_read = usage.bytes_read_late = 0;
    usage.most_held = usage.held;
}

static bool reached(void) {
    return plan.at && usage.events >= plan.at;
}

bool withdraw(void) {
    bool result = reached();
    plan.at = 0;
    return result;
}

static bool fails(event happening) {
    if (happening != plan.event)
        return false;
    int64_t count = atomic_fetch_add(&usage.events, 1) + 1;
    if (!plan.at || count < plan.at || (count > plan.at && !plan.lasting))
        return false;
    if (plan.interrupted)
        sqlite3_interrupt(plan.interrupted);
    return !plan.interrupted;
}

static void hold(int64_t bytes) {
    int64_t held = atomic_fetch_add(&usage.held, bytes) + bytes, most = usage.most_held;
    while (held > most && !atomic_compare_exchange_weak(&usage.most_held, &most, held))
        continue;
}

/* ---- The C library ---- */

/* NOLINTBEGIN(bugprone-reserved-identifier,cert-dcl37-c,cert-dcl51-cpp) */
void *__real_realloc(void *data, size_t bytes);
int __real_posix_memalign(void **data, size_t alignment, size_t bytes);
void __real_free(void *data);
int __real_pthread_create(pthread_t *, const pthread_attr_t *, void *(*)(void *), void *);
extern const gm_backend __real_gm_host_backend, __real_gm_cuda_backend;
gm_backend __wrap_gm_host_backend, __wrap_gm_cuda_backend;

void *__wrap_realloc(void *data, size_t bytes) {
    int64_t before = (int64_t)malloc_usable_size(data);
    void *moved = fails(OWN_ALLOCATION) ? NULL : __real_realloc(data, bytes);
    if (moved)
        hold((int64_t)malloc_usable_size(moved) - before);
    return moved;
}

void *__wrap_malloc(size_t bytes) {
    return __wrap_realloc(NULL, bytes);
}

void *__wrap_calloc(size_t count, size_t size) {
    void *data = __wrap_malloc(count * size);
    if (data)
        explicit_bzero(data, count * size);
    return data;
}

int __wrap_posix_memalign(void **data, size_t alignment, size_t bytes) {
    int error = fails(OWN_ALLOCATION) ? ENOMEM : __real_posix_memalign(data, alignment, bytes);
    if (!error)
        hold((int64_t)malloc_usable_size(*data));
    return error;
}

void __wrap_free(void *data) {
    hold(-(int64_t)malloc_usable_size(data));
    __real_free(data);
}

int __wrap_pthread_create(pthread_t *thread, const pthread_attr_t *attributes,
                          void *(*start)(void *), void *argument) {
    return fails(THREAD_START) ? EAGAIN
                               : __real_pthread_create(thread, attributes, start, argument);
}

static const gm_backend *const real[GM_DEVICES] = {&__real_gm_host_backend,
                                                   &__real_gm_cuda_backend};
static gm_backend *const wrapped[GM_DEVICES] = {&__wrap_gm_host_backend, &__wrap_gm_cuda_backend};
/* NOLINTEND(bugprone-reserved-identifier,cert-dcl37-c,cert-dcl51-cpp) */

/* ---- The back ends ---- */

static bool goes_ahead(gm_call *call, gm_device device) {
    if ((plan.on_gpu && device != GM_GPU) || !fails(BACKEND_CALL))
        return true;
    gm_fail(call, plan.on_gpu ? GM_GPU_FAILED : GM_ERROR, "an injected fault");
    return false;
}

#define FALLIBLE(method, arguments, ...)                                                           \
    static void method(const gm_queue *queue, __VA_ARGS__) {                                       \
        if (goes_ahead(queue->call, queue->device))                                                \
            real[queue->device]->method arguments;                                                 \
    }
FALLIBLE(copy, (queue, to, from, bytes), void *to, const void *from, uint64_t bytes)
FALLIBLE(fill, (queue, to, byte, bytes), void *to, int byte, uint64_t bytes)
FALLIBLE(step, (queue, which, args, count), gm_step which, const void *args, uint64_t count)
FALLIBLE(run, (queue, pass), const gm_pass *pass)
FALLIBLE(pick, (queue, verdicts, count, picks), const uint8_t *verdicts, uint32_t count,
         uint32_t *picks)
FALLIBLE(measure, (queue, rows), const gm_copy *rows)
FALLIBLE(store, (queue, rows), const gm_copy *rows)
FALLIBLE(hashtable, (queue, table, call, s), const gm_hashtable *table, const gm_bulk *call,
         gm_scratch *s)
FALLIBLE(sort, (queue, work, first, end, s), gm_sort *work, int first, int end, gm_scratch *s)
FALLIBLE(break_ties, (queue, ties, s), const gm_ties *ties, gm_scratch *s)
FALLIBLE(scan, (queue, work, s), const gm_scan *work, gm_scratch *s)

static void finish(const gm_queue *queue) {
    real[queue->device]->wait(queue);
    goes_ahead(queue->call, queue->device);
}

static gm_buffer *take_host_buffer(gm_call *call) {
    return goes_ahead(call, GM_CPU) ? real[GM_CPU]->take_buffer(call) : NULL;
}

static gm_buffer *take_gpu_buffer(gm_call *call) {
    return goes_ahead(call, GM_GPU) ? real[GM_GPU]->take_buffer(call) : NULL;
}

static uint64_t pretended_bytes;

void pretend_free_bytes(uint64_t bytes) {
    enum { LONGER_THAN_AN_ANSWER_IS_USED_US = 60000 };
    pretended_bytes = bytes;
    usleep(LONGER_THAN_AN_ANSWER_IS_USED_US);
}

static uint64_t free_on_host(void) {
    return pretended_bytes ? pretended_bytes : real[GM_CPU]->free_bytes();
}

static void *allocate_on_gpu(uint64_t bytes) {
    void *data = fails(OWN_ALLOCATION) ? NULL : real[GM_GPU]->allocate(bytes);
    if (data)
        hold((int64_t)bytes);
    return data;
}

static void release_on_gpu(void *data, uint64_t bytes) {
    hold(-(int64_t)bytes);
    real[GM_GPU]->release(data, bytes);
}

/* ---- SQLite ---- */

static sqlite3_mem_methods memory;

static void *sqlite_malloc(int bytes) {
    return fails(SQLITE_ALLOCATION) ? NULL : memory.xMalloc(bytes);
}

static void *sqlite_realloc(void *data, int bytes) {
    return fails(SQLITE_ALLOCATION) ? NULL : memory.xRealloc(data, bytes);
}

static ssize_t read_at(int file, void *to, size_t bytes, off_t offset) {
    usage.bytes_read += (int64_t)bytes;
    usage.bytes_read_late += reached() ? (int64_t)bytes : 0;
    if (!fails(READ))
        return pread(file, to, bytes, offset);
    errno = EBADF; /* EIO would count as corruption, after which SQLite refuses to write */
    return -1;
}

__attribute__((constructor)) static void install(void) {
    for (int device = 0; device < GM_DEVICES; device++) {
        gm_backend *b = wrapped[device];
        *b = *real[device];
        b->copy = copy, b->fill = fill, b->step = step, b->run = run, b->pick = pick,
        b->measure = measure, b->store = store, b->hashtable = hashtable;
        b->sort = sort, b->break_ties = break_ties, b->scan = scan;
        b->wait = finish, b->take_buffer = device == GM_GPU ? take_gpu_buffer : take_host_buffer;
    }
    wrapped[GM_CPU]->free_bytes = free_on_host;
    wrapped[GM_GPU]->allocate = allocate_on_gpu;
    wrapped[GM_GPU]->release = release_on_gpu;

    sqlite3_config(SQLITE_CONFIG_GETMALLOC, &memory);
    sqlite3_mem_methods fallible = memory;
    fallible.xMalloc = sqlite_malloc;
    fallible.xRealloc = sqlite_realloc;
    sqlite3_config(SQLITE_CONFIG_MALLOC, &fallible);
    sqlite3_vfs *vfs = sqlite3_vfs_find("unix");
    vfs->xSetSystemCall(vfs, vfs->xGetSystemCall(vfs, "pread64") ? "pread64" : "pread",
                        (sqlite3_syscall_ptr)read_at);
}
