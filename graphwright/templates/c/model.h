/* A neural network. It needs only libm and pthreads, and has no global state. */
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

typedef struct gw_model gw_model;

/* Make a model that runs on `threads` threads, or NULL when memory runs out. Then take each step of
 * its preparation once, in any order, after setting the weights that the step packs. Those may then
 * go; the weights that runs read must outlive the model. A step returns a status. */
GW_ENTRY gw_model *gw_model_new(int threads);
GW_ENTRY void gw_model_set_weight(gw_model *model, int index, const void *data);
GW_ENTRY int gw_model_prepare(gw_model *model, int step);

/* Fill `outputs` and return GW_OK, or return another status. The outputs stay valid until the next
 * run, as long as the inputs do. A model serves one run at a time. */
GW_ENTRY int gw_model_run(gw_model *model, const gw_array *inputs, gw_array *outputs);

/* Why the last run failed. */
GW_ENTRY const char *gw_model_error(const gw_model *model);

GW_ENTRY void gw_model_free(gw_model *model);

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
GW_ENTRY void gw_model_set_host(gw_model *model, gw_host *host);

#ifdef __cplusplus
}
#endif
#endif
