/* An instance is one container in the engine, with the agent in it, from finding its image to its removal. */
#pragma once

#include "worker/runtime/engine/api/attachment.h"
#include "worker/runtime/engine/container_config.h"
#include "worker/runtime/engine/engine.h"
#include "worker/runtime/engine/resources.h"

enum instance_state {
    INSTANCE_PREPARING, /* the image, the agent volume, the container and the attachment, in that order */
    INSTANCE_STARTING,
    INSTANCE_AWAITING_AGENT, /* until the agent's first frame */
    INSTANCE_READY,
    INSTANCE_FAILING, /* until it is known whether the whole engine is down */
    INSTANCE_FAILED,
};

struct container_instance {
    /* The owner may read this group. It keeps `resources` current, and a new owner sets the last three. */
    enum instance_state state;
    json_t *config;
    struct resources resources; /* in force */
    struct string_list image_env;
    struct tracked_container *tracked;
    struct engine_attachment *attachment;
    enum frame_type refusal; /* once it has failed */
    struct error failure;
    bool may_pull;
    loop_fn *changed; /* runs from the loop when it is ready and when it fails; may destroy it */
    void *context;

    struct engine *engine;
    json_t *image;
    size_t mask_count; /* how many masks its container was created with */
    bool may_retry, has_pulled;
    struct api_call *call;
    struct waiter waiter;
    struct trigger *deadline;
};

enum {
    INSTANCE_START_TIMEOUT_MS = 120000, /* not counting a pull */
};

struct container_instance *instance_new(struct engine *engine, json_t *config, struct resources resources,
                                        bool may_pull, loop_fn *changed, void *context);

/* Accepts NULL. */
void instance_destroy(struct container_instance *instance);

extern const struct spare_kind instance_spare_kind;

/* Ends the instance for a reason of the owner's. `changed` follows. */
void instance_fail(struct container_instance *instance, enum frame_type refusal, const char *reason);
