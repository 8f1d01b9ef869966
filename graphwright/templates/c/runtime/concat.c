/* Joins dense tensors along an inner axis, a block of rows at a time, so that each cache line of
 * the result is fetched once and not once for each part. */
#ifndef GW_CONCAT_C
#define GW_CONCAT_C
#include "pool.c"
#include "status.c"

typedef struct {
    const void *data;
    int64_t row_bytes;
} gw_part;

typedef struct {
    const gw_part *parts;
    int64_t count, row_bytes;
    char *y;
} gw_concat_job;

static void gw_concat_task(const void *context, int64_t begin, int64_t end, int thread) {
    const gw_concat_job *job = context;
    int64_t step = job->row_bytes, block = gw_ceil_div(8192, step);
    (void)thread;
    for (int64_t first = begin; first < end; first += block) {
        int64_t rows = gw_min(block, end - first);
        char *to = job->y + first * step;
        for (const gw_part *part = job->parts; part < job->parts + job->count; part++) {
            int64_t size = part->row_bytes;
            if (size == 0) continue;
            const char *from = (const char *)part->data + first * size;
            if (size == 4)
                for (int64_t i = 0; i < rows; i++) memcpy(to + i * step, from + i * 4, 4);
            else
                for (int64_t i = 0; i < rows; i++)
                    memcpy(to + i * step, from + i * size, (size_t)size);
            to += size;
        }
    }
}

GW_OUTLINE void gw_concat(gw_pool *pool, void *y, int64_t rows, int64_t count,
                          const gw_part *parts) {
    gw_concat_job job = {parts, count, 0, y};
    for (int64_t i = 0; i < count; i++) job.row_bytes += parts[i].row_bytes;
    if (job.row_bytes) gw_parallel(pool, rows, job.row_bytes / 8.0, gw_concat_task, &job);
}

#endif
