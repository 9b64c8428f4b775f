/* What a server says of itself in INFO, and whether that lets sandq use it. */
#pragma once

#include "common/redis/address.h"

enum {
    RUN_ID_SIZE = 64,
};

/* A managed server may leave out any of these, and the value is then empty or false. */
struct redis_server {
    char run_id[RUN_ID_SIZE];    /* changes each time that the server starts */
    char promotion[RUN_ID_SIZE]; /* changes each time that it takes over from a master; may become empty */
    bool keeps_log;              /* appendonly is on */
};

/* Fails with EAGAIN for a replica, and with EINVAL for a server that no retry will make usable. */
int redis_server_parse(const char *info, enum redis_topology topology, struct redis_server *server,
                       struct error *error);
