/* Calling the host: to run a node, and to let it interrupt a long run. */
#ifndef GW_HOST_C
#define GW_HOST_C
#include "platform.c"
#include "status.c"

/* Work is counted in bytes of results, and the clock is read only after each GW_POLL_WORK. */
enum { GW_POLL_WORK = 1 << 20, GW_LEAST_WORK = 1 << 13, GW_POLL_NANOSECONDS = 200000000 };

typedef struct {
    gw_host *serve;
    int64_t work, next_poll;
} gw_caller;

GW_OUTLINE int gw_ask(gw_caller *caller, int node, const gw_array *operands, gw_array *results) {
    gw_request request = {node, 0, operands, results};
    if (caller->serve) caller->serve(&request);
    return request.done ? GW_OK : GW_HOST_FAILED;
}

/* Count a result of `bytes` bytes, and poll the host if that is due. */
GW_INLINE int gw_poll(gw_caller *caller, int64_t bytes) {
    caller->work += gw_max(bytes, GW_LEAST_WORK);
    if (caller->work < GW_POLL_WORK) return GW_OK;
    caller->work = 0;
    int64_t now = gw_nanoseconds(), due = caller->next_poll;
    if (now < due) return GW_OK;
    caller->next_poll = now + GW_POLL_NANOSECONDS;
    return due && caller->serve ? gw_ask(caller, GW_POLL, NULL, NULL) : GW_OK;
}

#endif
