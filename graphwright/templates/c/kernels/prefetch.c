/* Reading weights from main memory as fast as one core can. */
#ifndef GW_PREFETCH_C
#define GW_PREFETCH_C
#include "base.c"

/* Call this for each cache line of a long run that is read in order. It may look past the end.
 *
 * A CPU's own prefetcher runs only so far ahead within a page, so one stream leaves memory idle
 * much of the time. While one group of pages is read, the next is therefore fetched with a line
 * from each of its pages in turn. AMD's processors are quicker with one stream, well ahead. */
GW_INLINE void gw_prefetch_ahead(const void *line) {
#if defined(__SSE4A__) /* which only AMD has */
    __builtin_prefetch((const void *)((uintptr_t)line + 8192), 0, 2);
#else
    enum { PAGE = 4096, PAGES = 4, GROUP = PAGE * PAGES };
    uintptr_t at = (uintptr_t)line, group = (at & ~(uintptr_t)(GROUP - 1)) + GROUP;
    uintptr_t page = at / GW_CACHE_LINE % PAGES, offset = at % GROUP / PAGES;
    __builtin_prefetch((const void *)(group + page * PAGE + offset), 0, 2);
#endif
}

#endif
