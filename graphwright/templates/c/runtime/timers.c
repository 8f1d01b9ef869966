/* Time by node. Only a build for profiling has this file and the calls to it. */
#include "platform.c"

static _Thread_local double *gw_node_seconds;
static _Thread_local int64_t gw_last_lap;

/* This thread's runs add their times to `seconds`, which has an item for each timed node. */
void gw_timers_attach(double *seconds) { gw_node_seconds = seconds; }

static void gw_timers_start(void) { gw_last_lap = gw_nanoseconds(); }

/* Charge `node` with the time since the last lap. A loop is thus not charged for its body. */
GW_API __attribute__((noinline)) void gw_timers_lap(int node) {
    int64_t before = gw_last_lap;
    gw_timers_start();
    gw_node_seconds[node] += (double)(gw_last_lap - before) * 1e-9;
}
