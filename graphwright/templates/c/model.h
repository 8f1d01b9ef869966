/* A neural network. It needs only the C library, and has no global state. */
#ifndef GW_MODEL_H
#define GW_MODEL_H
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

/* The linkage of these functions. A file that wraps them makes them static. */
#ifndef GW_ENTRY
#define GW_ENTRY
#endif

enum { GW_MAX_RANK = 16 };

enum {
    GW_OK,
    GW_BAD_INPUT, /* a shape does not fit, or an index is out of range */
    GW_OUT_OF_MEMORY,
    GW_HOST_FAILED
};

/* A tensor whose items lie side by side in row-major order. */
typedef struct {
    const void *data;
    int64_t rank;
    int64_t shape[GW_MAX_RANK];
} gw_array;

/* A model holds the weights and the worker threads. A context holds all that a run writes. */
typedef struct gw_model gw_model;
typedef struct gw_context gw_context;

/* Make a model that runs on `threads` threads, or NULL when memory runs out. Then take each step of
 * its preparation once, in any order, after setting the weights that the step packs. Those may then
 * go; the weights that runs read must outlive the model. A step returns a status. */
GW_ENTRY gw_model *gw_model_new(int threads);
GW_ENTRY void gw_model_set_weight(gw_model *model, int index, const void *data);
GW_ENTRY int gw_model_prepare(gw_model *model, int step);
GW_ENTRY void gw_model_free(gw_model *model);

/* A context for a prepared model, or NULL when memory runs out. It serves one run at a time, and
 * the contexts of one model may run at once. It may be freed before or after its model. */
GW_ENTRY gw_context *gw_context_new(const gw_model *model);
GW_ENTRY void gw_context_free(gw_context *context);

/* Fill `outputs` and return GW_OK, or return another status. The outputs stay valid until the
 * context's next run, as long as the inputs do. */
GW_ENTRY int gw_context_run(gw_context *context, const gw_array *inputs, gw_array *outputs);

/* Why the last run failed. */
GW_ENTRY const char *gw_context_error(const gw_context *context);

/* A request to run a node that has no C code. The results must stay valid until the next request.
 * A long run also asks for the node GW_POLL now and then, which is no work. The run ends unless the
 * host sets `done`. */
enum { GW_POLL = -1 };
typedef struct {
    int node, done;
    const gw_array *operands;
    gw_array *results;
} gw_request;

/* Only a model with such nodes needs a host. */
typedef void gw_host(gw_request *request);
GW_ENTRY void gw_context_set_host(gw_context *context, gw_host *host);

#ifdef __cplusplus
}
#endif
#endif
