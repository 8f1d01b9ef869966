/* All that is asked of an operating system: a clock, threads and positions in files. What the
 * target lacks is left out, and so are threads with -DMODEL_NO_THREADS. */
#ifndef GW_PLATFORM_C
#define GW_PLATFORM_C
#include "base.c"

#include <stdatomic.h>
#include <stdio.h>
#include <time.h>

#if !defined(MODEL_NO_THREADS) && (GW_POSIX || defined(_WIN32))
#define GW_THREADS 1
#else
#define GW_THREADS 0
#endif

#if defined(_WIN32)
/* windows.h would take thousands of ordinary words, which a model's names may be. */
#define GW_WIN32(type) __declspec(dllimport) type __stdcall
union _LARGE_INTEGER;
struct _RTL_SRWLOCK;
struct _RTL_CONDITION_VARIABLE;
GW_WIN32(int) QueryPerformanceCounter(union _LARGE_INTEGER *);
GW_WIN32(int) QueryPerformanceFrequency(union _LARGE_INTEGER *);
GW_WIN32(void) AcquireSRWLockExclusive(struct _RTL_SRWLOCK *);
GW_WIN32(void) ReleaseSRWLockExclusive(struct _RTL_SRWLOCK *);
GW_WIN32(int) SleepConditionVariableSRW(struct _RTL_CONDITION_VARIABLE *, struct _RTL_SRWLOCK *,
                                        unsigned long, unsigned long);
GW_WIN32(void) WakeAllConditionVariable(struct _RTL_CONDITION_VARIABLE *);
GW_WIN32(unsigned long) WaitForSingleObject(void *, unsigned long);
GW_WIN32(int) CloseHandle(void *);
GW_WIN32(int) SwitchToThread(void);
#endif

/* A steady clock. It stands still where there is none. */
GW_API int64_t gw_nanoseconds(void) {
#if GW_POSIX
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return (int64_t)now.tv_sec * 1000000000 + now.tv_nsec;
#elif defined(_WIN32)
    int64_t ticks, rate;
    QueryPerformanceCounter((void *)&ticks);
    QueryPerformanceFrequency((void *)&rate);
    return ticks / rate * 1000000000 + ticks % rate * 1000000000 / rate;
#else
    return 0;
#endif
}

/* About the nanoseconds since 1970, or 0 where there is no clock. */
GW_API uint64_t gw_date(void) {
#if GW_POSIX || defined(__wasi__)
    struct timespec now = {0};
    timespec_get(&now, TIME_UTC);
    return (uint64_t)now.tv_sec * 1000000000u + (uint64_t)now.tv_nsec;
#elif defined(_WIN32)
    return (uint64_t)time(NULL) * 1000000000u + (uint64_t)gw_nanoseconds() % 1000000000u;
#else
    return 0;
#endif
}

/* fseek and ftell, for files of any size. */
#if defined(_WIN32)
#define gw_seek _fseeki64
#define gw_tell _ftelli64
#elif GW_POSIX || defined(__wasm__)
#define gw_seek fseeko
#define gw_tell ftello
#endif

/* A monitor is a lock with a condition to wait for. A thread runs a GW_THREAD_MAIN function. */
#if GW_THREADS && defined(_WIN32)
#include <process.h>

typedef struct {
    void *lock, *condition;
} gw_monitor;
typedef uintptr_t gw_thread_handle;
#define GW_THREAD_MAIN(name) unsigned __stdcall name(void *argument)
#define GW_FOREVER 0xFFFFFFFFul

GW_INLINE void gw_monitor_init(gw_monitor *x) { *x = (gw_monitor){NULL, NULL}; }
GW_INLINE void gw_monitor_destroy(gw_monitor *x) { (void)x; }
GW_INLINE void gw_lock(gw_monitor *x) { AcquireSRWLockExclusive((void *)&x->lock); }
GW_INLINE void gw_unlock(gw_monitor *x) { ReleaseSRWLockExclusive((void *)&x->lock); }
GW_INLINE void gw_wait(gw_monitor *x) {
    SleepConditionVariableSRW((void *)&x->condition, (void *)&x->lock, GW_FOREVER, 0);
}
GW_INLINE void gw_notify_all(gw_monitor *x) { WakeAllConditionVariable((void *)&x->condition); }
GW_INLINE bool gw_thread_start(gw_thread_handle *thread, GW_THREAD_MAIN((*run)), void *argument) {
    return (*thread = _beginthreadex(NULL, 0, run, argument, 0, NULL)) != 0;
}
GW_INLINE void gw_thread_join(gw_thread_handle thread) {
    WaitForSingleObject((void *)thread, GW_FOREVER);
    CloseHandle((void *)thread);
}
GW_INLINE void gw_yield(void) { SwitchToThread(); }
/* A positive number that fork() changes. Windows has no fork(). */
GW_INLINE int gw_process(void) { return 1; }

#elif GW_THREADS
#include <pthread.h>
#include <sched.h>
#include <unistd.h>

typedef struct {
    pthread_mutex_t lock;
    pthread_cond_t condition;
} gw_monitor;
typedef pthread_t gw_thread_handle;
#define GW_THREAD_MAIN(name) void *name(void *argument)

GW_INLINE void gw_monitor_init(gw_monitor *x) {
    pthread_mutex_init(&x->lock, NULL);
    pthread_cond_init(&x->condition, NULL);
}
GW_INLINE void gw_monitor_destroy(gw_monitor *x) {
    pthread_mutex_destroy(&x->lock);
    pthread_cond_destroy(&x->condition);
}
GW_INLINE void gw_lock(gw_monitor *x) { pthread_mutex_lock(&x->lock); }
GW_INLINE void gw_unlock(gw_monitor *x) { pthread_mutex_unlock(&x->lock); }
GW_INLINE void gw_wait(gw_monitor *x) { pthread_cond_wait(&x->condition, &x->lock); }
GW_INLINE void gw_notify_all(gw_monitor *x) { pthread_cond_broadcast(&x->condition); }
GW_INLINE bool gw_thread_start(gw_thread_handle *thread, GW_THREAD_MAIN((*run)), void *argument) {
    return !pthread_create(thread, NULL, run, argument);
}
GW_INLINE void gw_thread_join(gw_thread_handle thread) { pthread_join(thread, NULL); }
GW_INLINE void gw_yield(void) { sched_yield(); }
GW_INLINE int gw_process(void) { return (int)getpid(); }
#endif

#endif
