/* The geometry of a window that slides over channels-last images. */
#ifndef GW_WINDOW_C
#define GW_WINDOW_C
#include "pool.c"

/* Always three spatial axes. Images with fewer fill the leading ones with 1, and their pad with 0:
 * a 2-D kernel is {1, height, width}. */
enum { GW_AXES = 3 };

typedef struct {
    int64_t size[GW_AXES], stride[GW_AXES], dilation[GW_AXES];
} gw_window;

/* The sizes of one call. The padding at the end of an axis is whatever `output` needs. */
typedef struct {
    int64_t batch, input[GW_AXES], output[GW_AXES];
    int64_t pad[GW_AXES]; /* at the start of each axis */
} gw_extent;

/* The shape of a convolution's weights. Both channel counts cover all groups. */
typedef struct {
    int64_t in_channels, out_channels, groups;
    gw_window window;
} gw_filter;

#endif
