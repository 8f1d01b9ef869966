/* The sum of x - centre, or of its squares. Adding in parts keeps the rounding small. */
static float gw_sum(const float *x, int length, float centre, int squares) {
    float total = 0;
    for (int i = 0; i < length;) {
        const int end = length - i < 128 ? length : i + 128;
        float part = 0;
        for (; i < end; i++) part += squares ? (x[i] - centre) * (x[i] - centre) : x[i] - centre;
        total += part;
    }
    return total;
}
