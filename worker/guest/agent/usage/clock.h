/* The agent's clock, in microseconds. */
#pragma once

#include <limits.h>
#include <stdint.h>
#include <time.h>

#define NEVER INT64_MAX

static inline int64_t clock_now_us(void)
{
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return now.tv_sec * 1000000 + now.tv_nsec / 1000;
}

/* The time until `due`, as a timeout for poll(). */
static inline int clock_poll_ms(int64_t due)
{
    if (due == NEVER)
        return -1;
    int64_t wait_ms = (due - clock_now_us() + 999) / 1000;
    return wait_ms < 0 ? 0 : wait_ms > INT_MAX ? INT_MAX : (int)wait_ms;
}
