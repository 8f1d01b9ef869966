/* The memory of a run's tensors.
 *
 * Blocks are placed as the run asks for them, each in the tightest gap between those that are
 * alive, so sizes may depend on the data. A block that reaches past the end of the arena gets
 * memory of its own, and the arena grows to fit before the next run. */
#ifndef GW_ARENA_C
#define GW_ARENA_C
#include "host.c"
#include "sizes.c"
#include "status.c"
#if defined(__GLIBC__)
#include <malloc.h>
#endif

typedef struct gw_block {
    struct gw_block *next;
    int64_t offset, bytes, references;
    void *overflow;
} gw_block;

/* `block` is NULL where the data belongs to the caller, as inputs and weights do. */
typedef struct {
    void *data;
    gw_block *block;
} gw_tensor;

typedef struct {
    char *memory;
    int64_t capacity, peak;
    gw_block *live; /* by offset */
    gw_block *spare;
    gw_caller caller; /* polled here, as all long work asks for memory again and again */
} gw_arena;

/* Give a tensor memory. Its number of bytes is the product of the last arguments. */
#define GW_NEW(tensor, ...) gw_new(&m->arena, &tensor, GW_LIST(__VA_ARGS__))
/* The same, but take the memory of `old` if no other tensor refers to it. */
#define GW_REUSE(tensor, old, ...) gw_reuse(&m->arena, &tensor, &old, GW_LIST(__VA_ARGS__))

GW_OUTLINE int gw_new(gw_arena *arena, gw_tensor *tensor, const int64_t *factors, int64_t count) {
    int64_t bytes = gw_product(factors, count);
    if (bytes < 0) return GW_OUT_OF_MEMORY;
    GW_TRY(gw_poll(&arena->caller, bytes));
    bytes = gw_round_up(gw_max(bytes, 1), GW_EXACT_BUFFERS ? 1 : GW_CACHE_LINE);

    gw_block **place = NULL, **link = &arena->live;
    int64_t offset = 0, end = 0, tightest = INT64_MAX;
    for (; *link; end = (*link)->offset + (*link)->bytes, link = &(*link)->next) {
        int64_t gap = (*link)->offset - end;
        if (gap >= bytes && gap < tightest) place = link, offset = end, tightest = gap;
    }
    if (!place) place = link, offset = end;

    if (!arena->spare && !(arena->spare = calloc(1, sizeof(gw_block)))) return GW_OUT_OF_MEMORY;
    void *overflow = NULL;
    if (offset + bytes > arena->capacity && !(overflow = gw_alloc(bytes))) return GW_OUT_OF_MEMORY;
    gw_block *block = arena->spare;
    arena->spare = block->next;
    *block = (gw_block){*place, offset, bytes, 1, overflow};
    *place = block;
    arena->peak = gw_max(arena->peak, offset + bytes);
    *tensor = (gw_tensor){overflow ? overflow : arena->memory + offset, block};
    return GW_OK;
}

GW_OUTLINE void gw_share(gw_tensor *tensor, const void *data, gw_block *block) {
    if (block) block->references++;
    *tensor = (gw_tensor){(void *)data, block};
}

GW_OUTLINE int gw_reuse(gw_arena *arena, gw_tensor *tensor, const gw_tensor *old,
                        const int64_t *factors, int64_t count) {
    if (!old->block || old->block->references > 1) return gw_new(arena, tensor, factors, count);
    gw_share(tensor, old->data, old->block);
    return GW_OK;
}

static void gw_retire(gw_arena *arena, gw_block **link) {
    gw_block *block = *link;
    *link = block->next;
    gw_free(block->overflow);
    block->next = arena->spare;
    arena->spare = block;
}

GW_OUTLINE void gw_release(gw_arena *arena, gw_tensor *tensor) {
    gw_block *block = tensor->block, **link = &arena->live;
    *tensor = (gw_tensor){0};
    if (!block || --block->references) return;
    while (*link != block) link = &(*link)->next;
    gw_retire(arena, link);
}

/* Add a row after the first `rows` of a tensor, whose memory doubles whenever it is full. */
GW_OUTLINE int gw_append(gw_arena *arena, gw_tensor *tensor, int64_t rows, const void *row,
                         int64_t bytes) {
    if (!tensor->block || tensor->block->bytes < (rows + 1) * bytes) {
        gw_tensor larger;
        GW_TRY(gw_new(arena, &larger, GW_LIST(2 * rows + 1, bytes)));
        if (rows) memcpy(larger.data, tensor->data, (size_t)(rows * bytes));
        gw_release(arena, tensor);
        *tensor = larger;
    }
    memcpy((char *)tensor->data + rows * bytes, row, (size_t)bytes);
    return GW_OK;
}

/* Drop every block. If the arena cannot grow, the next run's blocks simply overflow again. */
GW_API void gw_arena_restart(gw_arena *arena) {
    while (arena->live) gw_retire(arena, &arena->live);
    if (arena->peak > arena->capacity && !GW_EXACT_BUFFERS) {
        gw_free(arena->memory);
#if defined(__GLIBC__)
        /* glibc would keep the blocks that overflowed. Trimming is too slow for small steps. */
        if (arena->peak > 2 * arena->capacity + (4 << 20)) malloc_trim(0);
#endif
        arena->memory = gw_alloc(arena->peak);
        arena->capacity = arena->memory ? arena->peak : 0;
    }
    arena->peak = arena->caller.next_poll = 0;
}

GW_API void gw_arena_free(gw_arena *arena) {
    while (arena->live) gw_retire(arena, &arena->live);
    for (gw_block *block; (block = arena->spare); free(block)) arena->spare = block->next;
    gw_free(arena->memory);
}

#endif
