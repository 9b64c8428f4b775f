/*
 * What each runtime implements. A driver only provides a container with the agent in it (see
 * worker/guest/channel/launch.h). The agent runs programs and handles files alike on every runtime.
 */
#pragma once

#include "common/alloc/string_list.h"
#include "common/config/settings.h"
#include "worker/guest/channel/messages.h"
#include "worker/runtime/driver/memory_bound.h"
#include "worker/runtime/driver/spec.h"

#include <event2/event.h>
#include <sys/queue.h>

/* A driver's own structs start with these two. */
struct runtime {
    const struct runtime_driver *driver;
    struct event_base *base;
    int state_lock_fd;
    unsigned unenforced;
    const char *default_image;
    bool needs_reports; /* it cannot measure a container, so the agent has to */

    /* worker/sandbox keeps these two here, and no driver looks at them. */
    LIST_HEAD(, sandbox) sandboxes;
    struct memory_watch *memory_watch;
};

struct container {
    struct runtime *runtime;
    int channel_fd; /* a non-blocking byte stream to the agent; the driver closes it */
    char name[64];
    unsigned unenforced; /* the LIMIT_BIT of each limit that does not hold here, beyond the runtime's */
    int64_t start_ms;    /* how much longer than usual the start may take */
    const char *const *image_env; /* the image's NAME=value strings, or NULL; set before FRAME_READY */
};

typedef void container_updated_fn(void *context, const struct error *failure);

/* Only `open`, `close` and `doctor` may block. */
struct runtime_driver {
    const char *default_image;
    bool pulls;

    /* Does what runtime_open() promises, apart from locking the state folder. */
    int (*open)(struct event_base *base, const struct settings *settings, struct runtime **runtime,
                struct error *error);
    void (*close)(struct runtime *runtime);
    int (*check_health)(struct runtime *runtime, struct error *error);
    /* Optional, since only a sandbox could tell which programs an engine's image has. */
    bool (*has_program)(const struct runtime *runtime, const char *program);
    void (*list_images)(struct runtime *runtime, struct string_list *images); /* optional */
    bool (*doctor)(const struct settings *settings, FILE *out);

    /* `spec` has an image. The channel takes frames at once. A later failure is its first frame or end. */
    int (*create)(struct runtime *runtime, const struct sandbox_spec *spec, struct container **container,
                  struct error *error);

    /* Changes all limits or none. `updated` runs from the loop, unless the container is destroyed first. */
    void (*update)(struct container *container, const struct limits *limits, container_updated_fn *updated,
                   void *context);

    /*
     * Optional, for a runtime whose memory limit covers the agent too. Makes room in that limit for a stdin
     * file of `bytes`. False if there is room already; otherwise `updated` follows as for `update`.
     */
    bool (*reserve_input)(struct container *container, int64_t bytes, container_updated_fn *updated,
                          void *context);

    void (*destroy)(struct container *container);

    /* `memory` comes zeroed. */
    void (*measure_memory)(struct runtime *runtime, struct runtime_memory *memory);

    /*
     * Only where measure_memory() finds a cgroup. Keeps one tenant from taking the memory in use past
     * `total`, and lifts the limit of any other. `tenant` is a spec's, empty for a spec without one, or NULL.
     */
    void (*restrain)(struct runtime *runtime, const char *tenant, int64_t total);

    /* Only without `needs_reports`. They return -1 and false while the container cannot be measured. */
    int64_t (*measure_container_memory)(const struct container *container);
    bool (*measure_cpu)(const struct container *container, struct cpu_count *count);
};

int driver_make_channel(int ends[2], struct error *error);

/* Says why there is no sandbox, in place of the agent's first frame. */
void driver_refuse(int agent_end, enum frame_type refusal, const char *reason);
