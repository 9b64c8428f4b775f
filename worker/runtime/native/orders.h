/* What the worker and its helper say to each other, one message to a packet. */
#pragma once

#include "common/protocol/limits.h"
#include "worker/runtime/native/rootfs.h"

enum order_kind {
    ORDER_CREATE, /* comes with the agent's end of the channel, where a failure is reported */
    ORDER_UPDATE, /* is answered */
    ORDER_DESTROY,
};

struct order {
    enum order_kind kind;
    uint64_t sandbox;
    struct limits limits;
    char workdir[ROOTFS_MAX_WORKDIR + 2]; /* room for one that is too long; sent only up to its NUL */
};

/* The first one, for sandbox 0, says whether the helper is ready. */
struct answer {
    uint64_t sandbox;
    struct error failure; /* its number is 0 on success */
};

/* With `fd` unless that is -1. Returns 0 or a negative errno. */
int order_send(int socket, const struct order *order, int fd);

/* Returns 0 or a negative errno, which is -EPIPE once the worker has gone. `*fd` is -1 if none came. */
int order_receive(int socket, struct order *order, int *fd);
