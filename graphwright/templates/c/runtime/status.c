/* How the steps of a run fail. */
#ifndef GW_STATUS_C
#define GW_STATUS_C
#include "base.c"

#include <stdarg.h>
#include <stdio.h>

enum { GW_MESSAGE_BYTES = 1024 };

#define GW_TRY(call)                    \
    do {                                \
        int status = (call);            \
        if (status) return status;      \
    } while (0)

/* Steps only call kernels, so inlining into them costs time to compile and gains nothing. */
#define GW_OUTLINE GW_API __attribute__((noinline))

GW_OUTLINE void gw_report(char *message, const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(message, GW_MESSAGE_BYTES, format, arguments);
    va_end(arguments);
}

#define gw_refuse(m, ...) (gw_report(m->error, __VA_ARGS__), GW_BAD_INPUT)

#endif
