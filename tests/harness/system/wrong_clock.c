/*
 * Preloaded, it sets a program's wall clock off by WRONG_CLOCK_SECONDS. libfaketime would do, but that it
 * leaves cnd_timedwait() on the true clock, and every timer of librdkafka with it.
 */
#ifndef _GNU_SOURCE
#define _GNU_SOURCE
#endif

#include <dlfcn.h>
#include <pthread.h>
#include <stdlib.h>
#include <sys/syscall.h>
#include <sys/time.h>
#include <threads.h>
#include <time.h>
#include <unistd.h>

#define REAL(name) ((__typeof__(name) *)dlsym(RTLD_NEXT, #name))

static time_t error_seconds;

__attribute__((constructor)) static void read_error(void)
{
    const char *text = getenv("WRONG_CLOCK_SECONDS");
    error_seconds = text ? strtol(text, NULL, 10) : 0;
}

/* NOLINTBEGIN(readability-inconsistent-declaration-parameter-name): glibc's names are reserved */
int clock_gettime(clockid_t clock, struct timespec *now)
{
    int code = (int)syscall(SYS_clock_gettime, clock, now);
    if (clock == CLOCK_REALTIME || clock == CLOCK_REALTIME_COARSE)
        now->tv_sec += error_seconds;
    return code;
}

int timespec_get(struct timespec *now, int base)
{
    clock_gettime(CLOCK_REALTIME, now);
    return base;
}

int gettimeofday(struct timeval *now, __attribute__((unused)) void *zone)
{
    struct timespec exact;
    clock_gettime(CLOCK_REALTIME, &exact);
    TIMESPEC_TO_TIMEVAL(now, &exact);
    return 0;
}

time_t time(time_t *now)
{
    struct timespec exact;
    clock_gettime(CLOCK_REALTIME, &exact);
    if (now)
        *now = exact.tv_sec;
    return exact.tv_sec;
}

static struct timespec by_true_clock(const struct timespec *deadline)
{
    return (struct timespec){deadline->tv_sec - error_seconds, deadline->tv_nsec};
}

int cnd_timedwait(cnd_t *condition, mtx_t *mutex, const struct timespec *deadline)
{
    struct timespec when = by_true_clock(deadline);
    return REAL(cnd_timedwait)(condition, mutex, &when);
}

int pthread_timedjoin_np(pthread_t thread, void **answer, const struct timespec *deadline)
{
    struct timespec when = by_true_clock(deadline);
    return REAL(pthread_timedjoin_np)(thread, answer, &when);
}
/* NOLINTEND(readability-inconsistent-declaration-parameter-name) */
