/* Walks strided tensors of one shape in step, tile by tile, on all threads. */
#ifndef GW_MAP_C
#define GW_MAP_C
#include "pool.c"
#include "sizes.c"
#include "status.c"

enum { GW_MAX_OPERANDS = 16, GW_TILE_ITEMS = 4096 };

/* Operand k has its item (row, i) at index row * down[k] + i * step[k] from data[k]. */
typedef struct {
    int64_t rows, count;
    char *data[GW_MAX_OPERANDS];
    int64_t down[GW_MAX_OPERANDS], step[GW_MAX_OPERANDS];
} gw_patch;

typedef void gw_patch_function(const gw_patch *patch);

typedef struct {
    gw_patch_function *function;
    gw_view *const *views;
    int64_t operands, rows, columns, height, width, bands, strips;
} gw_map_job;

/* Short rows leave lanes idle, so several are joined into one of at least GW_JOINED_ITEMS. */
enum { GW_JOINED_ITEMS = 256, GW_JOINED_BYTES = 8192, GW_WIDEST_LANES = 16 };

/* Run a patch in joined rows, if each operand is dense, one item, or one row that is repeated. */
static bool gw_map_joined(const gw_map_job *job, const gw_patch *patch) {
    const int64_t count = patch->count;
    if (count >= GW_JOINED_ITEMS || patch->rows * count < 4 * GW_JOINED_ITEMS) return false;
    int64_t times = 1, used = 0;
    while (times * count < GW_JOINED_ITEMS || times * count % GW_WIDEST_LANES) times *= 2;
    _Alignas(GW_CACHE_LINE) char repeats[GW_JOINED_BYTES];
    gw_patch joined = *patch;
    for (int64_t k = 0; k < job->operands; k++) {
        joined.down[k] *= times;
        if (patch->down[k] == patch->step[k] * count) continue;
        int64_t row = count * job->views[k]->item_size;
        if (patch->down[k] || patch->step[k] != 1 || used + times * row > GW_JOINED_BYTES)
            return false;
        joined.data[k] = memcpy(repeats + used, patch->data[k], (size_t)row);
        for (int64_t done = row; done < times * row; done *= 2)
            memcpy(joined.data[k] + done, joined.data[k], (size_t)done);
        used += times * row;
    }
    joined.rows = patch->rows / times;
    joined.count = times * count;
    job->function(&joined);
    if (patch->rows % times == 0) return true;
    for (int64_t k = 0; k < job->operands; k++)
        joined.data[k] += joined.rows * joined.down[k] * job->views[k]->item_size;
    joined.rows = 1;
    joined.count = patch->rows % times * count;
    job->function(&joined);
    return true;
}

static void gw_map_task(const void *context, int64_t begin, int64_t end, int thread) {
    const gw_map_job *job = context;
    const int64_t *shape = job->views[0]->shape, rank = job->views[0]->rank;
    gw_patch patch;
    (void)thread;
    for (int64_t k = 0; k < job->operands; k++) {
        patch.down[k] = rank > 1 ? job->views[k]->strides[rank - 2] : 0;
        patch.step[k] = job->views[k]->strides[rank - 1];
    }
    for (int64_t tile = begin; tile < end; tile++) {
        int64_t column = tile % job->strips * job->width;
        int64_t row = tile / job->strips % job->bands * job->height;
        int64_t outer = tile / job->strips / job->bands, index[GW_MAX_AXES];
        for (int64_t axis = rank - 3; axis >= 0; outer /= shape[axis--])
            index[axis] = outer % shape[axis];
        for (int64_t k = 0; k < job->operands; k++) {
            const gw_view *view = job->views[k];
            int64_t at = row * patch.down[k] + column * patch.step[k];
            for (int64_t axis = 0; axis < rank - 2; axis++) at += index[axis] * view->strides[axis];
            patch.data[k] = view->data + at * view->item_size;
        }
        patch.rows = gw_min(job->height, job->rows - row);
        patch.count = gw_min(job->width, job->columns - column);
        if (!gw_map_joined(job, &patch)) job->function(&patch);
    }
}

/* The views have at least one axis. `cycles` is the cost of an item, and `width` limits a tile. */
GW_OUTLINE void gw_map(gw_pool *pool, gw_patch_function *function, double cycles, int64_t width,
                       int64_t operands, gw_view *const *views) {
    const int64_t *shape = views[0]->shape, rank = views[0]->rank;
    if (gw_product(shape, rank) <= 0) return;
    gw_map_job job = {.function = function, .views = views, .operands = operands};
    job.rows = rank > 1 ? shape[rank - 2] : 1;
    job.columns = shape[rank - 1];
    job.width = gw_min(job.columns, width);
    job.height = gw_min(job.rows, GW_TILE_ITEMS / job.width);
    job.bands = gw_ceil_div(job.rows, job.height);
    job.strips = gw_ceil_div(job.columns, job.width);
    gw_parallel(pool, gw_product(shape, rank - 2) * job.bands * job.strips,
                cycles * (double)(job.width * job.height), gw_map_task, &job);
}

#endif
