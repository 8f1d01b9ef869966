/* A thread pool with a parallel loop, and the scratch memory that kernels borrow. */
#ifndef GW_POOL_C
#define GW_POOL_C
#include "platform.c"

typedef struct gw_pool gw_pool;

/* Handles items [begin, end) of a loop. `thread` is below the pool's thread count. */
typedef void gw_task(const void *context, int64_t begin, int64_t end, int thread);

/* A pool of `threads` threads, counting the caller. NULL when memory runs out. */
GW_API gw_pool *gw_pool_create(int threads);
/* A pool with scratch memory of its own and the worker threads of `owner`, for a run that goes on
 * beside others. A loop that finds the workers busy stays on the calling thread. */
GW_API gw_pool *gw_pool_share(const gw_pool *owner);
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

typedef struct gw_workers gw_workers;

typedef struct {
    _Alignas(GW_CACHE_LINE) atomic_intptr_t next; /* the first unclaimed item of its share */
    int64_t end;
    gw_workers *workers;
#if GW_THREADS
    gw_thread_handle handle;
#endif
} gw_thread;

/* Each thread starts on its own share of a loop, which keeps its cache warm from one loop to the
 * next, then takes what is left of the others'. The caller waits only for workers that have joined
 * the loop, so one that is asleep or has lost its core delays nobody. */
struct gw_workers {
    int threads, started; /* both count the caller */
    atomic_int process;   /* where the threads run; negated while they are being started */
#if GW_THREADS
    gw_monitor wake;
#endif

    _Alignas(GW_CACHE_LINE) atomic_bool busy; /* some pool's loop has the workers */

    _Alignas(GW_CACHE_LINE) atomic_uint loop; /* counts loops, and is odd while one is open */
    atomic_bool resting, stopping;
    atomic_int sleepers;
    gw_task *task;
    const void *context;
    int64_t chunk;

    _Alignas(GW_CACHE_LINE) atomic_int joined;
    gw_thread thread[];
};

struct gw_pool {
    int threads;
    atomic_bool out_of_memory;
    bool owns_workers;
    bool used_workers; /* since the last rest */
    gw_workers *workers;
    gw_buffer shared, scratch[];
};

#if GW_THREADS
static void gw_pause(int64_t spins) {
    if (spins >= GW_SPINS) gw_yield();
#if defined(__x86_64__) || defined(__i386__)
    __builtin_ia32_pause();
#elif defined(__aarch64__)
    __asm__ volatile("yield");
#endif
}

static void gw_drain_loop(gw_workers *workers, int thread) {
    for (int i = 0; i < workers->threads; i++) {
        gw_thread *share = &workers->thread[(thread + i) % workers->threads];
        int64_t begin;
        while ((begin = atomic_fetch_add(&share->next, workers->chunk)) < share->end)
            workers->task(workers->context, begin, gw_min(begin + workers->chunk, share->end),
                          thread);
    }
}

/* Wait until the loop counter has left `seen`, or the workers stop. */
static void gw_await_loop(gw_workers *workers, unsigned seen) {
    int64_t deadline = gw_nanoseconds() + GW_AWAKE_NANOSECONDS;
    for (int64_t spins = 0; !workers->resting; spins++) {
        if (workers->loop != seen) return;
        if (spins >= GW_SPINS && gw_nanoseconds() > deadline) break;
        gw_pause(spins);
    }
    gw_lock(&workers->wake);
    workers->sleepers++;
    while (workers->loop == seen && !workers->stopping) gw_wait(&workers->wake);
    workers->sleepers--;
    gw_unlock(&workers->wake);
}

static GW_THREAD_MAIN(gw_worker) {
    gw_thread *self = argument;
    gw_workers *workers = self->workers;
    while (!workers->stopping) {
        unsigned loop = workers->loop;
        if (loop % 2) {
            workers->joined++;
            if (workers->loop == loop) gw_drain_loop(workers, (int)(self - workers->thread));
            workers->joined--;
        }
        gw_await_loop(workers, loop);
    }
    return 0;
}

/* Workers do not survive fork(), whatever they held at that moment. */
static bool gw_was_forked(const gw_workers *workers) { return workers->process != gw_process(); }

static void gw_wake_workers(gw_workers *workers) {
    if (gw_was_forked(workers)) return;
    /* A worker that has the lock is between its last look at the counter and its sleep. */
    gw_lock(&workers->wake);
    gw_unlock(&workers->wake);
    gw_notify_all(&workers->wake);
}

/* Start the threads, unless this process has them. False while another thread is starting them. */
static bool gw_start_workers(gw_workers *workers) {
    int here = gw_process(), seen = workers->process;
    if (seen == here) return true;
    if (seen == -here || !atomic_compare_exchange_strong(&workers->process, &seen, -here))
        return false;
    gw_monitor_init(&workers->wake);
    workers->loop = 0;
    workers->sleepers = 0;
    workers->joined = 0;
    workers->busy = false;
    workers->resting = true;
    /* If the system refuses a thread, the others take its share of each loop. */
    for (workers->started = 1; workers->started < workers->threads; workers->started++) {
        gw_thread *worker = &workers->thread[workers->started];
        worker->workers = workers;
        if (!gw_thread_start(&worker->handle, gw_worker, worker)) break;
    }
    workers->process = here;
    return true;
}

static void gw_stop_workers(gw_workers *workers) {
    if (gw_was_forked(workers)) return;
    workers->resting = true;
    workers->stopping = true;
    gw_wake_workers(workers);
    for (int i = 1; i < workers->started; i++) gw_thread_join(workers->thread[i].handle);
    gw_monitor_destroy(&workers->wake);
}

/* Take the workers for one loop, if they are free. A run's first loop looks out for a fork. */
static bool gw_claim_workers(gw_pool *pool) {
    if (!pool->used_workers && !gw_start_workers(pool->workers)) return false;
    if (atomic_exchange(&pool->workers->busy, true)) return false;
    return pool->used_workers = true;
}

/* Run a loop on all threads, or return false. */
static bool gw_share_loop(gw_pool *pool, int64_t count, double cycles, gw_task *task,
                          const void *context) {
    /* The counters are words, which every CPU can add to atomically, and they run past the end. */
    if (count > INTPTR_MAX / 4 || !gw_claim_workers(pool)) return false;
    int threads = pool->threads;
    gw_workers *workers = pool->workers;
    workers->task = task;
    workers->context = context;
    workers->chunk = gw_max(count / (threads * GW_CHUNKS_PER_THREAD),
                            (int64_t)(GW_PARALLEL_CYCLES / 4 / cycles) + 1);
    for (int i = 0; i < threads; i++) {
        atomic_store_explicit(&workers->thread[i].next, gw_ceil_div(count * i, threads),
                              memory_order_relaxed);
        workers->thread[i].end = gw_ceil_div(count * (i + 1), threads);
    }
    if (workers->resting) workers->resting = false;
    workers->loop++;
    if (workers->sleepers) gw_wake_workers(workers);
    gw_drain_loop(workers, 0);
    workers->loop++;
    for (int64_t spins = 0; workers->joined; spins++) {
        if (spins == GW_SPINS && gw_was_forked(workers)) break;
        gw_pause(spins);
    }
    atomic_store_explicit(&workers->busy, false, memory_order_release);
    return true;
}

#else
#define gw_start_workers(workers) (void)0
#define gw_stop_workers(workers) (void)0
#define gw_share_loop(pool, count, cycles, task, context) false
#endif

static gw_pool *gw_pool_on(gw_workers *workers) {
    gw_pool *pool = calloc(1, sizeof *pool + (size_t)workers->threads * sizeof(gw_buffer));
    if (!pool) return NULL;
    pool->threads = workers->threads;
    pool->workers = workers;
    return pool;
}

GW_API gw_pool *gw_pool_create(int threads) {
    threads = GW_THREADS && threads > 1 ? threads : 1;
    int64_t bytes = (int64_t)sizeof(gw_workers) + threads * (int64_t)sizeof(gw_thread);
    gw_workers *workers = gw_alloc(bytes);
    if (!workers) return NULL;
    memset(workers, 0, (size_t)bytes);
    workers->threads = threads;
    gw_pool *pool = gw_pool_on(workers);
    if (!pool) {
        gw_free(workers);
        return NULL;
    }
    pool->owns_workers = true;
    gw_start_workers(workers);
    return pool;
}

GW_API gw_pool *gw_pool_share(const gw_pool *owner) { return gw_pool_on(owner->workers); }

GW_API void gw_pool_free(gw_pool *pool) {
    if (!pool) return;
    if (pool->owns_workers) {
        gw_stop_workers(pool->workers);
        gw_free(pool->workers);
    }
    for (int i = 0; i < pool->threads; i++) gw_free(pool->scratch[i].data);
    gw_free(pool->shared.data);
    free(pool);
}

GW_API void gw_parallel(gw_pool *pool, int64_t count, double cycles, gw_task *task,
                        const void *context) {
    if (count <= 0) return;
    bool small = count == 1 || cycles * (double)count < GW_PARALLEL_CYCLES;
    if (pool->threads == 1 || small || !gw_share_loop(pool, count, cycles, task, context))
        task(context, 0, count, 0);
}

GW_API void gw_pool_rest(gw_pool *pool) {
    if (pool->used_workers) pool->workers->resting = true;
    pool->used_workers = false;
}

static void *gw_reserve(gw_pool *pool, gw_buffer *buffer, int64_t bytes) {
    if (!buffer->data || buffer->bytes < bytes || (GW_EXACT_BUFFERS && buffer->bytes > bytes)) {
        gw_free(buffer->data);
        *buffer = (gw_buffer){gw_alloc(bytes), bytes};
        if (!buffer->data) pool->out_of_memory = true;
    }
    return buffer->data;
}

GW_API void *gw_thread_scratch(gw_pool *pool, int thread, int64_t bytes) {
    return gw_reserve(pool, &pool->scratch[thread], bytes);
}

GW_API void *gw_shared_scratch(gw_pool *pool, int64_t bytes) {
    return gw_reserve(pool, &pool->shared, bytes);
}

#endif
