/* Channels-last pooling. */
#ifndef GW_POOLING_C
#define GW_POOLING_C
#include "vector.c"
#include "window.c"

typedef struct {
    const float *x;
    float *y;
    int64_t channels;
    gw_window window;
    gw_extent extent;
    /* For averages: whether padding counts in the divisor, and the padding at the end of each
     * axis. What a window overhangs beyond that, in ceil mode, never counts. */
    bool count_include_pad;
    int64_t pad_end[GW_AXES];
} gw_pooling_args;

GW_API void gw_max_pool(gw_pool *pool, const gw_pooling_args *args);
GW_API void gw_average_pool(gw_pool *pool, const gw_pooling_args *args);

/* [batch, pixels, channels] to [batch, channels]. */
GW_API void gw_global_average_pool(gw_pool *pool, const float *x, float *y, int64_t batch,
                                   int64_t pixels, int64_t channels);

#endif
