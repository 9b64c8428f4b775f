/* What the proxy's two protocols have in common. */
#pragma once

#include "common/base/buffer.h"
#include "common/http/head.h"
#include "worker/services/network/destination.h"

/* How an attempt to reach a destination went. */
enum reach {
    REACH_CONNECTED,
    REACH_BAD_REQUEST,
    REACH_FORBIDDEN,
    REACH_UNKNOWN_HOST,
    REACH_REFUSED, /* by the host */
    REACH_FAILED,
    REACH_TIMED_OUT,
    REACH_NO_ROOM, /* in the worker, for another connection */
};

struct proxy_request {
    size_t size; /* how many of the bytes it took */
    struct destination destination;
    const char *fault; /* with PARSE_BAD: what is wrong. It is never the client's own text */
};
