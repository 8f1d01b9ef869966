#include "int8/codes.c"
#include "int8/divide.c"
#include "int8/window.c"
/* An average pool, or a sum or a mean over a run of axes. */
typedef struct {
    gw_image image;
    /* What divides each sum. If it is 0, that is the number of the window's taps in `counted`,
     * which is the image with as much of its padding as counts. */
    int32_t divisor;
    gw_slide counted[2];
    gw_source source;
    gw_scale scale;
    gw_target target;
} gw_code_average;

GW_KERNEL void gw_average_codes(const gw_code_average *p, const void *input, void *output) {
    const gw_image *image = &p->image;
    const gw_source source = p->source;
    uint8_t *y = output;
    for (int32_t pixel = 0; pixel < gw_result_pixels(image); pixel++) {
        gw_patch patch = gw_patch_at(image, input, pixel);
        int32_t rows = patch.rows.end - patch.rows.first;
        int32_t columns = patch.columns.end - patch.columns.first, divisor = p->divisor;
        if (divisor == 0) {
            int32_t width = image->across.results;
            gw_taps down = gw_taps_inside(&p->counted[0], pixel / width % image->down.results);
            gw_taps across = gw_taps_inside(&p->counted[1], pixel % width);
            divisor = (down.end - down.first) * (across.end - across.first);
        }
        for (int32_t c = 0; c < image->channels; c++) {
            int32_t sum = 0;
            for (int32_t row = 0; row < rows; row++) {
                const uint8_t *x = patch.x + row * patch.row_step + c;
                for (int32_t i = 0; i < columns; i++)
                    sum += gw_centred(x[i * patch.column_step], source);
            }
            *y++ = gw_code(gw_divide(sum, p->scale, divisor ? (uint32_t)divisor : 1), p->target);
        }
    }
}
