/* The memory of a stream's state.
 *
 * The state has two versions, 0 and 1. A run reads one and writes the other, so the run counts only
 * once its caller goes on to that other version. A cache, which only grows along one axis, has one
 * buffer with spare capacity, and its versions differ in their length. Other state takes turns
 * between two buffers. */
#ifndef GW_STATE_C
#define GW_STATE_C
#include "arena.c"

enum { GW_NO_AXIS = -1, GW_LEAST_SPARE = 16 };

typedef struct {
    int64_t item_size, axis; /* the axis along which a cache grows, or GW_NO_AXIS */
} gw_state_type;

typedef struct {
    gw_state_type type;
    gw_array version[2];
    /* A cache lies in the first, as if its axis had `capacity` items. The second is then where it
     * lay before it last grew, if a run still had to read that. */
    void *memory[2];
    int64_t bytes[2], capacity;
} gw_state_tensor;

typedef struct gw_state {
    int count, reading; /* the version that the present run reads */
    gw_state_tensor tensors[];
} gw_state;

static int64_t gw_state_bytes(const gw_state_tensor *x, const gw_array *value) {
    int64_t items = gw_product(value->shape, value->rank);
    return gw_product(GW_LIST(items, x->type.item_size));
}

/* Make version `to` a copy of `value`, in the buffer that the other version does not use. */
static int gw_state_store(gw_state_tensor *x, int to, const gw_array *value) {
    int spare = x->memory[0] && x->version[!to].data == x->memory[0];
    int64_t bytes = gw_state_bytes(x, value);
    if (!x->memory[spare] || x->bytes[spare] < bytes) {
        /* State that grew once may well grow again. */
        int64_t room = x->memory[spare] && !GW_EXACT_BUFFERS ? bytes + bytes / 2 : bytes;
        void *memory = bytes < 0 ? NULL : gw_alloc(room);
        if (!memory) return GW_OUT_OF_MEMORY;
        gw_free(x->memory[spare]);
        x->memory[spare] = memory, x->bytes[spare] = room;
    }
    if (bytes) memcpy(x->memory[spare], value->data, (size_t)bytes);
    x->version[to] = *value;
    x->version[to].data = x->memory[spare];
    return GW_OK;
}

/* How many items a cache of `length` has room for. Outside a stream, it is dense. */
GW_INLINE int64_t gw_cache_capacity(const gw_state *state, int index, int64_t length) {
    return state ? state->tensors[index].capacity : length;
}

/* Give `tensor` the memory of a cache, with room for `length` items along its axis. Its items so
 * far are in place. With `keep`, pointers to where they were stay valid until the next run. */
GW_OUTLINE int gw_cache_reserve(gw_state *state, int index, int64_t length, bool keep,
                                gw_tensor *tensor) {
    gw_state_tensor *x = &state->tensors[index];
    if (length > x->capacity) {
        const gw_array *past = &x->version[state->reading];
        int64_t axis = x->type.axis, rows = gw_product(past->shape, axis);
        int64_t step = gw_product(past->shape + axis + 1, past->rank - axis - 1);
        step *= x->type.item_size;
        if (length >= GW_HUGE) return GW_OUT_OF_MEMORY;
        int64_t capacity = length + gw_max(length / 2, GW_LEAST_SPARE);
        int64_t bytes = gw_product(GW_LIST(rows, capacity, step));
        char *memory = bytes < 0 ? NULL : gw_alloc(bytes);
        if (!memory) return GW_OUT_OF_MEMORY;
        for (int64_t row = 0; row < rows && step && past->shape[axis]; row++)
            memcpy(memory + row * capacity * step, (char *)x->memory[0] + row * x->capacity * step,
                   (size_t)(past->shape[axis] * step));
        if (keep) x->memory[1] = x->memory[0], x->bytes[1] = x->bytes[0];
        else gw_free(x->memory[0]);
        x->version[0].data = x->version[1].data = x->memory[0] = memory;
        x->capacity = capacity, x->bytes[0] = bytes;
    }
    gw_share(tensor, x->memory[0], NULL);
    return GW_OK;
}

/* Before a run: describe the version that it reads as inputs. */
static void gw_state_begin(gw_state *state, int version, gw_array *inputs) {
    state->reading = version;
    for (int i = 0; i < state->count; i++) {
        gw_state_tensor *x = &state->tensors[i];
        inputs[i] = x->version[version];
        if (x->type.axis == GW_NO_AXIS) continue;
        gw_free(x->memory[1]);
        x->memory[1] = NULL;
    }
}

/* After a run: its outputs become the other version. What already lies in place is not copied. */
static int gw_state_end(gw_state *state, const gw_array *outputs) {
    int from = state->reading;
    for (int i = 0; i < state->count; i++) {
        gw_state_tensor *x = &state->tensors[i];
        if (x->type.axis == GW_NO_AXIS && outputs[i].data != x->version[from].data) {
            GW_TRY(gw_state_store(x, !from, &outputs[i]));
        } else {
            x->version[!from] = outputs[i];
            x->version[!from].data = x->version[from].data;
        }
    }
    return GW_OK;
}

#endif
