/* A thread pool with a parallel loop, and the scratch memory that kernels borrow. */
#ifndef GW_POOL_C
#define GW_POOL_C
#include "base.c"

#include <pthread.h>
#include <sched.h>
#include <stdatomic.h>
#include <time.h>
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

#endif
