/*
 * What each runtime implements. A driver only provides a container with the agent in it (see
 * worker/guest/channel/launch.h). Running, measuring and files go through the agent, alike on all of them.
 */
#pragma once

#include "common/alloc/string_list.h"
#include "common/config/settings.h"
#include "worker/guest/channel/messages.h"
#include "worker/runtime/driver/spec.h"

#include <event2/event.h>

/* Each of these two is the first member of a driver's own struct. */
struct runtime {
    const struct runtime_driver *driver;
    struct event_base *base;
    int state_lock_fd;
    unsigned unenforced;
    const char *default_image; /* set once it is open */
};

struct container {
    struct runtime *runtime;
    int channel_fd; /* the driver's: a byte stream to the agent that never blocks */
    char name[64];
    unsigned unenforced; /* the LIMIT_BIT of each limit that does not hold here, beyond the runtime's */
    int64_t start_ms;    /* the longest that it may take to be ready, beyond the usual */
    const char *const *image_env; /* the image's NAME=value strings, or NULL; set before FRAME_READY */
};

typedef void container_updated_fn(void *context, const struct error *failure);

/* Only `open`, `close` and `doctor` may block. */
struct runtime_driver {
    const char *name;
    const char *default_image;
    bool pulls;

    /* Lists and removes what dead workers left, and does all else that runtime_open() promises. */
    int (*open)(struct event_base *base, const struct settings *settings, struct runtime **runtime,
                struct error *error);
    void (*close)(struct runtime *runtime);
    int (*check_health)(struct runtime *runtime, struct error *error);
    bool (*has_program)(const struct runtime *runtime, const char *program);
    void (*list_images)(struct runtime *runtime, struct string_list *images); /* optional */
    bool (*doctor)(const struct settings *settings, FILE *out);

    /* The channel takes frames at once. A later failure arrives on it, as its first frame or its end. `spec`
     * names an image. */
    int (*create)(struct runtime *runtime, const struct sandbox_spec *spec, struct container **container,
                  struct error *error);

    /* All or nothing. `updated` runs from the event loop, unless the container is destroyed first. */
    void (*update)(struct container *container, const struct limits *limits, container_updated_fn *updated,
                   void *context);

    /*
     * Optional: for a runtime whose limit on memory covers the agent too. From now on that limit leaves room
     * for a stdin file of `bytes`. False if it does already, and else `updated` follows as for `update`.
     */
    bool (*reserve_input)(struct container *container, int64_t bytes, container_updated_fn *updated,
                          void *context);

    void (*destroy)(struct container *container);
};

int driver_make_channel(int ends[2], struct error *error);

/* Says why there is no sandbox, in place of the agent's first frame. */
void driver_refuse(int agent_end, enum frame_type refusal, const char *reason);
