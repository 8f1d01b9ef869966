/* Gathering and scattering: indices are first checked and turned into offsets.
 *
 * The functions that find offsets take dense indices, and return NULL or the first index that is
 * out of range. */
#ifndef GW_INDEX_C
#define GW_INDEX_C
#include "pool.c"
#include "sizes.c"
#include "status.c"

/* Each of `count` tuples indexes the `depth` axes of `shape`, and gives an offset in chunks.
 * The tuples fall into `batches` equal groups, each with a tensor of its own. */
GW_OUTLINE const int64_t *gw_tuple_offsets(int64_t *offsets, const int64_t *indices, int64_t count,
                                           const int64_t *shape, int64_t depth, int64_t batches) {
    for (int64_t i = 0; i < count; i++) {
        offsets[i] = batches > 1 ? i / (count / batches) : 0;
        for (int64_t axis = 0; axis < depth; axis++, indices++) {
            int64_t position = gw_position(*indices, shape[axis]);
            if (position < 0) return indices;
            offsets[i] = offsets[i] * shape[axis] + position;
        }
    }
    return NULL;
}

/* Each index stands for the item of x at its own place, except along `axis`. */
GW_OUTLINE const int64_t *gw_element_offsets(int64_t *offsets, const int64_t *indices,
                                             const int64_t *shape, const gw_view *x, int64_t axis) {
    int64_t count = gw_product(shape, x->rank), place[GW_MAX_AXES] = {0}, offset = 0;
    for (int64_t i = 0; i < count; i++) {
        int64_t position = gw_position(indices[i], x->shape[axis]);
        if (position < 0) return indices + i;
        offsets[i] = offset + (position - place[axis]) * x->strides[axis];
        for (int64_t k = x->rank - 1; k >= 0; k--) {
            offset += x->strides[k];
            if (++place[k] < shape[k]) break;
            offset -= shape[k] * x->strides[k];
            place[k] = 0;
        }
    }
    return NULL;
}

typedef struct {
    const char *x;
    char *y;
    const int64_t *offsets;
    int64_t count, size, bytes;
} gw_take_job;

static void gw_take_task(const void *context, int64_t begin, int64_t end, int thread) {
    const gw_take_job job = *(const gw_take_job *)context;
    (void)thread;
    for (int64_t item = begin, row = begin / job.count, i = begin % job.count; item < end; item++) {
        const char *from = job.x + (row * job.size + job.offsets[i]) * job.bytes;
        if (job.bytes == 4) memcpy(job.y + item * 4, from, 4);
        else memcpy(job.y + item * job.bytes, from, (size_t)job.bytes);
        if (++i == job.count) i = 0, row++;
    }
}

/* From each of `rows` rows of `size` chunks of `bytes`, take the `count` chunks at `offsets`. */
GW_OUTLINE void gw_take(gw_pool *pool, const void *x, void *y, const int64_t *offsets,
                        int64_t count, int64_t rows, int64_t size, int64_t bytes) {
    gw_take_job job = {x, y, offsets, count, size, bytes};
    gw_parallel(pool, rows * count, 3 + (double)bytes / 8, gw_take_task, &job);
}

#endif
