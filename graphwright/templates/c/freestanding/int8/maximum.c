/* A max pool. `flip` is 0x80 for int8, which orders its bytes as unsigned numbers. */
static void gw_max_pool_codes(const gw_image *image, uint8_t flip, const void *input, void *output) {
    uint8_t *y = output;
    for (int32_t pixel = 0; pixel < gw_result_pixels(image); pixel++) {
        gw_patch patch = gw_patch_at(image, input, pixel);
        int32_t rows = patch.rows.end - patch.rows.first;
        int32_t columns = patch.columns.end - patch.columns.first;
        for (int32_t c = 0; c < image->channels; c++) {
            int32_t most = 0;
            for (int32_t row = 0; row < rows; row++) {
                const uint8_t *x = patch.x + row * patch.row_step + c;
                for (int32_t i = 0; i < columns; i++) {
                    int32_t code = x[i * patch.column_step] ^ flip;
                    most = code > most ? code : most;
                }
            }
            *y++ = (uint8_t)(most ^ flip);
        }
    }
}
