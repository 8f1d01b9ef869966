/* Time by node. Only a build for profiling has this file and the calls to it. */
#include <time.h>

static _Thread_local double *gw_node_seconds;
static _Thread_local struct timespec gw_last_lap;

/* This thread's runs add their times to `seconds`, which has an item for each timed node. */
void gw_timers_attach(double *seconds) { gw_node_seconds = seconds; }

static void gw_timers_start(void) { clock_gettime(CLOCK_MONOTONIC, &gw_last_lap); }

/* Charge `node` with the time since the last lap. A loop is thus not charged for its body. */
__attribute__((noinline, unused)) static void gw_timers_lap(int node) {
    struct timespec before = gw_last_lap;
    gw_timers_start();
    gw_node_seconds[node] += (double)(gw_last_lap.tv_sec - before.tv_sec) +
                             (double)(gw_last_lap.tv_nsec - before.tv_nsec) * 1e-9;
}
