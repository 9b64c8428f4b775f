/* Keeps checking that the engine is up, and that it can make sandboxes as the settings ask. */
#pragma once

#include "common/json/text.h"
#include "common/protocol/limits.h"
#include "worker/runtime/engine/tracker.h"
#include "worker/runtime/engine/waiters.h"

/* The LIMIT_BIT of each limit that the engine lacks. Podman's /info only knows cgroups v1, unlike libpod's.
 */
unsigned engine_info_unenforced(const json_t *info, bool is_libpod);

/* Whether the OCI runtime is gVisor, going by its name or program. NULL stands for the engine's default. */
bool engine_info_is_gvisor(const json_t *info, const char *oci_runtime);

enum engine_health {
    HEALTH_UNKNOWN,
    HEALTH_DOWN,
    HEALTH_UNFIT, /* it answers, but lacks a limit or the OCI runtime */
    HEALTH_UP,
};

struct engine_monitor {
    struct container_tracker *tracker;
    const struct settings *settings;
    enum engine_health health;
    struct error reason;  /* unless it is up */
    double last_up_ms;    /* when it last went down, or 0 */
    unsigned outages;     /* after each, the engine may be another version */
    json_t *info;         /* the engine's description of itself, once it has answered */
    unsigned *unenforced; /* the runtime's field, which the monitor keeps current */

    struct trigger *tick;
    unsigned ticks;
    struct api_call *ping, *info_call;
    struct waiters waiters;
};

/* What a container's configuration depends on, apart from the job. */
struct engine_traits {
    bool is_podman;
    const char *oci_runtime; /* or NULL */
    bool allows_unenforced;
    bool is_gvisor;
    bool has_cgroup_v2;
    bool has_cpu_cgroup;
    bool uses_systemd; /* to manage its cgroups */
};

struct engine_traits monitor_traits(const struct engine_monitor *monitor);

/* The limits that do not hold in a container whose agent finds no cgroup. */
unsigned engine_traits_unmetered(const struct engine_traits *traits);

/* Returns once `health` is known. */
void monitor_start(struct engine_monitor *monitor, struct container_tracker *tracker,
                   const struct settings *settings, unsigned *unenforced);
void monitor_stop(struct engine_monitor *monitor);

/* Asks again, and runs the loop until `health` is known. If the engine answers, a sweep starts. */
void monitor_await_health(struct engine_monitor *monitor);

/* Whether the engine has been down so briefly that it may only be restarting. */
bool monitor_expects_return(const struct engine_monitor *monitor);

/* Asks now, and wakes `waiter` once `health` reflects the answer. */
void monitor_recheck(struct engine_monitor *monitor, struct waiter *waiter, woken_fn *woken, void *context);
