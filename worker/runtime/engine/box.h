/* One container with the agent in it, from finding its image to its removal. */
#pragma once

#include "common/alloc/string_list.h"
#include "worker/guest/channel/messages.h"
#include "worker/runtime/driver/spares.h"
#include "worker/runtime/engine/agent_volume.h"
#include "worker/runtime/engine/api/attachment.h"
#include "worker/runtime/engine/blueprint.h"
#include "worker/runtime/engine/monitor.h"
#include "worker/runtime/engine/pulls.h"
#include "worker/runtime/engine/resources.h"

/* What all the boxes of one engine share. */
struct yard {
    struct api api;
    struct claims claims;
    struct monitor monitor;
    struct pulls pulls;
    struct kit kit;
    struct spares spares;
    json_t *covers;   /* by an image's id, the places where Podman's mounts.conf adds files, as keys */
    unsigned outages; /* the monitor's count when the kit was last asked for */
};

struct engine_traits yard_traits(const struct yard *yard);

enum box_state {
    BOX_PREPARING, /* the image, the kit, the container and the attachment, in that order */
    BOX_STARTING,
    BOX_GREETING, /* until the agent's first frame */
    BOX_READY,
    BOX_FAILING, /* until it is known whether the whole engine has */
    BOX_FAILED,
};

struct box {
    /* The owner may read these. A new owner sets the last three, and whoever updates `resources` says so. */
    enum box_state state;
    json_t *blueprint;
    struct resources resources; /* in force */
    struct string_list image_env;
    struct claim *claim;
    struct attachment *attachment;
    enum frame_type refusal; /* once it has failed */
    struct error failure;
    bool may_pull;
    loop_fn *settled; /* runs from the loop when it is ready and when it has failed, and may destroy it */
    void *context;

    struct yard *yard;
    json_t *image;
    size_t cover_count; /* of its container */
    bool may_retry, has_pulled;
    struct call *call;
    struct waiter waiter;
    struct trigger *deadline;
};

enum {
    BOX_START_TIMEOUT_MS = 120000, /* not counting a pull */
};

struct box *box_new(struct yard *yard, json_t *blueprint, struct resources resources, bool may_pull,
                    loop_fn *settled, void *context);

/* Accepts NULL. */
void box_destroy(struct box *box);

extern const struct spare_kind box_spare_kind;

/* Ends it for a reason of the owner's. `settled` follows. */
void box_fail(struct box *box, enum frame_type refusal, const char *reason);
