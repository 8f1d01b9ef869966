/* A window that slides along one axis of an image. Images have their channels last. */
typedef struct {
    int32_t size, results, taps, stride, dilation, before;
} gw_slide;

typedef struct {
    int32_t batch, channels;
    gw_slide down, across;
} gw_image;

/* The taps of a window from `first` to before `end` lie in the image, the first of them at `at`. */
typedef struct {
    int32_t first, end, at;
} gw_taps;

static inline gw_taps gw_taps_inside(const gw_slide *axis, int32_t result) {
    gw_taps taps = {0, axis->taps, result * axis->stride - axis->before};
    int32_t last = taps.at + (axis->taps - 1) * axis->dilation;
    for (; taps.first < taps.end && taps.at < 0; taps.first++) taps.at += axis->dilation;
    for (; taps.first < taps.end && last >= axis->size; taps.end--) last -= axis->dilation;
    if (taps.first == taps.end) taps.at = 0;
    return taps;
}

/* The part of an image that one window covers. `x` is its first pixel. */
typedef struct {
    const uint8_t *x;
    gw_taps rows, columns;
    int32_t row_step, column_step;
} gw_patch;

static inline int32_t gw_result_pixels(const gw_image *image) {
    return image->batch * image->down.results * image->across.results;
}

static gw_patch gw_patch_at(const gw_image *image, const uint8_t *x, int32_t pixel) {
    int32_t row = pixel / image->across.results, item = row / image->down.results;
    int32_t width = image->across.size * image->channels;
    gw_patch patch;
    patch.rows = gw_taps_inside(&image->down, row % image->down.results);
    patch.columns = gw_taps_inside(&image->across, pixel % image->across.results);
    patch.x = x + (item * image->down.size + patch.rows.at) * width;
    patch.x += patch.columns.at * image->channels;
    patch.row_step = image->down.dilation * width;
    patch.column_step = image->across.dilation * image->channels;
    return patch;
}
