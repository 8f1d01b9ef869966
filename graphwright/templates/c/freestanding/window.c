/* How a window slides along one axis. */
typedef struct {
    int in, out, taps, stride, dilation, pad, pad_end;
} gw_axis;

/* A convolution or a pool on channels-last images. Its axes are depth, height and width. */
typedef struct {
    int batch, in_channels, out_channels, groups;
    gw_axis axes[3];
} gw_window;

/* The taps from `first` to before `end` fall inside the image, and tap 0 falls on `origin`. */
typedef struct {
    int origin, first, end;
} gw_span;

static inline gw_span gw_span_at(const gw_axis *axis, int place) {
    gw_span span = {place * axis->stride - axis->pad, 0, axis->taps};
    const int dilation = axis->dilation;
    if (span.origin < 0) span.first = (dilation - 1 - span.origin) / dilation;
    if (span.origin + (axis->taps - 1) * dilation >= axis->in)
        span.end = (axis->in - span.origin + dilation - 1) / dilation;
    return span;
}

/* How many places from `place` on have the same taps inside the image as it has. */
static inline int gw_run_at(const gw_axis *axis, int place, gw_span span) {
    if (span.first > 0 || span.end < axis->taps) return 1;
    const int room = axis->in - 1 - span.origin - (axis->taps - 1) * axis->dilation;
    const int run = room / axis->stride + 1;
    return run < axis->out - place ? run : axis->out - place;
}

/* The row of the input that taps i and j of the outer axes fall on. */
static inline int gw_row_at(const gw_window *p, int image, gw_span deep, int i, gw_span high,
                            int j) {
    const int plane = image * p->axes[0].in + deep.origin + i * p->axes[0].dilation;
    return plane * p->axes[1].in + high.origin + j * p->axes[1].dilation;
}
