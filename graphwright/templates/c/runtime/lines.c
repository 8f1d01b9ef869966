/* What the functions that work along one axis share. */
#ifndef GW_LINES_C
#define GW_LINES_C
#include "pool.c"
#include "scalar.c"

/* x is dense, of shape [outer, length, inner]. A line runs along the middle axis. */
typedef struct {
    const void *x;
    void *y;
    int64_t length, inner;
    int64_t *indices, k; /* for the k best items */
} gw_lines;

enum { GW_LINE_BLOCK = 64 }; /* the most neighbouring lines that a reduction takes at once */

/* Where a line starts in a tensor whose lines have `length` items. */
GW_INLINE int64_t gw_line_start(int64_t line, int64_t length, int64_t inner) {
    return line / inner * length * inner + line % inner;
}

#endif
