/* What the worker and its helper say to each other, one message to a packet. */
#pragma once

#include "common/base/buffer.h"
#include "worker/runtime/driver/spec.h"

enum {
    ORDER_MAX_TEXT = 64 << 10, /* well within a socket's default buffer */
    ORDER_MAX_MOUNTS = 128,
    ORDER_MAX_GPUS = 64,
};

enum order_kind {
    ORDER_CREATE, /* comes with the agent's end of the channel, where a failure is reported */
    ORDER_UPDATE, /* is answered */
    ORDER_DESTROY,
};

struct order {
    enum order_kind kind;
    uint64_t sandbox;
    struct limits limits;

    /* For ORDER_CREATE, whose strings follow in the same packet. */
    int64_t shm_mib;
    bool writable_root, is_stateless, has_tunnels;
    size_t mount_count, gpu_count;
};

/* An order as the helper has it. `spec` points into the rest, and its `image` is a folder, or NULL for host.
 */
struct received_order {
    struct order order;
    struct sandbox_spec spec;
    struct mount_spec mounts[ORDER_MAX_MOUNTS];
    const char *gpus[ORDER_MAX_GPUS + 1];
    char text[ORDER_MAX_TEXT];
};

/* The first one, for sandbox 0, says whether the helper is ready. */
struct answer {
    uint64_t sandbox;
    struct error failure; /* its number is 0 on success */
};

/* Fills in the part of `order` that is for ORDER_CREATE. `image_dir` is NULL for the host image. */
int order_describe(struct order *order, struct buffer *text, const struct sandbox_spec *spec,
                   const char *image_dir, struct error *error);

/* With `fd` unless that is -1. Returns 0 or a negative errno. */
int order_send(int socket, const struct order *order, struct slice text, int fd);

/* Returns 0 or a negative errno, which is -EPIPE once the worker has gone. `*fd` is -1 if none came. */
int order_receive(int socket, struct received_order *received, int *fd);
