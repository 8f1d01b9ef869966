/* A thread pool with a parallel loop, and the scratch memory that kernels borrow. */
#ifndef GW_POOL_C
#define GW_POOL_C
#include "base.c"

#include <pthread.h>
#include <sched.h>
#include <stdatomic.h>
#include <unistd.h>

typedef struct gw_pool gw_pool;

/* Handles items [begin, end) of a loop. `thread` is below the pool's thread count. */
typedef void gw_task(const void *context, int64_t begin, int64_t end, int thread);

/* A pool of `threads` threads, counting the caller. NULL when memory runs out. */
GW_API gw_pool *gw_pool_create(int threads);
GW_API void gw_pool_free(gw_pool *pool);

/* Run `task` over [0, count) and wait for it. `cycles` is a rough cost of one item, and keeps small
 * loops on the calling thread. A task must not start a loop or a kernel on the same pool. */
GW_API void gw_parallel(gw_pool *pool, int64_t count, double cycles, gw_task *task,
                        const void *context);

/* Call when a run ends: the workers go to sleep instead of spinning for the next loop. */
GW_API void gw_pool_rest(gw_pool *pool);

/* Aligned scratch memory of one thread, or for all threads to share. It is valid until the next
 * request or kernel call. On failure these return NULL and set pool->out_of_memory. */
GW_API void *gw_thread_scratch(gw_pool *pool, int thread, int64_t bytes);
GW_API void *gw_shared_scratch(gw_pool *pool, int64_t bytes);

enum {
    GW_PARALLEL_CYCLES = 12000,   /* a cheaper loop is not worth sharing */
    GW_CHUNKS_PER_THREAD = 8,     /* pieces of a thread's share, which idle threads may take */
    GW_SPINS = 256,               /* waits before a thread offers its core to others */
    GW_AWAKE_NANOSECONDS = 500000 /* how long a worker waits for the next loop of a run */
};

typedef struct {
    void *data;
    int64_t bytes;
} gw_buffer;

typedef struct {
    _Alignas(GW_CACHE_LINE) atomic_llong next; /* the first unclaimed item of this thread's share */
    int64_t end;
    gw_buffer scratch;
    gw_pool *pool;
    pthread_t handle;
} gw_thread;

/* Each thread starts on its own share of a loop, which keeps its cache warm from one loop to the
 * next, then takes what is left of the others'. The caller waits only for workers that have joined
 * the loop, so one that is asleep or has lost its core delays nobody. */
struct gw_pool {
    int threads;
    atomic_bool out_of_memory;
    gw_buffer shared;
    pid_t process;
    pthread_mutex_t lock;
    pthread_cond_t wake;

    _Alignas(GW_CACHE_LINE) atomic_uint loop; /* counts loops, and is odd while one is open */
    atomic_bool resting, stopping;
    atomic_int sleepers;
    gw_task *task;
    const void *context;
    int64_t chunk;

    _Alignas(GW_CACHE_LINE) atomic_int joined;
    gw_thread thread[];
};

static void gw_pause(int64_t spins) {
    if (spins >= GW_SPINS) sched_yield();
#if defined(__x86_64__)
    __builtin_ia32_pause();
#elif defined(__aarch64__)
    __asm__ volatile("yield");
#endif
}

static void gw_drain_loop(gw_pool *pool, int thread) {
    for (int i = 0; i < pool->threads; i++) {
        gw_thread *share = &pool->thread[(thread + i) % pool->threads];
        int64_t begin;
        while ((begin = atomic_fetch_add(&share->next, pool->chunk)) < share->end)
            pool->task(pool->context, begin, gw_min(begin + pool->chunk, share->end), thread);
    }
}

/* Wait until the loop counter has left `seen`, or the pool stops. */
static void gw_await_loop(gw_pool *pool, unsigned seen) {
    int64_t deadline = gw_nanoseconds() + GW_AWAKE_NANOSECONDS;
    for (int64_t spins = 0; !pool->resting; spins++) {
        if (pool->loop != seen) return;
        if (spins >= GW_SPINS && gw_nanoseconds() > deadline) break;
        gw_pause(spins);
    }
    pthread_mutex_lock(&pool->lock);
    pool->sleepers++;
    while (pool->loop == seen && !pool->stopping) pthread_cond_wait(&pool->wake, &pool->lock);
    pool->sleepers--;
    pthread_mutex_unlock(&pool->lock);
}

static void *gw_worker(void *argument) {
    gw_thread *self = argument;
    gw_pool *pool = self->pool;
    while (!pool->stopping) {
        unsigned loop = pool->loop;
        if (loop % 2) {
            pool->joined++;
            if (pool->loop == loop) gw_drain_loop(pool, (int)(self - pool->thread));
            pool->joined--;
        }
        gw_await_loop(pool, loop);
    }
    return NULL;
}

/* Workers do not survive fork(), whatever they held at that moment. The caller then works alone. */
static bool gw_was_forked(const gw_pool *pool) { return pool->process != getpid(); }

static void gw_wake_workers(gw_pool *pool) {
    if (gw_was_forked(pool)) return;
    /* A worker that has the lock is between its last look at the counter and its sleep. */
    pthread_mutex_lock(&pool->lock);
    pthread_mutex_unlock(&pool->lock);
    pthread_cond_broadcast(&pool->wake);
}

GW_API gw_pool *gw_pool_create(int threads) {
    size_t bytes = sizeof(gw_pool) + (size_t)gw_max(threads, 1) * sizeof(gw_thread);
    gw_pool *pool = gw_alloc((int64_t)bytes);
    if (!pool) return NULL;
    memset(pool, 0, bytes);
    pool->process = getpid();
    pool->resting = true;
    pthread_mutex_init(&pool->lock, NULL);
    pthread_cond_init(&pool->wake, NULL);
    /* If the system refuses a thread, the pool makes do with those that it has. */
    for (pool->threads = 1; pool->threads < threads; pool->threads++) {
        gw_thread *worker = &pool->thread[pool->threads];
        worker->pool = pool;
        if (pthread_create(&worker->handle, NULL, gw_worker, worker)) break;
    }
    return pool;
}

GW_API void gw_pool_free(gw_pool *pool) {
    if (!pool) return;
    if (!gw_was_forked(pool)) {
        pool->resting = pool->stopping = true;
        gw_wake_workers(pool);
        for (int i = 1; i < pool->threads; i++) pthread_join(pool->thread[i].handle, NULL);
        pthread_mutex_destroy(&pool->lock);
        pthread_cond_destroy(&pool->wake);
    }
    for (int i = 0; i < pool->threads; i++) free(pool->thread[i].scratch.data);
    free(pool->shared.data);
    free(pool);
}

GW_API void gw_parallel(gw_pool *pool, int64_t count, double cycles, gw_task *task,
                        const void *context) {
    if (count <= 0) return;
    int threads = pool->threads;
    if (threads == 1 || count == 1 || cycles * (double)count < GW_PARALLEL_CYCLES) {
        task(context, 0, count, 0);
        return;
    }
    pool->task = task;
    pool->context = context;
    pool->chunk = gw_max(count / (threads * GW_CHUNKS_PER_THREAD),
                         (int64_t)(GW_PARALLEL_CYCLES / 4 / cycles) + 1);
    for (int i = 0; i < threads; i++) {
        atomic_store_explicit(&pool->thread[i].next, gw_ceil_div(count * i, threads),
                              memory_order_relaxed);
        pool->thread[i].end = gw_ceil_div(count * (i + 1), threads);
    }
    if (pool->resting) pool->resting = false;
    pool->loop++;
    if (pool->sleepers) gw_wake_workers(pool);
    gw_drain_loop(pool, 0);
    pool->loop++;
    for (int64_t spins = 0; pool->joined; spins++) {
        if (spins == GW_SPINS && gw_was_forked(pool)) break;
        gw_pause(spins);
    }
}

GW_API void gw_pool_rest(gw_pool *pool) { pool->resting = true; }

static void *gw_reserve(gw_pool *pool, gw_buffer *buffer, int64_t bytes) {
    if (!buffer->data || buffer->bytes < bytes || (GW_EXACT_BUFFERS && buffer->bytes > bytes)) {
        free(buffer->data);
        *buffer = (gw_buffer){gw_alloc(bytes), bytes};
        if (!buffer->data) pool->out_of_memory = true;
    }
    return buffer->data;
}

GW_API void *gw_thread_scratch(gw_pool *pool, int thread, int64_t bytes) {
    return gw_reserve(pool, &pool->thread[thread].scratch, bytes);
}

GW_API void *gw_shared_scratch(gw_pool *pool, int64_t bytes) {
    return gw_reserve(pool, &pool->shared, bytes);
}

#endif
