#include "common/redis/server_info.h"

#include <errno.h>
#include <stdio.h>

static void read_field(const char *info, const char *name, char value[RUN_ID_SIZE])
{
    const char *at = strstr(info, name);
    at = at ? at + strlen(name) : "";
    snprintf(value, RUN_ID_SIZE, "%.*s", (int)strcspn(at, "\r\n"), at);
}

int redis_server_parse(const char *info, enum redis_topology topology, struct redis_server *server,
                       struct error *error)
{
    /* Valkey calls the field server_mode. */
    if (strstr(info, "\nredis_mode:sentinel") || strstr(info, "\nserver_mode:sentinel"))
        return error_set(error, EINVAL, "it is a Sentinel, which needs redis+sentinel://HOST:PORT/MASTER");
    if (topology != REDIS_CLUSTER && strstr(info, "\ncluster_enabled:1"))
        return error_set(error, EINVAL, "it is a node of a Redis Cluster, which needs redis+cluster://");
    if (strstr(info, "\nrole:slave"))
        return error_set(error, EAGAIN, "it is a replica, and not the master");

    /* No key has a time to live, so only the allkeys policies can drop one. */
    char policy[RUN_ID_SIZE];
    read_field(info, "\nmaxmemory_policy:", policy);
    if (text_starts_with(policy, "allkeys"))
        return error_set(
            error, EINVAL,
            "its maxmemory-policy is %s, which could evict jobs and leases; set it to noeviction", policy);

    read_field(info, "\nrun_id:", server->run_id);
    read_field(info, "\nmaster_replid2:", server->promotion);
    if (server->promotion[strspn(server->promotion, "0")] == '\0')
        server->promotion[0] = '\0';
    server->keeps_log = strstr(info, "\naof_enabled:1") != NULL;
    return 0;
}
