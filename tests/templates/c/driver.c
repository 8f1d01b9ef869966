/* Serves kernel calls over standard input and output, so that one set of tests reaches builds for
 * sanitizers and other CPUs. A request is a name, then named buffers, which are allocated at their
 * exact size. The reply is the buffer "y". */
#include "attention.c"
#include "conv.c"
#include "conv_transpose.c"
#include "matmul.c"
#include "norm.c"
#include "pooling.c"
#include "qconv.c"
#include "quantize.c"

#include <stdio.h>
#include <sys/wait.h>

typedef struct {
    char name[24];
    int64_t bytes;
} header;

static header headers[32];
static void *buffers[32];
static int count;
static gw_pool *pool;

static int find(const char *name) {
    for (int i = 0; i < count; i++)
        if (!strcmp(headers[i].name, name)) return i;
    return -1;
}

static void *get(const char *name) { return find(name) < 0 ? NULL : buffers[find(name)]; }
static int64_t bytes(const char *name) { return find(name) < 0 ? 0 : headers[find(name)].bytes; }
static int64_t integer(const char *name) { return get(name) ? *(int64_t *)get(name) : 0; }
static float real(const char *name) { return get(name) ? (float)*(double *)get(name) : 0; }

/* Structs of integers arrive as arrays. */
static void fill(void *to, const char *name) {
    if (bytes(name)) memcpy(to, get(name), (size_t)bytes(name));
}

static gw_epilogue epilogue(void) {
    return (gw_epilogue){get("bias"), integer("in_place") ? get("y") : get("residual"),
                         (gw_activation)integer("activation"), real("alpha"), real("beta"),
                         integer("affine"), real("gain"), real("shift")};
}

static void gemm(void) {
    gw_packed b;
    int64_t *strides = get("b_strides");
    if (!gw_pack(&b, get("b"), integer("k"), integer("n"), strides[0], strides[1])) abort();
    gw_gemm(pool, get("a"), integer("a_stride"), integer("m"), &b, get("y"), integer("y_stride"),
            epilogue());
    gw_packed_free(&b);
}

static void matmul(void) {
    int64_t *a = get("a_strides"), *b = get("b_strides"), *y = get("y_strides");
    int axes = (int)(bytes("batch") / 8);
    gw_matmul_args args = {integer("m"), integer("k"), integer("n"), get("a"), get("b"), get("y"),
                           a[axes], a[axes + 1], b[axes], b[axes + 1], y[axes], axes,
                           .epilogue = epilogue()};
    fill(args.batch, "batch");
    fill(args.a_batch_stride, "a_strides");
    fill(args.b_batch_stride, "b_strides");
    fill(args.y_batch_stride, "y_strides");
    gw_matmul(pool, &args);
}

static gw_qmatrix qmatrix(const char *data, const char *layout, const char *zero_point) {
    int64_t *fields = get(layout);
    return (gw_qmatrix){get(data), fields[0], fields[1], fields[2], get(zero_point),
                        bytes(zero_point) > 1};
}

/* "codes" holds the zero point and the ends of a result in bytes. */
static gw_qoutput qoutput(void) {
    gw_qoutput out = {.y = get("y"), .bias = get("offsets"), .scale = get("scale")};
    int64_t *codes = get("codes");
    out.kind = codes ? GW_TO_BYTES : out.scale ? GW_TO_FLOATS : GW_TO_SUMS;
    out.epilogue = epilogue();
    if (codes) out.zero_point = (int)codes[0], out.low = (int)codes[1], out.high = (int)codes[2];
    return out;
}

static void qconv(void) {
    gw_filter filter;
    gw_extent extent;
    fill(&filter, "filter");
    fill(&extent, "extent");
    gw_qconv_weights packed;
    if (!gw_qconv_pack(&packed, &filter, qmatrix("w", "w_layout", "w_zero"))) abort();
    gw_qconv(pool, &packed, &extent, qmatrix("x", "x_layout", "x_zero"), qoutput());
    gw_qconv_free(&packed);
}

static void qgemm(void) {
    gw_qpacked b;
    if (!gw_qpack(&b, qmatrix("b", "b_layout", "b_zero"), integer("k"), integer("n"))) abort();
    gw_qmatrix a = qmatrix("a", "a_layout", "a_zero");
    gw_qgemm(pool, a, integer("m"), &b, qoutput());
    gw_qpacked_free(&b);
}

/* y holds the scale, the zero point and then the codes. */
static void quantize(void) {
    uint8_t *y = get("y");
    gw_dynamic_quantize(pool, get("x"), bytes("x") / 4, y + 5, get("y"), y + 4);
}

static void attention(void) {
    int64_t *size = get("sizes");
    gw_attention_args args = {size[0], size[1], size[2], size[3], size[4], size[5], size[6],
                              get("q"), get("k"), get("v"), get("mask"), get("y"),
                              .scale = real("scale"), .causal = integer("causal"),
                              .zero_masked_rows = integer("zero_masked_rows")};
    fill(&args.q_strides, "q_strides");
    fill(&args.k_strides, "k_strides");
    fill(&args.v_strides, "v_strides");
    fill(&args.mask_strides, "mask_strides");
    fill(&args.y_strides, "y_strides");
    gw_attention(pool, &args);
}

static void conv(void) {
    gw_conv_weights packed;
    if (!gw_conv_pack(&packed, get("filter"), get("w"), true)) abort();
    gw_conv(pool, &packed, get("extent"), get("x"), get("y"), epilogue());
    gw_conv_free(&packed);
}

static void conv_transpose(void) {
    gw_conv_transpose_weights packed;
    if (!gw_conv_transpose_pack(&packed, get("filter"), get("w"))) abort();
    gw_conv_transpose(pool, &packed, get("extent"), get("x"), get("y"), epilogue());
    gw_conv_transpose_free(&packed);
}

static void pooling(void) {
    gw_pooling_args args = {get("x"), get("y"), integer("channels"),
                            .count_include_pad = integer("count_include_pad")};
    fill(&args.window, "window");
    fill(&args.extent, "extent");
    fill(args.pad_end, "pad_end");
    (integer("average") ? gw_average_pool : gw_max_pool)(pool, &args);
}

static void global_average_pool(void) {
    int64_t *shape = get("shape");
    gw_global_average_pool(pool, get("x"), get("y"), shape[0], shape[1], shape[2]);
}

static void transpose(void) {
    int64_t *shape = get("shape");
    gw_transpose_block(get("x"), shape[1], get("y"), shape[0], shape[0], shape[1]);
}

static void softmax(void) {
    gw_softmax(pool, get("y"), get("y"), integer("rows"), integer("columns"));
}

static void layer_norm(void) {
    gw_layer_norm(pool, get("x"), get("scale"), get("bias"), get("y"), integer("rows"),
                  integer("columns"), real("epsilon"));
}

static void rms_norm(void) {
    gw_rms_norm(pool, get("x"), get("scale"), get("y"), integer("rows"), integer("columns"),
                real("epsilon"));
}

#define UNARY(name)                                                          \
    static void v##name(void) {                                              \
        float *y = get("y");                                                 \
        for (int64_t left = bytes("y") / 4; left > 0; left -= GW_LANES) {    \
            gw_store_part(y, gw_v##name(gw_load_part(y, left)), left);       \
            y += gw_min(left, GW_LANES);                                     \
        }                                                                    \
    }
UNARY(exp) UNARY(log) UNARY(tanh) UNARY(erf) UNARY(sigmoid) UNARY(sqrt) UNARY(gelu) UNARY(gelu_tanh)

static void increment(const void *context, int64_t begin, int64_t end, int thread) {
    (void)thread;
    for (int64_t i = begin; i < end; i++) ((int64_t *)context)[i]++;
}

/* Many short loops that each count every item of y, with the workers asleep before some. */
static void loops(void) {
    for (int64_t i = 0; i < integer("loops"); i++) {
        gw_parallel(pool, bytes("y") / 8, 1e6, increment, get("y"));
        if (i % 16 == 0) gw_pool_rest(pool);
    }
}

/* y is the exit status of a child that runs a loop on its parent's pool, then frees it. */
static void forked(void) {
    if (!fork()) {
        int64_t items[64] = {0};
        alarm(20);
        gw_parallel(pool, 64, 1e6, increment, items);
        gw_pool_free(pool);
        _exit(items[63] != 1);
    }
    wait(get("y"));
}

#define CALL(name) {#name, name}
static const struct {
    const char *name;
    void (*run)(void);
} calls[] = {CALL(qgemm), CALL(qconv),
#if !defined(INTEGERS_ONLY)
             CALL(gemm), CALL(matmul), CALL(quantize), CALL(attention), CALL(conv),
             CALL(conv_transpose), CALL(pooling), CALL(global_average_pool), CALL(transpose),
             CALL(softmax), CALL(layer_norm), CALL(rms_norm), CALL(vexp), CALL(vlog), CALL(vtanh),
             CALL(verf), CALL(vsigmoid), CALL(vsqrt), CALL(vgelu), CALL(vgelu_tanh), CALL(loops),
             CALL(forked)
#endif
};

int main(int argc, char **argv) {
    pool = gw_pool_create(argc > 1 ? atoi(argv[1]) : 1);
    for (header call; fread(&call, sizeof call, 1, stdin);) {
        for (count = 0; count < call.bytes; count++) {
            if (!fread(&headers[count], sizeof(header), 1, stdin)) abort();
            size_t size = (size_t)headers[count].bytes;
            buffers[count] = malloc(size);
            if (fread(buffers[count], 1, size, stdin) != size) abort();
        }
        size_t index = 0;
        while (strcmp(calls[index].name, call.name)) index++;
        calls[index].run();
        gw_pool_rest(pool);
        if (pool->out_of_memory) abort();
        fwrite(get("y"), 1, (size_t)bytes("y"), stdout);
        fflush(stdout);
        while (count) free(buffers[--count]);
    }
    gw_pool_free(pool);
}
