/* The Fourier transform of n complex numbers in x, which is overwritten, into y. `turns` holds
 * exp(-2 pi i k / n). Each pass splits off one prime factor of n. Returns where the result is. */
GW_KERNEL $item *gw_fourier_$name($item *x, $item *y, int n, const $item *turns) {
    for (int done = 1, factor = 2; done < n; done *= factor) {
        while (n / done % factor) factor++;
        const int part = n / factor, step = part / done;
        for (int i = 0; i < n; i++) {
            const int place = i % (done * factor), first = i / (done * factor) * done + i % done;
            $item real = x[2 * first], imaginary = x[2 * first + 1];
            for (int k = 1, turn = 0; k < factor; k++) {
                turn = (turn + place * step) % n;
                const $item *a = x + 2 * (first + k * part), *b = turns + 2 * turn;
                real += a[0] * b[0] - a[1] * b[1], imaginary += a[0] * b[1] + a[1] * b[0];
            }
            y[2 * i] = real, y[2 * i + 1] = imaginary;
        }
        $item *const spare = x;
        x = y, y = spare;
    }
    return x;
}
