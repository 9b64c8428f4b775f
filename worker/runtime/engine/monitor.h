/* Keeps asking whether the engine is there, and whether it can make sandboxes as the settings want them. */
#pragma once

#include "worker/runtime/engine/claims.h"
#include "worker/runtime/engine/waiters.h"

enum engine_health {
    HEALTH_UNKNOWN,
    HEALTH_DOWN,
    HEALTH_UNFIT, /* it answers, but lacks a limit or the OCI runtime */
    HEALTH_UP,
};

struct monitor {
    struct claims *claims;
    const struct settings *settings;
    enum engine_health health;
    struct error reason;  /* unless it is up */
    double last_up_ms;    /* when it last went down, or 0 */
    unsigned outages;     /* after each, the engine may be another version */
    json_t *info;         /* the engine's description of itself, once it has answered */
    unsigned *unenforced; /* kept up to date */

    struct trigger *tick;
    unsigned ticks;
    struct call *ping, *inquiry;
    struct waiters waiters;
};

/* Returns once `health` is known. */
void monitor_start(struct monitor *monitor, struct claims *claims, const struct settings *settings,
                   unsigned *unenforced);
void monitor_stop(struct monitor *monitor);

/* Asks anew, and runs the loop until `health` is known. An engine that answers is swept. */
void monitor_await_verdict(struct monitor *monitor);

/* Whether it has been down so briefly that it may only be restarting. */
bool monitor_expects_return(const struct monitor *monitor);

/* Asks now, and wakes `waiter` once `health` reflects the answer. */
void monitor_recheck(struct monitor *monitor, struct waiter *waiter, woken_fn *woken, void *context);
